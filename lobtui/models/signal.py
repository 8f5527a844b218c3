"""An idea without a model: a user's own values, where positive means a rise. Nothing about their sign is learned."""

from functools import partial

import numpy as np

from lobtui import spill
from lobtui.errors import InputError
from lobtui.metrics.scores import from_direction
from lobtui.models.base import Inputs, Model, State, Task


class Signal(Model[object]):
    reads = ("signal",)

    def fit(self, task: Task) -> State:
        values = spill.rowwise(partial(self._values, task.inputs), task.train)
        if task.inputs.classify:
            sizes = spill.rowwise(np.abs, spill.where(lambda own: own != 0, values))
            return {"scale": np.array([sizes.mean() if len(sizes) else 1.0])}
        # In units of return, by least squares. A signal that points the wrong way stays wrong.
        products = sum(values[own] @ task.y[task.train[own]] for own in spill.pieces(len(values)))
        slopes = np.abs(products) / (values @ values) if values.any() else np.ones(task.y.shape[1])
        return {"slopes": slopes}

    def require(self, inputs: Inputs, rows: np.ndarray) -> None:
        if not spill.count(lambda own: np.isfinite(inputs.series[self.reads[0]][own]), rows):
            raise InputError("A signal has no value on any of the rows to score. Do its symbol, date and seq match?")

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        values = self._values(inputs, rows)
        if inputs.classify:
            return from_direction(values / (np.abs(values) + state["scale"]), inputs.outputs)
        return np.outer(values, state["slopes"]).astype(np.float32)

    def _values(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        return np.nan_to_num(inputs.series[self.reads[0]][rows].astype(np.float64), posinf=0, neginf=0)


class KnownPart(Signal):
    """The part of a label that is known in advance, as a signal."""

    reads = ("known_part",)
