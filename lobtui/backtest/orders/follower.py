"""The order strategy behind passive execution: it follows target positions with one order at the best quote."""

import numpy as np

from lobtui.backtest.orders.interface import BUY, SELL, Orders, OrderStrategy, Record, record


def follow(now: Record, orders: Orders, parameters: Record, state: Record) -> None:
    """The score is the target: -1, 0 or 1."""
    if not state.started:
        state.started, state.target, state.goal = True, np.sign(now.position), now.position
    changed = now.score != state.target
    if changed:
        state.target, state.goal = now.score, now.score * now.full_position
    for order in orders.open:
        if changed or order.price != orders.on_tick(order.side, now.bid if order.side == BUY else now.ask):
            orders.cancel(order)
    needed = state.goal - now.position
    if not len(orders.open) and abs(needed) > 1e-9 * abs(state.goal):
        orders.post(BUY if needed > 0 else SELL, now.bid if needed > 0 else now.ask, abs(needed))


FOLLOWER = OrderStrategy(
    follow, state=record("target goal", started=np.bool_), reacts=False, limited=False, steady=True
)
