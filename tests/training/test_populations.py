from dataclasses import replace
from itertools import count, islice

import numpy as np
import pytest
import torch

from lobtui.errors import LobtuiError, Stopped
from lobtui.models import networks
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training import feed, step
from lobtui.training.backends import REFERENCE
from lobtui.training.learner import Learner, fit_each
from lobtui.training.progress import Callbacks
from tests.training.toy import toy_task

DROPPING, RATES = kinds.Lstm(hidden=9, dropout=0.2), kinds.Lstm(hidden=10, layers=2, dense=0)
CASES = [
    (DROPPING, "stream"),
    (kinds.Lstm(hidden=5, batch_norm=True), "window"),
    (RATES, "stateful"),
    (kinds.Mlp(widths=[31, 10, 5], dropout=0.5, lags=3, batch=33), "window"),
]
CPU = torch.device("cpu")


@pytest.fixture(autouse=True)
def one_thread():
    """On a busy machine torch's threads wait for each other far longer than these small steps take."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def unlike(settings, mode, classify=True, callbacks=None):
    """Four fits of one shape that differ in all else."""
    learners, tasks = [], []
    for i in range(4):
        task, optimiser = toy_task(classify, seed=i), ("adam", "rmsprop", "sgd")[i % 3]
        inputs = replace(task.inputs, x=task.inputs.x * (1 + i))
        tasks.append(replace(task, inputs=inputs, train=task.train[40 * i :], validation=task.validation[: 99 + i]))
        train = Train(device="cpu", mode=mode, batch=7, max_steps=30 - 6 * i, optimiser=optimiser, l2=i / 1e3)
        own = settings.model_copy(update={"rate": 0.01 * (1 + i), "class_weights": i < 2, "loss_scale": 1 + i})
        learners.append(Learner(own, train, 1 + i % 2, callbacks and callbacks[i]))
    return learners, tasks


def same(left, right):
    return left.keys() == right.keys() and all(np.array_equal(left[name], right[name]) for name in left)


@pytest.mark.parametrize("classify", [True, False])
@pytest.mark.parametrize(("settings", "mode"), CASES)
def test_tasks_share_their_steps_and_end_exactly_as_alone(settings, mode, classify, monkeypatch):
    learners, tasks = unlike(settings, mode, classify)
    alone = [learner.fit(task) for learner, task in zip(learners, tasks, strict=True)]
    steps, take = count(), step.Stepper.__call__
    monkeypatch.setattr(step.Stepper, "__call__", lambda self: (next(steps), take(self)))
    together = dict(fit_each(learners, tasks))
    assert next(steps) == 30 and [learner.facts.steps for learner in learners] == [30, 24, 18, 12]
    assert all(same(together[i], alone[i]) for i in range(4))


@pytest.mark.parametrize(("settings", "mode"), CASES)
@pytest.mark.usefixtures("stop_asked_each_step")
def test_a_stopped_population_resumes_to_the_same_weights(settings, mode, tmp_path):
    calls = count(1)
    callbacks = [Callbacks(should_stop=lambda: next(calls) == 30, checkpoint=tmp_path / str(i)) for i in range(4)]
    with pytest.raises(Stopped):
        list(fit_each(*unlike(settings, mode, callbacks=callbacks)))
    (tmp_path / "1").unlink()  # so that they go on from different steps
    resumed, whole = (
        dict(fit_each(*unlike(settings, mode, callbacks=callbacks))),
        dict(fit_each(*unlike(settings, mode))),
    )
    assert all(same(resumed[i], whole[i]) for i in range(4))


def test_a_fit_that_diverges_ends_alone():
    learners = [Learner(kinds.Mlp(rate=rate), Train(optimiser="sgd", max_steps=30)) for rate in (1e6, 0.01)]
    outcomes = dict(fit_each(learners, [toy_task()] * 2))
    assert isinstance(outcomes[0], LobtuiError) and same(outcomes[1], learners[1].fit(toy_task()))


class Lazy:
    def __init__(self, array):
        self._array, self.shape, self.dtype, self.read = array, array.shape, array.dtype, 0

    def __getitem__(self, rows):
        self.read += len(self._array[rows])
        return self._array[rows].copy()

    at = __getitem__


def test_only_the_rows_that_a_task_touches_are_read():
    task = toy_task(rows=30_000)
    train, validation = (np.concatenate([np.arange(s, s + 100) for s in range(a, 30_000, 5000)]) for a in (19, 1000))
    lazy = replace(task, inputs=replace(task.inputs, x=Lazy(task.inputs.x)), y=Lazy(task.y))
    model = Learner(kinds.Mlp(lags=3), Train(max_steps=20))
    states = [model.fit(replace(each, train=train, validation=validation)) for each in (lazy, task)]
    assert same(*states) and lazy.inputs.x.read == 2 * 6 * 102


def test_dropout_acts_in_training_only_and_alike_on_both_paths():
    task, train = toy_task(), {"max_steps": 10, "optimiser": "sgd", "rate": 0.3}
    fused, plain = (Learner(DROPPING, Train(device="cpu", path=path, **train)) for path in ("fused", "plain"))
    without, weights = Learner(kinds.Lstm(hidden=9), Train(device="cpu", **train)), fused.fit(task)
    gaps = [max(abs(weights[name] - other.fit(task)[name]).max() for name in weights) for other in (plain, without)]
    assert gaps[0] < 1e-5 < 1e-3 < gaps[1]
    assert np.array_equal(*(each.predict(weights, task.inputs, task.validation) for each in (fused, without)))
    group = step.MemberGroup(Learner(kinds.Mlp(dropout=0.2), Train(batch=500)).spec(task.inputs), task, REFERENCE)
    first, second = (group.extras["masks"].clone() for _ in islice(group.steps(0), 2))
    assert first.unique().tolist() == [0, 1.25] and first.mean() == pytest.approx(1, abs=0.01)
    assert not torch.equal(first, second)


def test_the_absolute_error_finds_the_median_and_the_squared_the_mean():
    task = toy_task(False)
    skewed = np.where(np.arange(1500)[:, None] % 5, 0, 5).astype(np.float32).repeat(2, axis=1)
    task = replace(task, inputs=replace(task.inputs, x=0 * task.inputs.x), y=skewed)
    for loss, expected in (("mae", 0), ("mse", 1)):
        model = Learner(kinds.Mlp(hidden=4), Train(loss=loss, batch=200, max_steps=150))
        assert model.predict(model.fit(task), task.inputs, task.validation).mean() == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("batch", [1, 5, 64])
def test_stateful_rows_continue_and_never_cross_a_start(batch):
    task, starts = toy_task(False), np.array([0, 333, 400])
    train = np.setdiff1d(task.train, [*(starts[:, None] + np.arange(19)).flat, *range(600, 700)])
    numbers = np.arange(1, 1501, dtype=np.float32)[:, None]
    task = replace(task, inputs=replace(task.inputs, x=numbers, starts=starts), train=train)
    batches, taught, last, carries = feed.StatefulFeed(task, [0], batch, 20, CPU), [], None, 0
    for _ in islice(batches.steps(0), batches.steps_per_epoch):
        windows, _, counts = batches.current()
        rows = windows[0, :, :, 0].long() - 1
        taught += rows[counts[0] > 0].tolist()
        assert not np.isin(rows[:, 1:], starts).any()
        for lane in np.flatnonzero(rows[:, 0] >= 0):
            follows = last is not None and last[lane] + 1 == rows[lane, 0] and int(rows[lane, 0]) not in starts
            assert bool(batches.continues[lane]) == follows
            carries += follows
        last = rows[:, -1]
    assert sorted(taught) == train.tolist() and carries >= 30


def test_a_stateful_network_remembers_past_its_window_and_is_scored_as_one_sequence():
    x = np.random.default_rng(0).standard_normal((3000, 1), np.float32)
    y = np.convolve(x[:, 0], 0.4 * 0.92 ** np.arange(80))[:3000, None].astype(np.float32)
    task = toy_task(False, rows=3000, window=5)
    inputs = replace(task.inputs, x=x, outputs=1, starts=np.array([0, 2500]))
    task = replace(task, inputs=inputs, y=y, validation=np.r_[2000:2500, 2504:3000])
    errors = {}
    for mode in ("stream", "stateful"):
        scoring = "stretches" if mode == "stream" else "continuous"  # so that the first sees only its window
        model = Learner(RATES, Train(device="cpu", mode=mode, scoring=scoring, max_steps=200, validate_every=50))
        weights = model.fit(task)
        outputs = model.predict(weights, inputs, task.validation)[0]
        errors[mode] = np.abs(outputs - task.y[task.validation]).mean()
    assert errors["stateful"] < 0.6 * errors["stream"] and model.facts.parameters == 1331

    peer, own = torch.nn.LSTM(1, 10, 2), {name: torch.tensor(array[0]) for name, array in weights.items()}
    names = {"weight_ih": "input", "weight_hh": "hidden", "bias_ih": "bias"}
    layers = {f"{theirs}_l{i}": own[f"lstm{i + 1}_{ours}"] for theirs, ours in names.items() for i in range(2)}
    peer.load_state_dict(layers | {f"bias_hh_l{i}": torch.zeros(40) for i in range(2)})
    whole = torch.cat([peer(part)[0] for part in torch.tensor(x).split(2500)]).detach()
    assert np.allclose((whole @ own["output_weight"].T + own["output_bias"])[task.validation], outputs, atol=1e-4)


def test_a_dense_network_keeps_the_names_and_first_weights_of_a_sequential():
    ours = networks.build(kinds.Mlp(widths=[7, 5], lags=2), networks.Shape(3, 9, 2), [4])
    sizes, relu = ((6, 7), (7, 5), (5, 2)), torch.nn.ReLU()
    layers = networks.seeded(4, lambda: [layer for size in sizes for layer in (torch.nn.Linear(*size), relu)])
    peer, x = torch.nn.Sequential(*layers[:-1]), torch.randn(1, 8, 9, 3)
    assert list(ours.member(0)) == [f"dense.{name}" for name in peer.state_dict()]
    assert torch.allclose(ours(x, False)[0], peer(x[0, :, -2:].flatten(1)), atol=1e-6)
