"""Running a network over given rows. Validation, test and `predict` all come through here.

A window-trained model sees the window that ends at each row. A stream-trained one sees what it was trained on:
stretches one window long that overlap by the warm-up, laid from the start of the row's unbroken run of samples.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from lobtui.models.base import Inputs
from lobtui.models.networks import Population
from lobtui.training.feed import budget_rows

_BATCH_ROWS = {"cpu": 12_800, "cuda": 2**18, "mps": 2**16}


@dataclass(frozen=True, eq=False)
class _Block:
    x: Tensor
    begins: Tensor  # each sequence's first row in x
    picks: Tensor  # the scored steps to keep, counted through all sequences
    edges: list[int]  # where each batch of sequences starts in `picks`


class Scorer:
    def __init__(self, inputs: Inputs, rows: np.ndarray, scored: int, members: int, device: torch.device) -> None:
        self._inputs, self._scored, self._members, self._device = inputs, scored, members, device
        self._batch = max(_BATCH_ROWS[device.type] // (inputs.window * members) // 16, 1) * 16
        most = budget_rows(device, 4 * inputs.x.shape[1])
        self._groups = np.split(rows, np.flatnonzero(np.diff((rows - rows[0]) // most)) + 1)
        self._resident = list(self._blocks()) if len(self._groups) == 1 else None

    def _blocks(self) -> Iterator[_Block]:
        inputs, warmup = self._inputs, self._inputs.window - self._scored
        for rows in self._groups:
            start = inputs.starts[np.searchsorted(inputs.starts, rows, side="right") - 1]
            stretch, step = np.divmod(rows - start - warmup, self._scored)
            begins, sequence = np.unique(start + stretch * self._scored, return_inverse=True)
            # Rows after the last wanted one cannot reach it, so zeros stand in for them.
            x = np.pad(inputs.x[begins[0] : rows[-1] + 1], ((0, self._scored), (0, 0)))
            edges = np.searchsorted(sequence, np.arange(0, len(begins) + self._batch, self._batch)).tolist()
            picks = sequence % self._batch * self._scored + step
            x_, begins_, picks_ = (torch.from_numpy(a).to(self._device) for a in (x, begins - begins[0], picks))
            yield _Block(x_, begins_, picks_, edges)

    @torch.no_grad()
    def __call__(self, network: Population) -> Tensor:
        """Members × rows × outputs."""
        network.eval()
        steps, outputs = torch.arange(self._inputs.window, device=self._device), []
        for block in self._resident or self._blocks():
            for begins, low, high in zip(block.begins.split(self._batch), block.edges, block.edges[1:], strict=False):
                windows = block.x[begins[:, None] + steps].expand(self._members, -1, -1, -1)
                outputs.append(scored_outputs(network, windows, self._scored).flatten(1, 2)[:, block.picks[low:high]])
        return torch.cat(outputs, dim=1)


def scored_outputs(network: Population, windows: Tensor, scored: int) -> Tensor:
    """Members × batch × scored steps × outputs."""
    return network(windows, True)[:, :, -scored:] if scored > 1 else network(windows, False)[:, :, None]
