"""Recording Binance's live depth, best quotes and trades into the store."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass

import polars as pl

from lobtui.data.feeds import Record, book_builder, stream
from lobtui.data.feeds.book_builder import Row
from lobtui.data.recording import RecordedDay
from lobtui.data.store import Store

FLUSH_S = 1.0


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
    return recorder.stored


class _Recorder:
    """Gathers rows while another thread writes, so that a slow disk does not delay the time stamps."""

    def __init__(self, store: Store, job: Record, callbacks: RecorderCallbacks, writer: ThreadPoolExecutor) -> None:
        self._store, self._job, self._callbacks, self._writer = store, job, callbacks, writer
        self._waiting: dict[str, list[Row]] = {}
        self._days: dict[str, RecordedDay] = {}
        self._writing: Future[None] = writer.submit(lambda: None)
        self._flushed_s, self.stored = time.monotonic(), 0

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
        for symbol, rows in waiting.items():
            dated = book_builder.frame(rows, self._job.levels).with_columns(date=pl.col("ts").dt.date())
            for (day,), own in dated.partition_by("date", as_dict=True, include_key=False).items():
                if symbol in self._days and self._days[symbol].day != day:
                    self._days.pop(symbol).close()
                if symbol not in self._days:
                    self._days[symbol] = RecordedDay(self._store, symbol, day, self._job.levels)
                before = self._days[symbol].part.rows
                self._days[symbol].append(own)
                self.stored += self._days[symbol].part.rows - before
        self._callbacks.progress(self.stored)

    def close(self) -> None:
        self._flush()
        self._writing.result()
        for day in self._days.values():
            day.close()
