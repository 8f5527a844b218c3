"""A user's own module."""

from typing import Any

import torch
from torch import nn
from torch.overrides import TorchFunctionMode

from lobtui import memory, plugins
from lobtui.errors import InputError
from lobtui.models.networks import Shape
from lobtui.study import footprint
from lobtui.study import networks as kinds


class _Counted(TorchFunctionMode):
    """Refuses a module whose weights pass the limit. torch's layers ask for each with `empty`, and then fill it."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self._name, self._weights = name, 0

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func is torch.empty:
            self._weights += func(*args, **(kwargs or {}) | {"device": "meta"}).numel()
            size = footprint.FLOAT * footprint.TRAINING_COPIES * self._weights
            memory.require(size, f"Training the first {self._weights:,} weights of {self._name}", "Make it smaller")
        return func(*args, **(kwargs or {}))


def build(settings: kinds.Plugin, shape: Shape) -> nn.Module:
    if settings.network not in plugins.NETWORKS:
        raise InputError(
            f"No plugin has registered the network {settings.network!r}. Pass its file with --plugin FILE."
        )
    try:
        with _Counted(settings.network):
            module: nn.Module = plugins.NETWORKS[settings.network](
                shape.features, shape.window, shape.outputs, **settings.options
            )
    except TypeError as error:
        raise InputError(f"{settings.network}(features, window, outputs, **options) failed: {error}") from None
    with torch.no_grad():
        found = tuple(module.eval()(torch.zeros(2, shape.window, shape.features)).shape)
    if found not in ((2, shape.outputs), (2, shape.window, shape.outputs)):
        raise InputError(f"{settings.network} must return batch × {shape.outputs}. For a batch of 2 it gave {found}.")
    return module.train()
