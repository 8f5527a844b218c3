"""A batch of book rows as the arrays that orders meet, and the decisions that are made in it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from lobtui.backtest import quotes
from lobtui.backtest.funding import Funding
from lobtui.backtest.market import BookDay, BookTraits, Events, Market
from lobtui.data.columns import Event
from lobtui.streaming.rows import DAY, DEPTH, JOINED, MARK, PRICE, SEQ, SIDE, SIZE, TRADABLE, TYPE, Rows


class Signals(NamedTuple):
    """A batch's decisions."""

    rows: np.ndarray
    ts: np.ndarray
    score: np.ndarray  # or the target position, for a strategy that holds one
    expected_bps: np.ndarray
    choice: np.ndarray  # as `Program.choice`
    stops: bool = False  # whether the last of them is the last of all

    def at(self, places: slice, first_row: int, stops: bool) -> "Signals":
        """Some of them, in a window that starts at this row."""
        rows, ts, score, expected_bps, choice = (column[places] for column in self[:-1])
        return Signals(rows - first_row, ts, score, expected_bps, choice, stops)


_NO_INTEGERS, _NO_FLOATS = np.zeros(0, np.int64), np.zeros(0)
NO_SIGNALS = Signals(_NO_INTEGERS, _NO_INTEGERS, _NO_FLOATS, _NO_FLOATS, _NO_INTEGERS)


class Window:
    """Row 0 is the last row of the batch before, and no timestamp is split between this batch and the next."""

    def __init__(self, rows: Rows, symbol: str, traits: BookTraits, funding: Funding) -> None:
        self.rows, self._symbol, self._traits, self._funding = rows, symbol, traits, funding
        self.ts, self.seq, self.last_ns = rows.ts, rows.integers[SEQ], int(rows.ts[-1])

    @property
    def days(self) -> np.ndarray:
        """Each row's. Row 0 may be of the day before the others."""
        return self.rows.integers[DAY]

    def at(self, rows: slice) -> "Window":
        return Window(self.rows[rows].copy(), self._symbol, self._traits, self._funding)

    def then(self, later: "Window") -> "Window":
        return Window(self.rows + later.rows[1:], self._symbol, self._traits, self._funding)

    @cached_property
    def market(self) -> Market:
        values = self.rows.values
        price, size = values[DEPTH:].reshape(2, 2, -1, len(self.ts))
        funding = self._funding.sums(self._symbol, self.ts)
        return Market(self.ts, values[MARK], values[TRADABLE] > 0, price, size, funding=funding)

    @cached_property
    def events(self) -> Events:
        values = self.rows.values
        known = np.where(np.isnan(values[: SIDE + 1]), 0, values[: SIDE + 1])
        kind, side = known[TYPE].astype(np.int8), known[SIDE].astype(np.int8)
        events = Events(kind, side, values[PRICE], known[SIZE], self.rows.integers[JOINED])
        return events if self._traits.has_order_ids else quotes.without_repeated_fills(events, self.ts)

    @cached_property
    def _shows_book(self) -> np.ndarray:
        """Whether each row shows the book as it is. On a sampled book, only a snapshot does."""
        kinds = self.rows.values[TYPE]
        return kinds == Event.SNAPSHOT.value if self._traits.sampled else np.ones(len(kinds), bool)

    @property
    def shown_ns(self) -> int:
        """The time up to which the rows settle what an order meets."""
        return int(self.ts[self._shows_book].max(initial=-1)) if self._traits.sampled else self.last_ns

    def is_open_after(self, ts_ns: int) -> bool:
        """Whether a later row shows a book that can be traded on."""
        return self.last_ns > ts_ns and bool((self._shows_book & self.market.tradable & (self.ts > ts_ns)).any())

    def arrivals(self, ts: np.ndarray, latency_ns: int) -> np.ndarray:
        """The rows that orders from these times meet."""
        snapshots = self._shows_book.nonzero()[0] if self._traits.sampled else None
        return BookDay(self.market, ts, ts, ts, False, snapshots=snapshots).arrivals(latency_ns)
