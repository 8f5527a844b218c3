"""Trading each symbol by itself: an account for each follows targets of short, flat or long."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import groupby, pairwise
from typing import cast

import numpy as np
import polars as pl

from lobtui import resources, spill
from lobtui.backtest import costs
from lobtui.backtest.accounts import Accounts, Merge, Signs, TrackedAccounts
from lobtui.backtest.costs import Costs
from lobtui.backtest.environment import AgentMarket
from lobtui.backtest.execution import Execution, Neighbours, for_source
from lobtui.backtest.market import MarketDay
from lobtui.backtest.orders import tables
from lobtui.backtest.orders.interface import Program
from lobtui.backtest.simulator import Portfolio, Simulator
from lobtui.data.store import Part
from lobtui.dataset.sources.base import Source
from lobtui.errors import InputError
from lobtui.metrics.grouping import groups
from lobtui.metrics.thinning import extremes

CURVE_POINTS, PRICE_POINTS = 1500, 2000


class Decisions(Simulator[Signs | Program]):
    crosses_midnight = True  # on a book that never closes

    def __init__(self, execution: Execution, rows: np.ndarray) -> None:
        super().__init__(execution, rows)
        self.ts, self.parts = spill.take(self.source.ts, rows), list(self.source.by_part(rows))
        last_parts = {part.symbol: part for part, _ in self.parts}
        self.symbols = sorted(last_parts)
        self.closes = spill.full(len(rows), False, bool)  # a market close, or a symbol's last row
        for part, positions in self.parts:
            last = positions.stop - 1
            self.closes[last] = part is last_parts[part.symbol] or execution.closes_day(part, int(self.ts[last]))
        self.neighbours = {part.id: Neighbours() for part, _ in self.parts}
        for (part, own), (after, later) in pairwise(self.parts) if self.crosses_midnight else ():
            if self.source.following(part) is after and not self.closes[own.stop - 1]:
                self.neighbours[part.id] = Neighbours(self.neighbours[part.id].before, after, self.ts[later.stop - 1])
                self.neighbours[after.id] = Neighbours(before=part)
        self._places = groups(spill.take(self.source.symbol, rows)) if len(self.symbols) > 1 else [slice(None)]
        self._day_numbers = execution.day_numbers(rows)

    def per_symbol(self, rule: Callable[[slice | np.ndarray], np.ndarray]) -> np.ndarray:
        """Targets for all decisions, from a rule that is given one symbol's places at a time."""
        targets = spill.full(len(self.rows), 0, np.int8)
        for places in self._places:
            targets[places] = rule(places)
            spill.release()
        return targets

    def days(self) -> Iterator[tuple[slice, MarketDay]]:
        return ((positions, self._day(part, positions)) for part, positions in self.parts)

    def _day(self, part: Part, positions: slice) -> MarketDay:
        closes = bool(self.closes[positions.stop - 1])
        return self.execution.market_day(part, self.rows[positions], closes, self.neighbours[part.id])

    def price(self, targets: Signs | Program, costs: Costs, capital: float | None = None) -> Accounts:
        return Accounts(targets, costs, capital or self.execution.capital, self.symbols)

    def track(self, targets: Signs | Program, costs: Costs, in_full: bool) -> TrackedAccounts:
        capital, risk_free = self.execution.capital, self.settings.risk_free
        points = max(CURVE_POINTS // len({part.date for part, _ in self.parts}), 2)
        days = self._day_numbers, self.execution.days_a_year
        return TrackedAccounts(targets, costs, capital, self.symbols, risk_free, points, in_full, *days)

    def run(self, portfolios: Sequence[Portfolio], progress: Callable[[int, int], None]) -> None:
        accounts, done = cast(list[Accounts], portfolios), 0
        with ThreadPoolExecutor(resources.cores()) as pool:
            for _, parts in groupby(sorted(self.parts, key=_date), _date):
                for part, positions in parts:
                    progress(done, len(self.parts))
                    list(pool.map(partial(_trade, self._day(part, positions), positions), accounts))
                    done += 1
                merges: dict[int, Merge] = {}
                for each in accounts:
                    each.end_date(merges)

    def ever_holds(self, targets: Signs | Program) -> bool:
        return not isinstance(targets, np.ndarray) or bool(targets.any())

    def orders(self, portfolio: Portfolio) -> Iterator[pl.DataFrame]:
        for first, orders in cast(TrackedAccounts, portfolio).orders.days:
            yield self._keyed(first, tables.orders_frame(orders))

    def queue_places(self, portfolio: Portfolio) -> Iterator[pl.DataFrame]:
        """They can be as many as the book's rows, so they are made a day at a time, by trading again."""
        tracked = cast(TrackedAccounts, portfolio)
        again = self.price(tracked.targets, tracked.costs)
        for positions, day in self.days() if tracked.orders.days else ():
            places = again.trade(day, positions, keeps_places=True).places
            assert places is not None
            yield self._keyed(positions.start, tables.places_frame(places))

    def _keyed(self, decision: int, frame: pl.DataFrame) -> pl.DataFrame:
        """With the symbol and the date of a decision."""
        return (
            self.source.keys(self.rows[[decision]])
            .select("symbol", "date")
            .join(frame, how="cross", maintain_order="right")
        )

    def prices(self) -> Iterator[pl.DataFrame]:
        source = self.source
        for rows in (self.rows[places] for places in self._places):
            kept = rows[extremes(spill.take(source.mid, rows), max(PRICE_POINTS // len(source.symbols), 100))]
            yield source.keys(kept).select("symbol", "ts", price=source.mid[kept])


def _trade(day: MarketDay, positions: slice, accounts: Accounts) -> None:
    """It returns nothing, or the day's equity would be held for hundreds of portfolios at once."""
    accounts.trade(day, positions)


def _date(day: tuple[Part, slice]) -> str:
    return day[0].date


def agent_market(source: Source) -> AgentMarket:
    """The market that an agent learns in. Its orders always cross the spread."""
    if source.untradable:
        raise InputError(f"An agent learns by trading. {source.untradable}")
    execution = for_source(source)
    net, capital = costs.crossing(execution.final_costs), execution.capital / len(source.symbols)
    return AgentMarket(net, capital, execution.allows_shorts, lambda rows: Decisions(execution, rows).days())
