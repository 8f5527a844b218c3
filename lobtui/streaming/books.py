"""Following one symbol's book: its rows become samples, predictions, orders and fills."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from lobtui.backtest.market import BookTraits
from lobtui.backtest.orders.follower import FOLLOWER
from lobtui.data.columns import Event
from lobtui.data.intervals import DAY_NS
from lobtui.data.quality import GAP_NS
from lobtui.dataset.sources.book import clocks, midnight
from lobtui.errors import InputError
from lobtui.streaming import rows as lines
from lobtui.streaming.features import SegmentFeatures
from lobtui.streaming.follower import Decided, Follower, Setup
from lobtui.streaming.foresight import NEVER, Day
from lobtui.streaming.parents import Scheduling
from lobtui.streaming.rows import DAY, HALTED, JOINED, LOCAL_NS, MARK, MID, ORDER_ID, SEQ, TRADABLE, TS, TYPE, Rows
from lobtui.streaming.scoring import Samples
from lobtui.streaming.traders import Crossing, Desk, Ordering, Trader
from lobtui.streaming.update import Account, Keys, Sent, Update
from lobtui.streaming.window import NO_SIGNALS, Signals, Window

BATCH_ROWS = 8192  # taken at once, however many are pushed
_LEAST_JOINS = 10_000


class BookFollower(Follower[Rows]):
    def __init__(self, setup: Setup, symbol: str, new_features: Callable[[str], SegmentFeatures]) -> None:
        super().__init__(setup, symbol)
        self._new_features = new_features
        self._pending: Rows | None = None  # of the newest timestamp, which may have more
        self._last: Rows | None = None  # the last row that was taken
        self._last_tradable: Rows | None = None
        self._segment: tuple[clocks.Clock, SegmentFeatures] | None = None
        self._has_ticked = False  # whether the segment has had its first tick, which is not a sample
        self._trader: Trader | None = None
        self._joins: dict[int, int] = {}
        self._most_joins = _LEAST_JOINS

    def check(self, rows: Rows) -> None:
        before = self._pending or self._last
        ts, days = rows.ts, rows.integers[DAY]
        if before and ts[0] < before.ts[-1]:
            raise self._out_of_order(before.ts[-1], ts[0])
        if len(ts) > 1 and len(wrong := (ts[1:] < ts[:-1]).nonzero()[0]):
            raise self._out_of_order(ts[wrong[0]], ts[wrong[0] + 1])
        if before and rows.levels != before.levels and days[0] == before.integers[DAY, -1]:
            raise InputError(f"{self.symbol} had {before.levels} book levels, and now has {rows.levels} on that day.")

    def push(self, rows: Rows, complete: bool, update: Update) -> None:
        before = self._pending or self._last
        if rows.integers[SEQ, 0] < 0:
            _number(rows, before)
        if self._pending and rows.levels != self._pending.levels:
            self._take_pending(update)
        rows = self._pending + rows if self._pending else rows
        whole, start = len(rows) if complete else int(rows.ts.searchsorted(rows.ts[-1])), 0
        self._pending = rows[whole:].copy() if whole < len(rows) else None
        while start < whole:
            stop = whole
            if stop > start + BATCH_ROWS:
                stop = int(rows.ts.searchsorted(rows.ts[start + BATCH_ROWS], "right"))
            self._take(rows[start:stop], update)
            start = stop

    def gap(self, update: Update) -> None:
        self._take_pending(update)
        if self._last:
            self._take(self._last.gap_after(), update)

    def close(self, update: Update) -> None:
        self._take_pending(update)
        if self._last:
            self._end_day(True, update)

    def account(self) -> Account | None:
        last = self._last
        return self._valued(int(last.integers[TS, 0]), float(last.values[MARK, 0])) if last else None

    def open_orders(self) -> list[Sent]:
        return self._trader.open_orders() if self._trader else []

    def _take_pending(self, update: Update) -> None:
        rows, self._pending = self._pending, None
        if rows:
            self._take(rows, update)

    def _take(self, rows: Rows, update: Update) -> None:
        """Rows of whole timestamps."""
        days = rows.integers[DAY]
        edges = [] if days[0] == days[-1] else ((days[1:] != days[:-1]).nonzero()[0] + 1).tolist()
        for start, stop in pairwise([0, *edges, len(days)]):
            if not self._last or days[start] != self._last.integers[DAY, 0]:
                self._start_day(rows[start : start + 1], update)
            self._take_of_day(rows[start:stop] if edges else rows, update)

    def _start_day(self, first: Rows, update: Update) -> None:
        setup, trading = self._setup, self._setup.trading
        date, first_ns = int(first.integers[DAY, 0]), int(first.ts[0])
        to_close_ns = (self._known.close_ns - int(first.integers[LOCAL_NS, 0]) - 1) % DAY_NS + 1
        usual = Day(first_ns + to_close_ns, self._known.closures)
        day, closes = setup.foresight.days.get((self.symbol, date), usual), bool(trading and trading.plan.closes_days)
        runs_on = self._runs_on(first)
        trades_on = runs_on and not closes and self._day.last_decision == NEVER
        if not (trades_on and self._trader and self._trader.run_on(day.closes)):
            if self._last:
                self._end_day(closes, update)
            self._scorer.start_day(flat=not (self._rule and self._rule.held))
        self._day: Day = day
        traits = day.traits or self._known.traits or BookTraits(0.0, 0, False, False)
        self._traits = traits._replace(levels=first.levels)
        if not runs_on:
            self._span_ns = first_ns, day.last_ns if setup.study.samples.trim_minutes else 2**62
            self._last, self._last_tradable, self._segment, self._joins = first.gap_after(), None, None, {}

    def _runs_on(self, first: Rows) -> bool:
        """Whether a day's first row follows the last with no break."""
        if not (self._last and midnight.never_closes(self._setup.study, self._known.instrument)):
            return False
        return bool(first.ts[0] - self._last.ts[0] <= GAP_NS and first.levels == self._last.levels)

    def _end_day(self, closes: bool, update: Update) -> None:
        """A position that was carried into a day with no decisions is closed too."""
        assert self._last
        if self._day.last_decision[0] <= self._last.ts[0]:
            closes = self._day.closes
        if closes and not self._trader and self._last_tradable and self._valued(0, 0.0).position:
            self._trader = self._new_trader(int(self._last.ts[0]))
        if self._trader:
            self._trader.end(self._window(self._ending_rows()), closes, update)
        if closes and self._rule:
            self._rule.flatten()
        self._trader = None

    def _ending_rows(self) -> Rows:
        """The last row. If it cannot be traded on, the last that could stands before it, to write a position off at."""
        assert self._last
        if self._last.values[TRADABLE, 0] or not self._last_tradable:
            return self._last.copy()
        rows = self._last + self._last_tradable + self._last
        rows.ts[1], rows.values[TYPE, 1:], rows.values[lines.SIDE, 1:] = rows.ts[0], Event.HALT.value, 0
        return rows

    def _take_of_day(self, rows: Rows, update: Update) -> None:
        assert self._last
        rows = self._last + rows
        values, halted = rows.values, rows.values[HALTED] > 0
        values[TRADABLE] = tradable = clocks.is_tradable(halted, values[MID], values[lines.SPREAD])
        if np.count_nonzero(tradable) == len(tradable):
            values[MARK] = values[MID]
            self._last = self._last_tradable = rows[-1:].copy()
        else:
            latest = np.maximum.accumulate(np.arange(len(rows)) * tradable)
            values[MARK] = np.where(latest > 0, values[MID, latest], values[MARK, 0])
            self._last = rows[-1:].copy()
            self._last_tradable = rows[latest[-1] : latest[-1] + 1].copy() if latest[-1] else self._last_tradable
        starts = clocks.breaks(rows.ts, halted, self._day.closures).tolist()
        for start, stop in pairwise(sorted({1, *starts, len(rows)})):
            if start in starts:
                self._segment = None
            own = rows if stop - start + 1 == len(rows) else rows[start - 1 : stop].copy()
            self._trade(own, NO_SIGNALS if halted[start] else self._signals(own, tradable[start:stop], update), update)

    def _signals(self, rows: Rows, tradable: np.ndarray, update: Update) -> Signals:
        """Sample and score the rows after the first, which are of one segment."""
        if not self._segment:
            self._segment = clocks.Clock(self._setup.study, self._setup.plan.tied_rows), self._new_features(self.symbol)
            self._has_ticked = False
            self._scorer.restart()
        (clock, features), new = self._segment, rows[1:]
        timed = new.ts, new.integers[LOCAL_NS], tradable, new.values[TYPE], new.values[lines.SIZE], new.values[MID]
        ticks, times = clock.ticks(clocks.Timed(*timed), self._span_ns)
        found = features.add(new, ticks, times)
        if len(ticks) and not self._has_ticked:
            ticks, times, found, self._has_ticked = ticks[1:], times[1:], found[1:], True
        if not len(ticks):
            return NO_SIGNALS
        ticks, narrow = ticks + 1, found[:, 3:].astype(np.float32)
        keys = Keys(self.symbol, rows.integers[DAY, ticks], rows.integers[SEQ, ticks], times)
        samples = Samples(keys, narrow[:, 2:], found[:, 1], found[:, 2], narrow[:, 0], narrow[:, 1])
        decided = self._decide(samples, self._day, update)
        return self._as_signals(decided, ticks) if decided else NO_SIGNALS

    def _as_signals(self, decided: Decided, ticks: np.ndarray) -> Signals:
        """As for the backtest's programs, a target position also stands for the expected move."""
        score, scored = decided.values.astype(np.float64), decided.scored
        expected_bps = scored.expected_bps if self._rule and self._rule.held is None else score
        choice = np.zeros(len(score), np.int64)
        return Signals(ticks[decided.places], scored.samples.keys.ts, score, expected_bps, choice, decided.stops)

    def _trade(self, rows: Rows, signals: Signals, update: Update) -> None:
        if not self._trader and len(signals.ts):
            self._trader = self._new_trader(int(signals.ts[0]))
        if self._trader:
            if self._traits.has_order_ids:
                self._note_joins(rows)
            self._trader.feed(self._window(rows), signals, update)

    def _window(self, rows: Rows) -> Window:
        assert self._setup.trading
        return Window(rows, self.symbol, self._traits, self._setup.trading.funding)

    def _new_trader(self, first_ns: int) -> Trader:
        trading = self._setup.trading
        assert trading
        desk = Desk(self.symbol, self._traits, trading.costs, self._account, self._day.closes)
        if not trading.order_strategy:
            return Crossing(desk)
        passive = trading.order_strategy is FOLLOWER  # which has no parameters
        tuned = {} if passive else trading.plan.parameters[self._setup.predictor.name][self.symbol]
        parameters = np.zeros(1, trading.order_strategy.parameters)
        for name, value in tuned.items():
            parameters[name] = value
        if parent := trading.plan.parents.get(self.symbol):
            return Scheduling(desk, parent.schedule(), parameters, self._day.parent_starts_ns)
        return Ordering(desk, trading.order_strategy, parameters, first_ns)

    def _note_joins(self, rows: Rows) -> None:
        """Give each row the time at which its order joined the book. Only one after an order of ours matters."""
        joins, joined = self._joins, []
        for ts_ns, order, kind in zip(*rows.integers[[TS, ORDER_ID]].tolist(), rows.values[TYPE].tolist(), strict=True):
            if kind == Event.NEW.value and order > 0:
                joins[order] = ts_ns
            joined.append(joins.get(order, -1))
        rows.integers[JOINED] = joined
        if len(joins) > self._most_joins:
            oldest_ns = min([rows.ts[0], *(own.orders["sent_ns"].min() for own in self.open_orders())])
            self._joins = {order: ts_ns for order, ts_ns in joins.items() if ts_ns >= oldest_ns}
            self._most_joins = 2 * len(self._joins) + _LEAST_JOINS


def _number(rows: Rows, before: Rows | None) -> None:
    """Give rows that have no `seq` their place in the day."""
    days, places = rows.integers[DAY], np.arange(len(rows))
    rows.integers[SEQ] = places - days.searchsorted(days)
    if before:
        rows.integers[SEQ] += (days == before.integers[DAY, -1]) * (before.integers[SEQ, -1] + 1)
