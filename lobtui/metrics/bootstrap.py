"""Intervals and p-values from a block bootstrap.

Each statistic is first reduced to a few numbers per block, so resampling costs the same for any number of rows. Its
bootstrap standard error is read against Student's t, which allows for few blocks and can give the small p-values that
many looks call for.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from lobtui.results.models import Estimate

RESAMPLES = 1000
MIN_BLOCKS = 5
_SCORE_BINS = 512


def _estimate(
    statistic: Callable[[np.ndarray], np.ndarray],
    blocks: int,
    null: float,
    lowest: float = -np.inf,
    highest: float = np.inf,
) -> Estimate | None:
    """`statistic` maps each row of counts, how often each block was drawn, to a value within the two bounds."""
    if blocks < MIN_BLOCKS:
        return None
    counts = np.random.default_rng(0).multinomial(blocks, np.full(blocks, 1 / blocks), RESAMPLES).astype(np.float64)
    with np.errstate(invalid="ignore", divide="ignore"):
        value, resampled = float(statistic(np.ones((1, blocks)))[0]), statistic(counts)
    if not np.isfinite(value) or np.isfinite(resampled).mean() < 0.99:
        return None
    deviation = float(np.nanstd(resampled) * np.sqrt(blocks / (blocks - 1)))
    reach = float(special.stdtrit(blocks - 1, 0.975)) * deviation
    p = float(special.stdtr(blocks - 1, (null - value) / deviation)) if deviation else float(value <= null)
    return Estimate(value=value, low=max(value - reach, lowest), high=min(value + reach, highest), p=p)


def total(per_block: np.ndarray) -> Estimate | None:
    return _estimate(lambda counts: counts @ per_block, len(per_block), 0)


def mean(totals: np.ndarray, sizes: np.ndarray) -> Estimate | None:
    """From each block's sum, and the number of values in it."""
    return _estimate(lambda counts: (counts @ totals) / (counts @ sizes), len(totals), 0)


def lead_in_mean(own: tuple[np.ndarray, np.ndarray], other: tuple[np.ndarray, np.ndarray]) -> Estimate | None:
    """One mean less another, each given as for `mean`."""
    return _estimate(
        lambda counts: (counts @ own[0]) / (counts @ own[1]) - (counts @ other[0]) / (counts @ other[1]), len(own[0]), 0
    )


def r2(errors: np.ndarray, reference: np.ndarray) -> Estimate | None:
    """From each block's sum of squared errors, and the reference forecast's."""
    return _estimate(lambda counts: 1 - (counts @ errors) / (counts @ reference), len(errors), 0, highest=1)


def direction_auc(
    moves: np.ndarray, score: np.ndarray, blocks: np.ndarray, against: np.ndarray | None = None
) -> Estimate | None:
    """The AUC of `score` on the rows that moved, or its lead over the AUC of `against`."""
    moved = moves != 0
    if not moved.any():
        return None
    up, (names, block) = moves[moved] > 0, np.unique(blocks[moved], return_inverse=True)
    own = _auc_of_counts(up, score[moved], block, len(names))
    if against is None:
        return _estimate(own, len(names), 0.5, 0, 1)
    other = _auc_of_counts(up, against[moved], block, len(names))
    return _estimate(lambda counts: own(counts) - other(counts), len(names), 0, -1, 1)


def _auc_of_counts(
    up: np.ndarray, score: np.ndarray, block: np.ndarray, blocks: int
) -> Callable[[np.ndarray], np.ndarray]:
    edges = np.unique(np.quantile(score, np.linspace(0, 1, _SCORE_BINS), method="lower"))
    cells = block * len(edges) + np.searchsorted(edges, score)
    rises, falls = (np.bincount(cells[side], minlength=blocks * len(edges)).reshape(blocks, -1) for side in (up, ~up))

    def auc(counts: np.ndarray) -> np.ndarray:
        positive, negative = counts @ rises, counts @ falls
        below = negative.cumsum(axis=1) - negative / 2
        return (positive * below).sum(axis=1) / (positive.sum(axis=1) * negative.sum(axis=1))

    return auc
