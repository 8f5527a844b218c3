"""The altered rows on which the leak checks of features and of labels compute again."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from lobtui.dataset.sources.probes import Layout, Probe

_REACH, _WIDER = 256, 8  # a symbol's rows on each side of a suspect, and the factor when they are too few
# Three sets of columns scale differently, or a leak through their ratios would not show. Powers of two scale exactly.
_SCALES = {"raised": (2.0, 8.0, 0.25), "lowered": (0.5, 0.125, 4.0)}


def surroundings(layout: Layout, rows: pl.DataFrame, probe: Probe) -> Iterator[pl.DataFrame]:
    """Ever more rows around a probe, up to all of them. Other symbols, which may be many, give a shorter time."""
    own = (rows["symbol"] == probe.row[0]).to_numpy()
    times = rows.select(layout.time).to_series().to_numpy()
    own_times = np.sort(times[own])
    place, reach = np.searchsorted(own_times, probe.ts_ns), _REACH

    def within(count: int) -> np.ndarray:
        first, last = own_times[np.clip([place - count, place + count], 0, len(own_times) - 1)]
        return np.asarray((first <= times) & (times <= last))

    while reach // 32 < len(own_times):
        yield rows.filter((own & within(reach)) | within(reach // 32))
        reach *= _WIDER
    yield rows


def scaled_futures(layout: Layout, rows: pl.DataFrame, future: pl.Series) -> Iterator[tuple[str, pl.DataFrame]]:
    power = rows["symbol"].rle_id().cast(pl.Int64) % 3 + 1 if layout.ranked else 1
    powers = (future.cast(pl.Int64) * power).to_numpy()
    for verb, scales in _SCALES.items():
        factors = (pl.Series((scale ** np.arange(4))[powers]) for scale in scales)
        yield verb, rows.with_columns(columns * factor for columns, factor in zip(layout.scaled, factors, strict=True))


def without_ties(layout: Layout, rows: pl.DataFrame) -> pl.DataFrame:
    """A row's columns move together, so that no low passes its high."""
    noise = pl.Series(1 + 1e-5 * np.random.default_rng(0).standard_normal(rows.height))
    return rows.with_columns(columns * noise for columns in layout.scaled)
