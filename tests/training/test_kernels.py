import copy
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from lobtui.models.networks import Shape, seeded
from lobtui.models.networks.gru import Gru
from lobtui.models.networks.recurrence import plain
from lobtui.study import networks as kinds
from lobtui.training.kernels import cpu
from lobtui.training.kernels.cpu import fused
from tests.training.reference import worst_error

# members, batch, time, features, hidden
SHAPES = [(1, 16, 100, 2, 64), (3, 5, 7, 3, 10), (2, 33, 9, 40, 70), (1, 160, 11, 17, 100), (1, 1, 1, 1, 1)]


@pytest.mark.parametrize("every_step", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("recurrence", [fused, plain])
def test_outputs_and_gradients_match_float64(recurrence, shape, every_step):
    assert worst_error(recurrence, shape, every_step) < 1e-5


@pytest.mark.parametrize("recurrence", [fused, plain])
def test_stopped_members_are_skipped(recurrence):
    assert worst_error(recurrence, (4, 9, 5, 3, 20), True, members=[1, 3]) < 1e-5


@pytest.mark.parametrize("every_step", [True, False])
@pytest.mark.parametrize("shape", SHAPES[1:])
@pytest.mark.parametrize("recurrence", [fused, plain])
def test_recurrent_dropout_matches_float64(recurrence, shape, every_step):
    assert worst_error(recurrence, shape, every_step, dropout=True) < 1e-5


def gru_error(shape, every_step):
    """Two layers from a carried state, against `nn.GRU` in float64."""
    _, batch, time, features, hidden = shape
    settings = kinds.Gru(hidden=hidden, layers=2, dense=0, skip=True)
    ours = seeded(0, lambda: Gru(settings, Shape(features, time, 3)))
    exact, ours.kernel = copy.deepcopy(ours).double(), cpu.fused_gru
    x, start = seeded(1, lambda: (3 * torch.randn(batch, time, features), torch.randn(batch, 2, hidden)))

    def measured(network, dtype):
        leaf, carried = x.to(dtype, copy=True).requires_grad_(), start.to(dtype, copy=True)
        outputs = network(leaf, every_step, carried)
        return [outputs, carried, *torch.autograd.grad(outputs.sin().sum(), [leaf, *network.parameters()])]

    pairs = zip(measured(ours, torch.float32), measured(exact, torch.float64), strict=True)
    return torch.stack([(a - b).abs().max() / b.abs().max() for a, b in pairs]).max().item()


@pytest.mark.parametrize("every_step", [True, False])
@pytest.mark.parametrize("shape", SHAPES)
def test_a_gru_matches_float64(shape, every_step):
    assert gru_error(shape, every_step) < 1e-5


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("hidden", [2, 7, 9, 13, 25, 31])
def test_what_memory_held_before_reaches_no_result(monkeypatch, hidden):
    monkeypatch.setattr(cpu, "_spare", [])
    monkeypatch.setattr(cpu, "aligned", lambda *shape: np.full(shape, np.nan, np.float32))
    shape = (1, 3, 18, hidden % 5 + 1, hidden)
    assert worst_error(fused, shape, True, dropout=True) < 1e-5 and gru_error(shape, True) < 1e-5


def test_gates_are_accurate_until_they_saturate_and_pass_on_a_nan():
    x = torch.cat([torch.linspace(-40, 40, 3997), torch.tensor([1e30, -1e30, torch.nan])])
    weights, state = (torch.ones(1, 4, 1), torch.zeros(1, 4, 1), torch.zeros(1, 4)), (torch.zeros(1, len(x), 1),) * 2
    _, (_, cell) = fused(x.view(1, -1, 1, 1), *weights, state, False, [0])
    exact = x.double().sigmoid() * x.double().tanh()
    assert torch.allclose(cell.flatten().double(), exact, rtol=0, atol=1e-6, equal_nan=True)


def test_carried_state_continues_a_sequence():
    torch.manual_seed(0)
    x, weights = torch.randn(1, 3, 12, 2), [torch.randn(1, 40, 2), torch.randn(1, 40, 10), torch.randn(1, 40)]
    start = (torch.zeros(1, 3, 10),) * 2
    with torch.no_grad():
        first, state = fused(x[:, :, :5], *weights, start, True, [0])
        pieces = torch.cat([first, fused(x[:, :, 5:], *weights, state, True, [0])[0]], dim=2)
        assert torch.equal(pieces, fused(x, *weights, start, True, [0])[0])


def test_narrower_vectors_give_the_same_answers(tmp_path):
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CPU_FEATURES": "", "NUMBA_CACHE_DIR": str(tmp_path)}
    code = (
        "from lobtui.training.kernels.cpu import fused; from tests.training.reference import worst_error;"
        f"from tests.training.test_kernels import gru_error; shapes = {SHAPES[1:3]};"
        "errors = [(worst_error(fused, s, e, dropout=e), gru_error(s, e)) for s in shapes for e in (True, False)];"
        "import numpy; print(numpy.max(errors))"
    )
    root = Path(__file__).parents[2]
    assert float(subprocess.check_output([sys.executable, "-c", code], cwd=root, env=os.environ | generic)) < 1e-5
