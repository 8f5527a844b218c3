"""A book that never closes runs on across midnight. It is still stored, sampled and traded a day at a time."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from datetime import date, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
import xxhash

from lobtui import checksums, files
from lobtui.data.quality import GAP_NS
from lobtui.data.store import Part, Pool
from lobtui.dataset import features
from lobtui.dataset.sources.book import clocks
from lobtui.dataset.sources.book.features import BookFeatures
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


def sample_files(made: BookFeatures, pool: Pool, run: list[Part], cache: Path) -> Iterator[Path]:
    """The Arrow files of the samples of a run of days, each made if it is not there.

    A day's file starts with the `time` clock's ticks between its first row and the last of the day before.
    """
    tail = Tail(0, 0.0)
    for index, part in enumerate(run):
        earlier = _last_rows(run[:index], tail.rows)
        history = xxhash.xxh64_hexdigest(repr([[(own.id, rows) for own, rows in earlier], tail.traded]).encode())
        path = made.path(cache, f"{part.id}.after-{history}" if earlier else part.id)
        tail_path, runs_on = path.with_suffix(".json"), index < len(run) - 1
        has_samples = checksums.is_cached(path)
        if not has_samples or (runs_on and not checksums.is_cached(tail_path)):
            scans = [pool.scan(own).tail(rows) for own, rows in earlier] + [pool.scan(part)]
            book = pl.concat((scan.select(made.columns()) for scan in scans), how="vertical_relaxed").collect()
            if not has_samples:
                samples = made.compute(book, part, tail.traded)
                if earlier:
                    samples = samples.filter(pl.col("ts") > run[index - 1].last_ts_ns)
                with checksums.caching(path) as scratch:
                    samples.write_ipc(scratch)
                del samples
            if runs_on:
                with checksums.caching(tail_path) as scratch:
                    files.write_json(scratch, asdict(_tail_of(made, book, part, tail.traded)))
            del book  # or it would be held while the next day is read
        yield path
        tail = Tail(**files.read_json(tail_path)) if runs_on else tail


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


def _tail_of(made: BookFeatures, book: pl.DataFrame, part: Part, traded: float) -> Tail:
    """`traded` is that of the tail which `book` starts with."""
    if book["halted"][-1]:
        return Tail(0, 0.0)
    *earlier, segment = clocks.segments(book, part.closures)
    traded = 0.0 if earlier else traded
    ticks = clocks.ticks(segment, made.study, (-(2**62), part.last_ts_ns), made.tied_rows, traded)[0]
    look_backs = (features.look_back_of(name) for name in made.groups)
    # The first tick of a tail may be lost, and the next only starts the differences.
    kept = max((UNDECLARED_LOOK_BACK if own is None else own for own in look_backs), default=0) + 3
    first = int(ticks[-kept]) if len(ticks) > kept else 0
    if made.study.samples.clock != "volume":
        return Tail(segment.height - first, 0.0)
    sizes = clocks.traded_sizes(segment["type"][:first].to_numpy(), segment["size"][:first].to_numpy())
    return Tail(segment.height - first, float(np.append(traded, sizes).cumsum()[-1]))
