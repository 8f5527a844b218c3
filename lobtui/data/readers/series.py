"""Tables of dates and values: FRED's, Kenneth French's, and any other, which may be a wide table of prices."""

import io
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import date, timedelta
from functools import cache
from pathlib import PurePosixPath

import numpy as np
import polars as pl

from lobtui.data import intervals, local_times
from lobtui.data.dialect import plain_name
from lobtui.data.options import ImportOptions
from lobtui.data.readers import Inbox, Piece, dated, markets
from lobtui.data.readers.layouts import NAMES
from lobtui.data.reference import FUNDING, factor_name
from lobtui.data.table import LINE, Table, TextTable, open_table
from lobtui.errors import InputError

_SPELLINGS = {ours: NAMES["bars"][ours] for ours in ("ts", "date", "symbol", "interval", "known_ts")} | {"value": ()}
_TICKER = re.compile(r"\^?[A-Z]{1,5}([./=-][A-Z]{1,3})?|\d{4,6}\.[A-Z]{1,2}|SIM\d+", re.IGNORECASE)
_FRENCH_MISSING = [-99.99, -999.0]
_MAX_FRENCH_BYTES = 64 << 20


def read_funding(inbox: Inbox) -> Iterator[Piece]:
    """Read Binance's funding rates as SYMBOL_funding: the fraction of their value that longs pay at `ts`."""
    for table in inbox.take_tables(lambda table: table.find("calc_time") and table.find("last_funding_rate")):
        match = re.match(r"(\w+)-fundingRate", table.file.name, re.IGNORECASE)
        if not (symbol := inbox.options.symbol or (match and match[1].upper())):
            raise InputError(f"The name of {table.file} does not give its symbol. Import it with --symbol.")
        table.file.notes.layout = "Binance funding rates"
        numbers = {"value": table.need("last_funding_rate"), "hours": table.need("funding_interval_hours")}
        loaded = dated.load(table, {"ts": table.need("calc_time")}, numbers, ImportOptions())
        table.require(
            loaded.rows, pl.col("hours").is_between(1, 24).fill_null(False), "its hours are not from 1 to 24."
        )
        # The file's times run a few milliseconds late, and a coin's interval can change within it.
        rows = loaded.rows.with_columns(pl.col("ts", "written").dt.truncate("1s"), symbol=pl.lit(symbol + FUNDING))
        interval = intervals.normal(f"{math.gcd(*rows['hours'].cast(pl.Int64).unique())}h")
        yield from dated.pieces(
            loaded.with_rows(rows), "series", interval, known=lambda _: pl.col("ts") + timedelta(seconds=1)
        )


def read_french(inbox: Inbox) -> Iterator[Piece]:
    options = replace(inbox.options, timezone=local_times.NEW_YORK)
    for table in inbox.take_tables(_is_french):
        table.file.notes.layout = "Kenneth French's factors"
        if not any(map(table.holds_dates, table.names)) and re.fullmatch(r"\d{4,6}", table.first(table.names[0])):
            raise InputError(f"{table.file} holds monthly or yearly factors. Use the daily file.")
        table = _without_footer(table) if isinstance(table, TextTable) else table
        loaded = _long(table, options, lambda name: _FRENCH_NAMES.get(plain_name(name), name))
        value = pl.col("value")
        rows = loaded.rows.with_columns(pl.when(~value.is_in(_FRENCH_MISSING)).then(value))
        yield from dated.pieces(loaded.with_rows(rows), "series")


_FRENCH_NAMES = {plain_name(name): name for name in ("Mkt-RF", "SMB", "HML", "RMW", "CMA", "RF", "Mom")}


def _is_french(table: Table) -> bool:
    """Whether a table is one of Kenneth French's factor files.

    MOM, SMB and RF are tickers too, so it takes the market factor or no other column.
    """
    if not {"market", "momentum"} & set(map(factor_name, table.named)):
        return False
    factors = [factor_name(name) for name in table.named if table.is_numeric(name) and not table.holds_dates(name)]
    return "market" in factors or factors == ["momentum"]


def _without_footer(table: Table) -> Table:
    with table.file.open() as stream:
        text = table.file.read(stream, _MAX_FRENCH_BYTES)
    if len(text) == _MAX_FRENCH_BYTES:
        raise InputError(f"{table.file} is over {_MAX_FRENCH_BYTES:,} bytes, which no file of factors is.")
    lines = text.splitlines(keepends=True)
    while lines and re.search(rb"^\W*$|[A-Za-z]{4}", lines[-1]) and not re.search(rb"\d{8}|\d[.,]\d", lines[-1]):
        lines.pop()
    return open_table(replace(table.file, stream=lambda: io.BytesIO(b"".join(lines)), path=None))


def read_fred(inbox: Inbox) -> Iterator[Piece]:
    if inbox.options.kind == "bars" or inbox.options.columns:
        return
    for table in inbox.take_tables(_is_fred):
        table.file.notes.layout = "FRED"
        loaded = _long(table, replace(inbox.options, timezone="UTC"), str.upper)
        for rows in loaded.rows.partition_by("symbol"):  # a file can mix daily and monthly series
            places = rows["value"].is_not_null().arg_true()
            sparse = len(places) and len(places) < (places[-1] - places[0]) / 3
            own = loaded.with_rows(rows.drop_nulls("value") if sparse else rows)
            yield from dated.pieces(own, "series", known=_fred_known)


def _is_fred(table: Table) -> bool:
    day = table.find("date", "observation date")
    if not day or table.find("close", "value") or ":" in table.first(day):
        return False
    ids = [name for name in table.named if name != day and table.is_numeric(name)]
    if not ids or not all(re.fullmatch(r"\w+", name.strip()) for name in ids):
        return False
    if table.mapped(NAMES["bars"]).keys() - {"date"}:
        return False
    stem = plain_name(PurePosixPath(table.file.name).stem)
    if table.find("observation date") or "fred" in stem or any("." in row for row in table.sample):
        return True
    if len(ids) == 1 and stem.startswith(plain_name(ids[0])) and not _TICKER.fullmatch(ids[0]):
        return True
    return "DATE" in table.names and (len(ids) == 1 or not all(map(_TICKER.fullmatch, ids)))


def _fred_known(interval: str) -> pl.Expr:
    """Estimate when FRED published each value.

    Daily values come out after the next business day's close, and slower ones weeks after their period.
    """
    day = pl.col("date")
    if interval != "1d":
        return pl.col("end").dt.offset_by("2mo" if intervals.months(interval) else "1w")
    out = day.dt.add_business_days(1, holidays=_federal_holidays(), roll="backward")
    # A weekend's values come out together. A second for each day keeps their order.
    return local_times.moment(out, timedelta(hours=16, minutes=30), local_times.NEW_YORK) - pl.duration(
        seconds=(out - day).dt.total_days() - 1, time_unit="ns"
    )


@cache
def _federal_holidays() -> list[date]:
    """List US federal holidays by today's rules, which can only make an older value later."""
    years = range(1900, 2101)
    fixed = np.array([f"{y}-{day}" for y in years for day in ("01-01", "06-19", "07-04", "11-11", "12-25")], "M8[D]")
    weekday = (fixed.astype(int) + 3) % 7
    moving = [
        ("01-15", "Mon"),
        ("02-15", "Mon"),
        ("05-25", "Mon"),
        ("09-01", "Mon"),
        ("10-08", "Mon"),
        ("11-22", "Thu"),
    ]
    days = [np.busday_offset([f"{y}-{first}" for y in years], 0, "forward", name) for first, name in moving]
    return np.concatenate([fixed + (weekday == 6) - (weekday == 5).astype(int), *days]).tolist()


def read(inbox: Inbox) -> Iterator[Piece]:
    options = inbox.options
    for table in inbox.take_tables(lambda table: all(_columns(table, options))):
        try:
            yield from list(_pieces(table, options))
        except InputError:
            # Any log with times in it comes this far. Beside order books, it is passed over unless it was named.
            if table.file.named or not inbox.has_books:
                raise
            inbox.files.append(table.file)


def _pieces(table: Table, options: ImportOptions) -> Iterator[Piece]:
    table.file.notes.layout = "a table of values"
    loaded = _long(table, options, str)
    if options.kind == "bars" or (options.kind is None and _is_prices(loaded.rows)):
        if options.kind is None:
            table.file.notes.guesses.add("each column holds the closes of a symbol (--as series)")
        rows = loaded.rows.rename({"value": "close"}).with_columns(pl.col("symbol").str.to_uppercase())
        return dated.pieces(loaded.with_rows(rows), "bars")
    if options.kind is None and loaded.rows["symbol"].n_unique() > 1 and not table.find("value"):
        table.file.notes.guesses.add("each column is a series, and none is a bar's close (--column close=NAME)")
    return dated.pieces(loaded, "series")


def _is_prices(rows: pl.DataFrame) -> bool:
    """Whether a wide table holds prices.

    That takes several columns named as tickers, with positive values that move by little, by date or else of coins.
    """
    names, value, written = rows["symbol"].unique(), pl.col("value"), pl.col("written")
    coins = all(markets.of_symbol(name).instrument == "crypto" for name in names)
    if len(names) < 2 or not (coins or sum(bool(_TICKER.fullmatch(name)) for name in names) > 0.8 * len(names)):
        return False
    steady = (value > 0).mean() > 0.999, value.drop_nulls().log().diff().abs().median() < 0.05
    by_date = (written == written.dt.truncate("1d")).all() | coins
    return bool(rows.select(pl.all_horizontal(*steady, by_date)).item())


def _columns(table: Table, options: ImportOptions) -> tuple[dict[str, str], list[str]]:
    """The columns that say when and of what, and those of values."""
    if not options.columns.keys() <= _SPELLINGS.keys():
        return {}, []
    found = table.mapped(_SPELLINGS, options.columns)
    # DAY, TIME and SYM are tickers too.
    found = {
        ours: name
        for ours, name in found.items()
        if ours in options.columns or not table.is_numeric(name) or table.holds_dates(name)
    }
    times = dated.time_columns(table, found)
    counters = {table.find("seq")} if "known_ts" in found else set()
    taken = {*found.values(), *times.values(), *counters}
    values = [found.pop("value")] if "value" in found else [n for n in table.named if n not in taken]
    return (found | times if times else {}), [name for name in values if table.is_numeric(name)]


def _long(table: Table, options: ImportOptions, spell: Callable[[str], str]) -> dated.Dated:
    """A row for each value, with its series' name in `symbol`."""
    texts, columns = _columns(table, options)
    if not texts or not columns:
        raise InputError(f"{table.file} has no column of {'values' if texts else 'dates'}.")
    numbers = {str(k): name for k, name in enumerate(columns)}
    loaded = dated.load(table, texts, numbers, options, len(numbers))
    names = {key: spell(name) for key, name in numbers.items()}
    if len(set(map(str.upper, names.values()))) < len(names):
        raise InputError(f"{table.file} has two columns whose names differ only in case.")
    rest = [name for name in loaded.rows.columns if name not in numbers]
    rows = loaded.rows.unpivot(list(numbers), index=rest, variable_name="column")
    name = pl.col("column").replace_strict(names)
    if "symbol" in texts:
        name = pl.col("symbol") + ("" if len(names) == 1 else "." + name)
    elif options.symbol:
        name = pl.lit(options.symbol) + ("" if len(names) == 1 else "." + name)
    elif len(names) == 1 and (plain_name(columns[0]) in ("value", "values") or not table.has_header):
        name = pl.lit(PurePosixPath(table.file.name).stem)
    return loaded.with_rows(rows.with_columns(symbol=name).drop("column").cast({LINE: pl.Int64}))
