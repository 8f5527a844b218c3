"""The store: immutable Parquet files named by their content, and a manifest that is replaced by rename."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lobtui import files
from lobtui.data.intervals import length_ns
from lobtui.errors import InputError, check_format

if TYPE_CHECKING:
    import polars as pl

FORMAT = 2  # 1 held only books, and opens as it is
Kind = Literal["book", "bars", "series", "members", "sectors"]
Instrument = Literal["shares", "crypto", "futures", "normalised"]


@dataclass(frozen=True)
class Quality:
    """What the import counted. Only bars and series drop rows: exact duplicates, and those whose value is missing."""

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


@dataclass(frozen=True)
class Part:
    """One version of a symbol's book on one day, a piece of its bars or series at one interval, or a list."""

    id: str  # a hash of the rows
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

    def __post_init__(self) -> None:
        object.__setattr__(self, "last_date", self.last_date or self.date)
        object.__setattr__(self, "jumps", tuple(map(tuple, self.jumps)))


@dataclass
class Manifest:
    parts: list[Part] = field(default_factory=list)  # oldest first
    # Names, sizes and times of imported files, so that the same files are not parsed again.
    seen: dict[str, list[str]] = field(default_factory=dict)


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


@dataclass(frozen=True)
class Store:
    root: Path

    def path(self, part: Part) -> Path:
        return self.root / part.kind / f"{part.id}.parquet"

    def read(self) -> Manifest:
        path = self.root / "manifest.json"
        if not path.exists():
            return Manifest()
        stored = files.read_json(path)
        check_format(stored.get("format"), FORMAT, f"The store in {self.root}")
        parts = [Part(**part | {"quality": Quality(**part["quality"])}) for part in stored["parts"]]
        return Manifest(parts, stored["seen"])

    def parts(self) -> list[Part]:
        return self.read().parts

    def add(self, staged: list[tuple[Part, Path]], fingerprint: str | None) -> set[str]:
        """Move staged files in, all or none. Returns the ids that are new."""
        new: set[str] = set()

        def change(manifest: Manifest) -> None:
            known = {part.id for part in manifest.parts}
            for part, path in staged:
                if part.id not in known and part.id not in new:
                    new.add(part.id)
                    manifest.parts.append(part)
                if not self.path(part).exists():
                    self.path(part).parent.mkdir(exist_ok=True)
                    files.sync(path)
                    path.replace(self.path(part))
            if fingerprint:
                manifest.seen[fingerprint] = list(dict.fromkeys(part.id for part, _ in staged))

        self._update(change)
        return new

    def remove(self, doomed: list[Part]) -> None:
        ids = {part.id for part in doomed}

        def change(manifest: Manifest) -> None:
            manifest.parts = [part for part in manifest.parts if part.id not in ids]
            manifest.seen = {key: seen for key, seen in manifest.seen.items() if ids.isdisjoint(seen)}

        self._update(change, then_delete=doomed)

    def _update(self, change: Callable[[Manifest], None], then_delete: Iterable[Part] = ()) -> None:
        with files.hold(self.root / "manifest.lock"):
            manifest = self.read()
            change(manifest)
            files.write_json(self.root / "manifest.json", {"format": FORMAT, **asdict(manifest)})
            for part in then_delete:
                self.path(part).unlink(missing_ok=True)


@dataclass(frozen=True)
class Pool:
    """Parts to work on, in the order of `shown`, and the store that holds them."""

    store: Store
    parts: list[Part]

    @property
    def simulated(self) -> bool:
        return any(part.simulated for part in self.parts)

    def of(self, kind: Kind) -> "Pool":
        return Pool(self.store, [part for part in self.parts if part.kind == kind])

    def path(self, part: Part) -> Path:
        path = self.store.path(part)
        if not path.exists():
            raise InputError(f"{part.symbol} {part.date} is no longer in the store. Import {part.origin} again.")
        return path

    def scan(self, part: Part) -> "pl.LazyFrame":
        import polars as pl

        return pl.scan_parquet(self.path(part), glob=False, hive_partitioning=False)

    def read(self, part: Part, columns: Iterable[str]) -> "pl.DataFrame":
        return self.scan(part).select(list(columns)).collect()
