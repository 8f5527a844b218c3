"""`lobtui paper` against the backtest: on a real day with a kill, and on a real stream over loopback with a cut."""

import gzip
import json
import math
import os
import resource
import signal
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from benchmarks.harness import real_data, real_days, scratch
from lobtui import api
from lobtui.data import catalog
from lobtui.data.feeds.book_builder import BookBuilder, Row
from lobtui.data.feeds.record import RecordedBooks
from lobtui.jobs import process, runs
from tests.data import servers

SPEED = 20  # at which the stream is played
REAL_TIME_S = 40
KEYS = ["symbol", "date", "seq", "ts"]
SMALL = {"train.max_steps": 50}


def agreement(paper: api.Result, run: api.Result, live: bool = False) -> str:
    """A live run cannot know which decision is the last, so its fills are compared up to there."""
    model = paper.verdict["model"]
    scored = run.predictions().filter(model=model, split="test")
    both = scored.join(paper.predictions(), KEYS)
    before_end = pl.col("ts") < scored["ts"].max() if live else pl.lit(True)
    ours, theirs = (own.trades().filter(before_end, strategy=model).drop("run") for own in (paper, run))
    return (
        f"{len(both):,} of {len(scored):,} scores within {(both['score'] - both['score_right']).abs().max():.1e}; "
        f"{len(ours):,} fills, {'the same' if ours.equals(theirs) else f'NOT the same as its {len(theirs):,}'}"
    )


def killed_on_a_real_day(folder: Path, study: str) -> None:
    lab, workers, start = api.open(folder), [], subprocess.Popen
    run = lab.run(study, SMALL, data=real_days()["AMZN"])
    subprocess.Popen = lambda *args, **options: workers.append(start(*args, **options)) or workers[-1]
    paper = lab.paper(run, speed=1000, wait=False)
    subprocess.Popen = start
    while not paper.run.table_files("fills") and paper.status != "failed":
        time.sleep(0.1)
    os.kill(workers[0].pid, signal.SIGKILL)
    assert process.follow(paper.run).status == "crashed"
    runs.resume(lab.workspace, paper.run)
    print(f"{study} on AMZN, killed and resumed: {agreement(paper.wait(), run)}", flush=True)


class Playback:
    """The real stream, and a REST snapshot of its book as far as it has been played."""

    def __init__(self) -> None:
        paths = sorted((real_data() / "streams").iterdir())
        lines = (
            line.split(" ", 1) for path in paths for line in gzip.decompress(path.read_bytes()).decode().splitlines()
        )
        self.messages = [(int(ts_ns), text, json.loads(text)) for ts_ns, text in lines]
        self._first = next(own for _, _, own in self.messages if "stream" not in own)
        self._id, self._sides = (
            self._first["lastUpdateId"],
            {side: dict(self._first[side]) for side in ("asks", "bids")},
        )
        self.seconds, self.played = (self.messages[-1][0] - self.messages[0][0]) / 1e9, 0
        self.faults, self.asked, self.agents = {}, [], set()  # as `servers.web` takes them

    def rows(self) -> list[Row]:
        found: list[Row] = []
        builder = BookBuilder(20, found.append)
        for ts_ns, _, own in self.messages:
            if "stream" in own:
                builder.take(ts_ns, own["stream"].split("@")[1], own["data"])
            else:
                builder.take_snapshot(ts_ns, own)
        return found

    def play(self, first: float, last: float, speed: float = SPEED) -> Iterator[str]:
        """The messages between these shares of the stream. Those that are passed over still change the book."""
        first, last, began_s = int(first * len(self.messages)), int(last * len(self.messages)), time.monotonic()
        for number in range(self.played, last):
            ts_ns, text, own = self.messages[number]
            if number >= first and "stream" in own:
                time.sleep(max(began_s + (ts_ns - self.messages[first][0]) / 1e9 / speed - time.monotonic(), 0))
                yield text
            if "@depth" in own.get("stream", "") and own["data"]["u"] > self._id:
                self._sides = {side: self._sides[side] | dict(own["data"][side[0]]) for side in self._sides}
                self._id = own["data"]["u"]
            self.played = number + 1

    def answer(self, target: str) -> tuple[int, bytes]:
        update_id, sides = self._id, self._sides
        levels = {side: [level for level in own.items() if float(level[1])] for side, own in sides.items()}
        return 200, json.dumps(levels | {"lastUpdateId": update_id}).encode()


def worker_seconds() -> float:
    time.sleep(1)  # a worker is counted once it has been waited for
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def trained_on(playback: Playback, lab: api.Lab, study: str) -> api.Result:
    books = RecordedBooks(catalog.own_store(lab.workspace), 20)
    books.append(list(books.numbered("BTCUSDT", playback.rows())))
    books.close()
    return lab.run(study, SMALL | {"split.test_start": "2024-08-09T00:02:00"})


@contextmanager
def serving(playback: Playback, *connections: Iterator[str]) -> Iterator[None]:
    with servers.web(playback) as api_url, servers.stream(*connections) as (url, _):
        os.environ |= {"LOBTUI_STREAM_URL": url, "LOBTUI_BINANCE_URL": api_url, "no_proxy": "127.0.0.1"}
        yield


def latency_of(paper: api.Result) -> str:
    latency = paper.summary["findings"]["latency"]
    return f"from event to decision: median {latency['median_ms']:.1f} ms, p99 {latency['p99_ms']:.1f} ms"


def in_real_time(folder: Path, study: str) -> None:
    lab, playback = api.open(folder), Playback()
    run = trained_on(playback, lab, study)
    with serving(playback, playback.play(0, 1, speed=1)):
        paper = lab.paper(run, live=True, seconds=REAL_TIME_S)
    print(f"{study}, live in real time, {paper.summary['paper']['rows']:,} rows: {latency_of(paper)}", flush=True)


def live_on_a_real_stream(folder: Path, study: str) -> None:
    lab, playback = api.open(folder), Playback()
    run = trained_on(playback, lab, study)
    with serving(playback, playback.play(0, 0.5), playback.play(0.51, 1)):
        before_s = worker_seconds()
        paper = lab.paper(run, live=True, seconds=playback.seconds / SPEED + 5)
        used_s = worker_seconds() - before_s
    rows = paper.summary["paper"]["rows"]
    print(f"{study}, live at {SPEED}× with a cut: {playback.played:,} of {len(playback.messages):,} messages played")
    print(f"  {rows:,} rows, and {used_s:.1f} s of processor for {playback.seconds:.0f} s of market")
    print(f"  {latency_of(paper)}")
    print(f"  {agreement(paper, lab.confirm(paper), live=True)}", flush=True)
    began_s = time.perf_counter()
    lab.holdout("2025-01-01")  # which leaves out what was just recorded
    stored = lab.paper(run, speed=math.inf)
    speed = playback.seconds / (time.perf_counter() - began_s)
    print(f"  as it was stored, with its own times: {speed:.0f}× real time; {agreement(stored, run)}", flush=True)


def main() -> None:
    for study in ("quickstart", "market-making"):
        with scratch() as folder:
            killed_on_a_real_day(folder / "day", study)
            in_real_time(folder / "real time", study)
            live_on_a_real_stream(folder / "stream", study)
