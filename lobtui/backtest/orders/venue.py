"""The venue's side of the simulator: orders and cancels arrive, and the book's rows fill those that rest."""

import numpy as np

from lobtui.backtest import matching
from lobtui.backtest.costs import QUOTE, Costs
from lobtui.backtest.market import ASK, BID, Events, Market
from lobtui.backtest.matching import FEE, MARK, PRICE, QUANTITY, ROW, SAME_PRICE, STEP, displayed
from lobtui.backtest.orders import queues
from lobtui.backtest.orders.interface import BUY, CROSSING, NEVER, POST_ONLY, Record
from lobtui.backtest.orders.latency import draw_ns
from lobtui.backtest.orders.state import (
    CANCELLED,
    FILLED,
    IN_FLIGHT,
    ORDER_NUMBER,
    REFUSED,
    RESTED,
    RESTING,
    Setup,
    State,
    reschedule,
    step,
)
from lobtui.data.columns import Event

NEW, CANCEL, DELETE = Event.NEW.value, Event.CANCEL.value, Event.DELETE.value
EXECUTION, HIDDEN_EXECUTION = Event.EXECUTION.value, Event.HIDDEN_EXECUTION.value
AWAITS_SNAPSHOT = NEVER - 1  # as a time at which a message is due, so that the end of the data still delivers it


@step
def _book_side(order: Record) -> int:
    return BID if order.side == BUY else ASK


@step
def _report(state: State, number: int, now_ns: int, costs: Costs) -> Record:
    """Start a report on its way to the strategy. Reports do not overtake each other."""
    counters = state.counters
    report = state.reports[counters.reports]
    report.due_ns = now_ns + draw_ns(costs.report_latency_ns, counters, costs)
    if counters.reports > counters.first_report:
        report.due_ns = max(report.due_ns, state.reports[counters.reports - 1].due_ns)
    report.order, report.quantity, report.cash, report.ends, report.wakes = number, 0.0, 0.0, False, False
    counters.reports += 1
    counters.report_ns = min(counters.report_ns, report.due_ns)
    return report


@step
def find_next_message(state: State) -> None:
    counters = state.counters
    counters.message_ns = NEVER
    for k in range(counters.open):
        counters.message_ns = min(counters.message_ns, state.orders[state.open_numbers[k]].due_ns)
    reschedule(counters)


@step
def close_order(state: State, number: int, status: int, now_ns: int) -> None:
    """End an order, and take it off the book."""
    order, counters = state.orders[number], state.counters
    if order.status == RESTING:
        side, kept = _book_side(order), 0
        for k in range(counters.resting[side]):
            state.resting[side, kept] = state.resting[side, k]
            kept += state.resting[side, k] != number
        counters.resting[side] = kept
    order.status, order.end_ns, order.due_ns = status, now_ns, NEVER


@step
def _book_fill(state: State, number: int, row: int, now_ns: int, rested: bool, costs: Costs) -> None:
    """Finish the fill that was just settled, and report it."""
    order, counters = state.orders[number], state.counters
    fill = state.fills[counters.fills]
    fill[STEP], fill[ROW] = counters.first_step + counters.decision, counters.first_row + row
    fill[ORDER_NUMBER], fill[RESTED] = number, rested
    counters.fills += 1
    order.left -= abs(fill[QUANTITY])
    order.first_fill_ns = min(order.first_fill_ns, now_ns)
    report = _report(state, number, now_ns, costs)
    report.quantity, report.cash = fill[QUANTITY], -fill[QUANTITY] * fill[PRICE] * costs.multiplier - fill[FEE]
    # A crossing order's fill wakes nobody, or a strategy could trade without end at one instant.
    report.wakes, report.ends = rested, order.left <= 1e-9 * order.quantity
    if report.ends:
        order.left = 0.0
        close_order(state, number, FILLED, now_ns)


@step
def _keep_place(state: State, number: int, row: int) -> None:
    order, counters = state.orders[number], state.counters
    place = state.places[counters.places]
    place.order, place.row, place.ahead, place.left = number, counters.first_row + row, order.ahead, order.left
    counters.places += 1


@step
def _rest(market: Market, row: int, number: int, setup: Setup, state: State) -> None:
    """Put an order on the book, behind all that is shown at its price and behind our own earlier orders."""
    order, counters = state.orders[number], state.counters
    side = _book_side(order)
    order.status, order.due_ns = RESTING, max(order.cancel_ns, order.live_ns)
    order.ahead = order.first_ahead = displayed(market, row, side, order.price)
    k = counters.resting[side]
    while k and order.side * (order.price - state.orders[state.resting[side, k - 1]].price) > 0:
        state.resting[side, k] = state.resting[side, k - 1]
        k -= 1
    state.resting[side, k] = number
    counters.resting[side] += 1
    if setup.keeps_places:
        _keep_place(state, number, row)


@step
def _reaches(order: Record, price: float) -> bool:
    """Whether the order would trade with one on the other side at this price."""
    return order.side * (order.price - price) >= -SAME_PRICE * order.price


@step
def _admit(market: Market, row: int, number: int, now_ns: int, setup: Setup, state: State, costs: Costs) -> int:
    """An order reaches the book. Returns its status after that."""
    order, counters, account = state.orders[number], state.counters, state.account
    other = 1 - _book_side(order)
    order.live_ns = now_ns
    crosses = order.kind == CROSSING or _reaches(order, market.price[other, 0, row])
    meets_own = counters.resting[other] > 0 and _reaches(order, state.orders[state.resting[other, 0]].price)
    forbidden = not matching.allowed(account, other, order.left, now_ns, costs)
    if not market.tradable[row] or meets_own or forbidden or (crosses and order.kind == POST_ONLY):
        return REFUSED
    fill, mark = state.fills[counters.fills], market.mid[row]
    if crosses and matching.send(
        market, row, mark, other, order.left, np.inf, account, state.taken, fill, costs, order.price
    ):
        _book_fill(state, number, row, now_ns, False, costs)
    if order.status == FILLED:
        return FILLED
    if order.kind == CROSSING:
        return CANCELLED
    _rest(market, row, number, setup, state)
    return RESTING


@step
def deliver(market: Market, row: int, setup: Setup, state: State, costs: Costs) -> None:
    """Deliver the message that is due first. Of those that are due together, cancels go before new orders."""
    counters, number = state.counters, -1
    for k in range(counters.open):
        order = state.orders[state.open_numbers[k]]
        if order.due_ns == counters.message_ns and (number < 0 or order.status == RESTING):
            number = state.open_numbers[k]
            if order.status == RESTING:
                break
    order = state.orders[number]
    is_new = order.status == IN_FLIGHT
    arrival_ns = order.live_ns if is_new else max(order.cancel_ns, order.live_ns)
    # A sampled book may have moved unseen. So an order takes, and a cancel escapes, only after the next snapshot.
    waits = setup.sampled and counters.snapshot_ns < arrival_ns and not (is_new and order.kind == POST_ONLY)
    if waits and order.due_ns != AWAITS_SNAPSHOT:
        order.due_ns = AWAITS_SNAPSHOT
    else:
        now_ns = max(arrival_ns, market.ts[row])
        status = _admit(market, row, number, now_ns, setup, state, costs) if is_new else CANCELLED
        if status in (CANCELLED, REFUSED):
            close_order(state, number, status, now_ns)
            _report(state, number, now_ns, costs).ends = True
    find_next_message(state)


@step
def drop_orders(now_ns: int, state: State, costs: Costs) -> None:
    """The feed broke. Nothing can be known of orders while it is down, so the venue cancels them all."""
    for k in range(state.counters.open):
        number = state.open_numbers[k]
        if state.orders[number].status < FILLED:
            close_order(state, number, CANCELLED, now_ns)
            _report(state, number, now_ns, costs).ends = True
    find_next_message(state)


@step
def see_snapshot(now_ns: int, state: State) -> None:
    state.counters.snapshot_ns = now_ns
    if state.counters.message_ns < NEVER:
        for k in range(state.counters.open):
            order = state.orders[state.open_numbers[k]]
            order.due_ns = now_ns if order.due_ns == AWAITS_SNAPSHOT else order.due_ns
        find_next_message(state)


@step
def _quoted_through(market: Market, row: int, order: Record) -> float:
    """The size that this row adds to the other side, at prices that the order would have traded at."""
    other, added = 1 - _book_side(order), 0.0
    for level in range(market.price.shape[1]):
        price = market.price[other, level, row]
        if not _reaches(order, price):
            break
        before = displayed(market, row - 1, other, price) if market.tradable[row - 1] else 0.0
        added += max(market.size[other, level, row] - before, 0.0)
    return added


@step
def _fill_resting(market: Market, row: int, number: int, offered: float, state: State, costs: Costs) -> float:
    """Fill a resting order with up to this size. Returns how much it took."""
    order, now_ns, fill = state.orders[number], market.ts[row], state.fills[state.counters.fills]
    other, mark = 1 - _book_side(order), market.mid[row - 1]
    quantity = matching.rounded(min(offered, order.left), costs.lot)
    quantity = matching.allowed(state.account, other, quantity, now_ns, costs)
    if not quantity > 0:
        return 0.0
    price = order.price if costs.pricing >= QUOTE else mark
    rate = costs.maker_fee_rate + matching.tax_rate(costs, other, now_ns)
    fee = quantity * (price * costs.multiplier * rate + costs.maker_fee_per_unit)
    matching.settle(state.account, fill, order.side * quantity, price, fee, costs)
    fill[MARK] = mark
    _book_fill(state, number, row, now_ns, True, costs)
    find_next_message(state)
    return quantity


@step
def _size_reaching(market: Market, events: Events, row: int, order: Record, queue: int) -> float:
    """How much of this row's event would have traded with a resting order. It also moves the order up its queue."""
    kind, size, reaching = events.kind[row], events.size[row], 0.0
    if (events.side[row] == order.side) & (kind != NEW) & _reaches(order, events.price[row]):
        at_price = abs(order.price - events.price[row]) <= SAME_PRICE * order.price
        joined_later = events.joined_ns[row] > order.live_ns
        if kind == HIDDEN_EXECUTION or (kind == EXECUTION and not at_price):
            reaching = size
        elif kind == EXECUTION:
            reaching, order.ahead = queues.after_execution(queue, order.ahead, size, joined_later)
        elif at_price and kind in (CANCEL, DELETE):
            order.ahead = queues.after_cancel(queue, order.ahead, size, joined_later)
    if not market.tradable[row - 1]:
        reaching = 0.0
        if not market.tradable[row]:
            return 0.0
    # Rows of each kind come in no order, so a choice of values is quicker here than a branch.
    is_new = (kind == NEW) & market.tradable[row - 1]
    if (not is_new) & _reaches(order, market.price[1 - _book_side(order), 0, row]):
        return max(reaching, _quoted_through(market, row, order))
    return size if is_new & (events.side[row] == -order.side) & _reaches(order, events.price[row]) else reaching


@step
def _fence(state: State, side: int) -> float:
    """An order on this side of the book, at a worse price than this, neither queues ahead of ours nor reaches them."""
    counters, sign, fence = state.counters, 2 * side - 1, np.inf
    if counters.resting[side] > 0:
        fence = sign * state.orders[max(state.resting[side, counters.resting[side] - 1], 0)].price
    if counters.resting[1 - side]:
        fence = min(fence, sign * state.orders[max(state.resting[1 - side, 0], 0)].price)
    return fence - SAME_PRICE * abs(fence) if fence < np.inf else fence


@step
def skip_idle_rows(market: Market, events: Events, row: int, last: int, until_ns: int, state: State) -> int:
    """Pass over rows, up to `last`, that move no best price and only add or cancel behind all our orders.

    Most rows are such. Returns the last of them, or `row` if the next is not one.
    """
    bid, ask = market.price[BID, 0, row], market.price[ASK, 0, row]
    buy_fence, sell_fence = _fence(state, BID), _fence(state, ASK)
    while row < last:
        at = np.uint64(row + 1)  # which spares the test for a negative index
        kind, side, signed = events.kind[at], events.side[at], events.side[at] * events.price[at]
        is_past_fence = ((side > 0) & (signed < buy_fence)) | ((side <= 0) & (signed < sell_fence))
        is_behind = (kind >= NEW) & (kind <= DELETE) & is_past_fence
        same = (market.price[BID, 0, at] == bid) & (market.price[ASK, 0, at] == ask)
        if not (is_behind & same & market.tradable[at] & market.tradable[row] & (market.ts[at] <= until_ns)):
            break
        row += 1
    return row


@step
def match(market: Market, events: Events, row: int, setup: Setup, state: State, costs: Costs) -> None:
    """Show a row to the resting orders, in their order of priority. They share the size that it trades."""
    counters = state.counters
    for side in range(2):
        k, used = 0, 0.0
        while k < counters.resting[side]:
            number = max(state.resting[side, k], 0)
            order = state.orders[number]
            ahead, left = order.ahead, order.left
            reaching = _size_reaching(market, events, row, order, setup.queue)
            if reaching > used:
                used += _fill_resting(market, row, number, reaching - used, state, costs)
            if order.status == RESTING:
                k += 1
                if order.price == market.price[side, 0, row]:  # as most are, and then no level need be looked for
                    order.ahead = min(order.ahead, market.size[side, 0, row])
                elif order.ahead > 0:
                    order.ahead = min(order.ahead, displayed(market, row, side, order.price))
            if setup.keeps_places and (order.ahead != ahead or order.left != left):
                _keep_place(state, number, row)
