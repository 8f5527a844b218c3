"""All that the simulator carries from one batch of rows to the next."""

from typing import NamedTuple

import numpy as np
from numba import njit

from lobtui.backtest.matching import FILL_WIDTH
from lobtui.backtest.orders.interface import MAX_OPEN, Record, record

STATUSES = ("open", "open", "filled", "cancelled", "refused")
IN_FLIGHT, RESTING, FILLED, CANCELLED, REFUSED = range(5)
# An order as the venue has it. `due_ns` is when its next message arrives: the order itself, or its cancel.
SENT_ORDER = record(
    "price quantity left ahead first_ahead",
    "side kind status sent_ns live_ns first_fill_ns end_ns cancel_ns due_ns",
)
REPORT = record("quantity cash", "due_ns order", ends=np.bool_, wakes=np.bool_)
PLACE = record("ahead left", "order row")  # a resting order's place in the queue, from this row on
# A fill has two more columns here: its order's number, and 1 if that order was resting.
ORDER_NUMBER, RESTED = FILL_WIDTH, FILL_WIDTH + 1
COUNTERS = record(
    "bid ask",  # as the strategy last saw them
    # How far it has got. `first_row` and `first_step` number the batch's first row and decision within the day.
    "row decision first_row first_step choice shown_row "
    # How much of each array is in use.
    "orders open fills places reports first_report "
    # When the next thing of each kind happens, and the earliest of them.
    "message_ns report_ns wake_ns timer_ns due_ns snapshot_ns",
    random=np.uint64,
    resting=(np.int64, 2),
    started=np.bool_,
    stopped=np.bool_,
    has_news=np.bool_,  # a score or a report that the strategy has not seen
)
# The most that one step adds to an array that grows.
HEADROOM = 2 * MAX_OPEN + 4
# A part of the kernel. Copying the state into a call would cost more than the work, and so would compiling a way to
# call it from Python.
step = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False, forceinline=True)
# A part that takes little. One copy of it compiles sooner than one for each use.
called = njit(error_model="numpy", no_cpython_wrapper=True, no_cfunc_wrapper=True, _nrt=False)


class Setup(NamedTuple):
    """What stays the same all day."""

    address: int  # of the strategy's compiled function
    reacts: bool
    limited: bool
    steady: bool
    levels: int
    queue: int
    sampled: bool  # whether the book may have changed since its last snapshot
    keeps_places: bool


class State(NamedTuple):
    counters: Record
    now: Record
    outbox: Record
    account: np.ndarray
    reported: np.ndarray  # the account as the strategy knows it
    taken: np.ndarray
    memory: np.ndarray  # the bytes of the strategy's own state
    open: np.ndarray  # the orders as the strategy knows them
    open_numbers: np.ndarray
    new: np.ndarray
    resting: np.ndarray  # for each side of the book, the numbers of its orders by priority
    # These grow.
    orders: np.ndarray
    fills: np.ndarray
    reports: np.ndarray
    places: np.ndarray


@step
def is_full(state: State) -> bool:
    counters = state.counters
    return (
        counters.orders + HEADROOM > len(state.orders)
        or counters.fills + HEADROOM > len(state.fills)
        or counters.reports + HEADROOM > len(state.reports)
        or counters.places + HEADROOM > len(state.places)
    )


@step
def reschedule(counters: Record) -> None:
    counters.due_ns = min(counters.message_ns, counters.report_ns, counters.wake_ns, counters.timer_ns)
