"""Choosing actions. Each depends on the last, so the actor runs compiled on the CPU, whatever device holds the core."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from lobtui.backtest.environment import Shard
from lobtui.models.base import Inputs
from lobtui.models.stepping import HistoryStepper, Series
from lobtui.training.devices import upload
from lobtui.training.kernels.cpu import run_jobs
from lobtui.training.ppo import loops, objective
from lobtui.training.ppo.policy import Policy

_BLOCK_VALUES = 2**22


class Acted(NamedTuple):
    """Each is members × episodes × steps."""

    actions: np.ndarray
    logs: np.ndarray  # of the actions' probabilities
    positions: np.ndarray  # × the probabilities of being short, flat and long


def act(
    policy: Policy,
    read: Tensor,
    mid: np.ndarray,
    uniforms: np.ndarray,
    unit: float,
    shorts: bool,
    position_states: np.ndarray,
) -> Acted:
    """Advances `position_states`. `uniforms` are random draws from 0 to 1, or negative for the greedy choice."""
    members, episodes, _ = shape = mid.shape
    acted = Acted(np.empty(shape, np.int8), np.empty(shape, np.float32), np.zeros((*shape, 3), np.float32))
    jobs = [(m, first, min(first + 32, episodes)) for m in range(members) for first in range(0, episodes, 32)]
    market = (read.cpu().contiguous().numpy(), mid, uniforms, unit, shorts)
    run_jobs(
        loops.act, np.array(jobs), objective.towers(policy), policy.settings.hidden, *market, position_states, *acted
    )
    return acted


@torch.no_grad()
def greedy(
    policy: Policy, shard: Shard, day: int, unit: float, position_states: np.ndarray, carried: Tensor | None = None
) -> Acted:
    """Every member through one day of a shard. The core starts from `carried` if given, and leaves its memory there."""
    members, memory, parts = len(position_states), policy.blank(1) if carried is None else carried, []
    block = max(_BLOCK_VALUES // (members * max(policy.lags * shard.x.shape[1], 8 * memory.shape[2])), 1)
    for first in range(shard.edges[day], shard.edges[day + 1], block):
        span = slice(first, min(first + block, shard.edges[day + 1]))
        lag, mid = (np.tile(values[span], (members, 1, 1)) for values in (shard.first_lag, shard.mid))
        x = upload(shard.x[lag.min() : lag.max() + policy.lags], memory.device)
        read, memory = policy.read(x, upload(lag - lag.min(), memory.device), memory)
        parts.append(act(policy, read, mid, np.full(mid.shape, -1.0), unit, shard.agent_market.shorts, position_states))
    if carried is not None:
        carried.copy_(memory)
    return Acted(*(np.concatenate(each, axis=2) for each in zip(*parts, strict=True)))


class AgentStepper(HistoryStepper):
    """The greedy policy, which starts flat at the first whole window. It cannot know that a sample is a day's last."""

    def __init__(self, policy: Policy, inputs: Inputs, unit: float, shorts: bool) -> None:
        self._policy, self._unit, self._shorts, self._acts = policy, unit, shorts, True
        positions = replace(inputs, outputs=3)  # however many classes the label has
        super().__init__(self._positions, positions, ["mid"], len(policy.weights))

    def reset(self) -> None:
        self.restart()
        self.start_day(flat=True)

    def restart(self) -> None:
        super().reset()

    def start_day(self, flat: bool) -> None:
        self._memory = self._policy.blank(1)
        if flat:
            self._position_states = np.zeros((self._members, 1, 3))

    def skip(self, x: np.ndarray, series: Series | None = None) -> None:
        self._acts = False
        self.step(x, series)
        self._acts = True

    @torch.no_grad()
    def _positions(self, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        if not self._acts:
            return np.full(1, np.nan)
        policy, each = self._policy, (self._members, 1, 1)
        first_lag, mid = np.tile(rows - policy.lags + 1, each), np.tile(inputs.series["mid"][rows], each)
        read, self._memory = policy.read(torch.from_numpy(inputs.x[:]), torch.from_numpy(first_lag), self._memory)
        acted = act(policy, read, mid, np.full(mid.shape, -1.0), self._unit, self._shorts, self._position_states)
        return acted.positions[:, 0]
