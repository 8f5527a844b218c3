"""From event to decision, with `quickstart`'s features and its LSTM, on 11 minutes of Binance's BTCUSDT stream.

Every row is pushed alone, as a dict or as a frame. An event's time runs until its prediction is made and its orders are
in the simulator. Parsing the messages is not counted. The model is fitted on the same rows, which changes no timing.
"""

import gzip
import json
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import polars as pl

from benchmarks.harness import real_data, scratch
from lobtui import api
from lobtui.data.feeds import book_builder
from lobtui.data.feeds.record import RecordedBooks
from lobtui.data.store import Store
from lobtui.jobs import process
from lobtui.streaming.stream import Stream
from tests.helpers import spawn_inline

SYMBOL, LEVELS = "BTCUSDT", 10
GOAL_MS, GOAL_SPEED = 5, 20
SETTINGS = {"only": "lstm", "train.max_steps": 20}


def record(lab: api.Lab) -> pl.DataFrame:
    """Store the messages as the recorder would have, and give the rows."""
    rows: list[book_builder.Row] = []
    builder = book_builder.BookBuilder(LEVELS, rows.append)
    for path in sorted((real_data() / "streams").glob("*.gz")):
        for line in gzip.decompress(path.read_bytes()).decode().splitlines():
            stamp, _, text = line.partition(" ")
            ts_ns, message = int(stamp.ljust(19, "0")), json.loads(text)
            if "stream" in message:
                builder.take(ts_ns, message["stream"].split("@")[1], message["data"])
            else:
                builder.take_snapshot(ts_ns, message)
    books = RecordedBooks(Store(lab.workspace.store), LEVELS)
    books.append(list(books.numbered(SYMBOL, rows)))
    books.close()
    pool = lab.pool()
    return pl.concat(pool.scan(part).collect() for part in pool.parts)


def play(title: str, stream: Stream, events: Iterable[Any], span_s: float, clock: Callable[[], float]) -> None:
    seconds, decided = [], []
    for event in events:
        started = clock()
        update = stream.push(event, complete=True)
        seconds.append(clock() - started)
        decided.append(bool(update.predicted))
    deciding_ms = np.array(seconds)[decided][1:] * 1e3  # the first loads the compiled simulator
    median_ms, p99_ms = np.percentile(deciding_ms, [50, 99])
    speed = span_s / sum(seconds)
    met = "met" if p99_ms < GOAL_MS and speed >= GOAL_SPEED else "MISSED"
    print(
        f"{title:<28} {len(seconds):,} events, {sum(decided):,} decisions: median {median_ms:.2f} ms, "
        f"p99 {p99_ms:.2f} ms, {speed:.0f}× real time  goals {GOAL_MS} ms and {GOAL_SPEED}×: {met}",
        flush=True,
    )


def measure(lab: api.Lab, rows: pl.DataFrame, run: api.Result, clock: Callable[[], float] = time.perf_counter) -> None:
    span_s, study = (rows["ts"][-1] - rows["ts"][0]).total_seconds(), run.summary["study"]
    lab.stream(run).push(rows.head(5000))  # which compiles
    events = rows.with_columns(pl.col("ts").cast(pl.Int64)).iter_rows(named=True)
    play(f"{study}, dicts", lab.stream(run), events, span_s, clock)
    play(f"{study}, frames", lab.stream(run), rows.iter_slices(1), span_s, clock)
    stream, started = lab.stream(run), clock()
    stream.push(rows)
    print(f"{study + ', all at once':<28} {span_s / (clock() - started):,.0f}× real time")


def main() -> None:
    process.spawn = spawn_inline
    with scratch() as folder:
        lab = api.open(folder)
        rows = record(lab)
        for study in ("quickstart", "market-making"):
            measure(lab, rows, lab.run(study, SETTINGS))
