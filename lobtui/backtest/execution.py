"""How a source's samples are traded: the ladder of costs, and the market that each order meets."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from lobtui.backtest import costs, matching, quotes
from lobtui.backtest.bar_market import BarMarket
from lobtui.backtest.costs import Costs
from lobtui.backtest.funding import Funding
from lobtui.backtest.market import BarDay, BookDay, Market, MarketDay, NextDay
from lobtui.data.intervals import DAY_NS
from lobtui.data.quality import GAP_NS
from lobtui.data.store import Part
from lobtui.dataset.sources.bars.source import BarSource
from lobtui.dataset.sources.base import Source
from lobtui.dataset.sources.book.clocks import TRADABLE
from lobtui.errors import InputError
from lobtui.venues import terms

USUAL_CAPITAL, LEAST_LOTS = 10_000.0, 4
_KEPT_LEVELS = 2**22  # in all rows, at 32 bytes each
_FILL_COLUMNS = {
    "quantity": matching.QUANTITY,
    "price": matching.PRICE,
    "fee": matching.FEE,
    "position": matching.HELD,
    "pnl": matching.PNL,
}


def fill_columns(fills: np.ndarray) -> dict[str, pl.Series]:
    """The engine's fills, as the columns that follow their keys."""
    return {name: pl.Series(fills[:, column], nan_to_null=True) for name, column in _FILL_COLUMNS.items()}


class Neighbours(NamedTuple):
    """The days that trading runs on from and into, across midnight."""

    before: Part | None = None
    after: Part | None = None
    last_decision_ns: int = 0  # of the day after


class Execution(ABC):
    limits_size = True  # whether a larger order gets a worse price

    def __init__(self, source: Source, bar_ns: int = 0) -> None:
        settings = source.study.backtest
        self.source, self.settings, self.bar_ns = source, settings, bar_ns
        self.terms = terms.shared(settings, source.facts.venues, bars=bool(bar_ns))
        if settings.holding and self.terms.shorts and self.terms.same_day_resale:
            raise InputError("backtest.holding is only for venues that forbid shorts or same-day resale.")
        self.ladder, self.funding = costs.ladder(settings, self.terms, source.study.seed), Funding(source, self.terms)
        self.capital = settings.capital or self._usual_capital()

    def _usual_capital(self) -> float:
        """The default capital: several lots for each position, at the first validation period's highest price."""
        if not self.terms.lot:
            return USUAL_CAPITAL
        source, settings = self.source, self.settings
        price = source.mid[source.periods()[0].validation].max(initial=source.mid[0])
        positions = settings.k if settings.strategy == "top_k" else len(source.symbols)
        needed = LEAST_LOTS * self.terms.lot * price * self.terms.multiplier * positions / settings.fraction
        return max(USUAL_CAPITAL, 10.0 ** math.ceil(math.log10(needed)))

    @property
    def allows_shorts(self) -> bool:
        """Whether a target may be short. Where the venue forbids that, it means selling from the holding."""
        return self.settings.allows_shorts and bool(self.terms.shorts or self.settings.holding)

    @property
    def locks_purchases(self) -> bool:
        """Whether the rule on resale can keep a position from being closed at the next decision."""
        return not self.terms.same_day_resale and self.bar_ns < DAY_NS

    @property
    def closes_days(self) -> bool:
        """Whether positions are closed at the end of an ordinary day."""
        return False

    def closes_day(self, part: Part, last_decision_ns: int) -> bool:
        """Whether positions are closed at a part's last decision, though more of the symbol follows."""
        return False

    @property
    def days_a_year(self) -> float:
        """How many daily returns a year has. A bar that is longer than a day gives only one."""
        if self.bar_ns > DAY_NS:
            return costs.YEAR_NS / self.bar_ns
        return 365 if self.terms.instrument == "crypto" else 252

    @property
    def spread(self) -> np.ndarray:
        return self.source.traded_spread

    @property
    def final_rung(self) -> str:
        """`net`, or where the fees are unknown, the last rung that can be priced."""
        return "net" if "net" in self.ladder else "spread"

    @property
    def final_costs(self) -> Costs:
        return self.ladder[self.final_rung]

    @property
    def by_queue_model(self) -> dict[str, Costs]:
        """The final costs under each queue model that the data allows, if orders rest."""
        return {}

    @abstractmethod
    def market_day(self, part: Part, rows: np.ndarray, closes: bool, neighbours: Neighbours) -> MarketDay:
        """The market of one part, with decisions at these samples."""

    @abstractmethod
    def day_numbers(self, rows: np.ndarray) -> np.ndarray | None:
        """Each sample's day, if one part holds many days."""

    @abstractmethod
    def holding_times_ms(self, horizon_samples: float) -> Sequence[float]:
        """The least holding times that tuning tries."""

    @abstractmethod
    def latencies_ms(self) -> Sequence[float]:
        """The latencies at which a model's positions are also priced."""

    def fills_table(self, times: np.ndarray, fills: np.ndarray, decisions: np.ndarray) -> pl.DataFrame:
        """The engine's fills under their keys. `decisions` are the samples that their steps count."""
        keys = self._fill_keys(times, fills, decisions)
        return keys.with_columns(ts=pl.Series(times).cast(pl.Datetime("ns")), **fill_columns(fills))

    @abstractmethod
    def _fill_keys(self, times: np.ndarray, fills: np.ndarray, decisions: np.ndarray) -> pl.DataFrame: ...


class BookExecution(Execution):
    """Orders cross the spread and walk the depth, or rest in its queues."""

    @cached_property
    def by_queue_model(self) -> dict[str, Costs]:
        if not self.settings.rests_orders or "net" not in self.ladder:
            return {}
        exact = all(quotes.has_order_ids(self.source.pool.scan(part)) for part in self.source.pool.parts)
        models = [costs.EXACT] if exact else []
        models += [costs.CAUTIOUS, costs.OPTIMISTIC]
        return {costs.QUEUE_MODELS[model]: self.final_costs._replace(queue=model) for model in models}

    def market_day(self, part: Part, rows: np.ndarray, closes: bool, neighbours: Neighbours) -> MarketDay:
        source, book, resumes = self.source, self._book(part, neighbours), neighbours.before is not None
        market = self._market(book, (part, neighbours.before, neighbours.after))
        market = market._replace(funding=self.funding.sums(part.symbol, market.ts))
        decisions = source.seq[rows] + resumes, source.ts[rows], source.before[rows]
        flow = quotes.order_flow(book, market) if self.settings.rests_orders else None
        if flow and flow.traits.has_order_ids and neighbours.before:
            quotes.add_earlier_joins(flow.events, book, source.pool.scan(neighbours.before))
        next_day = NextDay(part.rows + resumes, neighbours.last_decision_ns) if neighbours.after else None
        snapshots = quotes.snapshot_rows(book)
        return BookDay(market, *decisions, closes, part.symbol, resumes, next_day, order_flow=flow, snapshots=snapshots)

    def _market(self, book: pl.LazyFrame, parts: tuple[Part | None, ...]) -> Market:
        """Tuning and testing go through the same days, which are read only once if together they are small."""
        key = tuple(part and part.id for part in parts)
        market = self._kept_markets.get(key) or quotes.from_book(book)
        if sum(part.rows * part.levels for part in self.source.pool.parts) <= _KEPT_LEVELS:
            self._kept_markets[key] = market
        return market

    @cached_property
    def _kept_markets(self) -> dict[object, Market]:
        return {}

    def _book(self, part: Part, neighbours: Neighbours) -> pl.LazyFrame:
        """A day's rows, after the last of the day before, and before those of the next that its orders may meet."""
        scan, (before, after, _) = self.source.pool.scan, neighbours
        pieces = [scan(before).tail(1).collect().lazy(), scan(part)] if before else [scan(part)]
        if after:
            until_ns = after.first_ts_ns + GAP_NS + round(self.settings.latency_ms * 1e6)
            pieces.append(scan(after).filter(pl.col("ts").cast(pl.Int64) <= until_ns).collect().lazy())
        return pl.concat(pieces, how="diagonal_relaxed")

    @property
    def closes_days(self) -> bool:
        return self.terms.instrument != "crypto" and bool(self.terms.same_day_resale or self.settings.holding)

    def closes_day(self, part: Part, last_decision_ns: int) -> bool:
        """Whether positions are closed for the night. Nobody foresees a halt or a price limit that ends the day."""
        if not self.closes_days:
            return False
        if not (part.quality.halts or part.quality.empty_levels):
            return True
        rows = self.source.pool.scan(part).select(pl.col("ts").cast(pl.Int64), "halted", tradable=TRADABLE)
        last_ns, halted = rows.select(pl.col("ts").filter("tradable").max(), pl.col("halted").last()).collect().row(0)
        stopped = halted or (self.terms.price_limit and part.last_ts_ns - last_ns > GAP_NS)
        return not stopped or last_ns - last_decision_ns > GAP_NS

    def day_numbers(self, rows: np.ndarray) -> None:
        return None

    def holding_times_ms(self, horizon_samples: float) -> Sequence[float]:
        return 0.0, 1e3, 5e3, 30e3, 120e3

    def latencies_ms(self) -> Sequence[float]:
        return 0, 0.1, 1, 10, 100, 1000, 10_000

    def _fill_keys(self, times: np.ndarray, fills: np.ndarray, decisions: np.ndarray) -> pl.DataFrame:
        source, (steps, seq) = self.source, fills[:, [matching.STEP, matching.ROW]].astype(np.int64).T
        parts = source.offsets.searchsorted(decisions[steps], "right") - 1
        day_rows = np.array([part.rows for part in source.pool.parts])[parts]
        after_midnight = seq >= day_rows
        date = pl.col("date") + pl.duration(days=pl.lit(after_midnight).cast(pl.Int64))
        return source.keys(decisions[steps]).with_columns(date=date, seq=seq - day_rows * after_midnight)


class BarExecution(Execution):
    """Orders fill at the next open that has volume."""

    source: BarSource

    def __init__(self, source: BarSource) -> None:
        source.require_positive("A backtest")
        super().__init__(source, source.history.length_ns)
        if self.settings.execution == "passive":
            raise InputError("backtest.execution: passive orders need the queues of an order book, which bars lack.")
        self.bars = BarMarket(source, self.terms, self.funding)
        self.limits_size = bool(self.bars.has_volume.any())

    def market_day(self, part: Part, rows: np.ndarray, closes: bool, neighbours: Neighbours) -> MarketDay:
        source, symbol = self.source, int(self.source.symbol[rows[0]])
        own = slice(rows[0], source.offsets[symbol + 1])
        market, closing_rows = self.bars.market(own), 2 * (rows - own.start) + 1
        decisions = closing_rows, source.ts[rows], source.before[rows]
        return BarDay(market, *decisions, closes, part.symbol, length_ns=self.bar_ns, first_sample=own.start)

    def day_numbers(self, rows: np.ndarray) -> np.ndarray:
        return self.source.day[rows]

    def holding_times_ms(self, horizon_samples: float) -> Sequence[float]:
        return [horizons * (horizon_samples * self.bar_ns / 1e6) for horizons in (0, 1, 4, 16)]

    def latencies_ms(self) -> Sequence[float]:
        return [bars * self.bar_ns / 1e6 for bars in (0, 1, 2, 3, 5, 10)]

    def _fill_keys(self, times: np.ndarray, fills: np.ndarray, decisions: np.ndarray) -> pl.DataFrame:
        bars = fills[:, matching.ROW].astype(np.int64)
        # Under data.decide_at, an order for one bar fills within the bar before.
        return self.source.keys(bars - (times < self.source.bars["ts"].cast(pl.Int64).to_numpy()[bars]))


def for_source(source: Source) -> Execution:
    return BarExecution(source) if isinstance(source, BarSource) else BookExecution(source)
