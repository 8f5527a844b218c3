"""Blends in a run. They are fitted after the other models, on those models' validation predictions."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from lobtui import spill
from lobtui.dataset.targets.base import Truth
from lobtui.dataset.targets.predictions import Prediction
from lobtui.metrics.grouping import equal_shares
from lobtui.models import blend
from lobtui.pipeline import artifacts
from lobtui.results.models import FitFacts

_LEAST_SHOWN = 0.005


@dataclass(frozen=True, eq=False)
class FittedBlend:
    facts: FitFacts
    weights: dict[str, float]  # by model

    @classmethod
    def load(cls, path: Path) -> Self:
        facts = FitFacts(**artifacts.load(path)[1])
        return cls(facts, facts.weights or {})

    def predict(self, members: Mapping[str, Prediction]) -> Prediction:
        weights = np.array([*self.weights.values()])
        each = [members[name].outputs for name in self.weights]
        return self._as_prediction(members, spill.rowwise(lambda *own: blend.mixed(weights, np.stack(own)), *each))

    def predict_validation(
        self, members: Mapping[str, Prediction], truth: Truth, ts: np.ndarray, class_weights: bool
    ) -> Prediction:
        """Its own weights have seen these rows, and would flatter it when models are compared on them."""
        outputs, blocks = _stacked(members, [*self.weights]), equal_shares(ts, blend.BLOCKS)
        return self._as_prediction(members, blend.cross_validated(outputs, truth.values, blocks, class_weights))

    def describe(self) -> str:
        heaviest = sorted(self.weights.items(), key=lambda pair: -pair[1])
        return ", ".join(f"{weight:.0%} {name}" for name, weight in heaviest if weight >= _LEAST_SHOWN)

    def _as_prediction(self, members: Mapping[str, Prediction], outputs: np.ndarray) -> Prediction:
        return Prediction(members[next(iter(self.weights))].target, outputs[None])


def fit(path: Path, members: Mapping[str, Prediction], truth: Truth, class_weights: bool) -> None:
    started = time.perf_counter()
    weights = blend.fit(_stacked(members, [*members]), truth.values, class_weights).tolist()
    seconds = round(time.perf_counter() - started, 3)
    artifacts.save(
        path, {}, FitFacts(train_seconds=seconds, weights=dict(zip(members, weights, strict=True))).to_json()
    )


def _stacked(predictions: Mapping[str, Prediction], names: list[str]) -> np.ndarray:
    return np.stack([predictions[name].outputs for name in names])
