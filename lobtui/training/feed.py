"""Training batches. The series stays on the device, and a batch is only the numbers of its windows' last rows.

Only the rows that windows touch are held. Data over the budget comes in shards, and the next is read while one is in
use. Every draw depends only on the seeds and the step, so a resumed run sees the same batches.
"""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import count

import numpy as np
import torch
from torch import Tensor

from lobtui import spill
from lobtui.dataset.mirror import mirrored_targets
from lobtui.dataset.scaling import shards, take
from lobtui.models.base import Task
from lobtui.training.devices import upload
from lobtui.training.windows import packed

CPU_BUDGET_BYTES = 2**27


def budget_rows(device: torch.device, row_bytes: int) -> int:
    budget = CPU_BUDGET_BYTES
    if device.type == "cuda":
        budget = min(torch.cuda.get_device_properties(device).total_memory // 8, 2**32)
    return max(budget // row_bytes, 1)


@dataclass(frozen=True, eq=False)
class _Layout:
    """Where a shard's rows go in the feed's arrays."""

    rows: np.ndarray
    held: np.ndarray  # the place of each of those rows
    trained: np.ndarray  # the place of each training row
    size: int
    begins: Sequence[int] | np.ndarray = ()  # the places where a state starts anew


class Feed:
    def __init__(self, task: Task, seeds: Sequence[int], batch: int, scored: int, device: torch.device) -> None:
        """`scored` is how many of a window's last steps count in the loss."""
        self._task, self._seeds, self._device, self._scored = task, seeds, device, scored
        window, features = task.inputs.window, task.inputs.x.shape[1]
        most = budget_rows(device, 4 * (features + task.inputs.outputs) + 8)
        self._shards = shards(task.train, most)
        self.batch = self.batch_for(task, batch)
        sizes = [self._lay(rows).size for rows in self._shards]
        self._steps = [self._steps_in(rows, size) for rows, size in zip(self._shards, sizes, strict=True)]
        self.steps_per_epoch, self.budget_share = sum(self._steps), max(sizes) / most

        # Fixed addresses, as a captured graph needs.
        size = max(sizes)
        self._x = torch.zeros(size, features, device=device)
        self._y = torch.zeros(size, *task.y.shape[1:], dtype=_target_type(task), device=device)
        self._counts = torch.zeros(size, device=device)
        self._ends = torch.zeros(len(seeds), self.batch, 1, dtype=torch.int64, device=device)
        self._back = torch.arange(1 - window, 1, device=device)
        if mirror := task.inputs.mirror:
            self._swapped = upload(np.flatnonzero(mirror.partners != np.arange(features)), device)
            self._partners = upload(mirror.partners, device)[self._swapped]
            self._signs = upload(mirror.signs, device)

    @staticmethod
    def batch_for(task: Task, asked: int) -> int:
        return min(asked, len(task.train))

    def current(self) -> tuple[Tensor, Tensor, Tensor]:
        """Windows, the targets of their scored steps, and whether each of those is a training row.

        With a mirror, every second window is its image.
        """
        rows = self._ends + self._back
        scored = rows[..., -self._scored :]
        windows, targets = self._x.index_select(0, rows.flatten()).unflatten(0, rows.shape), self._y[scored]
        if self._task.inputs.mirror:
            self._mirror(windows[:, 1::2], targets[:, 1::2])
        return windows, targets, self._counts[scored]

    def _mirror(self, windows: Tensor, targets: Tensor) -> None:
        """Turn them into their images, in place."""
        windows.index_copy_(-1, self._swapped, windows.index_select(-1, self._partners)).mul_(self._signs)
        targets.copy_(mirrored_targets(targets, self._task.inputs.classes))

    def steps(self, done: int) -> Generator[int, None, None]:
        """Make each batch current in turn, from the one after `done`. Yields its epoch."""
        plan = self._plan(done)
        upcoming, loaded = next(plan), None
        with ThreadPoolExecutor(1) as reader:
            reading = reader.submit(self._read, upcoming[1])
            while True:
                (epoch, shard, skip), upcoming = upcoming, next(plan)
                if shard != loaded:
                    layout, tensors = reading.result()
                    for target, source in zip((self._x, self._y, self._counts), tensors, strict=True):
                        target[: len(source)].copy_(source, non_blocking=not target.is_mps)
                    loaded = shard
                if upcoming[1] != shard:
                    reading = reader.submit(self._read, upcoming[1])
                for drawn in upload(self._draw(epoch, shard, layout)[skip:], self._device):
                    self._show(drawn)
                    yield epoch

    def _plan(self, done: int) -> Iterator[tuple[int, int, int]]:
        first_epoch, skip = divmod(done, self.steps_per_epoch)
        for epoch in count(first_epoch):
            for shard in np.random.default_rng([self._task.seed, epoch]).permutation(len(self._shards)):
                if skip < self._steps[shard]:
                    yield epoch, int(shard), skip
                skip = max(skip - self._steps[shard], 0)

    def _lay(self, train: np.ndarray) -> _Layout:
        spill.release()
        rows, places = packed(train, self._task.inputs.window)
        return _Layout(rows, np.arange(len(rows)), places, len(rows))

    def _steps_in(self, train: np.ndarray, size: int) -> int:
        return max(len(train) // (self.batch * self._scored), 1)

    def _draw(self, epoch: int, shard: int, layout: _Layout) -> np.ndarray:
        """Steps × members × batch: the place of each window's last row."""
        shape, places = (self._steps[shard], self.batch), layout.trained
        short = shape[0] * shape[1] > len(places)
        generators = (np.random.default_rng([seed, epoch, shard]) for seed in self._seeds)
        return np.stack([generator.choice(places, shape, replace=short) for generator in generators], axis=1)

    def _show(self, drawn: Tensor) -> None:
        self._ends.copy_(drawn[..., None])

    def _read(self, shard: int) -> tuple[_Layout, list[Tensor]]:
        task, train = self._task, self._shards[shard]
        layout = self._lay(train)
        x, counts = np.zeros((layout.size, task.inputs.x.shape[1]), np.float32), np.zeros(layout.size, np.float32)
        y = np.zeros((layout.size, *task.y.shape[1:]), task.y.dtype)
        for own in spill.pieces(len(layout.rows), x.shape[1]):
            x[layout.held[own]] = take(task.inputs.x, layout.rows[own])
        y[layout.trained], counts[layout.trained] = task.y[train], 1
        tensors = [torch.from_numpy(array) for array in (x, y, counts)]
        if self._device.type != "cuda":
            return layout, tensors
        with torch.cuda.device(self._device):  # or this thread would start the first GPU to pin memory
            return layout, [tensor.pin_memory() for tensor in tensors]


class StatefulFeed(Feed):
    """Each row of a batch continues that row of the batch before.

    Every unbroken run of training rows is cut into windows that do not overlap, and each row of the batch takes its
    share of them in order. After the last comes a blank window, for the rows whose share is one shorter.
    """

    LEAST_WINDOWS = 4  # in a share: with fewer, the network would seldom meet a carried state

    def __init__(self, task: Task, seeds: Sequence[int], batch: int, scored: int, device: torch.device) -> None:
        super().__init__(task, seeds, batch, scored, device)
        self.continues = torch.zeros(self.batch, device=device)  # 1 where the state is to be carried

    @staticmethod
    def batch_for(task: Task, asked: int) -> int:
        return min(asked, max(len(task.train) // (StatefulFeed.LEAST_WINDOWS * task.inputs.window), 1))

    def _lay(self, train: np.ndarray) -> _Layout:
        spill.release()
        window = self._task.inputs.window
        rows, places = packed(train, window)
        begins = np.flatnonzero((np.diff(rows, prepend=-2) > 1) | np.isin(rows, self._task.inputs.starts))
        lengths = np.diff(begins, append=len(rows))
        padding = -lengths % window
        held = np.arange(len(rows)) + np.repeat(padding.cumsum() - padding, lengths)
        return _Layout(rows, held, held[places], len(rows) + int(padding.sum()) + window, held[begins])

    def _steps_in(self, train: np.ndarray, size: int) -> int:
        return -(-(size // self._scored - 1) // self.batch)

    def _draw(self, epoch: int, shard: int, layout: _Layout) -> np.ndarray:
        """Steps × (each window's last row, whether it continues) × batch."""
        window = self._scored
        blank = layout.size // window - 1
        edges = blank * np.arange(self.batch + 1) // self.batch
        windows = edges[:-1] + np.arange(self._steps[shard])[:, None]
        continues = (windows > edges[:-1]) & ~np.isin(windows * window, layout.begins)
        return np.stack([np.where(windows < edges[1:], windows, blank) * window + window - 1, continues], axis=1)

    def _show(self, drawn: Tensor) -> None:
        super()._show(drawn[0])
        self.continues.copy_(drawn[1])


def _target_type(task: Task) -> torch.dtype:
    return torch.int64 if task.inputs.classify else torch.float32
