"""Small books made order by order, a strategy that follows a script, and the rules of a fill in plain Python."""

import random
from dataclasses import dataclass

import numpy as np
import polars as pl

from lobtui.backtest import matching, quotes
from lobtui.backtest.accounts import trade
from lobtui.backtest.market import BookDay
from lobtui.backtest.orders.interface import OrderStrategy, Program, record
from lobtui.data.columns import Event
from lobtui.study.backtest import Backtest
from tests.helpers import ladder

LEVELS, MS, CAPITAL = 3, 10**6, 1e6


def random_book(seed, rows=150):
    """Rows of a book in whole ticks around 100, a few milliseconds apart or at one instant."""
    draw, found, ts = random.Random(seed), [], 0
    resting = [[-number, side, 100 - side * (1 + number % 5), 6] for number in range(1, 6) for side in (1, -1)]

    def best(side):
        return max((order for order in resting if order[1] == side), key=lambda order: side * order[2])

    for number in range(1, rows + 1):
        ts, side, chance = ts + draw.choice([0, 1, 1, 2, 5]) * MS, draw.choice([1, -1]), draw.random()
        own = [order for order in resting if order[1] == side]
        if chance < 0.45 or len(own) < 3:
            kind, order = Event.NEW, [number, side, best(-side)[2] - side * draw.randint(1, 4), draw.randint(1, 6)]
            resting.append(order)
            size = order[3]
        elif chance < 0.5:
            kind, order, size = Event.HIDDEN_EXECUTION, [0, side, best(side)[2], 0], draw.randint(1, 4)
        else:
            kind, order = (Event.EXECUTION, best(side)) if chance < 0.8 else (Event.DELETE, draw.choice(own))
            size = draw.randint(1, order[3]) if kind == Event.EXECUTION else order[3]
            order[3] -= size
            resting = [each for each in resting if each[3]]
        row = {"ts": ts, "type": int(kind), "order_id": order[0], "side": side, "price": float(order[2]), "size": size}
        for name, sign in (("ask", -1), ("bid", 1)):
            prices = sorted({each[2] for each in resting if each[1] == sign}, reverse=sign > 0)
            for level, price in enumerate([*prices, None, None][:LEVELS], 1):
                shown = sum(each[3] for each in resting if each[1:3] == [sign, price])
                row |= {f"{name}_px_{level}": price and float(price), f"{name}_sz_{level}": price and float(shown)}
        found.append(row)
    ask, bid = pl.col("ask_px_1"), pl.col("bid_px_1")
    return pl.DataFrame(found, infer_schema_length=None).with_columns(
        pl.col("^.*_(px|sz)_.*$").cast(pl.Float64), mid=(ask + bid) / 2, spread=ask - bid, halted=False
    )


def snapshots(bids, kind=0):
    """A row a second, with 10 at each of three levels, and a spread of 2."""
    levels = {
        f"{name}_{field}_{level}": np.array(bids, float) + 1 + away * level if field == "px" else 10.0
        for name, away in (("ask", 1), ("bid", -1))
        for level in (1, 2, 3)
        for field in ("px", "sz")
    }
    events = {"type": kind, "order_id": 0, "side": 0, "price": np.nan, "size": 0.0, "halted": False}
    return pl.DataFrame({"ts": np.arange(len(bids)) * 10**9, **levels, **events}).with_columns(
        mid=pl.col("bid_px_1") + 1, spread=2.0
    )


def net(**settings):
    return ladder(Backtest(**{"borrow_bps": 0} | settings))["net"]


def traded(day, program, **settings):
    return trade(day, program, net(**settings), matching.new_account(CAPITAL), keeps_places=True)


def day_of(book, times=None, closes=True):
    """With decisions at these times, or else at every instant."""
    market = quotes.from_book(book.lazy())
    times = np.unique(market.ts) if times is None else np.asarray(times)
    rows = np.searchsorted(market.ts, times, side="right") - 1
    flow, snapshots = quotes.order_flow(book.lazy(), market), quotes.snapshot_rows(book.lazy())
    return BookDay(market, rows, times, market.mid[rows], closes, "X", order_flow=flow, snapshots=snapshots)


def obey(now, orders, step, state):
    if now.ts_ns == now.scored_ns:
        if 0 <= step.cancel < len(orders.open):
            orders.cancel(orders.open[step.cancel])
        best = now.bid if step.side > 0 else now.ask
        orders.send(step.side, best + step.side * step.ticks * now.tick, step.quantity, step.kind)
    elif now.position:  # so that what it hears, and when, changes the result
        orders.post(-1 if now.position > 0 else 1, now.ask if now.position > 0 else now.bid, step.answer)


SCRIPTED = OrderStrategy(obey, record("quantity answer", "side ticks kind cancel"), limited=False)


def script(steps):
    """A program from a (quantity, answer, side, ticks ahead of the best quote, kind, order to cancel) each decision."""
    nothing = np.zeros(len(steps))
    return Program(SCRIPTED, nothing, nothing, np.array(steps, SCRIPTED.parameters), np.arange(len(steps)))


def random_script(seed, decisions):
    draw = random.Random(seed)
    choices = ([0, 0, 1, 3, 8], [0, 0, 1], [1, -1], [-3, -1, 0, 0, 0, 1, 2], [0, 0, 0, 0, 1, 2], [-1, -1, 0, 1, 4])
    return script([tuple(map(draw.choice, choices)) for _ in range(decisions)])


@dataclass
class Resting:
    number: int
    side: int
    price: float
    left: float
    live_ns: int
    cancel_ns: int
    ahead: float | None = None


def shown(row, order):
    name = "bid" if order.side > 0 else "ask"
    levels = {row[f"{name}_px_{level}"]: row[f"{name}_sz_{level}"] for level in range(1, LEVELS + 1)}
    beyond = None not in levels and all(order.side * (price - order.price) > 0 for price in levels)
    return np.inf if beyond else levels.get(order.price, 0)


def resting_fills(book, orders, queue):
    """(row, order, signed size) for each fill, by the rules in docs/orders.md."""
    rows, joined, fills = book.to_dicts(), {}, []
    for seq, row in enumerate(rows):
        if row["type"] == Event.NEW:
            joined[row["order_id"]] = row["ts"]
        unused = {1: row["size"], -1: row["size"]}
        live = [order for order in orders if order.live_ns < row["ts"] <= order.cancel_ns and order.left]
        for order in sorted(live, key=lambda order: (-order.side * order.price, order.live_ns, order.number)):
            if order.ahead is None:
                order.ahead = shown(rows[seq - 1], order)
            better = order.side * (order.price - row["price"])
            event = (
                row["type"],
                bool(row["side"] == order.side),
                "better" if better > 0 else "same" if not better else "",
            )
            must_wait = np.inf  # for so much of the row's size
            match event:
                case (Event.NEW, False, "better" | "same") | (Event.HIDDEN_EXECUTION, True, "better" | "same"):
                    must_wait = 0
                case (Event.EXECUTION, True, "better"):
                    must_wait = 0
                case (Event.EXECUTION, True, "same") if queue == "exact":
                    must_wait = 0 if joined.get(row["order_id"], -1) > order.live_ns else np.inf
                case (Event.EXECUTION, True, "same"):
                    must_wait, order.ahead = order.ahead, max(order.ahead - row["size"], 0)
                case (Event.DELETE, True, "same") if queue == "optimistic":
                    order.ahead = max(order.ahead - row["size"], 0)
            if (size := min(order.left, unused[order.side] - must_wait)) > 0:
                fills.append((seq, order.number, order.side * size))
                order.left, unused[order.side] = order.left - size, unused[order.side] - size
            order.ahead = min(order.ahead, shown(row, order))
    return fills
