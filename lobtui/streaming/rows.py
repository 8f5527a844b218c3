"""A symbol's book rows as two arrays, which are quick to cut and to join however few the rows are."""

from collections.abc import Container, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, reduce
from operator import add, itemgetter
from typing import Any, Self

import numpy as np
import polars as pl

from lobtui.data.columns import SNAPSHOT_VALUES, Event, levels_in
from lobtui.data.feeds.recorded_rows import RecordedRows
from lobtui.data.intervals import DAY_NS
from lobtui.errors import InputError

# The lines of `Rows.integers`. DAY counts from 1970, and JOINED is as `Events.joined_ns`.
TS, SEQ, DAY, LOCAL_NS, ORDER_ID, JOINED = range(6)
_INTEGERS = ("ts", "seq", "date", "local_time", "order_id")
# The lines of `Rows.values`, which the depth follows. MARK is the last mid that could be traded at.
_HEAD = ("type", "size", "price", "side", "halted", "mid", "spread", *SNAPSHOT_VALUES, "tradable", "mark")
TYPE, SIZE, PRICE, SIDE, HALTED, MID, SPREAD = range(7)
TRADABLE, MARK, DEPTH = range(len(_HEAD) - 2, len(_HEAD) + 1)
_TYPES = {"ts": pl.Datetime("ns"), "date": pl.Date(), "local_time": pl.Time(), "halted": pl.Boolean()}
_TYPES |= {"type": pl.Int8(), "side": pl.Int8()}
_EPOCH, _NANOSECONDS = datetime(1970, 1, 1), np.dtype("datetime64[ns]")
# A call of polars takes a tenth of a millisecond, so up to these sizes a frame is quicker to go through in Python.
_FEW_ROWS, _QUICKLY_COMPARED = 4, 1000


@cache
def value_names(levels: int) -> tuple[str, ...]:
    """The depth is in the order of `Market.price`, and then of `Market.size`."""
    depth = (f"{side}_{kind}_{n}" for kind in ("px", "sz") for side in ("ask", "bid") for n in range(1, levels + 1))
    return *_HEAD, *depth


class Rows:
    """Each array has a line for each column. A missing value is NaN."""

    __slots__ = ("integers", "values")

    def __init__(self, integers: np.ndarray, values: np.ndarray) -> None:
        self.integers, self.values = integers, values

    def __len__(self) -> int:
        return self.integers.shape[1]

    def __getitem__(self, rows: slice) -> "Rows":
        return Rows(self.integers[:, rows], self.values[:, rows])

    def __add__(self, later: "Rows") -> "Rows":
        return Rows(np.concatenate((self.integers, later.integers), 1), np.concatenate((self.values, later.values), 1))

    def copy(self) -> "Rows":
        return Rows(self.integers.copy(), self.values.copy())

    @property
    def ts(self) -> np.ndarray:
        return self.integers[TS]

    @property
    def levels(self) -> int:
        return (len(self.values) - DEPTH) // 4

    def gap_after(self) -> "Rows":
        """The row by which a recording marks a gap: a halt with no book. It has the time of the last of these rows."""
        row = self[-1:].copy()
        row.values[:] = np.nan
        row.values[TYPE], row.values[HALTED] = Event.HALT.value, True
        return row

    def frame(self, symbol: str) -> pl.DataFrame:
        """In the store's layout."""
        columns = dict(zip(_INTEGERS, self.integers, strict=False))
        columns |= zip(value_names(self.levels), self.values, strict=True)
        frame = pl.DataFrame({name: np.ascontiguousarray(own) for name, own in columns.items()}, nan_to_null=True)
        typed = (pl.col(name).cast(dtype, strict=False) for name, dtype in _TYPES.items())  # a time of -1 is missing
        return frame.with_columns(*typed, symbol=pl.lit(symbol))


class Layout:
    """Turns rows that have these columns into arrays."""

    def __init__(self, columns: Sequence[str], needed: Sequence[str], least_levels: int) -> None:
        self._columns, levels = columns, levels_in(columns)
        if levels < least_levels:
            raise InputError(f"The rows have {levels} book levels, and the model was fitted on {least_levels}.")
        values = value_names(levels)
        require_columns(columns, [*needed, *values[DEPTH:]])
        read = [name for name in _INTEGERS if name in columns and (name != "local_time" or name in needed)]
        self._integers = [name if name in read else None for name in (*_INTEGERS, None)]
        self._values = [name for name in values if name in columns]
        self._lines = np.array([values.index(name) for name in self._values])
        self._places = np.array([columns.index(name) for name in self._values])
        self._blank, self._pick = np.full((len(values), 1), np.nan), itemgetter(*self._values)

    @classmethod
    @cache
    def of(cls, columns: tuple[str, ...], needed: tuple[str, ...], least_levels: int) -> Self:
        return cls(columns, needed, least_levels)

    def of_event(self, event: Mapping[str, Any]) -> Rows:
        values, integers = self._blank.copy(), np.empty((len(self._integers), 1), np.int64)
        try:
            values[self._lines, 0] = self._pick(event)
            integers[:, 0] = [_integer(name, event[name]) if name else -1 for name in self._integers]
        except (TypeError, ValueError) as error:
            raise InputError(f"The event does not hold what the store's columns do: {error}") from None
        if self._integers[LOCAL_NS]:  # Python's times have no nanoseconds, and no zone's offset has
            integers[LOCAL_NS] = integers[LOCAL_NS] // 1000 * 1000 + integers[TS] % 1000
        return Rows(integers, values)

    def of_recorded(self, rows: RecordedRows) -> Rows:
        """For the layout of `recorded_columns`."""
        values, integers = np.full((len(self._blank), len(rows)), np.nan), np.full((JOINED + 1, len(rows)), -1)
        values[self._lines] = rows.values.T[self._places]
        integers[TS], integers[SEQ] = rows.ts, np.arange(rows.first_seq, rows.first_seq + len(rows))
        integers[DAY], integers[ORDER_ID] = _integer("date", rows.day), 0
        if self._integers[LOCAL_NS]:
            integers[LOCAL_NS] = rows.ts % DAY_NS
        return Rows(integers, values)

    def of_frame(self, frame: pl.DataFrame) -> Rows:
        if frame.height <= _FEW_ROWS:
            times = _integers(frame.get_column("ts")).tolist()
            events = [dict(zip(self._columns, frame.row(k), strict=True), ts=ts) for k, ts in enumerate(times)]
            return reduce(add, map(self.of_event, events))
        values, numbers = np.full((len(self._blank), frame.height), np.nan), frame[self._values]
        for name, dtype in zip(self._values, numbers.dtypes, strict=True):
            if not (dtype.is_numeric() or dtype in (pl.Boolean, pl.Null)):
                raise InputError(f"The column {name} holds {dtype}, and not numbers.")
        values[self._lines] = numbers.to_numpy().T
        integers = np.full((len(self._integers), frame.height), -1)
        for line, integer in enumerate(self._integers):
            if integer:
                integers[line] = _integers(frame.get_column(integer))
        return Rows(integers, values)


def recorded_columns(rows: RecordedRows) -> tuple[str, ...]:
    """Those that the rows will be stored with. Their values come first."""
    return *rows.names, *_INTEGERS


def require_columns(columns: Container[str], needed: Sequence[str]) -> None:
    if lacking := [name for name in dict.fromkeys(needed) if name not in columns]:
        raise _lacking(lacking)


def _lacking(names: Sequence[str]) -> InputError:
    return InputError(f"The rows lack {', '.join(names)}. A stream takes the columns that the store has.")


def by_symbol(frame: pl.DataFrame, column: str) -> Iterator[tuple[str, pl.DataFrame]]:
    if (symbols := frame.get_column(column, default=None)) is None:
        raise _lacking([column])
    if symbols.has_nulls():
        raise InputError("Some rows have no symbol.")
    if frame.height <= _QUICKLY_COMPARED and len(distinct := set(symbols.to_list())) == 1:
        yield distinct.pop(), frame
    elif frame.height:
        yield from ((str(symbol), own) for (symbol,), own in frame.partition_by(column, as_dict=True).items())


def _integers(column: pl.Series) -> np.ndarray:
    """Times in nanoseconds, and dates in days."""
    name, dtype = column.name, column.dtype
    if column.has_nulls() and name != "order_id":
        raise InputError(f"Some rows have no {name}.")
    if name == "ts" and isinstance(dtype, pl.Datetime):
        return column.to_numpy().astype(_NANOSECONDS, copy=False).view(np.int64)
    if name == "date" and dtype == pl.Date:
        return column.to_numpy().view(np.int64)
    if not (dtype.is_integer() or dtype == _TYPES.get(name, pl.Null)):
        raise InputError(f"The column {name} holds {dtype}, and not {_TYPES.get(name, 'integers')}.")
    return (column.cast(pl.Int64).fill_null(0) if column.has_nulls() or dtype == pl.Time else column).to_numpy()


def _integer(name: str, value: Any) -> int:
    """As `_integers`, for one value."""
    if isinstance(value, int | np.integer):
        return int(value)
    if name == "order_id" and value is None:
        return 0
    if name == "date" and isinstance(value, date):
        return value.toordinal() - _EPOCH.toordinal()
    if name == "ts" and isinstance(value, np.datetime64):
        return int(value.astype("datetime64[ns]").astype(np.int64))
    if name == "ts" and isinstance(value, datetime):
        moment = value.astimezone(UTC).replace(tzinfo=None) if value.tzinfo else value
        return (moment - _EPOCH) // timedelta(microseconds=1) * 1000
    if name == "local_time" and isinstance(value, time):
        return (((value.hour * 60 + value.minute) * 60 + value.second) * 10**6 + value.microsecond) * 1000
    raise TypeError(f"its {name} is {value!r}.")
