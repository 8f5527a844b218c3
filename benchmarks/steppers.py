"""lobtui's training step on random data, as the benchmarks time it."""

from collections.abc import Callable

import numpy as np
import torch

from lobtui import resources
from lobtui.models import networks
from lobtui.models.base import Inputs, Task
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training.feed import Feed
from lobtui.training.paths import Path
from lobtui.training.step import Objective, Optimiser, Stepper, captured


def random_task(features: int, rows: int = 6000) -> Task:
    random = np.random.default_rng(0)
    x, y = random.standard_normal((rows, features), np.float32), random.integers(0, 3, rows, np.int8)
    return Task(Inputs(x, np.array([0]), 100, 3, True, {}), y, np.arange(99, rows), np.arange(99, 200), 0)


def stepper(task: Task, batch: int, hidden: int, path: Path, members: int = 1) -> Callable[[], None]:
    settings, train = kinds.Lstm(hidden=hidden), Train(optimiser="sgd")
    shape = networks.Shape(task.inputs.x.shape[1], 100, 3)
    network = networks.build(settings, shape, range(members)).to(path.device)
    network.recurrence = resources.load(path.recurrence)
    feed, optimiser = Feed(task, range(members), batch, 1, path.device), Optimiser(network, train, path.device)
    optimiser.set_rate(1e-4)
    batches, totals = feed.steps(0), torch.zeros(3, members, device=path.device)
    next(batches)
    step = Stepper(network, feed, Objective(task, settings, path.device), optimiser, settings, totals)
    step = captured(step, []) if path.graphed else step
    return lambda: (next(batches), step())
