"""Fitting each fold's scaler and models. What the run's folder already holds is loaded instead.

That one rule is how a run resumes, and how `confirm` and `reprice` avoid training.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from lobtui import memory, resources, spill
from lobtui.backtest.decisions import agent_market
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.scaling import Scaler
from lobtui.dataset.sources.base import Fold
from lobtui.dataset.targets import kinds
from lobtui.dataset.targets.forecast_targets import Changes
from lobtui.dataset.targets.predictions import Predictions
from lobtui.errors import InputError, LobtuiError
from lobtui.metrics.grouping import groups
from lobtui.models.base import Inputs, Model, State, Task
from lobtui.pipeline import artifacts, blending
from lobtui.pipeline.artifacts import FittedModel, Preparation
from lobtui.pipeline.blending import FittedBlend
from lobtui.pipeline.context import RunContext
from lobtui.pipeline.sql_inputs import SqlInputs
from lobtui.results.models import FitFacts
from lobtui.study import footprint
from lobtui.training import factory
from lobtui.training.progress import Callbacks

MOSTLY_EMPTY = 0.5
_NAMED = 3  # features in a remark


class FoldFitter:
    """Fits its models when they are first needed."""

    def __init__(self, context: RunContext, dataset: Dataset, index: int) -> None:
        self.context, self.study, self.dataset, self.index = context, context.study, dataset, index
        self.fold, self._folder = dataset.folds[index], context.run.models / f"fold{index + 1}"
        self.failure: LobtuiError | None = None  # what ended one of its fits in a population
        self.needed_bytes = max(map(self._checked_bytes, self.study.kept_models))  # by the largest of its fits
        if not (self._folder / artifacts.SCALER_FILE).exists():
            context.stage("scaling", index, len(dataset.folds))
            target_fit = dataset.target.fit(dataset.labels, self.fold.train)
            source, (scaler, missing) = dataset.source, self._scaler()
            read = SqlInputs.of(source, missing, find_peers=index == len(dataset.folds) - 1)  # `predict` takes the last
            mirrored = source.mirror(source.names) is not None
            Preparation(source.names, source.resolution, scaler, target_fit, read, mirrored).save(self._folder)
        self.preparation = Preparation.load(self._folder)

    def _checked_bytes(self, name: str) -> float:
        """Estimate what fitting a model will take, and refuse it now if that is over the limit."""
        if self.path(name).exists():
            return 0
        study, data, fold = self.study, self.dataset, self.fold
        sizes = footprint.Sizes(
            features=sum(len(data.source.groups[group]) for group in study.groups_of(name, data.source.groups)),
            outputs=len(data.target.classes) or data.labels.moves.shape[1],
            train_rows=len(fold.train),
        )
        shares = footprint.shares(study, study.kept_models[name], sizes)
        if footprint.total(shares) > memory.limit():
            footprint.require(name, shares, on_gpu=factory.may_use_cuda(study.train.device))
        return footprint.total(shares)

    @cached_property
    def _values(self) -> np.ndarray | Changes:
        return self.dataset.target.values(self.dataset.labels, self.preparation.target.margin_bps)

    @cached_property
    def models(self) -> dict[str, FittedModel]:
        if self.failure:
            raise self.failure
        return {name: self._fit(name, self.fold) for name in self.study.kept_models if name not in self.study.blends}

    @cached_property
    def blends(self) -> dict[str, FittedBlend]:
        return {name: self._fit_blend(name) for name in self.study.blends}

    @property
    def facts(self) -> dict[str, FitFacts]:
        models = {name: fitted.model.facts for name, fitted in self.models.items()}
        return models | {name: blend.facts for name, blend in self.blends.items()}

    def _scaler(self) -> tuple[Scaler, np.ndarray]:
        """The scaler, and each feature's share of missing values."""
        source = self.dataset.source
        scaler, missing = source.fit_scaler(self.fold.train)
        unusable = np.isin(source.names, source.groups.get("alphas", ())) & (missing > MOSTLY_EMPTY)
        patchy = {name: share for name, share, out in zip(source.names, missing, unusable, strict=True) if not out}
        if empty := [name for name, share in patchy.items() if share == 1]:
            raise InputError(f"The feature {empty[0]!r} has no value on any training row.")
        if unusable.any():
            self.context.remark(
                f"Left out as mostly empty on training rows: {', '.join(np.compress(unusable, source.names))}."
            )
        if self.index == 0:
            self._remark_on_missing(patchy)
        return scaler.without(unusable), missing

    def _remark_on_missing(self, shares: dict[str, float]) -> None:
        worst = sorted((name for name, share in shares.items() if share >= 0.001), key=lambda name: -shares[name])
        remarks = [
            f"{name} is missing on {shares[name]:.1%} of training rows, and takes its mean there." for name in worst
        ]
        if len(remarks) > _NAMED:
            remarks[_NAMED - 1] += f" So do {len(remarks) - _NAMED} more features, on fewer rows."
        for remark in remarks[:_NAMED]:
            self.context.remark(remark)

    def inputs_of(self, name: str) -> Inputs:
        return self.preparation.inputs_for(self.dataset.target, name)

    def task(self, name: str, fold: Fold | None = None) -> Task:
        fold, y = fold or self.fold, self.dataset.target.scaled(self._values, self.preparation.target)
        return Task(self.inputs_of(name), y, fold.train, fold.validation, self.study.seed)

    def title(self, name: str) -> str:
        return name + (f", fold {self.index + 1}" if len(self.dataset.folds) > 1 else "")

    def path(self, name: str, symbol: int | None = None) -> Path:
        return self._folder / (f"{name}.safetensors" if symbol is None else f"{name}.symbol{symbol}.safetensors")

    def create(self, name: str, title: str, path: Path) -> Model[Any]:
        callbacks = Callbacks(title, self.context.report, self.context.should_stop, path.with_suffix(".checkpoint"))
        return factory.create(self.study, name, partial(agent_market, self.dataset.source), callbacks)

    def _fit(self, name: str, fold: Fold, symbol: int | None = None) -> FittedModel:
        title = self.title(name) + ("" if symbol is None else f", {self.dataset.source.symbols[symbol]} alone")
        path = self.path(name, symbol)
        model = self.create(name, title, path)
        if not path.exists():
            self.context.stage(f"fitting {title}")
            resources.preload(*model.fits_with)
            task, started = self.task(name, fold), time.perf_counter()
            state = model.fit(task)
            _save(
                path, state, model.facts.model_copy(update={"train_seconds": round(time.perf_counter() - started, 3)})
            )
        return FittedModel.load(model, path, kinds.of_model(self.dataset.target, name), self.preparation.target)

    def _fit_blend(self, name: str) -> FittedBlend:
        if not self.path(name).exists():
            members = {member: self._validated[member] for member in self.study.members_of(name)}
            blending.fit(self.path(name), members, self._validated.truth, self.study.blends[name].class_weights)
        blend = FittedBlend.load(self.path(name))
        if self.index == 0:
            self.context.remark(f"{self.title(name)} is {blend.describe()}, as weighed on validation rows.")
        return blend

    def predict(self, rows: np.ndarray) -> Predictions:
        validating = np.array_equal(rows, self.fold.validation)
        found, blended = self._validated if validating else self._unblended(rows), {}
        for name, blend in self.blends.items():
            if validating:
                ts, class_weights = self.dataset.source.ts[rows], self.study.blends[name].class_weights
                blended[name] = blend.predict_validation(found.models, found.truth, ts, class_weights)
            else:
                blended[name] = blend.predict(found.models)
        return replace(found, models={name: (found.models | blended)[name] for name in self.study.kept_models})

    @cached_property
    def _validated(self) -> Predictions:
        return self._unblended(self.fold.validation)

    def _unblended(self, rows: np.ndarray) -> Predictions:
        models, number = self.models, self.index + 1
        self.context.stage("predicting")
        predictions = {name: fitted.predict(self.inputs_of(name), rows) for name, fitted in models.items()}
        folds, truth = (
            spill.full(len(rows), number, np.int16),
            self.dataset.target.truth(spill.take(self._values, rows)),
        )
        return Predictions(rows, folds, truth, predictions, {number: self.preparation.target})

    def predict_alone(self, name: str, rows: np.ndarray) -> np.ndarray:
        """The ensemble's outputs when each symbol has a model of its own, held-out symbols too."""
        dataset, symbol = self.dataset, self.dataset.source.symbol
        outputs, by_symbol = [], groups(symbol[rows])
        for places in by_symbol:
            own = symbol[rows[places[0]]]
            fold = dataset.purged(dataset.periods[self.index].where(symbol == own), [])
            fitted = self.models[name] if np.array_equal(fold.train, self.fold.train) else self._fit(name, fold, own)
            outputs.append(fitted.predict(self.inputs_of(name), rows[places]).outputs)
        return np.concatenate(outputs)[np.argsort(np.concatenate(by_symbol))]


def fit_together(fitters: Sequence[FoldFitter], repeats: float = 1) -> None:
    """Train the networks that they still lack, as populations. A fit that fails ends only its own fitter."""
    wanted = [(fitter, name) for fitter in fitters for name in fitter.study.networks if not fitter.path(name).exists()]
    if not wanted:
        return
    for fitter in fitters:
        if names := [name for own, name in wanted if own is fitter]:
            fitter.context.stage(f"fitting {', '.join(names)}")
    learners = cast("list[Learner]", [own.create(name, own.title(name), own.path(name)) for own, name in wanted])
    from lobtui.training.learner import Learner, fit_each

    for index, outcome in fit_each(learners, [fitter.task(name) for fitter, name in wanted], repeats):
        fitter, name = wanted[index]
        if isinstance(outcome, LobtuiError):
            fitter.failure = outcome
        else:
            _save(fitter.path(name), outcome, learners[index].facts)


def _save(path: Path, state: State, facts: FitFacts) -> None:
    artifacts.save(path, state, {"steps": 0} | facts.to_json())
    path.with_suffix(".checkpoint").unlink(missing_ok=True)
