"""`linear`, `nlinear`, `dlinear` and `ndlinear`: one set of weights for every series and every horizon."""

import numpy as np
import torch

from lobtui.dataset import autoregression
from lobtui.errors import InputError
from lobtui.models.base import Inputs, Model, State, Task
from lobtui.results.models import FitFacts
from lobtui.study import models

_BLOCK_ROWS = 8192


class Forecaster(Model[models.Linear]):
    reads = ("level",)

    def __init__(self, settings: models.Linear, device: torch.device | str = "cpu") -> None:
        super().__init__(settings)
        self._device = device

    def fit(self, task: Task) -> State:
        level, window, horizon = task.inputs.series["level"], task.inputs.window, task.inputs.outputs

        def moments(rows: np.ndarray) -> np.ndarray:
            runs = np.split(rows, np.flatnonzero(np.diff(rows) > 1) + 1)
            spans = (level[run[0] - window + 1 : run[-1] + horizon + 1] for run in runs)
            return autoregression.moments(spans, window + horizon)

        given = self.settings.penalty
        choice = (autoregression.PENALTIES, moments(task.validation)) if given is None else ([given], None)
        weights, bias, penalty = autoregression.fit(self.settings.kind, window, moments(task.train), *choice)
        self.facts = FitFacts(penalty=penalty, parameters=weights.size + bias.size)
        return {"weights": weights.astype(np.float32), "bias": bias.astype(np.float32)}

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        if state["weights"].shape != (inputs.outputs, inputs.window):
            raise InputError("The stored weights do not fit the study's window and horizon.")
        level, weights, bias = (
            torch.tensor(array, dtype=torch.float32, device=self._device)
            for array in (inputs.series["level"], state["weights"], state["bias"])
        )
        firsts = torch.from_numpy(rows - inputs.window + 1).to(self._device)
        blocks = (forecast(level, block, weights, bias).cpu() for block in firsts.split(_BLOCK_ROWS))
        return torch.cat(list(blocks)).numpy()


def forecast(level: torch.Tensor, firsts: torch.Tensor, weights: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    """For the windows that start at `firsts`."""
    return torch.addmm(bias, level.unfold(0, weights.shape[1], 1).index_select(0, firsts), weights.T)
