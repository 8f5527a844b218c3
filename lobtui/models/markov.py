"""A Markov chain over smoothed imbalance and the past move (Rubisov 2015)."""

import numpy as np

from lobtui import spill
from lobtui.models.base import Inputs, Model, State, Task
from lobtui.study import models


class Markov(Model[models.Markov]):
    reads = ("mid", "imbalance")

    def fit(self, task: Task) -> State:
        counts = np.ones((self.settings.bins * 3, task.inputs.outputs))  # one of each, for states never seen
        for rows in (task.train[own] for own in spill.pieces(len(task.train))):
            np.add.at(counts, (self._states(task.inputs, rows), task.y[rows]), 1)
        return {"transitions": counts / counts.sum(axis=1, keepdims=True)}

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return state["transitions"].astype(np.float32)[self._states(inputs, rows)]

    def _states(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        span, bins, mid = self.settings.smoothing, self.settings.bins, inputs.series["mid"]
        imbalance = inputs.series.get("imbalance", np.broadcast_to(0.0, len(mid)))  # on bars only the move is left
        first = max(rows[0] - span, 0)
        sums = np.cumsum(np.nan_to_num(imbalance[first : rows[-1] + 1]), dtype=np.float64)
        smoothed = (sums[rows - first] - sums[rows - first - span]) / span
        level = np.clip(((smoothed + 1) / 2 * bins).astype(int), 0, bins - 1)
        return level * 3 + np.sign(mid[rows] - mid[rows - span]).astype(int) + 1
