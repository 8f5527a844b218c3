"""The fused CPU LSTM and GRU as a torch function: packing, buffers and threads around the compiled loops."""

import math
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from lobtui import resources
from lobtui.models.networks.recurrence import Carried
from lobtui.training.kernels import cpu_loops
from lobtui.training.kernels.cpu_loops import GRADIENT_ROWS, Sizes
from lobtui.training.kernels.simd import BLOCK_ROWS, LANES, PANEL

_MAX_GROUPS = 8  # jobs per member. Not the core count, so that rounding is the same on any number of cores
_NOTHING = np.empty(0, np.float32)
_LSTM_SCALES, _GRU_SCALES = np.array([[0.5, 0.5, 1, 0.5], [1, 1, 0.5, 0.5]], np.float32)[..., None]  # halve sigmoids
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
    """A `Recurrence`."""
    keep = torch.is_grad_enabled()
    steps, hidden, cell = _Layer.apply(x, w_input, w_hidden, bias, *state, mask, every_step, members, keep)
    return steps if every_step else hidden, (hidden, cell)


def fused_gru(x: Tensor, weights: Sequence[Tensor], hidden: Tensor, every_step: bool) -> tuple[Tensor, Tensor]:
    """A `GruLayer`. It lays the weights out as the loops' four sums, of which the first does not read the state."""
    units = hidden.shape[1]
    w_input, w_hidden, b_input, b_hidden = (each.roll(units, 0) for each in weights)  # candidate, reset, update
    w_input = torch.cat([w_input[:units], torch.zeros_like(w_input[:units]), w_input[units:]])
    bias = torch.cat([b_input[:units], b_hidden[:units], b_input[units:] + b_hidden[units:]])
    state = (hidden[None], hidden[None])  # each gets its share of the gradient
    output, (last, _) = fused(x[None], w_input[None], w_hidden[None], bias[None], state, every_step, [0])
    return output.squeeze(0), last.squeeze(0)


def round_up(size: int, multiple: int) -> int:
    return -(-size // multiple) * multiple


def aligned(*shape: int) -> np.ndarray:
    """Uninitialised, and starting on a cache line. It is numpy's memory, which has huge pages if it is large."""
    size = math.prod(shape)
    memory = np.empty(size + 16, np.float32)
    return memory[-memory.ctypes.data % 64 // 4 :][:size].reshape(shape)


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

    def __init__(self, *sizes: int) -> None:
        edges = [0, *accumulate(round_up(size, 16) for size in sizes)]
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
    return ThreadPoolExecutor(resources.cores(), "kernel")


def run_jobs(loop: Callable[..., None], jobs: np.ndarray, *args: Any) -> None:
    """One share of the jobs to each core, this thread's included."""
    count = min(resources.cores(), len(jobs))
    own, *others = (jobs[len(jobs) * i // count : len(jobs) * (i + 1) // count] for i in range(count))
    running = [_pool().submit(loop, share, *args) for share in others]
    loop(own, *args)
    for future in running:
        future.result()


def _sizes(batch: int, time: int, features: int, units: int, direct: int) -> Sizes:
    rows = BLOCK_ROWS if batch <= BLOCK_ROWS else 16 if batch >= 32 and batch % 16 == 0 else 8
    hidden = round_up(units, LANES)
    # With room for a block, or a vector, that starts at their last value.
    width, sums = round_up(units + features + BLOCK_ROWS, LANES), round_up(4 * units, LANES) + LANES
    # Rows lie an odd number of vectors apart, which spreads them over the cache's sets.
    record, stride = (width + sums + hidden) | LANES, (sums + hidden) | LANES
    return Sizes(round_up(batch, rows), rows, time, features, units, hidden, direct, width, record, stride)


def _in_panels(matrices: np.ndarray) -> np.ndarray:
    """Members × depth × columns as members × panels × depth × PANEL, flat, so that a product reads it in order."""
    count, depth, columns = matrices.shape
    whole, rest = divmod(columns, PANEL)
    panels = aligned(count, whole + (rest > 0), depth, PANEL)
    panels[:, :whole] = matrices[..., : whole * PANEL].reshape(count, depth, whole, PANEL).swapaxes(1, 2)
    if rest:
        panels[:, -1, :, :rest], panels[:, -1, :, rest:] = matrices[..., -rest:], 0
    return panels.reshape(-1)


class _Layer(torch.autograd.Function):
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
        (count, real_batch, time, features), units = x.shape, w_hidden.shape[2]
        sizes = _sizes(real_batch, time, features, units, direct=4 * units - w_hidden.shape[1])
        batch, rows, hidden = sizes.batch, sizes.rows, sizes.hidden
        jobs = _jobs(tuple(members), batch // rows)

        matrix = np.zeros((count, 4 * units, sizes.width), np.float32)  # a row for each sum, and the columns of z
        matrix[:, sizes.direct :, :units] = w_hidden.detach().numpy()
        matrix[..., units : units + features] = w_input.detach().numpy()
        matrix[..., units + features] = bias.detach().numpy()

        h, c = _padded(h0, count, batch, hidden), _padded(c0, count, batch, hidden)
        steps = aligned(count, batch, time if every_step else 0, hidden)
        if len(members) < count:
            steps[np.setdiff1d(np.arange(count), members)] = 0
        recorded = count * batch * (time + 1) if keep else len(jobs) * rows
        memory = _Records(recorded * sizes.record)
        factors = _NOTHING if mask is None else _viewed(mask, count, batch, hidden)
        halved = matrix * (_GRU_SCALES if sizes.direct else _LSTM_SCALES).repeat(units, axis=0)
        inputs = (_viewed(x, count, batch, time, features), factors, _in_panels(halved.swapaxes(1, 2)))
        flat = [array.reshape(-1) for array in (h, c, steps)]
        run_jobs(cpu_loops.forward, jobs, tuple(sizes), keep, *inputs, *flat, *memory.arrays)

        ctx.set_materialize_grads(False)
        ctx.kept = (sizes, jobs, list(members), matrix, factors, memory, real_batch) if keep else None
        outputs = (torch.from_numpy(array[:, :real_batch, ..., :units]) for array in (steps, h, c))
        return next(outputs), next(outputs), next(outputs)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        sizes, jobs, members, matrix, factors, memory, real_batch = ctx.kept
        ctx.kept = None  # hands the records back now, not when the graph is dropped
        batch, _, time, features, units, hidden, direct, width, _, stride = sizes
        count, needs_x = len(matrix), ctx.needs_input_grad[0]
        used = units + features * needs_x
        columns, panels = round_up(used, LANES), math.ceil(4 * units / PANEL)

        d_steps = _NOTHING if grads[0] is None else _viewed(grads[0], count, batch, time, hidden)
        d_h, d_cell = (torch.empty(0, 0, 0) if grad is None else grad for grad in grads[1:])
        d_z, d_c = _padded(d_h, count, batch, columns), _padded(d_cell, count, batch, hidden)
        d_x = np.zeros((count, batch, time, features * needs_x), np.float32)
        scratch = _Records(len(jobs) * panels * width * PANEL, len(jobs) * GRADIENT_ROWS * stride)
        shares, d_sums = scratch.arrays
        shares.fill(0)
        d_sums.fill(0)
        inputs = (factors, _in_panels(matrix[..., :used]), memory.arrays[0], d_steps)
        flat = [array.reshape(-1) for array in (d_z, d_c, d_x)]
        run_jobs(cpu_loops.backward, jobs, tuple(sizes), columns, *inputs, *flat, shares, d_sums)

        d_matrix = np.zeros((count, panels, PANEL, width), np.float32)
        d_matrix[members] = shares.reshape(len(members), -1, panels, width, PANEL).sum(axis=1).swapaxes(2, 3)
        d_weights = d_matrix.reshape(count, -1, width)[:, : 4 * units]
        found = (
            d_weights[..., units : units + features].copy(),
            d_weights[:, direct:, :units].copy(),
            d_weights[..., units + features].copy(),
            d_z[:, :real_batch, :units],
            d_c[:, :real_batch, :units],
        )
        return torch.from_numpy(d_x[:, :real_batch]) if needs_x else None, *map(torch.from_numpy, found), *[None] * 4
