"""From predictions to a target for each decision: -1 short, 0 flat, 1 long. Each runs over one symbol's rows."""

from collections.abc import Sequence

import numpy as np
from numba import njit

HOLDS_MS = (0.0, 1e3, 5e3, 30e3, 120e3)
HOLD_HORIZONS = (0, 1, 4, 16)  # on bars
QUANTILES = (0.0, 0.5, 0.7, 0.85, 0.95, 0.99)


@njit(cache=True, no_cfunc_wrapper=True)
def follow(calls: np.ndarray, closes: np.ndarray, shorts: bool) -> np.ndarray:
    """A call of 1 goes long, -1 goes short or to cash, and 0 changes nothing."""
    targets, held = np.empty(len(calls), np.int8), 0
    for i in range(len(calls)):
        if calls[i]:
            held = 1 if calls[i] > 0 else -int(shorts)
        targets[i] = held = 0 if closes[i] else held
    return targets


@njit(cache=True, no_cfunc_wrapper=True)
def thresholded(
    strength: np.ndarray, ts: np.ndarray, closes: np.ndarray, threshold: float, hold_ns: int, shorts: bool
) -> np.ndarray:
    """Hold the way that `strength` points while it is past the threshold, and for at least `hold_ns`."""
    targets, held, since_ns = np.empty(len(strength), np.int8), 0, 0
    for i in range(len(strength)):
        wanted = 0
        if strength[i] and abs(strength[i]) >= threshold:
            wanted = 1 if strength[i] > 0 else -int(shorts)
        if wanted != held and (not held or ts[i] - since_ns >= hold_ns):
            held, since_ns = wanted, ts[i]
        targets[i] = held = 0 if closes[i] else held
    return targets


def candidates(strength: np.ndarray, threshold: float | None, holds_ms: Sequence[float]) -> list[tuple[float, float]]:
    """The thresholds and holding times to try on validation rows."""
    thresholds = (
        np.unique(np.quantile(np.abs(strength), QUANTILES, method="lower")) if threshold is None else [threshold]
    )
    return [(float(level), hold) for level in thresholds for hold in holds_ms]
