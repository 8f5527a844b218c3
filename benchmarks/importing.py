"""LOBSTER files of 10 levels, and 2,000 small files of bars, to Parquet, against pandas."""

import itertools
import os
import string
import zipfile
from collections.abc import Callable
from datetime import date
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.harness import measured, median_seconds, ratio, real_days, scratch
from lobtui.data.columns import level_columns
from lobtui.data.importer import import_paths
from lobtui.data.simulate import Market, write_days
from lobtui.data.store import Store

FILES = max(round(2000 * float(os.environ.get("LOBTUI_BENCH_SCALE", 1))), 2)
ENGINES = ("c", "pyarrow")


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


def bars_with_pandas(folder: Path, target: Path, engine: str) -> None:
    """One table with a column of symbols and parsed times, where lobtui also checks each file and writes it apart."""
    paths = sorted(folder.glob("*.csv"))
    tables = [pd.read_csv(path, engine=engine) for path in paths]
    bars = pd.concat(tables, ignore_index=True)
    bars["time"] = pd.to_datetime(bars["time"], format="ISO8601")
    bars["symbol"] = pd.Categorical([path.stem.partition("_")[0] for path in paths]).repeat(list(map(len, tables)))
    bars.to_parquet(target)


def write_bars(path: Path, times: np.ndarray, rng: np.random.Generator) -> None:
    close = 100 * np.exp(rng.normal(0, 0.01, len(times)).cumsum())
    prices = {"open": close + 0.05, "high": close + 0.3, "low": close - 0.3, "close": close}
    columns = {"time": times, **prices, "volume": rng.integers(1, 10**6, len(times))}
    pl.DataFrame(columns).write_csv(path, float_precision=2, datetime_format="%Y-%m-%d %H:%M:%S")


def file_per_symbol(folder: Path, files: int) -> None:
    days, rng = np.busday_offset("2019-01-02", np.arange(1250)), np.random.default_rng(0)
    for letters in itertools.islice(itertools.product(string.ascii_uppercase, repeat=3), files):
        write_bars(folder / f"Q{''.join(letters)}.csv", days, rng)


def file_per_day(folder: Path, files: int) -> None:
    minutes, rng = np.arange(570, 960).astype("m8[m]"), np.random.default_rng(0)
    for day in np.busday_offset("2016-01-04", np.arange(files)):
        write_bars(folder / f"SIM_{day}.csv", (day + minutes).astype("M8[ms]"), rng)


def compare(name: str, folder: Path, peer: Callable[[Path, Path, str], None] | None) -> None:
    seconds, peak_gb, parts = measured(folder / "workspace", "import", folder / "data")
    rows = sum(part["rows"] for part in parts)
    print(f"{name}, {rows:,} rows: `lobtui import` takes {seconds:.2f} s and {peak_gb:.2f} GB")
    if not peer:
        return
    stores = (Store(folder / f"store{k}") for k in itertools.count())
    ours = median_seconds(lambda: import_paths(next(stores), [folder / "data"]), 5)
    for engine in ENGINES:
        theirs = median_seconds(partial(peer, folder / "data", folder / "out.parquet", engine), 3)
        ratio(f"  in process, against pandas' {engine} engine", theirs, ours, 2)


def main() -> None:
    cases = [
        (f"{FILES:,} simulated symbols' daily bars", file_per_symbol, FILES, bars_with_pandas),
        (f"{FILES:,} days of simulated minute bars", file_per_day, FILES, bars_with_pandas),
        ("simulated", simulate, 2.4, with_pandas),
        ("GOOG", repeat_goog, 1, with_pandas),
        ("GOOG", repeat_goog, 10, with_pandas),
        ("GOOG", repeat_goog, 40, None),
    ]
    for name, write, size, peer in cases:
        with scratch() as folder:
            (folder / "data").mkdir()
            write(folder / "data", size)
            compare(name, folder, peer)
