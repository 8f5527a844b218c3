"""How old recorded rows are. They are stamped as they arrive, and a host may play back an old stream."""

from collections.abc import Iterable

import numpy as np

from lobtui.data.intervals import DAY_NS
from lobtui.data.store import RECORDED, Part

UNKNOWN = -1  # as a delay: the day's recording has no time of the exchange's own


class Delays:
    """For each symbol, from each of some times on, the most by which its rows were stamped late."""

    def __init__(self, parts: Iterable[Part] = ()) -> None:
        self._steps: dict[str, dict[int, int]] = {}
        parts = [part for part in parts if part.kind == "book"]
        recorded = {part.symbol for part in parts if part.source == RECORDED}
        for part in (part for part in parts if part.symbol in recorded):
            midnight_ns = part.first_ts_ns // DAY_NS * DAY_NS
            self.add(part.symbol, part.delays or [(midnight_ns, UNKNOWN if part.source == RECORDED else 0)])

    def add(self, symbol: str, steps: Iterable[tuple[int, int]]) -> None:
        self._steps.setdefault(symbol, {0: UNKNOWN}).update(steps)

    def at(self, symbol: str, ts: np.ndarray) -> np.ndarray:
        since_ns, delays_ns = np.array(sorted(self._steps.get(symbol, {0: 0}).items())).T
        return np.asarray(delays_ns[(since_ns.searchsorted(ts, "right") - 1).clip(0)])
