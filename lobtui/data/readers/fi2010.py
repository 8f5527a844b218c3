"""FI-2010 (Ntakaris et al. 2018): text matrices with time along the columns, or a table of the same values.

Values are normalised and there are no times, so rows are put a millisecond or more apart on the dataset's ten days.
"""

import io
import re
from collections.abc import Iterator
from datetime import date
from pathlib import PurePosixPath

import numpy as np
import polars as pl

from lobtui.data.columns import FI2010_DAYS, FI2010_HORIZONS, find_levels, level_columns
from lobtui.data.input_files import InputFile
from lobtui.data.intervals import DAY_NS
from lobtui.data.readers import Inbox, ParsedDay
from lobtui.data.readers.dated import whole
from lobtui.data.readers.rows import Renaming, complete
from lobtui.data.table import LINE, Table
from lobtui.errors import InputError

_ROWS, _BOOK = 149, level_columns(10)
_STOCKS = 5
_MAX_LINE = 16 << 20
_LABELS = [f"label_{horizon}" for horizon in FI2010_HORIZONS]
_MATRIX = re.compile(rb"(\xef\xbb\xbf)?\s*(-?\d\.\d+(e[-+]\d+)?[ \t]+){3}", re.IGNORECASE)
_NAME = re.compile(r"(train|test).*CF_(\d)", re.IGNORECASE)


def read(inbox: Inbox) -> Iterator[ParsedDay]:
    for file in inbox.take(_is_matrix):
        file.notes.layout = "FI-2010 matrix"
        yield from _days(inbox.options.symbol or "FI-2010", _day_number(file), file, _matrix(file), up=1)
    for table in inbox.take_tables(lambda table: all(map(table.find, _LABELS)) and find_levels(table.names)):
        yield from _from_table(inbox.options.symbol, table)


def _is_matrix(file: InputFile) -> bool:
    if not file.name.lower().endswith(".txt"):
        return False
    with file.open() as stream:
        head = file.read(stream, 256)
    return bool(_MATRIX.match(head)) and b" " in head


def _day_number(file: InputFile) -> int:
    """Work out a file's day from its name.

    Training file k holds days 1 to k, with no marks between them, and test file k holds day k + 1.
    """
    match = _NAME.search(file.name)
    if not match:
        return 1
    number, training = int(match[2]), match[1].lower() == "train"
    if training == (number > 7) and number != 7:
        raise InputError(
            f"{file} repeats days of other FI-2010 files. Import only the training file CF_7, and the test files CF_7, "
            "CF_8 and CF_9."
        )
    return number + (not training)


def _matrix(file: InputFile) -> pl.DataFrame:
    kept, count = [], 0
    with file.open() as stream, file.reporting_damage():
        text = io.TextIOWrapper(stream, "utf-8-sig", errors="replace")
        for place, line in enumerate(iter(lambda: text.readline(_MAX_LINE), ""), 1):
            if len(line) == _MAX_LINE or place > 3 * _ROWS:
                raise InputError(f"{file}, line {place}: an FI-2010 matrix has {_ROWS} lines, each under 16 MB.")
            count += not line.isspace()
            if not line.isspace() and not len(_BOOK) < count <= _ROWS - len(_LABELS):
                try:
                    kept.append(np.loadtxt([line], ndmin=1))
                except ValueError as error:
                    raise InputError(f"{file}, line {place}: {error}") from None
                if len(kept[-1]) != len(kept[0]):
                    raise InputError(
                        f"{file}, line {place}: {len(kept[-1]):,} values, where the first has {len(kept[0]):,}."
                    )
    if count != _ROWS:
        raise InputError(f"{file} has {count} lines, where an FI-2010 matrix has {_ROWS}. Is it cut short?")
    return pl.DataFrame(dict(zip(_BOOK + _LABELS, kept, strict=True)))


def _from_table(symbol: str | None, table: Table) -> Iterator[ParsedDay]:
    found, notes = find_levels(table.names), table.file.notes
    numbers = {name: found.get(name) or table.need(name) for name in _BOOK + _LABELS}
    numbers |= {"day": day} if (day := table.find("day")) else {}
    texts = {"symbol": name} if (name := table.find("symbol", "ticker", "stock", "stock id")) else {}
    notes.layout, notes.symbol_from_name = "FI-2010 table", not (texts or symbol)
    rows = whole(table, table.renamed(texts, numbers), 5)
    rows = rows if texts else rows.with_columns(symbol=pl.lit(PurePosixPath(table.file.name).stem))
    rows = Renaming(table, symbol).apply(rows if day else rows.with_columns(day=1.0))
    table.require(
        rows, pl.col("day").is_in([float(k + 1) for k in range(10)]), "{day} is not one of FI-2010's days, 1 to 10."
    )
    up = int(rows.select(pl.min_horizontal(_LABELS).min()).item())  # copies recode the labels 1, 2, 3 to 0, 1, 2
    for (own_symbol, number), own in rows.drop(LINE).partition_by("symbol", "day", as_dict=True).items():
        yield from _days(own_symbol, int(number), table.file, own, up)


def _stocks(prices: np.ndarray) -> np.ndarray:
    """Number each row's stock from 0. Nothing marks where one ends but a jump that is beyond the range of either.

    The five may come once, or once for each day. Prices with no such jumps are one stock's.
    """
    jumps = np.abs(np.diff(prices))
    largest = np.argsort(-jumps)
    for count in reversed(range(_STOCKS, min(_STOCKS * len(FI2010_DAYS), len(prices) // 10) + 1, _STOCKS)):
        cuts = np.sort(largest[: count - 1])
        ranges = np.array([np.ptp(own) for own in np.split(prices, cuts + 1)])
        if (jumps[cuts] > np.maximum(ranges[:-1], ranges[1:])).all():
            return np.searchsorted(cuts, np.arange(len(prices))) % _STOCKS
    return np.zeros(len(prices), np.int64)


def _days(symbol: str, number: int, origin: InputFile, values: pl.DataFrame, up: int) -> Iterator[ParsedDay]:
    """A day for each stock among the rows. All last as long as the longest, so a cut in time divides each alike."""
    day, stocks = FI2010_DAYS[number - 1], _stocks(values["ask_px_1"].to_numpy())
    span_ns = int(np.bincount(stocks).max()) * 10**6
    if stocks.any():
        origin.notes.choices.add("five stocks lie end to end, and are numbered in that order")
    for stock in np.unique(stocks):
        own = values.filter(stocks == stock)
        signs = own.select(-pl.col(_LABELS) + up + 1)
        if not np.isin(signs.to_numpy(), [-1, 0, 1]).all():
            raise InputError(f"{origin} has labels other than 1, 2 and 3.")
        ts = pl.Series("ts", (day - date(1970, 1, 1)).days * DAY_NS + np.arange(own.height) * (span_ns // own.height))
        rows = complete(own.select(_BOOK).with_columns(ts.cast(pl.Datetime("ns"))))
        rows = rows.with_columns(spread=pl.lit(None, pl.Float64)).hstack(signs.cast(pl.Int8))
        name = f"{symbol}-{stock + 1}" if stocks.any() else symbol
        yield ParsedDay(name, day, "UTC", "normalised", origin, iter([rows]))
