"""A gated recurrent unit (Cho et al. 2014), with the same head as the LSTM."""

import torch
from torch import Tensor, nn

from lobtui.models.networks import Shape
from lobtui.models.networks.recurrence import GruLayer
from lobtui.study import networks as kinds


class Gru(nn.Module):
    takes_every_step = True

    def __init__(self, settings: kinds.Gru, shape: Shape) -> None:
        super().__init__()
        self.gru = nn.GRU(shape.features, settings.hidden, settings.layers, batch_first=True)
        self.kernel: GruLayer | None = None  # a backend may put its own here, to take the place of PyTorch's
        width = settings.hidden + (shape.features if settings.skip else 0)
        dense = [nn.Linear(width, settings.dense), nn.LeakyReLU(0.1)] if settings.dense else []
        self.head = nn.Sequential(*dense, nn.Linear(settings.dense or width, shape.outputs))
        self.skip = nn.Linear(shape.features, shape.outputs, bias=False) if settings.skip else None

    def initial_state(self, batch: int) -> Tensor:
        """Batch × layers × units."""
        return self.get_parameter("gru.bias_hh_l0").new_zeros(batch, self.gru.num_layers, self.gru.hidden_size)

    def forward(self, x: Tensor, every_step: bool = True, carried: Tensor | None = None) -> Tensor:
        """Starts from `carried` if given, and leaves the last state there."""
        start = self.initial_state(len(x)) if carried is None else carried
        output, state = self._layers(x, start.transpose(0, 1).clone().contiguous(), every_step)
        if carried is not None:
            carried.copy_(state.detach().transpose(0, 1))
        if self.skip is None:
            return self.head(output)
        newest = x if every_step else x[:, -1]
        return self.head(torch.cat([output, newest], dim=-1)) + self.skip(newest)

    def _layers(self, x: Tensor, start: Tensor, every_step: bool) -> tuple[Tensor, Tensor]:
        """The top layer's output, and every layer's last state."""
        if self.kernel is None:
            steps, state = self.gru(x, start)
            return steps if every_step else steps[:, -1], state
        states = []
        for layer, weights in enumerate(self.gru.all_weights):
            x, last = self.kernel(x, weights, start[layer], every_step or layer < len(start) - 1)
            states.append(last)
        return x, torch.stack(states)
