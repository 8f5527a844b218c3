"""A fused LSTM for populations on CUDA, in Triton.

One model fills only a few of a GPU's multiprocessors, so the grid is (tiles of the batch) × (members). Each program
holds its member's weights on chip for the whole time loop. Weight gradients are left to one batched product.
"""

from collections.abc import Sequence
from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor

from lobtui.models.networks.lstm import Carried

TILE = 16  # also the least size that tl.dot takes


@triton.jit
def _tanh(x: tl.tensor) -> tl.tensor:
    return 2 * tl.sigmoid(2 * x) - 1


@triton.jit
def _gate_weights(
    weights: tl.tensor, gate: int, hidden: int, inputs: int, unit: tl.tensor, column: tl.tensor
) -> tl.tensor:
    """One gate's block of this member's 4·hidden × inputs matrix, laid out as `unit` and `column` broadcast."""
    start = weights + (tl.program_id(1) * 4 + gate) * hidden * inputs
    return tl.load(start + unit * inputs + column, mask=(unit < hidden) & (column < inputs), other=0.0)


@triton.jit
def _forward(
    x: tl.tensor,
    w_input: tl.tensor,
    w_hidden: tl.tensor,
    bias: tl.tensor,
    factors: tl.tensor,
    hs: tl.tensor,
    cs: tl.tensor,
    gates: tl.tensor,
    batch: int,
    features: int,
    hidden: int,
    TIME: tl.constexpr,
    F: tl.constexpr,
    H: tl.constexpr,
    ROWS: tl.constexpr,
    KEEP: tl.constexpr,
) -> None:
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    sequence = tl.program_id(1).to(tl.int64) * batch + row
    unit, feature = tl.arange(0, H)[None, :], tl.arange(0, F)[None, :]
    unit_down, feature_down = tl.arange(0, H)[:, None], tl.arange(0, F)[:, None]
    inside = (row < batch) & (unit < hidden)
    xi = _gate_weights(w_input, 0, hidden, features, unit, feature_down)
    xf = _gate_weights(w_input, 1, hidden, features, unit, feature_down)
    xg = _gate_weights(w_input, 2, hidden, features, unit, feature_down)
    xo = _gate_weights(w_input, 3, hidden, features, unit, feature_down)
    hi = _gate_weights(w_hidden, 0, hidden, hidden, unit, unit_down)
    hf = _gate_weights(w_hidden, 1, hidden, hidden, unit, unit_down)
    hg = _gate_weights(w_hidden, 2, hidden, hidden, unit, unit_down)
    ho = _gate_weights(w_hidden, 3, hidden, hidden, unit, unit_down)
    biases = bias + tl.program_id(1) * 4 * hidden + unit
    bi = tl.load(biases, mask=unit < hidden, other=0.0)
    bf = tl.load(biases + hidden, mask=unit < hidden, other=0.0)
    bg = tl.load(biases + 2 * hidden, mask=unit < hidden, other=0.0)
    bo = tl.load(biases + 3 * hidden, mask=unit < hidden, other=0.0)
    state = sequence * (TIME + 1) * hidden + unit
    h, c = tl.load(hs + state, mask=inside, other=0.0), tl.load(cs + state, mask=inside, other=0.0)
    factor = tl.load(factors + sequence * hidden + unit, mask=inside, other=0.0)
    for t in range(TIME):
        h *= factor
        step = sequence * TIME + t
        now = tl.load(x + step * features + feature, mask=(row < batch) & (feature < features), other=0.0)
        i = tl.sigmoid(tl.dot(now, xi) + tl.dot(h, hi) + bi)
        f = tl.sigmoid(tl.dot(now, xf) + tl.dot(h, hf) + bf)
        g = _tanh(tl.dot(now, xg) + tl.dot(h, hg) + bg)
        o = tl.sigmoid(tl.dot(now, xo) + tl.dot(h, ho) + bo)
        c = f * c + i * g
        h = o * _tanh(c)
        tl.store(hs + state + (t + 1) * hidden, h, mask=inside)
        tl.store(cs + state + (t + 1) * hidden, c, mask=inside)
        if KEEP:
            at = gates + step * 4 * hidden + unit
            tl.store(at, i, mask=inside)
            tl.store(at + hidden, f, mask=inside)
            tl.store(at + 2 * hidden, g, mask=inside)
            tl.store(at + 3 * hidden, o, mask=inside)


@triton.jit
def _backward(
    w_hidden: tl.tensor,
    factors: tl.tensor,
    cs: tl.tensor,
    gates: tl.tensor,
    d_steps: tl.tensor,
    d_h: tl.tensor,
    d_c: tl.tensor,
    batch: int,
    hidden: int,
    TIME: tl.constexpr,
    H: tl.constexpr,
    ROWS: tl.constexpr,
    EVERY_STEP: tl.constexpr,
) -> None:
    """Overwrites `gates` with their gradients, and takes `d_h` and `d_c` from the last step to the first."""
    row = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None]
    sequence = tl.program_id(1).to(tl.int64) * batch + row
    unit, unit_down = tl.arange(0, H)[None, :], tl.arange(0, H)[:, None]
    inside = (row < batch) & (unit < hidden)
    hi = _gate_weights(w_hidden, 0, hidden, hidden, unit_down, unit)
    hf = _gate_weights(w_hidden, 1, hidden, hidden, unit_down, unit)
    hg = _gate_weights(w_hidden, 2, hidden, hidden, unit_down, unit)
    ho = _gate_weights(w_hidden, 3, hidden, hidden, unit_down, unit)
    last, state = sequence * hidden + unit, sequence * (TIME + 1) * hidden + unit
    dh, dc = tl.load(d_h + last, mask=inside, other=0.0), tl.load(d_c + last, mask=inside, other=0.0)
    c = tl.load(cs + state + TIME * hidden, mask=inside, other=0.0)
    factor = tl.load(factors + last, mask=inside, other=0.0)
    for back in range(TIME):
        t = TIME - 1 - back
        at = gates + (sequence * TIME + t) * 4 * hidden + unit
        i, f = tl.load(at, mask=inside, other=0.0), tl.load(at + hidden, mask=inside, other=0.0)
        g, o = tl.load(at + 2 * hidden, mask=inside, other=0.0), tl.load(at + 3 * hidden, mask=inside, other=0.0)
        if EVERY_STEP:
            dh += tl.load(d_steps + (sequence * TIME + t) * hidden + unit, mask=inside, other=0.0)
        squashed = _tanh(c)
        c = tl.load(cs + state + t * hidden, mask=inside, other=0.0)
        dc += dh * o * (1 - squashed * squashed)
        di, df = dc * g * i * (1 - i), dc * c * f * (1 - f)
        dg, do = dc * i * (1 - g * g), dh * squashed * o * (1 - o)
        dh = (tl.dot(di, hi) + tl.dot(df, hf) + tl.dot(dg, hg) + tl.dot(do, ho)) * factor
        dc *= f
        tl.debug_barrier()  # every thread has read its gates before any overwrites them
        tl.store(at, di, mask=inside)
        tl.store(at + hidden, df, mask=inside)
        tl.store(at + 2 * hidden, dg, mask=inside)
        tl.store(at + 3 * hidden, do, mask=inside)
    tl.store(d_h + last, dh, mask=inside)
    tl.store(d_c + last, dc, mask=inside)


def _block(size: int) -> int:
    return max(TILE, triton.next_power_of_2(size))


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
        keep: bool,
    ) -> tuple[Tensor, Tensor, Tensor]:
        count, batch, time, features = x.shape
        hidden = w_hidden.shape[2]
        x, w_input, w_hidden, bias = (tensor.contiguous() for tensor in (x, w_input, w_hidden, bias))
        hs, cs = (x.new_empty(count, batch, time + 1, hidden) for _ in range(2))
        hs[:, :, 0], cs[:, :, 0] = h0, c0
        factors = x.new_ones(count, batch, hidden) if mask is None else mask.contiguous()
        gates = x.new_empty((count, batch * time, 4 * hidden) if keep else (1,))
        sizes = (batch, features, hidden, time, _block(features), _block(hidden), TILE, keep)
        _forward[triton.cdiv(batch, TILE), count](x, w_input, w_hidden, bias, factors, hs, cs, gates, *sizes)
        ctx.set_materialize_grads(False)
        ctx.kept = (x, w_input, w_hidden, mask, factors, hs, cs, gates)
        return hs[:, :, 1:], hs[:, :, -1].clone(), cs[:, :, -1].clone()

    @staticmethod
    def backward(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        x, w_input, w_hidden, mask, factors, hs, cs, gates = ctx.kept
        ctx.kept = None
        count, batch, time, _ = x.shape
        hidden = w_hidden.shape[2]
        d_h, d_c = (x.new_zeros(count, batch, hidden) for _ in range(2))
        for carried, grad in zip((d_h, d_c), grads[1:], strict=True):
            if grad is not None:
                carried.copy_(grad)
        d_steps = d_h if grads[0] is None else grads[0].contiguous()
        sizes = (batch, hidden, time, _block(hidden), TILE, grads[0] is not None)
        _backward[triton.cdiv(batch, TILE), count](w_hidden, factors, cs, gates, d_steps, d_h, d_c, *sizes)
        d_x = (gates @ w_input).view_as(x) if ctx.needs_input_grad[0] else None
        fed = hs[:, :, :-1] if mask is None else hs[:, :, :-1] * mask[:, :, None]
        return d_x, gates.mT @ x.flatten(1, 2), gates.mT @ fed.flatten(1, 2), gates.sum(1), d_h, d_c, None, None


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
    """Computes every member, since a captured graph cannot change its grid."""
    steps, hidden, cell = _Lstm.apply(x, w_input, w_hidden, bias, *state, mask, torch.is_grad_enabled())
    return steps if every_step else hidden, (hidden, cell)
