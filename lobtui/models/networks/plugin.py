"""A user's own module."""

import torch
from torch import nn

from lobtui import plugins
from lobtui.errors import InputError
from lobtui.models.networks import Shape
from lobtui.study import networks as kinds


def build(settings: kinds.Plugin, shape: Shape) -> nn.Module:
    if settings.network not in plugins.NETWORKS:
        raise InputError(
            f"No plugin has registered the network {settings.network!r}. Pass its file with --plugin FILE."
        )
    try:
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
