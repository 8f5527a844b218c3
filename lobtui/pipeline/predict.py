"""Scoring new data with a saved scaler and weights."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from lobtui import files
from lobtui.data.store import Pool
from lobtui.dataset import samples
from lobtui.errors import InputError, unknown
from lobtui.pipeline import stored, tables
from lobtui.pipeline.stored import Fitted, Preparation
from lobtui.study import toml
from lobtui.workspace import Workspace

# The training run's choice of days does not apply to new data, and its device may not be here.
_FOR_NEW_DATA = ("data.symbols=", "data.start=", "data.end=", "train.device=auto", "train.path=auto")


def predict(
    workspace: Workspace, study_file: Path, folder: Path, books: Pool, only: list[str] | None = None
) -> Iterator[pl.DataFrame]:
    """Each model's predictions for every sample that has a whole window. `folder` holds the scaler and weights."""
    study = toml.parse(files.read_text(study_file), _FOR_NEW_DATA)
    usable = [name for name, model in study.kept_models.items() if not getattr(model, "file", "")]
    for name in set(only or ()) - set(usable):
        raise unknown("model that can score new data named", name, usable)
    if not usable:
        raise InputError("Outside predictions from a file cannot score new data.")
    study = study.model_copy(update={"only": only or usable})
    preparation = Preparation.load(folder)
    with samples.load(workspace, books, study, levels=preparation.levels) as found:
        inputs, rows = preparation.inputs_from(found), found.with_window()
        for name in study.only:
            fitted = Fitted(stored.create(study, name), *stored.load(folder / f"{name}.safetensors"), preparation)
            outputs = fitted.members(stored.own_inputs(inputs, found, name), rows).mean(axis=0)
            keys = found.keys(rows).select(pl.lit(name).alias("model"), pl.all())
            yield keys.with_columns(**tables.output_columns(outputs, preparation.classes))
