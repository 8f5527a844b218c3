"""A gated recurrent unit (Cho et al. 2014), with the same head as the LSTM."""

import torch
from torch import Tensor, nn

from lobtui.models.networks import Shape
from lobtui.study import networks as kinds


class Gru(nn.Module):
    def __init__(self, settings: kinds.Gru, shape: Shape) -> None:
        super().__init__()
        self.gru = nn.GRU(shape.features, settings.hidden, settings.layers, batch_first=True)
        width = settings.hidden + (shape.features if settings.skip else 0)
        dense = [nn.Linear(width, settings.dense), nn.LeakyReLU(0.1)] if settings.dense else []
        self.head = nn.Sequential(*dense, nn.Linear(settings.dense or width, shape.outputs))
        self.skip = nn.Linear(shape.features, shape.outputs, bias=False) if settings.skip else None

    def initial_state(self, batch: int) -> Tensor:
        """Batch × layers × units."""
        return self.get_parameter("gru.bias_hh_l0").new_zeros(batch, self.gru.num_layers, self.gru.hidden_size)

    def forward(self, x: Tensor, carried: Tensor | None = None) -> Tensor:
        """Starts from `carried` if given, and leaves the last state there."""
        steps, state = self.gru(x, None if carried is None else carried.transpose(0, 1).clone().contiguous())
        if carried is not None:
            carried.copy_(state.detach().transpose(0, 1))
        if self.skip is None:
            return self.head(steps)
        return self.head(torch.cat([steps, x], dim=2)) + self.skip(x)
