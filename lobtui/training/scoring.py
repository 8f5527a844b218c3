"""Running a network over given rows. Validation, test and `predict` all come through here.

`StatefulScorer` carries a network's state from the start of each row's unbroken run of samples, as a live model does.
`Scorer` shows it the window that ends at each row or, with several scored steps, stretches one window long that overlap
by the warm-up, laid from that start.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lobtui.dataset.scaling import shards, take
from lobtui.models.base import Inputs
from lobtui.models.networks import Population
from lobtui.training.devices import upload
from lobtui.training.feed import budget_rows
from lobtui.training.windows import packed

_BATCH_ROWS, _BATCH_ROWS_ON_GPU = {"cpu": 12_800, "mps": 2**16}, 2**19


@dataclass(frozen=True, eq=False)
class _Block:
    x: Tensor
    begins: Tensor  # each sequence's first row in x
    picks: Tensor  # the scored steps to keep, counted through all sequences
    edges: list[int]  # where each batch of sequences starts in `picks`


class Scorer:
    def __init__(self, inputs: Inputs, rows: np.ndarray, scored: int, members: int, device: torch.device) -> None:
        self._inputs, self._scored, self._members, self._device = inputs, scored, members, device
        self._batch = max(_BATCH_ROWS.get(device.type, _BATCH_ROWS_ON_GPU) // (inputs.window * members) // 16, 1) * 16
        self.rows_run, most = len(rows), budget_rows(device, 4 * inputs.x.shape[1])
        self._groups = shards(rows, most)
        self.resident = len(self._groups) == 1  # whether all its rows stay on the device
        self._held = list(self._blocks()) if self.resident else None

    def _blocks(self) -> Iterator[_Block]:
        inputs, warmup = self._inputs, self._inputs.window - self._scored
        for rows in self._groups:
            start = inputs.starts[np.searchsorted(inputs.starts, rows, side="right") - 1]
            stretch, step = np.divmod(rows - start - warmup, self._scored)
            begins, sequence = np.unique(start + stretch * self._scored, return_inverse=True)
            held, ends = packed(begins + inputs.window - 1, inputs.window)
            # Rows after the last wanted one cannot reach it, so zeros stand in for them.
            x = np.pad(take(inputs.x, held[held <= rows[-1]]), ((0, self._scored), (0, 0)))
            edges = np.searchsorted(sequence, np.arange(0, len(begins) + self._batch, self._batch)).tolist()
            picks = sequence % self._batch * self._scored + step
            x_, begins_, picks_ = (upload(a, self._device) for a in (x, ends - inputs.window + 1, picks))
            yield _Block(x_, begins_, picks_, edges)

    @torch.no_grad()
    def __call__(self, network: Population) -> Tensor:
        """Members × rows × outputs."""
        network.eval()
        steps, outputs = torch.arange(self._inputs.window, device=self._device), []
        for block in self._held or self._blocks():
            for begins, low, high in zip(block.begins.split(self._batch), block.edges, block.edges[1:], strict=False):
                windows = block.x[begins[:, None] + steps].expand(self._members, -1, -1, -1)
                outputs.append(scored_outputs(network, windows, self._scored).flatten(1, 2)[:, block.picks[low:high]])
        return torch.cat(outputs, dim=1)


class StatefulScorer:
    LANES = 16  # stretches side by side
    STEPS, LEAST_STEPS = 4096, 128  # the rows of each in one call, which the members share
    resident = False

    def __init__(self, inputs: Inputs, rows: np.ndarray, device: torch.device) -> None:
        self._inputs, self._device = inputs, device
        stretch = np.searchsorted(inputs.starts, rows, side="right") - 1
        firsts = np.flatnonzero(np.diff(stretch, prepend=-1))
        self._stretches = list(zip(inputs.starts[stretch[firsts]], np.split(rows, firsts[1:]), strict=True))
        self.rows_run = sum(int(wanted[-1] + 1 - start) for start, wanted in self._stretches)

    @torch.no_grad()
    def __call__(self, network: Population) -> Tensor:
        """Members × rows × outputs."""
        network.eval()
        groups = (self._stretches[at : at + self.LANES] for at in range(0, len(self._stretches), self.LANES))
        return torch.cat([piece for group in groups for piece in self._through(network, group)], dim=1)

    def _through(self, network: Population, stretches: list[tuple[int, np.ndarray]]) -> list[Tensor]:
        carried, pieces = network.initial_state(len(stretches)), [list[Tensor]() for _ in stretches]
        longest = max(wanted[-1] + 1 - start for start, wanted in stretches)
        most = max(self.STEPS // len(carried), self.LEAST_STEPS)
        for done in range(0, longest, most):
            steps = min(most, longest - done)
            x = np.zeros((len(stretches), steps, self._inputs.x.shape[1]), np.float32)
            for lane, (start, wanted) in enumerate(stretches):
                if (length := min(wanted[-1] + 1 - start - done, steps)) > 0:
                    x[lane, :length] = self._inputs.x[start + done : start + done + length]
            windows = upload(x, self._device).expand(len(carried), -1, -1, -1)
            outputs = network(windows, True, carried=carried)
            for lane, (start, wanted) in enumerate(stretches):
                low, high = np.searchsorted(wanted, [start + done, start + done + steps])
                if low < high:
                    pieces[lane].append(outputs[:, lane, upload(wanted[low:high] - start - done, self._device)])
        return [piece for lane in pieces for piece in lane]


def scored_outputs(network: Population, windows: Tensor, scored: int, **extras: Tensor) -> Tensor:
    """Members × batch × scored steps × outputs."""
    outputs = network(windows, scored > 1, **extras)
    return outputs[:, :, -scored:] if scored > 1 else outputs[:, :, None]
