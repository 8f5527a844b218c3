"""Returns in basis points at several horizons. They are learned by the squared or the absolute error."""

from dataclasses import replace
from typing import Any

import numpy as np

from lobtui import spill
from lobtui.dataset import scaling
from lobtui.dataset.targets.base import (
    Columns,
    References,
    Skill,
    Target,
    TargetFit,
    Truth,
    no_class,
    or_worst,
    weakest,
)
from lobtui.dataset.targets.forecast_targets import Changes
from lobtui.dataset.targets.labels import Labels
from lobtui.metrics import bootstrap, scores
from lobtui.metrics.grouping import tally
from lobtui.results.models import Estimate, ForecastErrors, Scores


class Returns(Target):
    classify = False
    _label_prefix = "return_bps"

    def values(self, labels: Labels, margin_bps: float) -> np.ndarray | Changes:
        """Samples × horizons, and NaN where there is no label."""
        return labels.moves

    def fit(self, labels: Labels, train: np.ndarray) -> TargetFit:
        """Returns are scaled and not centred, so that a forecast of zero still means no change."""
        scaler = scaling.fit(labels.moves, train, self.source.study.features.clip)[0]
        return TargetFit([], scaler=replace(scaler, mean=np.zeros_like(scaler.mean)))

    def scaled(self, values: Any, fit: TargetFit) -> Any:
        assert fit.scaler
        return spill.rowwise(fit.scaler, values)

    def unscaled(self, members: np.ndarray, fit: TargetFit) -> np.ndarray:
        assert fit.scaler
        return fit.scaler.undo(members)

    def signal(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, -1]

    def direction(self, outputs: np.ndarray, min_probability: float = 0) -> np.ndarray:
        return spill.rowwise(lambda own: np.sign(np.nan_to_num(own)).astype(np.int8), outputs[:, -1])

    def expected_bps(self, outputs: np.ndarray, rows: np.ndarray, fit: TargetFit) -> np.ndarray:
        return outputs[:, -1]

    def truth(self, values: np.ndarray) -> Truth:
        return Truth(values, spill.rowwise(lambda own: ~np.isnan(own), values[:, -1]), self.direction(values))

    def scores(self, truth: Truth, outputs: np.ndarray, net: float | None = None) -> Scores:
        return scores.regression(*truth.known(truth.values, outputs))

    def main_scores(self, truth: Truth, outputs: np.ndarray) -> Scores:
        auc = self._direction_auc(truth, outputs)
        if not truth.labelled.any():
            return Scores(direction_auc=auc)
        return Scores(direction_auc=auc, r2=self.scores(truth, outputs).r2)

    def merit(self, scores: Scores) -> float:
        return or_worst(scores.r2)

    def losses(self, truth: Truth, outputs: np.ndarray) -> np.ndarray:
        return np.mean((outputs[truth.labelled] - truth.values[truth.labelled]) ** 2, axis=1)

    def skill(
        self, truth: Truth, outputs: np.ndarray, blocks: np.ndarray, against: np.ndarray | None = None
    ) -> Estimate | None:
        reference = _squared_errors(truth, np.zeros(1, np.float32) if against is None else against, blocks)
        return bootstrap.r2(_squared_errors(truth, outputs, blocks), reference)

    def references(self, labels: Labels, train: np.ndarray, rows: np.ndarray) -> References:
        sums = spill.total(lambda own: labels.moves[own].sum(axis=0, dtype=np.float64), train)
        mean = (sums / len(train)).astype(np.float32)
        return {"the training mean": np.broadcast_to(mean, (len(rows), len(mean)))}

    def graded_skill(self, truth: Truth, outputs: np.ndarray, blocks: np.ndarray, references: References) -> Skill:
        errors, skills = _squared_errors(truth, outputs, blocks), []
        for name, guess in {"a forecast of no change": np.zeros(1, np.float32), **references}.items():
            reference = _squared_errors(truth, guess, blocks)
            value = float(1 - errors.sum() / reference.sum()) if reference.any() else None
            measure = "out-of-sample R² against that" if name in references else "out-of-sample R²"
            skills.append(Skill(measure, name, 0.0, bootstrap.r2(errors, reference), value))
        if all(skill.is_clear for skill in skills):
            return skills[0]._replace(reference="a forecast of no change, and the training mean")
        return weakest(skills)

    def errors(self, truth: Truth, outputs: np.ndarray) -> ForecastErrors:
        return scores.forecast_errors(*truth.known(truth.values, outputs))

    def columns(self, outputs: np.ndarray, rows: np.ndarray, fit: TargetFit, every_horizon: bool = False) -> Columns:
        forecasts = {f"forecast_{k + 1}": column for k, column in enumerate(outputs.T)}
        return {"predicted": no_class(len(rows)), "score": self.signal(outputs), **forecasts}

    def label_columns(self, values: np.ndarray) -> Columns:
        return {f"{self._label_prefix}_{k + 1}": column for k, column in enumerate(values.T)}


def _squared_errors(truth: Truth, forecasts: np.ndarray, blocks: np.ndarray) -> np.ndarray:
    """Summed by block."""
    forecasts = np.broadcast_to(forecasts, truth.values.shape)
    squares = spill.rowwise(lambda own, actual: np.nan_to_num((own - actual) ** 2).sum(axis=1), forecasts, truth.values)
    return tally(blocks, squares)
