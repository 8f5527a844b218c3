"""The fused CPU LSTM as a torch function: packing, buffers and threads around the compiled loops."""

import math
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lobtui import resources
from lobtui.models.networks.recurrence import Carried
from lobtui.training.kernels import cpu_loops
from lobtui.training.kernels.cpu_loops import GRADIENT_ROWS, NARROW_ROWS, PANEL
from lobtui.training.kernels.simd import LANES

_MAX_GROUPS = 8  # jobs per member. Not the core count, so that rounding is the same on any number of cores
_NOTHING = np.empty(0, np.float32)
_spare: list[np.ndarray] = []


def fused(
    x: Tensor,
    w_input: Tensor,
    w_hidden: Tensor,
    bias: Tensor,
    state: Carried,
    every_step: bool,
    members: Sequence[int],
    mask: Tensor | None = None,
) -> tuple[Tensor, Carried]:
    keep = torch.is_grad_enabled()
    steps, hidden, cell = _Lstm.apply(x, w_input, w_hidden, bias, *state, mask, every_step, members, keep)
    return steps if every_step else hidden, (hidden, cell)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def aligned(*shape: int) -> np.ndarray:
    """Uninitialised, and starting on a cache line. torch aligns its memory; numpy does not."""
    return torch.empty(shape, dtype=torch.float32).numpy()


def _padded(tensor: Tensor, *shape: int) -> np.ndarray:
    array = aligned(*shape)
    if tensor.shape != shape:
        array.fill(0)
    array[tuple(map(slice, tensor.shape))] = tensor.detach().numpy()
    return array


def _viewed(tensor: Tensor, *shape: int) -> np.ndarray:
    """Flat and padded, for reading only."""
    return (tensor.detach().contiguous().numpy() if tensor.shape == shape else _padded(tensor, *shape)).reshape(-1)


class _Records:
    """Memory for a layer's records, reused from step to step: fresh pages would cost as much as the arithmetic."""

    def __init__(self, rows: int, widths: Sequence[int]) -> None:
        edges = np.cumsum([0, *(round_up(rows * width, LANES) for width in widths)])
        fitting = [i for i, block in enumerate(_spare) if len(block) >= edges[-1]]
        if not fitting and _spare:
            _spare.pop(0)
        block = _spare.pop(min(fitting, key=lambda i: len(_spare[i]))) if fitting else aligned(edges[-1])
        self.arrays = [block[start:end] for start, end in pairwise(edges)]
        weakref.finalize(self, _spare.append, block)


@lru_cache(maxsize=64)
def _jobs(members: tuple[int, ...], tiles: int) -> np.ndarray:
    groups = min(tiles, _MAX_GROUPS)
    spans = [(member, tiles * g // groups, tiles * (g + 1) // groups) for member in members for g in range(groups)]
    return np.array([(*span, number) for number, span in enumerate(spans)])


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(resources.cores(), "lstm")


def run_jobs(loop: Callable[..., None], jobs: np.ndarray, *args: Any) -> None:
    """One share of the jobs to each core, this thread's included."""
    count = min(resources.cores(), len(jobs))
    own, *others = (jobs[len(jobs) * i // count : len(jobs) * (i + 1) // count] for i in range(count))
    running = [_pool().submit(loop, share, *args) for share in others]
    loop(own, *args)
    for future in running:
        future.result()


class _Lstm(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any,
        x: Tensor,
        w_input: Tensor,
        w_hidden: Tensor,
        bias: Tensor,
        h0: Tensor,
        c0: Tensor,
        mask: Tensor | None,
        every_step: bool,
        members: Sequence[int],
        keep: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        count, real_batch, time, features = x.shape
        units = w_hidden.shape[2]
        rows = NARROW_ROWS * (2 if real_batch >= 32 and real_batch % 16 == 0 else 1)
        batch, hidden = round_up(real_batch, rows), round_up(units, LANES)
        width = round_up(hidden + features + 1, 4)
        sizes, jobs = (batch, time, features, hidden, width, rows), _jobs(tuple(members), batch // rows)

        matrix = np.zeros((count, 4, hidden, width), np.float32)  # gate, unit, and the columns of z
        for tensor, start in ((w_hidden, 0), (w_input, hidden), (bias[..., None], hidden + features)):
            matrix[:, :, :units, start : start + tensor.shape[2]] = tensor.detach().numpy().reshape(count, 4, units, -1)
        matrix = matrix.reshape(count, 4, hidden // LANES, LANES, width)
        weights = aligned(count, hidden // LANES, width, 4, LANES)
        weights[:] = matrix.transpose(0, 2, 4, 1, 3)

        h, c = _padded(h0, count, batch, hidden), _padded(c0, count, batch, hidden)
        steps = aligned(count, batch, time if every_step else 0, hidden)
        if len(members) < count:
            steps[np.setdiff1d(np.arange(count), members)] = 0
        records = _Records(count * batch * (time + 1) if keep else len(jobs) * rows * 2, (width, 4 * hidden, hidden))
        factors = _NOTHING if mask is None else _viewed(mask, count, batch, hidden)
        flat = [array.reshape(-1) for array in (factors, weights, h, c, steps)]
        run_jobs(cpu_loops.forward, jobs, sizes, keep, _viewed(x, count, batch, time, features), *flat, *records.arrays)

        ctx.set_materialize_grads(False)
        ctx.kept = (sizes, jobs, list(members), matrix, factors, records, real_batch, units) if keep else None
        outputs = (torch.from_numpy(array[:, :real_batch, ..., :units]) for array in (steps, h, c))
        return next(outputs), next(outputs), next(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        sizes, jobs, members, matrix, factors, records, real_batch, units = ctx.kept
        ctx.kept = None  # hands the records back now, not when the graph is dropped
        batch, time, features, hidden, width, _ = sizes
        count, needs_x = len(matrix), ctx.needs_input_grad[0]
        used = hidden + features * needs_x
        columns = round_up(used, LANES)

        transposed = aligned(count, math.ceil(columns / PANEL), hidden // LANES, 4, LANES, PANEL)
        for panel, start in enumerate(range(0, columns, PANEL)):
            taken = min(used - start, PANEL)
            transposed[:, panel, ..., :taken] = matrix[..., start : start + taken].transpose(0, 2, 1, 3, 4)
            transposed[:, panel, ..., taken:] = 0

        d_steps = _NOTHING if grads[0] is None else _viewed(grads[0], count, batch, time, hidden)
        d_h, d_cell = (torch.empty(0, 0, 0) if grad is None else grad for grad in grads[1:])
        d_z, d_c = _padded(d_h, count, batch, columns), _padded(d_cell, count, batch, hidden)
        d_x = np.zeros((count, batch, time, features * needs_x), np.float32)
        scratch = _Records(len(jobs), (4 * hidden * width, GRADIENT_ROWS * (4 * hidden + LANES)))
        shares, d_gates = scratch.arrays
        shares.fill(0)
        flat = [array.reshape(-1) for array in (d_z, d_c, d_x)]
        arguments = (factors, transposed.reshape(-1), *records.arrays, d_steps, *flat, shares, d_gates)
        run_jobs(cpu_loops.backward, jobs, sizes, columns, *arguments)

        summed = shares.reshape(len(members), -1, hidden // LANES, width, 4, LANES).sum(axis=1)
        d_matrix = np.zeros_like(matrix)
        d_matrix[members] = summed.transpose(0, 3, 1, 4, 2)
        d_weights = torch.from_numpy(d_matrix).reshape(count, 4, hidden, width)[:, :, :units].flatten(1, 2)
        return (
            torch.from_numpy(d_x[:, :real_batch]) if needs_x else None,
            d_weights[..., hidden : hidden + features].contiguous(),
            d_weights[..., :units].contiguous(),
            d_weights[..., hidden + features].contiguous(),
            torch.from_numpy(d_z[:, :real_batch, :units]),
            torch.from_numpy(d_c[:, :real_batch, :units]),
            *[None] * 4,
        )
