"""The store as a user sees it: each copy of a book's day, and each symbol's pieces at one interval taken together."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import accumulate
from typing import get_args

from lobtui.data.intervals import CLOSURE_NS, length_ns
from lobtui.data.store import RECORDED, Kind, Part
from lobtui.errors import unknown


@dataclass(frozen=True)
class Holding:
    kind: Kind
    symbol: str
    interval: str
    parts: tuple[Part, ...]

    @property
    def key(self) -> str:
        """An identifier that stays the same as the holding grows."""
        return f"{self.kind} {self.symbol} {self.interval or self.parts[0].token}"

    @property
    def simulated(self) -> bool:
        return any(part.simulated for part in self.parts)

    @property
    def recorded(self) -> bool:
        return any(part.source == RECORDED for part in self.parts)

    @property
    def dates(self) -> tuple[str, str]:
        return min(part.date for part in self.parts), max(part.last_date for part in self.parts)

    @property
    def rows(self) -> int:
        """The number of stored rows. Where pieces overlap, the views show fewer."""
        return sum(part.rows for part in self.parts)

    def count(self, key: str) -> int:
        """Sum one of the counts of `Quality` over the parts."""
        return sum(getattr(part.quality, key) for part in self.parts) + (self._between() if key == "gaps" else 0)

    def _between(self) -> int:
        """The gaps from one piece to the next. A closure of up to a week is none, unless the market never closes."""
        if not self.interval:
            return 0
        parts = sorted(self.parts, key=lambda part: part.first_ts_ns)
        allowed = max(1.5 * length_ns(self.interval), 0 if parts[0].instrument == "crypto" else CLOSURE_NS)
        reached = accumulate((part.last_ts_ns for part in parts), max)
        steps = [
            (last, part) for last, part in zip(reached, parts[1:], strict=False) if part.first_ts_ns - last > allowed
        ]
        return sum(not part.closures.explain(last, part.first_ts_ns, length_ns(self.interval)) for last, part in steps)


def largest_jumps(held: Iterable[Holding], most: int = 10) -> str:
    """List the largest price jumps, up or down."""
    found = {(part.symbol, *jump) for holding in held for part in holding.parts for jump in part.jumps}
    largest = sorted(found, key=lambda jump: (min(1 + jump[2], 1 / (1 + jump[2] or 1)), jump))[:most]
    return ", ".join(f"{symbol} {day} {change:+.0%}" for symbol, day, change in largest)


def spellings(name: str, symbols: set[str]) -> list[str]:
    """Find the symbols that a name means: the one spelled just so, or else all that differ only in letter case."""
    found = [name] if name in symbols else sorted(symbol for symbol in symbols if symbol.upper() == name.upper())
    if not found:
        raise unknown("symbol", name, symbols)
    return found


def parts_of_symbol(parts: list[Part], name: str) -> list[Part]:
    symbols = spellings(name, {part.symbol for part in parts})
    return [part for part in parts if part.symbol in symbols]


def holdings(parts: Iterable[Part]) -> list[Holding]:
    groups: dict[tuple[int, str, str, str], list[Part]] = {}
    for part in parts:
        alone = "" if part.interval else f"{part.date} {part.token}"
        groups.setdefault((get_args(Kind).index(part.kind), part.symbol, part.interval, alone), []).append(part)
    return [Holding(own[0].kind, key[1], key[2], tuple(own)) for key, own in sorted(groups.items())]


def by_symbol(held: Iterable[Holding]) -> list[Holding]:
    """Take all the days of each symbol's book together."""
    groups: dict[tuple[Kind, str, str, str], list[Part]] = {}
    for each in held:
        alone = "" if each.kind == "book" else each.key
        groups.setdefault((each.kind, each.symbol, each.interval, alone), []).extend(each.parts)
    return [Holding(*key[:3], tuple(parts)) for key, parts in groups.items()]
