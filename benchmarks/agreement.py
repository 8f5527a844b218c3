"""Fills and returns on real days, against hftbacktest and vectorbt."""

import numpy as np

from benchmarks.backtest import against_vectorbt
from benchmarks.harness import ask_peer, real_days, scratch
from lobtui import api
from lobtui.backtest import matching, quotes, rules
from lobtui.backtest.accounts import trade
from lobtui.backtest.market import BookDay, Market
from lobtui.dataset.sources import loading
from lobtui.study import toml
from lobtui.study.backtest import Backtest
from tests.helpers import ladder


def compare(book: Market, day: BookDay, calls: np.ndarray) -> None:
    print(f"  mid, against vectorbt: {against_vectorbt(day, calls)[1]}")
    targets, rungs = (
        rules.follow(calls, np.zeros(len(calls), bool), False),
        ladder(Backtest(quantity=1)),
    )
    spread, net = (trade(day, targets, rungs[rung], matching.new_account(1e9))[1] for rung in ("spread", "net"))
    theirs = ask_peer(
        "hftbacktest",
        job="cross",
        **book._asdict(),
        **{f"event_{name}": column for name, column in day.order_flow.events._asdict().items()},
        tick=day.order_flow.traits.tick,
        latency_ns=rungs["net"].latency_ns,
        sent_ns=day.ts[spread[:, matching.STEP].astype(int)],
        quantity=spread[:, matching.QUANTITY],
        limit=spread[:, matching.PRICE],
    )
    for rung, fills in (("spread", spread), ("net", net)):
        worse = (fills[:, matching.PRICE] - theirs["prices"]) * fills[:, matching.QUANTITY]
        print(
            f"  {rung}, one share, against hftbacktest: {np.sum(np.abs(worse) < 1e-6)} of {len(fills)} fills at the "
            f"same price, {np.sum(worse > 1e-6)} worse, {np.sum(worse < -1e-6)} better"
        )


def main() -> None:
    for symbol, path in real_days().items():
        with (
            scratch() as folder,
            loading.load((lab := api.open(folder)).workspace, lab.pool(path), toml.load("imbalance")) as found,
        ):
            rows = found.pool.scan(found.pool.parts[0])
            book = quotes.from_book(rows)
            flow = quotes.order_flow(rows, book)
        print(f"{symbol}, following the last move:")
        own = slice(0, -50)  # hftbacktest stops where its data does
        compare(
            book,
            BookDay(book, found.seq[own], found.ts[own], found.before[own], True, "X", order_flow=flow),
            np.sign(found.mid - found.before).astype(np.int8)[own],
        )
