"""A backend is a training path, which is the code that computes a step, on a device."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from lobtui import resources
from lobtui.errors import LobtuiError, is_out_of_memory
from lobtui.models.networks.recurrence import GruLayer, Recurrence, plain
from lobtui.training.devices import CPU
from lobtui.training.kernels import cuda_tiles

FUSED_MAX_HIDDEN = 256  # beyond this the weights leave the cache, and PyTorch's blocked products usually win
_KERNELS = {"fused": "lobtui.training.kernels.cpu:fused", "triton": "lobtui.training.kernels.cuda:fused"}


@dataclass(frozen=True)
class Backend:
    path: str
    device: torch.device

    def __str__(self) -> str:
        return f"the {self.path} path on {self.device}"

    @property
    def graphed(self) -> bool:
        return self.path in ("graphed", "triton")

    @property
    def recurrence(self) -> Recurrence:
        return resources.load(_KERNELS[self.path]) if self.path in _KERNELS else plain

    @property
    def gru_kernel(self) -> GruLayer | None:
        return resources.load("lobtui.training.kernels.cpu:fused_gru") if self.path == "fused" else None

    @contextmanager
    def active(self, model: str) -> Iterator[None]:
        """Select the device and torch's threads, and turn a lack of memory into advice."""
        threads = torch.get_num_threads()
        # The fused kernel has threads of its own, and torch's would spin against them.
        torch.set_num_threads(1 if self.path == "fused" else min(threads, resources.cores()))
        try:
            with torch.cuda.device(self.device if self.device.type == "cuda" else -1):
                yield
        except (RuntimeError, MemoryError) as error:
            if not is_out_of_memory(error):
                raise
            raise OutOfMemory(
                f"{model} ran out of memory on {self.device}. Lower train.batch, seeds, features.window or the "
                "model's size."
            ) from None
        finally:
            torch.set_num_threads(threads)


class OutOfMemory(LobtuiError):
    pass


REFERENCE = Backend("plain", CPU)  # what every other backend must agree with


def paths_on(device: torch.device, kernel_width: int | None) -> list[str]:
    """The paths that can compute a network on a device. The first is the one to take when none has been timed."""
    if device == CPU:
        if kernel_width is None:
            return ["plain"]
        return ["fused", "plain"] if kernel_width <= FUSED_MAX_HIDDEN else ["plain", "fused"]
    if device.type != "cuda":
        return ["plain"]
    has_triton = importlib.util.find_spec("triton") is not None
    if kernel_width and has_triton and kernel_width <= cuda_tiles.max_hidden(cuda_tiles.Card.of(device)):
        return ["plain", "graphed", "triton"]
    return ["plain", "graphed"]
