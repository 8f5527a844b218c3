"""One recurrent layer over time: the interfaces of the fused kernels, and the plain LSTM that they must match."""

import warnings
from collections.abc import Sequence
from typing import Protocol

import torch
from torch import Tensor

# On a GPU, cuDNN takes a call for each member, and the loop over time about as many launches as this many calls.
# Scoring keeps cuDNN, since it is not always under a graph.
_STEPWISE_MEMBERS = 8
Carried = tuple[Tensor, Tensor]  # hidden and cell state, members × batch × hidden


class Recurrence(Protocol):
    """One LSTM layer over time: the interface in front of the plain path and the fused kernels.

    `x` is members × batch × time × features. Weights are `nn.LSTM`'s, with members first and one bias. Returns the
    hidden state at every step, or only at the last, and the state to carry on with. `mask`, members × batch × hidden,
    multiplies the hidden state where it feeds the next step.
    """

    def __call__(
        self,
        x: Tensor,
        w_input: Tensor,
        w_hidden: Tensor,
        bias: Tensor,
        state: Carried,
        every_step: bool,
        members: Sequence[int],
        mask: Tensor | None = None,
    ) -> tuple[Tensor, Carried]: ...


class GruLayer(Protocol):
    """One member's GRU layer over time. `x` is batch × time × features, and `weights` are `nn.GRU`'s four.

    Returns the hidden state at every step, or only at the last, and the state to carry on with.
    """

    def __call__(
        self, x: Tensor, weights: Sequence[Tensor], hidden: Tensor, every_step: bool
    ) -> tuple[Tensor, Tensor]: ...


def plain(
    x: Tensor,
    w_input: Tensor,
    w_hidden: Tensor,
    bias: Tensor,
    state: Carried,
    every_step: bool,
    members: Sequence[int],
    mask: Tensor | None = None,
) -> tuple[Tensor, Carried]:
    """PyTorch's own LSTM, which is cuDNN on CUDA."""
    training = torch.is_grad_enabled()
    if mask is not None or (training and not x.is_cpu and len(members) >= _STEPWISE_MEMBERS):
        return _stepwise(x @ w_input[:, None].mT + bias[:, None, None], w_hidden, state, every_step, mask)
    results = {}
    for i in members:
        weights = [w_input[i], w_hidden[i], bias[i], torch.zeros_like(bias[i])]
        sequences = x[i].contiguous()  # MPS gets the gradient of a strided input wrong
        start = [part[i : i + 1].contiguous() for part in state]
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "RNN module weights are not part of single contiguous chunk")
            steps, hidden, cell = torch.lstm(sequences, start, weights, True, 1, 0.0, training, False, True)
        results[i] = (steps if every_step else hidden[0], hidden[0], cell[0])
    idle = [torch.zeros_like(part) for part in results[members[0]]]
    output, hidden, cell = (torch.stack([results.get(i, idle)[k] for i in range(len(x))]) for k in range(3))
    return output, (hidden, cell)


def _stepwise(
    driven: Tensor, w_hidden: Tensor, state: Carried, every_step: bool, mask: Tensor | None
) -> tuple[Tensor, Carried]:
    """All members at once, a step at a time. PyTorch's LSTM takes one member, and cannot drop recurrent connections."""
    hidden, cell = state
    steps, transposed = [], w_hidden.mT
    for now in driven.unbind(2):
        i, f, g, o = torch.baddbmm(now, hidden if mask is None else hidden * mask, transposed).chunk(4, dim=2)
        cell = torch.addcmul(f.sigmoid() * cell, i.sigmoid(), g.tanh())
        hidden = o.sigmoid() * cell.tanh()
        steps.append(hidden)
    return torch.stack(steps, dim=2) if every_step else hidden, (hidden, cell)
