"""A workload is a network's training step on made-up data, which any backend can take from the same weights."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from lobtui import plugins
from lobtui.models import networks
from lobtui.models.base import Inputs, Task
from lobtui.study import networks as kinds
from lobtui.training import backends
from lobtui.training.backends import Backend
from lobtui.training.feed import StatefulFeed
from lobtui.training.optimiser import Optimiser
from lobtui.training.spec import NetworkSpec
from lobtui.training.step import MemberGroup, step_function
from lobtui.training.validation import Validator

RATE = 1e-4  # small, so that backends which round differently do not drift apart
_VALIDATION_ROWS = 64
_CPU_FLOP_PER_S, _CPU_STEP_OVERHEAD_S = 2e11, 5e-4  # roughly what two cores do


class Rehearsal(NamedTuple):
    """A workload, set up on one backend."""

    step: Callable[[], None]
    optimiser: Optimiser
    outputs: Callable[[], list[Tensor]]


class Workload(ABC):
    members: int

    @abstractmethod
    def paths(self, device: torch.device) -> list[str]:
        """The paths that can compute it on a device. The first is the one to take when none has been timed."""

    @abstractmethod
    def rehearse(self, backend: Backend, seed: int) -> Rehearsal: ...

    @abstractmethod
    def architecture(self) -> object:
        """As JSON, all that decides which code runs, but for `size`."""

    @abstractmethod
    def size(self) -> tuple[int, int]:
        """The number of members, and the rows that each reads in a step."""

    @abstractmethod
    def step_flop(self) -> float:
        """Roughly the arithmetic in a step."""

    @abstractmethod
    def shrunk(self, share: float) -> Self:
        """With fewer members, and then fewer rows, for about this share of the arithmetic."""

    @abstractmethod
    def miniature(self) -> Self:
        """The same network, with so little data that a step takes a few milliseconds."""

    @property
    def capturable(self) -> bool:
        """Whether a CUDA graph, which runs no Python, is known to do all that a step does."""
        return True

    def cpu_seconds(self, steps: float) -> float:
        """A guess at the time of so many steps. It is the same on every machine, so that runs repeat."""
        return steps * (_CPU_STEP_OVERHEAD_S + self.step_flop() / _CPU_FLOP_PER_S)


@dataclass(frozen=True, eq=False)
class NetworkWorkload(Workload):
    spec: NetworkSpec
    batch: int
    members: int

    def paths(self, device: torch.device) -> list[str]:
        return backends.paths_on(device, self.spec.settings.kernel_width(device.type))

    def rehearse(self, backend: Backend, seed: int) -> Rehearsal:
        settings = self.spec.settings.model_copy(update={"batch": self.batch})
        task = self.random_task(seed)
        group = MemberGroup(replace(self.spec, settings=settings, members=self.members), task, backend)
        validator, batches = Validator(group, task), group.steps(0)
        group.optimiser.set_rate(RATE)
        next(batches)
        take_step = step_function([group])
        if backend.graphed:
            validator.capture()

        def step() -> None:
            take_step()
            next(batches)

        def outputs() -> list[Tensor]:
            validator()
            scores = validator.scorer(group.network)
            group.network.train()
            return [scores, validator.best_loss]

        return Rehearsal(step, group.optimiser, outputs)

    def random_task(self, seed: int) -> Task:
        shape, random = self.spec.shape, np.random.default_rng(seed)
        per_batch_row = StatefulFeed.LEAST_WINDOWS * shape.window if self.spec.stateful else 16
        trained = self.batch * per_batch_row
        rows = np.arange(shape.window, shape.window + trained + _VALIDATION_ROWS)
        x = random.standard_normal((rows[-1] + 1, shape.features), np.float32)
        y = random.standard_normal((len(x), shape.outputs), np.float32)
        inputs = Inputs(x, np.array([0]), shape.window, shape.outputs, self.spec.classify, {})
        return Task(inputs, y.argmax(axis=1) if self.spec.classify else y, rows[:trained], rows[trained:], seed)

    def architecture(self) -> object:
        spec = self.spec
        network = spec.settings.model_dump(exclude={"batch", "reduction", *kinds.UNSHAPING})
        step = [spec.scored > 1, spec.stateful, bool(spec.dropout), spec.classify, spec.train.optimiser]
        return [network, vars(spec.shape), step, "" if self.capturable else plugins.fingerprint()]

    def size(self) -> tuple[int, int]:
        return self.members, self.batch * self.spec.shape.window

    def step_flop(self) -> float:
        """Six operations for each weight and each row that meets it."""
        rows = 1 if isinstance(self.spec.settings, kinds.Mlp) else self.spec.shape.window
        return 6.0 * self._parameters * self.members * self.batch * rows

    @cached_property
    def _parameters(self) -> int:
        return networks.build(self.spec.settings, self.spec.shape, [0]).size()

    def shrunk(self, share: float) -> Self:
        members = max(int(share * self.members), 1)
        return replace(self, members=members, batch=min(max(int(share * self.members * self.batch), 2), self.batch))

    def miniature(self) -> Self:
        return replace(self, batch=4, members=1)

    @property
    def capturable(self) -> bool:
        return not isinstance(self.spec.settings, kinds.Plugin)
