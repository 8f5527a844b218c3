"""Compiled steps on one symbol's account: what the venue allows, how an order fills, and what holding costs."""

import numpy as np
from numba import njit

from lobtui.backtest.costs import DEPTH, QUOTE, Costs
from lobtui.backtest.market import ASK, BID, Market
from lobtui.data.intervals import DAY_NS

# An account is a vector, carried from day to day. FLAT is its value when it last held nothing, BOUGHT what it has
# bought on DAY, CREDIT what it can lose beyond its own capital, and FUNDED the two sums of funding when it last paid.
CASH, POSITION, FLAT, EXPOSURE, ACCRUED_NS, DAY, BOUGHT, CREDIT, FUNDED = range(9)
ACCOUNT_WIDTH = FUNDED + 2
# A fill is a row. MARK is the mid then, and PNL the profit of the round trip that it ends, or NaN.
STEP, ROW, QUANTITY, PRICE, FEE, HELD, PNL, MARK = range(8)
FILL_WIDTH = MARK + 1
SAME_PRICE = 1e-12  # prices that differ by no more than this share are one, which two sums have rounded differently
# Nothing here allocates. Counting references to the market's arrays at each call would cost more than the work.
compiled = njit(cache=True, nogil=True, error_model="numpy", no_cfunc_wrapper=True, _nrt=False)
# Only compiled code may call these two kinds. A way to call one from Python takes longer to compile than it does.
_INTERNAL = {"cache": True, "error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
internal = njit(**_INTERNAL)
# For the steps of each order, where copying the market and the costs into a call would cost as much again.
inlined = njit(**_INTERNAL, forceinline=True)


def new_account(capital: float, credit: float = 0.0) -> np.ndarray:
    account = np.zeros(ACCOUNT_WIDTH)
    account[[CASH, FLAT, CREDIT]] = capital, capital, credit
    return account


def traded_value(fills: np.ndarray, multiplier: float) -> float:
    return float(np.abs(fills[:, QUANTITY] * fills[:, MARK]).sum() * multiplier)


@njit(cache=True, error_model="numpy", forceinline=True)
def rounded(quantity: float, lot: float) -> float:
    return np.floor(quantity / lot + 1e-9) * lot if lot else quantity


@inlined
def position_size(account: np.ndarray, price: float, costs: Costs) -> float:
    """How much to hold, from the equity that would be left after closing at this price."""
    value = price * costs.multiplier
    fee = value * costs.fee_rate + costs.fee_per_unit
    equity = account[CASH] + account[POSITION] * value - abs(account[POSITION]) * fee
    wanted = costs.quantity if costs.quantity else costs.fraction * equity / (value + fee)
    return rounded(min(wanted, costs.max_position), costs.lot) if equity > 0 and wanted > 0 else 0.0


@inlined
def tax_rate(costs: Costs, side: int, ts_ns: int) -> float:
    """On an order that takes this side: the asks for a purchase, and the bids for a sale."""
    rate = 0.0
    for k in range(len(costs.taxes)):
        if costs.taxes[k, 2] <= ts_ns < costs.taxes[k, 3]:
            rate += costs.taxes[k, side]
    return rate


@inlined
def allowed(account: np.ndarray, side: int, quantity: float, ts_ns: int, costs: Costs) -> float:
    """How much of an order the rules on shorts and resale allow."""
    if costs.shorts and costs.same_day_resale:
        return quantity
    today = (ts_ns + costs.utc_offset_ns) // DAY_NS
    if costs.same_day_resale or today != account[DAY]:
        account[DAY], account[BOUGHT] = today, 0.0
    position, locked = account[POSITION], account[BOUGHT]
    if side == ASK:  # around a holding, it buys no more than it could sell again before the close
        room = costs.holding - locked if costs.holding and not costs.same_day_resale else np.inf
    elif costs.shorts:
        room = position - locked if position > 0 and locked else np.inf
    else:
        room = position + costs.holding - locked
    return quantity if quantity <= room * (1 + 1e-9) else rounded(room, costs.lot) * (room > 1e-9 * quantity)


@inlined
def settle(account: np.ndarray, fill: np.ndarray, quantity: float, price: float, fee: float, costs: Costs) -> None:
    before = account[POSITION]
    after = before + quantity if abs(before + quantity) > 1e-9 * abs(quantity) else 0.0
    account[CASH] -= quantity * price * costs.multiplier + fee
    account[POSITION] = after
    account[BOUGHT] += max(quantity, 0.0)
    fill[QUANTITY], fill[PRICE], fill[FEE], fill[HELD], fill[PNL] = quantity, price, fee, after, np.nan
    if before and before * after <= 0:
        value = account[CASH] + after * price * costs.multiplier + fee * abs(after / quantity)
        fill[PNL], account[FLAT] = value - account[FLAT], value


@njit(cache=True, inline="always")
def displayed(market: Market, row: int, side: int, price: float) -> float:
    """The size at a price: 0 in a hole or inside the spread, and infinite beyond the levels that are shown."""
    away = 1 - 2 * side
    for level in range(market.price.shape[1]):
        shown = market.price[side, level, row]
        if abs(shown - price) <= SAME_PRICE * abs(price):
            return market.size[side, level, row]
        if not away * shown < away * price:
            return 0.0
    return np.inf


@internal
def restore_depth(market: Market, row: int, side: int, taken: np.ndarray) -> None:
    """Bring `taken` up to this row. It has a (price, size, row) record of what earlier orders took from one side.

    The recorded book never saw them, so that size stays gone until the level shrinks below it.
    """
    for k in range(len(taken)):
        later = int(taken[k, 2])
        while taken[k, 1] > 0 and later < row:
            later += 1
            shown = displayed(market, later, side, taken[k, 0])
            taken[k, 1] = min(taken[k, 1], shown) if shown < np.inf else 0.0
        taken[k, 2] = row


@compiled
def carry_depth(market: Market, taken: np.ndarray) -> None:
    """Bring both sides' `taken` up to the last row, which is row 0 of the next batch."""
    for side in range(2):
        restore_depth(market, len(market.ts) - 1, side, taken[side])
        for k in range(taken.shape[1]):
            taken[side, k, 2] = 0


@internal
def _sweep(
    market: Market,
    row: int,
    side: int,
    wanted: float,
    budget: float,
    limit: float,
    rate: float,
    taken: np.ndarray,
    costs: Costs,
) -> tuple[float, float]:
    """Walk one side's depth. Returns the quantity filled, and its mean price."""
    restore_depth(market, row, side, taken)
    filled = paid = 0.0
    for level in range(market.price.shape[1]):
        price, record = market.price[side, level, row], 0
        if filled >= wanted or np.isnan(price) or (1 - 2 * side) * (price - limit) > SAME_PRICE * limit:
            break
        for k in range(len(taken)):
            if taken[k, 1] > 0 and taken[k, 0] == price:
                record = k
                break
            if taken[k, 1] == 0:
                record = k
        unit_cost = price * costs.multiplier * (1 + rate) + costs.fee_per_unit
        quantity = min(wanted - filled, market.size[side, level, row] - taken[record, 1], budget / unit_cost)
        quantity = rounded(quantity, costs.lot)
        if quantity > 0:
            filled, paid, budget = filled + quantity, paid + quantity * price, budget - quantity * unit_cost
            taken[record, 0], taken[record, 1] = price, taken[record, 1] + quantity
    return filled, paid / filled


@inlined
def _moved(market: Market, row: int, side: int, quantity: float, costs: Costs) -> float:
    """A bar's quote, moved against an order by the square root of its size, and by a delisting."""
    impact, price = min(market.impact[row] * np.sqrt(quantity), 0.9), market.price[side, 0, row]
    if market.delisted[row]:
        price *= 1 + (costs.short_delisting if side == ASK else costs.long_delisting)
    return price * (1 + impact if side == ASK else 1 - impact)


@inlined
def send(
    market: Market,
    row: int,
    mark: float,
    side: int,
    quantity: float,
    budget: float,
    account: np.ndarray,
    taken: np.ndarray,
    fill: np.ndarray,
    costs: Costs,
    limit: float = np.nan,
) -> bool:
    """Send an order that takes one side, and spends at most the budget. Returns whether any of it was filled.

    It walks a book's depth no further than the `limit` price.
    """
    quantity = allowed(account, side, quantity, market.ts[row], costs)
    if not quantity:
        return False
    price = market.price[side, 0, row] if costs.pricing >= QUOTE else mark
    rate = costs.fee_rate + tax_rate(costs, side, market.ts[row])
    if costs.pricing >= DEPTH and len(market.impact):
        quantity = min(quantity, market.size[side, 0, row])
        unit_cost = _moved(market, row, side, quantity, costs) * costs.multiplier * (1 + rate) + costs.fee_per_unit
        quantity = rounded(min(quantity, budget / unit_cost), costs.lot)
        price = _moved(market, row, side, quantity, costs)
    elif costs.pricing >= DEPTH:
        quantity, price = _sweep(market, row, side, quantity, budget, limit, rate, taken[side], costs)
    if not quantity > 0:
        return False
    fee = quantity * (price * costs.multiplier * rate + costs.fee_per_unit)
    settle(account, fill, quantity if side == ASK else -quantity, price, fee, costs)
    fill[ROW], fill[MARK] = row, mark
    return True


@internal
def write_off(market: Market, row: int, mark: float, account: np.ndarray, fill: np.ndarray, costs: Costs) -> None:
    """Close a position that no order can, at the worst price that the row shows."""
    position = account[POSITION]
    side, price = ASK if position < 0 else BID, mark
    for level in range(market.price.shape[1] if costs.pricing >= DEPTH else int(costs.pricing == QUOTE)):
        price = price if np.isnan(market.price[side, level, row]) else market.price[side, level, row]
    if costs.pricing >= DEPTH and len(market.impact):
        price = _moved(market, row, side, abs(position), costs)
    rate = costs.fee_rate + tax_rate(costs, side, market.ts[row])
    settle(
        account, fill, -position, price, abs(position) * (price * costs.multiplier * rate + costs.fee_per_unit), costs
    )
    fill[ROW], fill[MARK] = row, mark


@inlined
def borrowing_per_ns(position: float, mark: float, costs: Costs) -> float:
    return int(position < 0) * (abs(position) * mark * costs.multiplier) * costs.borrow_per_ns


@inlined
def owes_funding(market: Market, row: int, account: np.ndarray) -> bool:
    """Whether the sums of the rates at this row differ from those that were last paid."""
    if not market.funding.shape[1]:
        return False
    return market.funding[0, row] != account[FUNDED] or market.funding[1, row] != account[FUNDED + 1]


@inlined
def accrue(market: Market, row: int, now_ns: int, mark: float, account: np.ndarray, costs: Costs) -> None:
    """Pay for borrowing and funding since the last call."""
    value, short = abs(account[POSITION]) * mark * costs.multiplier, int(account[POSITION] < 0)
    account[CASH] -= borrowing_per_ns(account[POSITION], mark, costs) * (now_ns - account[ACCRUED_NS])
    account[ACCRUED_NS] = now_ns
    if market.funding.shape[1]:
        account[CASH] -= value * (market.funding[short, row] - account[FUNDED + short])
        account[FUNDED], account[FUNDED + 1] = market.funding[0, row], market.funding[1, row]


@inlined
def is_ruined(market: Market, row: int, mark: float, account: np.ndarray, costs: Costs) -> bool:
    """Whether the equity is gone at this price, or was within the bar before it."""
    exposure = account[POSITION] * costs.multiplier
    worst = market.extremes[int(exposure < 0), row] if market.extremes.shape[1] else mark
    return exposure != 0 and account[CASH] + min(exposure * mark, exposure * worst) <= 0


@internal
def liquidate(row: int, mark: float, account: np.ndarray, fill: np.ndarray, costs: Costs) -> None:
    """Close at zero equity. If the price jumped past that, the other symbols' capital bears the loss."""
    exposure = account[POSITION] * costs.multiplier
    left = max(min(account[CASH] + exposure * mark, 0.0), -account[CREDIT])
    settle(account, fill, -account[POSITION], (left - account[CASH]) / exposure, 0.0, costs)
    account[CASH], fill[ROW], fill[MARK] = left, row, fill[PRICE]
