"""What a network's settings, the training settings and the inputs' shape decide together."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lobtui import resources
from lobtui.models import networks
from lobtui.models.base import Inputs, Task
from lobtui.models.networks.lstm import Lstm
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training.feed import Feed, StatefulFeed
from lobtui.training.paths import Path
from lobtui.training.scoring import Scorer, StatefulScorer


@dataclass(frozen=True, eq=False)
class Recipe:
    settings: kinds.Network
    train: Train
    members: int
    given: Inputs
    path: Path

    @cached_property
    def inputs(self) -> Inputs:
        """With no more of the window than the network reads."""
        return replace(self.given, window=getattr(self.settings, "lags", self.given.window))

    @property
    def stateful(self) -> bool:
        return isinstance(self.settings, kinds.Lstm) and self.train.mode == "stateful"

    @cached_property
    def dropout(self) -> float:
        return getattr(self.settings, "dropout", 0)

    @property
    def scored(self) -> int:
        """How many of a window's last steps are scored."""
        window, streams = self.inputs.window, self.settings.recurrent and self.train.mode == "stream"
        return window if self.stateful else window - int(self.train.warmup * window) if streams else 1

    @property
    def shape(self) -> networks.Shape:
        return networks.Shape(self.inputs.x.shape[1], self.inputs.window, self.inputs.outputs)

    def network(self, seed: int) -> networks.Population:
        network = networks.build(self.settings, self.shape, range(seed, seed + self.members)).to(self.path.device)
        if isinstance(network, Lstm):
            network.recurrence = resources.load(self.path.recurrence)
        return network

    def feed(self, task: Task) -> Feed:
        seeds, batch = range(task.seed, task.seed + self.members), self.train.batch_of(self.settings)
        return self._feeding(replace(task, inputs=self.inputs), seeds, batch, self.scored, self.path.device)

    def scorer(self, rows: np.ndarray) -> Scorer | StatefulScorer:
        if self.stateful:
            return StatefulScorer(self.inputs, rows, self.path.device)
        return Scorer(self.inputs, rows, self.scored, self.members, self.path.device)

    def likeness(self, task: Task) -> object:
        """Equal for tasks that can share a step. A `Stack` gains nothing by it, and may use torch's generator."""
        if not networks.batched(self.settings):
            return object()
        batch = self._feeding.batch_for(task, self.train.batch_of(self.settings))
        step = (batch, self.scored, self.stateful, bool(self.dropout), self.inputs.classify, self.train.loss)
        return self.settings.model_dump_json(exclude={"batch", *kinds.UNSHAPING}), self.shape, self.path, step

    @property
    def _feeding(self) -> type[Feed]:
        return StatefulFeed if self.stateful else Feed
