"""`features.sql` and `label.sql` on 20 simulated symbols × 30 days, and on a panel: seconds in each stage."""

import time
from collections import Counter
from datetime import date
from itertools import pairwise

from benchmarks.harness import scratch
from lobtui import api
from lobtui.data import queries
from lobtui.data.simulate import Market, timed, write_days
from lobtui.pipeline import preparing
from lobtui.study import toml

SYMBOLS, DAYS = 20, 30
STOCKS, YEARS = 200, 10
JOIN = (
    "SELECT b.symbol, b.date, b.seq, b.{price} - p.{price} AS move FROM {view} b "
    "LEFT JOIN {view} p ON p.symbol = b.symbol AND p.seq = b.seq - 20"
)
LABEL = (
    "SELECT symbol, date, seq, sign(lead(mid, 50) OVER day - mid) AS label, lead(ts, 50) OVER day AS known_ts "
    "FROM book WINDOW day AS (PARTITION BY symbol, date ORDER BY seq)"
)
MOMENTUM = "SELECT symbol, date, seq, close / lag(close, 20) OVER (PARTITION BY symbol ORDER BY seq) AS gain FROM bars"


def report(lab: api.Lab, what: str, study: str, *settings: str) -> None:
    marks = []

    def stage(name: str, done: int = 0, total: int = 0) -> None:
        marks.append((name, time.perf_counter()))

    with preparing.prepare(lab.workspace, lab.pool(), toml.load(study, settings), stage=stage):
        stage("")
    seconds: Counter[str] = Counter()
    for (name, start), (_, stop) in pairwise(marks):
        seconds[name.removesuffix(" from a query")] += stop - start
    silence = max(stop - start for (_, start), (_, stop) in pairwise(marks))
    stages = ", ".join(f"{name} {taken:.1f} s" for name, taken in seconds.items())
    print(f"{what:<22} {stages}; a stop waits {silence:.1f} s at most", flush=True)


def main() -> None:
    with scratch() as folder:
        market, symbols = Market("planted", minutes=5, levels=5), [f"SIM{number:02}" for number in range(SYMBOLS)]
        rows = sum(count for _, count in write_days(folder / "days", market, symbols, date(2024, 1, 2), DAYS))
        lab = api.open(folder / "book")
        lab.import_data(folder / "days")
        print(f"A book of {rows:,} rows. The first run fills the cache of the bundled groups.")
        report(lab, "no SQL", "imbalance")
        report(lab, "a trailing query", "imbalance", f"features.sql={queries.resolve(lab.workspace, 'order_flow')}")
        join = JOIN.format(price="mid", view="book")
        report(lab, "a join", "imbalance", f"features.sql={join} AND p.date = b.date")
        report(lab, "label.sql", "imbalance", f"label.sql={LABEL}")

        timed.write_panel(folder / "stocks", STOCKS, days=250 * YEARS)
        lab = api.open(folder / "panel")
        lab.import_data(folder / "stocks")
        print(f"A panel of {STOCKS} stocks × {YEARS} years.")
        for what, query in (("a trailing query", MOMENTUM), ("a join", JOIN.format(price="close", view="bars"))):
            report(lab, what, "long-short", f"features.sql={query}")
