"""What must hold on a GPU, checked on a pretend one."""

import gc
from dataclasses import replace

import numpy as np
import pytest
import torch

from lobtui.models import networks
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training import autotune, graph, progress
from lobtui.training.backends import Backend
from lobtui.training.learner import Learner, fit_each
from lobtui.training.loop import Fit
from lobtui.training.progress import Callbacks
from lobtui.training.step import MemberGroup, step_function
from tests.training import pretend
from tests.training.ppo import markets
from tests.training.toy import toy_task

DROPPING = kinds.Lstm(hidden=8, layers=2, dropout=0.2)
NETWORKS = {
    "lstm": (kinds.Lstm(hidden=8, batch_norm=True), {"mode": "window", "optimiser": "sgd"}),
    "dropout": (DROPPING, {"optimiser": "rmsprop"}),
    "stateful": (kinds.Lstm(hidden=8), {"mode": "stateful"}),
    "mirrored": (kinds.Lstm(hidden=8, skip=True), {"optimiser": "adamw", "l2": 1, "schedule": "one_cycle"}),
    "gru": (kinds.Gru(hidden=8), {}),
    "mlp": (kinds.Mlp(hidden=8, lags=3, dropout=0.5), {"l2": 0.01}),
    "transformer": (kinds.Transformer(head_size=4), {"optimiser": "sgd"}),
    "deeplob": (kinds.DeepLob(channels=2), {"optimiser": "sgd"}),
    "causal_deeplob": (kinds.CausalDeepLob(channels=2, dropout=0.2), {"optimiser": "sgd"}),
    "binctabl": (kinds.BinCtabl(hidden=4, lags=4), {"optimiser": "sgd"}),
    "tlob": (kinds.Tlob(hidden=16, layers=1), {"optimiser": "sgd"}),
}


@pytest.fixture
def gpu(monkeypatch):
    """While it is entered, `train.device = "cuda"` means the pretend GPU."""
    device, choose = pretend.PretendGpu(), autotune.for_training

    def backend(workload, train, *others):
        return Backend(train.path, pretend.DEVICE) if train.device == "cuda" else choose(workload, train, *others)

    monkeypatch.setattr(autotune, "for_training", backend)
    monkeypatch.setattr(autotune, "for_scoring", lambda workload, train, *_: backend(workload, train, 0, Callbacks()))
    monkeypatch.setattr(progress, "REPORT_SECONDS", 3600)
    device.stand_in_for_cuda_graphs(monkeypatch)
    return device


@pytest.fixture
def idle_triton(gpu, monkeypatch):
    """Triton's launches are counted, and compute nothing."""
    runtime = pytest.importorskip("triton.runtime")
    monkeypatch.setattr(runtime.JITFunction, "run", lambda _, *args, **named: gpu.launch(*args, *named.values()))


def group(settings, path, members=1, window=6, features=4, **train):
    task = toy_task(window=window, features=features, mirrored=getattr(settings, "skip", False))
    spec = Learner(settings, Train(**train), members).spec(task.inputs)
    return MemberGroup(spec, task, Backend(path, pretend.DEVICE))


def cost_of_steps(gpu, groups, count=3):
    batches = [each.steps(0) for each in groups]
    list(map(next, batches))
    step = step_function(groups)
    gpu.counts()
    for _ in range(count):
        step()
        list(map(next, batches))
    cost = gpu.counts()
    cost.operations /= count
    return cost


@pytest.mark.parametrize("path", ["plain", "graphed"])
@pytest.mark.parametrize("name", NETWORKS)
def test_every_network_trains_and_scores_as_on_the_cpu(gpu, name, path):
    settings, options = NETWORKS[name]
    task = toy_task(rows=150, window=20 if name.endswith("lob") else 4, mirrored=name == "mirrored")
    options = options | {"max_steps": 8, "validate_every": 4, "batch": 8, "rate_decay": 0.5, "decay_epochs": 1}
    on_cpu = Learner(settings, Train(device="cpu", path="plain", **options), 2)
    on_gpu = Learner(settings, Train(device="cuda", path=path, **options), 2)
    expected = on_cpu.predict(on_cpu.fit(task), task.inputs, task.validation)
    with gpu:
        found = on_gpu.predict(on_gpu.fit(task), task.inputs, task.validation)
    assert gpu.operations > 0 and np.allclose(found, expected, atol=1e-4)


def test_a_graphed_population_ends_as_its_tasks_do_alone_and_is_seldom_captured_again(gpu):
    tasks = [toy_task(rows=150, window=4, seed=seed) for seed in range(8)]
    trains = [Train(path="plain", max_steps=2 + seed, validate_every=3, batch=8) for seed in range(8)]
    learners = [Learner(DROPPING, train.model_copy(update={"device": "cuda", "path": "graphed"})) for train in trains]
    with gpu:
        together = dict(fit_each(learners, tasks))
    for index, task in enumerate(tasks):
        alone = Learner(DROPPING, trains[index].model_copy(update={"device": "cpu"})).fit(task)
        assert all(np.allclose(together[index][name], alone[name], atol=1e-4) for name in alone)
    assert gpu.captures == sum(1 + fits for fits in (8, 4, 2, 1))  # a step, and each fit's validation


@pytest.mark.parametrize("core", ["mlp", "lstm", "dlinear"])
def test_each_ppo_core_trains_as_on_the_cpu(gpu, core):
    problem = markets.drifting(rows=120)
    small = {"core": core, "steps": 64, "environments": 8, "horizon": 4, "hidden": 16, "memory": 4, "epochs": 1}
    expected = problem.agent(2, {"path": "plain"}, **small).fit(problem.task)
    with gpu:
        found = problem.agent(2, {"device": "cuda", "path": "plain"}, **small).fit(problem.task)
    assert gpu.operations > 0 and all(np.allclose(found[name], expected[name], atol=1e-4) for name in expected)


@pytest.mark.parametrize("name", NETWORKS)
def test_no_step_waits_for_the_device_or_copies_from_the_host(gpu, name):
    settings, options = NETWORKS[name]
    with gpu:
        cost = cost_of_steps(gpu, [group(settings, "plain", 2, window=20, batch=4, **options)])
    assert (cost.waits, cost.uploads) == (0, 0)


def test_a_new_epoch_does_not_wait_for_the_device(gpu):
    with gpu:
        cost = cost_of_steps(gpu, [group(kinds.Mlp(lags=2), "plain", batch=900)])
    assert (cost.waits, cost.uploads) == (0, 3)


@pytest.mark.usefixtures("idle_triton")
@pytest.mark.parametrize(
    ("settings", "options", "budget"),
    [
        (kinds.Lstm(), {"mode": "window"}, 75),
        (kinds.Lstm(hidden=25, dense=0, dropout=0.1), {"optimiser": "rmsprop"}, 85),
        (kinds.Lstm(hidden=10, layers=2), {"mode": "stateful", "features": 80}, 110),
    ],
)
def test_a_triton_step_has_few_operations_whatever_its_window_and_members(gpu, monkeypatch, settings, options, budget):
    monkeypatch.setattr(Backend, "graphed", False)
    with gpu:
        costs = [
            cost_of_steps(gpu, [group(settings, "triton", n, t, batch=4, **options)]) for n, t in ((2, 5), (32, 40))
        ]
    assert all(cost.operations <= budget and not cost.waits for cost in costs), costs


def test_many_members_share_their_operations_without_triton(gpu):
    with gpu:
        few, many = (cost_of_steps(gpu, [group(kinds.Lstm(hidden=4), "plain", members)]) for members in (8, 32))
    assert few.operations == many.operations


@pytest.mark.usefixtures("idle_triton")
@pytest.mark.parametrize("path", ["graphed", "triton"])
@pytest.mark.parametrize("tasks", [1, 3])
def test_a_graph_keeps_alive_all_that_it_reads_and_is_one_launch(gpu, path, tasks):
    with gpu:
        groups = [group(DROPPING, path, 2, batch=4) for _ in range(tasks)]
        batches = [each.steps(0) for each in groups]
        list(map(next, batches))
        step = step_function(groups)
        gc.collect()
        gpu.counts()
        step()
    assert gpu.counts().operations == 1


def test_the_pretend_gpu_notices_a_graph_that_outlives_its_tensors(gpu):
    with gpu:
        total, freed = torch.zeros(3, device=pretend.DEVICE), torch.ones(3, device=pretend.DEVICE)
        replay = graph.Graphed(lambda freed=freed: total.add_(freed), [total])._graph.replay
        replay()
        assert total.cpu().tolist() == [1, 1, 1]
        del freed
        with pytest.raises(pretend.Fault, match="freed"):
            replay()
        with pytest.raises(pretend.Fault, match="waits"):
            graph.Graphed(lambda: total.sum().item(), [])


@pytest.mark.parametrize("path", ["plain", "graphed"])
def test_a_validation_waits_once_however_many_members_improve(gpu, path):
    task = toy_task(window=4)
    spec = Learner(kinds.Lstm(hidden=4), Train(validate_every=1), 16).spec(task.inputs)
    with gpu:
        fit = Fit(spec, task, Backend(path, pretend.DEVICE), Callbacks())
        fit.before_step()
        step_function([fit.group])()
        if path == "graphed":
            fit.validator.capture()
        gpu.counts()
        fit.after_step(3600)
        cost = gpu.counts()
        assert fit.validator.best_loss.isfinite().all()
    assert (cost.waits, cost.uploads) == (1, 0) and (path == "plain" or cost.operations <= 4)


def test_scoring_waits_only_for_its_weights_and_its_answer(gpu):
    task, settings = toy_task(rows=600, window=4), kinds.Lstm(hidden=4)
    network = networks.build(settings, networks.Shape(4, 4, 3), range(16))
    state = {name: weights.numpy() for name, weights in network.stacked().items()}
    with gpu:
        Learner(settings, Train(device="cuda", path="plain"), 16).predict(state, task.inputs, task.validation)
    assert gpu.counts().waits == len(state) + 1


def test_a_graphed_fit_resumes_on_the_cpu(gpu, tmp_path, stop_asked_each_step):
    task, asked = toy_task(rows=150, window=4), iter([False] * 4 + [True])
    callbacks = Callbacks(should_stop=lambda: next(asked, False), checkpoint=tmp_path / "checkpoint")
    on_gpu, on_cpu = (
        Train(device=device, path=path, max_steps=9, validate_every=3, batch=8)
        for device, path in (("cuda", "graphed"), ("cpu", "plain"))
    )
    with gpu, pytest.raises(progress.Stopped):
        Learner(DROPPING, on_gpu, 2, callbacks).fit(task)
    steps = []
    resumed = Learner(DROPPING, on_cpu, 2, replace(callbacks, report=steps.append)).fit(task)
    whole = Learner(DROPPING, on_cpu, 2).fit(task)
    assert steps[1].step == 6 and all(np.allclose(resumed[name], whole[name], atol=1e-4) for name in whole)
