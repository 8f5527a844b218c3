"""A schedule's parent orders in one symbol's day, each worked as a buy and as a sell."""

from collections import deque
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from lobtui.backtest import parents
from lobtui.backtest.matching import CASH, FEE, HELD, PNL, POSITION, PRICE, QUANTITY
from lobtui.backtest.orders.interface import BUY, SELL
from lobtui.backtest.orders.slicer import SLICER
from lobtui.backtest.schedules import Schedule
from lobtui.data.quality import GAP_NS
from lobtui.streaming.traders import Desk, Ordering, Trader
from lobtui.streaming.update import Sent, Update
from lobtui.streaming.window import NO_SIGNALS, Signals, Window


class _Parent(NamedTuple):
    times: np.ndarray  # its start, and each child's deadline
    sides: dict[int, Ordering]


class Scheduling(Trader):
    """The desk's account sums the fills of both sides, so its loss is the parents' shortfall."""

    def __init__(self, desk: Desk, schedule: Schedule, parameters: np.ndarray, starts_ns: list[int] | None) -> None:
        """With no `starts_ns`, each parent starts as the last ends, or after a break at the next decision."""
        self._desk, self._schedule = desk, schedule
        self._parameters = parents.child_parameters(parameters, schedule)
        self._starts_ns = None if starts_ns is None else deque(starts_ns)
        self._working: list[_Parent] = []
        self._latest = NO_SIGNALS  # the model's last decision
        self._done_ns = self._deadline_ns = -1
        self._runs_on = False  # whether the next parent may start at that deadline

    def feed(self, window: Window, signals: Signals, update: Update) -> None:
        known = self._latest
        if len(signals.ts):
            known = known._replace(ts=np.append(known.ts, signals.ts), score=np.append(known.score, signals.score))
            self._latest = known._replace(ts=known.ts[-1:], score=known.score[-1:])
        while (start_ns := self._next_start(window, known.ts)) is not None:
            self._start(window, start_ns)
        for parent in self._working:
            own = self._decisions(window, parent.times, signals.ts, known)
            for side, ordering in parent.sides.items():
                first = len(update.filled)
                ordering.feed(window, own, update)
                self._book(side, update, first)
        self._done_ns = window.last_ns
        self._working = [own for own in self._working if not all(each.has_ended for each in own.sides.values())]

    def _next_start(self, window: Window, decided_ns: np.ndarray) -> int | None:
        if self._starts_ns is not None:
            return self._starts_ns.popleft() if self._starts_ns and self._starts_ns[0] <= window.last_ns else None
        if self._deadline_ns > window.last_ns:
            return None
        if self._runs_on and self._is_unbroken(window, decided_ns):
            return self._deadline_ns
        self._runs_on, later = False, decided_ns[decided_ns > max(self._deadline_ns, self._done_ns)]
        return int(later[0]) if len(later) else None

    def _is_unbroken(self, window: Window, decided_ns: np.ndarray) -> bool:
        """Whether the book and the model's decisions both run on through the last deadline."""
        row = window.ts.searchsorted(self._deadline_ns, "right") - 1
        silence_ns = np.diff(window.ts[row : row + 2]).sum()
        waited_ns = self._deadline_ns - decided_ns[decided_ns <= self._deadline_ns][-1]
        return bool(window.market.tradable[row] and max(silence_ns, waited_ns) <= GAP_NS)

    def _start(self, window: Window, start_ns: int) -> None:
        costs, times = parents.parent_costs(self._desk.costs), self._schedule.times(start_ns)
        mid, sides = window.market.mid[window.ts.searchsorted(start_ns, "right") - 1], {}
        for side in (BUY, SELL):
            account = parents.parent_account(side, self._schedule.quantity, mid, costs)
            desk = replace(self._desk, costs=costs, account=account, closes=True)
            sides[side] = Ordering(desk, SLICER, self._parameters, start_ns)
        self._working.append(_Parent(times, sides))
        self._deadline_ns, self._runs_on = int(times[-1]), True

    def _decisions(self, window: Window, times: np.ndarray, decided_ns: np.ndarray, known: Signals) -> Signals:
        """A parent's in this window: the model's, and each child's start and deadline."""
        due = times[(times > self._done_ns) & (times <= window.last_ns)]
        if not (len(due) or len(decided_ns)):
            return NO_SIGNALS
        ts = np.union1d(due, decided_ns[(decided_ns >= times[0]) & (decided_ns <= times[-1])])
        rows, latest, child = (own.searchsorted(ts, "right") - 1 for own in (window.ts, known.ts, times[:-1]))
        score = known.score[latest]  # the slicer reads no expected move
        return Signals(rows, ts, score, score, child, times[-1] in due)

    def _book(self, side: int, update: Update, first: int) -> None:
        """Add a parent's new fills to the account. A fill's position is what that parent has traded."""
        account = self._desk.account
        for _, fills, _ in update.filled[first:]:
            fills[:, HELD] += side * self._schedule.quantity
            fills[:, PNL] = np.nan
            account[POSITION] = round(account[POSITION] + fills[:, QUANTITY].sum(), 9)
            account[CASH] -= fills[:, QUANTITY] @ fills[:, PRICE] * self._desk.costs.multiplier + fills[:, FEE].sum()

    def end(self, last: Window, closes: bool, update: Update) -> None:
        for parent in self._working:
            for side, ordering in parent.sides.items():
                first = len(update.filled)
                ordering.end(last, True, update)
                self._book(side, update, first)
        self._working = []

    def open_orders(self) -> list[Sent]:
        return [sent for parent in self._working for own in parent.sides.values() for sent in own.open_orders()]
