"""A saved model, rebuilt from its files alone, with no data."""

from dataclasses import dataclass
from functools import cached_property
from typing import NoReturn, Self

import numpy as np
import polars as pl

from lobtui.dataset import features
from lobtui.dataset.features.bars import Bars
from lobtui.dataset.mirror import Mirror
from lobtui.dataset.scaling import Scaler
from lobtui.dataset.sources.book.features import BookFeatures
from lobtui.errors import InputError, unknown
from lobtui.models.base import Inputs, Model, State
from lobtui.models.one_step import OneStep
from lobtui.pipeline import artifacts
from lobtui.pipeline.artifacts import Preparation
from lobtui.sessions.model_folder import ModelFolder
from lobtui.study.schema import Study
from lobtui.training import factory

_BAR_VALUES = ("open", "high", "low", "close", "volume", "quote_volume", "market_cap")
_BAR_NUMBERS = ("stretch", "seq", "sector", "industry")
# Enough for every group to name its columns.
ONE_BAR = pl.DataFrame({"member": True} | dict.fromkeys(_BAR_VALUES, 1.0) | dict.fromkeys(_BAR_NUMBERS, 1))


@dataclass(frozen=True, eq=False)
class SavedModel:
    study: Study
    name: str
    preparation: Preparation
    model: Model[object]
    state: State

    @classmethod
    def load(cls, folder: ModelFolder, name: str | None) -> Self:
        """With no name, a run's graded model, or an exported study's only network."""
        study = folder.study(["train.device=auto", "train.path=auto"])
        name = folder.run.finished_result().last_choice(name) if folder.run else name
        usable = [own for own, settings in study.kept_models.items() if settings.exportable]
        others = f"Choose {' or '.join(usable)}." if usable else "This study has none."
        if name is None:
            if len(candidates := list(study.networks) or usable) != 1:
                raise InputError(f"Name one network, or a logistic or ridge model. {others}")
            name = candidates[0]
        if name not in study.kept_models:
            raise unknown("model", name, usable)
        if name not in usable:
            raise InputError(
                f"{name} is a model of the kind `{study.kept_models[name].kind}`, and only a network, a logistic or a "
                f"ridge model can leave lobtui. {others}"
            )
        state = artifacts.load(folder.path / f"{name}.safetensors")[0]
        return cls(study, name, Preparation.load(folder.path), factory.create(study, name, _no_market), state)

    @property
    def is_of_bars(self) -> bool:
        return bool(self.preparation.resolution.interval)

    @cached_property
    def _book(self) -> BookFeatures:
        return BookFeatures(self.study, self.preparation.resolution.levels, tied_rows=False)

    @cached_property
    def groups(self) -> dict[str, list[str]]:
        """Each of the study's feature groups that was made, with its columns."""
        stored = self.preparation.features
        if self.is_of_bars:
            bar = Bars(ONE_BAR, self.study.features)
            made = {name: list(features.group(name, True)(bar)) for name in features.chosen(self.study, bars=True)}
        else:
            made = self._book.groups
        groups = {name: own for name, columns in made.items() if (own := [c for c in columns if c in stored])}
        known = [column for columns in groups.values() for column in columns]
        if known != stored[: len(known)] or bool(stored[len(known) :]) != bool(self.study.features.sql):
            raise InputError(f"The models were fitted on {stored}, and the study's groups now give {known}.")
        return groups | ({"sql": stored[len(known) :]} if self.study.features.sql else {})

    @cached_property
    def columns(self) -> np.ndarray | slice:
        """The places, among the study's features, of those that it reads."""
        return artifacts.columns_read(self.study, self.groups, self.name)

    @property
    def features(self) -> list[str]:
        return np.array(self.preparation.features)[self.columns].tolist()

    @property
    def outputs(self) -> list[str]:
        fit, prefix = self.preparation.target, "change" if self.study.label.kind == "values" else "forecast"
        return [f"p_{name}" for name in fit.classes] or [f"{prefix}_{k + 1}" for k in range(fit.outputs)]

    @property
    def scaler(self) -> Scaler:
        return self.preparation.scaler.of(self.columns)

    @property
    def output_scale(self) -> np.ndarray:
        """Returns are scaled and never centred, so one factor gives the label's units."""
        fit = self.preparation.target
        return fit.scaler.deviation if fit.scaler else np.ones(fit.outputs, np.float32)

    @cached_property
    def inputs(self) -> Inputs:
        """With no rows."""
        study, fit, names = self.study, self.preparation.target, self.features
        images = self._book.images(self.groups) if self.preparation.may_mirror and not self.is_of_bars else {}
        book = study.book_columns(self.name, {group: len(columns) for group, columns in self.groups.items()})
        x, starts, mirror = np.empty((0, len(names)), np.float32), np.zeros(1, int), Mirror.of(names, images)
        return Inputs(
            x, starts, study.features.window, fit.outputs, bool(fit.classes), {}, mirror if images else None, book=book
        )

    def module(self) -> OneStep:
        core = self.model.core(self.state, self.inputs)
        return OneStep(core, self.inputs, self.scaler, self.output_scale, self.features, self.outputs)


def _no_market() -> NoReturn:
    raise AssertionError("Only an agent asks for a market, and none can be exported.")
