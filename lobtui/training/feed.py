"""Training batches. The series stays on the device, and a batch is only the numbers of its windows' last rows.

Data over the budget comes in shards of consecutive rows, and the next is read while one is in use. Every draw depends
only on the seeds and the step, so a resumed run sees the same batches.
"""

from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count

import numpy as np
import torch
from torch import Tensor

from lobtui.models.base import Task

CPU_BUDGET_BYTES = 2**27


def budget_rows(device: torch.device, row_bytes: int) -> int:
    budget = CPU_BUDGET_BYTES
    if device.type == "cuda":
        budget = min(torch.cuda.get_device_properties(device).total_memory // 8, 2**32)
    return max(budget // row_bytes, 1)


class Feed:
    def __init__(self, task: Task, seeds: Sequence[int], batch: int, scored: int, device: torch.device) -> None:
        """`scored` is how many of a window's last steps count in the loss."""
        self._task, self._seeds, self._device, self._scored = task, seeds, device, scored
        window, features = task.inputs.window, task.inputs.x.shape[1]
        most = budget_rows(device, 4 * (features + task.inputs.outputs) + 8)
        shards = np.split(task.train, np.flatnonzero(np.diff((task.train - task.train[0]) // most)) + 1)
        self._shards = [(int(rows[0]) - window + 1, rows) for rows in shards]
        self.batch = min(batch, len(task.train))
        self._steps = [max(len(rows) // (self.batch * scored), 1) for rows in shards]
        self.steps_per_epoch = sum(self._steps)

        # Fixed addresses, as a captured graph needs.
        size = max(int(rows[-1]) + 1 - first for first, rows in self._shards)
        self._x = torch.zeros(size, features, device=device)
        self._y = torch.zeros(size, *task.y.shape[1:], dtype=_target_type(task), device=device)
        self._counts = torch.zeros(size, device=device)
        self._ends = torch.zeros(len(seeds), self.batch, 1, dtype=torch.int64, device=device)
        self._back = torch.arange(1 - window, 1, device=device)

    def current(self) -> tuple[Tensor, Tensor, Tensor]:
        """Windows, the targets of their scored steps, and whether each of those is a training row."""
        rows = self._ends + self._back
        scored = rows[..., -self._scored :]
        return self._x[rows], self._y[scored], self._counts[scored]

    def steps(self, done: int) -> Generator[int, None, None]:
        """Make each batch current in turn, from the one after `done`. Yields its epoch."""
        plan = self._plan(done)
        upcoming, loaded = next(plan), None
        with ThreadPoolExecutor(1) as reader:
            reading: Future[list[Tensor]] = reader.submit(self._read, upcoming[1])
            while True:
                (epoch, shard, skip), upcoming = upcoming, next(plan)
                if shard != loaded:
                    for target, source in zip((self._x, self._y, self._counts), reading.result(), strict=True):
                        target[: len(source)].copy_(source, non_blocking=True)
                    loaded = shard
                if upcoming[1] != shard:
                    reading = reader.submit(self._read, upcoming[1])
                for ends in self._draw(epoch, shard)[skip:]:
                    self._ends.copy_(ends)
                    yield epoch

    def _plan(self, done: int) -> Iterator[tuple[int, int, int]]:
        first_epoch, skip = divmod(done, self.steps_per_epoch)
        for epoch in count(first_epoch):
            for shard in np.random.default_rng([self._task.seed, epoch]).permutation(len(self._shards)):
                if skip < self._steps[shard]:
                    yield epoch, int(shard), skip
                skip = max(skip - self._steps[shard], 0)

    def _draw(self, epoch: int, shard: int) -> Tensor:
        first, rows = self._shards[shard]
        shape = (self._steps[shard], self.batch)
        short = shape[0] * shape[1] > len(rows)
        draws = [np.random.default_rng([seed, epoch, shard]).choice(rows, shape, replace=short) for seed in self._seeds]
        return torch.from_numpy(np.stack(draws, axis=1)[..., None] - first).to(self._device)

    def _read(self, shard: int) -> list[Tensor]:
        first, rows = self._shards[shard]
        x = self._task.inputs.x[first : rows[-1] + 1]
        y, counts = np.zeros((len(x), *self._task.y.shape[1:]), self._task.y.dtype), np.zeros(len(x), np.float32)
        y[rows - first], counts[rows - first] = self._task.y[rows], 1
        tensors = [torch.from_numpy(array) for array in (x, y, counts)]
        return [tensor.pin_memory() for tensor in tensors] if self._device.type == "cuda" else tensors


def _target_type(task: Task) -> torch.dtype:
    return torch.int64 if task.inputs.classify else torch.float32
