"""The order strategy behind `schedule`: it works one parent order, a child at a time.

The account starts short of what the parent buys, or long of what it sells. So the position is what is left to do.
"""

from lobtui.backtest.orders.interface import BUY, CROSSING, SELL, Orders, OrderStrategy, Record, record


def work(now: Record, orders: Orders, child: Record, state: Record) -> None:
    """Cross what earlier children left. For this child, cross if the price is about to run away, wait if it is about
    to come closer, and otherwise rest at the best quote."""
    side, dust = BUY if now.position < 0 else SELL, 1e-9 * child.left_before
    best = orders.on_tick(side, now.bid if side == BUY else now.ask)
    left = unordered = abs(now.position)
    for order in orders.open:
        left -= order.left if order.kind == CROSSING else 0.0
        unordered -= order.left

    urgency = side * now.score
    crosses = urgency >= child.cross_above
    to_cross = max(left - (child.left_after if crosses else child.left_before), 0.0)
    to_rest = left - to_cross - child.left_after if urgency >= child.wait_below else 0.0

    # An order that an earlier child left at the best quote serves this one, and keeps its place in the queue.
    cancelling = False
    for order in orders.open:
        if order.kind != CROSSING and not order.cancelling:
            if order.price == best and order.left <= to_rest + dust:
                to_rest -= order.left
            else:
                orders.cancel(order)
        cancelling |= order.cancelling

    # What is being cancelled may still fill, and the parent must not be overfilled.
    if cancelling and to_cross + to_rest > unordered + dust:
        orders.wake_at(now.ts_ns)
    to_cross = min(to_cross, unordered)
    to_rest = min(to_rest, unordered - to_cross)
    if to_cross > dust:
        orders.cross(side, to_cross)
    if to_rest > dust:
        orders.post(side, best, to_rest)


# `left_before` and `left_after` are what the schedule leaves of the parent at the child's start and at its deadline.
SLICER = OrderStrategy(work, record("cross_above wait_below left_before left_after"), limited=False)
