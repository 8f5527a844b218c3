"""Target positions under one set of terms, followed over many symbols and days with equal capital for each symbol."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import methodcaller
from typing import Any

import numpy as np

from lobtui import resources
from lobtui.backtest import engine, quotes
from lobtui.backtest.market import Day
from lobtui.backtest.summary import Summary
from lobtui.backtest.terms import QUEUE, Terms
from lobtui.dataset.samples import Samples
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
    ) -> None:
        super().__init__(targets, terms, capital, symbols)
        self.summary = Summary(capital, risk_free)
        self._points, self._in_full, self._decisions = points_per_day, in_full, 0
        self._today: list[tuple[np.ndarray, float, np.ndarray]] = []
        self._markout = np.zeros(2)  # profit a second after passive fills, and their value
        self.curve: list[tuple[np.ndarray, np.ndarray]] = []
        self.profits: list[np.ndarray] = []
        self.fills: list[tuple[np.ndarray, np.ndarray]] = []  # their times, and the engine's rows

    def _record(self, day: Day, positions: slice, opening: float, equity: np.ndarray, fills: np.ndarray) -> None:
        self._today.append((day.ts, opening, equity))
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
            self.fills.append((times, kept))
            self.profits.append(np.diff(equity, prepend=opening).astype(np.float32))

    def end_date(self) -> None:
        if len(self._accounts) == 1:
            ts, _, equity = self._today[0]
        else:
            ts = np.concatenate([ts for ts, _, _ in self._today])
            order = np.argsort(ts, kind="stable")
            changes = np.concatenate([np.diff(equity, prepend=opening) for _, opening, equity in self._today])[order]
            ts, equity = ts[order], sum(self._values.values()) - changes.sum() + changes.cumsum()
        self.summary.add_day(ts, equity)
        kept = extremes(equity, self._points)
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


class Decisions:
    """The samples that are traded on, in their days."""

    def __init__(self, samples: Samples, rows: np.ndarray) -> None:
        self.samples, self.rows, self.ts = samples, rows, samples.ts[rows]
        self.parts = list(samples.by_part(rows))
        last_parts = {part.symbol: part for part, _ in self.parts}
        self.symbols = sorted(last_parts)
        self.closes = np.zeros(len(rows), bool)  # a market close, or a symbol's last row
        for part, positions in self.parts:
            self.closes[positions.stop - 1] = part.instrument != "crypto" or part is last_parts[part.symbol]
        self._places: list[slice | np.ndarray] = [slice(None)]
        if len(self.symbols) > 1:
            order = np.argsort(samples.symbol[rows], kind="stable")
            self._places = list(np.split(order, np.flatnonzero(np.diff(samples.symbol[rows][order])) + 1))

    def per_symbol(self, strategy: Callable[[slice | np.ndarray], np.ndarray]) -> np.ndarray:
        """Targets for all decisions, from a strategy that is given one symbol's places at a time."""
        targets = np.empty(len(self.rows), np.int8)
        for places in self._places:
            targets[places] = strategy(places)
        return targets

    def run(self, portfolios: list[Portfolio]) -> Iterator[None]:
        """Trade them all, reading each day once. Yields after each."""
        for _, parts in groupby(self.parts, lambda item: item[0].date):
            for part, positions in parts:
                rows, book = self.rows[positions], quotes.from_book(self.samples.pool.scan(part))
                closes = bool(self.closes[positions.stop - 1])
                day = Day(
                    book, self.samples.seq[rows], self.ts[positions], self.samples.before[rows], closes, part.symbol
                )
                with ThreadPoolExecutor(resources.cores()) as pool:
                    list(pool.map(methodcaller("trade", part.symbol, day, positions), portfolios))
                yield
            for portfolio in portfolios:
                portfolio.end_date()
