"""Fitting each fold's scaler and models. What the run's folder already holds is loaded instead.

That one rule is how a run resumes, and how `confirm` and `reprice` avoid training.
"""

import time
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from lobtui.dataset import scaling
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.splits import Fold
from lobtui.errors import InputError
from lobtui.models.base import Inputs, Task
from lobtui.pipeline import stored
from lobtui.pipeline.context import Context
from lobtui.pipeline.stored import Fitted, Preparation
from lobtui.training.learner import Learner
from lobtui.training.loop import Watch


@dataclass(frozen=True, eq=False)
class Predicted:
    """Every model's predictions for some rows."""

    rows: np.ndarray
    fold: np.ndarray
    targets: np.ndarray  # -1 or NaN where a row has no label
    members: dict[str, np.ndarray]  # members × rows × outputs
    outputs: dict[str, np.ndarray] = field(init=False)  # the ensemble

    def __post_init__(self) -> None:
        means = {name: each[0] if len(each) == 1 else each.mean(axis=0) for name, each in self.members.items()}
        object.__setattr__(self, "outputs", means)


def joined(pieces: list[Predicted]) -> Predicted:
    """In the order of their rows."""
    if len(pieces) == 1:
        return pieces[0]
    order = np.argsort(np.concatenate([piece.rows for piece in pieces]))
    columns = (
        np.concatenate([getattr(piece, name) for piece in pieces])[order] for name in ("rows", "fold", "targets")
    )
    members = {name: np.concatenate([p.members[name] for p in pieces], axis=1)[:, order] for name in pieces[0].members}
    return Predicted(next(columns), next(columns), next(columns), members)


class FoldFitter:
    def __init__(self, context: Context, dataset: Dataset, index: int) -> None:
        self._context, self._dataset, self.index = context, dataset, index
        self.fold, self._folder = dataset.folds[index], context.run.models / f"fold{index + 1}"
        self._title = f", fold {index + 1}" if len(dataset.folds) > 1 else ""
        if not (self._folder / stored.SCALER_FILE).exists():
            self._prepare().save(self._folder)
        self.preparation = Preparation.load(self._folder)
        self.inputs = self.preparation.inputs_from(dataset.samples)
        self.targets = dataset.outcomes.targets(self.preparation.margin_bps)
        self.models = {name: self._fit(name, self.fold) for name in context.study.kept_models}

    def _prepare(self) -> Preparation:
        samples, outcomes, train = self._dataset.samples, self._dataset.outcomes, self.fold.train
        inputs, missing = scaling.fit(samples.x, train, self._context.study.features.clip)
        for name, share in zip(samples.names, missing, strict=True):
            if share == 1:
                raise InputError(f"The feature {name!r} has no value on any training row.")
            if share >= 0.001:
                self._context.remark(f"{name} is missing on {share:.1%} of training rows, and takes its mean there.")
        margin, targets = outcomes.fit_margin(train), None
        labels = outcomes.targets(margin)[train]
        for number, name in enumerate(outcomes.classes):
            if not np.any(labels == number):
                raise InputError(
                    f"No training row has the class {name!r}, so no model could learn it. Use more data or another "
                    "label.horizon; where every sample moves, set label.kind=direction."
                )
        if not outcomes.classes:  # a zero stays a zero, so that `repeat` means no change
            scaler = scaling.fit(outcomes.moves, train, self._context.study.features.clip)[0]
            targets = replace(scaler, mean=np.zeros_like(scaler.mean))
        moves = [float(outcomes.moves[train[labels == k], -1].mean()) for k in range(len(outcomes.classes))]
        return Preparation(samples.names, samples.recipe.levels, list(outcomes.classes), margin, moves, inputs, targets)

    def inputs_of(self, name: str) -> Inputs:
        return stored.own_inputs(self.inputs, self._dataset.samples, name)

    def _fit(self, name: str, fold: Fold, symbol: int | None = None) -> Fitted:
        context = self._context
        title = name + self._title + ("" if symbol is None else f", {self._dataset.samples.symbols[symbol]} alone")
        path: Path = self._folder / (f"{name}.safetensors" if symbol is None else f"{name}.symbol{symbol}.safetensors")
        checkpoint = path.with_suffix(".checkpoint")
        model = stored.create(context.study, name, Watch(title, context.run.log, context.should_stop, checkpoint))
        if not path.exists():
            context.stage(f"fitting {title}")
            y = self.preparation.targets(self.targets) if self.preparation.targets else self.targets
            started = time.perf_counter()
            state = model.fit(Task(self.inputs_of(name), y, fold.train, fold.validation, context.study.seed))
            facts: dict[str, Any] = {"train_seconds": round(time.perf_counter() - started, 3), "steps": 0}
            stored.save(path, state, facts | (model.facts if isinstance(model, Learner) else {}))
            checkpoint.unlink(missing_ok=True)
        return Fitted(model, *stored.load(path), self.preparation)

    def predict(self, rows: np.ndarray) -> Predicted:
        self._context.stage("predicting")
        members = {name: fitted.members(self.inputs_of(name), rows) for name, fitted in self.models.items()}
        return Predicted(rows, np.full(len(rows), self.index + 1, np.int16), self.targets[rows], members)

    def predict_alone(self, name: str, rows: np.ndarray) -> np.ndarray:
        """The ensemble's outputs when each symbol has a model of its own, held-out symbols too."""
        dataset, symbol = self._dataset, self._dataset.samples.symbol
        outputs = np.empty((len(rows), self.inputs.outputs), np.float32)
        for own in np.unique(symbol[rows]):
            fold = dataset.purged(dataset.periods[self.index].where(symbol == own), [])
            fitted = self.models[name] if np.array_equal(fold.train, self.fold.train) else self._fit(name, fold, own)
            places = symbol[rows] == own
            outputs[places] = fitted.members(self.inputs_of(name), rows[places]).mean(axis=0)
        return outputs
