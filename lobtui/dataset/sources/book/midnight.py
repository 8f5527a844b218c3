"""A book that never closes runs on across midnight. It is still stored, sampled and traded a day at a time."""

from dataclasses import dataclass
from datetime import date, timedelta
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np
import polars as pl
import xxhash

from lobtui.data.quality import GAP_NS
from lobtui.data.store import Part, Pool
from lobtui.dataset import features
from lobtui.dataset.sources.book import clocks
from lobtui.dataset.sources.book.features import BookFeatures, Ticks
from lobtui.study.groups import BOOK_GROUPS
from lobtui.study.schema import Study

UNDECLARED_LOOK_BACK = 1000  # samples, for a plugin's group that does not say


def never_closes(study: Study, instrument: str) -> bool:
    """A study that leaves out some hours of each day gives it a close."""
    return instrument == "crypto" and not study.data.hours and not study.samples.trim_minutes


def following(study: Study, parts: list[Part]) -> dict[str, Part]:
    """By the id of each day that runs on, the day that it runs into."""
    days, found = {(part.symbol, part.date): part for part in parts if never_closes(study, part.instrument)}, {}
    for part in days.values():
        later = days.get((part.symbol, str(date.fromisoformat(part.date) + timedelta(1))))
        if later and 0 < later.first_ts_ns - part.last_ts_ns <= GAP_NS and _form(later) == _form(part):
            found[part.id] = later
    return found


def _form(part: Part) -> object:
    return part.levels, part.extras, part.simulated


@dataclass(frozen=True)
class Tail:
    """The end of a book, as far as the next day's features look back."""

    rows: int
    traded: float  # in its stretch before these rows, which the volume clock counts on from


@dataclass(frozen=True)
class Day:
    """A day, and the tail of the days before that is put in front of it.

    Its samples start with the `time` clock's ticks between its first row and the last of the day before.
    """

    part: Part
    earlier: list[tuple[Part, int]]  # the days that hold the tail, and how many of its rows each holds
    traded: float  # before the tail

    @classmethod
    def of(cls, run: list[Part], place: int, tail: Tail) -> Self:
        return cls(run[place], _last_rows(run[:place], tail.rows), tail.traded)

    @cached_property
    def name(self) -> str:
        """Of its rows, in the cache. An id leaves out the closures, which an edited venue's calendar changes."""
        context = repr([[(own.id, rows) for own, rows in self.earlier], self.traded, self.part.closures])
        return f"{self.part.id}.{xxhash.xxh64_hexdigest(context.encode())}"

    def read(self, pool: Pool, columns: list[str]) -> pl.DataFrame:
        scans = [pool.scan(own).tail(rows) for own, rows in self.earlier] + [pool.scan(self.part)]
        return pl.concat((scan.select(columns) for scan in scans), how="vertical_relaxed").collect()

    def own_samples(self, segments: list[Ticks]) -> slice:
        """Of the samples of what `read` gave, those that are not the day before's."""
        if not self.earlier:
            return slice(None)
        return slice(sum(int(np.sum(own.times[1:] <= self.earlier[-1][0].last_ts_ns)) for own in segments), None)


def runs(parts: list[Part], later: dict[str, Part]) -> list[list[Part]]:
    """The parts in their order, as groups of days that run into each other."""
    found = [parts[:1]]
    for before, part in pairwise(parts):
        if later.get(before.id) is not part:
            found.append([])
        found[-1].append(part)
    return found


def _last_rows(days: list[Part], rows: int) -> list[tuple[Part, int]]:
    """The days that hold the last so many rows, and how many each holds."""
    found: list[tuple[Part, int]] = []
    for part in reversed(days):
        if rows <= 0:
            break
        found.insert(0, (part, min(rows, part.rows)))
        rows -= part.rows
    return found


def look_back(made: BookFeatures) -> int:
    """The samples that a tail holds. It suits every bundled group, so that no group's values depend on the others."""
    declared = (features.look_back_of(name) for name in {*BOOK_GROUPS, *made.groups})
    # The first tick of a tail may be lost, and the next only starts the differences.
    return max(UNDECLARED_LOOK_BACK if own is None else own for own in declared) + 3


def tail_of(made: BookFeatures, book: pl.DataFrame, day: Day, kept: int) -> Tail:
    """The end of what `day.read` gave, as far back as so many samples."""
    if book["halted"][-1]:
        return Tail(0, 0.0)
    *earlier, segment = clocks.segments(book, day.part.closures)
    traded = 0.0 if earlier else day.traded
    ticks = clocks.ticks(segment, made.study, (-(2**62), day.part.last_ts_ns), made.tied_rows, traded)[0]
    first = int(ticks[-kept]) if len(ticks) > kept else 0
    if made.study.samples.clock != "volume":
        return Tail(segment.height - first, 0.0)
    sizes = clocks.traded_sizes(segment["type"][:first].to_numpy(), segment["size"][:first].to_numpy())
    return Tail(segment.height - first, float(np.append(traded, sizes).cumsum()[-1]))
