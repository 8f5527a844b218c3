"""Any torch network as a `Model`. Its weights are the same arrays on every path and device."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from lobtui.errors import InputError, LobtuiError
from lobtui.models.base import Inputs, Model, State, Task
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training import loop, paths
from lobtui.training.loop import Fit, Watch
from lobtui.training.recipe import Recipe

# A population takes no more tasks once its step has so many rows, or its data fills so many of the feed's budgets.
FULL_STEP_ROWS = {"cpu": 2**19, "cuda": 2**21, "mps": 2**19}
FULL_BUDGETS = 3


class Learner(Model[kinds.Network]):
    def __init__(self, settings: kinds.Network, train: Train, members: int = 1, watch: Watch | None = None) -> None:
        super().__init__(settings)
        self._train, self._members, self.watch = train, members, watch or Watch()
        self._device = paths.device(train.device)
        self.facts: dict[str, object] = {}  # of the last fit

    def fit(self, task: Task) -> State:
        [(_, outcome)] = fit_each([self], [task])
        if isinstance(outcome, LobtuiError):
            raise outcome
        return outcome

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        recipe = self.recipe(inputs)
        with recipe.path.active(self.watch.name):
            network = recipe.network(0)
            for member in range(self._members):
                for name, weights in network.member(member).items():
                    if name not in state or state[name].shape != (self._members, *weights.shape):
                        raise InputError(f"The stored weights of {self.watch.name} do not fit its network, at {name}.")
                    weights.copy_(torch.tensor(state[name][member]))
            outputs = recipe.scorer(rows)(network)
            return (outputs.softmax(-1) if inputs.classify else outputs).cpu().numpy()

    def recipe(self, inputs: Inputs) -> Recipe:
        path = paths.choose(self._train.path, self._device, self.settings, inputs.x.shape[1])
        return Recipe(self.settings, self._train, self._members, inputs, path)


def fit_each(learners: Sequence[Learner], tasks: Sequence[Task]) -> Iterator[tuple[int, State | LobtuiError]]:
    """Fit each learner on its task, as populations where they are alike, and yield each one's index as it ends.

    With it come the weights, or the error that ended that fit alone. Only a stop ends them all.
    """
    recipes = [learner.recipe(task.inputs) for learner, task in zip(learners, tasks, strict=True)]
    alike: dict[object, list[int]] = defaultdict(list)
    for index, recipe in enumerate(recipes):
        alike[recipe.likeness(tasks[index])].append(index)
    for waiting in alike.values():
        with recipes[waiting[0]].path.active(learners[waiting[0]].watch.name):
            while waiting:
                fits: dict[Fit, int] = {}
                while waiting and not _full(list(fits)):
                    index = waiting.pop(0)
                    fits[Fit(recipes[index], tasks[index], learners[index].watch)] = index
                for fit, outcome in loop.train(list(fits)):
                    learners[fits[fit]].facts = fit.facts()
                    yield fits[fit], outcome


def _full(fits: list[Fit]) -> bool:
    parts = [fit.part for fit in fits]
    rows = sum(part.recipe.members * part.feed.batch * part.recipe.inputs.window for part in parts)
    budgets = sum(part.feed.budget_share for part in parts)
    return bool(fits) and (rows >= FULL_STEP_ROWS[parts[0].recipe.path.device.type] or budgets >= FULL_BUDGETS)
