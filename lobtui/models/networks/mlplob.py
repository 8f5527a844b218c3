"""MLPLOB (Berti and Kasneci 2025): bilinear normalisation, then dense layers over features and time in turn."""

from collections.abc import Callable

from torch import Tensor, nn
from torch.nn import functional

from lobtui.models.networks import Shape
from lobtui.models.networks.bilinear_norm import BilinearNorm
from lobtui.study import networks as kinds

_SHRINK = 4  # the factor by which the last block, and each layer of the head, narrows its input
_HEAD_WIDTH = 128  # the head narrows until it is below this


class Mixing(nn.Module):
    """Two dense layers along the last axis, with a skip connection if that keeps its size."""

    def __init__(self, before: int, inner: int, after: int) -> None:
        super().__init__()
        self.dense = nn.Sequential(nn.Linear(before, inner), nn.GELU(), nn.Linear(inner, after))
        self.norm = nn.LayerNorm(after)

    def forward(self, x: Tensor) -> Tensor:
        return functional.gelu(self.norm(with_skip(self.dense(x), x)))


def with_skip(output: Tensor, x: Tensor) -> Tensor:
    return output + x if output.shape == x.shape else output


class Alternating(nn.Module):
    """Layers that work along the features and along time in turn, and a dense head on all that the last leaves."""

    def __init__(self, settings: kinds.Mixer, shape: Shape, layer: Callable[[int, int], nn.Module]) -> None:
        """`layer` makes one from the size of the last axis before and after it."""
        super().__init__()
        sizes = (settings.hidden, shape.window)
        narrowed = [size // _SHRINK for size in sizes]
        steps = [(size, size) for size in sizes] * (settings.layers - 1) + list(zip(sizes, narrowed, strict=True))
        self.layers = nn.ModuleList(layer(*step) for step in steps)
        width, head = narrowed[0] * narrowed[1], list[nn.Module]()
        while width > _HEAD_WIDTH:
            head += [nn.Linear(width, width // _SHRINK), nn.GELU()]
            width //= _SHRINK
        self.head = nn.Sequential(*head, nn.Linear(width, shape.outputs))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            x = layer(x).mT.contiguous()
        return self.head(x.flatten(1))


def _mixing(before: int, after: int) -> Mixing:
    return Mixing(before, before * (4 if after == before else 2), after)


class MlpLob(nn.Module):
    def __init__(self, settings: kinds.MlpLob, shape: Shape) -> None:
        super().__init__()
        self.norm = BilinearNorm(shape)
        self.embed = nn.Linear(shape.features, settings.hidden)
        self.blocks = Alternating(settings, shape, _mixing)

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(functional.gelu(self.embed(self.norm(x))))
