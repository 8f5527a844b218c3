"""lobtui's training step on random data, as the benchmarks time it."""

from collections.abc import Callable

import numpy as np

from lobtui.models.base import Inputs, Task
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training.backends import Backend
from lobtui.training.spec import NetworkSpec
from lobtui.training.step import MemberGroup, step_function


def random_task(features: int, rows: int = 6000) -> Task:
    random = np.random.default_rng(0)
    x, y = random.standard_normal((rows, features), np.float32), random.integers(0, 3, rows, np.int8)
    return Task(Inputs(x, np.array([0]), 100, 3, True, {}), y, np.arange(99, rows), np.arange(99, 200), 0)


def stepper(
    task: Task, batch: int, hidden: int, backend: Backend, members: int = 1, kind: str = "lstm"
) -> Callable[[], None]:
    settings = {"lstm": kinds.Lstm, "gru": kinds.Gru}[kind](hidden=hidden)
    train = Train(optimiser="sgd", mode="window", batch=batch)
    group = MemberGroup(NetworkSpec.of(settings, train, members, task.inputs), task, backend)
    group.optimiser.set_rate(1e-4)
    batches = group.steps(0)
    next(batches)
    step = step_function([group])
    return lambda: (next(batches), step())
