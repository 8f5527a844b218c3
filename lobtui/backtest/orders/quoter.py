"""The order strategies that make a market: around a fair price, or at the best quotes."""

import numpy as np

from lobtui.backtest.orders.interface import BUY, SELL, Orders, OrderStrategy, Record, record


def quote(now: Record, orders: Orders, parameters: Record, state: Record) -> None:
    """`half_spread` is in price, and `skew` in price for each order's worth of position.

    It quotes at most `improve_ticks` inside the best quote, and never where it would cross.
    """
    if not now.quantity > 0:
        return
    fair = now.mid * (1 + parameters.signal_weight * now.expected_bps / 1e4)
    fair -= parameters.skew * now.position / now.quantity
    step, tolerance = parameters.grid_ticks * now.tick, (parameters.requote_ticks - 0.5) * now.tick
    for side in (BUY, SELL):
        best = now.bid if side == BUY else now.ask
        inside = best + side * min(parameters.improve_ticks * now.tick, now.ask - now.bid - now.tick)
        first = orders.on_tick(side, side * min(side * fair - parameters.half_spread, side * inside))
        covered = 0  # a bit for each level of the grid that has its order
        for order in orders.open:
            if order.side == side and not order.cancelling:
                behind = side * (first - order.price)
                level = 0 if parameters.levels == 1 else int(min(max(np.rint(behind / step), 0), parameters.levels - 1))
                if abs(behind - level * step) < tolerance and not covered >> level & 1:
                    covered |= 1 << level
                else:
                    orders.cancel(order)
        for level in range(parameters.levels):
            price = first - side * level * step
            if not covered >> level & 1 and price > 0:
                orders.post(side, price, min(now.quantity, orders.room(side)))


QUOTER = OrderStrategy(
    quote, record("half_spread skew signal_weight", "levels grid_ticks requote_ticks improve_ticks"), steady=True
)


def join_the_touch(now: Record, orders: Orders, parameters: Record, state: Record) -> None:
    """Join both best quotes, but leave a side while the score is more than `leave_beyond` against it."""
    orders.quote(BUY, now.bid, now.quantity if now.score >= -parameters.leave_beyond else 0.0)
    orders.quote(SELL, now.ask, now.quantity if now.score <= parameters.leave_beyond else 0.0)


AT_TOUCH = OrderStrategy(join_the_touch, record("leave_beyond"), steady=True)
