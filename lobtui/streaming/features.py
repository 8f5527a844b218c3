"""A book's features for each new tick of the clock, from the expressions that a run evaluates on whole days."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial

import numpy as np

from lobtui.dataset import features
from lobtui.dataset.sources.book.features import BookFeatures
from lobtui.errors import InputError
from lobtui.streaming.rows import Rows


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
    return partial(Recomputed, made, max([1, *map(look_back, made.groups)]))
