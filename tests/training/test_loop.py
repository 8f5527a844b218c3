from dataclasses import replace
from itertools import count, islice

import numpy as np
import pytest
import torch

from lobtui.errors import LobtuiError, Stopped
from lobtui.events.types import Step
from lobtui.models import networks
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training import feed, progress, step
from lobtui.training.backends import REFERENCE
from lobtui.training.learner import Learner
from lobtui.training.optimiser import Optimiser
from lobtui.training.progress import Callbacks
from tests.training.toy import toy_task

LSTM = kinds.Lstm(hidden=12, layers=2)


def learner(settings=LSTM, members=1, callbacks=None, **train):
    return Learner(settings, Train(**{"device": "cpu", "max_steps": 40} | train), members, callbacks)


def close(left, right, tolerance):
    return all(np.allclose(left[name], right[name], atol=tolerance, rtol=0) for name in left)


@pytest.mark.parametrize(
    ("settings", "members", "mode"), [(LSTM, 1, "stream"), (LSTM, 1, "window"), (kinds.Gru(hidden=12), 2, "stateful")]
)
def test_both_paths_train_alike_and_read_each_others_weights(settings, members, mode):
    fast, plain = (learner(settings, members, path=path, mode=mode, optimiser="sgd") for path in ("fused", "plain"))
    task = toy_task()
    weights = fast.fit(task)
    assert close(weights, plain.fit(task), 1e-4) and (fast.facts.path, plain.facts.path) == ("fused", "plain")
    assert np.allclose(*(each.predict(weights, task.inputs, task.validation) for each in (fast, plain)), atol=1e-5)


@pytest.mark.parametrize("optimiser", ["adam", "sgd", "rmsprop"])
def test_the_optimiser_is_torchs(optimiser):
    ours, theirs = (networks.build(kinds.Mlp(), networks.Shape(2, 10, 3), [0]) for _ in range(2))
    groups = [{"params": [p], "weight_decay": 0.1 * ("bias" not in name)} for name, p in theirs.named_parameters()]
    kind, options = {
        "adam": (torch.optim.Adam, {}),
        "sgd": (torch.optim.SGD, {"momentum": 0.9}),
        "rmsprop": (torch.optim.RMSprop, {"alpha": 0.9, "eps": 1e-7}),
    }[optimiser]
    reference = kind(groups, 0.01, **options)
    own = Optimiser(ours, Train(optimiser=optimiser, l2=0.1), REFERENCE)
    own.set_rate(0.01)
    for _ in range(3):
        for parameter in theirs.parameters():
            parameter.grad = torch.randn_like(parameter)
        own.update([parameter.grad.clone() for parameter in theirs.parameters()])
        reference.step()
    assert close(ours.state_dict(), theirs.state_dict(), 1e-6)


@pytest.mark.parametrize("settings", [LSTM, kinds.Mlp()])
def test_a_member_of_a_population_trains_as_it_would_alone(settings):
    task, train = toy_task(), {"patience": 1, "max_steps": 300, "optimiser": "sgd", "rate": 0.1, "validate_every": 5}
    together, steps = learner(settings, 3, **train).fit(task), set()
    for seed in range(3):
        alone = learner(settings, **train)
        assert close(
            {k: v[0] for k, v in alone.fit(replace(task, seed=seed)).items()},
            {k: v[seed] for k, v in together.items()},
            2e-3,
        )
        steps.add(alone.facts.steps)
    assert len(steps) > 1  # they did stop at different times


def test_the_best_weights_are_kept():
    task, reports = toy_task(rows=200), []
    model = learner(
        kinds.Mlp(class_weights=False), callbacks=Callbacks(report=reports.append), max_steps=900, patience=3
    )
    outputs = model.predict(model.fit(task), task.inputs, task.validation)[0]
    losses = [report.validation_loss for report in reports if isinstance(report, Step) and report.validation_loss]
    assert np.argmin(losses) == len(losses) - 4
    assert -np.log(outputs[np.arange(len(outputs)), task.y[task.validation]]).mean() == pytest.approx(min(losses), 1e-4)


@pytest.mark.parametrize("settings", [LSTM, kinds.Lstm(hidden=8, batch_norm=True), kinds.Gru(hidden=8)])
@pytest.mark.parametrize("budget", [2**27, 12_000])
@pytest.mark.usefixtures("stop_asked_each_step")
def test_a_resumed_fit_ends_with_the_same_weights(settings, budget, tmp_path, monkeypatch):
    monkeypatch.setattr(feed, "CPU_BUDGET_BYTES", budget)
    task, calls = toy_task(), count(1)
    callbacks = Callbacks(should_stop=lambda: next(calls) == 23, checkpoint=tmp_path / "checkpoint")
    with pytest.raises(Stopped):
        learner(settings, 2, callbacks, mode="window").fit(task)
    resumed = learner(settings, 2, callbacks, mode="window").fit(task)
    assert next(calls) == 41
    assert close(resumed, learner(settings, 2, mode="window").fit(task), 0)


def test_data_over_the_budget_streams_through_in_shards(monkeypatch):
    task, model = toy_task(), learner()
    weights = model.fit(task)
    whole = model.predict(weights, task.inputs, task.validation)
    monkeypatch.setattr(feed, "CPU_BUDGET_BYTES", 3600)
    assert np.allclose(model.predict(weights, task.inputs, task.validation), whole, atol=1e-6)

    numbered = replace(task, inputs=replace(task.inputs, x=np.arange(1500, dtype=np.float32).repeat(4).reshape(-1, 4)))
    batches, seen = feed.Feed(numbered, [0], 1, 1, torch.device("cpu")), []
    for _ in islice(batches.steps(0), batches.steps_per_epoch):
        windows, targets, _ = batches.current()
        seen.append(int(windows[0, 0, -1, 0]))
        assert windows[0, 0, :, 0].tolist() == list(range(seen[-1] - 19, seen[-1] + 1)) and targets == task.y[seen[-1]]
    assert sorted(seen) == task.train.tolist()


def test_only_training_rows_teach():
    task = toy_task()
    task = replace(task, train=task.train[::3])
    others = np.setdiff1d(np.arange(task.validation[0]), task.train)
    spoiled = task.y.copy()
    spoiled[others] = 0
    assert close(learner().fit(task), learner().fit(replace(task, y=spoiled)), 0)


def test_divergence_and_lack_of_memory_say_what_to_lower(monkeypatch):
    with pytest.raises(LobtuiError, match=r"diverged.*Lower train\.rate"):
        learner(kinds.Mlp(), optimiser="sgd", rate=1e6).fit(toy_task())

    def exhausted(self):
        raise torch.OutOfMemoryError("CUDA out of memory")

    monkeypatch.setattr(step.Stepper, "__call__", exhausted)
    with pytest.raises(LobtuiError, match=r"Lower train\.batch, seeds"):
        learner(path="fused").fit(toy_task())


def test_a_stop_is_asked_about_by_the_clock_and_not_at_each_step(monkeypatch):
    asked = count()
    monkeypatch.setattr(progress, "STOP_POLL_SECONDS", 3600)
    learner(callbacks=Callbacks(should_stop=lambda: next(asked) < 0)).fit(toy_task())
    assert next(asked) == 0
