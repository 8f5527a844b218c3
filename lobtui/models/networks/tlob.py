"""TLOB (Berti and Kasneci 2025): MLPLOB with attention, between the rows and between the features in turn."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from lobtui.models.networks import Shape
from lobtui.models.networks.bilinear_norm import BilinearNorm
from lobtui.models.networks.mlplob import Alternating, Mixing, with_skip
from lobtui.study import networks as kinds


class Attention(nn.Module):
    """Self-attention and a mixing layer. As published, each head is as wide as the input, and projects twice."""

    def __init__(self, heads: int, before: int, after: int) -> None:
        super().__init__()
        self.heads, width = heads, heads * before
        self.projections = nn.ModuleList(
            nn.Sequential(nn.Linear(before, width), nn.Linear(width, width)) for _ in ("query", "key", "value")
        )
        self.merge = nn.Sequential(nn.Linear(width, width), nn.Linear(width, before))
        self.norm = nn.LayerNorm(before)
        self.mixing = Mixing(before, 4 * before, after)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = (project(x).unflatten(2, (self.heads, -1)).transpose(1, 2) for project in self.projections)
        attended = functional.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2)
        return with_skip(self.mixing(self.norm(x + self.merge(attended))), x)


def _sinusoids(steps: int, width: int) -> Tensor:
    """The positions of Vaswani et al. 2017: a sine and a cosine at each of many wavelengths."""
    column = torch.arange(width)
    angles = torch.arange(steps)[:, None] / 10_000 ** (2 * (column // 2) / width)
    return torch.where(column % 2 == 0, angles.sin(), angles.cos())


class Tlob(nn.Module):
    positions: Tensor

    def __init__(self, settings: kinds.Tlob, shape: Shape) -> None:
        super().__init__()
        self.norm = BilinearNorm(shape)
        self.embed = nn.Linear(shape.features, settings.hidden)
        self.register_buffer("positions", _sinusoids(shape.window, settings.hidden), persistent=False)
        self.blocks = Alternating(settings, shape, partial(Attention, settings.heads))

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(self.embed(self.norm(x)) + self.positions)
