"""The rows that windows touch. It needs no torch, since every model's importances are found on such rows."""

import numpy as np

from lobtui.dataset.scaling import Rows

_GAP_ROWS = 256  # reading through a shorter gap is quicker than reading on either side of it


def packed(ends: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows in the windows that end at the sorted rows, and each end's place among them."""
    added = np.minimum(np.diff(ends, prepend=ends[0] - window), window)
    places = added.cumsum() - 1
    return np.repeat(ends - places, added) + np.arange(places[-1] + 1), places


def read(x: Rows, rows: np.ndarray) -> np.ndarray:
    """Sorted rows, which may lie in runs far apart."""
    runs = np.split(rows, np.flatnonzero(np.diff(rows) > _GAP_ROWS) + 1)
    return np.concatenate([x[run[0] : run[-1] + 1][run - run[0]] for run in runs])
