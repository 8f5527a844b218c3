"""Working a period's parent orders, a buy and a sell of each, and what each cost against the mid at its arrival."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from lobtui.backtest import matching
from lobtui.backtest.accounts import Accounts
from lobtui.backtest.costs import QUEUE, Costs
from lobtui.backtest.decisions import Decisions
from lobtui.backtest.execution import Execution
from lobtui.backtest.market import ASK, BID, BookDay, MarketDay
from lobtui.backtest.matching import FEE, HELD, MARK, PNL, PRICE, QUANTITY, ROW, STEP
from lobtui.backtest.orders.analysis import OrderHistory
from lobtui.backtest.orders.interface import BUY, SELL, Program, record
from lobtui.backtest.orders.session import OrderSession, TradedDay
from lobtui.backtest.orders.state import ORDER_NUMBER, RESTED
from lobtui.backtest.schedules import Schedule
from lobtui.data.store import Part
from lobtui.errors import InputError
from lobtui.text import milliseconds

# A worked parent. `decision` is the place of the latest one at its start. The three costs sum to its shortfall, and
# `rested` and `beyond_depth` are shares of its size.
PARENT = record(
    "quantity arrival_mid spread_bps timing_bps fees_bps rested beyond_depth", "decision side start_ns deadline_ns"
)
_CASH_PER_VALUE = 1e6  # so that no move of the price ruins the account


@dataclass(frozen=True, eq=False, kw_only=True)
class ScheduledDay(BookDay):
    """A day's parents. Its decisions are the model's, and each child's start and deadline."""

    schedule: Schedule
    latest: np.ndarray  # for each decision, the place of the model's latest among that day's
    child: np.ndarray
    parents: list[slice]  # the decisions of each, from its start to its deadline


def scheduled(day: BookDay, schedule: Schedule, starts_ns: np.ndarray) -> ScheduledDay:
    times = np.array([schedule.times(start) for start in starts_ns], np.int64).reshape(-1, schedule.children + 1)
    ts = np.union1d(day.ts, times)
    rows, (firsts, lasts) = np.searchsorted(day.market.ts, ts, side="right") - 1, ts.searchsorted(times[:, [0, -1]]).T
    return ScheduledDay(
        market=day.market,
        rows=rows,
        ts=ts,
        stale_mid=day.market.mid[rows],
        closes=True,
        symbol=day.symbol,
        order_flow=day.order_flow,
        snapshots=day.snapshots,
        schedule=schedule,
        latest=np.searchsorted(day.ts, ts, side="right") - 1,
        child=(np.searchsorted(times[:, :-1].ravel(), ts, side="right") - 1) % schedule.children,
        parents=[slice(first, last + 1) for first, last in zip(firsts, lasts, strict=True)],
    )


def _by_child(day: ScheduledDay, program: Program) -> Program:
    """The model's program at the day's decisions, with a copy of its parameters for each child."""
    schedule, (used, choice) = day.schedule, np.unique(program.choice, return_inverse=True)
    parameters = child_parameters(program.parameters[used], schedule)
    score, choice = program.score[day.latest], choice[day.latest] * schedule.children + day.child
    return Program(program.strategy, score, program.expected_bps[day.latest], parameters, choice)


def child_parameters(parameters: np.ndarray, schedule: Schedule) -> np.ndarray:
    """A copy of each record for each child, with what the schedule leaves at its start and at its deadline."""
    copies, left = np.repeat(parameters[:, None], schedule.children, axis=1), schedule.left()
    copies["left_before"], copies["left_after"] = left[:-1], left[1:]
    return copies.ravel()


def parent_costs(costs: Costs) -> Costs:
    """A sell is of stock that is held already, and what is bought is not sold again."""
    return costs._replace(pricing=QUEUE, shorts=True, same_day_resale=True, borrow_per_ns=0.0)


def parent_account(side: int, quantity: float, mid: float, costs: Costs) -> np.ndarray:
    """It starts short of what the parent buys, or long of what it sells."""
    account = matching.new_account(_CASH_PER_VALUE * quantity * mid * costs.multiplier)
    account[matching.POSITION] = -side * quantity
    return account


def _work_parent(
    day: ScheduledDay, own: slice, side: int, program: Program, costs: Costs, keeps_places: bool
) -> tuple[OrderSession, float]:
    """Work one parent alone. Gives its session, and the size that the book could not fill at the deadline."""
    assert day.order_flow
    (events, traits), market, quantity = day.order_flow, day.market, day.schedule.quantity
    account = parent_account(side, quantity, market.mid[day.rows[own.start]], costs)
    session = OrderSession(program.strategy, traits, costs, account, f"{day.symbol} {day.ts[own.start]}", keeps_places)
    session.feed(market, events, day.rows[own], day.ts[own], program[own], stops=True)
    left, count, deadline = abs(account[matching.POSITION]), len(session.fills), own.stop - 1
    session.close(market, int(day.ts[deadline]), int(day.arrivals(costs.latency_ns)[deadline]))
    last = session.fills[count:]
    if len(last) == 1:  # either the book filled it all, or it had nothing to give
        return session, max(left - np.nansum(market.size[ASK if side == BUY else BID, :, int(last[0, ROW])]), 0)
    return session, abs(last[1, QUANTITY]) if len(last) else 0.0


class ParentOrders(Accounts):
    """One program's parents under one set of costs. Its return is minus their mean shortfall."""

    targets: Program

    def __init__(self, targets: Program, costs: Costs, capital: float, symbols: list[str], in_full: bool) -> None:
        super().__init__(targets, parent_costs(costs), capital, symbols)
        self.orders, self._in_full = OrderHistory(), in_full
        self._parents: list[np.ndarray] = []
        self._fills: list[tuple[np.ndarray, np.ndarray]] = []

    def trade(self, day: MarketDay, positions: slice, keeps_places: bool = False) -> TradedDay:
        assert isinstance(day, ScheduledDay)
        program, sent = _by_child(day, self.targets[positions]), 0
        parents = np.zeros(2 * len(day.parents), PARENT)
        fills, orders, places, beyond_depth = [], [], [], []
        for own in day.parents:
            for side in (BUY, SELL):
                session, beyond = _work_parent(day, own, side, program, self.costs, keeps_places)
                session.fills[:, ORDER_NUMBER] += sent
                session.places["order"] += sent
                sent += len(session.orders)
                fills.append(session.fills.copy())
                beyond_depth.append(beyond)
                if self._in_full:
                    orders.append(session.orders.copy())
                if keeps_places:
                    places.append(session.places.copy())
        all_orders, all_places = (np.concatenate(each) if each else None for each in (orders, places))
        traded = TradedDay(np.zeros(0), np.concatenate(fills), all_orders, all_places)
        parent_of_fill = np.repeat(np.arange(len(parents)), list(map(len, fills)))
        self._measure(day, parents, traded.fills, parent_of_fill)
        parents["beyond_depth"] = np.divide(beyond_depth, day.schedule.quantity)
        parents["decision"] += positions.start
        self._parents.append(parents)
        if traded.orders is not None:
            self._keep(day, positions, traded.orders, traded.fills, parents[parent_of_fill])
        return traded

    def _measure(self, day: ScheduledDay, parents: np.ndarray, fills: np.ndarray, parent_of_fill: np.ndarray) -> None:
        firsts, lasts = np.repeat([(own.start, own.stop - 1) for own in day.parents], 2, axis=0).T
        parents["decision"], parents["side"] = day.latest[firsts], np.tile([BUY, SELL], len(day.parents))
        parents["start_ns"], parents["deadline_ns"] = day.ts[firsts], day.ts[lasts]
        parents["quantity"], parents["arrival_mid"] = day.schedule.quantity, day.market.mid[day.rows[firsts]]
        quantity, value = fills[:, QUANTITY], parents["quantity"] * parents["arrival_mid"]
        paid = {
            "spread_bps": quantity * (fills[:, PRICE] - fills[:, MARK]),
            "timing_bps": quantity * (fills[:, MARK] - parents["arrival_mid"][parent_of_fill]),
            "fees_bps": fills[:, FEE] / self.costs.multiplier,
        }
        for name, amounts in paid.items():
            parents[name] = np.bincount(parent_of_fill, amounts) / value * 1e4
        parents["rested"] = np.bincount(parent_of_fill, np.abs(quantity) * fills[:, RESTED]) / parents["quantity"]

    def _keep(self, day: BookDay, positions: slice, orders: np.ndarray, fills: np.ndarray, parents: np.ndarray) -> None:
        """Keep a day's orders and fills. `parents` has each fill's, and a fill's position is what that has traded."""
        live_ns = orders["live_ns"][fills[:, ORDER_NUMBER].astype(np.int64)]
        times = np.maximum(day.market.ts[fills[:, ROW].astype(np.int64)], live_ns)
        self.orders.add(day, positions.start, orders, times, fills)
        kept, order = fills[:, : matching.FILL_WIDTH].copy(), np.argsort(times, kind="stable")
        kept[:, STEP], kept[:, PNL] = parents["decision"], np.nan
        kept[:, HELD] += parents["side"] * parents["quantity"]
        self._fills.append((times[order], kept[order]))

    @property
    def parents(self) -> np.ndarray:
        return np.concatenate(self._parents)

    @property
    def shortfalls_bps(self) -> np.ndarray:
        parents = self.parents
        return parents["spread_bps"] + parents["timing_bps"] + parents["fees_bps"]

    @property
    def total_return(self) -> float:
        return -float(self.shortfalls_bps.mean()) / 1e4

    def fills(self) -> tuple[np.ndarray, np.ndarray]:
        times, fills = zip(*self._fills, strict=True)
        return np.concatenate(times), np.concatenate(fills)


class Parents(Decisions):
    """Cuts a period into parent orders, by each symbol's schedule."""

    crosses_midnight = False

    def __init__(self, execution: Execution, rows: np.ndarray, schedules: Mapping[str, Schedule]) -> None:
        super().__init__(execution, rows)
        self.schedules = schedules
        self._starts_ns = {part.id: schedules[part.symbol].starts(rows[own], self.ts[own]) for part, own in self.parts}
        self.parts = [(part, own) for part, own in self.parts if len(self._starts_ns[part.id])]
        if not self.parts:
            length = milliseconds(next(iter(schedules.values())).parent_ns / 1e6)
            raise InputError(
                f"No unbroken stretch of the validation or test period holds a parent order of {length}. Lower "
                "backtest.parent_ms, or use more data."
            )

    def _day(self, part: Part, positions: slice) -> ScheduledDay:
        day = super()._day(part, positions)
        assert isinstance(day, BookDay)
        return scheduled(day, self.schedules[part.symbol], self._starts_ns[part.id])

    def price(self, targets: Any, costs: Costs, capital: float | None = None, in_full: bool = False) -> ParentOrders:
        """`in_full` keeps every order and fill."""
        return ParentOrders(targets, costs, self.execution.capital, self.symbols, in_full)

    def table(self, portfolio: ParentOrders) -> pl.DataFrame:
        """A row for each parent."""
        parents = portfolio.parents
        columns = pl.DataFrame({name: np.ascontiguousarray(parents[name]) for name in parents.dtype.names or ()})
        return (
            self.source.keys(self.rows[parents["decision"]])
            .select("symbol", "date")
            .hstack(
                columns.select(
                    pl.col("side").cast(pl.Int8),
                    pl.col("start_ns", "deadline_ns").cast(pl.Datetime("ns")).name.map(lambda name: f"{name[:-2]}ts"),
                    "quantity",
                    "arrival_mid",
                    pl.Series("shortfall_bps", portfolio.shortfalls_bps),
                    pl.col("spread_bps", "timing_bps", "fees_bps", "rested", "beyond_depth"),
                )
            )
        )
