"""Single bits flipped in stored files, each then read through SQL and through the pipeline's reader."""

import json
import random
from collections import Counter
from collections.abc import Callable
from datetime import date
from pathlib import Path

import polars as pl

from benchmarks.harness import scratch
from lobtui import api, checksums
from lobtui.data import catalog
from lobtui.data.simulate import Market, timed, write_days
from lobtui.data.store import Part
from lobtui.errors import DamagedError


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
        forget_checksums(lab)
        print(f"The same with no checksums, as in 0.2.0: {dict(trial(lab, 200, random.Random(0)))}")
