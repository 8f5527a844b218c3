"""A dense network on the last rows of the window."""

from torch import Tensor, nn

from lobtui.models.networks import Shape
from lobtui.study import networks as kinds


class Mlp(nn.Module):
    def __init__(self, settings: kinds.Mlp, shape: Shape) -> None:
        super().__init__()
        self.lags = settings.lags
        widths = [shape.features * settings.lags] + [settings.hidden] * settings.layers
        hidden = [layer for width in widths[:-1] for layer in (nn.Linear(width, settings.hidden), nn.ReLU())]
        self.dense = nn.Sequential(*hidden, nn.Linear(widths[-1], shape.outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.dense(x[:, -self.lags :].flatten(1))
