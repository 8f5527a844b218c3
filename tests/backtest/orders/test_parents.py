"""Parent orders on small books, and their schedules."""

from datetime import UTC, datetime, time
from functools import partial

import numpy as np
import polars as pl
import pytest

from lobtui.backtest import matching, schedules
from lobtui.backtest.orders.interface import CROSSING, Program
from lobtui.backtest.orders.slicer import SLICER
from lobtui.backtest.parents import ParentOrders, scheduled
from lobtui.backtest.schedules import Schedule
from lobtui.results.execution import PLAIN_SCHEDULES
from lobtui.strategies.schedule import standardised
from lobtui.study.backtest import Backtest
from tests.backtest.orders.markets import MS, day_of, net, random_book, snapshots
from tests.helpers import ladder

S, CHANGE = 10**9, 2  # rows of this type are events, so an order meets the book as it stands
REST, CROSS, WAIT = (tuning.to_json() for tuning in PLAIN_SCHEDULES.values())
fees = partial(net, fee_per_share=0, maker_fee_per_share=0)


def worked(book, schedule, rule, score=None, costs=None):
    day = day_of(book)
    program = Program.of(SLICER, np.zeros(len(day.ts)) if score is None else np.array(score, float), **rule)
    portfolio = ParentOrders(program, costs or fees(fee_bps=0), 1, ["X"], in_full=True)
    starts = schedule.starts(np.arange(len(day.ts)), day.ts)
    return portfolio, portfolio.trade(scheduled(day, schedule, starts), slice(0, len(day.ts)))


def test_a_known_answer():
    """The mid goes 100, 100, 102, 102, 99, and each of two children has two seconds and 4 shares."""
    book, rule = snapshots([99, 99, 101, 101, 98], CHANGE), {"cross_above": 1, "wait_below": 1}
    portfolio, _ = worked(book, Schedule(8, 1, 4 * S, 2), rule, [0, 2, 0, -2, 0], fees(fee_bps=10))
    # The buy hurries before the rise, at 101, and waits for the fall, at 100. The sell waits for the rise, at 101, and
    # hurries before the fall, at 101.
    assert portfolio.fills()[1][:, [matching.QUANTITY, matching.PRICE]].tolist() == [
        [4, 101], [-4, 101], [-4, 101], [4, 100]
    ]  # fmt: skip
    buy, sell = portfolio.parents[["spread_bps", "timing_bps", "fees_bps"]].tolist()
    assert buy == pytest.approx((100, -50, 10.05)) and sell == pytest.approx((100, -200, 10.1))
    assert portfolio.shortfalls_bps == pytest.approx([60.05, -89.9])


def test_a_resting_child_is_filled_by_the_opposite_quote_and_pays_the_makers_fee():
    costs = fees(fee_bps=10, maker_fee_bps=-2)
    portfolio, _ = worked(snapshots([99, 97, 97], CHANGE), Schedule(4, 1, 2 * S, 1), REST, costs=costs)
    assert portfolio.parents["rested"].tolist() == [1, 0]
    assert portfolio.shortfalls_bps == pytest.approx([-100 - 1.98, 300 + 9.7])  # bought at 99, and sold at 97


def test_what_the_book_cannot_fill_is_charged_at_its_worst_price():
    portfolio, _ = worked(snapshots([99] * 3, CHANGE), Schedule(50, 1, 2 * S, 1), WAIT)
    assert portfolio.shortfalls_bps == pytest.approx([(10 * 100 + 10 * 200 + 30 * 300) / 50] * 2)
    assert portfolio.parents["beyond_depth"].tolist() == [0.4, 0.4]


def test_each_parent_is_simulated_alone():
    portfolio, _ = worked(snapshots([99] * 9, CHANGE), Schedule(10, 1, 2 * S, 1), CROSS)
    assert portfolio.shortfalls_bps == pytest.approx([100] * 8)  # each takes the whole best level


@pytest.mark.parametrize("kind", [0, CHANGE])
@pytest.mark.parametrize("rule", [CROSS, WAIT])
def test_a_buy_and_a_sell_cancel_a_pure_drift(rule, kind):
    portfolio, _ = worked(snapshots(range(99, 120), kind), Schedule(6, 1, 6 * S, 3), rule)
    buys, sells = portfolio.parents["timing_bps"].reshape(-1, 2).T
    assert (buys > 100).all() and buys == pytest.approx(-sells)


@pytest.mark.parametrize("seed", range(25))
def test_every_parent_is_completed_and_none_is_overfilled(seed):
    draw, book = np.random.default_rng(seed), random_book(seed)
    book = book.with_columns(type=0) if seed % 3 == 0 else book
    schedule = Schedule(float(draw.choice([1, 7, 90])), 1, 40 * MS, int(draw.integers(1, 6)))
    costs = net(latency_ms=float(draw.choice([0, 1, 15])), latency_jitter=float(draw.choice([0, 1])))
    score, rule = draw.normal(size=book["ts"].n_unique()), {"cross_above": 1, "wait_below": -1}
    portfolio, traded = worked(book, schedule, rule, score, costs)
    quantities = traded.fills[:, matching.QUANTITY]
    # A buy's fills are followed by its sell's, so each run of one sign is a parent.
    totals = np.add.reduceat(quantities, np.flatnonzero(np.diff(np.sign(quantities), prepend=0)))
    assert len(totals) >= 8 and totals.tolist() == (portfolio.parents["side"] * schedule.quantity).tolist()


@pytest.mark.parametrize("seed", range(5))
def test_later_rows_and_scores_change_no_earlier_order(seed):
    book, cut_ns = random_book(seed), 130 * MS
    prices = pl.col("^(.*_px_.*|mid|price)$")
    changed = book.with_columns(prices + 3 * (pl.col("ts") > cut_ns))
    times = np.unique(book["ts"])
    score = np.random.default_rng(seed).normal(size=len(times))

    def sent(rows, raw):
        own = standardised(raw, np.zeros(len(raw), int), np.ones(len(raw), bool))
        orders = worked(rows, Schedule(12, 1, 50 * MS, 3), {"cross_above": 1, "wait_below": -1}, own)[1].orders
        orders["price"][orders["kind"] == CROSSING] = 0
        return orders[["sent_ns", "side", "price", "quantity"]].tolist()

    first, second = sent(book, score), sent(changed, np.where(times > cut_ns, 5 - score, score))
    early = [[order for order in orders if order[0] <= cut_ns] for orders in (first, second)]
    assert early[0] == early[1] and len(early[0]) > 20 and first != second


def test_a_sell_is_of_stock_that_is_held_and_goes_in_lots():
    costs = ladder(Backtest(), "XSHG", lot=4)["net"]
    portfolio, traded = worked(snapshots([99] * 8), Schedule(8, 4, 6 * S, 3), CROSS, costs=costs)
    assert traded.fills[:, matching.QUANTITY].tolist() == [4, 4, -4, -4]
    assert portfolio.parents["fees_bps"] == pytest.approx([42.5 * 1.01, 42.5 * 0.99])  # the oldest stamp duty is 40 bp


def test_a_score_that_always_leans_one_way_hurries_nobody():
    groups, scored = np.array([0, 1] * 4), np.array([True] * 7 + [False])
    found = standardised(np.array([0.3, 1, 0.3, 3, 0.3, 2, 0.3, 99]), groups, scored)
    assert found.tolist() == [0, 0, 0, 1, 0, 0, 0, 0]


def test_no_parent_spans_a_break():
    ts, rows = np.array([0, 100, 250, 4000, 4100, 4110, 4150, 4230]) * S, np.array([0, 1, 2, 3, 4, 8, 9, 10])
    assert (Schedule(1, 1, 100 * S, 1).starts(rows, ts) // S).tolist() == [0, 100, 4000, 4110]


@pytest.mark.parametrize("column", ["size", "volume", "turnover"])
def test_children_take_equal_shares_of_the_usual_volume(column):
    def day(*sizes):
        traded = {"type": 4 if column == "size" else 0, "size": None, column: sizes}
        rows = {"local_time": [time(9, 30), time(9, 31)], "halted": False, "spread": 1, "mid": 50}
        return pl.LazyFrame(rows | traded)

    curve = schedules.volume_curve([day(200, 150), day(400, 50)])
    start_ns = round(datetime(2024, 1, 2, 1, 30, tzinfo=UTC).timestamp()) * S
    times = Schedule(4, 1, 120 * S, 4, curve, "Asia/Shanghai").times(start_ns)
    assert (times - start_ns) / S == pytest.approx([0, 20, 40, 60, 120])
