"""Which rows of a table pass its filter, and in what order they stand."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lobtui.data import export

_COMPARISON = re.compile(r"(.+?)(<=|>=|!=|<|>|=)(.*)")
_OPERATORS = {"<": "less", "<=": "less_equal", ">": "greater", ">=": "greater_equal", "=": "equal", "!=": "not_equal"}
_PART_OF_A_NUMBER = re.compile(r"[-+\d.:,e]*\d[-+\d.:,e]*|[-.:]")


@dataclass(frozen=True)
class Column:
    name: str
    values: pa.ChunkedArray  # sorted and compared
    texts: pa.ChunkedArray  # searched for words


def arranged(columns: Sequence[Column], wanted: str, sort: tuple[int, bool] | None) -> np.ndarray:
    """The indices of the rows that match every word, sorted by a column and whether it descends. Nulls come last."""
    kept = np.ones(len(columns[0].values), bool)
    for word in re.sub(r"\s*(<=|>=|!=|<|>|=)\s*", r"\1", wanted).split():
        kept &= _matches(columns, word)
    if sort is None:
        return np.flatnonzero(kept)
    values, direction = columns[sort[0]].values, "descending" if sort[1] else "ascending"
    try:
        indices = pc.array_sort_indices(values, order=direction)
    except (pa.ArrowNotImplementedError, pa.ArrowTypeError):  # such as lists and structs
        indices = pc.array_sort_indices(export.as_text(values), order=direction)
    order = indices.to_numpy().astype(np.int64)
    return order[kept[order]]


def _matches(columns: Sequence[Column], word: str) -> np.ndarray:
    if comparison := _COMPARISON.fullmatch(word):
        name, operator, value = comparison.groups()
        for column in columns:
            if _spelled(column.name) == _spelled(name):
                return _compared(column.values, _OPERATORS[operator], value)
    found = np.zeros(len(columns[0].values), bool)
    for column in columns:
        is_numeric = export.is_number(column.texts.type) or pa.types.is_temporal(column.texts.type)
        if not is_numeric or _PART_OF_A_NUMBER.fullmatch(word):
            found |= _as_mask(pc.match_substring(export.as_text(column.texts), word, ignore_case=True))
    return found


def _spelled(name: str) -> str:
    """A heading as it can be typed in one word."""
    return re.sub(r"[\W_]", "", name.lower())


def _compared(values: pa.ChunkedArray, operator: str, typed: str) -> np.ndarray:
    if not typed.strip("-+."):  # the value is still being typed
        return np.ones(len(values), bool)
    if not export.is_number(values.type):
        return _as_mask(pc.call_function(operator, [pc.utf8_lower(export.as_text(values)), typed.lower()]))
    try:
        number = float(typed.replace(",", "").removesuffix("%")) / (100 if typed.endswith("%") else 1)
    except ValueError:
        return np.zeros(len(values), bool)
    return _as_mask(pc.call_function(operator, [values.cast(pa.float64(), safe=False), number]))


def _as_mask(matches: pa.ChunkedArray) -> np.ndarray:
    return np.asarray(matches.fill_null(False), bool)
