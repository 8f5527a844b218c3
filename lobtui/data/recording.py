"""A day that is being recorded: rows are only ever added, in small files that are merged as they pile up.

A flush writes one file and a small head, however long the day is. A version of the day is its first so many rows, so
a run can read one while the recording goes on.
"""

from dataclasses import replace
from datetime import date, timedelta

import polars as pl
import xxhash

from lobtui.chunks import ChunkWriter
from lobtui.data.columns import Event, level_columns
from lobtui.data.feeds import DEPTHS
from lobtui.data.local_times import numbered
from lobtui.data.quality import QualityCounter
from lobtui.data.store import RECORDED, Part, Quality, Store
from lobtui.errors import InputError


class RecordedDay:
    """One symbol's day as it is being recorded. Its caller holds the symbol's lock.

    One thread may number rows while another appends those that were numbered before.
    """

    def __init__(self, store: Store, symbol: str, day: date, levels: int) -> None:
        self._store, self.day, self._levels = store, day, levels
        token = xxhash.xxh3_64_hexdigest(f"{symbol} {day}".encode())
        fresh = Part(token, RECORDED, symbol, str(day), levels, 0, 0, 0, "UTC", "crypto", False, "Binance", Quality())
        own = [part for part in store.parts() if (part.kind, part.symbol) == ("book", symbol)]
        self.part = next((part for part in own if part.token == token), fresh)
        self._has_eve = any(part.date == str(day - timedelta(1)) for part in own)  # which may run on into it
        self._room = max(self.part.levels, DEPTHS[-1])  # the levels that all of its files have columns for
        if levels > self._room:
            raise InputError(f"{symbol} {day} has been recorded with room for {self._room} levels. Take no more.")
        self._chunks = ChunkWriter(store.path(self.part), self.part.rows)
        if self._chunks.rows < self.part.rows:
            raise InputError(f"Some rows that were recorded of {symbol} {day} are no longer in the store.")
        self._quality = QualityCounter(self.part.quality)
        self._next_seq, self._earliest_ns = self.part.rows, self.part.last_ts_ns

    def numbered(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The next rows as they will be stored, from rows that have the columns of a reader's batch."""
        if not (self._next_seq or self._has_eve) and rows["type"][0] == Event.HALT:  # nothing precedes the gap
            rows = rows.slice(1)
        times = rows["ts"].to_physical()
        if len(times) and times[0] < self._earliest_ns:  # the clock was set back
            rows = rows.with_columns(times.clip(self._earliest_ns).cast(pl.Datetime("ns")))
        self._next_seq += rows.height
        return numbered(rows, self.part.symbol, self.day, "UTC", self._next_seq - rows.height)

    def append(self, rows: pl.DataFrame) -> None:
        """Store the rows that `numbered` gave."""
        if rows.is_empty():
            return
        part, times = self.part, rows["ts"].to_physical()
        unused = [pl.lit(None, pl.Float64).alias(name) for name in level_columns(self._room)[4 * self._levels :]]
        self._chunks.append(rows.with_columns(unused))
        self._quality.add(rows)
        grown = replace(part, levels=max(part.levels, self._levels), quality=self._quality.total())
        self.part = replace(grown, first_ts_ns=part.first_ts_ns or times[0]).cut(self._chunks.rows, times[-1])
        self._store.save_head(self.part)
        self._chunks.merge()

    def close(self) -> None:
        if self.part.rows:
            self._store.retire(self.part)
        self._chunks.close()
