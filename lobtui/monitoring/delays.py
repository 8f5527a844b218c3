"""How old recorded rows are. They are stamped as they arrive, and a host may play back an old stream."""

from collections.abc import Iterable, Sequence

import numpy as np

from lobtui.data.intervals import DAY_NS
from lobtui.data.parts import RECORDED, UNKNOWN_DELAY, Part


class Delays:
    """For each symbol, from each of some times on, the most by which its rows were stamped late."""

    def __init__(self, parts: Sequence[Part] = ()) -> None:
        self._steps: dict[str, dict[int, int]] = {}
        books = [part for part in parts if part.kind == "book"]
        recorded = {part.symbol for part in books if part.source == RECORDED or part.maybe_late}
        for part in (part for part in books if part.symbol in recorded):
            whole_day = [(part.first_ts_ns // DAY_NS * DAY_NS, UNKNOWN_DELAY if part.maybe_late else 0)]
            self.add(part.symbol, part.delays if part.source == RECORDED and part.delays else whole_day)
        for part in parts:
            if part.kind == "bars" and part.maybe_late:  # pieces may overlap, so none of the symbol's times is sure
                self._steps[part.symbol] = {0: UNKNOWN_DELAY}

    def add(self, symbol: str, steps: Iterable[tuple[int, int]]) -> None:
        self._steps.setdefault(symbol, {0: UNKNOWN_DELAY}).update(steps)

    def at(self, symbol: str, ts: np.ndarray) -> np.ndarray:
        since_ns, delays_ns = np.array(sorted(self._steps.get(symbol, {0: 0}).items())).T
        return np.asarray(delays_ns[(since_ns.searchsorted(ts, "right") - 1).clip(0)])
