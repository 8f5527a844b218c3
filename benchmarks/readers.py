"""Each reader through `lobtui import`, at a usual size and ten times it; and a recording's flush as its day grows."""

import os
import statistics
import time
from collections.abc import Callable
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.harness import measured, scratch
from lobtui.data.feeds.book_builder import Row
from lobtui.data.recording import RecordedDay
from lobtui.data.simulate import Market, timed, write_days
from lobtui.data.store import Store

SCALE = float(os.environ.get("LOBTUI_BENCH_SCALE", 1))
START_NS = 1_704_205_800 * 10**9
_SIDES = [(level, side, sign) for level in range(10) for side, sign in (("ask", 1), ("bid", -1))]


def _book(rows: int, price: str, size: str) -> pl.DataFrame:
    rng = np.random.default_rng(0)
    ticks = 100_000 + np.cumsum(rng.integers(-1, 2, rows))
    columns = {}
    for level, side, sign in _SIDES:
        columns[price.format(side=side, level=level)] = (ticks + sign * (level + 1)) / 100
        columns[size.format(side=side, level=level)] = rng.integers(1, 5000, rows)
    return pl.DataFrame({"ts": START_NS + np.arange(rows) * 10**6, **columns})


def _tardis(rows: pl.DataFrame, path: Path) -> None:
    micros = pl.col("ts") // 1000
    about = {"exchange": pl.lit("sim"), "symbol": pl.lit("SIM"), "timestamp": micros, "local_timestamp": micros}
    rows.with_columns(**about).drop("ts").write_csv(path)


def databento(folder: Path, rows: int) -> None:
    about = {"ts_event": "ts", "action": pl.lit("A"), "side": pl.lit("B"), "price": "bid_px_00", "size": 1}
    book = _book(rows, "{side}_px_0{level}", "{side}_sz_0{level}").with_columns(**about, symbol=pl.lit("SIM"))
    book.rename({"ts": "ts_recv"}).write_csv(folder / "mbp.csv")


def level2(folder: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    away = rng.choice([-1, 1], rows) * rng.integers(1, 500, rows)
    columns = {
        "ts": START_NS + np.arange(rows) * 10**5,
        "is_snapshot": np.arange(rows) == 0,
        "price": 1000 + away / 100,
    }
    columns |= {"side": np.where(away > 0, "ask", "bid"), "amount": rng.integers(0, 5, rows)}
    _tardis(pl.DataFrame(columns), folder / "l2.csv")


def fi2010(folder: Path, rows: int) -> None:
    line, labels = (" ".join(f"{v:.7e}" for v in values) + "\n" for values in (np.sin(range(rows)), np.ones(rows)))
    (folder / "Test_CF_7.txt").write_text(line * 144 + labels * 5)


def _panel(stocks: int) -> pl.DataFrame:
    with scratch() as own:
        return pl.read_csv(timed.write_panel(own, stocks, days=1250)[-1], try_parse_dates=True)


def per_symbol(folder: Path, stocks: int) -> None:
    for (symbol,), rows in _panel(stocks).partition_by("symbol", as_dict=True, include_key=False).items():
        rows.write_csv(folder / f"{symbol}.csv")


def lists(folder: Path, stocks: int) -> None:
    about = {"start_date": date(2000, 1, 3), "end_date": None, "sector": pl.lit("Energy")}
    pl.select(ticker=pl.format("SIM{}", pl.int_range(stocks)), **about).write_csv(folder / "members.csv")


def french(folder: Path, days: int) -> None:
    timed.write_panel(folder, 2, date(1926, 7, 1), days, factors=True)
    (folder / "SIM_prices.csv").unlink()


READERS: dict[str, tuple[Callable[[Path, int], object], int]] = {
    "LOBSTER": (lambda f, n: write_days(f, Market(activity=n / 628_000), ["SIM"], date(2024, 1, 2), 1), 150_000),
    "Databento": (databento, 150_000),
    "Tardis snapshots": (
        lambda f, n: _tardis(_book(n, "{side}s[{level}].price", "{side}s[{level}].amount"), f / "t.csv"),
        150_000,
    ),
    "Tardis L2": (level2, 300_000),
    "snapshots": (
        lambda f, n: _book(n, "{side}_px_{level}", "{side}_sz_{level}").write_parquet(f / "SIM.parquet"),
        150_000,
    ),
    "FI-2010": (fi2010, 25_000),
    "klines": (lambda f, n: timed.write_klines(f, days=n, interval="1m"), 365),
    "long table": (lambda f, n: _panel(n).write_parquet(f / "long.parquet"), 640),
    "wide table": (
        lambda f, n: _panel(n).pivot("symbol", index="date", values="close").write_csv(f / "wide.csv"),
        640,
    ),
    "a file for each symbol": (per_symbol, 200),
    "channels": (lambda f, n: timed.write_channels(f, [f"SIM{k}" for k in range(n)], days=730), 7),
    "FRED": (lambda f, n: timed.write_rate(f, start=date(1920, 1, 2), days=n), 5000),
    "French": (french, 2500),
    "members and sectors": (lists, 1200),
}


def flushes(count: int) -> None:
    """A flush of 50 rows, early and late in a day, with the merges that fall due."""
    book = [(100.0 + k, 1.0) for k in range(20)]
    with scratch() as folder:
        day, seconds = RecordedDay(Store(folder), "SIM", date(2024, 1, 2), 20), []
        for k in range(count):
            started = time.perf_counter()
            rows = [Row(START_NS + k * 10**9 + n, 0, 1.0, 1.0, 1, book, book) for n in range(50)]
            day.append([day.numbered(rows)])
            seconds.append(time.perf_counter() - started)
    early, late = (1e3 * statistics.mean(own) for own in (seconds[: count // 4], seconds[-count // 4 :]))
    print(f"a recording's flush: {early:.1f} ms over the first quarter of {count:,}, and {late:.1f} ms over the last")


def main() -> None:
    for name, (write, usual) in READERS.items():
        cells = []
        for times in (1, 10):
            with scratch() as folder:
                (folder / "data").mkdir()
                write(folder / "data", max(round(usual * SCALE), 2) * times)
                seconds, peak_gb, parts = measured(folder / "workspace", "import", folder / "data")
            cells.append(f"{sum(part['rows'] for part in parts):>10,} rows {seconds:6.2f} s {peak_gb:5.2f} GB")
        print(f"{name:<24}{'  '.join(cells)}", flush=True)
    flushes(max(round(3600 * SCALE), 8))
