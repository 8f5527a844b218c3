"""Winsorising, asinh and z-scores, fitted on training rows only."""

from dataclasses import dataclass, replace
from typing import Protocol, runtime_checkable

import numpy as np

from lobtui import spill
from lobtui.dataset.mirror import Mirror
from lobtui.metrics.thinning import thinned

FIT_ROWS = 500_000  # more training rows than this are thinned evenly
_READ_VALUES = 2**21
_ROUNDING = 1e-4  # of a column's mean size. Anything smaller is taken for a zero that was computed inexactly


class Rows(Protocol):
    @property
    def shape(self) -> tuple[int, ...]: ...
    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


@runtime_checkable
class Gathers(Protocol):
    """A table that can give scattered rows without reading those between."""

    def at(self, rows: np.ndarray, /) -> np.ndarray: ...


def take(table: Rows, rows: np.ndarray) -> np.ndarray:
    """Sorted rows of a table that may not fit in memory."""
    if isinstance(table, np.ndarray):
        return table[rows]
    if isinstance(table, Gathers):
        return table.at(rows)
    groups = shards(rows, max(_READ_VALUES // table.shape[1], 1))
    return np.concatenate([table[group[0] : group[-1] + 1][group - group[0]] for group in groups])


def shards(rows: np.ndarray, span: int) -> list[np.ndarray]:
    """Sorted rows, cut at every so many samples from the first."""
    edges = np.arange(rows[0] + span, rows[-1] + 1, span) if len(rows) else rows
    return np.split(rows, np.unique(np.searchsorted(rows, edges)))


@dataclass(frozen=True, eq=False)
class Scaler:
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    deviation: np.ndarray
    unit: np.ndarray | None = None  # if given, values become asinh(value / unit) before their z-score is taken

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """A missing value becomes the training mean."""
        scaled = np.minimum(np.maximum(values, self.low), self.high).astype(np.float32, copy=False)
        if self.unit is not None:
            scaled /= self.unit
            np.arcsinh(scaled, out=scaled)
        scaled -= self.mean
        scaled /= self.deviation
        scaled[~np.isfinite(scaled)] = 0
        return scaled

    @property
    def arrays(self) -> dict[str, np.ndarray]:
        return {name: values for name, values in vars(self).items() if values is not None}

    def of(self, columns: np.ndarray | slice) -> "Scaler":
        return Scaler(**{name: values[columns] for name, values in self.arrays.items()})

    def without(self, unwanted: np.ndarray) -> "Scaler":
        """These columns come out as zeros."""
        low, high, mean = (np.where(unwanted, 0, values) for values in (self.low, self.high, self.mean))
        return replace(self, low=low, high=high, mean=mean)

    def undo(self, scaled: np.ndarray) -> np.ndarray:
        values = scaled * self.deviation + self.mean
        return values if self.unit is None else np.sinh(values) * self.unit


def fit(
    table: Rows, train: np.ndarray, clip: float, asinh: bool = False, mirror: Mirror | None = None
) -> tuple[Scaler, np.ndarray]:
    """The scaler, and each column's share of missing values.

    With a mirror it is fitted on the rows and their images, so that scaled rows can be mirrored as raw ones are.
    """
    values = take(table, thinned(train, FIT_ROWS // 4 if mirror else FIT_ROWS))
    settings, missing = np.zeros((5, values.shape[1]), np.float32), np.zeros(values.shape[1])
    for j, column in enumerate(values.T):
        if mirror:
            column = np.concatenate([column, values[:, mirror.partners[j]] * mirror.signs[j]])
        present = column[np.isfinite(column)].astype(np.float64)
        missing[j] = 1 - len(present) / len(column)
        present = present if len(present) else np.zeros(1)
        low, high = np.quantile(present, [clip, 1 - clip]) if clip else (-np.inf, np.inf)
        if low == high:  # a rare event would be clipped away
            low, high = present.min(), present.max()
        clipped = np.clip(present, low, high)
        unit = _typical_size(clipped) if asinh else 1.0
        shaped = np.arcsinh(clipped / unit) if asinh else clipped
        settings[:, j] = low, high, shaped.mean(), shaped.std() if np.ptp(shaped) else 1, unit
    return Scaler(*settings[: 5 if asinh else 4]), missing


def _typical_size(values: np.ndarray) -> float:
    """The median size of the values that are not zero."""
    sizes = np.abs(values)
    sizes = sizes[sizes > _ROUNDING * sizes.mean()]
    return float(np.median(sizes)) if len(sizes) else 1.0


@dataclass(frozen=True, eq=False)
class Scaled:
    """Columns of a table, scaled as they are read."""

    table: Rows
    scaler: Scaler  # of the chosen columns
    columns: np.ndarray | slice

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape[0], len(self.scaler.mean)

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.at(np.arange(*rows.indices(self.table.shape[0])))

    def at(self, rows: np.ndarray) -> np.ndarray:
        """A few at a time, since the whole table may be much wider, and scaling makes copies."""
        out = np.empty((len(rows), self.shape[1]), np.float32)
        for own in spill.pieces(len(rows), self.table.shape[1]):
            out[own] = self.scaler(take(self.table, rows[own])[:, self.columns])
        return out
