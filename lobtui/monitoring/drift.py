"""Whether features and scores have left the range that they kept in the backtest's data.

Book features are heavily autocorrelated and follow the time of day, so a test that takes rows for independent rejects
on every ordinary day. Whole windows are compared instead: each has a level and a size, the means of asinh(x / unit)
with and without its sign, and a column has drifted when two in a row lie far outside all of the backtest's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from lobtui.monitoring.arrays import Floats, no_floats
from lobtui.results.live import Drift, DriftCheck

MARGIN = 1.0  # how far outside a window must be, in widths of the backtest's range. See benchmarks/drift.py
LEAST_MARGIN = 0.25  # and in units of asinh: about a third of a feature's usual size
_NEGLIGIBLE_SIZE = 0.02
_NAMED = 4


@dataclass(frozen=True)
class Ranges:
    """The lowest and highest level and size of each column, over some windows."""

    names: list[str]
    units: Floats
    low: Floats  # (level, size) × columns
    high: Floats

    @classmethod
    def of(cls, names: list[str], windows: Sequence[np.ndarray]) -> "Ranges":
        sizes = np.abs(np.nan_to_num(np.concatenate(windows), posinf=0, neginf=0))
        typical = sizes.sum(axis=0, dtype=np.float64) / np.maximum(np.count_nonzero(sizes, axis=0), 1)
        units = np.where(typical > 0, typical, 1.0)
        means = np.array([_shaped_sums(window, units) / len(window) for window in windows])
        return cls(names, units, means.min(axis=0), means.max(axis=0))

    def joined(self, other: "Ranges") -> "Ranges":
        arrays = (np.hstack([getattr(self, name), getattr(other, name)]) for name in ("units", "low", "high"))
        return Ranges(self.names + other.names, *arrays)

    def drifts(self, symbol: str, means: np.ndarray) -> list[Drift]:
        outside = np.maximum(self.low - means, means - self.high)
        excess = outside / np.maximum(MARGIN * (self.high - self.low), LEAST_MARGIN)
        # A size cannot fall far in absolute terms, so it is also compared by its ratio.
        size, least, most = (np.log(own[1] + _NEGLIGIBLE_SIZE) for own in (means, self.low, self.high))
        excess[1] = np.maximum(excess[1], (least - size) / np.maximum(MARGIN * (most - least), 1))
        found = []
        for column in np.flatnonzero(excess.max(axis=0) > 1):
            measure = int(excess[1, column] > excess[0, column])
            value, low, high = (
                np.sinh(own[measure, column]) * self.units[column] for own in (means, self.low, self.high)
            )
            found.append(
                Drift(
                    name=self.names[column],
                    symbol=symbol,
                    measure=("level", "size")[measure],
                    value=value,
                    low=low,
                    high=high,
                    excess=excess[measure, column],
                )
            )
        return found


def _shaped_sums(values: np.ndarray, units: np.ndarray) -> np.ndarray:
    """A missing value counts as zero, so a feature that goes missing shrinks."""
    shaped = np.arcsinh(np.nan_to_num(values, posinf=0, neginf=0) / units)
    return np.array([shaped.sum(axis=0), np.abs(shaped).sum(axis=0)])


@dataclass
class _Window:
    count: int = 0
    sums: Floats = field(default_factory=no_floats)
    outside: list[str] = field(default_factory=list)  # the columns that were, in the last whole one
    drifts: list[Drift] = field(default_factory=list)  # those that were in the one before it too


@dataclass
class DriftWatch:
    """Each symbol's window as it fills."""

    filling: dict[str, _Window] = field(default_factory=dict)
    windows: int = 0
    warned: int = 0

    def add(self, ranges: Ranges, length: int, symbol: str, values: np.ndarray) -> None:
        window = self.filling.setdefault(symbol, _Window())
        while len(values):
            taken, values = values[: length - window.count], values[length - window.count :]
            window.sums = _shaped_sums(taken, ranges.units) + (window.sums if window.count else 0)
            window.count += len(taken)
            if window.count == length:
                found = ranges.drifts(symbol, window.sums / length)
                window.drifts = [drift for drift in found if drift.name in window.outside]
                window.count, window.outside = 0, [drift.name for drift in found]
                self.windows, self.warned = self.windows + 1, self.warned + bool(window.drifts)

    def summary(self, length: int) -> DriftCheck:
        worst: dict[str, Drift] = {}
        for drift in sorted((d for own in self.filling.values() for d in own.drifts), key=lambda d: -d.excess):
            worst.setdefault(drift.name, drift)
        return DriftCheck(
            window=length,
            windows=self.windows,
            warned=self.warned,
            drifting=len(worst),
            worst=list(worst.values())[:_NAMED],
        )
