"""Importing Databento's orders at 10 levels, against a plain Python rebuild, and its memory as the file grows."""

import csv
import itertools
import time
from bisect import bisect_left
from collections.abc import Callable
from functools import partial
from pathlib import Path

import databento_dbn as dbn
import numpy as np
import pyarrow as pa

from benchmarks.harness import measured, median_seconds, ratio, real_data, scratch
from lobtui.data.importer import import_paths
from lobtui.data.store import Store

LEVELS = 10


def repeat_es(path: Path, times: int) -> int:
    """Write the real two hours of ES so many times over within them, each from its snapshot. Returns the records."""
    raw = pa.input_stream(real_data() / "mbo" / "esh4-glbx-mdp3-20231225.mbo.dbn.zst").read()
    start = 8 + int.from_bytes(raw[4:8], "little")
    records = np.frombuffer(raw[start:], dbn.MBOMsg._dtypes).copy()
    first_ns = records["ts_recv"][records["flags"] & dbn.F_SNAPSHOT == 0][0]
    elapsed = (np.maximum(records["ts_recv"], first_ns) - first_ns) // times
    with path.open("wb") as file:
        file.write(raw[:start])
        for k in range(times):
            records["ts_recv"] = first_ns + k * elapsed[-1] + elapsed
            file.write(records.tobytes())
    return times * len(records)


def as_csv(path: Path) -> Path:
    with path.with_suffix(".csv").open("wb") as target, path.open("rb") as source:
        coder = dbn.Transcoder(target, dbn.Encoding.CSV, dbn.Compression.NONE, False, False)
        while block := source.read(1 << 24):
            coder.write(block)
        coder.flush()
    return path.with_suffix(".csv")


def in_python(path: Path) -> None:
    """Dicts and sorted lists, giving the best levels after each change. It neither checks nor stores them."""
    orders: dict[int, tuple[int, int]] = {}
    sizes: dict[str, dict[int, int]] = {"A": {}, "B": {}}
    keys: dict[str, list[int]] = {"A": [], "B": []}  # prices, negated for bids

    def change(side: str, key: int, size: int) -> None:
        if key not in sizes[side]:
            keys[side].insert(bisect_left(keys[side], key), key)
        sizes[side][key] = sizes[side].get(key, 0) + size
        if not sizes[side][key]:
            del sizes[side][key], keys[side][bisect_left(keys[side], key)]

    with path.open() as file:
        rows = csv.reader(file)
        places = list(map(next(rows).index, ("action", "side", "price", "size", "order_id")))
        for row in rows:
            action, side, price, size, order_id = (row[place] for place in places)
            if action in "ACM":
                if old := orders.pop(int(order_id), None):
                    change(side, old[0], -old[1])
                if action != "C":
                    orders[int(order_id)] = new = int(price) * (1 if side == "A" else -1), int(size)
                    change(side, *new)
                _ = [(abs(key) / 1e9, sizes[own][key]) for own in "AB" for key in keys[own][:LEVELS]]


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def main() -> None:
    with scratch() as folder:
        stores = (Store(folder / f"store{k}") for k in itertools.count())
        count, source = repeat_es(folder / "es.dbn", 15), folder / "es.dbn"
        plain = partial(in_python, as_csv(source))
        plain_s, plain_cpu_s = median_seconds(plain, 3, 0), cpu_seconds(plain)
        for path in (source, source.with_suffix(".csv")):

            def ours(path: Path = path) -> None:
                import_paths(next(stores), [path])

            ratio(f"{count:,} records as {path.suffix}", plain_s, median_seconds(ours, 3), 2)
            ratio("  in processor time, all threads", plain_cpu_s, cpu_seconds(ours))
        for times in (15, 150):
            count = repeat_es(source, times)
            seconds, peak_gb, _ = measured(folder / f"workspace{times}", "import", source)
            print(f"{count:,} records as .dbn: `lobtui import` takes {seconds:.1f} s and {peak_gb:.2f} GB")
