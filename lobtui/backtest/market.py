"""One symbol's day as arrays, and the decisions made in it."""

import math
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from lobtui.backtest.costs import IMMEDIATE

ASK, BID = 0, 1


class Market(NamedTuple):
    ts: np.ndarray
    mid: np.ndarray  # the last that could be traded at
    tradable: np.ndarray
    price: np.ndarray  # side × level × row, NaN where empty
    size: np.ndarray
    impact: np.ndarray = np.zeros(0)  # of bars: the share by which an order of one unit moves the price
    extremes: np.ndarray = np.zeros((2, 0))  # of bars: the low and the high of the bar that ends at each row
    delisted: np.ndarray = np.zeros(0, bool)  # of bars: the last close of a listing that ends
    funding: np.ndarray = np.zeros((2, 0))  # of perpetuals: the sums of the rates that longs and shorts have paid


class Events(NamedTuple):
    """For each row of a book, the event that it shows."""

    kind: np.ndarray  # an `Event`
    side: np.ndarray  # of the resting order: 1 to buy, -1 to sell, and 0 if unknown
    price: np.ndarray
    size: np.ndarray
    joined_ns: np.ndarray  # when that order was seen to join the book, or -1


class BookTraits(NamedTuple):
    tick: float
    levels: int
    sampled: bool  # whether it is given as snapshots, and not event by event
    has_order_ids: bool  # whether its rows name orders that were seen to join


class OrderFlow(NamedTuple):
    """What resting orders need to know of a book, besides its levels."""

    events: Events
    traits: BookTraits


class NextDay(NamedTuple):
    """The day into which trading runs on. Its first rows end the market, for the last orders to meet."""

    first_row: int
    last_decision_ns: int


@dataclass(frozen=True, eq=False)
class MarketDay:
    market: Market
    rows: np.ndarray  # the book row of each decision
    ts: np.ndarray
    stale_mid: np.ndarray
    closes: bool  # whether positions are closed at the last decision
    symbol: str = ""
    resumes: bool = False  # whether trading runs on from the day before, whose last row is then row 0
    next_day: NextDay | None = None
    _arrivals: dict[int, np.ndarray] = field(default_factory=dict)

    def arrivals(self, latency_ns: int) -> np.ndarray:
        """The book row that an order from each decision meets."""
        if latency_ns == IMMEDIATE:
            return self.rows
        if latency_ns not in self._arrivals:
            self._arrivals[latency_ns] = self._rows_met(latency_ns)
        return self._arrivals[latency_ns]

    def _rows_met(self, latency_ns: int) -> np.ndarray:
        return np.searchsorted(self.market.ts, self.ts + latency_ns, side="right") - 1

    def marked_ns(self, latency_ns: int) -> np.ndarray:
        """The time of each decision's point on the equity curve."""
        return self.ts

    def stored_rows(self, rows: np.ndarray) -> np.ndarray:
        """The market's rows as the source numbers them. The next day's count on from this day's last."""
        return rows - self.resumes


@dataclass(frozen=True, eq=False, kw_only=True)
class BookDay(MarketDay):
    order_flow: OrderFlow | None = None  # only where the study's orders may rest
    snapshots: np.ndarray | None = None  # the rows that show the book, if it is sampled and not given event by event

    def last_arrival(self, latency_ns: int) -> int:
        """The row that an order from the last decision meets."""
        return int(replace(self, rows=self.rows[-1:], ts=self.ts[-1:], _arrivals={}).arrivals(latency_ns)[0])

    def _rows_met(self, latency_ns: int) -> np.ndarray:
        """A sampled book may have changed since its last snapshot, so an order meets the next."""
        if self.snapshots is None:
            return super()._rows_met(latency_ns)
        later = np.searchsorted(self.market.ts[self.snapshots], self.ts + max(latency_ns, 1))
        return np.append(self.snapshots, len(self.market.ts) - 1)[later]


@dataclass(frozen=True, eq=False)
class BarDay(MarketDay):
    """All of one symbol's bars. The market has two rows for each: where an order for it fills, and its close."""

    length_ns: int = 1
    first_sample: int = 0  # the one that the market starts at

    def _rows_met(self, latency_ns: int) -> np.ndarray:
        ends = np.append(np.flatnonzero(self.market.delisted), len(self.market.ts) - 1)
        met = self.rows + 1 + 2 * bars_missed(latency_ns, self.length_ns)
        return np.minimum(met, ends[np.searchsorted(ends, self.rows)])

    def marked_ns(self, latency_ns: int) -> np.ndarray:
        return self.market.ts[self.arrivals(latency_ns)]

    def stored_rows(self, rows: np.ndarray) -> np.ndarray:
        return self.first_sample + rows // 2


def bars_missed(latency_ns: int, length_ns: int) -> int:
    """Prices within a bar are unknown, so an order that is over a tenth of one late waits for the next open."""
    return math.ceil(latency_ns / length_ns - 0.1)
