"""A series' next values. They are learned as changes from its last, in the study's units."""

from collections.abc import Callable
from typing import Any

import numpy as np
import polars as pl

from lobtui.dataset.scaling import Scaler
from lobtui.dataset.sources.base import Source
from lobtui.dataset.targets import forecast_targets
from lobtui.dataset.targets.base import Columns, References, TargetFit, Truth, no_class
from lobtui.dataset.targets.forecast_targets import Norms
from lobtui.dataset.targets.labels import Labels
from lobtui.dataset.targets.returns import Returns

STORED_HORIZONS = 6  # in a run's predictions; `predict` gives them all
_BATCH_VALUES = 2**22
_UNITS = {"deviations": "training standard deviations", "log_bps": "bp", "rate_bps": "bp", "raw": "the series' units"}


class Values(Returns):
    _label_prefix = "change"

    def __init__(self, source: Source) -> None:
        super().__init__(source)
        self.units, horizons = _UNITS[source.study.label.units], source.study.label.horizon
        self._stored_steps = np.unique(np.geomspace(1, horizons, STORED_HORIZONS).round()).astype(int) - 1

    def fit(self, labels: Labels, train: np.ndarray) -> TargetFit:
        """One scale for all horizons, so that the loss is the error that is reported."""
        scale = np.sqrt(np.mean(np.square(labels.moves[train, -1], dtype=np.float64))) or 1
        low, high, mean, deviation = (
            np.full(labels.moves.shape[1], v, np.float32) for v in (-np.inf, np.inf, 0, scale)
        )
        return TargetFit([], scaler=Scaler(low, high, mean, deviation), norms=labels.norms)

    def scaled(self, values: Any, fit: TargetFit) -> Any:
        return values.divided(_scale(fit))

    def series(self, fit: TargetFit) -> dict[str, Callable[[], np.ndarray]]:
        return {"level": lambda: forecast_targets.level(self.source, self._norms(fit)) / _scale(fit)}

    def batches(self, rows: np.ndarray, fit: TargetFit) -> list[np.ndarray]:
        """With hundreds of horizons, even one stretch may be too much."""
        return np.array_split(rows, len(rows) * fit.outputs // _BATCH_VALUES + 1)

    def _norms(self, fit: TargetFit) -> Norms:
        """Training's, and for a symbol that it never saw, those of its first window."""
        if fit.norms.keys() >= set(self.source.symbols):
            return fit.norms
        return forecast_targets.norms(self.source, -np.inf) | fit.norms

    def references(self, labels: Labels, train: np.ndarray, rows: np.ndarray) -> References:
        """White noise is forecast by its mean, and a trend by its mean change."""
        symbol, level = self.source.symbol, forecast_targets.level(self.source, labels.norms)
        counts = np.bincount(symbol[train], minlength=len(self.source.symbols)).clip(1)

        def mean(values: np.ndarray) -> np.ndarray:
            """For each symbol."""
            return np.bincount(symbol[train], values, len(counts)) / counts

        to_mean, moves = mean(level[train])[symbol] - level, labels.moves[train, -1]
        # Pooled with a random walk, white noise would beat both no change and the mean, with no skill at either.
        reverts = (mean((moves - to_mean[train]) ** 2) < mean(moves**2))[symbol]
        steps = np.arange(1, labels.moves.shape[1] + 1, dtype=np.float32)
        return {
            "the training mean": to_mean[rows, None].astype(np.float32),
            "the training mean of the series that revert to it": (to_mean * reverts)[rows, None].astype(np.float32),
            "the training rows' mean change": mean(labels.moves[train, 0]).astype(np.float32)[symbol[rows], None]
            * steps,
        }

    def expected_bps(self, outputs: np.ndarray, rows: np.ndarray, fit: TargetFit) -> np.ndarray:
        expected = forecast_targets.values(self.source, self._norms(fit), rows, outputs[:, -1:].astype(np.float64))
        return (expected[:, 0] / self.source.mid[rows] - 1) * 1e4

    def columns(self, outputs: np.ndarray, rows: np.ndarray, fit: TargetFit, every_horizon: bool = False) -> Columns:
        """Forecasts in the series' own units."""
        steps, adjustment = (
            np.arange(fit.outputs) if every_horizon else self._stored_steps,
            self.source.adjustment(rows),
        )
        values = forecast_targets.values(self.source, self._norms(fit), rows, outputs[:, steps]) / adjustment[:, None]
        forecasts = zip(steps, values.T.astype(np.float32, order="C"), strict=True)
        return {
            "predicted": no_class(len(rows)),
            "score": self.signal(outputs),
            "value": self.source.mid[rows] / adjustment,
            **{f"predicted_{step + 1}": column for step, column in forecasts},
        }

    def truth_columns(self, truth: Truth, rows: np.ndarray, labels: Labels) -> Columns:
        columns = super().truth_columns(truth, rows, labels)
        for step in self._stored_steps:
            later = self.source.mid.take(rows + step + 1, mode="clip") / self.source.adjustment(rows)
            columns[f"actual_{step + 1}"] = pl.Series(np.where(truth.labelled, later, np.nan), nan_to_null=True)
        return columns


def _scale(fit: TargetFit) -> float:
    assert fit.scaler
    return fit.scaler.deviation[0]
