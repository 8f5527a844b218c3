"""A table that only grows, as Parquet files named FIRST-END-CHECKSUM, which are merged as they pile up."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from lobtui import checksums, files

if TYPE_CHECKING:
    import polars as pl

FAN_IN, TIERS = 30, 2  # 30 appends become one file, and 30 of those another
KEEP_MERGED_S = 120  # a query may still be reading them
ALL_ROWS = 2**63


def listed(folder: Path, rows: int = ALL_ROWS) -> list[tuple[Path, int]]:
    """The fewest files that hold the table's first rows, each with its end. The last may run on past those rows."""
    return _fewest(folder.glob("[0-9]*-[0-9]*.parquet"), rows)


def is_intact(path: Path) -> bool:
    """Whether a chunk matches the checksum in its name. Those of 0.2.0 have none."""
    return all(checksums.of(path) == checksum for checksum in path.stem.split("-")[2:])


def _span(path: Path) -> tuple[int, int]:
    first, end, *_ = path.stem.split("-")
    return int(first), int(end)


def _fewest(paths: Iterable[Path], rows: int) -> list[tuple[Path, int]]:
    longest: dict[int, tuple[int, Path]] = {}
    for path in paths:
        first, end = _span(path)
        longest[first] = max((end, path), longest.get(first, (0, path)))
    found, reached = [], 0
    while reached < rows and reached in longest:
        reached, path = longest.pop(reached)
        found.append((path, reached))
    return found


class ChunkWriter:
    """Appends to a table. Its caller keeps the count of rows somewhere safe, between `append` and `merge`."""

    def __init__(self, folder: Path, rows: int) -> None:
        """Go on after so many rows. What a kill left is cleared: rows beyond those, and files that were merged."""
        self._folder = folder
        self._tiers: list[list[Path]] = [[] for _ in range(TIERS + 1)]
        self._merged: list[tuple[float, Path]] = []
        kept = _fewest((path for path in folder.glob("[0-9]*.parquet") if _span(path)[1] <= rows), rows)
        self.rows = kept[-1][1] if kept else 0
        for path in set(folder.glob("*")) - {path for path, _ in kept}:
            path.unlink()

    def append(self, rows: "pl.DataFrame") -> None:
        end = self.rows + rows.height
        self._tiers[0].append(self._write(self.rows, end, lambda draft: rows.write_parquet(draft, compression_level=1)))
        self.rows = end

    def merge(self) -> None:
        for tier in range(TIERS):
            if len(self._tiers[tier]) >= FAN_IN:
                self._merge(tier)
        self._clear(time.monotonic() - KEEP_MERGED_S)

    def close(self) -> None:
        self._clear(time.monotonic())

    def _merge(self, tier: int) -> None:
        import polars as pl

        paths, self._tiers[tier] = self._tiers[tier], []
        if not all(map(is_intact, paths)):  # a merge would give the damage a good checksum
            self._tiers = [[] for _ in self._tiers]
            return
        rows = pl.scan_parquet(paths, glob=False, hive_partitioning=False)
        write = partial(rows.sink_parquet, compression_level=1, row_group_size=65_536)
        self._tiers[tier + 1].append(self._write(_span(paths[0])[0], _span(paths[-1])[1], write))
        self._merged += [(time.monotonic(), path) for path in paths]

    def _clear(self, before_s: float) -> None:
        while self._merged and self._merged[0][0] <= before_s:
            self._merged.pop(0)[1].unlink()

    def _write(self, first: int, end: int, write: Callable[[Path], object]) -> Path:
        unnamed = self._folder / "newest"  # which no reader lists
        with files.replacing(unnamed) as draft:
            write(draft)
            checksum = checksums.of(draft)
        return unnamed.replace(self._folder / f"{first}-{end}-{checksum}.parquet")
