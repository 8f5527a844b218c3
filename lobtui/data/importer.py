"""Importing: stream each day into a staged Parquet file, then add them all to the store, or none."""

import json
import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import polars as pl
import xxhash

from lobtui import files, resources
from lobtui.data import conversion, facts, holdout, identity, import_report, input_files, mapping, staging
from lobtui.data.columns import KEYS
from lobtui.data.input_files import InputFile
from lobtui.data.notes import Notes
from lobtui.data.options import ImportOptions
from lobtui.data.readers import READERS, Inbox, ParsedDay, Piece
from lobtui.data.restating import Restater, applying
from lobtui.data.staging import Progress, Staged
from lobtui.data.statement import Statement
from lobtui.data.store import Kind, Part, Store, shown
from lobtui.errors import InputError
from lobtui.results.imports import ImportReport
from lobtui.workspace import Workspace

_HASHED_BYTES = 16 << 20


@dataclass(frozen=True)
class Imported:
    parts: list[Part]  # those that the paths hold
    new: set[str]  # the ids of those that the store did not have, or had damaged
    notes: dict[str, Notes] = field(default_factory=dict)  # by id, unless the files were known and so not read
    passed_over: list[str] = field(default_factory=list)  # files in a folder or archive that are not market data
    replaced: list[Part] = field(default_factory=list)  # that the new ones contradict

    def report(self, store: Store, staged: Mapping[str, Path] | None = None) -> ImportReport:
        """`staged` gives the files of parts that are not in the store."""
        paths = {part.id: store.path(part) for part in self.parts} | dict(staged or {})
        gone = {part.id for part in self.replaced}
        stored = [part for part in store.parts() if part.id not in gone]
        visible = {part.id for part in shown(stored + [part for part in self.parts if part.id in self.new])}
        sealed_from = holdout.read(Workspace(store.root.parent)).date
        return ImportReport(
            ids=[part.id for part in self.parts],
            new=len(self.new),
            groups=import_report.groups(self.parts, self.notes, self.new, visible, paths, sealed_from),
            passed_over=self.passed_over,
            replaced=sorted({part.origin for part in self.replaced}),
        )


def import_paths(
    store: Store,
    paths: Sequence[Path],
    options: ImportOptions | None = None,
    progress: Progress | None = None,
    named: Collection[Path] | None = None,
) -> Imported:
    """Import files into the store.

    What was stated of a file before still holds, and what `options` add makes new versions of its parts.
    With `named`, the paths are one share of a larger import, in which the user named only those.
    """
    options = options or ImportOptions()
    fingerprint = _fingerprint(paths, options, paths if named is None else named)
    manifest = store.read()
    by_id = {part.id: part for part in manifest.parts}
    seen = [by_id[part_id] for part_id in manifest.seen.get(fingerprint, [])]
    if seen and all(map(store.is_intact, seen)):
        return Imported(seen, set())
    with files.scratch(store.root / "staging") as scratch:
        batch = _Batch(store, options, scratch, progress)
        staged, passed_over = batch.read(paths, named)
        if not staged:
            return Imported([], set(), passed_over=passed_over)
        parts = list({part.id: part for part, _ in staged}.values())
        known = {} if passed_over else {fingerprint: [part.id for part in parts]}
        new = store.add(staged, known, lambda: batch.outdated + batch.check(staged))
    return Imported(parts, new, batch.notes(parts), passed_over, batch.contradicted)


def dry_run(
    store: Store, paths: Sequence[Path], options: ImportOptions, progress: Progress | None = None
) -> tuple[Imported, ImportReport]:
    """Read and check files as an import would, and store nothing."""
    with tempfile.TemporaryDirectory() as scratch:
        batch = _Batch(store, options, Path(scratch), progress)
        staged, passed_over = batch.read(paths, None)
        batch.check(staged)
        parts = list({part.id: part for part, _ in staged}.values())
        new = {part.id for part in parts} - {part.id for part in store.parts()}
        imported = Imported(parts, new, batch.notes(parts), passed_over, batch.contradicted)
        return imported, imported.report(store, {part.id: path for part, path in staged})


def _fingerprint(paths: Sequence[Path], options: ImportOptions, named: Collection[Path]) -> str:
    inside = [file for path in paths if path.exists() for file in input_files.walk(path)]
    # A lone CSV file may find its partner beside it.
    loose = {
        path.parent for path in paths if path in named and path.is_file() and path.suffix.lower() not in (".zip", ".7z")
    }
    beside = [file for folder in sorted(loose) for file in sorted(folder.iterdir()) if file.is_file()]
    states = [(str(file.resolve()), (stat := file.stat()).st_size, stat.st_ctime_ns) for file in inside + beside]
    return xxhash.xxh3_128_hexdigest(json.dumps([list(map(str, paths)), states, asdict(options)]).encode())


class _Batch:
    """Stages one import's parts, each under what is stated now and what was stated of its file before."""

    def __init__(self, store: Store, options: ImportOptions, scratch: Path, progress: Progress | None) -> None:
        manifest, restater = store.read(), Restater(Workspace(store.root.parent), scratch)
        self._store, self._options, self._scratch, self._progress = store, options, scratch, progress
        self._restater, self._spellings = restater, identity.Spellings(store.parts())
        self._statement = restater.spelled(options.statement())
        self._stated: dict[str, set[Statement]] = {}  # by file
        self._stored: dict[tuple[str, str, str], list[Part]] = {}
        self._venues: dict[tuple[str, str, str], set[Statement]] = {}  # by source, kind and symbol
        for part in manifest.parts:
            if part.stated.venue:
                venue = replace(part.stated, prices=None, stamp=None)
                self._venues.setdefault((part.source, part.kind, part.symbol), set()).add(venue)
            self._stored.setdefault(part.lineage, []).append(part)
            self._stated.setdefault(part.file, set()).add(part.stated)
        self._first_files = {part.id: part.file for part in manifest.earlier}  # a file may have been saved anew since
        self._digests: dict[InputFile, str] = {}
        self._days: dict[tuple[str, str, Statement], list[Staged]] = {}
        self._compared: set[tuple[str, str, str]] = set()
        self._notes: dict[str, Notes] = {}  # by file
        self.outdated: list[Part] = []  # the stored versions that what is stated now takes the place of
        self.contradicted: list[Part] = []

    def read(self, paths: Sequence[Path], named: Collection[Path] | None) -> tuple[list[Staged], list[str]]:
        """Stage all that the paths hold. Also names the files that no reader took."""
        options, scratch = self._options, self._scratch
        found = input_files.expand(paths, scratch, named)
        found = [each for file in found for each in conversion.readable(file, options.encoding, scratch)]
        if options.select:
            found = [mapping.mapped(file, options.select, scratch) for file in found]
        inbox = Inbox(found, options, scratch, self._store, self.options_for)
        with staging.PieceWriter(scratch) as writer:
            for source, reader in READERS.items():
                for parsed in resources.load(reader)(inbox):
                    if isinstance(parsed, ParsedDay):
                        inbox.has_books = True
                        self._add_day(source, parsed)
                    else:
                        self._add_piece(source, parsed, writer)
            pieces = writer.staged()
        days = [day for (*_, stated), group in self._days.items() for day in self._restater.days(group, stated)]
        # Tables of values go first, so that a lone close does not hide a whole bar.
        staged = sorted(days + pieces, key=lambda pair: pair[0].source != "table")
        if refused := [file for file in inbox.files if file.named or (not staged and named is None)]:
            raise InputError(inbox.why_left(refused[0]))
        if not staged and named is None:
            raise InputError(f"There are no rows of market data in {', '.join(map(str, paths))}.")
        return staged, list(map(str, inbox.files))

    def check(self, staged: list[Staged]) -> list[Part]:
        """Hold the staged parts against the store as it is now. Returns the stored ones that are to give way."""
        outdated = {part.id for part in self.outdated}
        stored = [part for part in self._store.parts() if part.id not in outdated]
        held = {part.id for part in stored}
        identity.check_venues(stored, [part for part, _ in staged if part.id not in held])
        symbols = {part.symbol for part, _ in staged}
        located = [(part, self._store.path(part)) for part in stored if part.symbol in symbols]
        self.contradicted = identity.contradicted(located, staged, self._options.replace, self._store.is_intact)
        return self.contradicted

    def notes(self, parts: list[Part]) -> dict[str, Notes]:
        return {part.id: self._notes[part.file] for part in parts}

    def options_for(self, file: InputFile) -> ImportOptions:
        """The options with which to read a file of prices."""
        earlier, *others = self._stated.get(self._digest(file), {Statement()})
        stated = (Statement() if others else earlier).then(
            self._statement
        )  # where its symbols differ, each is restated
        zone = self._restater.venue(stated.venue).timezone if stated.venue else None
        return replace(self._options, timezone=stated.timezone or zone)

    def _symbol(self, source: str, parsed: ParsedDay | Piece, kind: Kind) -> str:
        """The name under which to store what was read."""
        symbol = parsed.symbol
        if self._options.by_venue and kind in ("book", "bars"):
            venue = parsed.in_file.venue or self._statement.venue or facts.vendors_venue(source)
            symbol = identity.with_venue(symbol, venue, parsed.origin)
        return self._spellings.of(symbol, kind)

    def _add_piece(self, source: str, piece: Piece, writer: staging.PieceWriter) -> None:
        if (symbol := self._symbol(source, piece, piece.kind)) != piece.symbol:
            piece = replace(
                piece, symbol=symbol, rows=piece.rows.with_columns(pl.lit(symbol).alias(KEYS[piece.kind][0]))
            )
        part = replace(staging.described(source, piece), file=self._digest(piece.origin))
        staged = self._restater.piece(part, piece.rows, self._statement_of(part))
        if (file := self._first_files.get(staged[0].id, part.file)) != part.file:
            part = replace(part, file=file)
            staged = self._restater.piece(part, piece.rows, self._statement_of(part))
        writer.add(*staged)
        self._notes[part.file] = piece.origin.notes
        if self._progress:
            self._progress(f"{piece.symbol} {piece.interval}", part.rows)

    def _add_day(self, source: str, day: ParsedDay) -> None:
        day = replace(day, symbol=self._symbol(source, day, "book"))
        if day.instrument != "normalised" and source != "lobster":  # spares writing the day twice
            day = replace(day, instrument=self._restater.instrument(day.instrument, self._statement))
        part, path = staging.write_day(source, day, self._scratch, self._progress)
        part = replace(part, file=self._first_files.get(part.id, self._digest(day.origin)))
        self._notes[part.file] = day.origin.notes
        self._days.setdefault((part.file, part.symbol, self._statement_of(part)), []).append((part, path))

    def _statement_of(self, part: Part) -> Statement:
        """Also notes the stored versions that the part takes the place of."""
        lineage = next((key for key in (part.lineage, replace(part, file="").lineage) if key in self._stored), None)
        if lineage is None:
            return applying(part, self._inherited(part).then(self._statement))
        earlier = self._stored[lineage]
        same_day = next((each for each in earlier if each.date == part.date), earlier[-1])
        stated = applying(part, same_day.stated.then(self._statement))
        if not same_day.file and same_day.date == part.date and not stated and same_day.timezone != part.timezone:
            self.outdated.append(same_day)  # 0.2.0 guessed another zone, and its rows would stand beside these
        if lineage not in self._compared:
            self._compared.add(lineage)
            self.outdated += [
                each for each in earlier if applying(each, each.stated.then(self._statement)) != each.stated
            ]
        return stated

    def _inherited(self, part: Part) -> Statement:
        """A new file that does not say its venue takes that of the symbol's other files, with their zone."""
        known = self._venues.get((part.source, part.kind, part.symbol), set())
        is_open = not self._statement.venue and facts.venue(part).source == "guess"
        return next(iter(known)) if is_open and len(known) == 1 else Statement()

    def _digest(self, file: InputFile) -> str:
        """Tell a file by its start and its size, wherever it has been moved."""
        if file not in self._digests:
            size = file.path.stat().st_size if file.path else _HASHED_BYTES
            with file.open() as stream:
                head = file.read(stream, min(size, _HASHED_BYTES))
            size = size if file.path else len(head)
            self._digests[file] = xxhash.xxh3_64_hexdigest(head, seed=size)
        return self._digests[file]
