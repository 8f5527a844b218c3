"""Which rows of a day's book become samples."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lobtui.data.closures import Closures
from lobtui.data.columns import EXECUTIONS
from lobtui.data.quality import GAP_NS
from lobtui.study.schema import Study

# An ask of ten times the bid is a stub quote, which nobody means to trade at. Its mid would ruin any short.
_STUB_RATIO = 10


def is_tradable(halted: Any, mid: Any, spread: Any) -> Any:
    """For each row, from arrays or from polars expressions."""
    return ~halted & (spread > 0) & (mid + spread / 2 < _STUB_RATIO * (mid - spread / 2))


TRADABLE = is_tradable(pl.col("halted"), pl.col("mid"), pl.col("spread")).fill_null(False)


def breaks(ts: np.ndarray, halted: np.ndarray, closures: Closures) -> np.ndarray:
    """The rows that start a new segment: at each end of a halt, and after a gap. A lunch break is neither."""
    gap = ts[1:] - ts[:-1] > GAP_NS
    if closures:
        gap &= ~closures.explain(ts[:-1], ts[1:], 0)
    return ((halted[1:] != halted[:-1]) | gap).nonzero()[0] + 1


def segments(book: pl.DataFrame, closures: Closures) -> Iterator[pl.DataFrame]:
    """The unbroken stretches of a day."""
    ts, halted = book["ts"].cast(pl.Int64).to_numpy(), book["halted"].to_numpy()
    for start, end in pairwise([0, *breaks(ts, halted, closures).tolist(), book.height]):
        if end > start and not halted[start]:
            yield book.slice(start, end - start)


class Timed(NamedTuple):
    """What a clock reads of each row. A missing value is NaN."""

    ts: np.ndarray
    local_ns: np.ndarray  # after the venue's midnight
    tradable: np.ndarray
    kind: np.ndarray
    size: np.ndarray
    mid: np.ndarray


class Clock:
    """Picks one segment's samples. Its rows may come in batches, if no timestamp is split between two."""

    def __init__(self, study: Study, tied_rows: bool, traded: float = 0.0) -> None:
        """`traded` is the size that the volume clock has counted before the first row."""
        self._settings, self._tied_rows = study.samples, tied_rows
        self._hours_ns = pl.Series(study.data.hours).cast(pl.Int64).to_list() if study.data.hours else None
        self._total, self._reading = traded, 0.0
        self._last: Timed | None = None

    def ticks(self, batch: Timed, day_ns: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """The sampled rows, and the time of each decision.

        The `time` clock can repeat a row, and its row -1 is the last of the batch before.
        """
        carried = 0
        if self._settings.clock == "time":
            if self._last:
                carried, batch = 1, Timed(*map(np.append, self._last, batch))
            rows, times = self._by_time(batch, carried)
            self._last = Timed(*(column[-1:].copy() for column in batch))
        else:
            rows = self._by_events(batch)
            times = batch.ts[rows]
        if not len(rows):
            return rows, times
        trim = round(self._settings.trim_minutes * 60e9)
        keep = (times >= day_ns[0] + trim) & (times <= day_ns[1] - trim)
        if self._hours_ns:
            local = batch.local_ns[rows] + times - batch.ts[rows]
            keep &= (local >= self._hours_ns[0]) & (local < self._hours_ns[1])
        return rows[keep] - carried, times[keep]

    def _by_time(self, batch: Timed, carried: int) -> tuple[np.ndarray, np.ndarray]:
        ts, step = batch.ts, round(self._settings.interval_ms * 1e6)
        times = np.arange(-(-(ts[0] + carried) // step) * step, ts[-1] + 1, step)
        rows = np.searchsorted(ts, times, side="right") - 1
        shut = np.append(np.diff(ts) > GAP_NS, False)[rows] & (times > ts[rows])
        keep = batch.tradable[rows] & ~shut
        return rows[keep], times[keep]

    def _by_events(self, batch: Timed) -> np.ndarray:
        """The rows at which the clock has moved on since the last that could be acted on."""
        actionable = batch.tradable.copy()
        if not self._tied_rows:  # rows that share a timestamp become known together, so only the last counts
            actionable[:-1] &= batch.ts[1:] != batch.ts[:-1]
        rows = actionable.nonzero()[0]
        readings = np.concatenate([[self._reading], self._readings(batch)[rows]])
        self._reading = readings[-1]
        return rows[readings[1:] != readings[:-1]]

    def _readings(self, batch: Timed) -> np.ndarray:
        clock = self._settings.clock
        if clock == "mid_changes":
            return batch.mid
        if clock == "events":
            steps = np.ones(len(batch.ts))
        else:
            steps = traded_sizes(batch.kind, batch.size if clock == "volume" else 1.0)
        steps[0] += self._total
        totals = steps.cumsum()
        self._total = totals[-1]
        return np.floor(totals / self._settings.volume) if clock == "volume" else totals


def traded_sizes(kind: np.ndarray, size: np.ndarray | float) -> np.ndarray:
    """Each row's size if it is a trade, and else 0."""
    is_trade = (kind == EXECUTIONS[0]) | (kind == EXECUTIONS[1])
    return np.where(is_trade, np.fmax(size, 0, dtype=np.float64), 0.0)  # which passes over NaN


def ticks(
    segment: pl.DataFrame, study: Study, day_ns: tuple[int, int], tied_rows: bool, traded: float = 0.0
) -> tuple[np.ndarray, np.ndarray]:
    """The sampled rows of a whole segment, and the time of each decision."""
    columns = segment.select(pl.col("ts", "local_time").cast(pl.Int64), TRADABLE, "type", "size", "mid")
    return Clock(study, tied_rows, traded).ticks(Timed(*(column.to_numpy() for column in columns)), day_ns)
