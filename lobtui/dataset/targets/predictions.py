"""Models' predictions for some rows, beside what happened."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lobtui import spill
from lobtui.dataset.targets.base import Target, TargetFit, Truth


@dataclass(frozen=True, eq=False)
class Prediction:
    """One model's."""

    target: Target
    members: np.ndarray  # members × rows × outputs
    choices: tuple[str, ...] = ()  # each fold's model, if it is stitched from several

    @cached_property
    def outputs(self) -> np.ndarray:
        return self.target.ensemble(self.members)

    @property
    def signal(self) -> np.ndarray:
        return self.target.signal(self.outputs)


@dataclass(frozen=True, eq=False)
class Predictions:
    rows: np.ndarray  # sorted samples
    fold: np.ndarray  # the number, from 1, of the fold whose models predicted each
    truth: Truth
    models: dict[str, Prediction]
    fits: dict[int, TargetFit]  # by the fold's number

    def __getitem__(self, name: str) -> Prediction:
        return self.models[name]

    def expected_bps(self, name: str) -> np.ndarray:
        model = self.models[name]

        def expected(outputs: np.ndarray, rows: np.ndarray, fold: np.ndarray) -> np.ndarray:
            found = np.empty(len(rows))
            for number, fit in self.fits.items():
                own = fold == number
                found[own] = model.target.expected_bps(outputs[own], rows[own], fit)
            return found

        return spill.rowwise(expected, model.outputs, self.rows, self.fold)

    def stitched(self, name: str, choices: list[str]) -> "Predictions":
        """With one more model, whose outputs in each fold are those of that fold's choice."""
        first = self.models[choices[0]]

        def chosen(fold: np.ndarray, *each: np.ndarray) -> np.ndarray:
            outputs = each[0].copy()
            for number, own in enumerate(each, 1):
                outputs[fold == number] = own[fold == number]
            return outputs

        outputs = spill.rowwise(chosen, self.fold, *(self.models[own].outputs for own in choices))
        return replace(self, models=self.models | {name: Prediction(first.target, outputs[None], tuple(choices))})

    def at(self, places: np.ndarray) -> "Predictions":
        models = {
            name: replace(model, members=by_member(model.members[:, own] for own in spill.each(np.asarray, places)))
            for name, model in self.models.items()
        }
        rows, fold = spill.take(self.rows, places), spill.take(self.fold, places)
        return Predictions(rows, fold, self.truth[places], models, self.fits)


def by_member(runs: Iterable[np.ndarray]) -> np.ndarray:
    """Join runs of members × rows × outputs. Each row's members lie together, so that runs can be added at the end."""
    return spill.joined(members.swapaxes(0, 1) for members in runs).swapaxes(0, 1)


def joined(folds: list[Predictions]) -> Predictions:
    """Several folds' predictions, in the order of their rows."""
    if len(folds) == 1:
        return folds[0]
    rows, numbers = spill.joined(each.rows for each in folds), spill.joined(each.fold for each in folds)
    truth = Truth(*(spill.joined(getattr(each.truth, name) for each in folds) for name in vars(folds[0].truth)))
    models = {
        name: replace(model, members=by_member(each[name].members for each in folds))
        for name, model in folds[0].models.items()
    }
    found = Predictions(rows, numbers, truth, models, {n: fit for each in folds for n, fit in each.fits.items()})
    return found.at(np.argsort(rows, kind="stable")) if np.any(rows[1:] < rows[:-1]) else found
