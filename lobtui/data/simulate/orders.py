"""The orders that make up each queue of a simulated book, in time priority.

They decide only which orders a message names. They draw on a generator of their own, so that a seed's prices, sizes
and times do not depend on them.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

MAX_ORDERS = 1024  # in a queue, where about 100 are the most that rest
BLOCK_LOTS = 20  # an order of this size or more is cancelled in parts


class Orders(NamedTuple):
    """By side, and by price modulo the number of levels, so that no queue moves when the best price does."""

    ids: np.ndarray
    lots: np.ndarray
    counts: np.ndarray
    state: np.ndarray  # the last id that was given out, and the generator's


@njit(cache=True)
def empty(levels: int, seed: int) -> Orders:
    shape = (2, levels, MAX_ORDERS)
    return Orders(
        np.empty(shape, np.int64), np.empty(shape, np.int64), np.zeros(shape[:2], np.int64), np.array([0, seed])
    )


@njit(cache=True, inline="always")
def join(orders: Orders, side: int, price: int, lots: int, alone: bool) -> int:
    """Put a new order at the back of a queue, or `alone` in a new one. Returns its id."""
    slot = price % orders.counts.shape[1]
    place = 0 if alone else orders.counts[side, slot]
    assert place < MAX_ORDERS
    orders.state[0] += 1
    orders.ids[side, slot, place], orders.lots[side, slot, place] = orders.state[0], lots
    orders.counts[side, slot] = place + 1
    return orders.state[0]


@njit(cache=True, inline="always")
def to_cancel(orders: Orders, side: int, price: int, lots: int, queue_lots: int) -> int:
    """The place of the order that holds a random lot, or of the next one of just this size, which can go whole."""
    slot = price % orders.counts.shape[1]
    orders.state[1] = (orders.state[1] * 1_664_525 + 1_013_904_223) % 2**32  # linear congruential
    ahead, place, count = orders.state[1] * queue_lots >> 32, 0, orders.counts[side, slot]
    while ahead >= orders.lots[side, slot, place]:
        ahead, place = ahead - orders.lots[side, slot, place], place + 1
    if orders.lots[side, slot, place] < BLOCK_LOTS:
        for other in range(place, place + count):
            wrapped = other if other < count else other - count
            if orders.lots[side, slot, wrapped] == lots:
                return wrapped
    return place


@njit(cache=True, inline="always")
def reduce(orders: Orders, side: int, price: int, place: int, lots: int) -> tuple[int, int, bool]:
    """Take at most so many lots from one order. Returns its id, the lots taken, and whether it is gone."""
    slot = price % orders.counts.shape[1]
    order_id, taken = orders.ids[side, slot, place], min(lots, orders.lots[side, slot, place])
    orders.lots[side, slot, place] -= taken
    if orders.lots[side, slot, place]:
        return order_id, taken, False
    orders.counts[side, slot] -= 1
    for k in range(place, orders.counts[side, slot]):
        orders.ids[side, slot, k], orders.lots[side, slot, k] = (
            orders.ids[side, slot, k + 1],
            orders.lots[side, slot, k + 1],
        )
    return order_id, taken, True
