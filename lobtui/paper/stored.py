"""Stored rows as a feed: every symbol's in one order of time, a block at a time, and at any speed."""

import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
import polars as pl

from lobtui.chunks import ALL_ROWS
from lobtui.data import intervals
from lobtui.data.quality import GAP_NS
from lobtui.data.store import Pool
from lobtui.dataset import selection
from lobtui.dataset.sources.bars import history
from lobtui.dataset.sources.base import Spans
from lobtui.monitoring.batch import Pushed
from lobtui.study.schema import Study

BLOCK_ROWS = 50_000  # of all symbols together
IDLE_S = 0.1  # the longest that a feed stays silent, so that its reader can look up
_LEAST_BLOCK_ROWS = 2000


class Arrival(NamedTuple):
    batches: Sequence[Pushed]  # there may be none, but none is empty
    at_s: float | None = None  # by `perf_counter`, when the first came, if they came in their own time


NOTHING = Arrival(())


def known_ns(rows: pl.DataFrame) -> pl.Series:
    """When each row is known. A bar is at its close."""
    return rows["known_ts" if "known_ts" in rows.columns else "ts"].to_physical()


class StoredRows:
    """The rows that a study samples from a pool, as its backtest would read them."""

    def __init__(self, pool: Pool, study: Study, skipped: Mapping[str, int] | None = None) -> None:
        """`skipped` counts each symbol's first rows that are no part of the feed."""
        self._own = own = selection.sampled(pool, study.data)
        self._skipped, self._bars = skipped or {}, dict[str, pl.DataFrame]()
        self.interval = selection.interval(own, study.data)
        if self.interval:
            bars = history.load(pool, own, study.data, study.is_panel).stored
            self._bars = {str(key[0]): rows for key, rows in bars.partition_by("symbol", as_dict=True).items()}
        self.symbols = sorted(self._bars or {part.symbol for part in own.parts})

    def __len__(self) -> int:
        return sum(map(len, self._bars.values())) or sum(part.rows for part in self._own.parts)

    def read(self, first: Mapping[str, int], end: Mapping[str, int] | None = None) -> Iterator[pl.DataFrame]:
        """Each symbol's rows from its `first`, and up to its `end` if that is given. No timestamp is cut in two."""
        readers = {
            symbol: _whole_times(
                self._blocks(symbol, first.get(symbol, 0), ALL_ROWS if end is None else end.get(symbol, 0))
            )
            for symbol in self.symbols
        }
        held: dict[str, pl.DataFrame] = {}
        while True:
            for symbol, reader in readers.items():
                if symbol not in held and (block := next(reader, None)) is not None:
                    held[symbol] = block
            if not held:
                return
            until_ns, due = min(known_ns(block)[-1] for block in held.values()), []
            for symbol in sorted(held):
                block = held.pop(symbol)
                count = known_ns(block).search_sorted(until_ns, "right")
                due += [block[:count]] if count else []
                if count < len(block):
                    held[symbol] = block[count:]
            yield in_time_order(due)

    def _blocks(self, symbol: str, first: int, end: int) -> Iterator[pl.DataFrame]:
        skipped, size = self._skipped.get(symbol, 0), max(BLOCK_ROWS // len(self.symbols), _LEAST_BLOCK_ROWS)
        first, end = first + skipped, end + skipped
        if self.interval:
            yield from self._bars[symbol][first : min(end, len(self._bars[symbol]))].iter_slices(size)
            return
        for part in (part for part in self._own.parts if part.symbol == symbol):
            for start in range(max(first, 0), min(end, part.rows), size):
                # Scanned anew each time, since the files of a day that is being recorded are merged meanwhile.
                yield self._own.scan(part).slice(start, min(size, end - start)).collect()
            first, end = first - part.rows, end - part.rows

    def spans(self, start_ns: int) -> Spans:
        """The times from a start on, as the ledger of looks takes them."""
        found = {}
        for part in self._own.parts:
            first_ns, last_ns = part.first_ts_ns, part.last_ts_ns
            if self.interval:
                bars = self._bars.get(part.symbol)
                first_ns, last_ns = (0, -1) if bars is None else known_ns(bars)[[0, -1]]
            if last_ns >= start_ns:
                key = part.token if part.simulated else f"{part.symbol} {'' if self.interval else part.date}"
                found[key] = [max(first_ns, start_ns), last_ns]
        return found

    @property
    def longest_wait_ns(self) -> int:
        """Nobody wants to watch a market that is shut."""
        return intervals.length_ns(self.interval) if self.interval else GAP_NS


def _whole_times(blocks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Move the rows of each block's last timestamp to the next block, which may have more."""
    rest = None
    for block in blocks:
        if rest is not None and rest["date"][0] == block["date"][0]:
            block = pl.concat([rest, block])
        elif rest is not None:
            yield rest
        whole = known_ns(block).search_sorted(known_ns(block)[-1], "left")
        if whole:
            yield block[:whole]
        rest = block[whole:]
    if rest is not None:
        yield rest


def in_time_order(frames: list[pl.DataFrame]) -> pl.DataFrame:
    """Join frames that are each in order of time."""
    if len(frames) == 1:
        return frames[0]
    rows = pl.concat(frames, how="diagonal_relaxed")
    return rows.sort(known_ns(rows).name, maintain_order=True)


def paced(blocks: Iterable[pl.DataFrame], speed: float, start_ns: int, longest_wait_ns: int) -> Iterator[Arrival]:
    """Give each row when its time has come, at so many times real time. Rows before `start_ns` come at once."""
    last_ns, due_s = None, None
    for block in blocks:
        times = known_ns(block).to_numpy()
        if early := int(times.searchsorted(start_ns)):
            yield Arrival([block[:early]])
            block, times = block[early:], times[early:]
        if not len(block):
            continue
        waits = np.diff(times, prepend=last_ns or times[0]).clip(0, longest_wait_ns)
        due = (due_s or time.perf_counter()) + waits.cumsum() / 1e9 / speed
        last_ns, due_s, given = times[-1], due[-1], 0
        while given < len(block):
            now_s = time.perf_counter()
            if (count := int(due.searchsorted(now_s, "right"))) > given:
                yield Arrival([block[given:count]], float(due[given]))
                given = count
            else:
                time.sleep(min(due[given] - now_s, IDLE_S))
                yield NOTHING
