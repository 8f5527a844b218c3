"""The samples that are traded on, each with the market that its order meets."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby
from operator import methodcaller

import numpy as np

from lobtui import resources
from lobtui.backtest import quotes
from lobtui.backtest.market import BarDay, Day
from lobtui.backtest.portfolio import Portfolio
from lobtui.data.store import Part
from lobtui.dataset.samples import Samples


class Decisions:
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

    def day(self, part: Part, positions: slice) -> Day:
        samples, rows = self.samples, self.rows[positions]
        common = self.ts[positions], samples.before[rows], bool(self.closes[positions.stop - 1]), part.symbol
        if samples.bars is None or samples.history is None:
            return Day(quotes.from_book(samples.pool.scan(part)), samples.seq[rows], *common)
        own = slice(rows[0], samples.offsets[samples.symbol[rows[0]] + 1])
        market = quotes.from_bars(samples.bars[own], samples.spread[own])
        return BarDay(
            market, 2 * (rows - own.start) + 1, *common, length_ns=samples.history.length_ns, first_sample=own.start
        )

    def days(self) -> Iterator[tuple[slice, Day]]:
        return ((positions, self.day(part, positions)) for part, positions in self.parts)

    def run(self, portfolios: list[Portfolio]) -> Iterator[None]:
        """Trade them all, reading each part once. Yields after each."""
        for _, parts in groupby(self.parts, lambda item: item[0].date):
            with ThreadPoolExecutor(resources.cores()) as pool:
                for part, positions in parts:
                    list(pool.map(methodcaller("trade", part.symbol, self.day(part, positions), positions), portfolios))
                    yield
            for portfolio in portfolios:
                portfolio.end_date()
