"""Scoring new data with a saved scaler and weights."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from lobtui import spill
from lobtui.audit import ledger
from lobtui.backtest.decisions import agent_market
from lobtui.data import holdout
from lobtui.data.store import Pool
from lobtui.dataset.sources import loading
from lobtui.dataset.targets import kinds
from lobtui.dataset.targets.predictions import Prediction
from lobtui.errors import InputError, unknown
from lobtui.pipeline import looks
from lobtui.pipeline.artifacts import FittedModel, Preparation
from lobtui.pipeline.blending import FittedBlend
from lobtui.sessions.model_folder import ModelFolder
from lobtui.training import factory
from lobtui.workspace import Workspace

# The training run's choice of days does not apply to new data, and its device may not be here.
FOR_NEW_DATA = ("data.symbols=", "data.start=", "data.end=", "train.device=auto", "train.path=auto")


def predict(
    workspace: Workspace, models: ModelFolder, pool: Pool, only: list[str], plugins: Sequence[Path]
) -> Iterator[pl.DataFrame]:
    """Each model's predictions for every sample that has a whole window. They are entered as looks first."""
    study, folder = models.study(FOR_NEW_DATA), models.path
    usable = [name for name in study.kept_models if name not in study.outside_signals]
    for name in set(only or ()) - set(usable):
        raise unknown("model that can score new data named", name, usable)
    if not usable:
        raise InputError("Outside predictions from a file cannot score new data.")
    preparation = Preparation.load(folder)
    wanted, fit = only or usable, preparation.target
    blends = {name: FittedBlend.load(folder / f"{name}.safetensors") for name in wanted if name in study.blends}
    needed = dict.fromkeys(own for name in wanted for own in (blends[name].weights if name in blends else [name]))
    shown = [name for name in wanted if not study.kept_models[name].is_reference]
    study = study.model_copy(update={"only": list(needed)})
    with loading.load(workspace, holdout.require_visible(pool), study, resolution=preparation.resolution) as source:
        preparation.sql_inputs.require(source)
        rows, study_target = source.with_window(), kinds.label_kind(source).target(source)

        def predictor(name: str) -> Callable[[np.ndarray], Prediction]:
            if name in blends:
                members = {member: predictor(member) for member in blends[name].weights}
                return lambda batch: blends[name].predict({member: own(batch) for member, own in members.items()})
            target, model = (
                kinds.of_model(study_target, name),
                factory.create(study, name, partial(agent_market, source)),
            )
            fitted = FittedModel.load(model, folder / f"{name}.safetensors", target, fit)
            return partial(fitted.predict, preparation.inputs_for(target, name))

        if shown:
            ledger.record(workspace, looks.shown_again(models, shown, source.groups, plugins), source.spans(rows))
        for name in wanted:
            target, predicted = kinds.of_model(study_target, name), predictor(name)
            for batch in target.batches(rows, fit):
                outputs = predicted(batch).outputs
                for own in spill.pieces(len(batch)):
                    columns = target.columns(outputs[own], batch[own], fit, every_horizon=True)
                    yield source.keys(batch[own]).select(pl.lit(name).alias("model"), pl.all()).with_columns(**columns)
