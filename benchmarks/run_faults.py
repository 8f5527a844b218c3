"""Runs, sweeps and paper runs that are killed at random moments, or whose workspace fills up or turns read-only.

After each fault the session must open and nothing that was finished may change. Resumed, it must end exactly as an
unbroken one does; a live one, which follows a stream on loopback, as the backtest of what it recorded. $LOBTUI_FAULTS
chooses kinds and counts, as in "paper,live 3 2". To fill a disk, name a folder on a small file system of its own in
$LOBTUI_SMALL_DISK. Root can write to read-only files, so as root run this under
`setpriv --bounding-set -dac_override`.
"""

import io
import json
import os
import random
import shutil
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl
import psutil
from rich.console import Console

from benchmarks.harness import scratch
from lobtui import api
from lobtui.charts.style import ChartStyle
from lobtui.charts.transcript import transcript
from lobtui.data.simulate import Market, write_days
from lobtui.events import log
from lobtui.events.fold import LIVE
from lobtui.events.types import Tried
from lobtui.jobs import process, runs
from lobtui.paper.tables import NAMES as PAPER_TABLES
from lobtui.sessions.folders import Run
from tests.data import servers
from tests.paper.test_live import record

KILLS, DISK_FAULTS = 25, 4  # of each kind of job
LIVE_SECONDS = 8
_LONG = {"features.window": 20, "models.lstm.dropout": 0.1, "train.patience": 10_000, "train.max_epochs": 10_000}
_LONG |= {"train.validate_every": 100, "only": "lstm,logistic"}
JOBS = {
    "run": _LONG | {"train.max_steps": 5000, "split.kind": "rolling", "split.folds": 2},
    "sweep": _LONG | {"train.max_steps": 800, "sweep.trials": 12, "sweep.round": 6},
}
JOBS["sweep"]["sweep.train.rate"] = "{low = 1e-5, high = 0.1, log = true}"
QUOTING = {"only": "logistic", "features.window": 3, "backtest.strategy": "long_short", "backtest.execution": "passive"}
Fault = Callable[[Path], Any]
chance = random.Random(0)


class Exchange:
    """A simulated book that wanders by a tick: its changes and trades as a stream, and its snapshot."""

    def __init__(self) -> None:
        self._book, self._random = json.loads(servers.depth(1))["data"], random.Random(1)
        self.faults, self.asked, self.agents = {}, [], set()  # as `servers.web` takes them

    def answer(self, target: str) -> tuple[int, bytes]:
        return 200, json.dumps(self._book).encode()

    def play(self) -> Iterator[str]:
        while True:
            before, step = self._book, 0.01 * self._random.choice([-1, 0, 1])
            number, bid = before["lastUpdateId"] + 1, float(before["bids"][0][0]) + step
            self._book = book = json.loads(servers.depth(number, bid))["data"]
            sides = {
                side[0]: [*({price: "0" for price, _ in before[side]} | dict(book[side])).items()]
                for side in ("asks", "bids")
            }
            yield json.dumps({"stream": "btcusdt@depth@100ms", "data": sides | {"U": number, "u": number}})
            seller_took = self._random.random() < 0.5
            price = book["bids" if seller_took else "asks"][0][0]
            trade = {"t": number, "T": time.time_ns() // 10**6, "p": price, "q": "200", "m": seller_took}
            yield json.dumps({"stream": "btcusdt@trade", "data": trade})
            time.sleep(0.02)


def result(run: Run) -> object:
    found = run.result().summary()
    if "paper" in found:
        tables = [pl.read_parquet(run.table(name)).drop("run").rows() for name in PAPER_TABLES]
        return found["paper"], repr(tables)
    scores = {name: (model["validation"], model["test"]) for name, model in found["models"].items()}
    trials = [(trial["values"], trial["status"], trial["score"]) for trial in found.get("sweep", {}).get("trials", ())]
    return scores, found["backtests"], trials


def check_live(lab: api.Lab, run: Run) -> None:
    """Only a backtest knows which decision is the last, so fills are compared up to there."""
    paper = api.Result(run)
    backtest = lab.confirm(paper)
    ours, theirs = paper.predictions(), backtest.predictions().filter(split="test")
    both = theirs.join(ours, ["symbol", "date", "seq"])
    assert ours["seq"].is_unique().all() and len(both) == len(theirs) > 0, "predictions were lost or repeated"
    assert (both["score"] - both["score_right"]).abs().max() < 1e-5, "it scored differently"
    before_end = pl.col("ts") < theirs["ts"].max()
    fills = [own.trades().filter(before_end, strategy="logistic").drop("run") for own in (paper, backtest)]
    assert len(fills[0]) and fills[0].equals(fills[1]), "it traded differently"
    recorded = lab.sql("SELECT count(*) FROM book WHERE date > '2024-01-02'").item()
    assert recorded == paper.summary["paper"]["rows"] and not lab.repair().damaged, "the store differs"


def starter(folder: Path, days: Path, kind: str) -> Callable[[], tuple[api.Lab, Run]]:
    """What starts a job of this kind, each time in a session of its own."""
    if kind == "paper":
        fitted = api.open(folder).run("imbalance", QUOTING, data=days).id
    elif kind == "live":
        record(lab := api.open(folder / "fitted"), 1, 400, 1_704_153_600 * 10**9)
        fitted = lab.run("imbalance", QUOTING | {"samples.clock": "events", "backtest.latency_ms": 0.01}).id

    def start() -> tuple[api.Lab, Run]:
        if kind == "live":  # a workspace holds one recording of a day
            lab = api.open(shutil.copytree(folder / "fitted", tempfile.mkdtemp(dir=folder), dirs_exist_ok=True))
            return lab, lab.paper(fitted, live=True, seconds=LIVE_SECONDS, wait=False).run
        lab = api.open(folder)
        if kind == "paper":
            return lab, lab.paper(fitted, speed=200, wait=False).run
        return lab, getattr(lab, kind)("quickstart", JOBS[kind], data=days, wait=False).run

    return start


def finished_files(run: Run) -> dict[Path, int]:
    paths = (path for name in ("*.safetensors", "outcome.json") for path in run.session.folder.rglob(name))
    return {path: path.stat().st_mtime_ns for path in paths}


@contextmanager
def killed(root: Path) -> Iterator[None]:
    """All of this script's processes, or one of them."""
    own = [each for each in psutil.Process().children(recursive=True) if each.status() != psutil.STATUS_ZOMBIE]
    for victim in own if chance.random() < 0.5 else chance.sample(own, min(len(own), 1)):
        with suppress(psutil.NoSuchProcess):
            victim.kill()
    time.sleep(0.3)
    yield


@contextmanager
def full(root: Path) -> Iterator[None]:
    with suppress(OSError), (root / "ballast").open("wb", buffering=0) as ballast:
        while True:
            ballast.write(bytes(2**16))
    yield
    (root / "ballast").unlink()


@contextmanager
def read_only(root: Path) -> Iterator[None]:
    subprocess.run(["chmod", "-Rf", "a-w", root], check=False)  # a draft may vanish meanwhile
    yield
    subprocess.run(["chmod", "-Rf", "u+w", root], check=False)


def endure(folder: Path, days: Path, kind: str, fault: Fault, count: int) -> None:
    start = starter(folder, days, kind)
    (lab, run), started = start(), time.monotonic()
    process.require_success(process.follow(run))
    expected, seconds, endings, jobs = result(run), time.monotonic() - started, Counter[str](), 0
    while endings.total() < count:
        (lab, run), kept, jobs = start(), dict[Path, int](), jobs + 1
        while run.glance().status != "finished":
            deadline = time.monotonic() + chance.uniform(0, seconds)
            while run.glance().status in LIVE and (time.monotonic() < deadline or endings.total() >= count):
                time.sleep(0.01)
            if run.glance().status not in LIVE:
                seconds *= 0.8  # the machine may have been busier when that was measured
            else:
                kept = finished_files(run) | kept
                with fault(folder):
                    state = run.state() if fault is killed else process.follow(run)
                    Console(file=io.StringIO()).print(transcript(ChartStyle(), run.session))
                    assert lab.runs() and "Internal error" not in state.message, state.message
                endings[f"{state.status} {state.message.rpartition(': ')[2]}".strip()] += 1
            if run.glance().status not in (*LIVE, "finished"):
                runs.resume(lab.workspace, run)
        tried = [entry.event for entry in log.read(run.events) if isinstance(entry.event, Tried)]
        assert all(n == 1 for n in Counter(each.number for each in tried if each.status != "running").values())
        assert kept.items() <= finished_files(run).items(), "something finished was lost or done again"
        assert len(run.session.runs()) == 1 + (kind == "sweep"), "a run was made twice"
        if kind == "live":
            check_live(lab, run)
        else:
            assert result(run) == expected, "it ended differently"
    print(f"{kind}, {fault.__name__} {endings.total()} times in {jobs}, which all ended as if unbroken. Just after:")
    print("".join(f"  {times} × {ending}\n" for ending, times in endings.most_common()), end="", flush=True)


def main() -> None:
    small = os.environ.get("LOBTUI_SMALL_DISK")
    kinds, kills, faults = os.environ.get("LOBTUI_FAULTS", f"run,sweep,paper,live {KILLS} {DISK_FAULTS}").split()
    exchange = Exchange()
    connections = [exchange.play() for _ in range(1000)]
    with scratch() as folder, servers.web(exchange) as api_url, servers.stream(*connections) as (url, _):
        os.environ |= {"LOBTUI_STREAM_URL": url, "LOBTUI_BINANCE_URL": api_url, "no_proxy": "127.0.0.1"}
        write_days(folder / "days", Market(minutes=60, levels=5, seed=1), ["SIM"], date(2024, 1, 2), 1)
        (folder / "probe").touch(0o444)
        for kind in kinds.split(","):
            if int(kills):
                endure(folder / kind, folder / "days", kind, killed, int(kills))
            if not int(faults):
                continue
            if os.access(folder / "probe", os.W_OK):
                print("read-only skipped: this user can write anywhere")
            else:
                endure(folder / f"{kind} read-only", folder / "days", kind, read_only, int(faults))
            if not small or shutil.disk_usage(small).total > 2**30:
                print("full disk skipped: it needs $LOBTUI_SMALL_DISK, of at most 1 GB")
                continue
            with tempfile.TemporaryDirectory(dir=small) as cramped:
                endure(Path(cramped), folder / "days", kind, full, int(faults))
