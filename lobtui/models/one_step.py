"""A fitted model as a torch module that takes one sample: raw features and state in, outputs and state out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from lobtui.dataset.scaling import Scaler
from lobtui.models.base import Inputs


@dataclass(frozen=True)
class Core:
    """A model's own computation, which is called as a `Population` is, on scaled features."""

    network: nn.Module
    members: int
    rows: int  # of the window that it reads, or 0 if it carries a state
    stride: int = 1  # if more, it reads from the last of starts that are so many samples apart


class Affine(nn.Module):
    """Logistic or ridge regression on the whole window, as a population of one."""

    def __init__(self, slopes: np.ndarray, intercepts: np.ndarray, magnitudes: bool) -> None:
        super().__init__()
        self.weight, self.bias = (nn.Parameter(torch.tensor(own, dtype=torch.float32)) for own in (slopes, intercepts))
        self.magnitudes = magnitudes

    def forward(self, x: Tensor, every_step: bool) -> Tensor:
        x = x.flip(2).flatten(2)  # the newest row first, as `Inputs.lagged` has it
        return (torch.cat([x, x.abs()], 2) if self.magnitudes else x) @ self.weight.T + self.bias


class Scaling(nn.Module):
    """`Scaler` in torch."""

    def __init__(self, scaler: Scaler) -> None:
        super().__init__()
        for name, values in vars(scaler).items():
            self.register_buffer(name, None if values is None else torch.tensor(values, dtype=torch.float32))

    def forward(self, values: Tensor) -> Tensor:
        low, high, mean, deviation = map(self.get_buffer, ("low", "high", "mean", "deviation"))
        scaled = torch.minimum(torch.maximum(values, low), high)
        if self.unit is not None:
            scaled = torch.asinh(scaled / self.get_buffer("unit"))
        scaled = (scaled - mean) / deviation
        # Runtimes differ in whether a NaN passes through a minimum, so the raw value is tested too.
        return torch.where(~values.isnan() & (scaled.abs() < torch.inf), scaled, 0)


class OneStep(nn.Module):
    """`outputs, score, state = module(features, state)` for the next sample of one symbol's unbroken stretch.

    The state is one vector, of zeros at the start. Until there is a whole window, the outputs and score are NaN.
    """

    partners: Tensor
    signs: Tensor
    output_scale: Tensor

    def __init__(
        self,
        core: Core,
        inputs: Inputs,
        scaler: Scaler,
        output_scale: np.ndarray,
        features: Sequence[str],
        outputs: Sequence[str],
    ) -> None:
        """`output_scale` turns the core's outputs into the label's units."""
        super().__init__()
        self.features, self.outputs, self.window = list(features), list(outputs), inputs.window
        self.scaling, self.network = Scaling(scaler), core.network
        self._core, self._classify, self._mirrored = core, inputs.classify, inputs.mirror is not None
        self.register_buffer("output_scale", torch.tensor(output_scale, dtype=torch.float32))
        if inputs.mirror:
            self.register_buffer("partners", torch.tensor(inputs.mirror.partners))
            self.register_buffer("signs", torch.tensor(inputs.mirror.signs))
        if core.rows:
            self._memory_shape = torch.Size([core.rows - 1, len(features)])
        else:
            self._memory_shape = core.network.initial_state(2 if inputs.mirror else 1).shape  # type: ignore[operator]
        self.eval()

    def initial_state(self) -> Tensor:
        """A count of the samples, and then the network's state or the window's earlier rows."""
        return self.output_scale.new_zeros(1 + self._memory_shape.numel())

    def forward(self, features: Tensor, state: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        core, x = self._core, self.scaling(features)[None]
        memory, seen = state[1:].reshape(self._memory_shape), state[:1] + 1
        seen = torch.where(seen < self.window + core.stride, seen, seen - core.stride)  # so it stays exact
        if core.rows:
            window = torch.cat([memory, x]) if core.rows > 1 else x
            found, memory = self._from_window(window, seen), window[1:]
        else:
            memory = memory.clone()
            found = self.network(self._sides(x), True, carried=memory)[:, :, 0]
        found = (found.softmax(-1) if self._classify else found).mean(0)
        outputs = found[0]
        if self._mirrored:
            outputs = (outputs + (found[1].flip(0) if self._classify else -found[1])) / 2
        outputs = torch.where(seen < self.window, torch.nan, outputs * self.output_scale)
        score = outputs[-1:] - outputs[:1] if self._classify else outputs[-1:].clone()
        return outputs, score, torch.cat([seen, memory.flatten()]) if memory.numel() else seen

    def through(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """The outputs and scores of a whole stretch, which is samples × features."""
        state, outputs, scores = self.initial_state(), [], []
        for row in features:
            own, score, state = self(row, state)
            outputs.append(own)
            scores.append(score)
        return torch.stack(outputs), torch.cat(scores)

    def _sides(self, rows: Tensor) -> Tensor:
        """Members × (the rows, and any image of them) × rows × features."""
        sides = torch.stack([rows, rows.index_select(1, self.partners) * self.signs]) if self._mirrored else rows[None]
        return sides.expand(self._core.members, -1, -1, -1)

    def _from_window(self, window: Tensor, seen: Tensor) -> Tensor:
        core = self._core
        if core.stride == 1:
            return self.network(self._sides(window), False)
        # Bring the latest start to the front. The newest row then stands at `last`, and what follows is not read.
        last = (
            core.rows - core.stride + (seen.long().clamp(min=self.window) - self.window + core.stride - 1) % core.stride
        )
        order = (torch.arange(core.rows, device=window.device) + core.rows - 1 - last).clamp(max=core.rows - 1)
        return self.network(self._sides(window.index_select(0, order)), True).index_select(2, last)[:, :, 0]
