"""Simulated bar markets whose best policy is known, for the tests and the benchmarks."""

from dataclasses import dataclass

import numpy as np

from lobtui.backtest import matching
from lobtui.backtest.accounts import trade
from lobtui.backtest.environment import AgentMarket
from lobtui.backtest.market import Market, MarketDay
from lobtui.models.base import Inputs, Task
from lobtui.study.agents import Ppo
from lobtui.study.backtest import Backtest
from lobtui.study.training import Train
from lobtui.training.ppo.agent import Agent
from lobtui.training.progress import Callbacks
from tests.helpers import ladder

WINDOW, NOISE, CAPITAL = 16, 1e-3, 10_000.0


class Bars(MarketDay):
    def arrivals(self, latency_ns):
        return np.minimum(self.rows + 1, len(self.market.ts) - 1)


def bar_venue(opens, closes, slippage=0.0, shorts=True, **settings):
    """Two rows a bar. Decisions are at closes, and orders meet the next open."""
    mid = np.column_stack([opens, closes]).ravel()
    ts, price = np.arange(len(mid)) * 1800 * 10**9, mid * (1 + slippage * np.array([1, -1]))[:, None, None]
    market = Market(ts, mid, mid > 0, price, np.full_like(price, np.inf))

    def days(rows):
        yield slice(0, len(rows)), Bars(market, 2 * rows + 1, ts[2 * rows + 1], mid[2 * rows], True)

    return AgentMarket(ladder(Backtest(**{"borrow_bps": 50} | settings), "binance")["net"], CAPITAL, shorts, days)


@dataclass
class Problem:
    task: Task
    venue: AgentMarket
    test: np.ndarray
    best: np.ndarray  # the best policy's targets on the test rows

    def earned(self, targets, rows=None):
        """The log of the backtest's final equity ratio."""
        ((_, day),) = self.venue.days(self.test if rows is None else rows)
        equity = trade(day, targets.astype(np.int8), self.venue.costs, matching.new_account(CAPITAL)).equity
        return np.log(equity[-1] / CAPITAL)

    def agent(self, members=1, train=None, callbacks=None, **settings):
        return Agent(
            Ppo(**settings), Train(**{"device": "cpu"} | (train or {})), members, callbacks or Callbacks(), self.venue
        )

    def targets(self, agent, state=None):
        """Each member's, on the test rows."""
        return agent.predict(state or agent.fit(self.task), self.task.inputs, self.test).argmax(-1) - 1

    def shares(self, agent):
        """What each member earns, as a share of what the best policy does."""
        return np.array([self.earned(targets) for targets in self.targets(agent)]) / self.earned(self.best)


def best_policy(chain, drifts, cost, reach):
    """The position to take in each state from each position, by relative value iteration."""
    held = np.arange(-1, 2)
    reward = drifts[:, None, None] * held - cost * np.abs(held[:, None] - held)
    reward[:, np.abs(held[:, None] - held) > reach] = -np.inf
    value = np.zeros((len(chain), 3))
    for _ in range(2000):
        worth = reward + (chain @ value)[:, None]
        value = worth.max(-1) - worth.max()
    return worth.argmax(-1) - 1


def markov(chain, drifts, shown, fee_bps, rows=60_000, seed=0, reach=2):
    """A chain's state sets the next bar's drift. The features are `shown[state]`, and two of noise.

    With a `reach` of 2 the best policy may reverse at once, which an agent cannot.
    """
    random, states, steps = np.random.default_rng(seed), [0], chain.cumsum(1)
    for uniforms in random.random(rows - 1):
        states.append(min(int(steps[states[-1]].searchsorted(uniforms)), len(chain) - 1))
    moves = np.roll(drifts[states], 1) + NOISE * random.standard_normal(rows)
    closes = 100 * np.exp(moves.cumsum())
    x = np.column_stack([shown[states], random.standard_normal((rows, 2))])
    inputs = Inputs((x / x.std(0)).astype(np.float32), np.array([0]), WINDOW, 3, True, {})
    train, validation, test = np.split(np.arange(WINDOW, rows), [rows // 2, rows * 2 // 3])
    policy, best = best_policy(chain, drifts, fee_bps / 1e4, reach), [0]
    for row in test:
        best.append(policy[states[row], best[-1] + 1])
    venue = bar_venue(np.append(100, closes[:-1]), closes, fee_bps=fee_bps, borrow_bps=0)
    return Problem(Task(inputs, np.zeros(rows), train, validation, 0), venue, test, np.array(best[1:]))


def drifting(edge=3e-4, **options):
    """Five regimes, in plain sight, that last 20 bars. The weak ones do not pay for a reversal."""
    chain, levels = np.full((5, 5), 0.05 / 4) + np.eye(5) * (0.95 - 0.05 / 4), np.array([-1, -0.1, 0, 0.1, 1])
    return markov(chain, edge * levels, np.linspace(-1, 1, 5), 5, **options)


def random_walk(**options):
    return drifting(0, **options)


def delayed(delay=4, **options):
    """Independent cues, each shown for one bar, move the price `delay` bars later. No position can hold them all."""
    states = np.arange(3 ** (delay + 1))  # the last cues, as digits
    chain = np.zeros((len(states),) * 2)
    for cue, chance in enumerate((0.2, 0.6, 0.2)):
        chain[states, (3 * states + cue) % len(states)] = chance
    return markov(chain, 1e-3 * (states // 3**delay - 1), states % 3 - 1.0, 1, **options)
