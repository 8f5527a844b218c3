"""Intervals and p-values from a block bootstrap.

Each statistic is first reduced to a few numbers per block, so resampling costs the same for any number of rows. Its
bootstrap standard error is read against Student's t, which allows for few blocks and can give the small p-values that
many looks call for.
"""

from collections.abc import Callable
from functools import lru_cache, partial

import numpy as np
from scipy import special

from lobtui import spill
from lobtui.metrics.grouping import lower_quantiles
from lobtui.results.models import Estimate

RESAMPLES = 1000
MIN_BLOCKS = 5
_SCORE_BINS = 512


@lru_cache(maxsize=4)
def _draws(blocks: int) -> np.ndarray:
    """For each resample, how often it draws each block."""
    return np.random.default_rng(0).multinomial(blocks, np.full(blocks, 1 / blocks), RESAMPLES).astype(np.float64)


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
    with np.errstate(invalid="ignore", divide="ignore"):
        value, resampled = float(statistic(np.ones((1, blocks)))[0]), statistic(_draws(blocks))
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
    if not moves.any():
        return None
    own = _histograms(moves, score, blocks)
    if against is None:
        return _estimate(partial(_auc, own), own.shape[1], 0.5, 0, 1)
    other = _histograms(moves, against, blocks)
    return _estimate(lambda counts: _auc(own, counts) - _auc(other, counts), own.shape[1], 0, -1, 1)


def _histograms(moves: np.ndarray, score: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """How many rows fell and rose × block × bin of the score. Blocks in which nothing moved are left out."""
    in_order = spill.ordered(spill.each(lambda move, own: own[move != 0], moves, score))
    edges = np.unique(lower_quantiles(in_order, np.linspace(0, 1, _SCORE_BINS)))
    found = np.zeros((2, int(blocks.max()) + 1, len(edges)))

    def cells(move: np.ndarray, own: np.ndarray, block: np.ndarray) -> np.ndarray:
        moved = np.flatnonzero(move)
        return ((move[moved] > 0) * found.shape[1] + block[moved]) * len(edges) + np.searchsorted(edges, own[moved])

    for own in spill.each(cells, moves, score, blocks):
        found += np.bincount(own, minlength=found.size).reshape(found.shape)
    return found[:, found.any(axis=(0, 2))]


def _auc(histograms: np.ndarray, counts: np.ndarray) -> np.ndarray:
    negative, positive = counts @ histograms
    below = negative.cumsum(axis=1) - negative / 2
    return (positive * below).sum(axis=1) / (positive.sum(axis=1) * negative.sum(axis=1))
