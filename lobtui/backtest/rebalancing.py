"""The compiled pass of a panel: one portfolio is traded towards new weights at every step."""

from typing import NamedTuple

import numpy as np

from lobtui.backtest.costs import DEPTH, Costs
from lobtui.backtest.market import ASK, BID, Market
from lobtui.backtest.matching import CASH, POSITION, STEP, accrue, compiled, inlined, rounded, send, write_off


class Plan(NamedTuple):
    """Picks in the order of their steps."""

    edges: np.ndarray  # where each step's picks start, and the last one's end
    samples: np.ndarray
    symbols: np.ndarray
    weights: np.ndarray
    bands: np.ndarray  # how far each position may lie from its weight. Beyond that, it is traded back to the edge
    flat: bool  # whether every position is closed before each step
    wait: int  # the bars from a decision to the one whose open it meets, or 0 to trade at its own close


class State(NamedTuple):
    """By symbol. An account's cash starts at 0, so its value is its profit."""

    accounts: np.ndarray
    values: np.ndarray
    sample: np.ndarray  # the latest bar that has been reached
    last_sample: np.ndarray
    pick: np.ndarray  # the latest, which its profit goes to
    held: np.ndarray  # not by symbol: a list of those with a position
    taken: np.ndarray  # what `send` needs for a book


class Record(NamedTuple):
    equity: np.ndarray  # before each step's purchases, and after the last step
    profits: np.ndarray  # by pick
    fills: np.ndarray  # those that there is room for; the last row takes all others


@inlined
def _reach(symbol: int, step: int, wait: int, steps: np.ndarray, state: State) -> tuple[int, bool]:
    """The market's row for a symbol at a step, and whether it has a bar then. If not, the row is its last close."""
    sample = state.sample[symbol]
    while sample < state.last_sample[symbol] and steps[sample + 1] <= step + wait:
        sample += 1
    state.sample[symbol], present = sample, steps[sample] == step + wait
    return 2 * sample + (0 if present and wait else 1), present


@inlined
def _revalue(symbol: int, mark: float, costs: Costs, state: State, profits: np.ndarray) -> float:
    """Mark an account, and return the change in its value."""
    account = state.accounts[symbol]
    change = account[CASH] + account[POSITION] * mark * costs.multiplier - state.values[symbol]
    state.values[symbol] += change
    profits[state.pick[symbol]] += change
    return change


@inlined
def _trade(
    market: Market, row: int, quantity: float, account: np.ndarray, state: State, fill: np.ndarray, costs: Costs
) -> bool:
    side = ASK if quantity > 0 else BID
    return send(market, row, market.mid[row], side, abs(quantity), np.inf, account, state.taken, fill, costs)


@compiled
def rebalance(
    market: Market, steps: np.ndarray, plan: Plan, costs: Costs, state: State, record: Record
) -> tuple[int, int, float]:
    """Follow a plan from `record.equity[0]`. `steps` has each sample's.

    A position whose symbol has no bar, or no volume, is held until it has. Returns the number of fills, the number of
    positions that were closed because their prices stopped, and the sum over steps of the exposure.
    """
    equity, last_step, room = record.equity[0], len(plan.edges) - 1, len(record.fills) - 1
    count = held = stopped = 0
    exposure = 0.0
    for step in range(last_step + 1):
        first, end = plan.edges[step], plan.edges[min(step + 1, last_step)]
        kept, picked = 0, first
        for symbol in state.held[:held]:  # both lists are in the order of the symbols
            while picked < end and plan.symbols[picked] < symbol:
                picked += 1
            stays = picked < end and plan.symbols[picked] == symbol and not plan.flat
            (row, present), account = _reach(symbol, step, plan.wait, steps, state), state.accounts[symbol]
            if costs.pricing >= DEPTH:
                accrue(market, row, market.ts[row], market.mid[row], account, costs)
            if present and not stays:
                record.fills[min(count, room), STEP] = step
                count += _trade(market, row, -account[POSITION], account, state, record.fills[min(count, room)], costs)
            ended = not present and (market.delisted[row] or state.sample[symbol] == state.last_sample[symbol])
            if account[POSITION] and (ended or step == last_step):
                record.fills[min(count, room), STEP] = step
                write_off(market, row, market.mid[row], account, record.fills[min(count, room)], costs)
                count, stopped = count + 1, stopped + ended
            equity += _revalue(symbol, market.mid[row], costs, state, record.profits)
            if account[POSITION]:
                state.held[kept], kept = symbol, kept + 1
        held, record.equity[step] = kept, max(equity, 0.0)
        if equity <= 0:
            break

        for pick in range(first, end):
            symbol = plan.symbols[pick]
            state.sample[symbol], state.pick[symbol] = max(state.sample[symbol], plan.samples[pick]), pick
            (row, present), account = _reach(symbol, step, plan.wait, steps, state), state.accounts[symbol]
            if not present:
                continue
            before, mark = account[POSITION], market.mid[row]
            if costs.pricing >= DEPTH:
                accrue(market, row, market.ts[row], mark, account, costs)
            whole = costs.fraction * record.equity[step] / (mark * costs.multiplier)  # the position at a weight of 1
            weight, band = plan.weights[pick], plan.bands[pick]
            wanted = min(max(before, (weight - band) * whole), (weight + band) * whole)
            record.fills[min(count, room), STEP] = step
            order = 0.0 if wanted == before else np.sign(wanted) * rounded(abs(wanted), costs.lot) - before
            count += _trade(market, row, order, account, state, record.fills[min(count, room)], costs)
            equity += _revalue(symbol, mark, costs, state, record.profits)
            if account[POSITION] and not before:
                place = held
                while place and state.held[place - 1] > symbol:
                    state.held[place], place = state.held[place - 1], place - 1
                state.held[place], held = symbol, held + 1
        for symbol in state.held[:held]:
            exposure += (state.values[symbol] - state.accounts[symbol, CASH]) / record.equity[step]
    return count, stopped, exposure
