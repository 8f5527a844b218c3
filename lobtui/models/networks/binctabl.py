"""BiN-CTABL (Tran, Kanniainen, Gabbouj and Iosifidis 2021): two bilinear layers, and one with temporal attention.

The layers are those of Tran, Iosifidis, Kanniainen and Gabbouj 2019. Each maps steps × features to other sizes of both.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional

from lobtui.models.networks import Shape
from lobtui.models.networks.bilinear_norm import BilinearNorm
from lobtui.study import networks as kinds

Size = tuple[int, int]  # steps and features
_MAX_NORM = 10.0


def _limited(weight: Tensor) -> Tensor:
    return weight * (_MAX_NORM / weight.norm()).clamp(max=1)


class Bilinear(nn.Module):
    """One matrix mixes the features, and another the steps."""

    def __init__(self, before: Size, after: Size) -> None:
        super().__init__()
        self.over_time = nn.Parameter(nn.init.xavier_uniform_(torch.empty(after[0], before[0])))
        self.over_features = nn.Parameter(nn.init.kaiming_uniform_(torch.empty(after[1], before[1])))
        self.bias = nn.Parameter(torch.zeros(after[0], 1, after[1]))

    def forward(self, x: Tensor) -> Tensor:
        """On steps × batch × features, so that each mixing is a single product."""
        x = self._attended(functional.linear(x, _limited(self.over_features)))
        return torch.tensordot(_limited(self.over_time), x, dims=1) + self.bias

    def _attended(self, x: Tensor) -> Tensor:
        return x


class TemporalAttention(Bilinear):
    """Between the two mixings, the steps of each feature compete for weight."""

    def __init__(self, before: Size, after: Size) -> None:
        super().__init__(before, after)
        steps = before[0]
        self.attention = nn.Parameter(torch.full((steps, steps), 1 / steps))
        self.share_logit = nn.Parameter(torch.zeros(1))  # of the attended values, against the plain ones

    def _attended(self, x: Tensor) -> Tensor:
        diagonal = torch.eye(len(x), dtype=torch.bool, device=x.device)
        weights = torch.tensordot(self.attention.masked_fill(diagonal, 1 / len(x)), x, dims=1).softmax(0)
        return torch.lerp(x, x * weights, self.share_logit.sigmoid())


class BinCtabl(nn.Module):
    def __init__(self, settings: kinds.BinCtabl, shape: Shape) -> None:
        super().__init__()
        first, second = (10, settings.hidden), (5, 2 * settings.hidden)
        self.norm = BilinearNorm(shape)
        self.hidden = nn.ModuleList([Bilinear((shape.window, shape.features), first), Bilinear(first, second)])
        self.output = TemporalAttention(second, (1, shape.outputs))
        self.droppable = [steps * features for steps, features in (first, second)]

    def forward(self, x: Tensor, masks: Tensor | None = None) -> Tensor:
        x = self.norm(x).transpose(0, 1)
        for number, layer in enumerate(self.hidden):
            x = layer(x).relu()
            if masks is not None:
                x = x * masks.split(self.droppable, 1)[number].unflatten(1, (len(x), -1)).transpose(0, 1)
        return self.output(x)[0]
