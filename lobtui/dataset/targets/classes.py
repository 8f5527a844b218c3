"""Classes of the next move, from `loss` to `gain`. They are learned by cross-entropy."""

from collections.abc import Sequence
from functools import partial, reduce

import numpy as np
import polars as pl

from lobtui import spill
from lobtui.dataset.sources.base import Source
from lobtui.dataset.targets.base import Columns, References, Skill, Target, TargetFit, Truth, or_worst, weakest
from lobtui.dataset.targets.forecast_targets import Changes
from lobtui.dataset.targets.labels import ROUNDING_BPS, Labels
from lobtui.errors import InputError
from lobtui.metrics import bootstrap, scores
from lobtui.results.models import ClassCurves, Estimate, Scores, ThresholdCounts

THREE, TWO = ("loss", "const", "gain"), ("loss", "gain")
POSITIONS = ("short", "flat", "long")  # an agent's outputs
_REMEDY = "Use more data or another label.horizon; where every sample moves, set label.kind=direction."
_REMEDIES = {"barrier": "Wider barriers or a shorter time limit give more `const`, and narrower ones give less."}


class Classes(Target):
    classify = True

    def __init__(self, source: Source, classes: tuple[str, ...]) -> None:
        super().__init__(source)
        self.classes = classes

    def values(self, labels: Labels, margin_bps: float) -> np.ndarray:
        """Class numbers, and -1 where there is no label."""
        moves, gain = labels.moves[:, -1] if labels.signs is None else labels.signs, len(self.classes) - 1

        def numbers(rows: slice) -> np.ndarray:
            margin = margin_bps if labels.margin is None else np.broadcast_to(labels.margin, len(moves))[rows]
            # Moves are float32, so one that equals its margin can come out a few parts in ten million above it.
            move, edge = moves[rows], margin * (1 + 1e-5) + ROUNDING_BPS
            cases = [labels.known_row[rows] < 0, move > edge, move >= -edge]
            return np.select(cases, [-1, gain, gain - 1], 0).astype(np.int8)

        return spill.joined(map(numbers, spill.pieces(len(moves))))

    def fit(self, labels: Labels, train: np.ndarray) -> TargetFit:
        margin_bps, moves = labels.fit_margin(train), []
        numbers = spill.take(self.values(labels, margin_bps), train)
        trained = spill.rowwise(lambda own: labels.moves[own, -1], train)
        for number, name in enumerate(self.classes):
            own = spill.compress(numbers == number, trained)
            if not len(own):
                remedy = _REMEDIES.get(self.source.study.label.kind, _REMEDY)
                raise InputError(f"No training row has the class {name!r}, so no model could learn it. {remedy}")
            moves.append(float(own.mean()))
        return TargetFit(list(self.classes), margin_bps, moves)

    def signal(self, outputs: np.ndarray) -> np.ndarray:
        return spill.rowwise(scores.direction, outputs)

    def direction(self, outputs: np.ndarray, min_probability: float = 0) -> np.ndarray:
        def of(own: np.ndarray) -> np.ndarray:
            return scores.signs(scores.likeliest(own), own.shape[1]) * (reduce(np.maximum, own.T) > min_probability)

        return spill.rowwise(of, outputs)

    def expected_bps(self, outputs: np.ndarray, rows: np.ndarray, fit: TargetFit) -> np.ndarray:
        return np.sum(outputs * np.array(fit.class_moves_bps), axis=1)

    def truth(self, values: np.ndarray) -> Truth:
        signs = spill.rowwise(partial(scores.signs, classes=len(self.classes)), values)
        return Truth(values, spill.rowwise(lambda own: own >= 0, values), signs)

    def _probabilities(self, outputs: np.ndarray) -> np.ndarray:
        """Of the label's classes."""
        return outputs

    def scores(self, truth: Truth, outputs: np.ndarray, net: float | None = None) -> Scores:
        return scores.classification(*truth.known(truth.values, self._probabilities(outputs)))

    def main_scores(self, truth: Truth, outputs: np.ndarray) -> Scores:
        probabilities = self._probabilities(outputs)
        auc = self._direction_auc(truth, probabilities)
        if not truth.labelled.any():
            return Scores(direction_auc=auc)
        right = spill.total(lambda own, label: np.sum(scores.likeliest(own) == label), probabilities, truth.values)
        return Scores(direction_auc=auc, accuracy=right / np.count_nonzero(truth.labelled))

    def merit(self, scores: Scores) -> float:
        return or_worst(scores.direction_auc)

    def losses(self, truth: Truth, outputs: np.ndarray) -> np.ndarray:
        return outputs[truth.labelled].argmax(axis=1) != truth.values[truth.labelled]

    def skill(
        self, truth: Truth, outputs: np.ndarray, blocks: np.ndarray, against: np.ndarray | None = None
    ) -> Estimate | None:
        other = None if against is None else self.signal(against)
        return bootstrap.direction_auc(truth.signs, self.signal(outputs), blocks, other)

    def graded_skill(self, truth: Truth, outputs: np.ndarray, blocks: np.ndarray, references: References) -> Skill:
        if not references:
            estimate, value = self.skill(truth, outputs, blocks), self._direction_auc(truth, outputs)
            return Skill("direction AUC", "a coin toss", 0.5, estimate, value)
        leads = [
            Skill("lead in direction AUC", name, 0.0, self.skill(truth, outputs, blocks, guess))
            for name, guess in references.items()
        ]
        return weakest(leads)

    def only_class(self, outputs: np.ndarray) -> str:
        predicted = spill.rowwise(scores.likeliest, outputs)
        return self.classes[predicted[0]] if predicted.min() == predicted.max() else ""

    def curves(self, truth: Truth, outputs: np.ndarray) -> dict[str, ClassCurves]:
        numbers, probabilities = truth.known(truth.values, self._probabilities(outputs))
        each = {name: scores.curves(numbers == k, probabilities[:, k]) for k, name in enumerate(self.classes)}
        return {name: curves for name, curves in each.items() if curves}

    def thresholds(self, truth: Truth, outputs: np.ndarray) -> list[ThresholdCounts]:
        numbers, signal = truth.known(truth.values, self.signal(outputs))
        return scores.threshold_table(numbers, len(self.classes), signal)

    @property
    def _output_names(self) -> Sequence[str]:
        return self.classes

    def columns(self, outputs: np.ndarray, rows: np.ndarray, fit: TargetFit, every_horizon: bool = False) -> Columns:
        columns: Columns = {"predicted": _named(scores.likeliest(outputs), self._output_names)}
        columns["score"] = self.signal(outputs)
        if self.source.study.agents:  # one table holds every model, so each has the columns of both kinds
            columns |= {f"p_{name}": pl.Series(dtype=pl.Float32).clear(len(rows)) for name in self.classes + POSITIONS}
        return columns | {f"p_{name}": column for name, column in zip(self._output_names, outputs.T, strict=True)}

    def truth_columns(self, truth: Truth, rows: np.ndarray, labels: Labels) -> Columns:
        return super().truth_columns(truth, rows, labels) | self.label_columns(truth.values)

    def label_columns(self, values: np.ndarray) -> Columns:
        return {"label": _named(values, self.classes)}

    def class_counts(self, values: np.ndarray | Changes, rows: np.ndarray) -> dict[str, int]:
        numbers = values[rows]
        return {name: int(np.count_nonzero(numbers == k)) for k, name in enumerate(self.classes)}


def _named(numbers: np.ndarray, names: Sequence[str]) -> pl.Series:
    return pl.Series([*names, None], dtype=pl.String).gather(numbers.astype(np.int64))  # -1, no label, is the last
