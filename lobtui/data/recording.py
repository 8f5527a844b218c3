"""A day that is being recorded: rows are only ever added, in small files that are merged as they pile up.

A flush writes one file and a small head, however long the day is. A version of the day is its first so many rows, so
a run can read one while the recording goes on.
"""

import time
from dataclasses import replace
from datetime import date

import polars as pl
import xxhash

from lobtui import files
from lobtui.data.columns import Event, level_columns
from lobtui.data.feeds import DEPTHS
from lobtui.data.local_times import numbered
from lobtui.data.quality import QualityCounter
from lobtui.data.store import RECORDED, Part, Quality, Store, chunks
from lobtui.errors import InputError

FAN_IN, TIERS = 30, 2  # 30 flushes become one file, and 30 of those another
KEEP_MERGED_S = 120  # a query may still be reading them


class RecordedDay:
    """One symbol's day as it is being recorded. Its caller holds the symbol's lock."""

    def __init__(self, store: Store, symbol: str, day: date, levels: int) -> None:
        self._store, self.day, self._levels = store, day, levels
        token = xxhash.xxh3_64_hexdigest(f"{symbol} {day}".encode())
        fresh = Part(token, RECORDED, symbol, str(day), levels, 0, 0, 0, "UTC", "crypto", False, "Binance", Quality())
        self.part = next((part for part in store.parts() if part.token == token), fresh)
        self._room = max(self.part.levels, DEPTHS[-1])  # the levels that all of its files have columns for
        if levels > self._room:
            raise InputError(f"{symbol} {day} has been recorded with room for {self._room} levels. Take no more.")
        self._folder, self._quality = store.path(self.part), QualityCounter(self.part.quality)
        self._tiers: list[list[tuple[int, int]]] = [[] for _ in range(TIERS + 1)]
        self._merged: list[tuple[float, tuple[int, int]]] = []
        # What a kill left: rows that no head counts, and files that were merged.
        counted = [path for path in self._folder.glob("*-*.parquet") if int(path.stem.split("-")[1]) <= self.part.rows]
        kept = {path for path, _ in chunks(counted, self.part.rows)}
        for path in set(self._folder.glob("*")) - kept:
            path.unlink()

    def append(self, rows: pl.DataFrame) -> None:
        """Store rows that have the columns of a reader's batch."""
        part = self.part
        if not part.rows and rows["type"][0] == Event.HALT:  # nothing precedes the gap
            rows = rows.slice(1)
        if rows.is_empty():
            return
        ns = pl.col("ts").cast(pl.Int64).clip(part.last_ts_ns)  # the clock may have been set back
        rows = rows.with_columns(ns.cast(pl.Datetime("ns")))
        span, times = (part.rows, part.rows + rows.height), rows["ts"].to_physical()
        with files.replacing(self._folder / _name(span)) as draft:
            unused = [pl.lit(None, pl.Float64).alias(name) for name in level_columns(self._room)[4 * self._levels :]]
            stored = numbered(rows, part.symbol, self.day, "UTC", part.rows).with_columns(unused)
            stored.write_parquet(draft, compression_level=1)
        self._quality.add(rows)
        grown = replace(part, levels=max(part.levels, self._levels), quality=self._quality.total())
        self.part = replace(grown, first_ts_ns=part.first_ts_ns or times[0]).cut(span[1], times[-1])
        self._store.save_head(self.part)
        self._tiers[0].append(span)
        for tier in range(TIERS):
            if len(self._tiers[tier]) >= FAN_IN:
                self._merge(tier)
        self._clear(time.monotonic() - KEEP_MERGED_S)

    def _merge(self, tier: int) -> None:
        spans, self._tiers[tier] = self._tiers[tier], []
        whole = spans[0][0], spans[-1][1]
        with files.replacing(self._folder / _name(whole)) as draft:
            rows = pl.scan_parquet([self._folder / _name(span) for span in spans], glob=False, hive_partitioning=False)
            rows.sink_parquet(draft, compression_level=1, row_group_size=65_536)
        self._tiers[tier + 1].append(whole)
        self._merged += [(time.monotonic(), span) for span in spans]

    def _clear(self, before_s: float) -> None:
        while self._merged and self._merged[0][0] <= before_s:
            (self._folder / _name(self._merged.pop(0)[1])).unlink()

    def close(self) -> None:
        if self.part.rows:
            self._store.retire(self.part)
        self._clear(time.monotonic())


def _name(span: tuple[int, int]) -> str:
    return f"{span[0]}-{span[1]}.parquet"
