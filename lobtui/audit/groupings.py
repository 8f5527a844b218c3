"""Ways to break the scored rows down: by sub-period, regime, symbol and day."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from lobtui.dataset.sources.base import Source
from lobtui.metrics.clusters import k_means, nearest
from lobtui.metrics.grouping import equal_shares
from lobtui.metrics.thinning import thinned

PERIODS, REGIMES, VOLATILITY_SAMPLES = 4, 3, 50
_REGIME_ROWS = 40_000


@dataclass(frozen=True, eq=False)
class Grouping:
    names: list[str]
    of_row: np.ndarray


def groupings(source: Source, train: np.ndarray, rows: np.ndarray) -> dict[str, Grouping]:
    """Each grouping that suits the source, by the name of its groups."""
    of_row = equal_shares(source.ts[rows], PERIODS)
    found = {"period": Grouping([f"{k + 1} of {of_row.max() + 1}" for k in range(of_row.max() + 1)], of_row)}
    if not source.untradable:
        found["regime"] = _regimes(source, train, rows)
    if len(source.symbols) <= source.most_tabled_symbols:
        found["symbol"] = Grouping(source.symbols, source.symbol[rows])
    days = len(np.unique(source.day[rows]))
    unit, width = ("day", 10) if days <= source.most_tabled_days else ("month", 7) if days <= 550 else ("year", 4)
    names, of_day = np.unique([date[:width] for date in source.dates], return_inverse=True)
    return found | {unit: Grouping(names.tolist(), of_day[source.day[rows]])}


def _regimes(source: Source, train: np.ndarray, rows: np.ndarray) -> Grouping:
    """Clusters of trailing volatility and spread, fitted on training rows, from calmest to wildest."""
    steps_bps = pl.Series((source.mid / source.before - 1) * 1e4)
    volatility = (steps_bps**2).rolling_mean(VOLATILITY_SAMPLES, min_samples=1).clip(0).sqrt().to_numpy()
    train = thinned(train, _REGIME_ROWS)
    fitted, scored = (
        np.log1p(np.column_stack([volatility[r], source.spread[r] / source.mid[r] * 1e4])) for r in (train, rows)
    )
    scale = np.where(fitted.std(axis=0) > 1e-3, fitted.std(axis=0), 1)
    scaled_centres = k_means(fitted / scale, min(REGIMES, len(train)))
    centres = np.expm1(scaled_centres * scale)
    order = np.argsort(centres[:, 0])
    names = [f"volatility {centre[0]:.2f}, spread {centre[1]:.1f} bp" for centre in centres[order]]
    return Grouping(names, np.argsort(order)[nearest(scored / scale, scaled_centres)])
