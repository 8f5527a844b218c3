"""Single bits flipped in stored files, each then read as a user would: rows of the store, and a run's files."""

import json
import random
from collections import Counter
from collections.abc import Callable
from datetime import date
from itertools import cycle, islice
from pathlib import Path

import polars as pl

from benchmarks.harness import scratch
from lobtui import api, checksums
from lobtui.data import catalog
from lobtui.data.simulate import Market, timed, write_days
from lobtui.data.store import Part
from lobtui.errors import DamagedError
from lobtui.events import log


def flip(path: Path, bit: int) -> None:
    """Flip a bit, counted from the end if negative. The next reader finds the file as a new process would."""
    content = bytearray(path.read_bytes())
    content[bit // 8] ^= 1 << bit % 8
    path.write_bytes(content)
    checksums.forget()


def forget_checksums(lab: api.Lab) -> None:
    """Leave the store as 0.2.0 would have."""
    path = lab.workspace.store / "manifest.json"
    stored = json.loads(path.read_text())
    for entry in (stored, *stored["parts"]):
        entry.pop("checksum", None)
    path.write_text(json.dumps(stored))


def readers(lab: api.Lab, part: Part) -> dict[str, Callable[[], pl.DataFrame]]:
    query = f"FROM {part.kind} WHERE symbol = '{part.symbol}' AND date >= '{part.date}' AND date <= '{part.last_date}'"
    return {"sql": lambda: lab.sql(f"{query} ORDER BY seq"), "pipeline": lambda: lab.pool().scan(part).collect()}


def trial(lab: api.Lab, flips: int, rng: random.Random) -> Counter[str]:
    """Count the reads that were refused, that gave the right rows, and that gave wrong ones."""
    store, outcomes = catalog.own_store(lab.workspace), Counter[str]()
    clean = {part: {route: read() for route, read in readers(lab, part).items()} for part in store.parts()}
    for _ in range(flips):
        part = rng.choice(list(clean))
        for path in lab.workspace.cache.glob("verified/*"):  # or only a checksum would be tried
            path.unlink()
        flip(store.path(part), bit := rng.randrange(8 * store.path(part).stat().st_size))
        for route, read in readers(lab, part).items():
            try:
                outcomes["right" if read().equals(clean[part][route]) else "wrong"] += 1
            except DamagedError as error:
                assert part.title in str(error) and part.origin in str(error)
                outcomes["refused"] += 1
        flip(store.path(part), bit)
    return outcomes


def run_readers(lab: api.Lab, result: api.Result, data: Path) -> dict[str, dict[str, Callable[[], object]]]:
    """For each kind of file that a run has, the ways in which it is read."""
    run = result.run

    def queried(view: str) -> Callable[[], object]:
        return lambda: lab.sql(f"FROM {view} ORDER BY ALL")

    def table(name: str) -> Callable[[], object]:
        return lambda: pl.read_parquet(run.table(name), glob=False)

    def logged() -> object:
        """A damaged line is passed over, so what is read must be among what was written."""
        return all(entry in written for entry in log.read(run.events))

    written, predict = log.read(run.events), {"predict": lambda: lab.predict(run.id, data)}
    ways: dict[str, dict[str, Callable[[], object]]] = {
        path.name: {"screen": table(path.stem)} for path in run.folder.glob("*.parquet")
    }
    for name, method in (("predictions", result.predictions), ("fills", result.trades), ("orders", result.orders)):
        if run.has_table(name):
            ways[f"{name}.parquet"] = {"python": method, "sql": queried(name)}
    ways["fills.parquet"]["round trips"] = queried("round_trips")
    ways |= {str(path.relative_to(run.folder)): predict for path in run.models.rglob("*.safetensors")}
    return ways | {
        "results.json": {"python": lambda: run.result().to_json()},
        "request.json": {"python": run.request},
        "profile.json": {"paper": lambda: run.profile.read_bytes()},
        "checksums.json": {"python": result.predictions},
        "events.jsonl": {"log": logged},
        "study.toml": predict,
    }


def run_trial(lab: api.Lab, result: api.Result, data: Path, flips: int, rng: random.Random) -> Counter[str]:
    """As `trial`, for a finished run's files, each in its turn."""
    ways, outcomes = run_readers(lab, result, data), Counter[str]()
    once = {read: read() for read in {read for own in ways.values() for read in own.values()}}
    for name in islice(cycle(sorted(ways)), flips):
        path = result.run.folder / name
        flip(path, bit := rng.randrange(8 * path.stat().st_size))
        for read in ways[name].values():
            try:
                found, clean = read(), once[read]
                same = found.equals(clean) if isinstance(found, pl.DataFrame) else found == clean
                outcomes["right" if same else "wrong"] += 1
            except DamagedError as error:
                assert result.id in str(error)
                outcomes["refused"] += 1
        flip(path, bit)
    return outcomes


def small_store(folder: Path) -> api.Lab:
    write_days(folder / "data", Market(minutes=1, levels=2), ["AAA", "BBB"], date(2024, 1, 2), 2)
    timed.write_klines(folder / "data", ["SIMAUSDT"], days=10)
    lab = api.open(folder / "workspace")
    lab.import_data(folder / "data")
    return lab


def main() -> None:
    with scratch() as folder:
        lab = small_store(folder)
        print(f"200 flips, each read twice: {dict(trial(lab, 200, random.Random(0)))}")
        write_days(folder / "day", Market(minutes=60, levels=5, seed=1), ["SIM"], date(2024, 1, 2), 1)
        other = api.open(folder / "runs")
        result = other.run("imbalance", {"only": "logistic", "backtest.execution": "passive"}, data=folder / "day")
        print(f"200 flips in a run's files: {dict(run_trial(other, result, folder / 'day', 200, random.Random(0)))}")
        forget_checksums(lab)
        print(f"The store with no checksums, as in 0.2.0: {dict(trial(lab, 200, random.Random(0)))}")
