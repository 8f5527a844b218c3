"""The store: immutable Parquet files named by their content, and a manifest that is replaced by rename."""

import json
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal

from lobtui import files
from lobtui.data.closures import Closures
from lobtui.data.columns import LEVEL_FIELDS, level_columns
from lobtui.data.intervals import length_ns
from lobtui.data.statement import Instrument, Statement
from lobtui.errors import InputError, check_format
from lobtui.text import slug

if TYPE_CHECKING:
    import polars as pl

FORMAT = 3  # 1 held only books, and 2 no facts or earlier versions. Both still open
RECORDED = "recorded"  # the source of days that `lobtui record` adds to
_SYNCS = 16
_FACTS = {"file", "stated", "in_file", "closures", "fits_session", "doubt", "extras", "by_order"}
_GUESSED_ZONES = ("UTC", "America/New_York")  # a table in any other was imported with --timezone
Kind = Literal["book", "bars", "series", "members", "sectors"]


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
    by_order: bool = False  # its rows have order ids. 0.2.0 did not note this, so ask `has_order_ids`

    def __post_init__(self) -> None:
        object.__setattr__(self, "last_date", self.last_date or self.date)
        object.__setattr__(self, "jumps", tuple(map(tuple, self.jumps)))
        object.__setattr__(self, "extras", tuple(self.extras))

    @property
    def has_order_ids(self) -> bool:
        """Whether single orders can be followed through a book. In 0.2.0's simulated ones, ids count rows."""
        return self.by_order or (self.source == "lobster" and not self.simulated)

    @property
    def token(self) -> str:
        """What all versions of a recorded day share, and a piece with its copy that lacks the sealed rows."""
        return self.id.partition("-")[0]

    @property
    def lineage(self) -> tuple[str, str, str]:
        """What a part shares with its versions under other statements, and with the other days of its file."""
        return self.file or f"{self.origin} {self.rows}", self.symbol, self.interval

    def cut(self, rows: int, last_ts_ns: int) -> "Part":
        """The version of a recorded day that ends after so many rows."""
        return replace(self, id=f"{self.token}-{rows}-{last_ts_ns}", rows=rows, last_ts_ns=last_ts_ns)


@dataclass
class Manifest:
    parts: list[Part] = field(default_factory=list)  # oldest first
    # Names, sizes and times of imported files, so that they are not parsed again; and spans that a fetch found empty.
    seen: dict[str, list[str]] = field(default_factory=dict)
    earlier: list[Part] = field(default_factory=list)  # from before a fact was stated, for the runs that read them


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


def chunks(paths: Iterable[Path], rows: int) -> list[tuple[Path, int]]:
    """The fewest files, named FIRST-END, that hold a recorded day's first rows, each with its end."""
    longest: dict[int, tuple[int, Path]] = {}
    for path in paths:
        first, end = map(int, path.stem.split("-"))
        longest[first] = max((end, path), longest.get(first, (0, path)))
    found, reached = [], 0
    while reached < rows and reached in longest:
        reached, path = longest.pop(reached)
        found.append((path, reached))
    return found


def _stored(part: Part) -> dict[str, Any]:
    """Facts are left out where there are none, since a manifest may list many parts."""
    nested = {
        "stated": part.stated.given(),
        "in_file": part.in_file.given(),
        "closures": part.closures and vars(part.closures),
    }
    keys = vars(part) | {"quality": vars(part.quality)} | nested
    return {key: value for key, value in keys.items() if value or key not in _FACTS}


_NO_FACTS: dict[str, Any] = {
    "stated": Statement(),
    "in_file": Statement(),
    "closures": Closures(),
}  # made once, for speed
_statement = lru_cache(maxsize=256)(Statement)


def _part(stored: dict[str, Any], version: int) -> Part:
    if version < 3 and stored["source"] in ("ohlcv", "snapshots", "table") and stored["timezone"] not in _GUESSED_ZONES:
        stored["stated"] = {"timezone": stored["timezone"]}
    for key in stored.keys() & {"stated", "in_file"}:
        stored[key] = _statement(**stored[key])
    if "closures" in stored:
        stored["closures"] = Closures(**{key: tuple(map(tuple, spans)) for key, spans in stored["closures"].items()})
    stored["quality"] = Quality(**stored["quality"])
    return Part(**_NO_FACTS | stored)


@lru_cache(maxsize=4)
def _parsed(path: Path, text: bytes) -> Manifest:
    try:
        stored = json.loads(text)
        check_format(stored.get("format"), FORMAT, f"The store in {path.parent}")
        parts = [_part(part, stored["format"]) for part in stored["parts"]]
        return Manifest(parts, stored["seen"], [_part(part, stored["format"]) for part in stored.get("earlier", [])])
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise InputError(f"{path} is damaged: {error}") from None


def _load(path: Path) -> Manifest:
    """Parse the manifest, and remember it, since screens ask often."""
    try:
        held = (_parsed if path.name == "manifest.json" else _parsed.__wrapped__)(path, path.read_bytes())
    except FileNotFoundError:
        return Manifest()
    return Manifest(list(held.parts), dict(held.seen), list(held.earlier))


def _save(path: Path, manifest: Manifest) -> None:
    parts, earlier = list(map(_stored, manifest.parts)), list(map(_stored, manifest.earlier))
    files.write_json(path, {"format": FORMAT, "parts": parts, "seen": manifest.seen, "earlier": earlier})


def _put(manifest: Manifest, parts: list[Part], replaced: Iterable[Part]) -> None:
    """Add parts. A new version keeps the place of the one before, since the order says who wins a tie."""
    ids, gone = {part.id for part in parts}, {part.id for part in replaced}
    places = {part.lineage: place for place, part in enumerate(manifest.parts) if part.id in gone}
    listed = {part.id: (place, part) for place, part in enumerate(manifest.parts) if part.id not in gone}
    for part in parts:
        listed.setdefault(part.id, (places.get(part.lineage, len(manifest.parts)), part))
    manifest.earlier = [part for part in manifest.earlier if part.id not in ids]
    manifest.earlier += [part for part in manifest.parts if part.id in gone and part.id not in ids]
    manifest.parts = [part for _, part in sorted(listed.values(), key=lambda pair: pair[0])]
    manifest.seen = {key: seen for key, seen in manifest.seen.items() if gone.isdisjoint(seen)}


@dataclass(frozen=True)
class Store:
    root: Path

    def path(self, part: Part) -> Path:
        """A file, or a recorded day's folder."""
        if part.source == RECORDED:
            return self.root / RECORDED / part.token
        if part.id != part.token:
            return self.root / "cache" / "unsealed" / f"{part.id}.parquet"
        return self.root / part.kind / f"{part.id}.parquet"

    def read(self) -> Manifest:
        return _load(self.root / "manifest.json")

    def parts(self) -> list[Part]:
        """List every part. Heads are read first, so that a day that moves to the manifest meanwhile is found."""
        live = [part for path in sorted(self._heads.glob("*.json")) for part in _load(path).parts]
        parts = self.read().parts
        if not live:
            return parts
        held = {part.token: part for part in parts}
        return list((held | {p.token: p for p in live if p.rows >= held.get(p.token, p).rows}).values())

    def versions(self) -> list[Part]:
        """List every part that a run may have read."""
        return self.parts() + self.read().earlier

    def stamp(self) -> list[int]:
        """A value that changes when `parts` may have."""
        return [path.stat().st_mtime_ns for path in (self.root / "manifest.json", self._heads) if path.exists()]

    def add(
        self,
        staged: list[tuple[Part, Path]],
        seen: Mapping[str, list[str]],
        replaced: Callable[[], Iterable[Part]] = tuple,
    ) -> set[str]:
        """Move staged files in, all or none. Returns the ids that are new.

        `replaced` gives the parts whose place they take. It is called under the lock, and may refuse by raising.
        """
        from concurrent.futures import ThreadPoolExecutor

        new: set[str] = set()
        with ThreadPoolExecutor(_SYNCS) as pool:  # before the lock, and together, since each waits for the disk
            list(pool.map(files.sync, [path for _, path in staged]))

        def change(manifest: Manifest) -> None:
            new.update({part.id for part, _ in staged} - {part.id for part in manifest.parts})
            _put(manifest, [part for part, _ in staged], replaced())
            for part, path in staged:
                if not self.path(part).exists():
                    self.path(part).parent.mkdir(exist_ok=True)
                    path.replace(self.path(part))
            manifest.seen |= seen

        self._update(change)
        return new

    def remove(self, doomed: list[Part]) -> None:
        """Remove parts. Earlier versions go with the last part of their lineage."""
        tokens, manifest = {part.token for part in doomed}, self.read()
        kept = {part.lineage for part in manifest.parts if part.token not in tokens}
        symbols = {part.symbol for part in doomed}
        doomed = doomed + [part for part in manifest.earlier if part.symbol in symbols and part.lineage not in kept]
        tokens = {part.token for part in doomed}

        def change(manifest: Manifest) -> None:
            manifest.earlier = [part for part in manifest.earlier if part.token not in tokens]
            manifest.parts = [part for part in manifest.parts if part.token not in tokens]
            manifest.seen = {key: seen for key, seen in manifest.seen.items() if tokens.isdisjoint(seen)}

        with ExitStack() as stack:
            for symbol in {part.symbol for part in doomed if part.source == RECORDED}:
                stack.enter_context(self.hold_recording(symbol))
            self._update(change, then_delete=doomed)

    def _update(self, change: Callable[[Manifest], None], then_delete: Iterable[Part] = ()) -> None:
        with files.hold(self.root / "manifest.lock"):
            manifest = self.read()
            change(manifest)
            _save(self.root / "manifest.json", manifest)
            for part in then_delete:
                if part.source == RECORDED:
                    self._head(part).unlink(missing_ok=True)
                    shutil.rmtree(self.path(part), ignore_errors=True)
                else:
                    self.path(part).unlink(missing_ok=True)

    # A day that is being recorded is listed in a head of its own, since the manifest may be large.

    @property
    def _heads(self) -> Path:
        return self.root / RECORDED / "heads"

    def _head(self, part: Part) -> Path:
        return self._heads / f"{part.token}.json"

    def hold_recording(self, symbol: str) -> IO[bytes]:
        try:
            return files.hold(self._heads / f"{slug(symbol)}.lock", wait=False)
        except BlockingIOError:
            raise InputError(
                f"{symbol} is being recorded. `lobtui runs` lists it, and `lobtui stop` ends it."
            ) from None

    def restate_recorded(self, parts: list[Part]) -> None:
        """A recorded day has no versions but its lengths, so what is stated of it is changed in place."""
        with ExitStack() as stack:
            for symbol in {part.symbol for part in parts}:
                stack.enter_context(self.hold_recording(symbol))
            for part in parts:
                self.retire(part)

    def save_head(self, part: Part) -> None:
        _save(self._head(part), Manifest([part]))

    def retire(self, part: Part) -> None:
        def change(manifest: Manifest) -> None:
            manifest.parts = [*(other for other in manifest.parts if other.token != part.token), part]

        self._update(change)
        self._head(part).unlink(missing_ok=True)


@dataclass(frozen=True)
class Seal:
    date: str  # the first day of the holdout, where every test period starts
    hidden: bool = False  # whether the rows from that day on have been left out


@dataclass(frozen=True)
class Pool:
    """Parts to work on, in the order of `shown`, and the store that holds them."""

    store: Store
    parts: list[Part]
    seal: Seal | None = None

    @property
    def simulated(self) -> bool:
        return any(part.simulated for part in self.parts)

    def of(self, kind: Kind) -> "Pool":
        return replace(self, parts=[part for part in self.parts if part.kind == kind])

    def path(self, part: Part) -> Path:
        path = self.store.path(part)
        if not path.exists():
            raise InputError(f"{part.symbol} {part.date} is no longer in the store. Import {part.origin} again.")
        return path

    def files(self, part: Part) -> tuple[list[Path], bool]:
        """List a part's files, and whether they run on past its rows, as a day that is being recorded may."""
        if part.source != RECORDED:
            return [self.path(part)], False
        found = chunks(self.path(part).glob("[0-9]*.parquet"), part.rows)
        if not found or found[-1][1] < part.rows:
            raise InputError(f"Some rows that were recorded of {part.symbol} {part.date} are no longer in the store.")
        return [path for path, _ in found], found[-1][1] > part.rows

    def scan(self, part: Part) -> "pl.LazyFrame":
        import polars as pl

        rows = pl.scan_parquet(self.files(part)[0], glob=False, hive_partitioning=False)
        if part.source != RECORDED:
            return rows
        levels = pl.selectors.starts_with(*LEVEL_FIELDS)  # its files have room for the deepest depth
        return rows.head(part.rows).select(~levels, *level_columns(part.levels))

    def read(self, part: Part, columns: Iterable[str]) -> "pl.DataFrame":
        return self.scan(part).select(list(columns)).collect()
