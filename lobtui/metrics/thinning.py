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
