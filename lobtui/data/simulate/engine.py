"""The event loop of a queue-reactive book (Huang, Lehalle and Rosenbaum 2015).

The state is the size of each queue. With edge `queue`, order rates depend on those sizes and the mid moves when a best
queue empties, so imbalance predicts the next move. In the two controls a coin moves the mid by half a tick, whatever
the queues hold: a fair coin for `none`, and for `planted` one biased by a hidden trend that also tilts the queues.

As in LOBSTER's files, nothing tells of orders beyond the levels shown, so a level comes into view with an order whose
submission was never written.
"""

import numpy as np
from numba import njit

from lobtui.data.simulate import orders

EDGES = ("queue", "none", "planted")
QUEUE, NONE, PLANTED = range(3)
ASK, BID = 0, 1
ADD, CANCEL, MARKET, IMPROVE, MOVE, REGIME = range(6)
SUBMISSION, PARTIAL_CANCEL, DELETION, EXECUTION = 1, 2, 3, 4  # LOBSTER's types of message
FIELDS = 6  # of a message
LOT = 100

# Events a second on each side, and sizes in lots, tuned to INTC on 2012-06-21.
BEST_ADD, DEEP_ADD, DEEP_DECAY = 3.45, 0.96, 0.7
MEAN_LOTS, TYPICAL_LOTS = 5.0, 215.0
THIN_CANCEL = 1.02  # traders leave a queue that is short against the other side's
MARKET_RATE, SWEEP = 0.32, 0.55
IMPROVE_RATE = 0.15
# The controls.
MOVE_RATE, REGIME_RATE = 1.5, 1 / 45
TREND_BIAS, TREND_TILT, CALM_TO_WILD = 0.8, 2.5, 2.5


@njit(cache=True)
def _lots(mean: float) -> int:
    return 1 + int(np.random.exponential(mean - 0.5))


@njit(cache=True)
def _queue_lots(mean: float) -> int:
    return 1 + int(np.random.gamma(8.0, mean / 8))


@njit(cache=True)
def _emit(
    rows: np.ndarray,
    n: int,
    ns: int,
    kind: int,
    side: int,
    level: int,
    lots: int,
    queues: np.ndarray,
    best: np.ndarray,
    resting: orders.Orders,
) -> int:
    """Apply one event to the book, and write a row for each order that it touches. Level -1 is a new best price."""
    away = 1 - 2 * side
    price = best[side] + away * level
    queue = queues[side]
    while lots:
        if kind == SUBMISSION:
            order_id, size, written = orders.join(resting, side, price, lots, level < 0), lots, kind
        else:
            place = 0 if kind == EXECUTION else orders.to_cancel(resting, side, price, lots, queue[level])
            order_id, size, gone = orders.reduce(resting, side, price, place, lots)
            written = PARTIAL_CANCEL if kind == DELETION and not gone else kind
        lots -= size
        if level < 0:
            for k in range(len(queue) - 1, 0, -1):
                queue[k] = queue[k - 1]
            queue[0], best[side] = size, price
        else:
            queue[level] += size if kind == SUBMISSION else -size
        if queue[0] == 0:
            for k in range(len(queue) - 1):
                queue[k] = queue[k + 1]
            queue[-1] = _queue_lots(TYPICAL_LOTS)
            best[side] += away
            orders.join(resting, side, best[side] + away * (len(queue) - 1), queue[-1], True)
        rows[n, 0], rows[n, 1], rows[n, 2], rows[n, 3] = ns, written, order_id, size * LOT
        rows[n, 4], rows[n, 5] = price, -away
        for k in range((rows.shape[1] - FIELDS) // 4):
            rows[n, FIELDS + 4 * k], rows[n, FIELDS + 1 + 4 * k] = best[ASK] + k, queues[ASK, k] * LOT
            rows[n, FIELDS + 2 + 4 * k], rows[n, FIELDS + 3 + 4 * k] = best[BID] - k, queues[BID, k] * LOT
        n += 1
    return n


@njit(cache=True)
def _set_rates(rates: np.ndarray, queues: np.ndarray, spread: int, edge: int, trend: int, volatility: float) -> None:
    """Fill rates[event, side, level]."""
    for side in range(2):
        share = queues[side, 0] / (queues[ASK, 0] + queues[BID, 0])
        usual = TYPICAL_LOTS * TREND_TILT ** (trend * (2 * side - 1))
        for level in range(rates.shape[2]):
            add = BEST_ADD if level == 0 else DEEP_ADD * DEEP_DECAY ** (level - 1)
            rates[ADD, side, level] = add * (usual / TYPICAL_LOTS) ** 0.5
            rates[CANCEL, side, level] = add * queues[side, level] / (usual * TYPICAL_LOTS) ** 0.5
        if edge == QUEUE:
            rates[CANCEL, side, 0] += THIN_CANCEL * (1 - share) ** 2 * 4
            rates[MARKET, side, 0] = MARKET_RATE * volatility * (1.5 - share)
            rates[IMPROVE, side, 0] = IMPROVE_RATE * (spread - 1) ** 3 * (0.5 + share)
        else:
            rates[MARKET, side, 0] = MARKET_RATE
    rates[MOVE, 0, 0] = 0.0 if edge == QUEUE else MOVE_RATE * volatility
    rates[REGIME, 0, 0] = REGIME_RATE


@njit(cache=True)
def simulate(
    seed: int, seconds: float, levels: int, ticks: int, edge: int, activity: float, clusters: bool, drift: float
) -> tuple[np.ndarray, np.ndarray]:
    """Messages as (ns since the open, type, order id, size, price in ticks, side), and the book after each."""
    np.random.seed(seed)
    queues, resting = np.empty((2, levels + 2), np.int64), orders.empty(levels + 2, seed)
    best = np.array([ticks + 1, ticks])
    for side in range(2):
        for level in range(levels + 2):
            queues[side, level] = _queue_lots(TYPICAL_LOTS)
            orders.join(resting, side, best[side] + (1 - 2 * side) * level, queues[side, level], True)
    rates = np.zeros((6, 2, min(levels, 12)))
    flat_rates = rates.reshape(-1)
    rows = np.empty((int(seconds * activity * (36 if edge == QUEUE else 48)) + 2000, FIELDS + 4 * levels), np.int64)
    n, ns, trend, volatility = 0, 0, 0, 1.0
    while True:
        spread = best[ASK] - best[BID]
        _set_rates(rates, queues, spread, edge, trend, volatility)
        total = flat_rates.sum()
        ns += 1 + int(np.random.exponential(1e9 / (total * activity)))
        if ns >= seconds * 1e9:
            return rows[:n, :FIELDS], rows[:n, FIELDS:]
        if n + orders.MAX_ORDERS + 100 > len(rows):
            rows = np.concatenate((rows, np.empty_like(rows)))
        draw, chosen = np.random.random() * total, 0
        while chosen < len(flat_rates) - 1 and (draw >= flat_rates[chosen] or flat_rates[chosen] == 0):
            draw -= flat_rates[chosen]
            chosen += 1
        event, side, level = chosen // rates[0].size, chosen // rates.shape[2] % 2, chosen % rates.shape[2]
        # Only in the queue model, and only at the best price, can ordinary orders empty a queue.
        kept = 0 if edge == QUEUE and level == 0 and best[BID] > levels + 2 else 1
        if event == ADD:
            n = _emit(rows, n, ns, SUBMISSION, side, level, _lots(MEAN_LOTS), queues, best, resting)
        elif event == CANCEL and queues[side, level] > kept:
            lots = min(_lots(MEAN_LOTS), queues[side, level] - kept)
            n = _emit(rows, n, ns, DELETION, side, level, lots, queues, best, resting)
        elif event == MARKET:
            price = best[side]
            for _ in range(min(np.random.geometric(1 - SWEEP), 50)):  # one order fills several, at one instant
                if best[side] == price and queues[side, 0] > kept:
                    lots = min(_lots(MEAN_LOTS), queues[side, 0] - kept)
                    n = _emit(rows, n, ns, EXECUTION, side, 0, lots, queues, best, resting)
        elif event == IMPROVE:
            n = _emit(rows, n, ns, SUBMISSION, side, -1, _lots(TYPICAL_LOTS / 4), queues, best, resting)
        elif event == MOVE:
            up = np.random.random() < (1 + drift + TREND_BIAS * trend) / 2 or best[BID] <= levels + 2
            if spread == 1:
                side = ASK if up else BID
                n = _emit(rows, n, ns, EXECUTION, side, 0, queues[side, 0], queues, best, resting)
            else:
                side = BID if up else ASK
                usual = TYPICAL_LOTS * TREND_TILT ** (trend * (2 * side - 1))
                n = _emit(rows, n, ns, SUBMISSION, side, -1, _queue_lots(usual), queues, best, resting)
        elif event == REGIME:
            trend = np.random.randint(-1, 2) if edge == PLANTED else 0
            volatility = CALM_TO_WILD ** (np.random.randint(0, 2) * 2 - 1) if clusters else 1.0
