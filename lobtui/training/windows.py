"""The rows that windows touch. It needs no torch, since every model's importances are found on such rows."""

import numpy as np


def packed(ends: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the windows that end at the sorted rows, and each end's place among them."""
    added = np.minimum(np.diff(ends, prepend=ends[0] - window), window)
    places = added.cumsum() - 1
    return np.repeat(ends - places, added) + np.arange(places[-1] + 1), places
