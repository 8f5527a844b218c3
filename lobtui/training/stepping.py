"""A network's `Stepper`: the plain paths, and the choice of a tuned one."""

from functools import partial

import numpy as np
import torch

from lobtui import resources
from lobtui.models.base import Inputs, with_image, with_mirror
from lobtui.models.networks import Population
from lobtui.models.stepping import HistoryStepper, Series, Stepper
from lobtui.training.devices import CPU
from lobtui.training.spec import NetworkSpec


def for_network(spec: NetworkSpec, network: Population, inputs: Inputs) -> Stepper:
    """`network` holds its weights, on the CPU."""
    if not spec.scores_with_state:
        score = partial(with_mirror, partial(spec.predict, network, CPU))
        return HistoryStepper(score, inputs, members=spec.members, stride=spec.scored)
    if spec.settings.tuned_stepper and spec.train.path != "plain":
        return resources.load(spec.settings.tuned_stepper)(network, inputs)
    return StateStepper(network, inputs)


class StateStepper(Stepper):
    """Carries a network's state from sample to sample. With a mirror, the image has a state of its own."""

    def __init__(self, network: Population, inputs: Inputs) -> None:
        self._network, self._mirror = network.eval(), inputs.mirror
        self._window, self._outputs, self._classify = inputs.window, inputs.outputs, inputs.classify
        self.reset()

    def reset(self) -> None:
        self._carried, self._seen = self._network.initial_state(2 if self._mirror else 1), 0

    @torch.no_grad()
    def step(self, x: np.ndarray, series: Series | None = None) -> np.ndarray:
        members = len(self._carried)
        if not len(x):
            return np.empty((members, 0, self._outputs), np.float32)
        sides = torch.from_numpy(np.stack([x, self._mirror(x)] if self._mirror else [x]))
        found = self._network(sides.expand(members, -1, -1, -1), True, carried=self._carried)
        found = (found.softmax(-1) if self._classify else found).numpy()
        outputs = with_image(found[:, 0], found[:, 1], self._classify) if self._mirror else found[:, 0]
        outputs[:, : max(self._window - 1 - self._seen, 0)] = np.nan
        self._seen += len(x)
        return outputs
