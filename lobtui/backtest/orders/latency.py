"""How long a message takes."""

import numpy as np

from lobtui.backtest.costs import IMMEDIATE, Costs
from lobtui.backtest.orders.interface import Record
from lobtui.backtest.orders.state import called, step

_MOST_TIMES = 100.0  # the median, for one draw


@step
def _uniform(counters: Record) -> float:
    """SplitMix64, whose whole state is one number that the simulator keeps."""
    counters.random += np.uint64(0x9E3779B97F4A7C15)
    bits = counters.random
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return (float((bits ^ (bits >> np.uint64(31))) >> np.uint64(11)) + 0.5) / 2.0**53


@called
def _lognormal(sigma: float, counters: Record) -> float:
    normal = np.sqrt(-2 * np.log(_uniform(counters))) * np.cos(2 * np.pi * _uniform(counters))
    return min(np.exp(sigma * normal), _MOST_TIMES)


@step
def draw_ns(median_ns: int, counters: Record, costs: Costs) -> int:
    """A latency, which is lognormal if there is jitter. A negative median stands for that of a new order."""
    if costs.latency_ns == IMMEDIATE:
        return 0
    median_ns = costs.latency_ns if median_ns < 0 else median_ns
    return int(median_ns * _lognormal(costs.jitter, counters)) if costs.jitter else median_ns


def longest_ns(costs: Costs) -> int:
    """The most that an order or a cancel can take to arrive."""
    return int(max(costs.latency_ns, costs.cancel_latency_ns, 1) * (_MOST_TIMES if costs.jitter else 1))
