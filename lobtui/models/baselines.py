"""Guesses that learn nothing, or next to nothing. Every score stands beside them."""

import numpy as np

from lobtui.models.base import Inputs, Model, State, Task, from_direction


class Majority(Model[object]):
    """The class shares of the training rows."""

    def fit(self, task: Task) -> State:
        return {"shares": np.bincount(task.y[task.train], minlength=task.inputs.outputs) / len(task.train)}

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return np.tile(state["shares"].astype(np.float32), (len(rows), 1))


class LastMove(Model[object]):
    """The last move happens again."""

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        move = np.nan_to_num(inputs.series["mid"][rows] - inputs.series["before"][rows])
        return from_direction(np.sign(move), inputs.outputs)


class PastMean(Model[object]):
    """The part of a `smoothed_past` label that is already known: the mid now against the mean of the last ones."""

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        mid = inputs.series["mid"]
        start = inputs.starts[np.searchsorted(inputs.starts, rows, side="right") - 1]
        first = np.maximum(rows - inputs.horizon + 1, start)
        sums = np.append(0, np.cumsum(mid - mid[0]))
        mean = (sums[rows + 1] - sums[first]) / (rows + 1 - first) + mid[0]
        lead_bps = ((mid[rows] - mean) / np.abs(mean) * 1e4).round(4)
        return from_direction(lead_bps / (1 + np.abs(lead_bps)), inputs.outputs)


class Repeat(Model[object]):
    """The price stays where it is."""

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return np.zeros((len(rows), inputs.outputs), np.float32)
