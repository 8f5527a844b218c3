"""A day that is being recorded: rows are only ever added, in small files that are merged as they pile up.

A flush writes one file and a small head, however long the day is. A version of the day is its first so many rows, so
a run can read one while the recording goes on.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import date, timedelta

import numpy as np
import polars as pl
import xxhash

from lobtui.chunks import ChunkWriter
from lobtui.data.columns import Event, level_columns
from lobtui.data.feeds import DEPTHS
from lobtui.data.feeds.book_builder import Row
from lobtui.data.feeds.recorded_rows import RecordedRows, values
from lobtui.data.intervals import DAY_NS
from lobtui.data.parts import LATE_NS
from lobtui.data.quality import QualityCounter
from lobtui.data.store import RECORDED, Part, Quality, Store
from lobtui.errors import InputError


class RecordedDay:
    """One symbol's day as it is being recorded. Its caller holds the symbol's lock.

    One thread may number rows while another appends those that were numbered before.
    """

    def __init__(self, store: Store, symbol: str, day: date, levels: int) -> None:
        self._store, self.day = store, day
        token = xxhash.xxh3_64_hexdigest(f"{symbol} {day}".encode())
        fresh = Part(token, RECORDED, symbol, str(day), levels, 0, 0, 0, "UTC", "crypto", False, "Binance", Quality())
        own = [part for part in store.parts() if (part.kind, part.symbol) == ("book", symbol)]
        self.part = next((part for part in own if part.token == token), fresh)
        self._levels, self.delays = max(self.part.levels, levels), self.part.delays
        self._has_eve = any(part.date == str(day - timedelta(1)) for part in own)  # which may run on into it
        self._room = max(self.part.levels, DEPTHS[-1])  # the levels that all of its files have columns for
        if levels > self._room:
            raise InputError(f"{symbol} {day} has been recorded with room for {self._room} levels. Take no more.")
        self._chunks = ChunkWriter(store.path(self.part), self.part.rows)
        if self._chunks.rows < self.part.rows:
            raise InputError(f"Some rows that were recorded of {symbol} {day} are no longer in the store.")
        self._quality = QualityCounter(self.part.quality)
        self._next_seq, self._earliest_ns = self.part.rows, self.part.last_ts_ns

    def numbered(self, rows: Sequence[Row]) -> RecordedRows:
        """The next rows as they will be stored."""
        if not (self._next_seq or self._has_eve) and rows[0].type == Event.HALT:  # nothing precedes the gap
            rows = rows[1:]
        # The clock may have been set back.
        ts = np.array([max(row.ts_ns, self._earliest_ns) for row in rows], np.int64)
        for row in rows:
            if row.sent_ns:
                self._note_delay(max(row.ts_ns, self._earliest_ns), row.sent_ns)
        self._next_seq += len(rows)
        return RecordedRows(self.part.symbol, self.day, self._next_seq - len(rows), ts, values(rows, self._levels))

    def _note_delay(self, ts_ns: int, sent_ns: int) -> None:
        """A new entry begins where the feed turns late, or is well on time again, so that there are few."""
        delay_ns = max(ts_ns - sent_ns, 0)
        midnight_ns = ts_ns // DAY_NS * DAY_NS
        since_ns, most_ns = self.delays[-1] if self.delays else (midnight_ns, delay_ns)
        if most_ns <= LATE_NS < delay_ns or 2 * delay_ns <= LATE_NS < most_ns:
            self.delays = (*self.delays, (ts_ns, delay_ns))
        elif delay_ns >= most_ns:
            self.delays = (*self.delays[:-1], (since_ns, delay_ns))

    def append(self, batches: Sequence[RecordedRows]) -> None:
        """Store what `numbered` gave."""
        rows = RecordedRows.joined(batches).frame()
        if rows.is_empty():
            return
        part, times = self.part, rows["ts"].to_physical()
        unused = [pl.lit(None, pl.Float64).alias(name) for name in level_columns(self._room)[4 * self._levels :]]
        self._chunks.append(rows.with_columns(unused))
        self._quality.add(rows)
        grown = replace(part, levels=self._levels, delays=self.delays, quality=self._quality.total())
        self.part = replace(grown, first_ts_ns=part.first_ts_ns or times[0]).cut(self._chunks.rows, times[-1])
        self._store.save_head(self.part)
        self._chunks.merge()

    def close(self) -> None:
        if self.part.rows:
            self._store.retire(self.part)
        self._chunks.close()
