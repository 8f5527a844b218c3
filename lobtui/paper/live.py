"""Binance's stream as a feed. Its rows are also added to the store, so that they can be traded again."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lobtui.data import intervals, timeseries
from lobtui.data.feeds import Fetch, Record, book_builder, fetch, klines, stream
from lobtui.data.feeds.book_builder import Row
from lobtui.data.feeds.klines import Kline
from lobtui.data.feeds.record import RecordedBooks
from lobtui.data.feeds.recorded_rows import RecordedRows
from lobtui.data.store import RECORDED, Part, Pool, Store, shown
from lobtui.errors import LobtuiError
from lobtui.monitoring.batch import Pushed
from lobtui.monitoring.delays import Delays
from lobtui.paper.stored import IDLE_S, NOTHING, Arrival, in_time_order
from lobtui.results.live import FeedState
from lobtui.text import counted

PIECE_BARS = 500  # in a piece of the store. Those that a kill loses are fetched again
_MOST_MESSAGES = 10_000  # in one batch


class _Message(NamedTuple):
    at_s: float
    symbol: str  # none where the connection ended
    row: Any


class LiveFeed(ABC):
    """A thread reads the socket, so that a slow decision does not delay the time stamps."""

    interval = ""

    def __init__(self, store: Store, job: Record, remark: Callable[[str], None]) -> None:
        self._store, self._job, self._remark = store, job, remark
        self.state: FeedState = "waiting"
        self.delays = Delays()  # of its rows so far, from when it has caught up

    @abstractmethod
    def stored(self) -> Pool:
        """What the store holds of this feed."""

    @abstractmethod
    def catch_up(self) -> None:
        """Store what was missed before the feed is followed, if that can be had."""

    @abstractmethod
    def before_start(self, pool: Pool) -> dict[str, int]:
        """How many of each symbol's first stored rows are no part of the feed."""

    @abstractmethod
    def unsaved(self) -> Callable[[], None]:
        """What stores the rows so far. It may be called in another thread."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def _rows(self, messages: list[_Message]) -> Sequence[Pushed]: ...

    def cut(self) -> Arrival:
        """The rows that mark a gap from now on."""
        return Arrival(self._rows([_Message(0, "", None)]))

    def follow(self, seconds: float | None, stopped: Callable[[], bool]) -> Iterator[Arrival]:
        """Give the rows that have come since the last were taken, for so long or until `stopped`."""
        queue, ending = SimpleQueue[_Message](), threading.Event()

        def put(symbol: str = "", row: object = None) -> None:
            queue.put(_Message(time.perf_counter(), symbol, row))

        with ThreadPoolExecutor(1) as reader:
            job = replace(self._job, seconds=seconds)
            reading = reader.submit(stream.follow, job, put, ending.is_set, self._remark, put, self.interval)
            try:
                while not (reading.done() and queue.empty()):
                    if stopped():
                        ending.set()
                    if messages := _waiting(queue):
                        self.state = "flowing" if messages[-1].symbol else "disconnected"
                    yield Arrival(self._rows(messages), messages[0].at_s) if messages else NOTHING
            finally:
                ending.set()
            reading.result()


def _waiting(queue: SimpleQueue[_Message]) -> list[_Message]:
    try:
        first = queue.get(timeout=IDLE_S)
    except Empty:
        return []
    return [first, *(queue.get() for _ in range(min(queue.qsize(), _MOST_MESSAGES)))]


class LiveBooks(LiveFeed):
    def __init__(self, store: Store, job: Record, remark: Callable[[str], None], start_ns: int) -> None:
        super().__init__(store, job, remark)
        self._locks = [store.hold_recording(symbol) for symbol in job.symbols]
        self._start_ns, self._books = start_ns, RecordedBooks(store, job.levels)
        self._unsaved: list[RecordedRows] = []
        self._last_ns: dict[str, int] = {}  # of the symbols whose last row is no gap

    def stored(self) -> Pool:
        recorded = (part for part in self._store.parts() if part.source == RECORDED)
        own = [part for part in recorded if part.symbol in self._job.symbols and part.last_ts_ns >= self._start_ns]
        return Pool(self._store, shown(own))

    def catch_up(self) -> None:
        """A book that was missed cannot be had. Mark where the gap began, as when a connection ends."""
        self._last_ns = {part.symbol: part.last_ts_ns for part in self.stored().parts}
        self.cut()
        self.unsaved()()
        self.delays = Delays(self.stored().parts)

    def before_start(self, pool: Pool) -> dict[str, int]:
        earlier = (pl.col("ts").cast(pl.Int64) < self._start_ns).sum()
        straddling = [part for part in pool.parts if part.first_ts_ns < self._start_ns]
        return {part.symbol: pool.scan(part).select(earlier).collect().item() for part in straddling}

    def _rows(self, messages: list[_Message]) -> Sequence[Pushed]:
        by_symbol: dict[str, list[Row]] = {}
        for _, symbol, row in messages:
            if symbol:
                by_symbol.setdefault(symbol, []).append(row)
                self._last_ns[symbol] = row.ts_ns
                continue
            # The builders mark a gap where it ends. Orders must go where it begins, just after the last that is known.
            for cut in self._last_ns:
                by_symbol.setdefault(cut, []).append(book_builder.gap(max(self._last_ns.values()) + 1))
            self._last_ns = {}
        batches = [batch for symbol, rows in by_symbol.items() for batch in self._books.numbered(symbol, rows)]
        for batch in batches:
            self.delays.add(batch.symbol, self._books.delays(batch))
        self._unsaved += batches
        return batches

    def unsaved(self) -> Callable[[], None]:
        batches, self._unsaved = self._unsaved, []
        return partial(self._books.append, batches)

    def close(self) -> None:
        self._books.close()
        for lock in self._locks:
            lock.close()


class LiveBars(LiveFeed):
    """Features look far back, so the feed starts with the stored bars, and those that it misses are fetched."""

    def __init__(self, store: Store, job: Record, remark: Callable[[str], None], interval: str, since_ns: int) -> None:
        """A symbol that has no stored bars at this interval gets them from `since_ns` on."""
        super().__init__(store, job, remark)
        self.interval, self._length_ms = interval, intervals.length_ns(interval) // 10**6
        self._unsaved: dict[str, list[Kline]] = {}
        self._last_ms = dict.fromkeys(job.symbols, since_ns // 10**6) | _last_opens_ms(self.stored().parts)

    def stored(self) -> Pool:
        bars = (part for part in self._store.parts() if (part.kind, part.interval) == ("bars", self.interval))
        return Pool(self._store, [part for part in bars if part.symbol in self._job.symbols])

    def catch_up(self) -> None:
        self._fetch()
        self._last_ms |= _last_opens_ms(self.stored().parts)

    def before_start(self, pool: Pool) -> dict[str, int]:
        return {}

    def _fetch(self) -> None:
        if not self._job.snapshot_host:
            return
        for symbol, last_ms in self._last_ms.items():
            day = str(np.datetime64(last_ms, "ms").astype("M8[D]"))
            job = Fetch([symbol], interval=self.interval, start=day, base_url=self._job.api_url)
            if error := fetch.fetch(self._store, job).symbols[0].error:
                raise LobtuiError(error)

    def _rows(self, messages: list[_Message]) -> Sequence[Pushed]:
        frames = []
        for _, symbol, kline in messages:
            if symbol and kline.open_ms > self._last_ms[symbol] + self._length_ms:
                frames += self._missed()
            if symbol and kline.open_ms > self._last_ms[symbol]:
                self._last_ms[symbol] = kline.open_ms
                self._unsaved.setdefault(symbol, []).append(kline)
                frames.append(klines.frame(symbol, self.interval, [kline]))
        return [in_time_order(frames)] if frames else []

    def _missed(self) -> list[pl.DataFrame]:
        self._save(1)
        self._fetch()
        pool, frames = self.stored(), []
        for symbol, last_ms in self._last_ms.items():
            later = [part for part in pool.parts if part.symbol == symbol and part.last_ts_ns > last_ms * 10**6]
            bars = timeseries.bars(replace(pool, parts=later)).filter(pl.col("ts").dt.epoch("ms") > last_ms)
            frames += [bars] if len(bars) else []
        self._last_ms |= _last_opens_ms(pool.parts)
        if frames:
            self._remark(f"{counted(sum(map(len, frames)), 'bar')} came late, by a fetch, and traded as if on time.")
        return frames

    def unsaved(self) -> Callable[[], None]:
        self._save(PIECE_BARS if self._job.snapshot_host else 1)  # here, since a fetch in this thread must count them
        return lambda: None

    def _save(self, least: int) -> None:
        for symbol in [symbol for symbol, own in self._unsaved.items() if len(own) >= least]:
            klines.save(self._store, symbol, self.interval, self._unsaved.pop(symbol))

    def close(self) -> None:
        self._save(1)


def _last_opens_ms(parts: list[Part]) -> dict[str, int]:
    return {part.symbol: part.last_ts_ns // 10**6 for part in sorted(parts, key=lambda part: part.last_ts_ns)}
