import numpy as np
import pytest
import torch

from lobtui.dataset.scaling import Scaler
from lobtui.models.one_step import OneStep
from lobtui.training.backends import REFERENCE
from lobtui.training.kernels.lstm_step import LstmStepper
from lobtui.training.stepping import StateStepper
from tests.training.toy import STEPPED, stepped, toy_model


@pytest.mark.parametrize("case", STEPPED)
def test_steps_of_any_size_give_the_scores_of_the_whole_stretch(case):
    model, state, inputs = toy_model(case)
    stepper, rows = model.stepper(state, inputs), np.arange(inputs.window - 1, 90)
    expected = model.score(state, inputs, rows).reshape(-1, len(rows), inputs.outputs)
    for sizes in ([1, 0, 7, 12, 1, 1, 30, 2, 36], [90]):
        found = stepped(stepper, inputs, sizes)
        assert np.isnan(found[:, : rows[0]]).all()
        np.testing.assert_allclose(found[:, rows], expected, atol=1e-5)
        stepper.reset()


@pytest.mark.parametrize("seed", range(8))
def test_the_tuned_lstm_is_the_plain_one(seed):
    pick = np.random.default_rng(seed).choice
    classify, mirrored = seed % 2 == 0, seed % 4 < 2
    text = f"seeds = {pick([1, 3])}\n[models.lstm]\nhidden = {pick([1, 8, 21, 40])}\nlayers = {pick([1, 2, 3])}\n"
    text += f"dense = {pick([0, 5, 70])}\nskip = {pick(['true', 'false'])}"
    model, state, inputs = toy_model(text, classify=classify, mirrored=mirrored, features=pick([3, 31, 64]))
    tuned, plain = (
        model.stepper(state, inputs),
        StateStepper(model.loaded(state, model.spec(inputs), REFERENCE), inputs),
    )
    assert isinstance(tuned, LstmStepper)
    np.testing.assert_allclose(stepped(tuned, inputs, [1, 39, 20]), stepped(plain, inputs, [60]), atol=2e-5)
    with pytest.raises(ValueError, match="features"):
        tuned.step(inputs.x[:1, :2].copy())


def test_a_signal_with_no_value_on_a_step_is_neutral():
    model, state, inputs = toy_model("[models.signal]\nsql = '1'")
    inputs.series["signal"] = np.where(np.arange(len(inputs.x)) == 25, np.nan, 1.0)
    outputs = stepped(model.stepper(state, inputs), inputs, [25, 1])[0]
    assert outputs[25, 0] == outputs[25, 2] and outputs[24, 0] < outputs[24, 2]


@pytest.mark.parametrize("case", STEPPED[:14])
def test_the_torch_step_scales_and_scores_as_the_stepper_does(case):
    model, state, inputs = toy_model(case)
    ones, raw = np.ones(4, np.float32), inputs.x[:45].copy()
    scaler = Scaler(-2 * ones, np.float32([2, 2, np.inf, 3]), ones / 10, ones * 0.9, ones / 2)
    raw[[30, 31, 32], [1, 2, 0]] = np.nan, np.inf, -np.inf
    module = OneStep(model.core(state, inputs), inputs, scaler, np.full(inputs.outputs, 2.0), "abcd", [])
    with torch.no_grad():
        outputs = module.through(torch.from_numpy(raw))[0]
    np.testing.assert_allclose(outputs / 2, model.stepper(state, inputs).step(scaler(raw)).mean(axis=0), atol=1e-5)
