"""A PPO agent as a `Model`. It predicts its own next position."""

import numpy as np
import torch

from lobtui import resources
from lobtui.backtest.environment import Tape, Venue
from lobtui.errors import InputError
from lobtui.models.base import Inputs, Model, State, Task
from lobtui.study import networks as kinds
from lobtui.study.agents import Ppo
from lobtui.study.training import Train
from lobtui.training import paths
from lobtui.training.loop import Watch
from lobtui.training.ppo import acting
from lobtui.training.ppo.policy import Policy
from lobtui.training.ppo.trainer import Trainer

MAX_UPDATE_VALUES = 2**29


class Agent(Model[Ppo]):
    def __init__(self, settings: Ppo, train: Train, members: int, watch: Watch, venue: Venue) -> None:
        super().__init__(settings)
        self._train, self._members, self._watch, self._venue = train, members, watch, venue
        path = paths.choose(train.path, paths.device(train.device), kinds.Lstm(), 1)
        self._path = paths.Path("plain", path.device) if path.graphed else path
        self.facts: dict[str, object] = {}  # of the last fit

    def fit(self, task: Task) -> State:
        """Each member's best weights, with the best member on validation rows first."""
        settings, inputs = self.settings, task.inputs
        width = self._lags(inputs) * inputs.x.shape[1] + 8 * settings.memory * (settings.core == "lstm")
        if self._members * settings.environments * settings.horizon * (width + settings.hidden) > MAX_UPDATE_VALUES:
            raise InputError(
                f"An update of {self._watch.name} would hold over {MAX_UPDATE_VALUES:,} values. Lower seeds, its "
                "environments, horizon or lags, or give it fewer features."
            )
        with self._path.active(self._watch.name):
            policy = self._policy(inputs, task.seed)
            trainer = Trainer(policy, self._train, task, self._venue, self._path, self._watch)
            trainer.run()
        order = trainer.best_return.argsort(descending=True, stable=True)
        self.facts = {
            "steps": trainer.max_steps,
            "path": self._path.name,
            "layers": policy.layers(),
            "parameters": policy.weights.shape[1],
            "seed_order": (task.seed + order).tolist(),
            "validation_returns": trainer.best_return[order].tolist(),
        }
        state = {name: weights.numpy() for name, weights in policy.named(trainer.best[order]).items()}
        return state | {"unit": np.array([trainer.unit])}

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Members × rows × the probabilities of being short, flat and long. The likeliest is the position taken."""
        positions = np.empty((self._members, len(rows), 3), np.float32)
        overnight: dict[str, np.ndarray] = {}
        with self._path.active(self._watch.name):
            policy = self._policy(inputs, 0)
            for name, weights in policy.named(policy.weights.detach()).items():
                if name not in state or state[name].shape != weights.shape:
                    raise InputError(f"The stored weights of {self._watch.name} do not fit its network, at {name}.")
                weights.copy_(torch.tensor(state[name]))
            for places, day in self._venue.days(rows):
                tape = Tape(self._venue, [(rows[places], day)], inputs.x, policy.lags)
                stances = overnight.pop(day.symbol, np.zeros((self._members, 1, 3)))
                found = acting.greedy(policy, tape, 0, float(state["unit"][0]), stances).positions[:, 0]
                if day.closes:
                    found[:, -1] = 0, 1, 0
                else:
                    overnight[day.symbol] = stances
                positions[:, places] = found
        return positions

    def _lags(self, inputs: Inputs) -> int:
        return self.settings.lags or (inputs.window if self.settings.core == "dlinear" else 1)

    def _policy(self, inputs: Inputs, seed: int) -> Policy:
        seeds, recurrence = range(seed, seed + self._members), resources.load(self._path.recurrence)
        return Policy(self.settings, inputs.x.shape[1], self._lags(inputs), seeds, recurrence).to(self._path.device)
