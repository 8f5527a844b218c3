"""Scores, curves and importances for each model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from lobtui.dataset.scaling import Rows
from lobtui.metrics import bootstrap, scores
from lobtui.metrics.bootstrap import Estimate
from lobtui.pipeline.fitting import FoldFitter, Predicted

IMPORTANCE_ROWS = 20_000
_HISTOGRAM_VALUES, _BINS = 2**20, 41
_SPREAD_OF = ("accuracy", "auc", "direction_auc", "mse")


@dataclass(frozen=True, eq=False)
class Scorecard:
    """Scores any outputs for one set of rows, on those of the rows that have a label."""

    targets: np.ndarray
    classes: list[str]

    @cached_property
    def labelled(self) -> np.ndarray:
        return self.targets >= 0 if self.classes else ~np.isnan(self.targets[:, -1])

    @cached_property
    def moves(self) -> np.ndarray:
        if self.classes:
            return scores.signs(self.targets, len(self.classes))
        return np.sign(np.nan_to_num(self.targets[:, -1])).astype(np.int8)

    def direction(self, outputs: np.ndarray) -> np.ndarray:
        return scores.direction(outputs) if self.classes else outputs[:, -1]

    def calls(self, outputs: np.ndarray, min_probability: float = 0) -> np.ndarray:
        """-1, 0 or 1: the way that the likeliest class, or the forecast, points."""
        if not self.classes:
            return np.sign(outputs[:, -1]).astype(np.int8)
        return scores.signs(outputs.argmax(axis=1), len(self.classes)) * (outputs.max(axis=1) > min_probability)

    def metrics(self, outputs: np.ndarray) -> dict[str, Any]:
        score = scores.classification if self.classes else scores.regression
        return score(self.targets[self.labelled], outputs[self.labelled])

    def brief(self, outputs: np.ndarray) -> dict[str, Any]:
        where = self.labelled
        found: dict[str, Any] = {"rows": int(where.sum())}
        found["direction_auc"] = scores.direction_auc(self.moves[where], self.direction(outputs[where]))
        if self.classes and where.any():
            found["accuracy"] = float(np.mean(outputs[where].argmax(axis=1) == self.targets[where]))
        elif where.any():
            found["r2"] = scores.regression(self.targets[where], outputs[where])["r2"]
        return found

    def merit(self, metrics: dict[str, Any]) -> float:
        """The one number that models are ranked by."""
        value = metrics.get("direction_auc" if self.classes else "r2")
        return -np.inf if value is None else value

    def skill(self, outputs: np.ndarray, blocks: np.ndarray, against: np.ndarray | None = None) -> Estimate | None:
        """Direction AUC or out-of-sample R², or their lead over another model's."""
        if self.classes:
            other = None if against is None else self.direction(against)
            return bootstrap.direction_auc(self.moves, self.direction(outputs), blocks, other)

        def squares(forecast: np.ndarray | float) -> np.ndarray:
            return np.bincount(blocks, np.nan_to_num((forecast - self.targets) ** 2).sum(axis=1))

        return bootstrap.ratio(squares(0.0 if against is None else against) - squares(outputs), squares(0.0))

    def population(self, members: np.ndarray) -> dict[str, Any]:
        """The mean and the spread of the members' own scores."""
        each = [self.metrics(outputs) for outputs in members]
        columns = {name: [m[name] for m in each] for name in _SPREAD_OF if each[0].get(name) is not None}
        return {
            name: {"mean": float(np.mean(values)), "deviation": float(np.std(values, ddof=1)), "values": values}
            for name, values in columns.items()
        }

    def curves(self, outputs: np.ndarray) -> dict[str, Any]:
        labels, outputs = self.targets[self.labelled], outputs[self.labelled]
        per_class = {name: scores.curves(labels == k, outputs[:, k]) for k, name in enumerate(self.classes)}
        return {name: curves for name, curves in per_class.items() if curves}

    def errors(self, outputs: np.ndarray) -> dict[str, Any]:
        """Of forecasts, by horizon and as a histogram over all horizons."""
        errors = (outputs - self.targets)[self.labelled]
        thinned = errors[:: errors.size // _HISTOGRAM_VALUES + 1]
        width = float(np.quantile(np.abs(thinned), 0.99)) * 2 / _BINS or 1.0
        # Moves come in ticks, and bins that held unequal numbers of them would draw a comb.
        tick = np.diff(np.unique((self.targets[self.labelled, 0] / width).round(2))).min(initial=np.inf)
        reach = float(width * (np.ceil(1 / tick) * tick if tick < 5 else 1) * _BINS / 2)
        counts = np.histogram(thinned, _BINS, (-reach, reach))[0]
        by_horizon = np.sqrt(np.square(errors, dtype=np.float64).mean(axis=0))
        return {"rmse_by_horizon": by_horizon.tolist(), "histogram": (counts / thinned.size).tolist(), "reach": reach}

    def thresholds(self, outputs: np.ndarray) -> list[dict[str, Any]]:
        labels = self.targets if self.classes else self.moves + 1
        known = self.labelled
        return scores.threshold_table(labels[known], len(self.classes) or 3, self.direction(outputs[known]))


@dataclass(frozen=True, eq=False)
class _Rotated:
    """A span of a table, with some columns moved half-way round it: they keep their rhythm but lose their meaning."""

    table: Rows
    columns: slice
    span: range

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        values, span = self.table[rows].copy(), self.table[self.span.start : self.span.stop]
        sources = (np.arange(rows.start, rows.stop) + len(span) // 2) % len(span)
        values[:, self.columns] = span[sources, self.columns]
        return values


def importance(fitter: FoldFitter, name: str, validation: Predicted, groups: dict[str, list[str]]) -> dict[str, float]:
    """What the model's merit on validation rows loses when each feature group is permuted."""
    count = np.searchsorted(validation.rows, validation.rows[0] + IMPORTANCE_ROWS)
    rows, read = validation.rows[:count], fitter.study.groups_of(name, groups)
    card, inputs = Scorecard(validation.targets[:count], fitter.preparation.classes), fitter.inputs_of(name)
    whole, start, losses = card.merit(card.brief(validation.outputs[name][:count])), 0, {}
    for group, columns in ((g, c) for g, c in groups.items() if g in read and np.isfinite(whole)):
        rotated = _Rotated(inputs.x, slice(start, start + len(columns)), range(rows[0], rows[-1] + 1))
        outputs = fitter.models[name].members(replace(inputs, x=rotated), rows).mean(axis=0)
        losses[group] = whole - card.merit(card.brief(outputs))
        start += len(columns)
    return losses
