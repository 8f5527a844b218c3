"""lobtui's training step on random data, as the benchmarks time it."""

from collections.abc import Callable

import numpy as np

from lobtui.models.base import Inputs, Task
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training.paths import Path
from lobtui.training.recipe import Recipe
from lobtui.training.step import Part, Stepper, captured


def random_task(features: int, rows: int = 6000) -> Task:
    random = np.random.default_rng(0)
    x, y = random.standard_normal((rows, features), np.float32), random.integers(0, 3, rows, np.int8)
    return Task(Inputs(x, np.array([0]), 100, 3, True, {}), y, np.arange(99, rows), np.arange(99, 200), 0)


def stepper(task: Task, batch: int, hidden: int, path: Path, members: int = 1) -> Callable[[], None]:
    part = Part(
        Recipe(
            kinds.Lstm(hidden=hidden), Train(optimiser="sgd", mode="window", batch=batch), members, task.inputs, path
        ),
        task,
    )
    part.optimiser.set_rate(1e-4)
    batches = part.steps(0)
    next(batches)
    step = captured(Stepper([part]), []) if path.graphed else Stepper([part])
    return lambda: (next(batches), step())
