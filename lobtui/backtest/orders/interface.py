"""What an order strategy sees and does. It is a function `decide(now, orders, parameters, state)`, compiled by numba.

It is handed copies of what is known at that moment, and never the market's arrays, so it cannot see a later row.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, wraps
from typing import Any, NamedTuple, Self

import numba
import numpy as np
from numba.core import types
from numba.extending import overload_method

BUY, SELL = 1, -1
POST_ONLY, LIMIT, CROSSING = range(3)
MAX_OPEN, MAX_LEVELS = 256, 10
NEVER = 2**62
_SLACK = 1e-6  # of a tick: a price that misses one by less is on it
# What can be wrong with a strategy's call. 0 is nothing.
BAD_SIDE, BAD_PRICE, BAD_QUANTITY, TOO_MANY, RAISED = range(1, 6)
Record = Any  # one element of a structured array, whose fields numba reads as attributes


def record(floats: str = "", integers: str = "", **others: Any) -> np.dtype:
    """A record's type, from the names of its fields."""
    numbers = [(name, np.float64) for name in floats.split()] + [(name, np.int64) for name in integers.split()]
    return np.dtype([*numbers, *others.items()], align=True)


_NOW_WITHOUT_DEPTH = record(
    "bid ask bid_size ask_size mid tick lot score expected_bps position equity quantity max_position full_position",
    "ts_ns scored_ns",
)
_DEPTH = [(name, np.float64, MAX_LEVELS) for name in ("bids", "asks", "bid_sizes", "ask_sizes")]
NOW = np.dtype([*_NOW_WITHOUT_DEPTH.descr, *_DEPTH], align=True)
ORDER = record("price quantity left ahead", "side kind sent_ns", cancelling=np.bool_)
OUTBOX = record("bid ask tick scale lot position max_long max_short", "count cancels wake_ns fault")
NOTHING = record("unused")  # for a strategy with no parameters, or no state


class Orders(NamedTuple):
    """A strategy's orders. One stays `open` until the report of its end has come back."""

    open: np.ndarray
    new: np.ndarray
    outbox: Record

    def on_tick(self, side: int, price: float) -> float:
        """The nearest price on the tick that is no worse: lower for a buy, and higher for a sell."""
        outbox = self.outbox
        best = outbox.bid if side == BUY else outbox.ask
        ticks = side * np.floor(side * (price - best) / outbox.tick + _SLACK)
        return np.rint((best + ticks * outbox.tick) * outbox.scale) / outbox.scale

    def room(self, side: int) -> float:
        """How much more may be ordered, so that the position stays within its limit even if all of it fills."""
        room = (self.outbox.max_long if side == BUY else self.outbox.max_short) - side * self.outbox.position
        for order in self.open:
            room -= order.left if order.side == side else 0.0
        for order in self.new[: self.outbox.count]:
            room -= order.left if order.side == side else 0.0
        return max(room, 0.0)

    def send(self, side: int, price: float, quantity: float, kind: int) -> None:
        """Send an order, rounded to the tick and down to whole lots. Less than a lot is no order."""
        outbox = self.outbox
        if side != BUY and side != SELL:
            outbox.fault = BAD_SIDE
        elif kind != CROSSING and not 0 < price < np.inf:
            outbox.fault = BAD_PRICE
        elif not 0 <= quantity < np.inf:
            outbox.fault = BAD_QUANTITY
        elif outbox.count == MAX_OPEN:
            outbox.fault = TOO_MANY
        elif quantity > 0 and quantity >= outbox.lot * (1 - 1e-9):
            order = self.new[outbox.count]
            order.side, order.kind = side, kind
            order.price = np.nan if kind == CROSSING else self.on_tick(side, price)
            order.left = np.floor(quantity / outbox.lot + 1e-9) * outbox.lot if outbox.lot else quantity
            outbox.count += 1

    def post(self, side: int, price: float, quantity: float) -> None:
        """Send an order that may only rest. It is refused if it would cross on arrival."""
        self.send(side, price, quantity, POST_ONLY)

    def limit(self, side: int, price: float, quantity: float) -> None:
        """Send an order that takes what it can at this price or better, and rests with what is left."""
        self.send(side, price, quantity, LIMIT)

    def cross(self, side: int, quantity: float) -> None:
        """Send an order that walks the displayed depth. What that cannot fill is cancelled."""
        self.send(side, np.nan, quantity, CROSSING)

    def cancel(self, order: Record) -> None:
        if not order.cancelling:
            order.cancelling = True
            self.outbox.cancels += 1

    def cancel_all(self) -> None:
        for order in self.open:
            self.cancel(order)

    def replace(self, order: Record, price: float, quantity: float) -> None:
        """Cancel an order, and send another of its kind, which joins the back of the queue."""
        if not order.cancelling:
            self.cancel(order)
            self.send(order.side, price, quantity, order.kind)

    def quote(self, side: int, price: float, quantity: float) -> None:
        """Keep one post-only order on this side, at this price and within the position limit. With 0, keep none."""
        tick, kept = self.outbox.tick, False
        for order in self.open:
            if order.side == side and not order.cancelling:
                rounds_to_it = 0 <= side * (price - order.price) + _SLACK * tick < tick
                if quantity > 0 and rounds_to_it and not kept:
                    kept = True
                else:
                    self.cancel(order)
        if not kept:
            self.post(side, price, self.room(side) if quantity > self.room(side) else quantity)

    def wake_at(self, ts_ns: int) -> None:
        """Ask to be called at this time too, in place of any earlier request. It is at least 1 ms from now."""
        self.outbox.wake_ns = ts_ns


def _compile_method(method: Callable[..., Any]) -> None:
    @wraps(method)  # numba reads the signature
    def implementation(self: Any, *arguments: Any) -> Callable[..., Any] | None:
        return method if self.instance_class is Orders else None

    options = {"_nrt": False, "error_model": "numpy", "forceinline": True}
    overload_method(types.NamedTuple, method.__name__, jit_options=options)(implementation)


for _name, _method in vars(Orders).items():
    if callable(_method) and not _name.startswith("_"):
        _compile_method(_method)

_ORDER_ARRAY = numba.from_dtype(ORDER)[::1]
_ORDERS = types.NamedTuple((_ORDER_ARRAY, _ORDER_ARRAY, numba.from_dtype(OUTBOX)), Orders)


@dataclass(frozen=True, eq=False)
class OrderStrategy:
    """A strategy's function, and how it is called. Its state starts at zero for each symbol and day."""

    decide: Callable[[Record, Orders, Record, Record], None]
    parameters: np.dtype = field(default=NOTHING)
    state: np.dtype = field(default=NOTHING)
    reacts: bool = True  # called when the best prices change and when a resting order's fill is reported, too
    limited: bool = True  # orders that could take the position past `now.max_position` are refused
    steady: bool = False  # it acts only on news: a best price, a score or a report. So other calls are spared
    levels: int = 0  # of the depth that it is shown, besides the best quotes
    cached: bool = True  # on disk, which needs a plain function of a module

    @property
    def argument_types(self) -> tuple[Any, ...]:
        now = numba.from_dtype(NOW if self.levels else _NOW_WITHOUT_DEPTH)
        return now, _ORDERS, numba.from_dtype(self.parameters), numba.from_dtype(self.state)

    @cached_property
    def compiled(self) -> Any:
        """The simulator calls it by its address, so that neither is compiled again when the other changes."""
        options = {"cache": True, "_nrt": False} if self.cached else {}
        return numba.cfunc(types.void(*self.argument_types), error_model="numpy", **options)(self.decide)


@dataclass(frozen=True, eq=False)
class Program:
    """A strategy, with what it is told at each decision. It stands where other strategies have target positions."""

    strategy: OrderStrategy
    score: np.ndarray
    expected_bps: np.ndarray
    parameters: np.ndarray  # records of the strategy's type
    choice: np.ndarray  # for each decision, which of the parameters hold from then on

    @classmethod
    def of(cls, strategy: OrderStrategy, score: np.ndarray, **parameters: float) -> Self:
        """With one set of parameters, and a score that is also the expected move."""
        chosen = np.zeros(1, strategy.parameters)
        for name, value in parameters.items():
            chosen[name] = value
        return cls(strategy, score, score, chosen, np.zeros(len(score), np.int64))

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, decisions: slice) -> Self:
        score, expected_bps, choice = self.score[decisions], self.expected_bps[decisions], self.choice[decisions]
        return replace(self, score=score, expected_bps=expected_bps, choice=choice)
