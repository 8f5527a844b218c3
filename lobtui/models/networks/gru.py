"""A gated recurrent unit (Cho et al. 2014), with the same head as the LSTM."""

from torch import Tensor, nn

from lobtui.models.networks import Shape
from lobtui.study import networks as kinds


class Gru(nn.Module):
    def __init__(self, settings: kinds.Gru, shape: Shape) -> None:
        super().__init__()
        self.gru = nn.GRU(shape.features, settings.hidden, settings.layers, batch_first=True)
        dense = [nn.Linear(settings.hidden, settings.dense), nn.LeakyReLU(0.1)] if settings.dense else []
        self.head = nn.Sequential(*dense, nn.Linear(settings.dense or settings.hidden, shape.outputs))

    def forward(self, x: Tensor) -> Tensor:
        return self.head(self.gru(x)[0])
