"""Imports and recordings killed at random moments, with the store checked after each."""

import itertools
import random
import subprocess
import sys
import time
from datetime import date
from pathlib import Path

from benchmarks.harness import LOBTUI, scratch
from lobtui import api
from lobtui.data import catalog
from lobtui.data.simulate import Market, timed, write_days
from lobtui.data.store import Pool
from tests.data import servers

# The recorder itself, since `lobtui record` would leave its worker out of reach. It merges often, to be killed at that.
RECORDER = """
import sys
from lobtui import api, chunks
from lobtui.data import catalog
from lobtui.data.feeds import Record, record
record.FLUSH_S, chunks.FAN_IN = float(sys.argv[3]), 3
watch = record.RecorderCallbacks(lambda: False, lambda rows: print(rows, flush=True))
record.record(catalog.own_store(api.open(sys.argv[1]).workspace), Record(["BTCUSDT"], base_url=sys.argv[2]), watch)
"""


def checked(root: Path) -> set[str]:
    """The ids in a store, each of whose parts must hold the rows that it is listed with."""
    store = catalog.own_store(api.open(root).workspace)
    pool = Pool(store, store.parts())
    assert all(pool.scan(part).collect().height == part.rows for part in pool.parts)
    return {part.id for part in pool.parts}


def kill_imports(folder: Path, kills: int, rng: random.Random, stocks: int = 300) -> int:
    """Returns how many of the killed imports had finished."""
    write_days(folder / "data", Market(minutes=stocks / 10), ["SIM"], date(2024, 1, 2), 2)
    timed.write_panel(folder / "data", stocks, days=300, members=True)
    earlier = timed.write_rate(folder / "earlier")
    whole = {part.id for part in api.open(folder / "whole").import_data(folder / "data")}
    span_s, finished = 0.0, 0
    for k in range(kills + 1):  # the first is left to finish, which shows how long the work takes
        lab = api.open(folder / f"killed{k}")
        before = {part.id for part in lab.import_data(earlier)}
        command = [*LOBTUI, "import", folder / "data", "-w", lab.workspace.root]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
            while process.poll() is None and not any((lab.workspace.store / "staging").glob("*/")):
                time.sleep(0.002)
            started = time.monotonic()
            if k:
                time.sleep(rng.uniform(0, span_s))
                process.kill()
        span_s = span_s or time.monotonic() - started
        found = checked(lab.workspace.root)
        assert found in (before, before | whole)
        finished += bool(k) and found != before
        lab.import_data(folder / "data")
        assert checked(lab.workspace.root) == before | whole
    return finished


def kill_recordings(folder: Path, kills: int, rng: random.Random, flush_s: float = 0.02) -> float:
    """One day is recorded again after each kill. Returns the most seconds of trades that a kill lost."""
    lab, sent, numbers = api.open(folder / "recorded"), {}, itertools.count(1)
    kept, lost_s = [], 0.0

    def messages():
        for number in numbers:
            sent[number] = time.monotonic()
            yield from (servers.depth(number), servers.trade(number))
            time.sleep(0.005)

    for _ in range(kills):
        with servers.stream(messages()) as (url, _):
            command = [sys.executable, "-c", RECORDER, lab.workspace.root, url, str(flush_s)]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                while int(process.stdout.readline()) < 4:
                    pass
                time.sleep(rng.uniform(0, 0.5 + flush_s))
                process.kill()
                killed = time.monotonic()
        checked(lab.workspace.root)
        found = lab.sql("SELECT size::INT AS number FROM trades ORDER BY date, seq")["number"].to_list()
        new = found[len(kept) :]
        assert found[: len(kept)] == kept and new == list(range(new[0], new[-1] + 1))
        kept, lost_s = found, max(lost_s, killed - sent[new[-1]])
    assert lab.sql("SELECT count(*) FILTER (halted) FROM book").item() == kills - 1
    return lost_s


def main() -> None:
    from lobtui.data.feeds.record import FLUSH_S

    rng = random.Random(0)
    with scratch() as folder:
        finished = kill_imports(folder, 25, rng)
        print(
            f"25 imports killed: {finished} had added everything, and the rest nothing; each store opened", flush=True
        )
        kill_recordings(folder / "busy", 20, rng)
        lost_s = kill_recordings(folder / "usual", 5, rng, FLUSH_S)
        print(f"25 recordings killed: no stored row lost or doubled; at the usual pace, at most {lost_s:.1f} s unsaved")
