"""Guesses that learn nothing, or next to nothing. Every score stands beside them."""

import numpy as np

from lobtui.metrics.scores import from_direction
from lobtui.models.base import Inputs, Model, State, Task


class Majority(Model[object]):
    """The class shares of the training rows."""

    def fit(self, task: Task) -> State:
        return {"shares": task.class_counts() / len(task.train)}

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return np.tile(state["shares"].astype(np.float32), (len(rows), 1))


class LastMove(Model[object]):
    """The last move happens again."""

    reads = ("mid", "before")

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        move = np.nan_to_num(inputs.series["mid"][rows] - inputs.series["before"][rows])
        return from_direction(np.sign(move), inputs.outputs)


class Repeat(Model[object]):
    """The price stays where it is."""

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return np.zeros((len(rows), inputs.outputs), np.float32)
