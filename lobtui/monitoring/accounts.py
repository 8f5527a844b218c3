"""Each symbol's position and profit at every decision, though a stream gives its accounts only after each push."""

import math
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from lobtui.backtest.matching import FEE, PRICE, QUANTITY
from lobtui.monitoring.batch import Fills, Samples

if TYPE_CHECKING:
    from lobtui.streaming.update import Account


class Decided(NamedTuple):
    """One symbol's consecutive decisions."""

    ts: np.ndarray
    mid: np.ndarray
    score: np.ndarray
    position: np.ndarray  # just before each
    profit: np.ndarray  # net, since the decision before

    def at(self, chosen: np.ndarray) -> "Decided":
        return Decided(*(own[chosen] for own in self))


@dataclass
class MarkedAccount:
    cash: float = 0.0  # less what it started with
    position: float = 0.0
    profit: float = 0.0  # at the last row
    marked: float = 0.0  # the profit at the last decision

    def decide(self, samples: Samples, fills: Fills | None, multiplier: float) -> Decided:
        position, cash = np.full(len(samples.ts), self.position), np.full(len(samples.ts), self.cash)
        if fills:
            done, quantity = np.searchsorted(fills.ts, samples.ts), fills.rows[:, QUANTITY]
            paid = quantity * fills.rows[:, PRICE] * multiplier + fills.rows[:, FEE]
            position += np.append(0, quantity.cumsum())[done]
            cash -= np.append(0, paid.cumsum())[done]
        profits = cash + position * samples.mid * multiplier
        changes, self.marked = np.diff(profits, prepend=self.marked), float(profits[-1])
        return Decided(samples.ts, samples.mid, np.nan_to_num(samples.score), position, changes)

    def settle(self, account: "Account", multiplier: float) -> None:
        """Take the stream's own figures, which also hold funding and the cost of borrowing."""
        if math.isfinite(account.profit):
            self.position, self.profit = account.position, account.profit
            self.cash = account.profit - (account.position and account.position * account.mid * multiplier)
