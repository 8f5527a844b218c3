"""The loops of the fused CPU LSTM. A job takes tiles of sequences through all of time, so its state stays in cache.

Every array is flat float32, and `hidden` is padded to whole vectors. Per tile and time step there are three records:

- `z`, a row of [h, x, 1] per sequence, so that one product gives all four gates with their bias;
- `gates`, the activated gates i, f, g, o, side by side for each vector of hidden units (a panel);
- `cells`, the cell state.

Unless `mask` is empty, the h in `z` is multiplied by it, which is dropout on the recurrent connections.
"""

import numpy as np
from numba import njit

from lobtui.training.kernels.simd import BLOCK_ROWS, LANES, flushed, load, product, store, tanh

PANEL = 4 * LANES
NARROW_ROWS = 8  # a tile's rows are a multiple of this
GRADIENT_ROWS = 64  # rows of gate gradients that are gathered for one product with z
_wide, _wide_add = product(BLOCK_ROWS, 4, accumulate=False), product(BLOCK_ROWS, 4, accumulate=True)
_narrow = product(NARROW_ROWS, 1, accumulate=False)
_compiled = njit(nogil=True, cache=True, error_model="numpy", no_cfunc_wrapper=True)

# A job is (member, first tile, last tile, its own number). Sizes are batch (padded), time, features, hidden, the width
# of z, and the rows in a tile.
Sizes = tuple[int, int, int, int, int, int]


@_compiled
def forward(
    jobs: np.ndarray,
    sizes: Sizes,
    keep: bool,
    x: np.ndarray,
    mask: np.ndarray,
    weights: np.ndarray,
    h: np.ndarray,
    c: np.ndarray,
    steps: np.ndarray,
    z: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
) -> None:
    """Advances `h` and `c` in place, and fills `steps` unless it is empty. Without `keep`, records are reused."""
    batch, time, features, hidden, width, rows = sizes
    depth, slots = hidden + features + 1, time + 1 if keep else 2
    for job in range(len(jobs)):
        member = jobs[job, 0]
        for tile in range(jobs[job, 1], jobs[job, 2]):
            first = member * batch + tile * rows
            record = (first if keep else jobs[job, 3] * rows) * slots
            for r in range(rows):
                for j in range(0, hidden, LANES):
                    store(z, (record + r) * width + j, load(h, (first + r) * hidden + j))
                    store(cells, (record + r) * hidden + j, load(c, (first + r) * hidden + j))
            for t in range(time):
                now, then = record + t % slots * rows, record + (t + 1) % slots * rows
                for r in range(rows):
                    for k in range(features):
                        z[(now + r) * width + hidden + k] = x[((first + r) * time + t) * features + k]
                    z[(now + r) * width + depth - 1] = 1
                    for j in range(0, hidden if len(mask) else 0, LANES):
                        at = (now + r) * width + j
                        store(z, at, load(z, at) * load(mask, (first + r) * hidden + j))
                for j in range(0, hidden, LANES):
                    panel = (member * hidden + j) * 4 * width
                    for r in range(now, now + rows, BLOCK_ROWS):
                        _wide(
                            depth,
                            z,
                            r * width,
                            width,
                            1,
                            weights,
                            panel,
                            PANEL,
                            gates,
                            (r * hidden + j) * 4,
                            hidden * 4,
                        )
                for r in range(rows):
                    for j in range(0, hidden, LANES):
                        at = ((now + r) * hidden + j) * 4
                        i = tanh(load(gates, at) * 0.5) * 0.5 + 0.5
                        f = tanh(load(gates, at + LANES) * 0.5) * 0.5 + 0.5
                        g = tanh(load(gates, at + 2 * LANES))
                        o = tanh(load(gates, at + 3 * LANES) * 0.5) * 0.5 + 0.5
                        store(gates, at, i)
                        store(gates, at + LANES, f)
                        store(gates, at + 2 * LANES, g)
                        store(gates, at + 3 * LANES, o)
                        store(cells, (then + r) * hidden + j, f * load(cells, (now + r) * hidden + j) + i * g)
                # A second pass, since a chain through two tanh would leave the processor waiting.
                for r in range(rows):
                    for j in range(0, hidden, LANES):
                        cell = load(cells, (then + r) * hidden + j)
                        output = load(gates, ((now + r) * hidden + j) * 4 + 3 * LANES) * tanh(cell)
                        store(z, (then + r) * width + j, output)
                        if len(steps):
                            store(steps, ((first + r) * time + t) * hidden + j, output)
                        if t == time - 1:
                            store(h, (first + r) * hidden + j, output)
                            store(c, (first + r) * hidden + j, cell)


@_compiled
def backward(
    jobs: np.ndarray,
    sizes: Sizes,
    columns: int,
    mask: np.ndarray,
    transposed: np.ndarray,
    z: np.ndarray,
    gates: np.ndarray,
    cells: np.ndarray,
    d_steps: np.ndarray,
    d_z: np.ndarray,
    d_c: np.ndarray,
    d_x: np.ndarray,
    d_weights: np.ndarray,
    d_gates: np.ndarray,
) -> None:
    """Takes `d_z` (`columns` wide: dh, then dx) and `d_c` from the last step to the first, in place."""
    batch, time, features, hidden, width, rows = sizes
    span, stride = GRADIENT_ROWS // rows, 4 * hidden + LANES  # the extra vector keeps rows out of one cache set
    panels = -(-columns // PANEL)
    for job in range(len(jobs)):
        member, scratch = jobs[job, 0], jobs[job, 3] * GRADIENT_ROWS
        for tile in range(jobs[job, 1], jobs[job, 2]):
            first = member * batch + tile * rows
            for t in range(time - 1, -1, -1):
                now, slot = first * (time + 1) + t * rows, scratch + t % span * rows
                for r in range(rows):
                    for j in range(0, hidden, LANES):
                        at, to = ((now + r) * hidden + j) * 4, (slot + r) * stride + 4 * j
                        i, f = load(gates, at), load(gates, at + LANES)
                        g, o = load(gates, at + 2 * LANES), load(gates, at + 3 * LANES)
                        squashed = tanh(load(cells, (now + rows + r) * hidden + j))
                        dh = flushed(load(d_z, (first + r) * columns + j))
                        if len(d_steps):
                            dh = dh + load(d_steps, ((first + r) * time + t) * hidden + j)
                        dc = load(d_c, (first + r) * hidden + j) + dh * o * (1.0 - squashed * squashed)
                        store(d_gates, to, dc * g * i * (1.0 - i))
                        store(d_gates, to + LANES, dc * load(cells, (now + r) * hidden + j) * f * (1.0 - f))
                        store(d_gates, to + 2 * LANES, dc * i * (1.0 - g * g))
                        store(d_gates, to + 3 * LANES, dh * squashed * o * (1.0 - o))
                        store(d_c, (first + r) * hidden + j, flushed(dc * f))
                j = 0
                while j < columns:
                    panel = (member * panels + j // PANEL) * 4 * hidden * PANEL + j % PANEL
                    whole = j + PANEL <= columns
                    for r in range(0, rows, BLOCK_ROWS if whole else NARROW_ROWS):
                        at, to = (slot + r) * stride, (first + r) * columns + j
                        if whole:
                            _wide(4 * hidden, d_gates, at, stride, 1, transposed, panel, PANEL, d_z, to, columns)
                        else:
                            _narrow(4 * hidden, d_gates, at, stride, 1, transposed, panel, PANEL, d_z, to, columns)
                    j += PANEL if whole else LANES
                for r in range(rows if len(mask) else 0):
                    for j in range(0, hidden, LANES):
                        at = (first + r) * columns + j
                        store(d_z, at, load(d_z, at) * load(mask, (first + r) * hidden + j))
                for r in range(rows if len(d_x) else 0):
                    for k in range(features):
                        d_x[((first + r) * time + t) * features + k] = d_z[(first + r) * columns + hidden + k]
                if t % span == 0:
                    count = min(span, time - t) * rows
                    for j in range(0, hidden, LANES):
                        at, panel = scratch * stride + 4 * j, (jobs[job, 3] * hidden + j) * 4 * width
                        for k in range(0, width, BLOCK_ROWS):
                            to = panel + k * PANEL
                            _wide_add(count, z, now * width + k, 1, width, d_gates, at, stride, d_weights, to, PANEL)


def compile_now() -> None:
    """Fill numba's cache, by running no jobs."""
    jobs, sizes, empty = np.empty((0, 4), np.int64), (8, 1, 1, LANES, LANES + 4, 8), np.empty(0, np.float32)
    forward(jobs, sizes, True, *[empty] * 9)
    backward(jobs, sizes, LANES, *[empty] * 11)
