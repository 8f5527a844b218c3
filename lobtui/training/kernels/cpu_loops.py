"""The loops of the fused CPU LSTM and GRU. A job takes tiles of sequences through all of time, in cache.

One product of `z` = [h, x, 1] with the weights gives four sums for each unit. Every array is flat float32, and each
sequence has a record for each step, after one for its first state:

| | Four sums, each `units` long | The cell |
|---|---|---|
| LSTM | The gates i, f, g and o | The cell state |
| GRU | The candidate's parts from x and from h; the reset and update gates | The candidate, before its tanh |

A record is z, the sums and the cell. A gate's sum is replaced by its tanh, and sigmoid(s) = tanh(s / 2) / 2 + 1 / 2, so
the forward weights of those gates are halved. There is no padding between the sums, so a vector may run past the last
unit; what such lanes compute never reaches the others. Each tanh has a short loop of its own, since in a longer one
the processor would wait for its result.

Unless `mask` is empty, the h in an LSTM's `z` is multiplied by it, which is dropout on the recurrent connections.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from lobtui.training.kernels.simd import BLOCK_ROWS, LANES, PANEL, copy, flushed, load, ones, panel_product, store, tanh

GRADIENT_ROWS = 64  # rows of the sums' gradients that are gathered for one product with z
_compiled = njit(nogil=True, cache=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)


class Sizes(NamedTuple):
    batch: int  # padded to whole tiles
    rows: int  # in a tile
    time: int
    features: int
    units: int
    hidden: int  # the units, padded to whole vectors
    direct: int  # how many of the first sums do not read h: none in an LSTM, and one for each unit in a GRU
    width: int  # of z, padded
    record: int  # the length of a record, padded
    stride: int  # the same for a row of the sums' gradients, which ends in room for the cell's tanh


@_compiled
def forward(
    jobs: np.ndarray,
    sizes: tuple[int, ...],
    keep: bool,
    x: np.ndarray,
    mask: np.ndarray,
    weights: np.ndarray,
    h: np.ndarray,
    c: np.ndarray,
    steps: np.ndarray,
    records: np.ndarray,
) -> None:
    """Advances `h` and `c` in place, and fills `steps` unless it is empty. Without `keep`, records are reused.

    A job is (member, first tile, end, its own number).
    """
    batch, rows, time, features, units, hidden, direct, width, record, _ = sizes
    depth, panels, gru = units + features + 1, (4 * units + PANEL - 1) // PANEL, direct > 0
    cell, step = record - hidden, rows * record * keep
    pace = (BLOCK_ROWS * record // (panels * depth) + 1) * keep  # to fetch the next step's records during the product
    for job in range(len(jobs)):
        member = jobs[job, 0]
        for tile in range(jobs[job, 1], jobs[job, 2]):
            first = member * batch + tile * rows
            now = (first * (time + 1) if keep else jobs[job, 3] * rows) * record
            for r in range(rows):
                copy(records, now + r * record + cell, c, (first + r) * hidden, hidden)
            for t in range(time):
                now += step
                for r in range(rows):
                    z, state = now + r * record, (first + r) * hidden
                    for j in range(0, hidden, LANES):
                        fed = load(h, state + j)
                        store(records, z + j, fed * load(mask, state + j) if len(mask) else fed)
                    copy(records, z + units, x, ((first + r) * time + t) * features, features)
                    store(records, z + depth - 1, ones())
                for panel in range(panels):
                    j = panel * PANEL
                    k = units if j + PANEL <= direct else 0
                    shape, left = (rows, 4 * units - j, depth - k), (records, now + k, record, 1)
                    right = (weights, ((member * panels + panel) * width + k) * PANEL, PANEL)
                    ahead = (records, now + step + panel * step // panels, pace)
                    panel_product(shape, left, right, (records, now + width + j, record), False, ahead)
                for r in range(rows):
                    sums = now + r * record + width
                    for at in range(sums + 2 * direct, sums + 4 * units, LANES):
                        store(records, at, tanh(load(records, at)))
                for r in range(rows):
                    for z in range(now + r * record, now + r * record + hidden, LANES):
                        at = z + width
                        if gru:
                            reset = load(records, at + 2 * units) * 0.5 + 0.5
                            total = load(records, at) + reset * load(records, at + units)
                        else:
                            i, f = load(records, at) * 0.5 + 0.5, load(records, at + units) * 0.5 + 0.5
                            total = f * load(records, z + cell - step) + i * load(records, at + 2 * units)
                        store(records, z + cell, total)
                for r in range(rows):
                    for j in range(0, hidden, LANES):
                        z, state = now + r * record + j, (first + r) * hidden + j
                        squashed, gate = tanh(load(records, z + cell)), load(records, z + width + 3 * units) * 0.5 + 0.5
                        output = squashed + gate * (load(h, state) - squashed) if gru else gate * squashed
                        store(h, state, output)
                        if len(steps):
                            store(steps, ((first + r) * time + t) * hidden + j, output)
            for r in range(rows):
                copy(c, (first + r) * hidden, records, now + r * record + cell, hidden)


@_compiled
def backward(
    jobs: np.ndarray,
    sizes: tuple[int, ...],
    columns: int,
    mask: np.ndarray,
    transposed: np.ndarray,
    records: np.ndarray,
    d_steps: np.ndarray,
    d_z: np.ndarray,
    d_c: np.ndarray,
    d_x: np.ndarray,
    d_weights: np.ndarray,
    d_sums: np.ndarray,
) -> None:
    """Takes `d_z` (`columns` wide: dh, then dx) and `d_c` from the last step to the first, in place.

    In a GRU, `d_c` is the part of dh that passes the update gate.
    """
    batch, rows, time, features, units, hidden, direct, width, record, stride = sizes
    depth, panels, gru = units + features + 1, (4 * units + PANEL - 1) // PANEL, direct > 0
    cell, step = record - hidden, rows * record
    span, z_panels = GRADIENT_ROWS // rows, (columns + PANEL - 1) // PANEL
    pace = BLOCK_ROWS * record // (z_panels * (4 * units - direct)) + 1  # as in `forward`, with the product for d_z
    for job in range(len(jobs)):
        member, own = jobs[job, 0], jobs[job, 3]
        for tile in range(jobs[job, 1], jobs[job, 2]):
            first = member * batch + tile * rows
            for t in range(time - 1, -1, -1):
                now = first * (time + 1) * record + (t + 1) * step
                slot = (own * GRADIENT_ROWS + t % span * rows) * stride
                for r in range(rows):
                    for j in range(0, hidden, LANES):
                        squashed = tanh(load(records, now + r * record + cell + j))
                        store(d_sums, slot + (r + 1) * stride - hidden + j, squashed)
                for r in range(rows):
                    # Backwards, so that what runs past one sum's end is then overwritten by the start of the next.
                    for j in range(hidden - LANES, -1, -LANES):
                        z, to, state = now + r * record + j, slot + r * stride + j, (first + r) * hidden + j
                        at, squashed = z + width, load(d_sums, to + stride - hidden)
                        gate, dh = (
                            load(records, at + 3 * units) * 0.5 + 0.5,
                            flushed(load(d_z, (first + r) * columns + j)),
                        )
                        if len(d_steps):
                            dh = dh + load(d_steps, ((first + r) * time + t) * hidden + j)
                        if gru:
                            dh, reset = dh + load(d_c, state), load(records, at + 2 * units) * 0.5 + 0.5
                            dc = dh * ((1.0 - gate) * (1.0 - squashed * squashed))
                            store(d_sums, to, dc)
                            store(d_sums, to + units, dc * reset)
                            store(d_sums, to + 2 * units, dc * (load(records, at + units) * (reset - reset * reset)))
                            d_gate, carried = dh * (load(records, z) - squashed), dh * gate
                        else:
                            i, f = load(records, at) * 0.5 + 0.5, load(records, at + units) * 0.5 + 0.5
                            g = load(records, at + 2 * units)
                            dc = load(d_c, state) + dh * (gate * (1.0 - squashed * squashed))
                            store(d_sums, to, dc * (g * (i - i * i)))
                            store(d_sums, to + units, dc * (load(records, z + cell - step) * (f - f * f)))
                            store(d_sums, to + 2 * units, dc * (i * (1.0 - g * g)))
                            d_gate, carried = dh * squashed, dc * f
                        store(d_sums, to + 3 * units, d_gate * (gate - gate * gate))
                        store(d_c, state, flushed(carried))
                for panel in range(z_panels):
                    j = panel * PANEL
                    k = 0 if len(d_x) and j + PANEL > units else direct
                    shape, left = (rows, columns - j, 4 * units - k), (d_sums, slot + k, stride, 1)
                    right = (transposed, ((member * z_panels + panel) * 4 * units + k) * PANEL, PANEL)
                    ahead = (records, now - step - panel * step // z_panels, -pace)
                    panel_product(shape, left, right, (d_z, first * columns + j, columns), False, ahead)
                for r in range(first, first + rows):
                    if len(d_x):
                        copy(d_x, (r * time + t) * features, d_z, r * columns + units, features)
                    for j in range(0, hidden if len(mask) else 0, LANES):
                        store(d_z, r * columns + j, load(d_z, r * columns + j) * load(mask, r * hidden + j))
                gathered = (span if t + span <= time else time - t) * rows  # `min` would take longer to compile
                for panel in range(0 if t % span else panels):
                    j = panel * PANEL
                    k = units if j + PANEL <= direct else 0
                    shape, left = (depth - k, 4 * units - j, gathered), (records, now + k, 1, record)
                    target = (d_weights, ((own * panels + panel) * width + k) * PANEL, PANEL)
                    panel_product(shape, left, (d_sums, slot + j, stride), target, True, None)


def compile_now() -> None:
    """Fill numba's cache, by running no jobs."""
    jobs, sizes, empty = np.empty((0, 4), np.int64), (4, 4, 1, 1, 1, LANES, 0, LANES, 0, 0), np.empty(0, np.float32)
    forward(jobs, sizes, True, *[empty] * 7)
    backward(jobs, sizes, LANES, *[empty] * 9)
