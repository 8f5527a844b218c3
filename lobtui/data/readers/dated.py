"""What the readers of bars and series share: loading a table with its times, and making it into pieces."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TypeVar

import polars as pl

from lobtui.data import intervals, local_times, timeseries
from lobtui.data.columns import MAX_PARTS
from lobtui.data.intervals import DAY_NS, length_ns
from lobtui.data.options import ImportOptions
from lobtui.data.readers import Piece, markets, mending, naming, spans, times, together
from lobtui.data.readers.layouts import PLAIN, TIMES, Layout
from lobtui.data.readers.markets import Market
from lobtui.data.readers.mending import FILE
from lobtui.data.readers.times import OFFSET, Clock, is_epoch
from lobtui.data.statement import Instrument, Statement
from lobtui.data.store import Kind
from lobtui.data.table import LINE, Table
from lobtui.errors import InputError

MAX_ROWS = 20_000_000  # bars, or values of series, in one table, which is read whole
Known = Callable[[str], pl.Expr]  # `known_ts` for an interval, where the source publishes late
_Answer = TypeVar("_Answer")


@dataclass(frozen=True)
class Dated:
    """Rows with `LINE`, `ts` (read as UTC), and `written`, the time as the file spells it."""

    table: Table
    rows: pl.DataFrame
    zoned: bool  # the file says what zone its times are in
    options: ImportOptions
    in_file: Statement
    layout: Layout = PLAIN

    def with_rows(self, rows: pl.DataFrame) -> "Dated":
        return replace(self, rows=rows)


def time_columns(table: Table, found: Mapping[str, str]) -> dict[str, str]:
    """Choose the time columns: those of `found`, or else a first or nameless column that holds dates."""
    own = {ours: found[ours] for ours in TIMES if ours in found}
    if own or not table.has_header:
        return own
    named = set(table.named[1:])
    return next(({"ts": name} for name in table.names if name not in named and table.holds_dates(name)), {})


def whole(table: Table, batches: Iterable[pl.DataFrame], per_row: int = 1) -> pl.DataFrame:
    """Read a whole table, in which each row holds `per_row` bars or values."""
    kept, height = [], 0
    for batch in batches:
        kept.append(batch)
        if max(height := height + batch.height, table.height or 0) * per_row > MAX_ROWS:
            raise InputError(f"{table.file} holds over {MAX_ROWS:,} bars or values. Split it by symbol or by year.")
    if not kept:
        raise InputError(f"{table.file} holds no rows of data.")
    return pl.concat(kept)


def load(
    table: Table,
    texts: Mapping[str, str],
    numbers: Mapping[str, str],
    options: ImportOptions,
    per_row: int = 1,
    layout: Layout = PLAIN,
) -> Dated:
    exported = {"ts", "date", "known_ts"} <= texts.keys() and bool(table.find("seq"))  # by lobtui, so in UTC
    others = [name for name in (["known_ts", "date"] if exported else ["known_ts"]) if name in texts]
    clocks: dict[str, Clock] = defaultdict(lambda: clock(table, options))
    zoned = exported

    def timed(batch: pl.DataFrame) -> pl.DataFrame:
        nonlocal zoned
        if layout.millis_of_day:
            return _after_midnight(table, batch, options)
        text = times.written(batch)
        spelled = {"ts": text} | {name: batch[name] for name in others}
        if re.search(OFFSET, text[0]):
            spelled["written"] = text.str.replace(OFFSET, "$1")
        zoned = zoned or "written" in spelled or is_epoch(text[0])
        parsed = {name: parse_times(table, clocks[name], own, batch[LINE]) for name, own in spelled.items()}
        return batch.drop("date", strict=False).with_columns(**{"written": parsed["ts"]} | parsed)

    rows = whole(table, map(timed, layout.batches(table, texts, numbers, optional=numbers)), per_row)
    if "symbol" in texts:
        rows = rows.with_columns(one_spelling(table, rows["symbol"]))
    opens = "known_ts" in texts or ("ts" in texts and texts["ts"] == table.find("open time"))
    in_file = Statement(stamp="open" if opens else None, timezone="UTC" if zoned else layout.timezone)
    return Dated(table, rows.cast({"date": pl.Date}) if exported else rows, zoned, options, in_file, layout)


def _after_midnight(table: Table, batch: pl.DataFrame, options: ImportOptions) -> pl.DataFrame:
    """Time rows whose `ts` is in milliseconds, on the date in their file's name."""
    millis = pl.col("ts").cast(pl.Int64, strict=False)
    in_day = millis.is_between(0, DAY_NS // 10**6, "left").fill_null(False)
    table.require(batch, in_day, "{ts!r} is not milliseconds after midnight.")
    days = pl.Series([naming.date_of(file, options) for file in together.files_in(table)]).cast(local_times.TIME)
    ts = pl.lit(days).gather(together.file_of_row()) + pl.duration(milliseconds=millis, time_unit="ns")
    return batch.with_columns(ts=ts, written=ts)


def one_spelling(table: Table, symbols: pl.Series) -> pl.Series:
    """Unite symbols that differ only in letter case, spelled as they first were."""
    names = symbols.unique(maintain_order=True)
    if len(names) > MAX_PARTS:
        raise InputError(f"{table.file} has {len(names):,} symbols, and the limit is {MAX_PARTS:,}.")
    first = {name.upper(): name for name in reversed(names.to_list())}
    if len(first) < len(names) and isinstance(table, together.Joined):
        raise InputError(f"{table.file} and other files must each spell their own symbols.")
    return symbols if len(first) == len(names) else symbols.replace({name: first[name.upper()] for name in names})


def clock(table: Table, options: ImportOptions) -> Clock:
    return Clock(table, "UTC", options.day_first, earliest=1700)


def parse_times(table: Table, clock: Clock, text: pl.Series, lines: pl.Series) -> pl.Series:
    """Parse each distinct time once, since a long table repeats its dates for every symbol."""
    if re.fullmatch(r"\d{1,5}([.,]\d*)?", text[0]):
        cause = f"{text[0]!r} is not a date. If a spreadsheet turned the dates into numbers, save them as YYYY-MM-DD."
        raise table.fault(lines[0], cause)
    if is_epoch(text[0]):  # sooner parsed than told apart
        return clock.parse(text, lines)
    first = text.arg_unique()
    parsed = clock.parse(text[first], lines[first])
    return parsed if len(first) == len(text) else text.replace_strict(text[first], parsed)


def pieces(dated: Dated, kind: Kind, interval: str | None = None, known: Known | None = None) -> Iterator[Piece]:
    """Make a piece for each `symbol`, and for each `interval` and `venue` where the rows have those."""
    symbols = dated.rows["symbol"].unique(maintain_order=True).to_list() if kind == "bars" else []
    by_symbol = {symbol: markets.of(symbol, dated.layout) for symbol in symbols}
    found = list(dict.fromkeys(by_symbol.values())) or [Market()]
    places = {symbol: found.index(market) for symbol, market in by_symbol.items()}
    market_place = pl.col("symbol").replace_strict(places) if len(found) > 1 else 0
    rows = dated.rows.with_columns(together.file_of_row().alias(FILE), market=market_place)
    keys = [name for name in ("market", "interval", "venue") if name in rows.columns]
    for own in rows.partition_by(keys) if any(rows[name].n_unique() > 1 for name in keys) else [rows]:
        first = own.row(0, named=True)
        market = found[first["market"]]
        market = markets.at(market, first.get("venue"))
        stated = dated.options.interval or first.get("interval") or interval or dated.layout.interval
        yield from _pieces_in(market, dated.with_rows(own), kind, stated and intervals.normal(stated), known)


def _by_answer(rows: pl.DataFrame, answers: Mapping[int, _Answer]) -> Iterator[tuple[_Answer, pl.DataFrame]]:
    """Each answer, with the rows of the files that give it."""
    files: dict[_Answer, list[int]] = {}
    for file, answer in sorted(answers.items()):
        files.setdefault(answer, []).append(file)
    for answer, own in files.items():
        yield answer, rows.filter(pl.col(FILE).is_in(own)) if len(files) > 1 else rows


def _pieces_in(market: Market, dated: Dated, kind: Kind, interval: str | None, known: Known | None) -> Iterator[Piece]:
    """Make the pieces of one market. Whatever is inferred from the rows is inferred for each file by itself."""
    table, value = dated.table, "close" if kind == "bars" else "value"
    rows, mended = mending.mended(table, dated.rows, value)
    is_sunday = pl.col("written").dt.weekday() == 7
    sundays = dict(rows.select(FILE, is_sunday).group_by(FILE).mean().iter_rows())
    found = dict.fromkeys(sundays, interval) if interval else spans.intervals_of(table, rows, kind)
    if rows[value].has_nulls():
        rows = rows.drop_nulls(value)
        if rows[FILE].n_unique() < len(found):
            raise InputError(f"{table.file} holds no values.")
    weeks = {file: (own, sundays[file] > 0.1 and length_ns(own) <= DAY_NS) for file, own in found.items()}
    for (own_interval, all_week), alike in _by_answer(rows, weeks):
        likeliest = market.instrument or ("crypto" if all_week and kind == "bars" else "shares")
        instrument = dated.options.instrument or likeliest
        sessions = kind == "bars" and instrument == "shares"
        timezone = dated.options.timezone or market.timezone
        if timezone is None and sessions:
            zones = markets.zones_of_shares(alike, own_interval, bool(dated.in_file.timezone))
        else:
            zones = dict.fromkeys(alike[FILE].unique(), timezone or "UTC")
        for zone, own in _by_answer(alike, zones):
            reading = spans.Reading(own_interval, zone, sessions, dated.zoned, dated.layout)
            settled = _Settled(kind, reading, instrument, all_week, market.venue, known)
            yield from _timed_pieces(dated.with_rows(own), mended, settled)


@dataclass(frozen=True)
class _Settled:
    """What is known of some rows once they have been looked at."""

    kind: Kind
    reading: spans.Reading
    instrument: Instrument
    all_week: bool
    venue: str | None
    known: Known | None


def _timed_pieces(dated: Dated, mended: pl.DataFrame, settled: _Settled) -> Iterator[Piece]:
    table, rows, kind, reading = dated.table, dated.rows, settled.kind, settled.reading
    interval, timezone = reading.interval, reading.timezone
    with_offsets = markets.with_offsets(rows, timezone) if dated.zoned else set()
    rows = spans.timed(table, spans.dated_by_start(rows, interval) if kind == "bars" else rows, reading)
    if settled.known:
        rows = rows.with_columns(known_ts=settled.known(interval))
    rows = mending.one_per_slot(table, rows, interval)
    gap = spans.gaps(rows, reading, settled.all_week or settled.instrument == "crypto")
    rows = rows.with_columns(interval=pl.lit(interval), name="symbol", gap=gap)

    in_file = replace(dated.in_file, venue=dated.in_file.venue or settled.venue)
    if dated.layout.stamp and not local_times.is_dated(interval):
        in_file = replace(in_file, stamp="open")
    in_zone = replace(in_file, timezone=timezone)
    stored, files = timeseries.without_empty_extras(timeseries.conformed(rows, kind)), together.files_in(table)
    for file, symbol, place, quality, jumps in mending.counted(rows, mended, kind):
        own, said = timeseries.without_empty_extras(stored[place]), in_zone if file in with_offsets else in_file
        yield Piece(kind, symbol, files[file], own, interval, timezone, settled.instrument, quality, jumps, said)
