"""LOBSTER files of 10 levels to Parquet, against pandas. The rows are simulated."""

import itertools
from datetime import date
from pathlib import Path

import pandas as pd

from benchmarks.harness import LOBTUI, measured, median_seconds, ratio, scratch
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


def main() -> None:
    for activity in (0.24, 2.4, 9.6):
        with scratch() as folder:
            rows = write_days(folder / "day", Market(activity=activity), ["SIM"], date(2024, 1, 2), 1)[0][1]
            stores = (Store(folder / f"store{k}") for k in itertools.count())
            ours = median_seconds(lambda: import_paths(next(stores), [folder / "day"]), 3)  # noqa: B023
            for engine in ("c", "pyarrow") if activity < 5 else ():
                peer = median_seconds(lambda: with_pandas(folder / "day", folder / "out.parquet", engine), 3)  # noqa: B023
                ratio(f"{rows:,} rows, pandas with its {engine} engine", peer, ours, 2)
            seconds, peak_gb, _ = measured([*LOBTUI, "import", folder / "day", "--workspace", folder / "workspace"])
            print(f"  `lobtui import` of {rows:,} rows: {seconds:.2f} s, {peak_gb:.2f} GB")
