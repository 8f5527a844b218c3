"""Target positions under one set of terms, followed over many symbols and days with equal capital for each symbol."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from lobtui.backtest import engine
from lobtui.backtest.market import BarDay, Day
from lobtui.backtest.summary import Summary
from lobtui.backtest.terms import QUEUE, Terms
from lobtui.metrics.thinning import extremes

MARKOUT_NS = 10**9
Targets = np.ndarray | Callable[[Day, slice], np.ndarray]  # for all decisions, or made a day at a time


def trade(day: Day, targets: np.ndarray, terms: Terms, account: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One symbol's day: the equity at each decision, and the fills."""
    book, arrivals, equity = day.market, day.arrivals(terms.latency_ns), np.empty(len(targets))
    taken = np.zeros((2, book.price.shape[1] + 1, 3))
    if terms.pricing == QUEUE:
        fills = np.empty((np.count_nonzero(book.traded_side) + 1, 8))
        count = engine.passive(
            book, day.rows, day.ts, arrivals[-1], targets, day.closes, terms, account, taken, equity, fills
        )
    else:
        fills = np.empty((len(targets), 8))
        count = engine.aggressive(
            book, arrivals, day.ts, day.stale_mid, targets, day.closes, terms, account, taken, equity, fills
        )
    return equity, fills[:count]


class Portfolio:
    """Keeps only its accounts, and so its total return."""

    def __init__(self, targets: Targets, terms: Terms, capital: float, symbols: Iterable[str]) -> None:
        self._targets, self.terms, self.capital = targets, terms, capital
        names = list(symbols)
        self._accounts = {symbol: engine.new_account(capital / len(names)) for symbol in names}
        self._values = dict.fromkeys(names, capital / len(names))

    def trade(self, symbol: str, day: Day, positions: slice) -> None:
        targets = self._targets(day, positions) if callable(self._targets) else self._targets[positions]
        equity, fills = trade(day, targets, self.terms, self._accounts[symbol])
        self._record(day, positions, self._values[symbol], equity, fills)
        self._values[symbol] = float(equity[-1])

    def _record(self, day: Day, positions: slice, opening: float, equity: np.ndarray, fills: np.ndarray) -> None:
        pass

    def end_date(self) -> None:
        pass

    @property
    def total_return(self) -> float:
        return sum(self._values.values()) / self.capital - 1


class Tracked(Portfolio):
    """Also keeps summary metrics and a thinned equity curve, and if asked, every step's profit and every fill."""

    def __init__(
        self,
        targets: Targets,
        terms: Terms,
        capital: float,
        symbols: Iterable[str],
        risk_free: float = 0.0,
        points_per_day: int = 1000,
        in_full: bool = False,
        day_of: np.ndarray | None = None,
    ) -> None:
        """`day_of` gives each decision's day, where one part holds many."""
        super().__init__(targets, terms, capital, symbols)
        self._day_of = day_of
        self.summary = Summary(capital, risk_free)
        self._points, self._in_full, self._decisions = points_per_day, in_full, 0
        self._today: list[tuple[np.ndarray, float, np.ndarray]] = []
        self._markout = np.zeros(2)  # profit a second after passive fills, and their value
        self.curve: list[tuple[np.ndarray, np.ndarray]] = []
        self.profits: list[np.ndarray] = []
        self.fills: list[tuple[np.ndarray, np.ndarray]] = []  # their times, and the engine's rows

    def _record(self, day: Day, positions: slice, opening: float, equity: np.ndarray, fills: np.ndarray) -> None:
        self._today.append((day.marked_ns(self.terms.latency_ns), opening, equity))
        self._decisions += len(equity)
        steps, rows = fills[:, engine.STEP].astype(np.int64), fills[:, engine.ROW].astype(np.int64)
        self.summary.add_fills(fills, equity[steps] + sum(self._values.values()) - opening, self.terms.multiplier)
        times = day.market.ts[rows]
        if self.terms.pricing == QUEUE:
            rested = day.market.traded_side[rows] * fills[:, engine.QUANTITY] > 0
            later = day.market.mid[np.searchsorted(day.market.ts, times[rested] + MARKOUT_NS, side="right") - 1]
            quantity, price = fills[rested, engine.QUANTITY], fills[rested, engine.PRICE]
            self._markout += quantity @ (later - price), np.abs(quantity) @ price
        else:
            times = np.maximum(times, day.ts[steps] + max(self.terms.latency_ns, 0))
        if self._in_full:
            kept = fills.copy()
            kept[:, engine.STEP] += positions.start
            kept[:, engine.ROW] = day.first_sample + rows // 2 if isinstance(day, BarDay) else rows
            self.fills.append((times, kept))
            self.profits.append(
                np.diff(equity, prepend=opening).astype(np.float32 if self._day_of is None else np.float64)
            )

    def end_date(self) -> None:
        days = self._day_of
        if len(self._accounts) == 1:
            ts, _, equity = self._today[0]
        else:
            ts = np.concatenate([ts for ts, _, _ in self._today])
            order = np.argsort(ts, kind="stable")
            changes = np.concatenate([np.diff(equity, prepend=opening) for _, opening, equity in self._today])[order]
            ts, equity = ts[order], sum(self._values.values()) - changes.sum() + changes.cumsum()
            if days is not None:  # the bars of one time are one step
                last = np.append(ts[1:] != ts[:-1], True)
                ts, equity, days = ts[last], equity[last], days[order][last]
        ends = np.append(np.flatnonzero(np.diff(days) > 0) if days is not None else [], len(ts) - 1).astype(np.int64)
        self.summary.add_days(ts, equity, ends)
        kept = np.union1d(extremes(equity, self._points), ends)
        self.curve.append((ts[kept], equity[kept]))
        self._today = []

    def metrics(self) -> dict[str, Any]:
        totals = np.sum(list(self._accounts.values()), axis=0)
        metrics = self.summary.metrics() | {"exposure": float(totals[engine.EXPOSURE] / self._decisions)}
        if self.terms.pricing == QUEUE:
            ordered, (profit, value) = totals[engine.ORDERED], self._markout
            metrics["fill_rate"] = float(totals[engine.FILLED] / ordered) if ordered else None
            metrics["markout_bps"] = float(profit / value * 1e4) if value else None
        return metrics
