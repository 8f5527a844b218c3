"""Fitted scalers and models as safetensors files. Loading one runs no code."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from lobtui import files, resources
from lobtui.dataset.labels import known_part
from lobtui.dataset.samples import Samples
from lobtui.dataset.scaling import Scaled, Scaler
from lobtui.errors import InputError, check_format
from lobtui.models.base import Inputs, Model, State
from lobtui.study import networks as kinds
from lobtui.study.schema import Study
from lobtui.training.learner import Learner
from lobtui.training.loop import Watch

FORMAT = 1
SCALER_FILE = "inputs.scaler.safetensors"  # a model's name has no dot, so none can take this
_IN_MEMORY_VALUES = 2**25


def save(path: Path, arrays: State, facts: dict[str, Any]) -> None:
    with files.replacing(path) as scratch:
        contiguous = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
        save_file(contiguous, scratch, {"lobtui": json.dumps({"format": FORMAT} | facts)})


def load(path: Path) -> tuple[State, dict[str, Any]]:
    try:
        with safe_open(path, "numpy") as file:
            facts, names = json.loads(file.metadata()["lobtui"]), file.keys()
            arrays = {name: file.get_tensor(name) for name in names}
    except (SafetensorError, OSError, KeyError, TypeError, ValueError) as error:
        raise InputError(f"{path} is missing or damaged: {error}") from None
    check_format(facts.pop("format"), FORMAT, str(path))
    return arrays, facts


@dataclass(frozen=True, eq=False)
class Preparation:
    """All that one fold learned from its training rows, other than the models."""

    features: list[str]
    levels: int
    classes: list[str]
    margin_bps: float  # the fitted threshold of a smoothed label
    class_moves_bps: list[float]  # the mean move of each class
    inputs: Scaler
    targets: Scaler | None  # for returns

    def save(self, folder: Path) -> None:
        scalers = {"inputs": self.inputs} | ({"targets": self.targets} if self.targets else {})
        arrays = {f"{name}.{part}": array for name, scaler in scalers.items() for part, array in asdict(scaler).items()}
        save(folder / SCALER_FILE, arrays, {k: v for k, v in vars(self).items() if k not in ("inputs", "targets")})

    @classmethod
    def load(cls, folder: Path) -> Self:
        arrays, facts = load(folder / SCALER_FILE)

        def scaler(name: str) -> Scaler:
            return Scaler(**{key.split(".")[1]: array for key, array in arrays.items() if key.startswith(name)})

        return cls(**facts, inputs=scaler("inputs"), targets=None if facts["classes"] else scaler("targets"))

    def inputs_from(self, samples: Samples) -> Inputs:
        if samples.names != self.features:
            raise InputError(f"The models were fitted on {self.features}, and this data gives {samples.names}.")
        study, x = samples.recipe.study, Scaled(samples.x, self.inputs)
        return Inputs(
            x=x[:] if x.shape[0] * x.shape[1] <= _IN_MEMORY_VALUES else x,
            starts=samples.starts,
            window=study.features.window,
            outputs=len(self.targets.mean) if self.targets else len(self.classes),
            classify=bool(self.classes),
            series={"mid": samples.mid, "before": samples.before, "imbalance": samples.imbalance},
        )


@dataclass(frozen=True, eq=False)
class Fitted:
    model: Model[Any]
    state: State
    facts: dict[str, Any]
    preparation: Preparation

    def members(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Members × rows × outputs: probabilities, or returns in basis points."""
        outputs = self.model.predict(self.state, inputs, rows)
        outputs = outputs[None] if outputs.ndim == 2 else outputs
        return self.preparation.targets.undo(outputs) if self.preparation.targets else outputs


def create(study: Study, name: str, watch: Watch | None = None) -> Model[Any]:
    settings = study.kept_models[name]
    if isinstance(settings, kinds.Network):
        return Learner(settings, study.train, study.seeds, watch or Watch(name))
    return resources.load(settings.implementation)(settings)


def own_inputs(inputs: Inputs, samples: Samples, name: str) -> Inputs:
    """A signal's values are shown to that model alone."""
    study = samples.recipe.study
    signal = (
        known_part(samples, study.label) if study.kept_models[name].kind == "past_mean" else samples.signals.get(name)
    )
    return inputs if signal is None else replace(inputs, series={**inputs.series, "signal": signal})
