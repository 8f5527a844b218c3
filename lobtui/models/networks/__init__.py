"""Torch models. Each is built as `Network(settings, shape)` and maps batch × time × features to outputs.

They train as a `Population`: several members with their own seeds, each with its own batch.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import Tensor, nn

from lobtui import resources
from lobtui.models.networks.recurrence import Recurrence, plain
from lobtui.study.networks import Network


@dataclass(frozen=True)
class Shape:
    features: int
    window: int
    outputs: int
    book: tuple[int, int] = (0, 0)  # where the columns of `raw_book` start and stop among the features


class Population(nn.Module):
    """`forward(x, every_step)` maps members × batch × time × features to members × batch (× time) × outputs.

    Unless it is a `Stack`, each of its tensors has the members first, so that they share every operation.
    """

    training_members: list[int]  # the others have stopped, and a path may skip them
    droppable: Sequence[int] = ()  # the widths that dropout applies to. In training, `masks` holds their factors
    tasks: Sequence[int] = ()  # how many members each task has, where several train together

    def __init__(self) -> None:
        super().__init__()
        self.recurrence: Recurrence = plain  # a backend may put its own kernel here

    def initial_state(self, batch: int) -> Tensor:
        """What `forward` takes as `carried` at the start, in a network whose settings say that it carries state."""
        raise NotImplementedError

    def affine(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        """A dense layer on members × rows × columns."""
        if self.tasks and x.is_cpu:
            return _TaskByTask.apply(x, weight, bias, [*self.tasks])
        return torch.baddbmm(bias[:, None], x, _aligned(weight).mT)

    def stacked(self) -> dict[str, Tensor]:
        """Every weight and buffer, with the members first."""
        return self.state_dict()

    def member(self, index: int) -> dict[str, Tensor]:
        """Views of one member's weights and buffers."""
        return {name: tensor[index] for name, tensor in self.state_dict().items()}

    def layers(self) -> list[tuple[str, int]]:
        """Each layer of one member, with its number of parameters."""
        raise NotImplementedError

    def size(self) -> int:
        """The number of parameters in one member."""
        return sum(parameters for _, parameters in self.layers())


def _aligned(tensor: Tensor) -> Tensor:
    in_memory = tensor.is_cpu and not torch.compiler.is_compiling()  # a tensor that is being exported has no address
    return tensor.clone() if in_memory and tensor.data_ptr() % 64 else tensor


class _TaskByTask(torch.autograd.Function):
    """BLAS rounds by where a matrix lies in memory, so in one product a task's result would depend on its place."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, sizes: list[int]) -> Tensor:
        xs, weights, biases = (
            [_aligned(piece) for piece in whole.split(sizes)] for whole in (x, weight.mT, bias[:, None])
        )
        ctx.kept = xs, weights, sizes
        return torch.cat(list(map(torch.baddbmm, biases, xs, weights)))

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        xs, weights, sizes = ctx.kept
        own = [_aligned(piece) for piece in grads[0].split(sizes)]
        d_x = torch.cat([g.bmm(w.mT) for g, w in zip(own, weights, strict=True)]) if ctx.needs_input_grad[0] else None
        d_weight = torch.cat([x.mT.bmm(g) for x, g in zip(xs, own, strict=True)]).mT
        return d_x, d_weight, torch.cat([g.sum(1) for g in own]), None


class Stack(Population):
    """Any modules, run one after another."""

    def __init__(self, members: Sequence[nn.Module]) -> None:
        super().__init__()
        self.members = nn.ModuleList(members)
        self.training_members = list(range(len(members)))
        self.droppable = getattr(members[0], "droppable", ())

    def initial_state(self, batch: int) -> Tensor:
        return torch.stack([cast(Population, member).initial_state(batch) for member in self.members])

    def forward(self, x: Tensor, every_step: bool, **extras: Tensor) -> Tensor:
        """Each member gets its own share of the `masks` or the `carried` state."""
        outputs = {}
        options = {"every_step": every_step} if getattr(self.members[0], "takes_every_step", False) else {}
        for i in self.training_members:
            output = self.members[i](x[i], **options, **{name: extra[i] for name, extra in extras.items()})
            outputs[i] = output[:, -1] if output.dim() == 3 and not every_step else output
        idle = torch.zeros_like(outputs[self.training_members[0]])
        return torch.stack([outputs.get(i, idle) for i in range(len(x))])

    def stacked(self) -> dict[str, Tensor]:
        members = [member.state_dict() for member in self.members]
        return {name: torch.stack([member[name] for member in members]) for name in members[0]}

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


def batched(settings: Network) -> bool:
    kind = resources.load(settings.implementation)
    return isinstance(kind, type) and issubclass(kind, Population)


def build(settings: Network, shape: Shape, seeds: Sequence[int]) -> Population:
    """A member's first weights depend on its seed alone."""
    kind: Any = resources.load(settings.implementation)
    if batched(settings):
        return kind(settings, shape, seeds)
    return Stack([seeded(seed, lambda: kind(settings, shape)) for seed in seeds])


def seeded(seed: int, make: Callable[[], Any]) -> Any:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return make()
