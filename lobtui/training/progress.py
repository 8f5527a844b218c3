"""What every training loop does besides learning: report, notice a stop, checkpoint, and notice divergence."""

from __future__ import annotations

import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash
from safetensors import SafetensorError, safe_open

from lobtui import files
from lobtui.errors import LobtuiError, Stopped
from lobtui.events.types import Event, Remark

if TYPE_CHECKING:  # every model is given `Callbacks`, and most need no torch
    from torch import Tensor

REPORT_SECONDS = 0.5
STOP_POLL_SECONDS = 0.1  # asking touches files, which on NFS costs more than a step on a GPU
CHECKPOINT_SECONDS = 5.0
_CHECKPOINT_SHARE = 0.05  # of the time, at most


@dataclass(frozen=True)
class Callbacks:
    """How a fit talks to its run."""

    name: str = "model"
    report: Callable[[Event], None] = lambda event: None
    should_stop: Callable[[], bool] = lambda: False
    checkpoint: Path | None = None

    def remark(self, text: str) -> None:
        self.report(Remark(text))

    def save_checkpoint(self, tensors: Mapping[str, Tensor]) -> None:
        from safetensors.torch import save

        if self.checkpoint:
            copies = {name: tensor.cpu().clone() for name, tensor in tensors.items()}
            with files.replacing(self.checkpoint) as scratch:
                scratch.write_bytes(save(copies, {"checksum": _checksum(copies)}))

    def load_checkpoint(self) -> dict[str, Tensor]:
        from safetensors.torch import load_file

        if not (self.checkpoint and self.checkpoint.exists()):
            return {}
        with suppress(SafetensorError), safe_open(self.checkpoint, "pt") as file:
            tensors = load_file(self.checkpoint)
            if (file.metadata() or {}).get("checksum") in (None, _checksum(tensors)):  # 0.2.0 wrote none
                return tensors
        self.remark(f"The checkpoint of {self.name} is damaged, so its fit starts again.")
        return {}


def _checksum(tensors: dict[str, Tensor]) -> str:
    from safetensors.torch import save

    return xxhash.xxh3_64_hexdigest(save(tensors))


def numbered(tensors: Sequence[Tensor]) -> dict[str, Tensor]:
    """Tensors under the names that a checkpoint gives them."""
    return {str(number): tensor for number, tensor in enumerate(tensors)}


class Checkpointer:
    """Saves a loop's state every few seconds, and before it stops."""

    def __init__(self, should_stop: Callable[[], bool], save: Callable[[], None]) -> None:
        self._should_stop, self._save = should_stop, save
        self._next_poll = time.monotonic() + STOP_POLL_SECONDS
        self._next_save = time.monotonic() + CHECKPOINT_SECONDS

    def after_step(self) -> None:
        now = time.monotonic()
        if now < self._next_poll:
            return
        stopping = self._should_stop()
        if stopping or now > self._next_save:
            self._save()
            self._next_save = now + max(CHECKPOINT_SECONDS, (time.monotonic() - now) / _CHECKPOINT_SHARE)
        if stopping:
            raise Stopped("Stopped.")
        self._next_poll = time.monotonic() + STOP_POLL_SECONDS


def diverged(model: str, step: int, loss: float, rate_key: str, rate: float) -> LobtuiError:
    return LobtuiError(
        f"The loss of {model} diverged at step {step}: it reached {loss:.3g}. Lower {rate_key} (now {rate:g}), or "
        "tame outliers with features.clip."
    )
