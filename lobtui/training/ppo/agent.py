"""A PPO agent as a `Model`. It predicts its own next position."""

import numpy as np
import torch

from lobtui.backtest.environment import AgentMarket, Shard
from lobtui.errors import InputError
from lobtui.models.base import Inputs, Model, State, Task
from lobtui.models.stepping import Stepper
from lobtui.results.models import FitFacts
from lobtui.study.agents import Ppo
from lobtui.study.training import Train
from lobtui.training import autotune
from lobtui.training.backends import REFERENCE, Backend
from lobtui.training.devices import CPU
from lobtui.training.ppo import acting
from lobtui.training.ppo.policy import Policy
from lobtui.training.ppo.trainer import Trainer, max_steps
from lobtui.training.ppo.workload import AgentWorkload
from lobtui.training.progress import Callbacks


class Agent(Model[Ppo]):
    def __init__(
        self, settings: Ppo, train: Train, members: int, callbacks: Callbacks, agent_market: AgentMarket
    ) -> None:
        super().__init__(settings)
        self._train, self._members, self._callbacks, self._agent_market = train, members, callbacks, agent_market

    def trains_on_gpu(self, task: Task, copies: int) -> bool:
        return self._backend(task).device != CPU

    def _backend(self, task: Task) -> Backend:
        settings, inputs = self.settings, task.inputs
        updates = max_steps(settings, self._train, len(task.train)) / (settings.epochs * settings.minibatches)
        return autotune.for_training(self._workload(inputs), self._train, updates, self._callbacks)

    def fit(self, task: Task) -> State:
        """Each member's best weights, with the best member on validation rows first."""
        backend = self._backend(task)
        with backend.active(self._callbacks.name):
            policy = self._workload(task.inputs).policy(task.seed, backend)
            trainer = Trainer(policy, self._train, task, self._agent_market, backend, self._callbacks)
            trainer.run()
        order = trainer.best_return.argsort(descending=True, stable=True)
        self.facts = FitFacts(
            steps=trainer.max_steps,
            path=backend.path,
            device=str(backend.device),
            layers=policy.layers(),
            parameters=policy.size(),
            seed_order=(task.seed + order).tolist(),
            validation_returns=trainer.best_return[order].tolist(),
        )
        state = {name: weights.numpy() for name, weights in policy.named(trainer.best[order]).items()}
        return state | {"unit": np.array([trainer.unit])}

    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Members × rows × the probabilities of being short, flat and long. The likeliest is the position taken."""
        positions = np.empty((self._members, len(rows), 3), np.float32)
        overnight: dict[str, np.ndarray] = {}
        workload = self._workload(inputs)
        backend = autotune.for_scoring(workload, self._train, 0, self.facts, self._callbacks)  # acting is on the CPU
        with backend.active(self._callbacks.name):
            policy, unit = self._loaded(state, inputs, backend), float(state["unit"][0])
            memory = policy.blank(1)
            for places, day in self._agent_market.days(rows):
                shard = Shard(self._agent_market, [(rows[places], day)], inputs.x, policy.lags)
                position_states = overnight.pop(day.symbol, np.zeros((self._members, 1, 3)))
                memory = memory if day.resumes else policy.blank(1)
                found = acting.greedy(policy, shard, 0, unit, position_states, memory).positions[:, 0]
                if day.closes:
                    found[:, -1] = 0, 1, 0
                else:
                    overnight[day.symbol] = position_states
                positions[:, places] = found
        return positions

    def stepper(self, state: State, inputs: Inputs) -> Stepper:
        policy, shorts = self._loaded(state, inputs, REFERENCE), self._agent_market.shorts
        return acting.AgentStepper(policy, inputs, float(state["unit"][0]), shorts)

    def _loaded(self, state: State, inputs: Inputs, backend: Backend) -> Policy:
        policy = self._workload(inputs).policy(0, backend)
        for name, weights in policy.named(policy.weights.detach()).items():
            if name not in state or state[name].shape != weights.shape:
                raise InputError(f"The stored weights of {self._callbacks.name} do not fit its network, at {name}.")
            weights.copy_(torch.tensor(state[name]))
        return policy

    def _lags(self, inputs: Inputs) -> int:
        return self.settings.lags or (inputs.window if self.settings.core == "dlinear" else 1)

    def _workload(self, inputs: Inputs) -> AgentWorkload:
        return AgentWorkload(self.settings, inputs.x.shape[1], self._lags(inputs), self._members)
