"""What a network's settings, the training settings and the inputs' shape decide together, on any backend."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import torch

from lobtui.models import networks
from lobtui.models.base import Inputs, Task
from lobtui.models.networks.gru import Gru
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training.backends import Backend
from lobtui.training.feed import Feed, StatefulFeed
from lobtui.training.scoring import Scorer, StatefulScorer


@dataclass(frozen=True, eq=False)
class NetworkSpec:
    settings: kinds.Network
    train: Train
    members: int
    shape: networks.Shape
    classify: bool

    @classmethod
    def of(cls, settings: kinds.Network, train: Train, members: int, inputs: Inputs) -> "NetworkSpec":
        """With no more of the window than the network reads."""
        shape = networks.Shape(inputs.x.shape[1], getattr(settings, "lags", inputs.window), inputs.outputs, inputs.book)
        return cls(settings, train, members, shape, inputs.classify)

    @property
    def stateful(self) -> bool:
        return self.settings.carries_state and self.train.mode == "stateful"

    @cached_property
    def dropout(self) -> float:
        return getattr(self.settings, "dropout", 0)

    @property
    def scored(self) -> int:
        """How many of a window's last steps are scored."""
        if self.stateful:
            return self.shape.window
        if self.settings.recurrent and self.train.mode == "stream":
            reach = self.settings.reach
            return self.shape.window - (reach - 1 if reach else int(self.train.warmup * self.shape.window))
        return 1

    @property
    def scores_with_state(self) -> bool:
        """Whether a prediction carries the state of all earlier rows, in place of reading a window."""
        return self.stateful or (self.settings.carries_state and self.scored > 1 and not self.scores_stretches)

    @property
    def scores_stretches(self) -> bool:
        """Whether a prediction depends on where its row lies in stretches that are laid as in training."""
        return not self.stateful and self.scored > 1 and not self.settings.reach and self.train.scoring == "stretches"

    def network(self, seed: int, backend: Backend) -> networks.Population:
        """On the CPU still, so that weights can be loaded before one copy to the device."""
        network = networks.build(self.settings, self.shape, range(seed, seed + self.members))
        network.recurrence = backend.recurrence
        for module in network.modules():
            if isinstance(module, Gru):
                module.kernel = backend.gru_kernel
        return network

    def batch(self, task: Task) -> int:
        return self._feed_type.batch_for(self._windowed(task), self.train.batch_of(self.settings))

    def feed(self, task: Task, device: torch.device) -> Feed:
        seeds = range(task.seed, task.seed + self.members)
        return self._feed_type(self._windowed(task), seeds, self.batch(task), self.scored, device)

    def scorer(self, inputs: Inputs, rows: np.ndarray, device: torch.device) -> Scorer | StatefulScorer:
        """For predictions, each of which depends only on the rows before it."""
        if self.scores_with_state:
            return StatefulScorer(inputs, rows, device)
        if self.scored == 1 or self.settings.reach or self.scores_stretches:
            return self.loss_scorer(inputs, rows, device)
        return Scorer(inputs, rows, 1, self.members, device)

    def predict(
        self, network: networks.Population, device: torch.device, inputs: Inputs, rows: np.ndarray
    ) -> np.ndarray:
        """Members × rows × class probabilities or scaled returns."""
        outputs = self.scorer(inputs, rows, device)(network)
        return (outputs.softmax(-1) if self.classify else outputs).cpu().numpy()

    def loss_scorer(self, inputs: Inputs, rows: np.ndarray, device: torch.device) -> Scorer | StatefulScorer:
        """For the loss that stops training. It lays the rows out as training does, which is quick."""
        inputs = replace(inputs, window=self.shape.window)
        if self.stateful:
            return StatefulScorer(inputs, rows, device)
        return Scorer(inputs, rows, self.scored, self.members, device)

    def max_steps(self, steps_per_epoch: int) -> int:
        return min(self.train.max_epochs * steps_per_epoch, self.train.max_steps or 2**62)

    def batch_key(self, task: Task) -> object:
        """Equal for tasks that can share a step."""
        step = (self.batch(task), self.scored, self.stateful, bool(self.dropout), self.classify, self.train.loss)
        network = self.settings.model_dump_json(exclude={"batch", *kinds.UNSHAPING})
        return network, self.shape, self.train.device, self.train.path, step

    def _windowed(self, task: Task) -> Task:
        return replace(task, inputs=replace(task.inputs, window=self.shape.window))

    @property
    def _feed_type(self) -> type[Feed]:
        return StatefulFeed if self.stateful else Feed
