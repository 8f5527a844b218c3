"""The parts of the default recipe: the mirror, the short way, the cycle, and scoring with a carried state."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from lobtui.metrics import scores
from lobtui.models import networks
from lobtui.models.linear import Logistic
from lobtui.study import models
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training.learner import Learner
from lobtui.training.loop import one_cycle
from tests.training.toy import toy_task

RECIPE = {"optimiser": "adamw", "l2": 0.5, "schedule": "one_cycle", "max_steps": 30, "rate": 0.03, "device": "cpu"}


def learner(settings, **changes):
    return Learner(settings, Train(**RECIPE | changes))


@pytest.mark.parametrize("model", [learner(kinds.Lstm(hidden=8, skip=True)), Logistic(models.Logistic())])
def test_a_mirrored_model_learns_falls_from_rises_alone(model):
    task = toy_task(mirrored=True)
    rises = replace(task, train=task.train[task.y[task.train] > 0])
    predicted = model.predict(model.fit(rises), task.inputs, task.validation).reshape(-1, 3).argmax(axis=1)
    assert np.mean(predicted[task.y[task.validation] == 0] == 0) > 0.7


def test_a_mirrored_forecast_of_returns_is_opposite_for_the_image():
    task, model = toy_task(classify=False, mirrored=True), learner(kinds.Lstm(hidden=8, skip=True))
    state, image = model.fit(task), replace(task.inputs, x=task.inputs.mirror(task.inputs.x))
    forecasts = model.score(state, task.inputs, task.validation)[0]
    assert np.allclose(forecasts, -model.score(state, image, task.validation)[0], atol=1e-6)
    assert scores.regression(task.y[task.validation], forecasts).r2 > 0.8


def test_the_fused_path_trains_the_recipe_as_the_plain_one_does():
    task, settings = toy_task(mirrored=True), kinds.Lstm(hidden=8, skip=True, dropout=0.2)
    plain, fused = (learner(settings, path=path, max_steps=8).fit(task) for path in ("plain", "fused"))
    assert all(np.allclose(plain[name], fused[name], atol=1e-3) for name in plain) and plain["skip_output"].any()


@pytest.mark.parametrize("settings", [kind(hidden=8, layers=2, skip=True) for kind in (kinds.Lstm, kinds.Gru)])
@pytest.mark.parametrize("mode", ["stream", "stateful"])
def test_scores_are_those_of_one_pass_through_the_whole_stretch(settings, mode):
    task, model = toy_task(rows=5000), learner(settings, mode=mode, max_steps=3)
    state, rows = model.fit(task), np.array([30, 4095, 4096, 4999])
    spec = model.spec(task.inputs)
    network = networks.build(settings, spec.shape, [0]).eval()
    with torch.no_grad():
        for name, weights in network.member(0).items():
            weights.copy_(torch.tensor(state[name][0]))
        expected = network(torch.tensor(task.inputs.x)[None, None], True)[:, 0, rows].softmax(-1)
    assert np.allclose(model.score(state, task.inputs, rows), expected, atol=1e-4)


def test_a_stream_network_with_no_state_reads_each_rows_own_window():
    task, model = toy_task(), learner(kinds.Transformer(head_size=4), max_steps=3)
    state, later = model.fit(task), replace(task.inputs, x=task.inputs.x[7:])
    assert np.allclose(
        *(model.score(state, *each) for each in [(task.inputs, task.validation), (later, task.validation - 7)]),
        atol=1e-6,
    )


def test_one_cycle_climbs_for_a_tenth_and_falls_to_nearly_nothing():
    assert [one_cycle(done, 20) for done in (0, 1, 2, 19)] == pytest.approx([0.5, 1, 18 / 19, 1 / 19])
    assert one_cycle(0, 1) == 1
