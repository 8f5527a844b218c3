"""Target positions under one set of costs, followed over many symbols and days with equal capital for each symbol."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from lobtui import spill
from lobtui.backtest import engine, matching
from lobtui.backtest.costs import QUEUE, QUOTE, Costs
from lobtui.backtest.market import BookDay, MarketDay
from lobtui.backtest.orders import session
from lobtui.backtest.orders.analysis import Attribution, OrderHistory
from lobtui.backtest.orders.follower import FOLLOWER
from lobtui.backtest.orders.interface import Program
from lobtui.backtest.orders.session import Carried, TradedDay
from lobtui.backtest.summary import Summary
from lobtui.metrics.thinning import extremes
from lobtui.results.backtest import Performance

Signs = np.ndarray | Callable[[MarketDay, slice], np.ndarray]  # -1, 0 or 1 for all decisions, or made a day at a time


class Merge(NamedTuple):
    """One date's decisions of several symbols, in the order of time."""

    order: np.ndarray
    ts: np.ndarray

    @classmethod
    def of(cls, each: list[np.ndarray]) -> "Merge":
        ts = np.concatenate(each)
        order = np.argsort(ts, kind="stable")
        return cls(order, ts[order])


def trade(
    day: MarketDay,
    targets: np.ndarray | Program,
    costs: Costs,
    account: np.ndarray,
    keeps_places: bool = False,
    carried: Carried | None = None,
) -> TradedDay:
    """Trade one symbol's day, towards target positions or by an order strategy. `carried` is the day before's."""
    if isinstance(targets, Program) or costs.pricing == QUEUE:
        assert isinstance(day, BookDay)
        program = targets if isinstance(targets, Program) else Program.of(FOLLOWER, targets)
        return session.trade(day, program, costs, account, keeps_places, carried.session if carried else None)
    book, arrivals, equity = day.market, day.arrivals(costs.latency_ns), np.empty(len(targets))
    taken = carried.taken if carried else np.zeros((2, book.price.shape[1] + 1, 3))
    fills = np.empty((len(targets) + 1, matching.FILL_WIDTH))
    count = engine.aggressive(
        book, arrivals, day.ts, day.stale_mid, targets, day.closes, costs, account, taken, equity, fills
    )
    if not day.next_day:
        return TradedDay(equity, fills[:count])
    last_own = day.next_day.first_row - 1
    reached = max(int(arrivals[-1]), last_own)
    matching.carry_depth(book._replace(ts=book.ts[: reached + 1]), taken)
    taken[:, :, 2] = reached - last_own  # as the next day numbers that row
    return TradedDay(equity, fills[:count], carried=Carried(taken))


class Accounts:
    """Keeps only its accounts, and so its total return."""

    def __init__(self, targets: Signs | Program, costs: Costs, capital: float, symbols: Iterable[str]) -> None:
        self.targets, self.costs, self.capital = targets, costs, capital
        names = list(symbols)
        share = capital / len(names)
        self._accounts = {symbol: matching.new_account(share, credit=capital - share) for symbol in names}
        self._values = dict.fromkeys(names, share)
        self._carried: dict[str, Carried | None] = {}
        self.traded = 0.0

    def trade(self, day: MarketDay, positions: slice, keeps_places: bool = False) -> TradedDay:
        targets = self.targets(day, positions) if callable(self.targets) else self.targets[positions]
        traded = trade(
            day, targets, self.costs, self._accounts[day.symbol], keeps_places, self._carried.get(day.symbol)
        )
        self._carried[day.symbol] = traded.carried
        self._record(day, positions, self._values[day.symbol], traded)
        self._values[day.symbol] = float(traded.equity[-1])
        self.traded += matching.traded_value(traded.fills, self.costs.multiplier)
        return traded

    def _record(self, day: MarketDay, positions: slice, opening: float, traded: TradedDay) -> None:
        pass

    def end_date(self, merges: dict[int, Merge] | None = None) -> None:
        """`merges` keeps what one portfolio works out for the others with its latency, on this date."""

    @property
    def total_return(self) -> float:
        return max(sum(self._values.values()) / self.capital - 1, -1.0)


class TrackedAccounts(Accounts):
    """Also keeps summary metrics and a thinned equity curve, and if asked, every step's profit and every fill."""

    def __init__(
        self,
        targets: Signs | Program,
        costs: Costs,
        capital: float,
        symbols: Iterable[str],
        risk_free: float = 0.0,
        points_per_day: int = 1000,
        in_full: bool = False,
        day_of: np.ndarray | None = None,
        days_a_year: float = 252,
    ) -> None:
        """`day_of` gives each decision's day, where one part holds many."""
        super().__init__(targets, costs, capital, symbols)
        self._day_of = day_of
        self.summary = Summary(capital, risk_free, days_a_year)
        self._points, self._in_full, self._decisions = points_per_day, in_full, 0
        self._today_ns: list[np.ndarray] = []  # of each symbol so far
        self._today = spill.Pile()  # the equity of a lone symbol, or the changes in each one's
        self._attribution: Attribution | None = None
        self.orders = OrderHistory()
        self._curve: list[tuple[np.ndarray, np.ndarray]] = []
        self._profits, self._fill_times, self._fills = spill.Pile(), spill.Pile(), spill.Pile()
        self._profits_of: dict[int, slice] = {}  # where each day's are, by the place of its first decision

    def _record(self, day: MarketDay, positions: slice, opening: float, traded: TradedDay) -> None:
        equity, fills = traded.equity, traded.fills
        self._today_ns.append(day.marked_ns(self.costs.latency_ns))
        self._today.add(equity if len(self._accounts) == 1 else np.diff(equity, prepend=opening))
        self._decisions += len(equity)
        steps, rows = fills[:, matching.STEP].astype(np.int64), fills[:, matching.ROW].astype(np.int64)
        self.summary.add_fills(fills, equity[steps] + sum(self._values.values()) - opening, self.costs.multiplier)
        times = day.market.ts[rows]
        if traded.orders is None:
            times = np.maximum(times, day.ts[steps] + max(self.costs.latency_ns, 0))
        else:
            times = session.fill_times(times, fills, traded.orders)
        if self._in_full:
            if isinstance(day, BookDay) and self.costs.pricing >= QUOTE:
                self._attribution = self._attribution or Attribution(self.costs.multiplier)
                self._attribution.add(day, times, fills)
                if traded.orders is not None:
                    self.orders.add(day, positions.start, traded.orders, times, fills, traded.still_open)
            kept = fills[:, : matching.FILL_WIDTH].copy()
            kept[:, matching.STEP] += positions.start
            kept[:, matching.ROW] = day.stored_rows(rows)
            self._fill_times.add(times)
            self._fills.add(kept)
            precision = np.float32 if self._day_of is None else np.float64
            self._profits_of[positions.start] = slice(len(self._profits), len(self._profits) + len(equity))
            self._profits.add(np.diff(equity, prepend=opening).astype(precision))

    def end_date(self, merges: dict[int, Merge] | None = None) -> None:
        days, merges = self._day_of, {} if merges is None else merges
        if len(self._accounts) == 1:
            ts, equity = self._today_ns[0], self._today.whole()
        else:
            if self.costs.latency_ns not in merges:
                merges[self.costs.latency_ns] = Merge.of(self._today_ns)
            order, ts = merges[self.costs.latency_ns]
            changes = self._today.whole()[order]
            equity = sum(self._values.values()) - changes.sum() + changes.cumsum()
            equity = equity.clip(0)
            if days is not None:  # the bars of one time are one step
                last = np.append(ts[1:] != ts[:-1], True)
                ts, equity, days = ts[last], equity[last], days[order][last]
        ends = np.append(np.flatnonzero(np.diff(days) > 0) if days is not None else [], len(ts) - 1).astype(np.int64)
        self.summary.add_days(ts, equity, ends)
        kept = np.union1d(extremes(equity, self._points), ends)
        self._curve.append((ts[kept], equity[kept]))
        self._today_ns, self._today = [], spill.Pile()

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        ts, equity = zip(*self._curve, strict=True)
        return np.concatenate(ts), np.concatenate(equity)

    def profits(self) -> np.ndarray:
        profits, firsts = self._profits.whole(), sorted(self._profits_of)
        if firsts == list(self._profits_of):
            return profits
        return spill.joined(profits[self._profits_of[first]] for first in firsts)

    def fills(self) -> tuple[np.ndarray, np.ndarray]:
        return self._fill_times.whole(), self._fills.whole()

    def performance(self) -> Performance:
        totals = np.sum(list(self._accounts.values()), axis=0)
        performance = self.summary.performance(exposure=totals[matching.EXPOSURE] / self._decisions)
        own: dict[str, Any] = {}
        if liquidated := sum(value <= 0 for value in self._values.values()):
            own["liquidated"] = liquidated
        if self._attribution:
            pnl = sum(self._values.values()) - self.capital
            parts = self._attribution.parts(pnl, float(totals[matching.CASH]) - self.capital)
            own |= {"pnl": pnl, "pnl_parts": parts, "rebates": self._attribution.rebates}
        if self.orders.days:
            stats = self.orders.stats()
            own |= {
                "orders": stats,
                "fill_rate": self.orders.fill_rate(),
                "markout_bps": dict(stats.markouts_bps).get(1000),
            }
        return performance.model_copy(update=own)
