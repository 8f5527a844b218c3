"""Which rows of a day's book become samples."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl

from lobtui.data.closures import Closures
from lobtui.data.columns import EXECUTIONS
from lobtui.data.quality import GAP_NS
from lobtui.study.schema import Study

# An ask of ten times the bid is a stub quote, which nobody means to trade at. Its mid would ruin any short.
_STUB_RATIO = 10
_BID, _ASK = (pl.col("mid") + sign * pl.col("spread") / 2 for sign in (-1, 1))
TRADABLE = (~pl.col("halted") & (pl.col("spread") > 0) & (_ASK < _STUB_RATIO * _BID)).fill_null(False)
_TS = pl.col("ts").cast(pl.Int64)


def segments(book: pl.DataFrame, closures: Closures) -> Iterator[pl.DataFrame]:
    """The unbroken stretches of a day, cut at halts and gaps. A lunch break is neither."""
    gap = (_TS.diff() > GAP_NS) & ~closures.explain(_TS.shift(), _TS, 0)
    breaks = book.select(((pl.col("halted") != pl.col("halted").shift()) | gap).arg_true())
    edges = [0, *breaks.to_series(), book.height]
    for start, end in pairwise(edges):
        if end > start and not book["halted"][start]:
            yield book.slice(start, end - start)


def ticks(
    segment: pl.DataFrame, study: Study, day_ns: tuple[int, int], tied_rows: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The sampled rows of a segment, and the time of each decision. The `time` clock can repeat a row."""
    settings = study.samples
    ts = segment["ts"].cast(pl.Int64).to_numpy()
    sound = segment.select(TRADABLE).to_series().to_numpy()
    if settings.clock == "time":
        step = round(settings.interval_ms * 1e6)
        times = np.arange(-(-ts[0] // step) * step, ts[-1] + 1, step)
        rows = np.searchsorted(ts, times, side="right") - 1
        shut = np.append(np.diff(ts) > GAP_NS, False)[rows] & (times > ts[rows])
        rows, times = rows[sound[rows] & ~shut], times[sound[rows] & ~shut]
    else:
        # Rows that share a timestamp become known together, so only the last of them can be acted on.
        rows = np.flatnonzero(sound & (tied_rows | np.append(ts[1:] != ts[:-1], True)))
        rows = rows[_advanced(segment, rows, study)]
        times = ts[rows]
    trim = round(settings.trim_minutes * 60e9)
    keep = (times >= day_ns[0] + trim) & (times <= day_ns[1] - trim)
    if study.data.hours:
        local = segment["local_time"].cast(pl.Int64).to_numpy()[rows] + times - ts[rows]
        start, end = pl.Series(study.data.hours).cast(pl.Int64)
        keep &= (local >= start) & (local < end)
    return rows[keep], times[keep]


def _advanced(segment: pl.DataFrame, rows: np.ndarray, study: Study) -> np.ndarray:
    """Whether the clock has moved on at each of the rows, since the one before."""
    executed = pl.col("type").is_in(EXECUTIONS)
    reading = {
        "executions": executed.cum_sum(),
        "events": pl.int_range(1, pl.len() + 1),
        "mid_changes": pl.col("mid"),
        "volume": (pl.col("size").fill_null(0) * executed).cum_sum() // study.samples.volume,
    }[study.samples.clock]
    values = segment.select(reading).to_series().to_numpy()[rows]
    return values != np.append(0, values[:-1])
