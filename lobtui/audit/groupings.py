"""Ways to break the scored rows down: by sub-period, regime, symbol and day."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from lobtui import spill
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
    of_row = equal_shares(spill.take(source.ts, rows), PERIODS)
    found = {"period": Grouping([f"{k + 1} of {of_row.max() + 1}" for k in range(of_row.max() + 1)], of_row)}
    if not source.untradable:
        found["regime"] = _regimes(source, train, rows)
    if len(source.symbols) <= source.most_tabled_symbols:
        found["symbol"] = Grouping(source.symbols, spill.take(source.symbol, rows))
    days = len(source.days_of(rows))
    unit, width = ("day", 10) if days <= source.most_tabled_days else ("month", 7) if days <= 550 else ("year", 4)
    names, of_day = np.unique([date[:width] for date in source.dates], return_inverse=True)
    return found | {
        unit: Grouping(names.tolist(), spill.rowwise(lambda own: of_day[source.day[own]].astype(np.int32), rows))
    }


def _regimes(source: Source, train: np.ndarray, rows: np.ndarray) -> Grouping:
    """Clusters of trailing volatility and spread, fitted on training rows, from calmest to wildest."""
    train = thinned(train, _REGIME_ROWS)
    fitted = np.concatenate(list(_conditions(source, train)))
    scale = np.where(fitted.std(axis=0) > 1e-3, fitted.std(axis=0), 1)
    scaled_centres = k_means(fitted / scale, min(REGIMES, len(train)))
    centres = np.expm1(scaled_centres * scale)
    order = np.argsort(centres[:, 0])
    names = [f"volatility {centre[0]:.2f}, spread {centre[1]:.1f} bp" for centre in centres[order]]
    numbers = np.argsort(order).astype(np.int8)
    return Grouping(
        names, spill.joined(numbers[nearest(own / scale, scaled_centres)] for own in _conditions(source, rows))
    )


def _conditions(source: Source, rows: np.ndarray) -> Iterator[np.ndarray]:
    """The logs of the trailing volatility and the spread at sorted rows, a piece at a time."""
    for piece in spill.pieces(len(source)):
        if len(own := rows[slice(*rows.searchsorted([piece.start, piece.stop]))]):
            read = slice(max(piece.start - VOLATILITY_SAMPLES, 0), piece.stop)
            steps_bps = pl.Series((source.mid[read] / source.before[read] - 1) * 1e4)
            volatility = (steps_bps**2).rolling_mean(VOLATILITY_SAMPLES, min_samples=1).clip(0).sqrt().to_numpy()
            yield np.log1p(np.column_stack([volatility[own - read.start], source.spread[own] / source.mid[own] * 1e4]))
