"""Splitting rows by a key, or by their rank."""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from lobtui import spill


def tally(keys: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """As `np.bincount`, which would first widen every key and weight."""
    count = partial(np.bincount, minlength=int(keys.max(initial=0)) + 1)
    return spill.total(count, keys) if weights is None else spill.total(count, keys, weights)


def tally_at(keys: np.ndarray, rows: np.ndarray, length: int) -> np.ndarray:
    """How many of these rows have each of `length` keys."""
    return spill.total(lambda own: np.bincount(keys[own], minlength=length), rows)


def groups(keys: np.ndarray) -> list[np.ndarray]:
    """The positions that have each key, for the keys in rising order. Keys are small numbers, from 0."""
    sizes = tally(keys)
    order, free = spill.full(len(keys), 0, np.int64), sizes.cumsum() - sizes
    for own in spill.pieces(len(keys)):
        counts = np.bincount(keys[own], minlength=len(sizes))
        places = np.repeat(free + counts - counts.cumsum(), counts) + np.arange(counts.sum())
        order[places] = own.start + np.argsort(keys[own], kind="stable")
        free += counts
    return np.split(order, free[sizes > 0][:-1])


def equal_shares(ts: np.ndarray, count: int) -> np.ndarray:
    """Number the rows by which of `count` equal shares in time they fall in. Rows of one instant stay together."""
    in_order = spill.ordered(spill.each(np.asarray, ts))
    edges = np.unique(in_order[np.arange(1, count) * len(ts) // count])
    edges = edges[edges > in_order[0]]
    return spill.rowwise(lambda own: np.asarray(edges.searchsorted(own, "right"), np.int16), ts)


def lower_quantiles(in_order: np.ndarray, shares: ArrayLike) -> np.ndarray:
    """As `np.quantile` with the method `lower`, for sorted values."""
    return in_order[((len(in_order) - 1) * np.asarray(shares)).astype(np.int64)]


def quantiles(in_order: np.ndarray, shares: ArrayLike) -> np.ndarray:
    """As `np.quantile`, for sorted values."""
    below, part = np.divmod((len(in_order) - 1) * np.asarray(shares), 1)
    low, high = (in_order.take(below.astype(np.int64) + step, mode="clip") for step in (0, 1))
    return low + (high - low) * part
