"""What a backtest took to be true, and where each fact came from."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lobtui.backtest import matching, quotes
from lobtui.backtest.artefacts import BarArtefacts
from lobtui.backtest.costs import DELISTING_RETURN, QUEUE_MODELS
from lobtui.backtest.execution import BarExecution, Execution
from lobtui.backtest.market import bars_missed
from lobtui.backtest.orders.session import queue_model
from lobtui.backtest.parents import Parents
from lobtui.backtest.simulator import FilledPortfolio, Simulator, TrackedPortfolio
from lobtui.data.columns import EXECUTIONS
from lobtui.dataset.sources.base import Source
from lobtui.results.assumptions import MULTIPLIER, Assumption, Origin
from lobtui.study.backtest import Backtest
from lobtui.text import counted, milliseconds, percent
from lobtui.venues.profile import Tax

SMALL_ORDER = 100_000.0  # in currency: the most that is taken to fill where the data does not show the market's size
MOST_OF_VOLUME = 0.1  # past this share of what was traded, the market would not have gone on as it did
UNIVERSE_SYMBOLS = 10  # so many symbols are a universe, and not a few that were named
_SIDES = {"buy": "purchases", "sell": "sales", "both": "every trade"}


def listed(period: Simulator[Any], portfolio: TrackedPortfolio) -> list[Assumption]:
    """List the assumptions of a backtest. `portfolio` is the graded one, at the last rung."""
    execution, lister = period.execution, _Lister(period, portfolio)
    own = lister.of_bars(execution, portfolio) if isinstance(execution, BarExecution) else lister.of_book()
    return [*period.source.facts.assumptions, *lister.of_venue(), *own, *lister.of_volume(), *lister.of_prices()]


def of_parents(period: Parents, portfolio: FilledPortfolio) -> list[Assumption]:
    """List the assumptions of working parent orders. They need no capital, borrow nothing and hold no position."""
    lister = _Lister(period, portfolio)
    return [*period.source.facts.assumptions, *lister.of_fees(), *lister.of_schedules(period), *lister.of_book()]


def has_trades(source: Source) -> bool:
    book = source.pool.scan(source.pool.parts[-1])
    return bool(book.select(pl.col("type").is_in(EXECUTIONS).any()).collect().item())


def describe_terms(execution: Execution) -> str:
    """A sentence on the venue's taxes and rules, or nothing if it has none that matter."""
    taxes = _taxes(execution) if any(tax.bps >= 1 for tax in execution.terms.taxes) else []
    if not (found := taxes + _rules(execution)):
        return ""
    name = next(iter(execution.source.facts.venues.values())).name
    hint = " backtest.holding trades around shares that are held already." if _needs_holding(execution) else ""
    return f"It trades under {name}'s taxes and rules: {'; '.join(found)}.{hint}"


def _needs_holding(execution: Execution) -> bool:
    return execution.locks_purchases and not execution.settings.holding


def _taxes(execution: Execution) -> list[str]:
    first, last = (date.fromisoformat(execution.source.dates[end]) for end in (0, -1))

    def described(tax: Tax) -> str:
        start = f" from {tax.start}" if tax.start and tax.start > first else ""
        end = f" until {tax.end}" if tax.end and tax.end < last else ""
        return f"{tax.name} of {tax.bps:g} bp on {_SIDES[tax.side]}{start}{end}"

    return [described(tax) for tax in execution.terms.taxes if tax.applies(first, last)]


def _rules(execution: Execution) -> list[str]:
    own, rules = execution.terms, []
    if not own.shorts:
        rules.append("no short sales")
    if not own.same_day_resale:
        rules.append("no sale on the day of purchase (T+1)")
    if own.lot > 1:
        rules.append(f"lots of {own.lot:,g}")
    if own.price_limit:
        rules.append(f"price limits of ±{own.price_limit:.0%}")
    return rules


@dataclass(frozen=True, eq=False)
class _Lister:
    """Lists the assumptions of one portfolio, a topic at a time."""

    period: Simulator[Any]
    portfolio: FilledPortfolio

    @property
    def settings(self) -> Backtest:
        return self.period.settings

    def _source(self, *keys: str, otherwise: Origin) -> Origin:
        """Where a fact came from: the user, if the study sets one of these keys."""
        stated = any(getattr(self.settings, key) != Backtest.model_fields[key].default for key in keys)
        return "user" if stated else otherwise

    @cached_property
    def _fills(self) -> tuple[np.ndarray, np.ndarray]:
        return self.portfolio.fills()

    def of_fees(self) -> Iterator[Assumption]:
        execution, own = self.period.execution, self.period.execution.terms
        yield self._fees()
        if own.instrument == "futures" and (own.fees or own.multiplier != 1):
            source = self._source("multiplier", otherwise="venue")
            value = f"{own.multiplier:,g} a point"
            yield Assumption(name=MULTIPLIER, value=value, number=own.multiplier, source=source)
        if taxes := _taxes(execution):
            yield Assumption(name="taxes", value="; ".join(taxes), source="venue")

    def of_schedules(self, period: Parents) -> Iterator[Assumption]:
        settings, schedules = self.settings, period.schedules
        sizes = ", ".join(f"{own.quantity:,.10g} of {symbol}" for symbol, own in schedules.items())
        lots = f", in lots of {lot:,g}" if (lot := period.execution.terms.lot) > 1 else ""
        value = f"{sizes}{lots}; a sell is of what is held already"
        yield Assumption(name="parents", value=value, source=self._source("quantity", otherwise="guess"))
        length = milliseconds(next(iter(schedules.values())).parent_ns / 1e6)
        value = f"{length}, in {settings.children:,} {'child' if settings.children == 1 else 'children'}"
        source = self._source("parent_ms", otherwise="guess")
        yield Assumption(name="schedule", value=f"{value}, by {settings.slicing}", source=source)

    def of_venue(self) -> Iterator[Assumption]:
        execution, settings, own = self.period.execution, self.settings, self.period.execution.terms
        yield from self.of_fees()
        if rules := _rules(execution):
            yield Assumption(name="rules", value="; ".join(rules), source="venue")
        if settings.holding:
            yield Assumption(name="holding", value=f"{settings.holding:,.0f} shares of each symbol", source="user")
        if own.fees and own.fees.borrow_bps and own.shorts and settings.allows_shorts:
            value = f"always available, at {own.fees.borrow_bps:g} bp a year"
            yield Assumption(name="shorts", value=value, source=self._source("borrow_bps", otherwise="venue"))
        if usual_bps := execution.funding.usual_bps:
            given, usual = len(execution.funding.given), f"either side pays {usual_bps:g} bp a day"
            value = f"the rates of {counted(given, 'symbol')}; at other times, {usual}" if given else usual
            every = given == len(self.period.source.symbols)
            yield Assumption(name="funding", value=value, source="file" if every else "guess")
        yield Assumption(
            name="capital", value=f"{execution.capital:,.0f}", source=self._source("capital", otherwise="guess")
        )

    def _fees(self) -> Assumption:
        own = self.period.execution.terms
        futures = own.instrument == "futures"
        if not own.fees:
            keys = "backtest.multiplier and backtest.fee_per_contract" if futures else "backtest.fee_bps"
            doubt = f"The venue's profile has no fees for these symbols, so there is no `net`: set {keys}."
            return Assumption(name="fees", value="unknown", source="guess", doubt=doubt)

        def described(bps: float, per_unit: float) -> str:
            each = [f"{per_unit:g} a {'contract' if futures else 'share'}"] if per_unit else []
            return " and ".join(([f"{bps:g} bp"] if bps else []) + each) or "none"

        value = described(own.fees.taker_bps, own.fees.taker_per_unit)
        if self.settings.rests_orders:
            value += f" to take; {described(own.fees.maker_bps, own.fees.maker_per_unit)} to make"
        keys_stated = ("fee_bps", "maker_fee_bps", "fee_per_share", "maker_fee_per_share", "fee_per_contract")
        return Assumption(name="fees", value=value, source=self._source(*keys_stated, otherwise="venue"))

    def of_book(self) -> Iterator[Assumption]:
        settings, pool = self.settings, self.period.source.pool
        latency = milliseconds(settings.latency_ms)
        if quotes.snapshot_rows(pool.scan(pool.parts[-1])) is not None:
            latency += ", and then the next snapshot"
        if settings.rests_orders:
            others = {"to cancel": settings.cancel_latency_ms, "to hear of a fill": settings.report_latency_ms}
            latency += "".join(f"; {milliseconds(ms)} {what}" for what, ms in others.items() if ms is not None)
            latency += f"; with a jitter of {settings.latency_jitter:g}" if settings.latency_jitter else ""
        yield Assumption(name="latency", value=latency, source=self._source("latency_ms", otherwise="guess"))
        fills = self._resting_fills() if settings.rests_orders else "at the displayed depth"
        source = self._source("queue", otherwise="file")
        yield Assumption(name="fills", value=f"{fills}, in a market that does not react", source=source)

    def of_volume(self) -> Iterator[Assumption]:
        """Depth limits an order that crosses. Only the market's volume limits one that rests."""
        source, rows = self.period.source, self.period.rows
        if not self.settings.rests_orders or not has_trades(source):
            return
        volume = 0.0
        for part, own in source.by_part(rows):
            scored = pl.col("ts").cast(pl.Int64).is_between(*source.ts[rows[own][[0, -1]]].tolist())
            trades = source.pool.scan(part).filter(scored, pl.col("type").is_in(EXECUTIONS))
            volume += trades.select(pl.col("size").sum()).collect().item()
        filled = np.abs(self._fills[1][:, matching.QUANTITY]).sum()
        doubt = (
            f"It trades {filled:,.10g} where the whole market traded {volume:,.10g}, so others would have reacted: "
            "lower backtest.quantity or backtest.capital."
        )
        yield Assumption(
            name="size",
            value=f"{filled / volume:.1%} of the market's volume" if volume else "more than the market's volume",
            source=self._source("capital", "quantity", "fraction", "max_position", otherwise="guess"),
            doubt=doubt if filled > MOST_OF_VOLUME * volume else "",
        )

    def _resting_fills(self) -> str:
        pool = self.period.source.pool
        if not has_trades(self.period.source):
            return "only when the opposite quote reaches the order, since the data has no trades"
        book = pool.scan(pool.parts[-1])
        _, traits = quotes.order_flow(book, quotes.from_book(book))
        model = QUEUE_MODELS[queue_model(self.portfolio.costs.queue, traits)]
        return f"by the `{model}` queue model, on a tick of {traits.tick:g}"

    def of_bars(self, execution: BarExecution, portfolio: TrackedPortfolio) -> Iterator[Assumption]:
        settings, source, bars = self.settings, execution.source, execution.bars
        where = "the next close" if "open" in source.history.lacking() else "the next open"
        where = "that day's close" if source.study.data.decide_at else where
        if missed := bars_missed(round(settings.latency_ms * 1e6), execution.bar_ns):
            where += f", {counted(missed, 'bar')} late"
        yield Assumption(name="fills", value=f"at {where}", source=self._source("latency_ms", otherwise="file"))
        spread = f"{np.mean(execution.spread[self.period.rows] / source.mid[self.period.rows]) * 1e4:.1f} bp on average"
        if bars.quoted or settings.slippage_bps is not None:
            yield Assumption(name="spread", value=spread, source="file" if bars.quoted else "user")
        else:
            yield Assumption(name="spread", value=f"{spread}: a tick, or what the bars show", source="guess")
        yield self._size(execution)
        if delisted := int(bars.delisted.sum()):
            stated = settings.delisting_return
            cost = f"longs return {percent(DELISTING_RETURN)}" if stated is None else f"they return {percent(stated)}"
            value = f"{delisted:,} in the data, and {cost}"
            yield Assumption(name="delistings", value=value, source="guess" if stated is None else "user")
        if source.study.data.survivorship_free:
            yield Assumption(name="universe", value="chosen without hindsight", source="user")
        elif cause := source.survivorship():
            doubt = (
                f"{cause}, so the universe may be survivorship-biased: import the index's membership with the prices "
                "of all its members, or set data.survivorship_free=true if those that failed are here."
            )
            matters = (source.study.is_panel or len(source.symbols) >= UNIVERSE_SYMBOLS) and not source.pool.simulated
            yield Assumption(
                name="universe", value="may lack those that failed", source="guess", doubt=doubt if matters else ""
            )
        elif source.history.members is not None:
            yield Assumption(name="universe", value="the index's members at the time", source="file")
        yield from BarArtefacts(execution, self.period.rows, portfolio).found()

    def _size(self, execution: BarExecution) -> Assumption:
        settings = self.settings
        if execution.bars.from_book:
            doubt = (
                "Bars that are made from a book leave out its depth, and when its quotes were last seen: set "
                "data.kind=book, with the `time` clock in place of data.interval."
            )
            return Assumption(name="size", value="every order fills", source="guess", doubt=doubt)
        if execution.bars.has_volume.all():
            value = f"up to {settings.volume_share:.0%} of a bar's volume, with impact"
            return Assumption(
                name="size", value=value, source=self._source("volume_share", "impact", otherwise="guess")
            )
        # At the starting capital, since profits need not be traded again.
        first = self._fills[1][: len(execution.source.symbols)]
        largest = np.abs(first[:, matching.HELD] * first[:, matching.MARK]).max(initial=0) * execution.terms.multiplier
        doubt = (
            f"With no volume, the bars cannot show that a position of {largest:,.0f} would fill: import bars that have "
            "it, or lower backtest.capital."
        )
        chosen = self._source("capital", "quantity", "fraction", otherwise="guess") == "user"
        too_large = chosen and largest > SMALL_ORDER * 1.001
        return Assumption(name="size", value="every order fills", source="guess", doubt=doubt if too_large else "")

    def of_prices(self) -> Iterator[Assumption]:
        execution, facts = self.period.execution, self.period.source.facts
        if execution.terms.instrument == "currencies" and self._holds_overnight():
            doubt = (
                "It holds currencies overnight, and their difference in interest is not counted: import prices that "
                "include it, and state --prices adjusted."
            )
            adjusted = facts.prices == "adjusted"
            value, source = ("is in the prices", facts.prices_source) if adjusted else ("is not counted", "guess")
            yield Assumption(name="interest", value=value, source=source, doubt="" if adjusted else doubt)
        if execution.terms.instrument != "shares":
            return
        doubt = ""
        if facts.prices == "raw" and self._holds_overnight():
            remedy = (
                "import adjusted prices" if facts.prices_source != "guess" else "if they do, state --prices adjusted"
            )
            doubt = (
                "It holds shares overnight, at prices that are not known to allow for dividends and splits: "
                f"{'state backtest.holding, to close each day' if _needs_holding(execution) else remedy}."
            )
        yield Assumption(name="prices", value=facts.prices, source=facts.prices_source, doubt=doubt)

    def _holds_overnight(self) -> bool:
        day = pl.col("ts").dt.replace_time_zone("UTC").dt.convert_time_zone(self.period.source.timezone).dt.date()
        last, pieces = pl.col("position").last(), self.period.fills(self.portfolio)
        closing = pl.concat(fills.group_by("symbol", day).agg(last) for fills in pieces)
        return bool(closing.group_by("symbol", "ts").agg(last)["position"].ne(0).any())
