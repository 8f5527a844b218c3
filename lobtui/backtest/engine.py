"""The compiled passes: an account follows target positions through a day, by crossing the spread."""

import numpy as np

from lobtui.backtest.costs import DEPTH, QUOTE, STALE_MID, Costs
from lobtui.backtest.market import ASK, BID, Market
from lobtui.backtest.matching import (
    CASH,
    EXPOSURE,
    POSITION,
    STEP,
    accrue,
    compiled,
    inlined,
    is_ruined,
    liquidate,
    position_size,
    send,
    write_off,
)


@inlined
def _cross(
    market: Market,
    row: int,
    mark: float,
    target: int,
    account: np.ndarray,
    taken: np.ndarray,
    fill: np.ndarray,
    costs: Costs,
) -> bool:
    """Send one order towards the target. Returns whether any of it was filled."""
    position = account[POSITION]
    side = ASK if target > 0 or (target == 0 and position < 0) else BID
    price = market.price[side, 0, row] if costs.pricing >= QUOTE else mark
    quantity, budget = abs(position) + (position_size(account, price, costs) if target else 0.0), np.inf
    if target > 0 and not costs.quantity and quantity > abs(position):
        equity = account[CASH] + position * price * costs.multiplier
        budget = (account[CASH] - (1 - costs.fraction) * equity) * (1 + 1e-12)
    return send(market, row, mark, side, quantity, budget, account, taken, fill, costs)


@compiled
def close(
    market: Market, row: int, mark: float, account: np.ndarray, taken: np.ndarray, fills: np.ndarray, costs: Costs
) -> int:
    """Close at the first row that can be traded on, and write off the rest. Returns the number of fills."""
    first, count = row, 0
    while row < len(market.ts) - 1 and not market.tradable[row]:
        row += 1
    mark = mark if row == first else market.mid[row]
    if market.tradable[row]:
        count += _cross(market, row, mark, np.int8(0), account, taken, fills[0], costs)
    if account[POSITION]:
        while row > 0 and not market.tradable[row]:  # a halt that never ends
            row -= 1
        fills[count, STEP] = fills[0, STEP]
        write_off(market, row, mark, account, fills[count], costs)
        count += 1
    return count


@compiled
def aggressive(
    market: Market,
    arrivals: np.ndarray,
    ts: np.ndarray,
    stale_mid: np.ndarray,
    targets: np.ndarray,
    closes: bool,
    costs: Costs,
    account: np.ndarray,
    taken: np.ndarray,
    equity: np.ndarray,
    fills: np.ndarray,
) -> int:
    """Fills `equity` with a value per decision, marked at the mid that its order meets. Returns the number of fills."""
    count, exposure, last = 0, 0.0, len(targets) - 1 if closes else -1
    for i in range(len(targets)):
        row, target = arrivals[i], targets[i]
        mark = stale_mid[i] if costs.pricing == STALE_MID else market.mid[row]
        if costs.pricing >= DEPTH:
            accrue(market, row, ts[i], mark, account, costs)
        held = (account[POSITION] > 0) - (account[POSITION] < 0)
        ruined = is_ruined(market, row, mark, account, costs)
        ends = i == last or (len(market.delisted) > 0 and market.delisted[row])
        if ruined or held != (0 if ends else target):
            fills[count, STEP] = i
            if ruined:
                liquidate(row, mark, account, fills[count], costs)
                count += 1
            elif ends:
                count += close(market, row, mark, account, taken, fills[count:], costs)
            elif market.tradable[row]:
                count += _cross(market, row, mark, target, account, taken, fills[count], costs)
        invested = account[POSITION] * mark * costs.multiplier
        equity[i] = account[CASH] + invested
        exposure += invested / equity[i] if equity[i] > 0 else 0.0
    account[EXPOSURE] += exposure
    return count


@compiled
def episodes(
    market: Market,
    arrivals: np.ndarray,
    ts: np.ndarray,
    spans: np.ndarray,
    targets: np.ndarray,
    costs: Costs,
    floor: float,
    accounts: np.ndarray,
    taken: np.ndarray,
    worth: np.ndarray,
    fill: np.ndarray,
) -> None:
    """`aggressive`, a decision at a time, for many accounts in a market of days laid end to end.

    A span is (the next decision, the last one, the end of the day's rows, whether the last closes). `worth[e, t]` gets
    the equity that decision t leaves for the next order to meet. The last decision only keeps the target, or closes.
    """
    for e in range(len(spans)):
        first, last, account = spans[e, 0], spans[e, 1], accounts[e]
        day = Market(market.ts[: spans[e, 2]], *market[1:])  # a close must not wait for the next day's rows
        for t in range(min(targets.shape[1], last - first)):
            i, target, value = first + t, targets[e, t : t + 1], worth[e, t : t + 1]
            aggressive(day, arrivals[i:], ts[i:], day.mid, target, False, costs, account, taken[e], value, fill)
            value[0] = account[CASH] + account[POSITION] * day.mid[arrivals[i + 1]] * costs.multiplier
            if i + 1 == last:
                closes = spans[e, 3] > 0
                aggressive(
                    day, arrivals[last:], ts[last:], day.mid, target, closes, costs, account, taken[e], value, fill
                )
            if value[0] <= floor:
                worth[e, t:] = floor
                break
