"""Choosing the device, and the code that computes a step on it."""

import importlib.util
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch

from lobtui import resources
from lobtui.errors import InputError, LobtuiError
from lobtui.study import networks as kinds

# The GPU paths, of "graphed" and "triton", that have passed tests/training/test_gpu.py on a real GPU. `auto` takes
# no other.
PROVEN_ON_GPU: frozenset[str] = frozenset()
TRITON_MAX_WIDTH = 64  # the weights of a wider layer do not fit on chip
FUSED_MAX_HIDDEN = 256  # beyond this the weights leave the cache, and PyTorch's blocked products win
_RECURRENCES = {
    "fused": "lobtui.training.kernels.cpu:fused",
    "triton": "lobtui.training.kernels.cuda:fused",
}


def device(asked: str) -> torch.device:
    if asked == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu")
    chosen = torch.device(asked)
    present = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.mps.is_available())}[chosen.type]
    if (chosen.index or 0) >= present:
        cause = f"this machine has {present} such GPUs" if present else "PyTorch finds no such GPU here"
        raise InputError(f"train.device is {asked}, but {cause}. Set train.device to auto or cpu.")
    return chosen


def describe(chosen: torch.device) -> str:
    return f"{chosen} ({torch.cuda.get_device_name(chosen)})" if chosen.type == "cuda" else str(chosen)


@dataclass(frozen=True)
class Path:
    name: str
    device: torch.device

    @property
    def graphed(self) -> bool:
        return self.name in ("graphed", "triton")

    @property
    def recurrence(self) -> str:
        return _RECURRENCES.get(self.name, "lobtui.models.networks.lstm:plain")

    @contextmanager
    def active(self, model: str) -> Iterator[None]:
        """The fused kernel has threads of its own, and torch's would spin against them."""
        threads = torch.get_num_threads()
        torch.set_num_threads(1 if self.name == "fused" else min(threads, resources.cores()))
        try:
            with torch.cuda.device(self.device if self.device.type == "cuda" else -1):
                yield
        except RuntimeError as error:
            if "out of memory" not in str(error).lower() and "can't allocate memory" not in str(error):
                raise
            raise LobtuiError(
                f"{model} ran out of memory on {self.device}. Lower train.batch, seeds, features.window or the "
                "model's size."
            ) from None
        finally:
            torch.set_num_threads(threads)


def choose(asked: str, on: torch.device, settings: kinds.Network, features: int) -> Path:
    """A path that does not cover the model gives way to the next plainer one."""
    needs = {"fused": "cpu", "graphed": "cuda", "triton": "cuda"}.get(asked, on.type)
    if needs != on.type:
        raise InputError(f"train.path {asked} runs on {needs}, and the device is {on}. Set train.path to auto.")
    hidden = settings.hidden if isinstance(settings, kinds.Lstm) else None
    if on.type == "cpu":
        fused = hidden is not None and (asked == "fused" or (asked == "auto" and hidden <= FUSED_MAX_HIDDEN))
        return Path("fused" if fused else "plain", on)
    allowed = {"auto": PROVEN_ON_GPU, "triton": {"triton", "graphed"}}.get(asked, {asked}) if on.type == "cuda" else ()
    fits = hidden is not None and max(hidden, features) <= TRITON_MAX_WIDTH
    if "triton" in allowed and fits and importlib.util.find_spec("triton"):
        return Path("triton", on)
    return Path("graphed" if "graphed" in allowed else "plain", on)
