"""Binance's whole book for one symbol, kept from a snapshot and the depth changes that follow it."""

import heapq
import math
from typing import Any, NamedTuple

Level = tuple[float, float]  # price and size
Side = list[Level]  # best first
LEAST_SNAPSHOT = 1000  # levels that are asked for. A side that has fewer is whole


def level(price: str, size: str) -> Level:
    found = float(price), float(size)
    if not (0 <= found[0] < 1e300 and 0 <= found[1] < 1e300):
        raise ValueError(found)
    return found


class Change(NamedTuple):
    """The new size at some prices, after the updates with these ids."""

    first_id: int
    last_id: int
    asks: list[Level]
    bids: list[Level]

    @classmethod
    def of(cls, data: dict[str, Any]) -> "Change":
        asks, bids = ([level(*pair) for pair in data[side]] for side in "ab")
        return cls(int(data["U"]), int(data["u"]), asks, bids)


class _Side:
    """Sizes by price, negated for bids so that the least is the best. Nothing is known beyond a snapshot's edge."""

    def __init__(self, listed: list[list[str]], sign: int) -> None:
        self._sign, self._sizes, self._edge = sign, dict[float, float](), math.inf
        self.set([level(*pair) for pair in listed])
        if len(self._sizes) >= LEAST_SNAPSHOT:
            self._edge = max(self._sizes)

    def set(self, levels: list[Level]) -> None:
        for price, size in levels:
            if size and price * self._sign <= self._edge:
                self._sizes[price * self._sign] = size
            else:
                self._sizes.pop(price * self._sign, None)

    def best(self, count: int) -> Side:
        return [(key * self._sign, self._sizes[key]) for key in heapq.nsmallest(count, self._sizes)]

    def knows(self, levels: int) -> bool:
        return self._edge == math.inf or len(self._sizes) >= levels


class FullBook:
    def __init__(self, snapshot: dict[str, Any]) -> None:
        self.asks, self.bids = _Side(snapshot["asks"], 1), _Side(snapshot["bids"], -1)
        self.update_id = int(snapshot["lastUpdateId"])

    def knows(self, levels: int) -> bool:
        """Whether so many of the best levels are certain. The price may have moved through most of the snapshot's."""
        return self.asks.knows(levels) and self.bids.knows(levels)

    def apply(self, change: Change) -> bool:
        """Apply a change, unless the book has it already. Returns False if some before it were missed."""
        if change.first_id > self.update_id + 1:
            return False
        if change.last_id > self.update_id:
            self.asks.set(change.asks)
            self.bids.set(change.bids)
            self.update_id = change.last_id
        return True
