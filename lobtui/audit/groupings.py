"""Ways to cut the scored rows: bootstrap blocks, sub-periods, regimes, symbols and days."""

import warnings
from dataclasses import dataclass

import numpy as np
import polars as pl
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from lobtui.audit.verdict import MIN_DAYS
from lobtui.dataset.samples import Samples

MAX_BLOCKS, BLOCK_HORIZONS, MIN_BLOCK_ROWS = 40, 20, 30
PERIODS, REGIMES, VOLATILITY_SAMPLES = 4, 3, 50


@dataclass(frozen=True, eq=False)
class Grouping:
    names: list[str]
    of_row: np.ndarray


def _in_time(samples: Samples, rows: np.ndarray, count: int) -> np.ndarray:
    """Equal shares of the rows, cut at the same instants for every symbol."""
    ts = samples.ts[rows]
    edges = np.sort(ts)[np.arange(1, count) * len(ts) // count]
    return np.unique(np.searchsorted(edges, ts, side="right"), return_inverse=True)[1]


def blocks(samples: Samples, rows: np.ndarray, horizon_samples: float) -> np.ndarray:
    days, of_row = np.unique(samples.day[rows], return_inverse=True)
    per_symbol = (
        np.bincount(samples.symbol[rows]).max() if samples.history else len(rows) / len(np.unique(samples.symbol[rows]))
    )
    if len(days) >= MIN_DAYS:
        # On bars a label runs on across days, so a block must be several times as long.
        overlap = (horizon_samples - 1) * len(days) / per_symbol if samples.history else 0
        length = max(np.clip(len(days) / MIN_DAYS, 2 * overlap, BLOCK_HORIZONS * overlap), 1)
        return of_row * max(int(len(days) / length), 1) // len(days)
    count = per_symbol // max(BLOCK_HORIZONS * horizon_samples, MIN_BLOCK_ROWS)
    return _in_time(samples, rows, int(np.clip(count, 1, MAX_BLOCKS)))


def periods(samples: Samples, rows: np.ndarray) -> Grouping:
    of_row = _in_time(samples, rows, PERIODS)
    return Grouping([f"{k + 1} of {of_row.max() + 1}" for k in range(of_row.max() + 1)], of_row)


def symbols(samples: Samples, rows: np.ndarray) -> Grouping:
    return Grouping(samples.symbols, samples.symbol[rows])


def calendar(samples: Samples, rows: np.ndarray) -> dict[str, Grouping]:
    """By day; or where bars cover very many, by month or year."""
    days = len(np.unique(samples.day[rows])) if samples.history else 0
    unit, width = ("day", 10) if days <= 62 else ("month", 7) if days <= 550 else ("year", 4)
    names, of_day = np.unique([date[:width] for date in samples.dates], return_inverse=True)
    return {unit: Grouping(names.tolist(), of_day[samples.day[rows]])}


def regimes(samples: Samples, train: np.ndarray, rows: np.ndarray) -> Grouping:
    """Clusters of trailing volatility and spread, fitted on training rows, from calmest to wildest."""
    steps_bps = pl.Series((samples.mid / samples.before - 1) * 1e4)
    volatility = (steps_bps**2).rolling_mean(VOLATILITY_SAMPLES, min_samples=1).clip(0).sqrt().to_numpy()
    train = train[:: max(len(train) // 20_000, 1)]
    fitted, scored = (
        np.log1p(np.column_stack([volatility[r], samples.spread[r] / samples.mid[r] * 1e4])) for r in (train, rows)
    )
    scale = np.where(fitted.std(axis=0) > 1e-3, fitted.std(axis=0), 1)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(min(REGIMES, len(train)), n_init=3, random_state=0).fit(fitted / scale)
    centres = np.expm1(clusters.cluster_centers_ * scale)
    order = np.argsort(centres[:, 0])
    names = [f"volatility {centre[0]:.2f}, spread {centre[1]:.1f} bp" for centre in centres[order]]
    return Grouping(names, np.argsort(order)[clusters.predict(scored / scale)])
