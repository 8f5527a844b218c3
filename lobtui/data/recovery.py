"""Checking a whole store, and listing its files again when both copies of the manifest are lost.

An id is a hash of the rows with their zone, instrument and whether they are simulated, so trying each finds those.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import combinations, product
from pathlib import Path
from typing import cast, get_args

import polars as pl

from lobtui import checksums, chunks
from lobtui.data import old_parts, staging
from lobtui.data.columns import BAR_EXTRAS, KEYS, SNAPSHOT_VALUES, level_columns, levels_in
from lobtui.data.local_times import NEW_YORK
from lobtui.data.manifest import Manifest
from lobtui.data.parts import RECOVERED, Kind, Part, Quality
from lobtui.data.quality import QualityCounter
from lobtui.data.readers import READERS
from lobtui.data.row_hashes import ADDED, ROWS_ID, DayHash, PieceHash
from lobtui.data.statement import Instrument
from lobtui.data.store import RECORDED, Pool, Store
from lobtui.errors import DamagedError, InputError
from lobtui.text import counted
from lobtui.venues import profiles

LOST = (
    "Lost with the manifest: the names of the original files, which vendor each book came from, stated facts such as "
    "venues, and what the imports of bars counted. Importing the originals again brings back all but the stated facts. "
    "Data that was replaced may be listed again: look through `lobtui data`."
)
_BLANK = Part("", "", "", "", 0, 0, 0, 0, "UTC", "crypto", False, RECOVERED, Quality())


@dataclass(frozen=True)
class Repair:
    checked: int  # files
    recovered: list[Part]  # from their files, if the manifest was lost
    damaged: list[str]  # a message for each, with its remedy

    def lines(self) -> list[str]:
        """What to tell the user."""
        recovered = [f"Recovered {part.title} ({part.kind})." for part in self.recovered]
        verified = f"Verified {counted(self.checked, 'file')}."
        return [*recovered, *([LOST] if recovered else []), *(self.damaged or [verified])]


def repair(store: Store) -> Repair:
    """Write the manifest again, from what is left of it or else from the files, and verify every part."""
    recovered: list[Part] = []
    damaged: list[str] = []

    def from_files() -> Manifest:
        for path in sorted(store.files(), key=lambda path: path.stat().st_mtime_ns):  # the newest wins a tie
            if part := _described(path):
                recovered.append(part)
            else:
                damaged.append(f"{path} is left out: it is damaged, or in an unknown zone. Import its original again.")
        earlier = _earlier_versions(Pool(store, recovered))
        return Manifest([part for part in recovered if part not in earlier], {}, list(earlier))

    store.mend_manifest(from_files)
    for folder in store.damaged_heads():
        if not (part := _described(folder)):
            raise DamagedError(f"The day recorded in {folder} is damaged. Restore the store from a backup.")
        store.retire(part)
        recovered.append(part)
    pool = Pool(store, store.parts())
    for part in pool.parts:
        try:
            pool.files(part)
        except InputError as error:
            damaged.append(str(error))
    return Repair(len(pool.parts), recovered, damaged)


def _earlier_versions(pool: Pool) -> set[Part]:
    """The pieces that a later one repeats under another statement, whose rows must not stand beside its own."""
    alike: dict[object, list[Part]] = {}
    for part in (part for part in pool.parts if part.interval):
        values = pool.read(part, ["close" if part.kind == "bars" else "value"]).hash_rows().sum()
        alike.setdefault((part.kind, part.symbol, part.interval, values), []).append(part)
    pairs = (pair for group in alike.values() for pair in combinations(group, 2))
    return {old for old, new in pairs if old.first_ts_ns <= new.last_ts_ns and new.first_ts_ns <= old.last_ts_ns}


def _described(path: Path) -> Part | None:
    try:
        if path.is_dir():
            return _recorded(path)
        found = _day(path) if path.parent.name == "book" else _piece(path)
    except old_parts.UNREADABLE:
        return None
    return found and replace(found, id=path.stem, checksum=checksums.of(path))


def _settings(part: Part) -> Iterator[Part]:
    zones = dict.fromkeys([NEW_YORK, "UTC", *profiles.zones().values()])
    for zone, instrument, simulated in product(zones, get_args(Instrument), (False, True)):
        yield replace(part, timezone=zone, instrument=instrument, simulated=simulated)


def _measured_day(batches: Iterator[pl.DataFrame]) -> tuple[Part, DayHash]:
    part, hashed, quality = _BLANK, DayHash(), QualityCounter()
    for rows in batches:
        times = rows["ts"].to_physical()
        if not part.rows:
            extras = tuple(name for name in SNAPSHOT_VALUES if name in rows.columns)
            part = replace(part, symbol=rows["symbol"][0], date=str(rows["date"][0]), first_ts_ns=times[0])
            part = replace(part, levels=levels_in(rows.columns), extras=extras)
        part = replace(part, rows=part.rows + rows.height, last_ts_ns=times[-1])
        hashed.add(rows.drop(ADDED))
        quality.add(rows)
    return replace(part, quality=quality.total()), hashed


def _day(path: Path) -> Part | None:
    part, hashed = _measured_day(old_parts.row_groups(path))
    found = next((each for each in _settings(part) if hashed.id(each) == path.stem[:ROWS_ID]), None)
    if not found or not old_parts.is_intact(replace(found, id=path.stem), path):
        return None
    # The vendor is not in a day's id, and plain snapshots are the source of which least is assumed.
    return replace(found, source="fi2010" if found.instrument == "normalised" else "snapshots")


def _recorded(folder: Path) -> Part | None:
    paths = [path for path, _ in chunks.listed(folder)]
    if not paths or not all(map(chunks.is_intact, paths)):
        return None
    scan = pl.scan_parquet(paths, glob=False, hive_partitioning=False)
    counts = scan.select(pl.col(r"^(ask|bid)_px_\d+$").count()).collect()  # its files have room for more levels
    levels = max((int(column.name.rpartition("_")[2]) for column in counts if column[0]), default=0)
    unused = level_columns(levels_in(scan.collect_schema().names()))[4 * levels :]
    part, _ = _measured_day(iter(scan.drop(unused).collect_batches()))
    return replace(part, id=folder.name, source=RECORDED).cut(part.rows, part.last_ts_ns)


def _piece(path: Path) -> Part | None:
    rows, kind = pl.concat(old_parts.row_groups(path)), cast(Kind, path.parent.name)
    part = replace(_BLANK, kind=kind, rows=rows.height, symbol=kind)
    if kind in ("bars", "series"):
        extras = tuple(name for name in BAR_EXTRAS if name in rows.columns)
        part = replace(part, symbol=rows[KEYS[kind][0]][0], interval=rows["interval"][0], extras=extras)
    hashed = PieceHash(rows)
    tried = (replace(each, source=source) for each in _settings(staging.measured(part, rows)) for source in READERS)
    return next((each for each in tried if hashed.id(each) == path.stem[:ROWS_ID]), None)
