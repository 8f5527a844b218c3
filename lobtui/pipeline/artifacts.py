"""Fitted scalers and models as safetensors files. Loading one runs no code."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from lobtui import files
from lobtui.dataset.scaling import Scaled, Scaler
from lobtui.dataset.sources.base import Resolution
from lobtui.dataset.targets.base import Target, TargetFit
from lobtui.dataset.targets.kinds import label_kind
from lobtui.dataset.targets.predictions import Prediction, by_member
from lobtui.errors import DamagedError, InputError, check_format
from lobtui.models.base import Inputs, Model, State
from lobtui.pipeline.sql_inputs import SqlInputs
from lobtui.results.models import FitFacts
from lobtui.study.schema import Study

FORMAT = 1
SCALER_FILE = "inputs.scaler.safetensors"  # a model's name has no dot, so none can take this


def save(path: Path, arrays: State, facts: dict[str, Any]) -> None:
    with files.replacing(path) as scratch:
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        text = json.dumps({"format": FORMAT} | facts)
        save_file(contiguous, scratch, {"lobtui": text, "checksum": _checksum(contiguous, text)})


def _checksum(arrays: State, facts: str) -> str:
    digest = xxhash.xxh3_64(facts.encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype} {array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def load(path: Path) -> tuple[State, dict[str, Any]]:
    try:
        with safe_open(path, "numpy") as file:
            metadata, names = file.metadata(), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
        facts = json.loads(metadata["lobtui"])
        if "checksum" in metadata and metadata["checksum"] != _checksum(arrays, metadata["lobtui"]):  # 0.2.0 had none
            raise ValueError("it does not match its checksum")
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise DamagedError(f"{path} is missing or damaged: {error}. Run the study again.") from None
    check_format(facts.pop("format"), FORMAT, str(path))
    return arrays, facts


@dataclass(frozen=True, eq=False)
class Preparation:
    """All that one fold learned from its training rows, other than the models."""

    features: list[str]
    resolution: Resolution
    scaler: Scaler
    target: TargetFit
    sql_inputs: SqlInputs
    may_mirror: bool = True  # False where there is no mirror, whatever the study asks

    def save(self, folder: Path) -> None:
        target = self.target
        scalers = {"inputs": self.scaler} | ({"targets": target.scaler} if target.scaler else {})
        arrays = {f"{name}.{part}": array for name, scaler in scalers.items() for part, array in scaler.arrays.items()}
        facts = {name: value for name, value in vars(target).items() if name != "scaler"}
        facts |= {"sql_inputs": asdict(self.sql_inputs), "may_mirror": self.may_mirror}
        save(folder / SCALER_FILE, arrays, {"features": self.features} | self.resolution._asdict() | facts)

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays, facts = load(folder / SCALER_FILE)

        def scaler(name: str) -> Scaler:
            return Scaler(**{key.split(".")[1]: array for key, array in arrays.items() if key.startswith(name)})

        features, resolution = facts.pop("features"), Resolution(facts.pop("levels"), facts.pop("interval", ""))
        sql_inputs, may_mirror = SqlInputs(**facts.pop("sql_inputs", {})), facts.pop("may_mirror", True)
        target = TargetFit(**facts, scaler=scaler("targets") if "targets.mean" in arrays else None)
        return cls(features, resolution, scaler("inputs"), target, sql_inputs, may_mirror)

    def inputs_for(self, target: Target, name: str) -> Inputs:
        """What one model may read. A signal's values are shown to that model alone."""
        source = target.source
        if source.names != self.features:
            raise InputError(f"The models were fitted on {self.features}, and this data gives {source.names}.")
        columns = columns_read(source.study, source.groups, name)
        ready = source.series() | ({"signal": source.signals[name]} if name in source.signals else {})
        on_demand = target.series(self.target) | {"known_part": partial(label_kind(source).known_part, source)}
        x, series = Scaled(source.x, self.scaler.of(columns), columns), _Series(ready, on_demand)
        study, window = source.study, source.study.features.window
        book = study.book_columns(name, {group: len(names) for group, names in source.groups.items()})
        mirror = source.mirror(np.array(source.names)[columns].tolist()) if name in study.feature_models else None
        return Inputs(x, source.starts, window, self.target.outputs, target.classify, series, mirror, book=book)


class _Series(Mapping[str, np.ndarray]):
    """Series by name, of which the costly ones are computed only for a model that reads them."""

    def __init__(self, ready: dict[str, np.ndarray], on_demand: dict[str, Callable[[], np.ndarray]]) -> None:
        self._ready, self._on_demand = ready, {name: cache(compute) for name, compute in on_demand.items()}

    def __getitem__(self, name: str) -> np.ndarray:
        return self._ready[name] if name in self._ready else self._on_demand[name]()

    def __iter__(self) -> Iterator[str]:
        return iter([*self._ready, *self._on_demand])

    def __len__(self) -> int:
        return len(self._ready) + len(self._on_demand)


def columns_read(study: Study, groups: dict[str, list[str]], name: str) -> np.ndarray | slice:
    """The features that a model reads, among the columns of all the groups."""
    own = study.groups_of(name, groups)
    chosen = np.flatnonzero([group in own for group, columns in groups.items() for _ in columns])
    return slice(chosen[0], chosen[-1] + 1) if np.ptp(chosen) < len(chosen) else chosen


@dataclass(frozen=True, eq=False)
class FittedModel:
    model: Model[Any]
    state: State
    target: Target
    target_fit: TargetFit

    @classmethod
    def load(cls, model: Model[Any], path: Path, target: Target, target_fit: TargetFit) -> Self:
        state, facts = load(path)
        model.facts = FitFacts(**facts)
        return cls(model, state, target, target_fit)

    def predict(self, inputs: Inputs, rows: np.ndarray) -> Prediction:
        self.model.require(inputs, rows)
        return Prediction(self.target, by_member(self._members(inputs, run) for run in self.target.runs(rows)))

    def _members(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        outputs = self.model.score(self.state, inputs, rows)
        return self.target.unscaled(outputs.reshape(-1, *outputs.shape[-2:]), self.target_fit)
