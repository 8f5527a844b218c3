"""From the polars expressions of the bundled book features to a program for `machine`.

No feature is defined here: each is read from the tree that its group builds. Equal parts of the trees become one
instruction.
"""

import io
import json
import math
from functools import reduce
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl

from lobtui.dataset.features import Context
from lobtui.dataset.sources.book.features import BookFeatures
from lobtui.streaming import machine as m
from lobtui.streaming.rows import SEQ

_BY_ROW, _BY_TICK, _EITHER = range(3)
_TICK_ROW, _TICK_TIME = "tick:row", "tick:time"
_BINARY = {"Plus": m.ADD, "Minus": m.SUBTRACT, "Multiply": m.MULTIPLY, "TrueDivide": m.DIVIDE, "Eq": m.EQUAL}
_BINARY |= {"Gt": m.GREATER, "GtEq": m.AT_LEAST, "And": m.AND, "Or": m.OR}
_SWAPPED = {"Lt": m.GREATER, "LtEq": m.AT_LEAST}
# The functions that are one instruction, as polars writes them.
_FUNCTIONS = {
    '"Abs"': m.ABS,
    '"Sign"': m.SIGN,
    '"Log1p"': m.LOG1P,
    '"FillNull"': m.FILL_NULL,
    '{"Pow": "Sqrt"}': m.SQRT,
    '{"Pow": "Generic"}': m.POWER,
    '{"Trigonometry": "Sin"}': m.SIN,
    '{"Trigonometry": "Cos"}': m.COS,
    '{"Boolean": "IsNull"}': m.IS_NULL,
    '{"Boolean": "IsNotNan"}': m.IS_NOT_NAN,
    '{"CumSum": {"reverse": false}}': m.CUM_SUM,
}
_ROLLING = {"Sum": m.ROLLING_SUM, "Mean": m.ROLLING_MEAN, "Min": m.ROLLING_MIN}


class Untranslatable(Exception):
    """An expression holds something that the machine has no instruction for."""


class _Symbolic(Context):
    """Its rows and times are columns that stand for those of the ticks."""

    @property
    def time(self) -> pl.Expr:
        return pl.col(_TICK_TIME)


class _Value(NamedTuple):
    table: int
    column: int = 0
    number: float = 0.0  # of a constant, which is in neither table until it is used


def _constant(number: float) -> _Value:
    return _Value(_EITHER, number=number)


def translate(made: BookFeatures, look_back: int) -> m.Program:
    rows, times = (cast(pl.Series, pl.col(name)) for name in (_TICK_ROW, _TICK_TIME))
    writer = _Writer()
    trees = (
        json.loads(own.meta.serialize(format="json")) for own in made.expressions(_Symbolic(rows, times, made.levels))
    )
    outputs = np.array([writer.column(writer.read(tree), _BY_TICK) for tree in trees])
    by_row, by_tick = (np.array([*code], m.INSTRUCTION) for code in writer.code)
    inputs = {column: name for name, column in writer.inputs.items()}
    return m.Program(by_row, by_tick, outputs, inputs, look_back)


class _Writer:
    def __init__(self) -> None:
        self.code: tuple[dict[tuple[int, int, int, int, float], int], ...] = ({}, {})  # each instruction's column
        self.inputs: dict[str, int] = {}
        self._tick_row = self._write(_BY_TICK, m.ROW)

    def _write(self, table: int, op: int, a: int = 0, b: int = 0, c: int = 0, number: float = 0.0) -> _Value:
        return _Value(table, self.code[table].setdefault((op, a, b, c, number), len(self.code[table])))

    def column(self, value: _Value, table: int) -> int:
        if value.table == _EITHER:
            value = self._write(table, m.CONSTANT, number=value.number)
        if value.table != table:
            raise Untranslatable("values of rows and of ticks in one operation")
        return value.column

    def _apply(self, op: int, *values: _Value, number: float = 0.0) -> _Value:
        if (table := min(value.table for value in values)) == _EITHER:
            raise Untranslatable("an operation on constants alone")
        columns = [self.column(value, table) for value in values]
        a, b, c = columns + columns[-1:] * (3 - len(columns))
        return self._write(table, op, a, b, c, number)

    def _across(self, op: int, of_rows: _Value, of_ticks: _Value) -> _Value:
        return self._write(_BY_TICK, op, self.column(of_rows, _BY_ROW), self.column(of_ticks, _BY_TICK))

    def _not(self, truth: _Value) -> _Value:
        return self._apply(m.SUBTRACT, _constant(1), truth)

    def _sum(self, values: list[_Value]) -> _Value:
        return reduce(lambda total, value: self._apply(m.ADD, total, value), values)

    def read(self, tree: Any) -> _Value:
        match tree:
            case {"Column": name}:
                return self._input(name)
            case {"Literal": {"Dyn": {"Int": int(number)} | {"Float": float(number)}}}:
                return _constant(number)
            case {"Literal": {"Scalar": {"Null": _}}}:
                return _constant(m.NULL)
            case {"Alias": [inner, _]} | {"Cast": {"expr": inner}}:  # no bundled group casts a fraction to an integer
                return self.read(inner)
            case {"BinaryExpr": {"left": left, "op": op, "right": right}}:
                return self._binary(op, self.read(left), self.read(right))
            case {"Ternary": {"predicate": predicate, "truthy": truthy, "falsy": falsy}}:
                return self._apply(m.WHERE, *map(self.read, (predicate, truthy, falsy)))
            case {"Gather": {"expr": inner, "idx": index}}:
                return self._across(m.GATHER, self.read(inner), self.read(index))
            case {"Function": {"input": [start, "Len"], "function": {"Range": {"IntRange": {"step": 1}}}}}:
                return self._apply(m.ADD, self._write(_BY_ROW, m.PLACE), self.read(start))
            case {"Function": {"input": [inner, members], "function": {"Boolean": {"IsIn": {"nulls_equal": False}}}}}:
                listed = pl.select(pl.Expr.deserialize(io.StringIO(json.dumps(members)), format="json")).item()
                return self._sum([self._apply(m.EQUAL, self.read(inner), _constant(own)) for own in set(listed)])
            case {"Function": {"input": inputs, "function": function}}:
                return self._function(function, [*map(self.read, inputs)])
        raise Untranslatable(str(tree)[:200])

    def _input(self, name: str) -> _Value:
        if name in (_TICK_ROW, _TICK_TIME):
            return self._tick_row if name == _TICK_ROW else self._write(_BY_TICK, m.TIME)
        if name in ("ts", "seq"):
            return self._write(_BY_ROW, m.TIME) if name == "ts" else self._write(_BY_ROW, m.INTEGER, SEQ)
        if name not in self.inputs:  # the program is told where to find it once the book's depth is known
            self.inputs[name] = self._write(_BY_ROW, m.VALUE, len(self.inputs)).column
        return _Value(_BY_ROW, self.inputs[name])

    def _binary(self, op: str, left: _Value, right: _Value) -> _Value:
        if op in _BINARY:
            return self._apply(_BINARY[op], left, right)
        if op in _SWAPPED:
            return self._apply(_SWAPPED[op], right, left)
        if op == "NotEq":
            return self._not(self._apply(m.EQUAL, left, right))
        raise Untranslatable(op)

    def _function(self, function: Any, values: list[_Value]) -> _Value:
        if (op := _FUNCTIONS.get(json.dumps(function))) is not None:
            return self._apply(op, *values)
        first, last = values[0], values[-1]
        match function:
            case "Negate":
                return self._apply(m.MULTIPLY, first, _constant(-1))
            case "Log" if last.number == math.e:
                return self._apply(m.LOG, first)
            case "Shift":
                return self._apply(m.SHIFT, first, number=last.number)
            case "ShiftAndFill":  # as the only value that is so shifted is never missing
                return self._apply(m.FILL_NULL, self._apply(m.SHIFT, first, number=values[1].number), last)
            case {"Diff": "Ignore"}:
                return self._apply(m.SUBTRACT, first, self._apply(m.SHIFT, first, number=last.number))
            case {"FillNullWithStrategy": {"Forward": limit}}:
                return self._apply(m.FORWARD_FILL, first, number=limit or 0)
            case {"Round": {"decimals": decimals, "mode": "HalfToEven"}}:
                return self._apply(m.ROUND, first, number=10.0**decimals)
            case {"Clip": {"has_min": True, "has_max": has_max}}:
                low = self._apply(m.CLIP_LOW, first, values[1])
                return self._apply(m.CLIP_HIGH, low, last) if has_max else low
            case {"SearchSorted": {"side": "Left", "descending": False}}:
                return self._across(m.SEARCH, first, last)
            case {"RollingExpr": {"function": kind, "options": {"min_samples": 1, "center": False} as options}} if (
                kind in _ROLLING and not options["weights"]
            ):
                return self._apply(_ROLLING[kind], first, number=options["window_size"])
        return self._horizontal(function, values)

    def _horizontal(self, function: Any, values: list[_Value]) -> _Value:
        if function in ("MinHorizontal", "MaxHorizontal"):
            op = m.LEAST if function == "MinHorizontal" else m.MOST
            return reduce(lambda found, value: self._apply(op, found, value), values)
        if function not in ({"SumHorizontal": {"ignore_nulls": True}}, {"MeanHorizontal": {"ignore_nulls": True}}):
            raise Untranslatable(str(function))
        total = self._sum([self._apply(m.FILL_NULL, value, _constant(0)) for value in values])
        if "SumHorizontal" in function:
            return total
        return self._apply(m.DIVIDE, total, self._sum([self._not(self._apply(m.IS_NULL, value)) for value in values]))
