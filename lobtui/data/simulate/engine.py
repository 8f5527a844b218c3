"""The event loop of a queue-reactive book (Huang, Lehalle and Rosenbaum 2015).

The state is the size of each queue. With edge `queue`, order rates depend on those sizes and the mid moves when a best
queue empties, so imbalance predicts the next move. In the two controls a coin moves the mid by half a tick, whatever
the queues hold: a fair coin for `none`, and for `planted` one biased by a hidden trend that also tilts the queues.
"""

import numpy as np
from numba import njit

EDGES = ("queue", "none", "planted")
QUEUE, NONE, PLANTED = range(3)
ASK, BID = 0, 1
ADD, CANCEL, MARKET, IMPROVE, MOVE, REGIME = range(6)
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
def _emit(
    rows: np.ndarray, n: int, ns: int, kind: int, side: int, level: int, lots: int, queues: np.ndarray, best: np.ndarray
) -> int:
    """Apply one event to the book and write its row. Level -1 is a new best price."""
    away = 1 - 2 * side
    price = best[side] + away * level
    queue = queues[side]
    if level < 0:
        for k in range(len(queue) - 1, 0, -1):
            queue[k] = queue[k - 1]
        queue[0], best[side] = lots, price
    else:
        queue[level] += lots if kind == 1 else -lots
    if queue[0] == 0:
        for k in range(len(queue) - 1):
            queue[k] = queue[k + 1]
        queue[-1] = 1 + int(np.random.gamma(8.0, TYPICAL_LOTS / 8))
        best[side] += away
    rows[n, 0], rows[n, 1], rows[n, 2], rows[n, 3], rows[n, 4] = ns, kind, lots * LOT, price, -away
    for k in range((rows.shape[1] - 5) // 4):
        rows[n, 5 + 4 * k], rows[n, 6 + 4 * k] = best[ASK] + k, queues[ASK, k] * LOT
        rows[n, 7 + 4 * k], rows[n, 8 + 4 * k] = best[BID] - k, queues[BID, k] * LOT
    return n + 1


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
    """Events as (ns since the open, type, size, price in ticks, side), and the book after each in LOBSTER's order."""
    np.random.seed(seed)
    queues = np.empty((2, levels + 2), np.int64)
    for side in range(2):
        for level in range(levels + 2):
            queues[side, level] = 1 + int(np.random.gamma(8.0, TYPICAL_LOTS / 8))
    best = np.array([ticks + 1, ticks])
    rates = np.zeros((6, 2, min(levels, 12)))
    flat_rates = rates.reshape(-1)
    rows = np.empty((int(seconds * activity * 36) + 1000, 5 + 4 * levels), np.int64)
    n, ns, trend, volatility = 0, 0, 0, 1.0
    while True:
        spread = best[ASK] - best[BID]
        _set_rates(rates, queues, spread, edge, trend, volatility)
        total = flat_rates.sum()
        ns += 1 + int(np.random.exponential(1e9 / (total * activity)))
        if ns >= seconds * 1e9:
            return rows[:n, :5], rows[:n, 5:]
        if n + 100 > len(rows):
            rows = np.concatenate((rows, np.empty_like(rows)))
        draw, chosen = np.random.random() * total, 0
        while chosen < len(flat_rates) - 1 and (draw >= flat_rates[chosen] or flat_rates[chosen] == 0):
            draw -= flat_rates[chosen]
            chosen += 1
        event, side, level = chosen // rates[0].size, chosen // rates.shape[2] % 2, chosen % rates.shape[2]
        # Only in the queue model, and only at the best price, can ordinary orders empty a queue.
        kept = 0 if edge == QUEUE and level == 0 and best[BID] > levels + 2 else 1
        if event == ADD:
            n = _emit(rows, n, ns, 1, side, level, _lots(MEAN_LOTS), queues, best)
        elif event == CANCEL and queues[side, level] > kept:
            n = _emit(rows, n, ns, 3, side, level, min(_lots(MEAN_LOTS), queues[side, level] - kept), queues, best)
        elif event == MARKET:
            price = best[side]
            for _ in range(min(np.random.geometric(1 - SWEEP), 50)):  # one order fills several, at one instant
                if best[side] == price and queues[side, 0] > kept:
                    n = _emit(rows, n, ns, 4, side, 0, min(_lots(MEAN_LOTS), queues[side, 0] - kept), queues, best)
        elif event == IMPROVE:
            n = _emit(rows, n, ns, 1, side, -1, _lots(TYPICAL_LOTS / 4), queues, best)
        elif event == MOVE:
            up = np.random.random() < (1 + drift + TREND_BIAS * trend) / 2 or best[BID] <= levels + 2
            if spread == 1:
                side = ASK if up else BID
                n = _emit(rows, n, ns, 4, side, 0, queues[side, 0], queues, best)
            else:
                side = BID if up else ASK
                usual = TYPICAL_LOTS * TREND_TILT ** (trend * (2 * side - 1))
                n = _emit(rows, n, ns, 1, side, -1, 1 + int(np.random.gamma(8.0, usual / 8)), queues, best)
        elif event == REGIME:
            trend = np.random.randint(-1, 2) if edge == PLANTED else 0
            volatility = CALM_TO_WILD ** (np.random.randint(0, 2) * 2 - 1) if clusters else 1.0
