"""DeepLOB (Zhang, Zohren and Roberts 2019), remade to see its newest row and to train on streams.

It keeps the three blocks across the book and the inception block. But each convolution over time reads only earlier
rows and is added to its input, there is no batch norm, and a dilated convolution takes the LSTM's place. So an output
depends on the last `reach` rows and on nothing else, wherever its stream began.

The blocks read the columns of `raw_book`. Any other features join them before the inception block.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lobtui.models.networks import Shape
from lobtui.study import networks as kinds


class Causal(nn.Linear):
    """A convolution over time on batch × time × … × channels, which reads this row and earlier ones."""

    def __init__(self, inputs: int, outputs: int, steps: int, dilation: int = 1) -> None:
        super().__init__(steps * inputs, outputs)
        self.lags = range(0, steps * dilation, dilation)

    def forward(self, x: Tensor) -> Tensor:
        return functional.leaky_relu(super().forward(torch.cat(_lagged(x, self.lags), dim=-1)))


def _lagged(x: Tensor, lags: range) -> list[Tensor]:
    padded = functional.pad(x, (0, 0) * (x.dim() - 2) + (lags[-1], 0))
    return [padded.narrow(1, lags[-1] - lag, x.shape[1]) for lag in lags]


class Across(nn.Module):
    """Joins each `width` neighbours across the book into one, and then convolves over time."""

    def __init__(self, width: int, inputs: int, channels: int) -> None:
        super().__init__()
        self.join, self.over_time = nn.Linear(width * inputs, channels), Causal(channels, channels, 4)

    def forward(self, x: Tensor) -> Tensor:
        x = functional.leaky_relu(self.join(x.reshape(*x.shape[:2], -1, self.join.in_features)))
        return x + self.over_time(x)


class CausalDeepLob(nn.Module):
    def __init__(self, settings: kinds.CausalDeepLob, shape: Shape) -> None:
        super().__init__()
        narrow, wide = settings.channels, 4 * settings.channels
        self.book, self.blocks = slice(*shape.book), nn.Sequential()
        if levels := (self.book.stop - self.book.start) // 4:
            # Price with size, then ask with bid, then all the levels.
            self.blocks.extend([Across(2, 1, narrow), Across(2, narrow, narrow), Across(levels, narrow, wide)])
        self.embed = nn.Linear(shape.features, wide)
        self.branches = nn.ModuleList(Causal(wide, wide // 2, steps) for steps in (3, 5))
        self.memory = Causal(wide, wide, 2, dilation=6)
        self.output = nn.Linear(wide, shape.outputs)
        self.skip = nn.Linear(shape.features, shape.outputs, bias=False)
        self.droppable = [wide]

    def forward(self, rows: Tensor, masks: Tensor | None = None) -> Tensor:
        x = self.embed(rows)
        if self.blocks:
            x = x + self.blocks(rows[:, :, self.book])[:, :, 0]
        x = x + torch.cat([branch(x) for branch in self.branches], dim=2)
        x = x + self.memory(x)
        return self.output(x if masks is None else x * masks[:, None]) + self.skip(rows)
