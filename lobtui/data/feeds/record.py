"""Recording Binance's live depth, best quotes and trades into the store."""

import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

from lobtui.data.feeds import Record, stream
from lobtui.data.feeds.book_builder import Row
from lobtui.data.feeds.recorded_rows import RecordedRows
from lobtui.data.intervals import DAY_NS
from lobtui.data.recording import RecordedDay
from lobtui.data.store import Store

FLUSH_S = 1.0
_EPOCH = date(1970, 1, 1)


@dataclass
class RecorderCallbacks:
    stopped: Callable[[], bool]
    progress: Callable[[int], None] = lambda rows: None
    remark: Callable[[str], None] = lambda text: None


def record(store: Store, job: Record, callbacks: RecorderCallbacks) -> int:
    """Record for the job's time, or until stopped. Returns the rows that were stored."""
    with ExitStack() as stack:
        for symbol in job.symbols:
            stack.enter_context(store.hold_recording(symbol))
        recorder = _Recorder(store, job, callbacks, stack.enter_context(ThreadPoolExecutor(1)))
        try:
            stream.follow(job, recorder.take, recorder.tick, callbacks.remark)
        finally:
            recorder.close()
    return recorder.books.stored


class RecordedBooks:
    """Some symbols' days as they are recorded. One thread may number rows while another appends earlier ones."""

    def __init__(self, store: Store, levels: int) -> None:
        self._store, self._levels, self.stored = store, levels, 0
        self._days: dict[tuple[str, date], RecordedDay] = {}

    def numbered(self, symbol: str, rows: list[Row]) -> Iterator[RecordedRows]:
        """A symbol's next rows as they will be stored, a day at a time."""
        for number, own in groupby(rows, lambda row: row.ts_ns // DAY_NS):
            key = symbol, _EPOCH + timedelta(number)
            if key not in self._days:
                self._days[key] = RecordedDay(self._store, *key, self._levels)
            if batch := self._days[key].numbered(list(own)):
                yield batch

    def delays(self, rows: RecordedRows) -> tuple[tuple[int, int], ...]:
        """The `Part.delays` of these rows' day, with all that has been numbered."""
        return self._days[rows.symbol, rows.day].delays

    def append(self, batches: list[RecordedRows]) -> None:
        """Store what `numbered` gave, and close the days that have ended."""
        by_day: dict[tuple[str, date], list[RecordedRows]] = {}
        for batch in batches:
            by_day.setdefault((batch.symbol, batch.day), []).append(batch)
        for (symbol, day), own in by_day.items():
            for ended in [key for key in list(self._days) if key[0] == symbol and key[1] < day]:
                self._days.pop(ended).close()
            self._days[symbol, day].append(own)
            self.stored += sum(map(len, own))

    def close(self) -> None:
        while self._days:
            self._days.popitem()[1].close()


class _Recorder:
    """Gathers rows while another thread writes, so that a slow disk does not delay the time stamps."""

    def __init__(self, store: Store, job: Record, callbacks: RecorderCallbacks, writer: ThreadPoolExecutor) -> None:
        self.books, self._callbacks, self._writer = RecordedBooks(store, job.levels), callbacks, writer
        self._waiting: dict[str, list[Row]] = {}
        self._writing: Future[None] = writer.submit(lambda: None)
        self._flushed_s = time.monotonic()

    def take(self, symbol: str, row: Row) -> None:
        self._waiting.setdefault(symbol, []).append(row)

    def tick(self) -> bool:
        """Flush if it is time. Returns whether the recording has been stopped."""
        if time.monotonic() - self._flushed_s < FLUSH_S or not self._writing.done():
            return False
        self._flush()
        return self._callbacks.stopped()

    def _flush(self) -> None:
        self._writing.result()
        self._writing = self._writer.submit(self._write, self._waiting)
        self._waiting, self._flushed_s = {}, time.monotonic()

    def _write(self, waiting: dict[str, list[Row]]) -> None:
        self.books.append([own for symbol, rows in waiting.items() for own in self.books.numbered(symbol, rows)])
        self._callbacks.progress(self.books.stored)

    def close(self) -> None:
        self._flush()
        self._writing.result()
        self.books.close()
