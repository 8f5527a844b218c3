"""Writing parts into Parquet files that wait to be added to the store, each named by a hash of its rows."""

import itertools
import json
import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import polars as pl
import xxhash
from polars.io.plugins import register_io_source

from lobtui import checksums
from lobtui.data.columns import BAR_EXTRAS, MAX_LEVELS, SNAPSHOT_VALUES, levels_in
from lobtui.data.input_files import InputFile
from lobtui.data.local_times import numbered
from lobtui.data.parts import UNKNOWN_DELAY
from lobtui.data.quality import QualityCounter
from lobtui.data.readers import ParsedDay, Piece
from lobtui.data.row_hashes import ROWS_ID, DayHash, PieceHash
from lobtui.data.store import Part
from lobtui.data.table import read_ahead
from lobtui.errors import InputError

Progress = Callable[[str, int], None]  # what is being read, and the rows so far
Staged = tuple[Part, Path]
_BATCH_PIECES, _BATCH_ROWS = 64, 500_000  # each piece of a batch holds a file open
_BATCHES_AHEAD = 6


def versioned(part: Part) -> Part:
    """Give a part the id of its rows under what is stated of them. The zone and instrument are in that of the rows."""
    stated = part.stated
    facts = [stated.venue, stated.prices, stated.stamp]
    suffix = xxhash.xxh32_hexdigest(json.dumps([*facts, stated.timezone]).encode()) if any(facts) else ""
    return replace(part, id=part.id[:ROWS_ID] + suffix)


def described(source: str, piece: Piece) -> Part:
    """A piece's part, which has no id yet."""
    adjusted = piece.kind == "bars" and piece.rows["adj_close"].count()
    part = Part(
        id="",
        source=source,
        symbol=piece.symbol,
        date="",
        levels=0,
        rows=piece.rows.height,
        first_ts_ns=0,
        last_ts_ns=0,
        timezone=piece.timezone,
        instrument=piece.instrument,
        simulated=piece.origin.simulated,
        origin=piece.origin.name,
        quality=piece.quality,
        kind=piece.kind,
        interval=piece.interval,
        jumps=piece.jumps,
        extras=tuple(name for name in BAR_EXTRAS if name in piece.rows.columns),
        delays=_delays(piece.origin),
        in_file=replace(piece.in_file, prices="adjusted") if adjusted else piece.in_file,
    )
    return measured(part, piece.rows)


def _delays(file: InputFile) -> tuple[tuple[int, int], ...]:
    return ((0, UNKNOWN_DELAY),) if file.maybe_late else ()


def measured(part: Part, rows: pl.DataFrame) -> Part:
    """A piece's part, with the first and last date and time of these rows."""
    dates = rows["date"] if part.interval else rows["start"].sort() if part.kind == "members" else [""]
    times = rows["ts"].cast(pl.Int64) if part.interval else [0]
    return replace(part, date=str(dates[0]), last_date=str(dates[-1]), first_ts_ns=times[0], last_ts_ns=times[-1])


def identified(part: Part, rows: pl.DataFrame) -> Part:
    """A piece's part, with the id of these rows."""
    return versioned(replace(part, id=PieceHash(rows).id(part)))


class PieceWriter:
    """Writes pieces many at a time, in a thread, while the next are being made."""

    def __init__(self, scratch: Path) -> None:
        self._scratch, self._thread = scratch, ThreadPoolExecutor(1)
        self._waiting: list[tuple[Part, pl.DataFrame]] = []
        self._waiting_rows = 0
        self._batches: list[Future[list[Staged]]] = []

    def __enter__(self) -> "PieceWriter":
        return self

    def __exit__(self, *_: object) -> None:
        self._thread.shutdown(cancel_futures=True)

    def add(self, part: Part, rows: pl.DataFrame) -> None:
        self._waiting.append((part, rows))
        self._waiting_rows += part.rows
        if len(self._waiting) >= _BATCH_PIECES or self._waiting_rows >= _BATCH_ROWS:
            self._flush()

    def staged(self) -> list[Staged]:
        """Wait until all are written."""
        self._flush()
        return [pair for batch in self._batches for pair in batch.result()]

    def _flush(self) -> None:
        if len(self._batches) >= _BATCHES_AHEAD:
            self._batches[-_BATCHES_AHEAD].result()
        if self._waiting:
            self._batches.append(self._thread.submit(write_pieces, self._waiting, self._scratch))
        self._waiting, self._waiting_rows = [], 0


def write_pieces(pieces: Sequence[tuple[Part, pl.DataFrame]], scratch: Path) -> list[Staged]:
    """Write a few pieces that have their ids, in one query."""
    paths = [scratch / f"{secrets.token_hex(6)}.parquet" for _ in pieces]
    pl.collect_all(
        rows.lazy().sink_parquet(path, compression_level=1, lazy=True)
        for (_, rows), path in zip(pieces, paths, strict=True)
    )
    return [(replace(part, checksum=checksums.of(path)), path) for (part, _), path in zip(pieces, paths, strict=True)]


def write_day(source: str, day: ParsedDay, scratch: Path, progress: Progress | None = None) -> Staged:
    return _DayWriter(source, day, progress).write(scratch)


class _DayWriter:
    """Numbers, counts and hashes a day's rows on their way into Parquet."""

    def __init__(self, source: str, day: ParsedDay, progress: Progress | None) -> None:
        self._source, self._day, self._progress = source, day, progress
        self._quality = QualityCounter()
        self._hash = DayHash()
        self._rows = self._last_ts_ns = 0
        self._failure: Exception | None = None

    def write(self, scratch: Path) -> Staged:
        day, path = self._day, scratch / f"{secrets.token_hex(6)}.parquet"
        batches = map(self._complete, read_ahead(day.batches))
        first = next(batches)
        levels, first_ts_ns = levels_in(first.columns), first["ts"].cast(pl.Int64)[0]
        if levels > MAX_LEVELS:
            raise InputError(f"{day.origin} has {levels} levels, and the limit is {MAX_LEVELS}.")
        stream = self._keeping_failure(itertools.chain([first], batches))
        scan = register_io_source(lambda *_: stream, schema=first.schema)
        scan.sink_parquet(path, compression_level=1, statistics=True, row_group_size=65_536)
        if self._failure:
            raise self._failure
        part = Part(
            id="",
            source=self._source,
            symbol=day.symbol,
            date=str(day.date),
            levels=levels,
            rows=self._rows,
            first_ts_ns=first_ts_ns,
            last_ts_ns=self._last_ts_ns,
            timezone=day.timezone,
            instrument=day.instrument,
            simulated=day.origin.simulated,
            origin=day.origin.name,
            quality=self._quality.total(),
            in_file=day.in_file,
            delays=_delays(day.origin),
            extras=tuple(name for name in SNAPSHOT_VALUES if name in first.columns),
        )
        return replace(part, id=self._hash.id(part), checksum=checksums.of(path)), path

    def _keeping_failure(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Pass batches on, and keep a reader's error to raise afterwards, since polars would wrap it in its own."""
        try:
            yield from batches
        except Exception as error:
            self._failure = error

    def _complete(self, batch: pl.DataFrame) -> pl.DataFrame:
        self._quality.add(batch)
        batch = batch.drop("flagged", "reordered", strict=False)
        self._hash.add(batch)
        batch = numbered(batch, self._day.symbol, self._day.date, self._day.timezone, self._rows)
        self._rows += batch.height
        self._last_ts_ns = batch["ts"].cast(pl.Int64)[-1]
        if self._progress:
            self._progress(f"{self._day.symbol} {self._day.date}", self._rows)
        return batch
