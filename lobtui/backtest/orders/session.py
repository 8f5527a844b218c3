"""One strategy's orders in one symbol's day, simulated a batch of rows at a time."""

import math
import zlib
from typing import NamedTuple

import numpy as np

from lobtui.backtest import engine, matching
from lobtui.backtest.costs import AUTO, CAUTIOUS, EXACT, IMMEDIATE, Costs
from lobtui.backtest.market import BookDay, BookTraits, Events, Market
from lobtui.backtest.orders import interface, kernel
from lobtui.backtest.orders.interface import MAX_LEVELS, MAX_OPEN, NEVER, OrderStrategy, Program
from lobtui.backtest.orders.state import (
    COUNTERS,
    FILLED,
    HEADROOM,
    ORDER_NUMBER,
    PLACE,
    REPORT,
    RESTED,
    SENT_ORDER,
    Setup,
    State,
)
from lobtui.errors import InputError

_GROWING = ("orders", "fills", "reports", "places")
_FAULTS = {
    interface.BAD_SIDE: "sent an order whose side is neither 1, to buy, nor -1, to sell",
    interface.BAD_PRICE: "sent an order whose price is not a positive number",
    interface.BAD_QUANTITY: "sent an order whose quantity is negative or not a number",
    interface.TOO_MANY: f"sent more than {MAX_OPEN} orders at once",
    interface.RAISED: "raised an exception, or read past the end of an array",
}


class Carried(NamedTuple):
    """What trading takes across midnight, besides the account."""

    taken: np.ndarray  # of the depth, by orders that crossed
    session: "OrderSession | None" = None


class TradedDay(NamedTuple):
    equity: np.ndarray  # at each decision
    fills: np.ndarray
    orders: np.ndarray | None = None  # `SENT_ORDER`s, if the order simulator ran. Its fills have two more columns
    places: np.ndarray | None = None
    carried: Carried | None = None  # if the day runs on

    @property
    def still_open(self) -> list[int]:
        """The places in `orders` of those that run on. The next day's `orders` start with them."""
        return self.carried.session.open_numbers.tolist() if self.carried and self.carried.session else []


def queue_model(asked: int, traits: BookTraits) -> int:
    if asked == EXACT and not traits.has_order_ids:
        raise InputError("backtest.queue: `exact` needs order ids, which this book lacks. Choose `auto` or `cautious`.")
    return asked if asked != AUTO else EXACT if traits.has_order_ids else CAUTIOUS


def fill_times(rows_ns: np.ndarray, fills: np.ndarray, orders: np.ndarray) -> np.ndarray:
    """An order that takes does so when it arrives, which may be long after the row that it meets."""
    numbers = fills[:, ORDER_NUMBER].astype(np.int64)
    return np.where(numbers < 0, rows_ns, np.maximum(rows_ns, orders["live_ns"][numbers])) if len(orders) else rows_ns


class OrderSession:
    """The result is the same however the rows are cut into batches."""

    def __init__(
        self,
        strategy: OrderStrategy,
        traits: BookTraits,
        costs: Costs,
        account: np.ndarray,
        name: str = "",
        keeps_places: bool = False,
    ) -> None:
        """`account` is changed in place. `name` tells the draws of its latencies from those of other days."""
        self._costs, self._strategy = costs, strategy
        self._setup = Setup(
            address=strategy.compiled.address,
            reacts=strategy.reacts,
            limited=strategy.limited,
            steady=strategy.steady,
            levels=min(strategy.levels, traits.levels, MAX_LEVELS),
            queue=queue_model(costs.queue, traits),
            sampled=traits.sampled and costs.latency_ns != IMMEDIATE,
            keeps_places=keeps_places,
        )
        counters, now, outbox = (np.zeros(1, kind)[0] for kind in (COUNTERS, interface.NOW, interface.OUTBOX))
        for field in ("message_ns", "report_ns", "wake_ns", "timer_ns", "due_ns"):
            counters[field] = NEVER
        counters["shown_row"] = -1
        counters["random"] = costs.seed << 32 | zlib.crc32(name.encode())
        now["bids"] = now["asks"] = now["bid_sizes"] = now["ask_sizes"] = np.nan
        now["tick"] = outbox["tick"] = traits.tick
        now["lot"] = outbox["lot"] = costs.lot
        outbox["scale"] = 10.0 ** max(6 - math.floor(math.log10(traits.tick)), 0)
        self._state = State(
            counters=counters,
            now=now,
            outbox=outbox,
            account=account,
            reported=account.copy(),
            taken=np.zeros((2, traits.levels + 1, 3)),
            memory=np.zeros(1, strategy.state).view(np.uint8),
            open=np.zeros(MAX_OPEN, interface.ORDER),
            open_numbers=np.zeros(MAX_OPEN, np.int64),
            new=np.zeros(MAX_OPEN, interface.ORDER),
            resting=np.zeros((2, MAX_OPEN), np.int64),
            orders=np.empty(8 * HEADROOM, SENT_ORDER),
            fills=np.empty((8 * HEADROOM, RESTED + 1)),
            reports=np.empty(2 * HEADROOM, REPORT),
            places=np.empty(2 * HEADROOM, PLACE),
        )

    @property
    def orders(self) -> np.ndarray:
        return self._state.orders[: self._state.counters["orders"]]

    @property
    def fills(self) -> np.ndarray:
        """Their rows and steps count from the start of the first batch."""
        return self._state.fills[: self._state.counters["fills"]]

    @property
    def places(self) -> np.ndarray:
        return self._state.places[: self._state.counters["places"]]

    @property
    def first_row(self) -> int:
        """The number that fills give to row 0 of the last batch."""
        return int(self._state.counters["first_row"])

    @property
    def first_step(self) -> int:
        """The number that fills give to the first decision of the last batch."""
        return int(self._state.counters["first_step"])

    @property
    def open_numbers(self) -> np.ndarray:
        """The places in `orders` of those whose end the strategy has not heard of."""
        return self._state.open_numbers[: self._state.counters["open"]]

    def forget_ended(self) -> None:
        """Drop the fills and places, and all but the open orders, which are numbered again from 0."""
        state, counters, kept = self._state, self._state.counters, self.open_numbers.copy()
        reported = state.reports["order"][counters["first_report"] : counters["reports"]]
        resting = (state.resting[side, : counters["resting"][side]] for side in range(2))
        for numbers in (reported, *resting, self.open_numbers):
            numbers[:] = kept.searchsorted(numbers)
        state.orders[: len(kept)] = state.orders.take(kept)
        counters["orders"], counters["fills"], counters["places"] = len(kept), 0, 0

    def feed(
        self,
        market: Market,
        events: Events,
        rows: np.ndarray,
        ts: np.ndarray,
        program: Program,
        until_ns: int = NEVER,
        stops: bool = False,
    ) -> np.ndarray:
        """Simulate a batch, and return the equity at each of its decisions, which are at these `rows` and times.

        Row 0 is the last row of the batch before, or in the first batch the book to start from. No later batch may
        bring a row or a decision from before `until_ns`. If it `stops`, the last decision cancels every order.
        """
        counters = self._state.counters
        counters["first_row"] += counters["row"] if counters["started"] else 0
        counters["first_step"] += counters["decision"]
        counters["row"] = counters["decision"] = 0
        if not counters["started"]:  # nothing can happen before the first decision
            counters["row"] = rows[0] if len(rows) else 0
            counters["first_row"] += 0 if len(rows) else len(market.ts) - 1
        signals = kernel.Signals(
            rows=rows,
            ts=ts,
            score=np.ascontiguousarray(program.score, np.float64),
            expected_bps=np.ascontiguousarray(program.expected_bps, np.float64),
            choice=np.ascontiguousarray(program.choice, np.int64),
            parameters=program.parameters.view(np.uint8).reshape(len(program.parameters), -1),
            last=len(rows) - 1 if stops else -1,
            equity=np.empty(len(rows)),
        )
        while not kernel.advance(market, events, signals, until_ns, self._setup, self._state, self._costs):
            self._grow()
        if fault := self._state.outbox["fault"]:
            when = np.datetime64(int(self._state.now["ts_ns"]), "ns")
            raise InputError(f"The strategy {self._strategy.decide.__name__} {_FAULTS[fault]}, at {when} UTC.")
        if not stops and np.count_nonzero(self._state.taken):
            matching.carry_depth(market, self._state.taken)
        return signals.equity

    def _grow(self) -> None:
        for name in _GROWING:
            array, used = getattr(self._state, name), self._state.counters[name]
            if used + HEADROOM > len(array):
                larger = np.empty((4 * len(array), *array.shape[1:]), array.dtype)
                larger[:used].view(np.uint8)[:] = array[:used].view(np.uint8)  # numpy copies records field by field
                self._state = self._state._replace(**{name: larger})

    def close(self, market: Market, sent_ns: int, row: int) -> float:
        """After a stop, cross the spread to close, at this row of the last batch or once the last cancel has arrived.

        Returns the equity after that.
        """
        self._grow()
        state, counters = self._state, self._state.counters
        row, position = max(row, int(counters["row"])), state.account[matching.POSITION]
        if position:
            fills = state.fills[counters["fills"] :]
            fills = fills[: engine.close(market, row, market.mid[row], state.account, state.taken, fills, self._costs)]
            ts = np.maximum(market.ts[fills[:, matching.ROW].astype(int)], sent_ns + max(self._costs.latency_ns, 0))
            fills[:, matching.ROW] += counters["first_row"]
            fills[:, matching.STEP] = counters["first_step"] + counters["decision"]
            fills[:, ORDER_NUMBER], fills[:, RESTED] = counters["orders"], False
            order = state.orders[counters["orders"]]
            order["price"] = order["ahead"] = order["first_ahead"] = np.nan
            order["side"], order["quantity"], order["left"] = -np.sign(position), abs(position), 0
            order["kind"], order["status"], order["sent_ns"] = interface.CROSSING, FILLED, sent_ns
            order["live_ns"], order["first_fill_ns"], order["end_ns"] = ts[0], ts[0], ts.max()
            order["cancel_ns"] = order["due_ns"] = NEVER
            counters["orders"] += 1
            counters["fills"] += len(fills)
        return float(state.account[matching.CASH])


def trade(
    day: BookDay,
    program: Program,
    costs: Costs,
    account: np.ndarray,
    keeps_places: bool = False,
    session: OrderSession | None = None,
) -> TradedDay:
    """Simulate a whole day, in the `session` of the day before if that ran on.

    Unless this one runs on, its last decision cancels every order, and closes the position if the day closes.
    """
    assert day.order_flow
    (events, traits), market = day.order_flow, day.market
    if session:
        session.forget_ended()
    else:
        session = OrderSession(program.strategy, traits, costs, account, f"{day.symbol} {day.ts[0]}", keeps_places)
    earlier = len(session.orders)
    if day.next_day:
        own, until_ns = market._replace(ts=market.ts[: day.next_day.first_row]), market.ts[day.next_day.first_row]
        equity = session.feed(own, events, day.rows, day.ts, program, int(until_ns))
    else:
        equity = session.feed(market, events, day.rows, day.ts, program, stops=True)
    if day.closes:
        equity[-1] = session.close(market, int(day.ts[-1]), day.last_arrival(costs.latency_ns))
    elif not day.next_day:  # an order may have filled while its cancel was on the way
        equity[-1] = account[matching.CASH] + account[matching.POSITION] * market.mid[day.rows[-1]] * costs.multiplier
    fills, places = session.fills, session.places
    fills[:, matching.ROW] -= session.first_row
    fills[:, matching.STEP] = (fills[:, matching.STEP] - session.first_step).clip(max=len(equity) - 1)
    if day.resumes:  # a day's places are those of the orders that it sent
        places = places[places["order"] >= earlier]
        places["order"], places["row"] = places["order"] - earlier, day.stored_rows(places["row"] - session.first_row)
    return TradedDay(equity, fills, session.orders, places, Carried(np.zeros(0), session) if day.next_day else None)
