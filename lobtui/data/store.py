"""The store: immutable Parquet files named by their content, and a manifest that is replaced by rename."""

from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from lobtui import files
from lobtui.errors import InputError, check_format

if TYPE_CHECKING:
    import polars as pl

FORMAT = 1
Instrument = Literal["shares", "crypto", "futures", "normalised"]


@dataclass(frozen=True)
class Quality:
    """What the import counted. No row is dropped for any of it."""

    executions: int = 0
    halts: int = 0
    empty_levels: int = 0
    crossed: int = 0
    tied_times: int = 0
    gaps: int = 0
    duplicates: int = 0


@dataclass(frozen=True)
class Part:
    """One version of one symbol's book on one day."""

    id: str  # a hash of the rows
    source: str
    symbol: str
    date: str
    levels: int
    rows: int
    first_ts_ns: int
    last_ts_ns: int
    timezone: str
    instrument: Instrument
    simulated: bool
    origin: str
    quality: Quality
    kind: str = "book"


@dataclass
class Manifest:
    parts: list[Part] = field(default_factory=list)  # oldest first
    # Names, sizes and times of imported files, so that the same files are not parsed again.
    seen: dict[str, list[str]] = field(default_factory=dict)


def _preference(part: Part) -> tuple[int, ...]:
    minutes = round((part.last_ts_ns - part.first_ts_ns) / 60e9)
    return not part.simulated, part.levels > 0, minutes, part.levels, part.quality.executions > 0


def shown(parts: Iterable[Part]) -> list[Part]:
    """One version of each symbol's day: the real book that covers the most minutes, the deepest, then the newest."""
    best: dict[tuple[str, str], Part] = {}
    for part in sorted(parts, key=_preference):
        best[part.date, part.symbol] = part
    return [best[key] for key in sorted(best)]


@dataclass(frozen=True)
class Store:
    root: Path

    def path(self, part: Part) -> Path:
        return self.root / "book" / f"{part.id}.parquet"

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
            (self.root / "book").mkdir(exist_ok=True)
            for part, path in staged:
                if part.id not in known | new:
                    new.add(part.id)
                    manifest.parts.append(part)
                if not self.path(part).exists():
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
    """Days of order book to work on, by date and then symbol, and the store that holds them."""

    store: Store
    parts: list[Part]

    @property
    def simulated(self) -> bool:
        return any(part.simulated for part in self.parts)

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
