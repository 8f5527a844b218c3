"""One symbol's day as arrays, and the decisions made in it."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from lobtui.backtest.terms import IMMEDIATE

ASK, BID = 0, 1


class Market(NamedTuple):
    ts: np.ndarray
    mid: np.ndarray  # the last that could be traded at
    tradable: np.ndarray
    price: np.ndarray  # side × level × row, NaN where empty
    size: np.ndarray
    traded_side: np.ndarray  # the resting side of a visible execution, and 0 on other rows
    traded_price: np.ndarray
    traded_size: np.ndarray


@dataclass(frozen=True, eq=False)
class Day:
    market: Market
    rows: np.ndarray  # the book row of each decision
    ts: np.ndarray
    stale_mid: np.ndarray
    closes: bool  # whether positions are closed at the last decision
    symbol: str = ""
    _arrivals: dict[int, np.ndarray] = field(default_factory=dict)

    def arrivals(self, latency_ns: int) -> np.ndarray:
        """The book row that an order from each decision meets."""
        if latency_ns == IMMEDIATE:
            return self.rows
        if latency_ns not in self._arrivals:
            self._arrivals[latency_ns] = np.searchsorted(self.market.ts, self.ts + latency_ns, side="right") - 1
        return self._arrivals[latency_ns]
