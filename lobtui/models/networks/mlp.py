"""A dense network on the last rows of the window, with every member in one set of tensors."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from lobtui.models.networks import Population, Shape, seeded
from lobtui.study import networks as kinds


class Mlp(Population):
    def __init__(self, settings: kinds.Mlp, shape: Shape, seeds: Sequence[int]) -> None:
        super().__init__()
        self.lags, self.training_members = settings.lags, list(range(len(seeds)))
        self.droppable = settings.widths or [settings.hidden] * settings.layers
        sizes = list(pairwise([shape.features * settings.lags, *self.droppable, shape.outputs]))
        members = [seeded(seed, lambda: [nn.Linear(*size) for size in sizes]) for seed in seeds]
        self.dense = nn.ModuleDict()  # stored weights are numbered as in an `nn.Sequential` with activations between
        for number, layers in enumerate(zip(*members, strict=True)):
            stacked = [(name, torch.stack([getattr(layer, name) for layer in layers])) for name in ("weight", "bias")]
            self.dense[str(2 * number)] = nn.ParameterDict(stacked)

    def forward(self, x: Tensor, every_step: bool, masks: Tensor | None = None) -> Tensor:
        x = x[:, :, -self.lags :].flatten(2)
        for number, layer in enumerate(self.dense.values()):
            if number:
                x = x.relu() if masks is None else x.relu() * masks.split([*self.droppable], 2)[number - 1]
            x = self.affine(x, *layer.parameters())
        return x

    def layers(self) -> list[tuple[str, int]]:
        return [
            (f"dense.{name} Linear", sum(weights[0].numel() for weights in layer.parameters()))
            for name, layer in self.dense.items()
        ]
