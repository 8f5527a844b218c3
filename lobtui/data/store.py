"""The store: immutable Parquet files named by their content, and a manifest that is replaced by rename."""

import shutil
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, TYPE_CHECKING, get_args

from lobtui import checksums, chunks, files
from lobtui.data.columns import LEVEL_FIELDS, level_columns
from lobtui.data.manifest import Manifest, load, load_head, put, save, save_head
from lobtui.data.parts import RECORDED, RECOVERED, Kind, Part, Quality, overlapping, shown
from lobtui.errors import DamagedError, InputError
from lobtui.text import slug

if TYPE_CHECKING:
    import polars as pl

__all__ = ["RECORDED", "Kind", "Part", "Pool", "Quality", "Seal", "Store", "overlapping", "shown"]

_SYNCS = 16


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

    def is_intact(self, part: Part) -> bool:
        """Whether an imported part's file is there, as it was written."""
        path = self.path(part)
        if part.checksum:
            return checksums.matches(path, part.checksum)
        # Earlier releases kept no checksum. Their rows are held against their id once, and the checksum is cached.
        cached = self.root / "cache" / "verified" / f"{part.id}.json"
        with suppress(FileNotFoundError, DamagedError, KeyError):
            return checksums.matches(path, checksums.read_json(cached)["file"])
        from lobtui.data import old_parts

        if not (path.exists() and old_parts.is_intact(part, path)):
            return False
        with suppress(OSError):  # a workspace that cannot be written can still be read
            checksums.write_json(cached, {"file": checksums.of(path)})
        return True

    def damage(self, part: Part) -> DamagedError:
        """The error for a part that is not intact, with its remedy."""
        path = self.path(part)
        what = f"is damaged in the store ({path})" if path.exists() else "is no longer in the store"
        if not path.exists() and (self._sample_remedy or path.is_relative_to(self.root / "cache")):
            remedy = "It lay in the cache, and is made again when you repeat the command or resume the run."
        elif self._sample_remedy:
            remedy = self._sample_remedy
        elif part.source == RECORDED:
            remedy = f"Restore it from a backup, or drop the day: `lobtui data {part.symbol} {part.date} --remove`."
        else:
            or_fetch = f", or fetch {part.symbol} again" if part.source in ("binance", "fred") else ""
            remedy = f"Import {part.origin} again{or_fetch}."
        return DamagedError(f"{part.title} {what}. {remedy}")

    @property
    def _sample_remedy(self) -> str:
        is_sample = self.root.parts[-2:] == ("cache", "sample")
        return f"Delete {self.root}, and the sample is unpacked again." if is_sample else ""

    @contextmanager
    def _with_remedy(self) -> Iterator[None]:
        try:
            yield
        except DamagedError as error:
            remedy = self._sample_remedy or "`lobtui repair` lists the stored files again."
            raise DamagedError(f"{error} {remedy}") from None

    def read(self) -> Manifest:
        with self._with_remedy():
            manifest = load(self._manifest)
            # It is written before any file, so one that is still missing after files were seen has been lost.
            if not manifest and any(self.files()) and not (manifest := load(self._manifest)):
                raise DamagedError(f"{self._manifest} is missing, though the store holds data.")
        return manifest or Manifest()

    @property
    def _manifest(self) -> Path:
        return self.root / "manifest.json"

    def files(self) -> Iterator[Path]:
        """What a manifest may list: each imported file, and each folder of a day that is no longer being recorded."""
        for kind in get_args(Kind):
            yield from (self.root / kind).glob("*.parquet")
        for folder in (self.root / RECORDED).glob("*/"):
            if folder != self._heads and not (self._heads / f"{folder.name}.json").exists():
                yield folder

    def mend_manifest(self, from_files: Callable[[], Manifest]) -> None:
        """Write both copies from one that is whole, or else from the files."""
        with files.hold(self.root / "manifest.lock"):
            try:
                manifest = self.read()
            except DamagedError:
                manifest = from_files()
            save(self._manifest, manifest)

    def parts(self) -> list[Part]:
        """List every part. Heads are read first, so that a day that moves to the manifest meanwhile is found."""
        with self._with_remedy():
            live = [part for path in sorted(self._heads.glob("*.json")) for part in load_head(path)]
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
        return [path.stat().st_mtime_ns for path in (self._manifest, self._heads) if path.exists()]

    def add(
        self,
        staged: list[tuple[Part, Path]],
        seen: Mapping[str, list[str]],
        replaced: Callable[[], Iterable[Part]] = tuple,
    ) -> set[str]:
        """Move staged files in, all or none. Returns the ids that are new, or whose files were damaged.

        `replaced` gives the parts whose place they take. It is called under the lock, and may refuse by raising.
        """
        from concurrent.futures import ThreadPoolExecutor

        new: set[str] = set()
        with ThreadPoolExecutor(_SYNCS) as pool:  # before the lock, and together, since each waits for the disk
            list(pool.map(files.sync, [path for _, path in staged]))

        def change(manifest: Manifest) -> None:
            new.update({part.id for part, _ in staged} - {part.id for part in manifest.parts})
            gone, held = list(replaced()), {part.id: part for part in manifest.earlier + manifest.parts}
            files_of: dict[str, str] = {}  # checksums by id
            for part, path in {part.id: (part, path) for part, path in staged}.values():
                if part.id in held and self.is_intact(held[part.id]):
                    files_of[part.id] = held[part.id].checksum
                    continue
                files_of[part.id] = part.checksum or checksums.of(path)
                self.path(part).parent.mkdir(exist_ok=True)
                path.replace(self.path(part))
                if part.id in held:
                    new.add(part.id)
                    self._mend_versions(part, manifest.earlier)
            gone += [part for part in manifest.parts if part.origin == RECOVERED and part.id in files_of]
            put(manifest, [part for part, _ in staged], gone)
            manifest.parts = [replace(p, checksum=files_of[p.id]) if p.id in files_of else p for p in manifest.parts]
            manifest.seen |= seen

        self._update(change)
        return new

    def _mend_versions(self, mended: Part, earlier: list[Part]) -> None:
        """Versions with the same rows may have been links to one damaged file."""
        for part in earlier:
            if part.checksum and part.checksum == mended.checksum and not self.is_intact(part):
                with files.replacing(self.path(part)) as draft:
                    shutil.copyfile(self.path(mended), draft)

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
            if not self._manifest.exists():
                save(self._manifest, manifest)
            change(manifest)
            save(self._manifest, manifest)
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

    def damaged_heads(self) -> Iterator[Path]:
        """The folders of the days whose heads cannot be read."""
        for path in sorted(self._heads.glob("*.json")):
            try:
                load_head(path)
            except DamagedError:
                yield self.root / RECORDED / path.stem

    def hold_recording(self, symbol: str) -> IO[bytes]:
        if not self._manifest.exists():
            self._update(lambda manifest: None)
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
        save_head(self._head(part), part)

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
        """An imported part's file, once it is verified. Whatever reads stored rows gets their files here."""
        if not self.store.is_intact(part):
            raise self.store.damage(part)
        return self.store.path(part)

    def files(self, part: Part) -> tuple[list[Path], bool]:
        """Verify a part's files. Also says whether they run on past its rows, as a day that is being recorded may."""
        if part.source != RECORDED:
            return [self.path(part)], False
        found = chunks.listed(self.store.path(part), part.rows)
        if not found or found[-1][1] < part.rows:
            raise InputError(f"Some rows that were recorded of {part.symbol} {part.date} are no longer in the store.")
        if not all(chunks.is_intact(path) for path, _ in found):
            raise self.store.damage(part)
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
