"""The simulator's loop, and the strategy's side of it: what it is shown, what it sends, and what it hears back."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba.core import types
from numba.extending import intrinsic

from lobtui.backtest import matching
from lobtui.backtest.costs import Costs
from lobtui.backtest.market import ASK, BID, Events, Market
from lobtui.backtest.matching import ACCRUED_NS, CASH, EXPOSURE, POSITION, STEP, compiled
from lobtui.backtest.orders import venue
from lobtui.backtest.orders.interface import MAX_OPEN, NEVER, Orders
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
    is_full,
    reschedule,
    step,
)
from lobtui.data.columns import Event

SNAPSHOT, HALT = Event.SNAPSHOT.value, Event.HALT.value
ORDERS_TO_THE_LIMIT = 5  # where the study gives only one of an order's size and the position limit
SHORTEST_TIMER_NS = 10**6


class Signals(NamedTuple):
    """A batch's decisions."""

    rows: np.ndarray
    ts: np.ndarray
    score: np.ndarray
    expected_bps: np.ndarray
    choice: np.ndarray
    parameters: np.ndarray  # a row of bytes for each choice
    last: int  # the decision at which trading stops, or -1
    equity: np.ndarray  # is filled in


@intrinsic
def _call(typing_context: Any, address: Any, now: Any, orders: Any, parameters: Any, state: Any) -> Any:
    """Call the function at an address. A record is passed as a pointer, so the last two may be of any type."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        target, *passed = arguments
        function = ir.FunctionType(ir.VoidType(), [argument.type for argument in passed])
        builder.call(builder.inttoptr(target, function.as_pointer()), passed)
        return context.get_dummy_value()

    return types.void(address, now, orders, parameters, state), generate


@step
def _transit_ns(median_ns: int, setup: Setup, state: State, costs: Costs) -> int:
    """On a sampled book it is never 0, so that a message cannot meet the snapshot that prompted it."""
    return max(draw_ns(median_ns, state.counters, costs), int(setup.sampled))


@step
def _dispatch(now_ns: int, setup: Setup, state: State, costs: Costs) -> None:
    """Start the cancels and the new orders of the strategy's last call on their way."""
    counters, outbox = state.counters, state.outbox
    for k in range(counters.open):
        order = state.orders[state.open_numbers[k]]
        if state.open[k].cancelling and order.cancel_ns == NEVER:
            order.cancel_ns = now_ns + _transit_ns(costs.cancel_latency_ns, setup, state, costs)
            order.due_ns = order.cancel_ns if order.status == RESTING else order.due_ns
    count, outbox.count, outbox.cancels = min(outbox.count, MAX_OPEN), 0, 0
    for new in state.new[:count]:
        order = state.orders[counters.orders]
        order.side, order.kind, order.price = new.side, new.kind, new.price
        order.quantity = order.left = new.left
        order.status, order.sent_ns = IN_FLIGHT, now_ns
        order.ahead = order.first_ahead = np.nan
        order.live_ns = order.first_fill_ns = order.end_ns = order.cancel_ns = NEVER
        room = Orders(state.open[: counters.open], state.new, outbox).room(new.side)
        if counters.open == MAX_OPEN or new.left > room * (1 + 1e-9):
            venue.close_order(state, counters.orders, REFUSED, now_ns)
        else:
            order.due_ns = order.live_ns = now_ns + _transit_ns(costs.latency_ns, setup, state, costs)
            new.quantity, new.sent_ns, new.cancelling = new.left, now_ns, False
            state.open[counters.open], state.open_numbers[counters.open] = new, counters.orders
            counters.open += 1
        counters.orders += 1
    venue.find_next_message(state)


@step
def _set_sizes(mid: float, setup: Setup, state: State, costs: Costs) -> None:
    """The day's order size and position limit, from the study's sizes and the equity at its first decision."""
    now = state.now
    if costs.quantity:
        now.max_position = costs.max_position if costs.max_position < np.inf else ORDERS_TO_THE_LIMIT * costs.quantity
        now.quantity = min(costs.quantity, now.max_position)
    else:
        now.max_position = matching.position_size(state.account, mid, costs)
        now.quantity = max(matching.rounded(now.max_position / ORDERS_TO_THE_LIMIT, costs.lot), costs.lot)
    state.outbox.max_long = now.max_position if setup.limited else np.inf
    state.outbox.max_short = min(now.max_position, costs.max_short) if setup.limited else np.inf


@step
def _wake(market: Market, row: int, now_ns: int, signals: Signals, setup: Setup, state: State, costs: Costs) -> None:
    """Call the strategy, if the book can be traded on."""
    counters, now, outbox = state.counters, state.now, state.outbox
    if counters.wake_ns <= now_ns:
        counters.wake_ns = NEVER
    if counters.timer_ns <= now_ns:
        counters.timer_ns = NEVER
    counters.bid = counters.ask = np.nan
    counters.has_news = False
    if market.tradable[row] and not counters.stopped:
        now.ts_ns, now.mid = now_ns, market.mid[row]
        now.bid = outbox.bid = counters.bid = market.price[BID, 0, row]
        now.ask = outbox.ask = counters.ask = market.price[ASK, 0, row]
        now.bid_size, now.ask_size = market.size[BID, 0, row], market.size[ASK, 0, row]
        is_new, counters.shown_row = counters.first_row + row != counters.shown_row, counters.first_row + row
        for level in range(setup.levels if is_new else 0):
            now.bids[level], now.bid_sizes[level] = market.price[BID, level, row], market.size[BID, level, row]
            now.asks[level], now.ask_sizes[level] = market.price[ASK, level, row], market.size[ASK, level, row]
        now.position = outbox.position = state.reported[POSITION]
        now.equity = state.reported[CASH] + now.position * now.mid * costs.multiplier
        now.full_position = matching.position_size(state.reported, now.mid, costs)
        for k in range(counters.open):
            state.open[k].ahead = state.orders[state.open_numbers[k]].ahead
        outbox.wake_ns = NEVER
        orders = Orders(state.open[: counters.open], state.new, outbox)
        _call(setup.address, now, orders, signals.parameters[counters.choice].ctypes.data, state.memory.ctypes.data)
        if outbox.wake_ns != NEVER:
            counters.timer_ns = max(outbox.wake_ns, now_ns + SHORTEST_TIMER_NS)
        if (outbox.count or outbox.cancels) and not outbox.fault:
            _dispatch(now_ns, setup, state, costs)
    reschedule(counters)


@step
def _receive(setup: Setup, state: State) -> None:
    """The next report reaches the strategy."""
    counters = state.counters
    report, k = state.reports[counters.first_report], 0
    while state.open_numbers[k] != report.order:
        k += 1
    state.open[k].left -= abs(report.quantity)
    position = state.reported[POSITION] + report.quantity
    state.reported[POSITION] = position if abs(position) > 1e-9 * abs(report.quantity) else 0.0
    state.reported[CASH] += report.cash
    if report.ends:
        counters.open -= 1
        for later in range(k, counters.open):
            state.open[later], state.open_numbers[later] = state.open[later + 1], state.open_numbers[later + 1]
    counters.has_news = True
    if report.wakes and setup.reacts:
        counters.wake_ns = min(counters.wake_ns, report.due_ns)
    counters.first_report += 1
    if counters.first_report == counters.reports:
        counters.first_report = counters.reports = 0
    counters.report_ns = state.reports[counters.first_report].due_ns if counters.reports else NEVER
    reschedule(counters)


@step
def _stop(now_ns: int, setup: Setup, state: State, costs: Costs) -> None:
    """Cancel every order, and call the strategy no more."""
    state.counters.stopped = True
    for k in range(state.counters.open):
        state.open[k].cancelling = True
    _dispatch(now_ns, setup, state, costs)


@step
def _liquidate(row: int, now_ns: int, mark: float, state: State, costs: Costs) -> None:
    counters = state.counters
    for k in range(counters.open):
        if state.orders[state.open_numbers[k]].status < FILLED:
            venue.close_order(state, state.open_numbers[k], CANCELLED, now_ns)
    venue.find_next_message(state)
    fill = state.fills[counters.fills]
    matching.liquidate(counters.first_row + row, mark, state.account, fill, costs)
    fill[STEP], fill[ORDER_NUMBER], fill[RESTED] = counters.first_step + counters.decision, -1, False
    counters.fills += 1


@step
def _is_same(signals: Signals, i: int, state: State) -> bool:
    """Whether a decision has the score and the parameters of the last."""
    has_score = (state.now.score == signals.score[i]) & (state.now.expected_bps == signals.expected_bps[i])
    return has_score & (state.counters.choice == signals.choice[i])


@step
def _decide(market: Market, row: int, signals: Signals, setup: Setup, state: State, costs: Costs) -> None:
    """Mark the account, and take in the next decision's score."""
    counters, account, now, i = state.counters, state.account, state.now, max(state.counters.decision, 0)
    now_ns, mark = signals.ts[i], market.mid[row]
    if not counters.started:
        counters.started = True
        _set_sizes(mark, setup, state, costs)
    matching.accrue(market, row, now_ns, mark, account, costs)
    if matching.is_ruined(market, row, mark, account, costs):
        _liquidate(row, now_ns, mark, state, costs)
    invested = account[POSITION] * mark * costs.multiplier
    signals.equity[i] = equity = account[CASH] + invested
    account[EXPOSURE] += invested / equity if equity > 0 else 0.0
    counters.has_news |= not _is_same(signals, i, state)
    now.score, now.expected_bps, now.scored_ns = signals.score[i], signals.expected_bps[i], now_ns
    counters.choice, counters.decision = signals.choice[i], i + 1
    if i == signals.last or equity <= 0:
        _stop(now_ns, setup, state, costs)


@step
def _has_moved(market: Market, row: int, state: State) -> bool:
    """Whether a best price differs from what the strategy last saw."""
    return (market.price[BID, 0, row] != state.counters.bid) | (market.price[ASK, 0, row] != state.counters.ask)


@step
def _is_empty(market: Market, row: int) -> bool:
    """A halt with no book is a gap in a feed. A venue's own halt still shows the book, and orders stay on it."""
    return np.isnan(market.price[BID, 0, row]) & np.isnan(market.price[ASK, 0, row])


@step
def _is_quiet(market: Market, row: int, setup: Setup, state: State) -> bool:
    """Whether a call of the strategy would change nothing, unless something has fallen due."""
    return setup.steady and not (state.counters.has_news | _has_moved(market, row, state))


@step
def _next_news(signals: Signals, state: State) -> int:
    """The first decision to come that has another score or other parameters, or at which trading stops."""
    i, end = max(state.counters.decision, 0), signals.last if signals.last >= 0 else len(signals.rows)
    while i < end and _is_same(signals, i, state):
        i += 1
    return i


@step
def _mark_quiet(market: Market, row: int, news: int, signals: Signals, state: State, costs: Costs) -> None:
    """Do what `_decide` would at the decisions up to this row, which come before `news` and at one mid.

    It leaves the rest once something falls due, funding is owed, or the equity is all but gone.
    """
    counters, account, mark = state.counters, state.account, market.mid[row]
    if matching.owes_funding(market, row, account):
        return
    cash, position, exposure, accrued_ns = account[CASH], account[POSITION], account[EXPOSURE], account[ACCRUED_NS]
    invested, borrowing = position * mark * costs.multiplier, matching.borrowing_per_ns(position, mark, costs)
    i, due_ns = max(counters.decision, 0), counters.due_ns
    while i < news and (signals.rows[i] <= row) & (signals.ts[i] < due_ns):
        left = cash - borrowing * (signals.ts[i] - accrued_ns)
        if not left + invested > 1e-9 * abs(invested):
            break
        cash, accrued_ns, state.now.scored_ns = left, signals.ts[i], signals.ts[i]
        signals.equity[i] = cash + invested
        exposure += invested / (cash + invested)
        i += 1
    account[CASH], account[EXPOSURE], account[ACCRUED_NS], counters.decision = cash, exposure, accrued_ns, i


@step
def _coast(
    market: Market, events: Events, news: int, signals: Signals, setup: Setup, state: State, costs: Costs
) -> None:
    """Pass over the rows and the decisions that change no order, which are most."""
    counters, decisions = state.counters, len(signals.rows)
    row, i = max(counters.row, 0), max(counters.decision, 0)
    is_quiet = i < news and _is_quiet(market, row, setup, state)
    until = news if is_quiet and not market.funding.shape[1] else i
    last = signals.rows[until] if until < decisions else len(market.ts) - 1
    if row < last and market.ts[row + 1] <= counters.due_ns:
        counters.row = venue.skip_idle_rows(market, events, row, last, counters.due_ns, state)
    if is_quiet and signals.rows[i] <= counters.row:
        _mark_quiet(market, max(counters.row, 0), news, signals, state, costs)
        if counters.decision < decisions:  # one that was left is made at its own row
            counters.row = max(min(counters.row, signals.rows[counters.decision]), row)


@compiled
def advance(
    market: Market, events: Events, signals: Signals, until_ns: int, setup: Setup, state: State, costs: Costs
) -> bool:
    """Go on through a batch, and then up to `until_ns`. Returns False if it paused because an array is nearly full.

    Whatever happens at some time comes after all the rows of that time: messages, then reports, then the strategy.
    """
    counters, rows, decisions, news = state.counters, len(market.ts), len(signals.rows), -1
    while not state.outbox.fault:
        if is_full(state):
            return False
        if counters.stopped and counters.message_ns == NEVER and counters.decision == decisions:
            break
        if setup.steady and news < counters.decision:
            news = _next_news(signals, state)
        _coast(market, events, news, signals, setup, state, costs)
        # Here and above, `max` tells the compiler that an index is not negative, which spares a test at each use.
        row, i, now_ns = max(counters.row, 0), max(counters.decision, 0), counters.due_ns
        before_ns = market.ts[row + 1] if row + 1 < rows else until_ns
        deciding = i < decisions and signals.rows[i] <= row
        before_ns = min(before_ns, signals.ts[i] + 1) if deciding else before_ns
        if now_ns < before_ns and counters.message_ns == now_ns:
            venue.deliver(market, row, setup, state, costs)
        elif now_ns < before_ns and counters.report_ns == now_ns:
            _receive(setup, state)
        elif now_ns < before_ns or deciding:
            if deciding and now_ns >= signals.ts[i]:
                now_ns = signals.ts[i]
                _decide(market, row, signals, setup, state, costs)
            if counters.due_ns <= now_ns or not _is_quiet(market, row, setup, state):
                _wake(market, row, now_ns, signals, setup, state, costs)
        elif row + 1 < rows:
            counters.row = row = max(row + 1, 1)
            if events.kind[row] == HALT and _is_empty(market, row):
                venue.drop_orders(market.ts[row], state, costs)
            venue.match(market, events, row, setup, state, costs)
            if setup.sampled and events.kind[row] == SNAPSHOT:
                venue.see_snapshot(market.ts[row], state)
            if setup.reacts and counters.started and _has_moved(market, row, state):
                counters.wake_ns = min(counters.wake_ns, market.ts[row])
                reschedule(counters)
        else:
            break
    return True
