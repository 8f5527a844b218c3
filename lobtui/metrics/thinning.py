"""Fewer points that draw the same picture."""

import numpy as np


def extremes(values: np.ndarray, buckets: int) -> np.ndarray:
    """The positions of both ends, and of each bucket's lowest and highest value."""
    if len(values) <= 2 * buckets:
        return np.arange(len(values))
    size = -(-len(values) // buckets)
    whole = len(values) // size * size
    grid, starts, rest = values[:whole].reshape(-1, size), np.arange(0, whole, size), values[whole - 1 :]
    ends = [0, whole - 1 + rest.argmin(), whole - 1 + rest.argmax(), len(values) - 1]
    return np.unique(np.concatenate([starts + grid.argmin(axis=1), starts + grid.argmax(axis=1), ends]))


def thinned(rows: np.ndarray, most: int) -> np.ndarray:
    """At most so many of the rows, in order: one at random from each of that many equal shares.

    Taking every nth row would fall in step with rows that repeat, such as each symbol's days, and see only some days.
    """
    return rows if len(rows) <= most else rows[thinned_places(len(rows), most)]


def thinned_places(count: int, most: int) -> np.ndarray:
    """The places that `thinned` takes among so many."""
    if count <= most:
        return np.arange(count)
    edges = np.arange(most + 1) * count // most
    return np.random.default_rng(0).integers(edges[:-1], edges[1:])
