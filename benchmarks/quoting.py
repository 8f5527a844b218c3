"""A quoter that keeps one unit at each best quote, every 100 ms, against hftbacktest: its fills and its CPU time."""

import statistics
import time
from collections import Counter
from dataclasses import replace
from pathlib import Path

import databento_dbn as dbn
import numpy as np
import polars as pl

from benchmarks.harness import ask_peer, ratio, real_data, real_days, scratch
from lobtui import api
from lobtui.backtest import matching
from lobtui.backtest.accounts import trade
from lobtui.backtest.market import BookDay
from lobtui.backtest.orders.interface import NEVER, Program
from lobtui.backtest.orders.quoter import QUOTER
from lobtui.data.columns import Event
from lobtui.data.readers.databento_records import trades_with_their_book
from lobtui.plugins import UserStrategy
from lobtui.strategies.plugin import compile_strategy
from lobtui.study.backtest import Backtest
from tests.backtest.orders.markets import day_of
from tests.helpers import ladder

INTERVAL_NS, LATENCY_MS = 10**8, 1


def at_the_touch(now, orders, parameters, state):
    if now.ts_ns == now.scored_ns:  # the peer does not react between its steps
        orders.quote(1, now.bid, 1)
        orders.quote(-1, now.ask, 1)


def stored_book(path: Path) -> pl.DataFrame:
    with scratch() as folder:
        pool = api.open(folder).pool(path)
        return pool.scan(max(pool.parts, key=lambda part: part.rows)).collect()


def quoted_day(book: pl.DataFrame) -> BookDay:
    """From a minute after the book first trades until a minute before its end, where hftbacktest would stop."""
    ts = book.filter(~pl.col("halted"), type=Event.EXECUTION.value)["ts"].cast(pl.Int64)
    return day_of(book, np.arange(ts[0] + 60 * 10**9, ts[-1] - 60 * 10**9, INTERVAL_NS), closes=False)


def ours(day: BookDay, program: Program, queue: str) -> tuple[np.ndarray, float]:
    """The orders, and the median CPU seconds."""
    costs, seconds = ladder(Backtest(latency_ms=LATENCY_MS, queue=queue, quantity=1, max_position=1e9))["net"], []
    for _ in range(10):
        started = time.process_time()
        orders = trade(day, program, costs, matching.new_account(1e12)).orders
        seconds.append(time.process_time() - started)
    return orders, statistics.median(seconds[1:])


def theirs(day: BookDay, **market: object) -> dict[str, np.ndarray]:
    terms = {"times": day.ts[:-1], "latency_ns": LATENCY_MS * 10**6, "tick": day.order_flow.traits.tick}
    return ask_peer("hftbacktest", job="quote", **terms, **market)


def compare(name: str, day: BookDay, orders: np.ndarray, sent: np.ndarray) -> None:
    """An order is the same if it was sent at the same time, on the same side."""
    own = {(ts, side): filled % NEVER for ts, side, filled in orders[["sent_ns", "side", "first_fill_ns"]].tolist()}
    peer = {(ts, side): filled for ts, side, filled in sent.tolist()}
    shared = [(own[key], peer[key]) for key in own.keys() & peer.keys() if own[key] or peer[key]]
    causes: Counter[str] = Counter()
    for own_ns, peer_ns in shared:
        if own_ns != peer_ns:
            first_ns = min(own_ns or NEVER, peer_ns or NEVER)
            kinds = day.order_flow.events.kind[slice(*np.searchsorted(day.market.ts, [first_ns, first_ns + 1]))]
            events = "+".join(Event(kind).name.lower() for kind in np.unique(kinds))
            causes[f"{'lobtui' if first_ns == own_ns else 'hftbacktest'} first, at {events}"] += 1
    print(
        f"  {name}: lobtui sends {len(own):,} and fills {sum(map(bool, own.values())):,}, hftbacktest {len(peer):,} "
        f"and {sum(map(bool, peer.values())):,}; {len(shared) - causes.total():,} fill at the same nanosecond; "
        f"others: {dict(causes) or 'none'}",
        flush=True,
    )


def raw_orders(path: Path) -> pl.DataFrame:
    decoder = dbn.DBNDecoder(compression=dbn.Compression.ZSTD)
    decoder.write(path.read_bytes())
    records = [record for record in decoder.decode() if isinstance(record, dbn.MBOMsg)]
    rows = [
        (str(r.action), str(r.side), r.ts_recv, r.price / 1e9, r.size, r.order_id, r.ts_event, int(r.flags))
        for r in records
    ]
    table = pl.DataFrame(rows, ["action", "side", "ts", "price", "size", "order_id", "event", "flags"], orient="row")
    return trades_with_their_book(table).drop("flags")  # so that both simulators see each trade at the same time


def main() -> None:
    plugin = compile_strategy(UserStrategy(at_the_touch, {}, []))
    for symbol, path in real_days().items():
        book = stored_book(path)
        day = quoted_day(book)
        nothing, events = np.zeros(len(day.ts)), day.order_flow.events._asdict()
        # With no half spread it stands at the best quotes. It is called only when one has moved, or a report has come.
        bundled = Program.of(
            replace(QUOTER, reacts=False), nothing, levels=1, grid_ticks=1, requote_ticks=1, improve_ticks=0
        )
        peer = theirs(day, **day.market._asdict(), **{f"event_{name}": column for name, column in events.items()})
        for name, program, goal in (("the bundled quoter", bundled, 10), ("a plugin", Program.of(plugin, nothing), 3)):
            orders, seconds = ours(day, program, "cautious")
            ratio(f"{symbol}, {name}", float(peer["seconds"]), seconds, goal)
        compare("as recorded", day, orders, peer["sent"])
        visible = quoted_day(book.filter(pl.col("type") != Event.HIDDEN_EXECUTION.value))
        compare("without hidden executions", visible, ours(visible, bundled, "cautious")[0], peer["sent"])
    path = next((real_data() / "mbo").glob("es*.dbn.zst"))
    day = quoted_day(stored_book(path))
    orders = ours(day, Program.of(plugin, np.zeros(len(day.ts))), "exact")[0]
    raw = raw_orders(path)
    # CME reports a fill of the aggressor too, where it is a resting order that was moved across the spread.
    of_aggressor = (pl.col("action") == "F") & (pl.col("action") == "T").any().over("ts", "order_id")
    for name, records in (("as recorded", raw), ("without aggressors' own fills", raw.filter(~of_aggressor))):
        sent = theirs(day, **{column.name: np.array(column.to_list()) for column in records})["sent"]
        compare(f"ES, the exact queue against the level-3 one, {name}", day, orders, sent)
