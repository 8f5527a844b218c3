"""LOBSTER files of 10 levels to Parquet, against pandas."""

import itertools
import zipfile
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.harness import measured, median_seconds, ratio, real_days, scratch
from lobtui.data.columns import level_columns
from lobtui.data.importer import import_paths
from lobtui.data.simulate import Market, write_days
from lobtui.data.store import Store


def with_pandas(folder: Path, target: Path, engine: str) -> None:
    """The same columns, but none of the checks, counts or hashes."""
    names = (["ts", "type", "order_id", "size", "price", "side"], level_columns(10))
    messages, book = (
        pd.read_csv(path, names=n, engine=engine) for path, n in zip(sorted(folder.glob("*.csv")), names, strict=True)
    )
    prices = [name for name in book if "_px_" in name]
    book = book.mask(book.abs() == 9_999_999_999)
    messages["mid"], messages["spread"] = (
        (book.ask_px_1 + book.bid_px_1) / 20_000,
        (book.ask_px_1 - book.bid_px_1) / 10_000,
    )
    book[prices], messages["price"] = book[prices] / 10_000, messages.price / 10_000
    messages["ts"] = pd.Timestamp("2024-01-02 05:00") + pd.to_timedelta((messages.ts * 1e9).round().astype("int64"))
    pd.concat([messages, book], axis=1).to_parquet(target)


def repeat_goog(folder: Path, times: int) -> None:
    """The real day, played so many times over within its own hours."""
    with zipfile.ZipFile(real_days()["GOOG"]) as archive:
        messages, book = sorted(name for name in archive.namelist() if name.endswith(".csv"))
        (folder / book).write_bytes(archive.read(book) * times)
        rows = pd.concat([pd.read_csv(archive.open(messages), header=None)] * times)
    rows[0] = (34_200 + (rows[0] - 34_200 + 23_400 * (np.arange(len(rows)) * times // len(rows))) / times).round(9)
    rows.to_csv(folder / messages, header=False, index=False)


def simulate(folder: Path, activity: float) -> None:
    write_days(folder, Market(activity=activity), ["SIM"], date(2024, 1, 2), 1)


def compare(name: str, folder: Path, engines: tuple[str, ...]) -> None:
    seconds, peak_gb, parts = measured(folder / "workspace", "import", folder / "day")
    stores = (Store(folder / f"store{k}") for k in itertools.count())
    ours = median_seconds(lambda: import_paths(next(stores), [folder / "day"]), 5)
    print(f"{name}, {parts[0]['rows']:,} rows: `lobtui import` takes {seconds:.2f} s and {peak_gb:.2f} GB")
    for engine in engines:
        peer = median_seconds(partial(with_pandas, folder / "day", folder / "out.parquet", engine), 3)
        ratio(f"  in process, against pandas' {engine} engine", peer, ours, 2)


def main() -> None:
    both = ("c", "pyarrow")
    cases = [("simulated", simulate, 2.4, both), ("GOOG", repeat_goog, 1, both), ("GOOG", repeat_goog, 10, both)]
    for name, write, size, engines in [*cases, ("GOOG", repeat_goog, 40, ())]:
        with scratch() as folder:
            (folder / "day").mkdir()
            write(folder / "day", size)
            compare(name, folder, engines)
