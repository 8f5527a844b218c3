"""Any torch network as a `Model`. Its weights are the same arrays on every path and device."""

import numpy as np
import torch

from lobtui import resources
from lobtui.errors import InputError
from lobtui.models import networks
from lobtui.models.base import Inputs, Model, State, Task
from lobtui.models.networks.lstm import Lstm
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training import paths
from lobtui.training.loop import Trainer, Watch
from lobtui.training.scoring import Scorer


class Learner(Model[kinds.Network]):
    def __init__(self, settings: kinds.Network, train: Train, members: int = 1, watch: Watch | None = None) -> None:
        super().__init__(settings)
        self._train, self._members, self._watch = train, members, watch or Watch()
        self._device = paths.device(train.device)
        self.facts: dict[str, object] = {}  # of the last fit

    def fit(self, task: Task) -> State:
        path = self._path(task.inputs)
        with path.active(self._watch.name):
            network = self._network(task.inputs, path, task.seed)
            torch.manual_seed(task.seed)  # for dropout
            trainer = Trainer(network, self.settings, self._train, task, self._scored(task.inputs), path, self._watch)
            state, steps = trainer.run()
        layers = network.layers()
        self.facts = {"steps": steps, "path": path.name, "layers": layers, "parameters": sum(n for _, n in layers)}
        return state

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        path = self._path(inputs)
        with path.active(self._watch.name):
            network = self._network(inputs, path, 0)
            for member in range(self._members):
                for name, weights in network.member(member).items():
                    if name not in state or state[name].shape != (self._members, *weights.shape):
                        raise InputError(f"The stored weights of {self._watch.name} do not fit its network, at {name}.")
                    weights.copy_(torch.tensor(state[name][member]))
            outputs = Scorer(inputs, rows, self._scored(inputs), self._members, self._device)(network)
            return (outputs.softmax(-1) if inputs.classify else outputs).cpu().numpy()

    def _path(self, inputs: Inputs) -> paths.Path:
        return paths.choose(self._train.path, self._device, self.settings, inputs.x.shape[1])

    def _scored(self, inputs: Inputs) -> int:
        """How many of a window's last steps are scored."""
        streams = self.settings.recurrent and self._train.mode == "stream"
        return inputs.window - int(self._train.warmup * inputs.window) if streams else 1

    def _network(self, inputs: Inputs, path: paths.Path, seed: int) -> networks.Population:
        shape = networks.Shape(inputs.x.shape[1], inputs.window, inputs.outputs)
        network = networks.build(self.settings, shape, range(seed, seed + self._members)).to(self._device)
        if isinstance(network, Lstm):
            network.recurrence = resources.load(path.recurrence)
        return network
