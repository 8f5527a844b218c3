"""An LSTM with a small dense head (Hochreiter and Schmidhuber 1997), with every member in one set of tensors."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.nn import functional

from lobtui.models.networks import Population, Shape, seeded
from lobtui.study import networks as kinds

LEAK = 0.1  # the slope of the dense layer's activation below zero


class Lstm(Population):
    def __init__(self, settings: kinds.Lstm, shape: Shape, seeds: Sequence[int]) -> None:
        super().__init__()
        self.settings, self.training_members = settings, list(range(len(seeds)))
        self.droppable = [shape.features] + [settings.hidden] * (2 * settings.layers - 1)
        members = [seeded(seed, lambda: _first_weights(settings, shape)) for seed in seeds]
        for name in members[0]:
            self.register_parameter(name, nn.Parameter(torch.stack([member[name] for member in members])))
        if settings.batch_norm:
            self.register_buffer("running_mean", torch.zeros(len(seeds), shape.features))
            self.register_buffer("running_var", torch.ones(len(seeds), shape.features))

    def forward(
        self, x: Tensor, every_step: bool, masks: Tensor | None = None, carried: Tensor | None = None
    ) -> Tensor:
        """Starts from `carried` if given, and leaves the last state there."""
        weights: dict[str, Tensor] = dict(self.named_parameters())
        if self.settings.batch_norm:
            x = self._normalised(x) * weights["norm_weight"][:, None, None] + weights["norm_bias"][:, None, None]
        newest = (x if every_step else x[:, :, -1]).flatten(1, -2)
        zeros = x.new_zeros(*x.shape[:2], self.settings.hidden)
        for layer in range(self.settings.layers):
            w_input, w_hidden, bias = (weights[f"lstm{layer + 1}_{part}"] for part in ("input", "hidden", "bias"))
            whole, mask = every_step or layer < self.settings.layers - 1, None
            if masks is not None:
                inputs, mask = masks.split([*self.droppable], 2)[2 * layer : 2 * layer + 2]
                x = x * inputs[:, :, None]
            hidden, cell = (zeros, zeros) if carried is None else carried[:, :, layer].clone().unbind(2)
            x, state = self.recurrence(x, w_input, w_hidden, bias, (hidden, cell), whole, self.training_members, mask)
            if carried is not None:
                carried[:, :, layer] = torch.stack(state, dim=2).detach()
        return self._head(x.flatten(1, -2), newest, weights).reshape(*x.shape[:-1], -1)

    def _head(self, state: Tensor, newest: Tensor, weights: dict[str, Tensor]) -> Tensor:
        def layer(name: str, x: Tensor) -> Tensor:
            """The newest row has a product of its own, so that no gradient is computed for it."""
            output = self.affine(x, weights[f"{name}_weight"], weights[f"{name}_bias"])
            if self.settings.skip:
                output = output + self.affine(newest, weights[f"skip_{name}"], torch.zeros_like(output[:, 0]))
            return output

        return layer("output", functional.leaky_relu(layer("dense", state), LEAK) if self.settings.dense else state)

    def _normalised(self, x: Tensor) -> Tensor:
        mean, variance = self.get_buffer("running_mean"), self.get_buffer("running_var")
        if self.training:
            columns = x.flatten(1, 2).mT.contiguous()  # reducing along a few interleaved features is slow
            batch_variance, batch_mean = torch.var_mean(columns, dim=2, correction=0)
            mean.lerp_(batch_mean, 0.1)
            variance.lerp_(batch_variance, 0.1)
            mean, variance = batch_mean, batch_variance
        return (x - mean[:, None, None]) * torch.rsqrt(variance + 1e-5)[:, None, None]

    def initial_state(self, batch: int) -> Tensor:
        """Members × batch × layers × (hidden state, cell) × units."""
        bias = self.get_parameter("output_bias")
        return bias.new_zeros(len(bias), batch, self.settings.layers, 2, self.settings.hidden)

    def layers(self) -> list[tuple[str, int]]:
        titles = {"norm": "batch norm", "dense": f"dense {self.settings.dense}, leaky ReLU", "output": "dense output"}
        titles["skip"] = "from the newest row"
        sizes: dict[str, int] = {}
        for name, parameter in self.named_parameters():
            layer = name.split("_")[0]
            title = titles.get(layer, f"LSTM {self.settings.hidden}, layer {layer[4:]}")
            sizes[title] = sizes.get(title, 0) + parameter[0].numel()
        return list(sizes.items())


def _first_weights(settings: kinds.Lstm, shape: Shape) -> dict[str, Tensor]:
    def glorot(rows: int, columns: int) -> Tensor:
        return nn.init.xavier_uniform_(torch.empty(rows, columns))

    hidden, weights = settings.hidden, dict[str, Tensor]()
    if settings.batch_norm:
        weights |= {"norm_weight": torch.ones(shape.features), "norm_bias": torch.zeros(shape.features)}
    for layer in range(1, settings.layers + 1):
        weights[f"lstm{layer}_input"] = glorot(4 * hidden, shape.features if layer == 1 else hidden)
        weights[f"lstm{layer}_hidden"] = nn.init.orthogonal_(torch.empty(4 * hidden, hidden))
        weights[f"lstm{layer}_bias"] = torch.tensor([0.0, 1, 0, 0]).repeat_interleave(hidden)  # the forget gate is open
    if settings.dense:
        weights |= {"dense_weight": glorot(settings.dense, hidden), "dense_bias": torch.zeros(settings.dense)}
    last = settings.dense or hidden
    weights |= {"output_weight": glorot(shape.outputs, last), "output_bias": torch.zeros(shape.outputs)}
    if settings.skip and settings.dense:
        weights["skip_dense"] = glorot(settings.dense, shape.features)
    if settings.skip:
        weights["skip_output"] = torch.zeros(shape.outputs, shape.features)
    return weights
