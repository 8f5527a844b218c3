"""One LSTM step on one sample, from Python, against onnxruntime.

Both take a row of scaled features, carry the state, and give three probabilities, on one thread. The peer gets the best
of four set-ups: ONNX's LSTM operator or plain products, each through `run` and through bound buffers.
"""

import logging
import time
import warnings
from collections.abc import Callable, Iterator
from itertools import cycle

import numpy as np
import onnxruntime
import torch
from torch import nn

from lobtui.models.base import Inputs
from lobtui.models.networks.lstm import LEAK
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training.backends import REFERENCE
from lobtui.training.learner import Learner

Step = Callable[[np.ndarray], np.ndarray]
STEPS, ROUNDS, GOAL = 2000, 15, 2


class Peer(nn.Module):
    def __init__(self, settings: kinds.Lstm, weights: dict[str, torch.Tensor], as_operator: bool) -> None:
        super().__init__()
        self.weights, self.layers, self.as_operator = weights, range(1, settings.layers + 1), as_operator

    def forward(self, x: torch.Tensor, *state: torch.Tensor) -> tuple[torch.Tensor, ...]:
        w, after = self.weights, []
        for layer, hidden, cell in zip(self.layers, state[::2], state[1::2], strict=True):
            w_input, w_hidden, bias = (w[f"lstm{layer}_{part}"] for part in ("input", "hidden", "bias"))
            if self.as_operator:
                own = [w_input, w_hidden, bias, torch.zeros_like(bias)]
                _, hidden, cell = torch.lstm(x[None], [hidden, cell], own, True, 1, 0.0, False, False, False)
            else:
                i, f, g, o = (x @ w_input.T + bias + hidden @ w_hidden.T).chunk(4, 1)
                cell = f.sigmoid() * cell + i.sigmoid() * g.tanh()
                hidden = o.sigmoid() * cell.tanh()
            x = hidden[0] if self.as_operator else hidden
            after += [hidden, cell]
        x = nn.functional.leaky_relu(nn.functional.linear(x, w["dense_weight"], w["dense_bias"]), LEAK)
        return nn.functional.linear(x, w["output_weight"], w["output_bias"]).softmax(1), *after


def peer_steps(settings: kinds.Lstm, weights: dict[str, torch.Tensor], features: int) -> Iterator[tuple[str, Step]]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    for as_operator in (True, False):
        shape = (1,) * (1 + as_operator) + (settings.hidden,)
        given = (torch.zeros(1, features), *(torch.zeros(shape) for _ in range(2 * settings.layers)))
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(Peer(settings, weights, as_operator).eval(), given, dynamo=True, verbose=False)
        session = onnxruntime.InferenceSession(program.model_proto.SerializeToString(), options)
        name = "LSTM operator" if as_operator else "products"
        yield f"{name}, run", _through_run(session)
        yield f"{name}, bound", _through_binding(session)


def _through_run(session: onnxruntime.InferenceSession) -> Step:
    names, outputs = [own.name for own in session.get_inputs()], [own.name for own in session.get_outputs()]
    values = [np.zeros(own.shape, np.float32) for own in session.get_inputs()]

    def step(x: np.ndarray) -> np.ndarray:
        values[0] = x
        values[:] = session.run(outputs, dict(zip(names, values, strict=False)))
        return values[0]

    return step


def _through_binding(session: onnxruntime.InferenceSession) -> Step:
    """Two bindings take turns, so that each reads the state that the other wrote."""
    inputs, outputs = session.get_inputs(), session.get_outputs()
    row, result = np.zeros(inputs[0].shape, np.float32), np.zeros(outputs[0].shape, np.float32)
    states = [[np.zeros(own.shape, np.float32) for own in inputs[1:]] for _ in range(2)]
    bindings = [session.io_binding() for _ in range(2)]
    for binding, before, after in zip(bindings, states, states[::-1], strict=True):
        for own, array in zip(inputs, [row, *before], strict=True):
            binding.bind_ortvalue_input(own.name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
        for own, array in zip(outputs, [result, *after], strict=True):
            binding.bind_ortvalue_output(own.name, onnxruntime.OrtValue.ortvalue_from_numpy(array))
    turns = cycle([(binding, states) for binding in bindings])  # the buffers must outlive the bindings

    def step(x: np.ndarray) -> np.ndarray:
        row[:] = x
        session.run_with_iobinding(next(turns)[0])
        return result

    return step


def nanoseconds(step: Step, rows: list[np.ndarray]) -> list[int]:
    taken = []
    for row in rows:
        started = time.perf_counter_ns()
        step(row)
        taken.append(time.perf_counter_ns() - started)
    return taken


def compare(features: int, hidden: int, layers: int) -> None:
    settings, x = kinds.Lstm(hidden=hidden, layers=layers), np.random.default_rng(0).standard_normal((STEPS, features))
    inputs, learner = Inputs(x, np.array([0]), 2, 3, True, {}), Learner(settings, Train())
    network, rows = learner.spec(inputs).network(0, REFERENCE), list(x.astype(np.float32)[:, None])
    ours = learner.stepper({name: own.numpy() for name, own in network.stacked().items()}, inputs).step
    peers = dict(peer_steps(settings, network.member(0), features))
    expected = np.array([ours(row)[0] for row in rows])
    for step in peers.values():
        np.testing.assert_allclose([step(row).copy() for row in rows][1:], expected[1:], atol=1e-5)
    steps = {"lobtui": ours} | peers
    rounds = [[nanoseconds(step, rows) for step in steps.values()] for _ in range(ROUNDS)]
    for title, percent in (("median", 50), ("p99", 99)):
        own_us, *peers_us = np.percentile(rounds, percent, axis=(0, 2)) / 1e3
        best_us, best = min(zip(peers_us, peers, strict=True))
        met = "met" if best_us >= GOAL * own_us else "MISSED"
        print(
            f"{features} features, {layers} × {hidden}, {title:<6}  peer {best_us:6.1f} µs ({best})  lobtui "
            f"{own_us:5.1f} µs {best_us / own_us:5.1f}×  goal {GOAL}×: {met}"
        )


def main() -> None:
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    compare(40, 32, 1)
    compare(128, 96, 2)
