"""Torch models. Each is built as `Network(settings, shape)` and maps batch × time × features to outputs.

They train as a `Population`: several members with their own seeds, each with its own batch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from lobtui import resources
from lobtui.study.networks import Network


@dataclass(frozen=True)
class Shape:
    features: int
    window: int
    outputs: int


class Population(nn.Module):
    """`forward(x, every_step)` maps members × batch × time × features to members × batch (× time) × outputs."""

    training_members: list[int]  # the others have stopped, and a path may skip them

    def member(self, index: int) -> dict[str, Tensor]:
        """Views of one member's weights and buffers."""
        raise NotImplementedError

    def layers(self) -> list[tuple[str, int]]:
        """Each layer of one member, with its number of parameters."""
        raise NotImplementedError


class Stack(Population):
    """Any modules, run one after another."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.training_members = list(range(len(members)))

    def forward(self, x: Tensor, every_step: bool) -> Tensor:
        outputs = {}
        for i in self.training_members:
            output = self.members[i](x[i])
            outputs[i] = output[:, -1] if output.dim() == 3 and not every_step else output
        idle = torch.zeros_like(outputs[self.training_members[0]])
        return torch.stack([outputs.get(i, idle) for i in range(len(x))])

    def member(self, index: int) -> dict[str, Tensor]:
        return self.members[index].state_dict()

    def layers(self) -> list[tuple[str, int]]:
        sizes = [
            (f"{name} {type(module).__name__}".strip(), sum(p.numel() for p in _learned(module, recurse=False)))
            for name, module in self.members[0].named_modules()
        ]
        return [(name, size) for name, size in sizes if size]


def _learned(module: nn.Module, recurse: bool) -> list[nn.Parameter]:
    return [parameter for parameter in module.parameters(recurse) if parameter.requires_grad]


def build(settings: Network, shape: Shape, seeds: Sequence[int]) -> Population:
    """A member's first weights depend on its seed alone."""
    kind: Any = resources.load(settings.implementation)
    if isinstance(kind, type) and issubclass(kind, Population):
        return kind(settings, shape, seeds)
    return Stack([seeded(seed, lambda: kind(settings, shape)) for seed in seeds])


def seeded(seed: int, make: Callable[[], Any]) -> Any:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return make()
