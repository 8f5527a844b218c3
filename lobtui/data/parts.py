"""What the store lists: parts, each a day of a book or a piece of bars, and which of them the views show."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import Literal

from lobtui.data.closures import Closures
from lobtui.data.intervals import length_ns
from lobtui.data.statement import Instrument, Statement

Kind = Literal["book", "bars", "series", "members", "sectors"]
RECORDED = "recorded"  # the source of days that `lobtui record` adds to
LATE_NS = 60 * 10**9  # a recorded trade that comes later than this after its own time was played back
UNKNOWN_DELAY = -1  # the recording has no time of the exchange's own, or was exported without them
RECOVERED = "its original file"  # the origin of a part that was listed again after the manifest was lost


@dataclass(frozen=True)
class Quality:
    """What the import counted. Only bars and series drop rows: repeated ones, and those whose value is missing."""

    executions: int = 0
    halts: int = 0
    empty_levels: int = 0
    crossed: int = 0
    tied_times: int = 0
    gaps: int = 0
    duplicates: int = 0
    missing: int = 0
    short_bars: int = 0
    jumps: int = 0
    revised: int = 0  # rows that a later row for the same time took the place of
    reordered: int = 0  # rows that were written after a later one
    zero_prices: int = 0  # stored as missing
    outside_range: int = 0  # bars whose open or close is outside their low and high
    flagged: int = 0  # rows that the vendor marks as unsound


@dataclass(frozen=True)
class Part:
    """One version of a symbol's book on one day, a piece of its bars or series at one interval, or a list."""

    id: str  # a hash of the rows, and of what is stated of them
    source: str
    symbol: str
    date: str  # the first
    levels: int
    rows: int
    first_ts_ns: int
    last_ts_ns: int
    timezone: str
    instrument: Instrument
    simulated: bool
    origin: str
    quality: Quality
    kind: Kind = "book"
    interval: str = ""
    last_date: str = ""
    jumps: tuple[tuple[str, float], ...] = ()  # the largest suspect changes of price, with their dates
    file: str = field(default="", compare=False)  # a hash by which the file that it came from is known again
    stated: Statement = field(default_factory=Statement)  # by the user
    in_file: Statement = field(default_factory=Statement)  # by the file, beyond what its vendor's format says
    closures: Closures = field(default_factory=Closures)
    fits_session: bool = False  # its hours confirm its zone and stamp
    doubt: str = ""  # why its zone or stamp must be wrong
    extras: tuple[str, ...] = ()  # the `SNAPSHOT_VALUES` that a book has, or the `BAR_EXTRAS` of bars
    # Of a recorded day: from each of these times on, the most that a trade was stamped after the exchange's own time.
    delays: tuple[tuple[int, int], ...] = field(default=(), compare=False)
    checksum: str = field(default="", compare=False)  # of its file. Recorded days and those of 0.2.0 have none

    def __post_init__(self) -> None:
        object.__setattr__(self, "last_date", self.last_date or self.date)
        object.__setattr__(self, "jumps", tuple(map(tuple, self.jumps)))
        object.__setattr__(self, "extras", tuple(self.extras))
        object.__setattr__(self, "delays", tuple(map(tuple, self.delays)))

    @property
    def token(self) -> str:
        """What all versions of a recorded day share, and a piece with its copy that lacks the sealed rows."""
        return self.id.partition("-")[0]

    @property
    def lineage(self) -> tuple[str, str, str]:
        """What a part shares with its versions under other statements, and with the other days of its file."""
        return self.file or f"{self.origin} {self.rows}", self.symbol, self.interval

    @property
    def title(self) -> str:
        """How a message names it."""
        dates = self.date if self.last_date == self.date else f"{self.date} to {self.last_date}"
        return " ".join(filter(None, [self.symbol, self.interval, dates]))

    @property
    def maybe_late(self) -> bool:
        """Whether it holds recorded rows that are not known to have come on time."""
        if not self.delays:
            return self.source == RECORDED
        return not all(0 <= delay_ns <= LATE_NS for _, delay_ns in self.delays)

    def cut(self, rows: int, last_ts_ns: int) -> "Part":
        """The version of a recorded day that ends after so many rows."""
        return replace(self, id=f"{self.token}-{rows}-{last_ts_ns}", rows=rows, last_ts_ns=last_ts_ns)


def _preference(part: Part) -> tuple[int, ...]:
    minutes = round((part.last_ts_ns - part.first_ts_ns) / 60e9)
    return not part.simulated, part.levels > 0, minutes, part.levels, part.quality.executions > 0


def shown(parts: Iterable[Part]) -> list[Part]:
    """One version of each symbol's day: the real book that covers the most minutes, the deepest, then the newest.

    The pieces of other kinds follow, all of them and in the order given, which says who wins a tie.
    """
    parts = list(parts)
    best: dict[tuple[str, str], Part] = {}
    for part in sorted((part for part in parts if part.kind == "book"), key=_preference):
        best[part.date, part.symbol] = part
    return [best[key] for key in sorted(best)] + [part for part in parts if part.kind != "book"]


def overlapping(pieces: Iterable[Part]) -> set[str]:
    """The ids of those pieces of bars or series that may hold a slot which another holds too."""
    found: set[str] = set()
    furthest: dict[tuple[str, str], Part] = {}
    for part in sorted(pieces, key=lambda part: part.first_ts_ns):
        key = part.symbol, part.interval
        before = furthest.setdefault(key, part)
        if before is not part and part.interval and part.first_ts_ns < before.last_ts_ns + length_ns(part.interval):
            found |= {before.id, part.id}
        furthest[key] = max(before, part, key=lambda part: part.last_ts_ns)
    return found
