"""Any torch network as a `Model`. Its weights are the same arrays on every path and device."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
import torch

from lobtui import memory
from lobtui.errors import InputError, LobtuiError
from lobtui.models import networks
from lobtui.models.base import Inputs, Model, State, Task
from lobtui.models.one_step import Core
from lobtui.models.stepping import Stepper
from lobtui.study import footprint
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training import autotune, loop, stepping
from lobtui.training.autotune.workload import NetworkWorkload
from lobtui.training.backends import REFERENCE, Backend
from lobtui.training.devices import CPU
from lobtui.training.loop import Fit
from lobtui.training.progress import Callbacks
from lobtui.training.spec import NetworkSpec

# A population takes no more tasks once its step has so many rows, or its data fills so many of the feed's budgets.
FULL_STEP_ROWS, FULL_STEP_ROWS_ON_CUDA = 2**19, 2**21
FULL_BUDGETS = 3


class Learner(Model[kinds.Network]):
    def __init__(
        self, settings: kinds.Network, train: Train, members: int = 1, callbacks: Callbacks | None = None
    ) -> None:
        super().__init__(settings)
        self._train, self._members, self.callbacks = train, members, callbacks or Callbacks()

    def fit(self, task: Task) -> State:
        [(_, outcome)] = fit_each([self], [task])
        if isinstance(outcome, LobtuiError):
            raise outcome
        return outcome

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        spec = self.spec(inputs)
        workload = NetworkWorkload(spec, self._train.batch_of(self.settings), self._members)
        steps = len(rows) / (workload.batch * spec.scored) / 3  # a forward pass is a third of a step
        backend = autotune.for_scoring(workload, self._train, steps, self.facts, self.callbacks)
        with backend.active(self.callbacks.name):
            return spec.predict(self.loaded(state, spec, backend).to(backend.device), backend.device, inputs, rows)

    def stepper(self, state: State, inputs: Inputs) -> Stepper:
        spec = self.spec(inputs)
        return stepping.for_network(spec, self.loaded(state, spec, REFERENCE), inputs)

    def core(self, state: State, inputs: Inputs) -> Core:
        spec = self.spec(inputs)
        rows = 0 if spec.scores_with_state else self.settings.reach or spec.shape.window
        stride = spec.scored if spec.scores_stretches else 1
        return Core(self.loaded(state, spec, REFERENCE), self._members, rows, stride)

    def loaded(self, state: State, spec: NetworkSpec, backend: Backend) -> networks.Population:
        """The network with its stored weights, on the CPU."""
        network = spec.network(0, backend)
        for member in range(self._members):
            for name, weights in network.member(member).items():
                if name not in state or state[name].shape != (self._members, *weights.shape):
                    raise InputError(f"The stored weights of {self.callbacks.name} do not fit its network, at {name}.")
                weights.copy_(torch.tensor(state[name][member]))
        return network

    def spec(self, inputs: Inputs) -> NetworkSpec:
        return NetworkSpec.of(self.settings, self._train, self._members, inputs)

    def trains_on_gpu(self, task: Task, copies: int) -> bool:
        return _choose([self.spec(task.inputs)] * copies, [task] * copies, self.callbacks, 1).device != CPU


def fit_each(
    learners: Sequence[Learner], tasks: Sequence[Task], repeats: float = 1
) -> Iterator[tuple[int, State | LobtuiError]]:
    """Fit each learner on its task, as populations where they are alike, and yield each one's index as it ends.

    With it come the weights, or the error that ended that fit alone. Only a stop ends them all. `repeats` says that
    this is a small share of a longer job, such as a sweep.
    """
    specs = [learner.spec(task.inputs) for learner, task in zip(learners, tasks, strict=True)]
    alike: dict[object, list[int]] = defaultdict(list)
    for index, spec in enumerate(specs):
        alike[spec.batch_key(tasks[index])].append(index)
    for waiting in alike.values():
        callbacks = learners[waiting[0]].callbacks
        backend = _choose([specs[i] for i in waiting], [tasks[i] for i in waiting], callbacks, repeats)
        with backend.active(callbacks.name):
            while waiting:
                fits: dict[Fit, int] = {}
                room: float = memory.share()
                while waiting and not _full(list(fits)):
                    index = waiting[0]
                    room -= _checked_bytes(specs[index], tasks[index], backend, learners[index].callbacks.name)
                    if fits and room < 0:
                        break
                    waiting.pop(0)
                    fits[Fit(specs[index], tasks[index], backend, learners[index].callbacks)] = index
                for fit, outcome in loop.train(list(fits)):
                    learners[fits[fit]].facts = fit.facts()
                    yield fits[fit], outcome


def _choose(specs: list[NetworkSpec], tasks: list[Task], callbacks: Callbacks, repeats: float) -> Backend:
    """One backend for tasks that are alike, timed on a population of the size that they will form."""
    first, batch = specs[0], specs[0].batch(tasks[0])
    members = first.members
    if networks.batched(first.settings):
        room = FULL_STEP_ROWS_ON_CUDA // (batch * first.shape.window)
        members = max(members, min(sum(spec.members for spec in specs), room))
    member_steps = sum(
        spec.members * spec.max_steps(max(len(task.train) // (batch * spec.scored), 1))
        for spec, task in zip(specs, tasks, strict=True)
    )
    workload = NetworkWorkload(first, batch, members)
    return autotune.for_training(workload, first.train, member_steps / members, callbacks, repeats)


def _checked_bytes(spec: NetworkSpec, task: Task, backend: Backend, name: str) -> float:
    """What a fit takes of the machine's own memory. Only now is it known whether a GPU holds its batches."""
    sizes = footprint.Sizes(spec.shape.features, spec.shape.outputs, len(task.train))
    shares = footprint.of_network(spec.settings, spec.members, spec.batch(task), spec.shape.window, sizes)
    return footprint.require(name.partition(",")[0], shares, on_gpu=backend.device.type == "cuda")


def _full(fits: list[Fit]) -> bool:
    if not fits:
        return False
    groups = [fit.group for fit in fits]
    if not networks.batched(groups[0].spec.settings):  # it gains nothing by company, and may use torch's generator
        return True
    rows = sum(group.spec.members * group.feed.batch * group.spec.shape.window for group in groups)
    most_rows = FULL_STEP_ROWS_ON_CUDA if groups[0].backend.device.type == "cuda" else FULL_STEP_ROWS
    return rows >= most_rows or sum(group.feed.budget_share for group in groups) >= FULL_BUDGETS
