"""The trading environment for other reinforcement-learning libraries, one episode at a time."""

from typing import Any

import numpy as np

from lobtui.backtest.decisions import agent_market
from lobtui.backtest.environment import SEEN, AgentMarket, Environment, Shards
from lobtui.data import holdout
from lobtui.data.store import Pool
from lobtui.dataset import markets, selection
from lobtui.dataset.scaling import Rows
from lobtui.errors import InputError, missing_extra
from lobtui.pipeline.preparing import prepare
from lobtui.study.schema import Study
from lobtui.workspace import Workspace

try:
    import gymnasium
except ImportError:
    raise missing_extra("The Gymnasium adapter", "gym") from None


class TradingEnv(gymnasium.Env[np.ndarray, int]):
    """Actions are 0 sell, 1 hold and 2 buy. The reward is the change in log equity after costs.

    An observation is the last `lags` rows of features, then the position, the unrealised return and the last action.
    An episode starts flat at a random row, and is truncated after `episode` steps or with its day. Ruin terminates it.
    """

    def __init__(self, market: AgentMarket, x: Rows, rows: np.ndarray, lags: int = 1, episode: int = 512) -> None:
        if not 1 <= lags <= rows[0] + 1 or episode < 1:
            raise InputError("lags must be from 1 to features.window, and episode at least 1.")
        self._shards, self._lags, self._episode = Shards(market, rows, x, lags), lags, episode
        self._environment = Environment(shard := self._shards[len(self._shards) - 1], 1, shard.usual_move())
        self._steps = 0  # on this shard
        high = np.append(np.full(lags * x.shape[1], np.finfo(np.float32).max), np.ones(SEEN)).astype(np.float32)
        self.observation_space = gymnasium.spaces.Box(-high, high)
        self.action_space: gymnasium.Space[Any] = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None or self._steps > len(self._environment.shard.ts):
            shard = self._shards[int(self.np_random.integers(len(self._shards)))]
            self._environment, self._steps = Environment(shard, 1, self._environment.unit), 0
        self._environment.start(np.arange(1), *self._environment.shard.draw(self.np_random, 1, self._episode))
        return self._observed(np.zeros(SEEN, np.float32))

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not self.action_space.contains(action):
            raise InputError(f"An action is 0 (sell), 1 (hold) or 2 (buy), not {action!r}.")
        if self._environment.over[0]:
            raise gymnasium.error.ResetNeeded("The episode is over, or has not begun. Call reset.")
        transitions = self._environment.step(np.full((1, 1), action, np.int8))
        self._steps += 1
        (observation, info), ruined = self._observed(transitions.seen[0, 1]), bool(transitions.ruined[0])
        return (
            observation,
            float(transitions.rewards[0, 0]),
            ruined,
            bool(self._environment.over[0]) and not ruined,
            info,
        )

    def _observed(self, seen: np.ndarray) -> tuple[np.ndarray, dict[str, Any]]:
        """The info has the decision's time. Equity is left out of both, since it is marked later than that."""
        shard, decision = self._environment.shard, self._environment.spans[0, 0]
        first = shard.first_lag[decision]
        return np.append(shard.x[first : first + self._lags], seen), {"ts_ns": int(shard.ts[decision])}


def from_study(workspace: Workspace, pool: Pool, study: Study, split: str, lags: int, episode: int) -> TradingEnv:
    """An environment on the first fold's training or validation rows. Test rows are kept for runs."""
    if split not in ("train", "validation"):
        raise InputError(f"split is train or validation, not {split!r}.")
    markets.require_one(workspace, selection.sampled(pool, study.data), study.data)
    with prepare(workspace, holdout.require_visible(pool), study) as dataset:
        source, fold = dataset.source, dataset.folds[0]
        scaler, rows = source.fit_scaler(fold.train)[0], getattr(fold, split)
        return TradingEnv(agent_market(source), scaler(source.x[: rows[-1] + 1]), rows, lags, episode)
