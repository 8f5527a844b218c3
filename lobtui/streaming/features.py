"""A book's features for each new tick of the clock, from the expressions that a run evaluates on whole days."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np

from lobtui.dataset import features
from lobtui.dataset.sources.book.features import BookFeatures
from lobtui.errors import InputError
from lobtui.streaming import machine
from lobtui.streaming.machine import Program
from lobtui.streaming.rows import Rows
from lobtui.streaming.translation import Untranslatable, translate

_LEAST_ROOM = 256


class SegmentFeatures(ABC):
    """Those of one unbroken segment."""

    @abstractmethod
    def add(self, rows: Rows, ticks: np.ndarray, times: np.ndarray) -> np.ndarray:
        """Take the next rows, and give ticks × `BookFeatures.expressions`. A tick at -1 is on the row before."""


class Recomputed(SegmentFeatures):
    """Keeps the rows of the look-back, and has polars evaluate the expressions on them."""

    def __init__(self, made: BookFeatures, look_back: int, symbol: str) -> None:
        self._made, self._look_back, self._symbol = made, look_back, symbol
        self._kept: list[Rows] = []
        self._ticks = self._times = np.zeros(0, np.int64)

    def add(self, rows: Rows, ticks: np.ndarray, times: np.ndarray) -> np.ndarray:
        self._kept.append(rows)
        if not len(ticks):
            return np.zeros((0, 0))
        held = Rows(*(np.hstack([getattr(own, name) for own in self._kept]) for name in Rows.__slots__))
        all_ticks, all_times = np.append(self._ticks, ticks + len(held) - len(rows)), np.append(self._times, times)
        found = self._made.at_ticks(held.frame(self._symbol), all_ticks, all_times).tail(len(ticks))
        first = max(len(all_ticks) - self._look_back - 1, 0)
        dropped = all_ticks[first] if first else 0
        self._kept, self._ticks, self._times = [held[dropped:].copy()], all_ticks[first:] - dropped, all_times[first:]
        return found.to_numpy()


class Compiled(SegmentFeatures):
    """Runs the expressions as a compiled program, which computes each value once, when its row or tick comes."""

    def __init__(self, program: Program) -> None:
        self._program, self._levels = program, 0
        self._by_row, self._by_tick = (np.empty((_LEAST_ROOM, len(own))) for own in (program.by_row, program.by_tick))
        self._carried = np.zeros((2, max(len(program.by_row), len(program.by_tick)), 2))
        self._places = np.zeros(machine.PLACES, np.int64)

    def add(self, rows: Rows, ticks: np.ndarray, times: np.ndarray) -> np.ndarray:
        program, places = self._program, self._places
        if rows.levels != self._levels:
            self._levels, self._row_code = rows.levels, program.for_depth(rows.levels)
        self._make_room(len(rows), len(ticks))
        found = np.empty((len(ticks), len(program.outputs)))
        code = self._row_code, program.by_tick, program.outputs
        new = np.ascontiguousarray(rows.integers), np.ascontiguousarray(rows.values), ticks, times
        machine.run(*code, *new, self._by_row, self._by_tick, self._carried, places, found)
        return found

    def _make_room(self, rows: int, ticks: int) -> None:
        """Drop what lies before the look-back, once either table is full."""
        places = self._places
        row_count, first_row, tick_count, first_tick = places[:4].tolist()
        if row_count - first_row + rows <= len(self._by_row) and tick_count - first_tick + ticks <= len(self._by_tick):
            return
        oldest_tick = max(tick_count - self._program.look_back - 1, first_tick)
        self._by_tick = _with_room(self._by_tick[oldest_tick - first_tick : tick_count - first_tick], ticks)
        # Until the look-back is full, it reaches to the segment's first row.
        oldest_row = int(self._by_tick[0, machine.ROW_OF_TICK]) if oldest_tick else 0
        self._by_row = _with_room(self._by_row[oldest_row - first_row : row_count - first_row], rows)
        places[machine.FIRST_ROW], places[machine.FIRST_TICK] = oldest_row, oldest_tick


def _with_room(kept: np.ndarray, more: int) -> np.ndarray:
    table = np.empty((max(2 * len(kept) + more, _LEAST_ROOM), kept.shape[1]))
    table[: len(kept)] = kept
    return table


def look_back(name: str, bars: bool = False) -> int:
    """The most samples back that a group reads. One that does not say is refused."""
    group = features.group(name, bars)
    declared = group.traits.look_back if hasattr(group, "traits") else getattr(group, "look_back", None)
    if declared is None:
        raise InputError(
            f"The feature group {name} cannot stream: it does not say how many samples it looks back. "
            f'Register it as @api.feature("{name}", look_back=N).'
        )
    return int(declared)


def maker(made: BookFeatures) -> Callable[[str], SegmentFeatures]:
    """What starts the features of a symbol's segment."""
    reach = max([1, *map(look_back, made.groups)])
    if not made.has_plugins:
        with suppress(Untranslatable):  # as by a release of polars that writes expressions in another way
            program = translate(made, reach)
            return lambda symbol: Compiled(program)
    return partial(Recomputed, made, reach)
