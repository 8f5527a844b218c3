"""One symbol's trading until its book closes, a window of rows at a time, on the backtest's compiled steps."""

from abc import ABC, abstractmethod
from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np

from lobtui.backtest import engine, matching
from lobtui.backtest.costs import Costs
from lobtui.backtest.market import BookTraits
from lobtui.backtest.matching import ROW, STEP
from lobtui.backtest.orders import latency
from lobtui.backtest.orders.interface import NEVER, OrderStrategy, Program
from lobtui.backtest.orders.session import OrderSession, fill_times
from lobtui.backtest.orders.state import FILLED, RESTED
from lobtui.streaming.update import Filled, Keys, Sent, Update
from lobtui.streaming.window import Signals, Window


@dataclass(frozen=True, eq=False)
class Desk:
    """What a trader works with."""

    symbol: str
    traits: BookTraits
    costs: Costs
    account: np.ndarray
    closes: bool  # whether the position is closed at a last decision that is foreseen
    sent: Counter[int] = field(default_factory=Counter)  # the orders of each day


class Trader(ABC):
    @abstractmethod
    def feed(self, window: Window, signals: Signals, update: Update) -> None: ...

    @abstractmethod
    def end(self, last: Window, closes: bool, update: Update) -> None:
        """No more rows come. Unless its last decision was foreseen, it stops at the last row of `last`."""

    def run_on(self, closes: bool) -> bool:
        """Go on into the next day of a book that never closes, if it can. `closes` is that day's."""
        return False

    def open_orders(self) -> list[Sent]:
        return []


class Stopping(Trader):
    """From its last decision on it holds the rows back, until all that it sent must have arrived. It then ends as a
    backtest's day does."""

    def __init__(self, desk: Desk) -> None:
        self.desk, self.has_ended = desk, False
        self._held: tuple[Window, Signals] | None = None

    def feed(self, window: Window, signals: Signals, update: Update) -> None:
        if self.has_ended:
            return
        if self._held:
            window, signals = self._held[0].then(window), self._held[1]
        elif signals.stops:
            window, signals = self._advance_to_stop(window, signals, update)
        else:
            self._advance(window, signals, update)
            return
        self._held = window, signals
        if window.is_open_after(int(signals.ts[-1]) + latency.longest_ns(self.desk.costs)):
            self.end(window, self.desk.closes, update)

    def end(self, last: Window, closes: bool, update: Update) -> None:
        if self.has_ended:
            return
        if self._held:
            self._finish(*self._held, self.desk.closes, update)
        else:
            self._finish(last, self._stop_at(last, closes), closes, update)
        self.has_ended, self._held = True, None

    def run_on(self, closes: bool) -> bool:
        self.desk = replace(self.desk, closes=closes)
        return True

    def _advance_to_stop(self, window: Window, signals: Signals, update: Update) -> tuple[Window, Signals]:
        """Trade what comes before the last decision's time, as smaller batches would have, and give the rest."""
        row = max(int(window.ts.searchsorted(signals.ts[-1])) - 1, 0)
        if not row:
            return window, signals
        earlier = int(signals.ts.searchsorted(window.ts[row], "right"))
        self._advance(window.at(slice(row + 1)), signals.at(slice(earlier), 0, stops=False), update)
        return window.at(slice(row, None)), signals.at(slice(earlier, None), row, stops=True)

    def _stop_at(self, last: Window, closes: bool) -> Signals:
        nothing = np.zeros(1)
        return Signals(np.array([len(last.ts) - 1]), last.ts[-1:], nothing, nothing, np.zeros(1, np.int64), True)

    @abstractmethod
    def _advance(self, window: Window, signals: Signals, update: Update) -> None: ...

    @abstractmethod
    def _finish(self, window: Window, signals: Signals, closes: bool, update: Update) -> None: ...


class Crossing(Stopping):
    """Follows target positions by crossing the spread. A decision waits until the row that its order meets is known."""

    def __init__(self, desk: Desk) -> None:
        super().__init__(desk)
        self._taken = np.zeros((2, desk.traits.levels + 1, 3))
        self._ts, self._targets = np.zeros(0, np.int64), np.zeros(0, np.int8)
        self._has_taken = False

    def _advance(self, window: Window, signals: Signals, update: Update) -> None:
        self._queue(signals)
        if len(self._ts):
            latency_ns = max(self.desk.costs.latency_ns, self.desk.traits.sampled)
            self._trade(window, int(self._ts.searchsorted(window.shown_ns - latency_ns, "right")), False, update)
        if self._has_taken:
            matching.carry_depth(window.market, self._taken)
            self._has_taken = bool(self._taken[:, :, 1].any())

    def _stop_at(self, last: Window, closes: bool) -> Signals:
        """A position that is kept needs no further decision."""
        signals = super()._stop_at(last, closes)
        return signals if closes else signals.at(slice(0), 0, stops=True)

    def _finish(self, window: Window, signals: Signals, closes: bool, update: Update) -> None:
        self._queue(signals)
        self._trade(window, len(self._ts), closes, update)

    def _queue(self, signals: Signals) -> None:
        if len(signals.ts):
            self._ts = np.concatenate([self._ts, signals.ts])
            self._targets = np.concatenate([self._targets, signals.score.astype(np.int8)])

    def _trade(self, window: Window, decisions: int, closes: bool, update: Update) -> None:
        if not decisions:
            return
        desk, ts, targets = self.desk, self._ts[:decisions], self._targets[:decisions]
        self._ts, self._targets = self._ts[decisions:], self._targets[decisions:]
        arrivals, equity = window.arrivals(ts, desk.costs.latency_ns), np.empty(decisions)
        fills = np.empty((decisions + 1, matching.FILL_WIDTH))
        # The stale mid is not read at the ladder's last rung.
        state = desk.costs, desk.account, self._taken, equity, fills
        if filled := engine.aggressive(window.market, arrivals, ts, equity, targets, closes, *state):
            steps, rows = fills[:filled, [STEP, ROW]].astype(np.int64).T
            times = np.maximum(window.ts[rows], ts[steps] + desk.costs.latency_ns)
            update.filled.append(Filled(Keys(desk.symbol, window.days[rows], window.seq[rows], times), fills[:filled]))
            self._has_taken = True


class Ordering(Stopping):
    """Runs an order strategy in the order simulator."""

    def __init__(self, desk: Desk, strategy: OrderStrategy, parameters: np.ndarray, first_ns: int) -> None:
        super().__init__(desk)
        self._strategy, self._parameters = strategy, parameters
        self._ids = np.zeros((0, 2), np.int64)  # each order's day, and its number in that day
        self._session = OrderSession(strategy, desk.traits, desk.costs, desk.account, f"{desk.symbol} {first_ns}")

    def _advance(self, window: Window, signals: Signals, update: Update) -> None:
        self._simulate(window, signals, window.last_ns + 1)
        self._report(window, update)

    def _finish(self, window: Window, signals: Signals, closes: bool, update: Update) -> None:
        self._simulate(window, signals, NEVER)
        if closes:
            arrival = window.arrivals(signals.ts[-1:], self.desk.costs.latency_ns)[0]
            self._session.close(window.market, int(signals.ts[-1]), int(arrival))
        self._report(window, update)
        self._give_ended(np.ones(len(self._ids), bool), update)  # nobody waits for their reports

    def _simulate(self, window: Window, signals: Signals, until_ns: int) -> None:
        program = Program(self._strategy, signals.score, signals.expected_bps, self._parameters, signals.choice)
        self._session.feed(window.market, window.events, signals.rows, signals.ts, program, until_ns, signals.stops)

    def _report(self, window: Window, update: Update) -> None:
        desk, session = self.desk, self._session
        orders, fills, kept = session.orders, session.fills, session.open_numbers
        if len(orders) > len(self._ids):
            rows, ids = window.ts.searchsorted(orders["sent_ns"][len(self._ids) :], "right") - 1, []
            for day in window.days[rows.clip(0)].tolist():
                desk.sent[day] += 1
                ids.append((day, desk.sent[day]))
            self._ids = np.concatenate([self._ids, ids])
        if len(fills):
            rows = fills[:, ROW].astype(np.int64) - session.first_row
            keys = Keys(desk.symbol, window.days[rows], window.seq[rows], fill_times(window.ts[rows], fills, orders))
            update.filled.append(Filled(keys, fills[:, : matching.FILL_WIDTH].copy(), fills[:, RESTED] > 0))
        if len(fills) or len(kept) < len(orders):
            ended = np.ones(len(orders), bool)
            ended[kept] = False
            self._give_ended(ended, update)
            session.forget_ended()

    def _sent(self, places: np.ndarray) -> Sent:
        days, numbers = self._ids[places].T
        return Sent(self.desk.symbol, days, numbers, self._session.orders.take(places))

    def _give_ended(self, ended: np.ndarray, update: Update) -> None:
        if ended.any():
            update.ended.append(self._sent(ended.nonzero()[0]))
            self._ids = self._ids[~ended]

    def open_orders(self) -> list[Sent]:
        if not len(self._ids):
            return []
        alive = (self._session.orders["status"] < FILLED).nonzero()[0]
        return [self._sent(alive)] if len(alive) else []
