"""Rank IC: how well each feature alone orders a panel's next returns, at each time."""

from typing import Any

import numpy as np
import polars as pl

from lobtui.dataset.prepared import Dataset
from lobtui.dataset.scaling import take
from lobtui.metrics.econometrics import newey_west_t

_BLOCK_VALUES = 2**23


def rank_ic(dataset: Dataset, rows: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    """For each feature and set of rows, the mean IC and its Newey-West t. The first set orders the table."""
    table: list[dict[str, Any]] = [{"feature": name} for name in dataset.samples.names]
    for split, own in rows.items():
        for entry, series in zip(table, _by_time(dataset, own[dataset.outcomes.labelled[own]]).T, strict=True):
            series = series[np.isfinite(series)]
            t = newey_west_t(series, round(dataset.horizon_samples) - 1)
            entry[split] = {"ic": float(series.mean()), "t": t} if np.isfinite(t) else None
    return sorted(table, key=lambda entry: -abs((entry[next(iter(rows))] or {"t": 0})["t"]))


def _by_time(dataset: Dataset, rows: np.ndarray) -> np.ndarray:
    samples, pieces = dataset.samples, []
    times = np.unique(samples.seq[rows])
    for block in np.array_split(times, min(len(rows) * len(samples.names) // _BLOCK_VALUES + 1, len(times))):
        own = rows[(samples.seq[rows] >= block[0]) & (samples.seq[rows] <= block[-1])]
        frame = pl.from_numpy(take(samples.x, own), orient="row").fill_nan(None)
        correlations = [pl.corr(name, "move", method="spearman").alias(name) for name in frame.columns]
        frame = frame.with_columns(seq=samples.seq[own], move=dataset.outcomes.moves[own, -1])
        pieces.append(frame.group_by("seq").agg(correlations).sort("seq").drop("seq").to_numpy())
    return np.concatenate(pieces).astype(np.float64)
