"""A small causal transformer (Vaswani et al. 2017), with ALiBi's distance penalty for position (Press et al. 2022)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lobtui.models.networks import Shape
from lobtui.study import networks as kinds


class Block(nn.Module):
    def __init__(self, heads: int, width: int) -> None:
        super().__init__()
        self.heads = heads
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.dense = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.GELU(), nn.Linear(2 * width, width)
        )

    def forward(self, x: Tensor, mask: Tensor) -> Tensor:
        query, key, value = self.project(x).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = functional.scaled_dot_product_attention(query, key, value, mask)
        x = x + self.merge(attended.transpose(1, 2).flatten(2))
        return x + self.dense(x)


class Transformer(nn.Module):
    mask: Tensor

    def __init__(self, settings: kinds.Transformer, shape: Shape) -> None:
        super().__init__()
        width = settings.heads * settings.head_size
        self.embed = nn.Linear(shape.features, width)
        self.blocks = nn.ModuleList(Block(settings.heads, width) for _ in range(settings.layers))
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, shape.outputs))
        age = torch.arange(shape.window)[:, None] - torch.arange(shape.window)
        slopes = 2 ** -torch.linspace(1, 6, settings.heads)
        mask = (-slopes[:, None, None] * age).masked_fill(age < 0, -torch.inf)
        self.register_buffer("mask", mask[None], persistent=False)

    def forward(self, x: Tensor) -> Tensor:
        x = self.embed(x)
        for block in self.blocks:
            x = block(x, self.mask)
        return self.head(x)
