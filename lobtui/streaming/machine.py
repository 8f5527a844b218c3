"""A compiled loop that evaluates a book's feature expressions for each new row and tick, as polars would.

A program has instructions for each row and for each tick. Instruction k writes column k of its table, which keeps the
rows or the ticks of the look-back. Every value is a float, and times count from the segment's start.
"""

from typing import NamedTuple

import numpy as np

from lobtui.backtest.matching import compiled, inlined
from lobtui.streaming.rows import TS, value_names

NULL = -1.7e308  # a missing value, which polars tells from NaN
INSTRUCTION = np.dtype([("op", np.int64), ("a", np.int64), ("b", np.int64), ("c", np.int64), ("number", np.float64)])
# These give NULL if `a` or `b` is. One that takes a single value has it as both.
ADD, SUBTRACT, MULTIPLY, DIVIDE, POWER, EQUAL, GREATER, AT_LEAST, CLIP_LOW, CLIP_HIGH = range(10)
ABS, SIGN, SQRT, LOG, LOG1P, SIN, COS, ROUND, IS_NOT_NAN = range(10, 19)
# These deal with NULL themselves.
FILL_NULL, IS_NULL, AND, OR, LEAST, MOST, WHERE = range(19, 26)
# These read earlier rows or ticks. `number` says how many.
SHIFT, CUM_SUM, FORWARD_FILL, ROLLING_SUM, ROLLING_MEAN, ROLLING_MIN = range(26, 32)
# These bring values in. GATHER and SEARCH have a column of the rows as `a`, and one of the ticks as `b`.
CONSTANT, PLACE, TIME, VALUE, INTEGER, ROW, GATHER, SEARCH = range(32, 40)
# How many rows and ticks there have been, the first of each that is kept, and the time of the segment's first row.
ROWS, FIRST_ROW, TICKS, FIRST_TICK, ORIGIN_NS, PLACES = range(6)
ROW_OF_TICK = 0  # the column of the ticks that has ROW


class Program(NamedTuple):
    by_row: np.ndarray
    by_tick: np.ndarray
    outputs: np.ndarray  # columns of the ticks
    inputs: dict[int, str]  # the name that each VALUE instruction reads
    look_back: int

    def for_depth(self, levels: int) -> np.ndarray:
        """The instructions for each row, reading `Rows` that have so many levels."""
        code = self.by_row.copy()
        code["a"][[*self.inputs]] = [value_names(levels).index(name) for name in self.inputs.values()]
        return code


@inlined
def _plain(op: int, a: float, b: float, number: float) -> float:
    if op == ADD:
        return a + b
    if op == SUBTRACT:
        return a - b
    if op == MULTIPLY:
        return a * b
    if op == DIVIDE:
        return a / b
    if op == POWER:
        return a**b
    if op == EQUAL:
        return np.float64(a == b)
    if op == GREATER:
        return np.float64(a > b)
    if op == AT_LEAST:
        return np.float64(a >= b)
    if op == CLIP_LOW:
        return b if a < b else a
    if op == CLIP_HIGH:
        return b if a > b else a
    if op == ABS:
        return abs(a)
    if op == SIGN:
        return np.sign(a)
    if op == SQRT:
        return np.sqrt(a)
    if op == LOG:
        return np.log(a)
    if op == LOG1P:
        return np.log1p(a)
    if op == SIN:
        return np.sin(a)
    if op == COS:
        return np.cos(a)
    if op == ROUND:
        return np.rint(a * number) / number
    return np.float64(a == a)


@inlined
def _with_nulls(op: int, a: float, b: float, c: float) -> float:
    if op == FILL_NULL:
        return b if a == NULL else a
    if op == IS_NULL:
        return np.float64(a == NULL)
    if op == WHERE:
        return b if a == 1 else c
    if op >= LEAST:
        return b if a == NULL else a if b == NULL else min(a, b) if op == LEAST else max(a, b)
    settles = np.float64(op == OR)  # either side that has this value gives it, even if the other is missing
    return settles if a == settles or b == settles else NULL if a == NULL or b == NULL else 1 - settles


@inlined
def _with_history(op: int, table: np.ndarray, at: int, column: int, span: int, carried: np.ndarray) -> float:
    """`carried` is a sum, or the last value that was there and one more than its age."""
    value = table[at, column]
    if op == SHIFT:
        return table[at - span, column] if at >= span else NULL
    if op == CUM_SUM:
        if value == NULL:
            return NULL
        carried[0] += value
        return carried[0]
    if op == FORWARD_FILL:
        if value != NULL:
            carried[0], carried[1] = value, 1
        elif carried[1]:
            carried[1] += 1
        if carried[1] == 0 or (span > 0 and carried[1] > span + 1):
            return NULL
        return carried[0]
    total, least, count = 0.0, np.inf, 0
    for earlier in range(max(at - span + 1, 0), at + 1):
        value = table[earlier, column]
        if value != NULL:
            total, least, count = total + value, min(least, value), count + 1
    if not count:
        return NULL
    return total if op == ROLLING_SUM else total / count if op == ROLLING_MEAN else least


@inlined
def _computed(instruction: np.void, table: np.ndarray, at: int, carried: np.ndarray) -> float:
    op, a, b = instruction["op"], table[at, instruction["a"]], table[at, instruction["b"]]
    if op < FILL_NULL:
        return NULL if a == NULL or b == NULL else _plain(op, a, b, instruction["number"])
    if op < SHIFT:
        return _with_nulls(op, a, b, table[at, instruction["c"]])
    return _with_history(op, table, at, instruction["a"], int(instruction["number"]), carried)


@inlined
def _first_at_least(by_row: np.ndarray, count: int, column: int, value: float) -> int:
    low, high = 0, count
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if by_row[middle, column] < value else (low, middle)
    return low


@compiled
def run(
    row_code: np.ndarray,
    tick_code: np.ndarray,
    outputs: np.ndarray,
    integers: np.ndarray,
    values: np.ndarray,
    ticks: np.ndarray,
    times: np.ndarray,
    by_row: np.ndarray,
    by_tick: np.ndarray,
    carried: np.ndarray,
    places: np.ndarray,
    found: np.ndarray,
) -> None:
    """Take new `Rows` and the ticks among them, and fill `found` with the outputs at each tick, NaN if missing."""
    earlier_rows, first_row = places[ROWS], places[FIRST_ROW]
    if not earlier_rows:
        places[ORIGIN_NS] = integers[TS, 0]
    for row in range(integers.shape[1]):
        at = places[ROWS] - first_row
        for k in range(len(row_code)):
            own = row_code[k]
            if own.op < CONSTANT:
                value = _computed(own, by_row, at, carried[0, k])
            elif own.op == VALUE:
                value = NULL if np.isnan(values[own.a, row]) else values[own.a, row]
            elif own.op == INTEGER:
                value = integers[own.a, row]
            elif own.op == TIME:
                value = integers[TS, row] - places[ORIGIN_NS]
            else:
                value = places[ROWS] if own.op == PLACE else own.number
            by_row[at, k] = value
        places[ROWS] += 1
    for tick in range(len(ticks)):
        at = places[TICKS] - places[FIRST_TICK]
        for k in range(len(tick_code)):
            own = tick_code[k]
            if own.op < CONSTANT:
                value = _computed(own, by_tick, at, carried[1, k])
            elif own.op == GATHER:
                kept = by_tick[at, own.b] - first_row
                value = by_row[int(kept), own.a] if kept >= 0 else NULL
            elif own.op == SEARCH:
                value = first_row + _first_at_least(by_row, places[ROWS] - first_row, own.a, by_tick[at, own.b])
            elif own.op == ROW:
                value = earlier_rows + ticks[tick]
            else:
                value = times[tick] - places[ORIGIN_NS] if own.op == TIME else own.number
            by_tick[at, k] = value
        for k in range(len(outputs)):
            found[tick, k] = np.nan if by_tick[at, outputs[k]] == NULL else by_tick[at, outputs[k]]
        places[TICKS] += 1
