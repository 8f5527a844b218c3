"""The LSTM's tuned `Stepper`: one compiled call takes every member, and its mirror image, through the new samples.

Every layer, recurrent or dense, is one product of a row `z` = [state, input, 1] with a matrix that is packed in
panels of four vectors. A sample and its image are two rows of that product, so the weights are read once.
"""

import numpy as np
import torch
from numba import njit
from torch.nn import functional

from lobtui.models.base import Inputs
from lobtui.models.networks.lstm import LEAK, Lstm
from lobtui.models.stepping import Series, Stepper
from lobtui.training.kernels.cpu import aligned, round_up
from lobtui.training.kernels.simd import LANES, flushed, load, product, store, tanh

PANEL = 4 * LANES
_one_row, _two_rows = product(1, 4, accumulate=False), product(2, 4, accumulate=False)
_inner = njit(cache=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
# Each argument of a compiled call costs time, so the integers share one array. The mirror's partners follow these.
SEEN, WINDOW, FEATURES, SIDES, LAYERS, HIDDEN, DENSE, SKIP, CLASSIFY, WIDTH, PARTNERS = range(11)


class LstmStepper(Stepper):
    def __init__(self, network: Lstm, inputs: Inputs) -> None:
        settings, mirror, features = network.settings, inputs.mirror, inputs.x.shape[1]
        self._members, self._outputs = len(network.training_members), inputs.outputs
        hidden, sides = round_up(settings.hidden, LANES), 2 if mirror else 1
        longest_z = max(hidden, settings.dense) + features + LANES
        width = round_up(max(4 * hidden, longest_z, inputs.outputs), PANEL)
        sizes = [0, inputs.window, features, sides, settings.layers, hidden, settings.dense, settings.skip]
        self._sizes = np.array([*sizes, inputs.classify, width, *(mirror.partners if mirror else ())], np.int64)
        packed = [_packed(network, member, hidden) for member in range(self._members)]
        self._weights = aligned(sum(map(len, packed)) + features)
        self._weights[:] = np.concatenate([*packed, mirror.signs if mirror else np.ones(features)])
        # Two rows each of the sample, of z and of the product. Then every member's, layer's and side's state.
        self._memory = aligned(6 * width + self._members * settings.layers * sides * 2 * hidden)
        self.reset()

    def reset(self) -> None:
        self._memory[:], self._sizes[SEEN] = 0, 0

    def step(self, x: np.ndarray, series: Series | None = None) -> np.ndarray:
        outputs = np.empty((self._members, len(x), self._outputs), np.float32)
        _step(x, self._sizes, self._weights, self._memory, outputs)
        return outputs


def _packed(network: Lstm, member: int, hidden: int) -> np.ndarray:
    """A member's matrices in the order that they are used. `hidden` is the units, padded to whole vectors."""
    weights, settings, matrices = network.member(member), network.settings, []

    def padded(tensor: torch.Tensor, axis: int, size: int) -> torch.Tensor:
        return functional.pad(tensor.movedim(axis, -1), (0, size - tensor.shape[axis])).movedim(-1, axis)

    for layer in range(1, settings.layers + 1):
        w_hidden, w_input, bias = (weights[f"lstm{layer}_{part}"] for part in ("hidden", "input", "bias"))
        w_input = w_input if layer == 1 else padded(w_input, 1, hidden)
        gates = torch.cat([padded(w_hidden, 1, hidden), w_input, bias[:, None]], 1).unflatten(0, (4, -1))
        matrices.append(padded(gates, 1, hidden).unflatten(1, (-1, LANES)).permute(1, 3, 0, 2))
    for name in ("dense", "output") if settings.dense else ("output",):
        weight = weights[f"{name}_weight"]
        weight = weight if name == "output" and settings.dense else padded(weight, 1, hidden)
        skip = [weights[f"skip_{name}"]] if settings.skip else []
        matrix = torch.cat([weight, *skip, weights[f"{name}_bias"][:, None]], 1)
        matrices.append(padded(matrix, 0, round_up(len(matrix), PANEL)).unflatten(0, (-1, PANEL)).mT)
    return torch.cat([matrix.flatten() for matrix in matrices]).numpy()


@_inner
def _copy(memory: np.ndarray, source: int, target: int, count: int) -> None:
    """Whole vectors at a time, so it may write past `count`."""
    for j in range(0, count, LANES):
        store(memory, target + j, load(memory, source + j))


@_inner
def _layer(
    memory: np.ndarray,
    first: tuple[int, int, int],
    second: tuple[int, int, int],
    sizes: np.ndarray,
    weights: np.ndarray,
    at: int,
    columns: int,
) -> int:
    """Multiply [first, second, 1] by the matrix at `at`, and return where it ends.

    Each part is where it starts in `memory`, how far on its image lies, and its length.
    """
    width, depth = sizes[WIDTH], first[2] + second[2] + 1
    z, result = 2 * width, 4 * width
    for side in range(sizes[SIDES]):
        _copy(memory, first[0] + side * first[1], z + side * width, first[2])
        _copy(memory, second[0] + side * second[1], z + side * width + first[2], second[2])
        memory[z + side * width + depth - 1] = 1
    for j in range(0, columns, PANEL):
        if sizes[SIDES] == 1:
            _one_row(depth, memory, z, width, 1, weights, at, PANEL, memory, result + j, width)
        else:
            _two_rows(depth, memory, z, width, 1, weights, at, PANEL, memory, result + j, width)
        at += depth * PANEL
    return at


@_inner
def _advance(memory: np.ndarray, gates: int, state: int, hidden: int) -> None:
    """From the gates' sums to the next hidden state, and the cell that follows it."""
    for j in range(0, hidden, LANES):
        at = gates + 4 * j
        i = tanh(load(memory, at) * 0.5) * 0.5 + 0.5
        f = tanh(load(memory, at + LANES) * 0.5) * 0.5 + 0.5
        o = tanh(load(memory, at + 3 * LANES) * 0.5) * 0.5 + 0.5
        cell = flushed(f * load(memory, state + hidden + j) + i * tanh(load(memory, at + 2 * LANES)))
        store(memory, state + hidden + j, cell)
        store(memory, state + j, o * tanh(cell))


@_inner
def _softmax(values: np.ndarray) -> None:
    most, total = values[0], 0.0
    for value in values:
        most = max(most, value)
    for k in range(len(values)):
        values[k] = np.exp(values[k] - most)
        total += values[k]
    for k in range(len(values)):
        values[k] /= total


@_inner
def _finish(memory: np.ndarray, sizes: np.ndarray, outputs: np.ndarray) -> None:
    """One member's outputs from its last layer's, averaged with their image."""
    count, width = len(outputs), sizes[WIDTH]
    own, image = memory[4 * width : 4 * width + count], memory[5 * width : 5 * width + count]
    for side in range(sizes[SIDES] if sizes[CLASSIFY] else 0):
        _softmax(image if side else own)
    for k in range(count):
        if sizes[SEEN] < sizes[WINDOW]:
            outputs[k] = np.nan
        elif sizes[SIDES] == 1:
            outputs[k] = own[k]
        else:
            outputs[k] = (own[k] + (image[count - 1 - k] if sizes[CLASSIFY] else -image[k])) / 2


@njit(cache=True, error_model="numpy", no_cfunc_wrapper=True)
def _step(x: np.ndarray, sizes: np.ndarray, weights: np.ndarray, memory: np.ndarray, outputs: np.ndarray) -> None:
    features, sides, hidden, dense, width = sizes[FEATURES], sizes[SIDES], sizes[HIDDEN], sizes[DENSE], sizes[WIDTH]
    if x.shape[1] != features:
        raise ValueError("The rows do not have the features that the network was fitted on.")
    signs, result, newest = len(weights) - features, 4 * width, (0, width, features if sizes[SKIP] else 0)
    for row in range(len(x)):
        for k in range(features):
            memory[k] = x[row, k]
        for k in range(features if sides == 2 else 0):
            memory[width + k] = memory[sizes[PARTNERS + k]] * weights[signs + k]
        sizes[SEEN] += 1
        at, state = 0, 6 * width
        for member in range(len(outputs)):
            below = (0, width, features)
            for _ in range(sizes[LAYERS]):
                own = (state, 2 * hidden, hidden)
                at = _layer(memory, own, below, sizes, weights, at, 4 * hidden)
                for side in range(sides):
                    _advance(memory, result + side * width, state + side * 2 * hidden, hidden)
                below, state = own, state + sides * 2 * hidden
            if dense:
                at = _layer(memory, below, newest, sizes, weights, at, dense)
                for side in range(sides):
                    for k in range(result + side * width, result + side * width + dense):
                        memory[k] = max(memory[k], LEAK * memory[k])
                below = (result, width, dense)
            at = _layer(memory, below, newest, sizes, weights, at, outputs.shape[2])
            _finish(memory, sizes, outputs[member, row])
