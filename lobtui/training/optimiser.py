"""torch's fused updates on plain tensors. Its classes would import the compiler, which takes over a second."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from lobtui.models.networks import Population
from lobtui.study.training import Train
from lobtui.training.backends import Backend

MOMENTUM = 0.9
_ADAM: dict[str, Any] = {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "fused": True}
_RMSPROP: dict[str, Any] = {"alpha": MOMENTUM, "eps": 1e-7, "momentum": 0, "centered": False, "foreach": True}
_SGD: dict[str, Any] = {"momentum": MOMENTUM, "dampening": 0, "nesterov": False, "fused": True}


class Optimiser:
    def __init__(self, network: Population, train: Train, backend: Backend) -> None:
        learned = {name: weights for name, weights in network.named_parameters() if weights.requires_grad}
        self.parameters: list[Tensor] = list(learned.values())
        self._kind, self._capturable = train.optimiser, backend.graphed
        self._penalties = [0.0 if "bias" in name else train.l2 for name in learned]
        self._first, self._second = ([torch.zeros_like(weights) for weights in self.parameters] for _ in range(2))
        self._steps = [torch.zeros((), device=backend.device) for _ in self.parameters]
        self._rate, self._rate_on_device = 0.0, torch.zeros((), device=backend.device)

    def tensors(self) -> list[Tensor]:
        return [*self._first, *self._second, *self._steps]

    def recent_gradients(self) -> list[Tensor]:
        """A running average of each parameter's gradients, or under RMSprop their root mean square."""
        return [mean_square.sqrt() for mean_square in self._second] if self._kind == "rmsprop" else self._first

    def set_rate(self, rate: float) -> None:
        if rate != self._rate:
            self._rate = rate
            self._rate_on_device.fill_(rate)  # a captured graph reads it from there

    @torch.no_grad()
    def update(self, gradients: list[Tensor]) -> None:
        rate = self._rate_on_device if self._capturable else self._rate
        for penalty in set(self._penalties):
            weights, grads, first, second, steps = (
                [tensor for tensor, own in zip(tensors, self._penalties, strict=True) if own == penalty]
                for tensors in (self.parameters, gradients, self._first, self._second, self._steps)
            )
            common: dict[str, Any] = {"lr": rate, "weight_decay": penalty, "maximize": False}
            if self._kind in ("adam", "adamw"):
                common["decoupled_weight_decay"] = self._kind == "adamw"
                adam(weights, grads, first, second, [], steps, capturable=self._capturable, **common, **_ADAM)
            elif self._kind == "rmsprop":
                rmsprop(weights, grads, second, [], [], steps, capturable=self._capturable, **common, **_RMSPROP)
            else:
                sgd(weights, grads, [*first], **common, **_SGD)
