from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lobtui.backtest import matching
from lobtui.backtest.accounts import TrackedAccounts, trade
from lobtui.backtest.market import Events, Market
from lobtui.backtest.matching import FEE, HELD, PRICE, QUANTITY, ROW
from lobtui.backtest.orders import tables
from lobtui.backtest.orders.follower import FOLLOWER
from lobtui.backtest.orders.interface import CROSSING, LIMIT, POST_ONLY, Program
from lobtui.backtest.orders.quoter import QUOTER
from lobtui.backtest.orders.session import OrderSession
from lobtui.backtest.orders.state import ORDER_NUMBER, RESTED
from lobtui.errors import InputError
from tests.backtest.orders.markets import (
    CAPITAL,
    MS,
    Resting,
    day_of,
    net,
    random_book,
    random_script,
    resting_fills,
    script,
    snapshots,
    traded,
)

SEEDS, QUEUES = st.integers(0, 10**6), st.sampled_from(["exact", "cautious", "optimistic"])
DELAYS = st.sampled_from([0, 1, 2.5, 7])
LATENCIES = st.fixed_dictionaries(
    dict.fromkeys(("latency_ms", "cancel_latency_ms", "report_latency_ms"), DELAYS)
    | {"latency_jitter": st.sampled_from([0, 1])}
)
WAIT = (0, 0, 1, 0, POST_ONLY, -1)


@cache
def variant(strategy, steady, reacts):
    return replace(strategy, steady=steady, reacts=reacts)


@given(SEEDS, QUEUES, LATENCIES)
def test_resting_orders_fill_as_the_plain_rules_say(seed, queue, latencies):
    day = day_of(book := random_book(seed))
    _, fills, orders, *_ = traded(day, random_script(seed, len(day.ts)), queue=queue, **latencies)
    rested, numbers = fills[:, RESTED] > 0, fills[:, ORDER_NUMBER].astype(int)
    taken = np.bincount(numbers[~rested], np.abs(fills[~rested, QUANTITY]), len(orders))
    resting = [
        Resting(k, order["side"], order["price"], order["quantity"] - taken[k], order["live_ns"], order["cancel_ns"])
        for k, order in enumerate(orders)
        if not np.isnan(order["first_ahead"])
    ]
    found = [tuple(fill) for fill in fills[rested][:, [ROW, ORDER_NUMBER, QUANTITY]].tolist()]
    assert found and sorted(found) == sorted(resting_fills(book, resting, queue))

    rows, own = fills[rested, ROW].astype(int), orders[numbers[rested]]
    assert np.all((own["live_ns"] < day.market.ts[rows]) & (day.market.ts[rows] <= own["cancel_ns"]))
    assert np.all(np.bincount(rows, np.abs(fills[rested, QUANTITY]), book.height) <= book["size"].to_numpy())
    assert np.all(fills[rested, PRICE] == own["price"])


@given(SEEDS, LATENCIES, st.booleans())
def test_cash_and_position_follow_from_the_fills_and_the_parts_sum_to_the_profit(seed, latencies, closes):
    day = day_of(random_book(seed).with_columns(pl.col("ts") * 10), closes=closes)
    portfolio = TrackedAccounts(random_script(seed, len(day.ts)), net(**latencies), CAPITAL, ["X"], in_full=True)
    orders = portfolio.trade(day, slice(0, len(day.ts))).orders
    portfolio.end_date()
    (times, fills), found = portfolio.fills(), portfolio.performance()
    quantity, mids = fills[:, QUANTITY], day.market.mid
    assert fills[:, HELD].tolist() == quantity.cumsum().tolist() and not (closes and fills[-1, HELD])
    assert orders["side"] @ (orders["quantity"] - orders["left"]) == quantity.sum()
    assert found.pnl == pytest.approx(quantity @ (mids[-1] - fills[:, PRICE]) - fills[:, FEE].sum())
    later = np.array([mids[day.market.ts <= ts + 10**9][-1] for ts in times])
    assert found.pnl_parts.to_json() == pytest.approx(
        {
            "spread": quantity @ (fills[:, matching.MARK] - fills[:, PRICE]),
            "adverse_selection": quantity @ (later - fills[:, matching.MARK]),
            "inventory": quantity @ (mids[-1] - later),
            "fees": -fills[:, FEE].sum(),
        },
        abs=1e-6,
    )
    assert found.rebates == pytest.approx(-fills[fills[:, FEE] < 0, FEE].sum()) and found.rebates > 0


@given(SEEDS, QUEUES, LATENCIES, st.booleans(), st.lists(st.integers(0, 149), max_size=40))
def test_batches_give_the_result_of_the_whole_day(seed, queue, latencies, sampled, cuts):
    day = day_of(random_book(seed), np.arange(15, 200, 3) * MS)
    (events, traits), market, program = day.order_flow, day.market, random_script(seed, len(day.ts))
    if sampled:
        events, traits = events._replace(kind=events.kind * (events.kind > 3)), traits._replace(sampled=True)

    def in_batches(ends):
        session = OrderSession(program.strategy, traits, net(queue=queue, **latencies), matching.new_account(CAPITAL))
        equity = []
        for before, last in pairwise([-1, *ends]):
            own = slice(max(before, 0), last + 1)
            due = slice(*np.searchsorted(day.rows, [before + 1, last + 1]))
            rows = Market(*(np.ascontiguousarray(column[..., own]) for column in market[:5]))
            decisions = day.rows[due] - own.start, day.ts[due], program[due]
            until_ns = market.ts[last + 1] if last < 149 else market.ts[-1] + 10**9
            equity += list(session.feed(rows, Events(*(column[own] for column in events)), *decisions, until_ns))
        return equity, session.fills.tobytes(), tables.orders_frame(session.orders).rows()

    assert in_batches(sorted({*cuts, 149})) == in_batches([149])


@given(SEEDS, st.integers(30, 140))
def test_later_rows_change_nothing_that_came_before(seed, cut):
    book, other = random_book(seed), random_book(seed + 1)
    cut_ns = book["ts"][cut]
    changed = pl.concat([book.filter(pl.col("ts") <= cut_ns), other.with_columns(pl.col("ts") + cut_ns + 1)])
    times = np.arange(15, 400, 2) * MS
    sent = [traded(day_of(each, times), random_script(seed, len(times))).orders for each in (book, changed)]
    first, second = (tables.orders_frame(orders[orders["sent_ns"] <= cut_ns]) for orders in sent)
    assert first.select("side", "price", "quantity", "sent_ts").equals(second["side", "price", "quantity", "sent_ts"])


def outcomes(book, steps, **settings):
    day = day_of(book, closes=False)
    orders = traded(day, script(steps + [WAIT] * (book.height - len(steps))), **settings).orders
    return tables.orders_frame(orders).select("price", "filled", "status").rows()


def test_what_each_kind_of_order_does_when_it_would_cross():
    book = snapshots([100] * 3, kind=1)
    assert outcomes(book, [(25, 0, 1, 3, POST_ONLY, -1)]) == [(103, 0, "refused")]
    assert outcomes(book, [(25, 0, 1, 3, LIMIT, -1)]) == [(103, 20, "cancelled")]
    assert outcomes(book, [(25, 0, 1, 0, CROSSING, -1), (25, 0, 1, 0, CROSSING, -1)]) == [
        (None, 25, "filled"),
        (None, 5, "cancelled"),
    ]
    assert outcomes(book, [(1, 0, 1, 1, POST_ONLY, -1), (1, 0, -1, 1, LIMIT, -1)])[1] == (101, 0, "refused")


def test_on_a_sampled_book_a_cancel_and_a_crossing_order_wait_for_the_next_snapshot():
    steps = [(5, 0, 1, 0, POST_ONLY, -1), (0, 0, 1, 0, POST_ONLY, 0)]
    assert outcomes(snapshots([100, 100, 98, 98]), steps) == [(100, 5, "filled")]
    assert outcomes(snapshots([100, 100, 100, 98, 98]), steps) == [(100, 0, "cancelled")]
    day = day_of(snapshots([100, 105, 110]), closes=False)
    assert traded(day, script([(1, 0, 1, 0, CROSSING, -1), WAIT, WAIT]), latency_ms=0).fills[0, PRICE] == 107


def test_each_message_takes_its_own_time():
    day = day_of(snapshots([100, 100, 98, 98, 98]), np.array([0, 3, 4]) * 10**9, closes=False)
    day = replace(day, order_flow=day.order_flow._replace(traits=day.order_flow.traits._replace(sampled=False)))
    steps = script([(5, 1, 1, 0, POST_ONLY, -1), (0, 0, 1, 0, POST_ONLY, 0), WAIT])
    bought, answer = traded(day, steps, latency_ms=2, cancel_latency_ms=30, report_latency_ms=400).orders
    assert (bought["live_ns"], bought["end_ns"]) == (2 * MS, 2000 * MS)
    assert (answer["sent_ns"], answer["live_ns"], answer["end_ns"]) == (2400 * MS, 2402 * MS, 3030 * MS)


def test_latencies_are_drawn_from_a_seeded_lognormal():
    day, steps = day_of(snapshots([100] * 4000)), script([(1, 0, 1, 3, POST_ONLY, -1)] * 4000)

    def drawn(seed):
        costs = net(latency_ms=3, latency_jitter=0.5)._replace(seed=seed)
        orders = trade(day, steps, costs, matching.new_account(CAPITAL)).orders
        return np.log((orders["live_ns"] - orders["sent_ns"]) / (3 * MS))

    assert (drawn(0).mean(), drawn(0).std()) == pytest.approx((0, 0.5), abs=0.03)
    assert np.array_equal(drawn(0), drawn(0)) and not np.array_equal(drawn(0), drawn(1))


def test_a_trade_that_is_repeated_as_a_cancel_moves_the_queue_once():
    events = {"type": [1, 4, 3, 4, 1], "size": [1.0, 4, 4, 6, 1], "ts": np.array([0, 1, 1, 2, 3]) * 10**9}
    book = snapshots([100] * 5).with_columns(pl.Series(*column) for column in events.items())
    day = day_of(book.with_columns(side=1, price=100.0), np.array([0, 3]) * 10**9, closes=False)
    assert not len(traded(day, script([(1, 0, 1, 0, POST_ONLY, -1), WAIT]), queue="optimistic").fills)


@given(SEEDS, LATENCIES, st.booleans(), st.booleans(), st.booleans(), st.sampled_from([CAPITAL, 10]))
def test_sparing_a_steady_strategy_its_idle_calls_changes_nothing(seed, latencies, follows, reacts, funded, capital):
    """Borrowing is so dear that the small account may be ruined while nothing happens."""
    day = day_of(random_book(seed), np.arange(10, 600) * MS // 2)
    funding = np.outer([1e-11, -1e-11], day.market.ts // (20 * MS) * 20 * MS) if funded else day.market.funding
    day = replace(day, market=day.market._replace(funding=funding))
    score = np.random.default_rng(seed).integers(-1, 2, 59).repeat(10) * 1.0
    grid = {"half_spread": 1, "skew": 0.5, "signal_weight": 50, "levels": 2, "grid_ticks": 1, "requote_ticks": 1}
    steady = Program.of(FOLLOWER, score) if follows else Program.of(QUOTER, score, **grid)
    costs = net(quantity=2, **latencies)._replace(borrow_per_ns=1e-9)
    accounts = matching.new_account(capital), matching.new_account(capital)
    first, second = (
        trade(day, replace(steady, strategy=variant(steady.strategy, is_steady, reacts)), costs, account)
        for is_steady, account in zip((True, False), accounts, strict=True)
    )
    assert len(first.orders) and first.equity.tolist() == second.equity.tolist() and np.array_equal(*accounts)
    assert tables.orders_frame(first.orders).equals(tables.orders_frame(second.orders))


def test_the_exact_queue_needs_order_ids():
    with pytest.raises(InputError, match="needs order ids"):
        outcomes(snapshots([100] * 3), [], queue="exact")


KNOWN = {
    "AMZN": {"cautious": (466, -0.386), "exact": (467, -0.373), "optimistic": (481, -0.304)},
    "GOOG": {"cautious": (452, -0.053), "exact": (455, -0.041), "optimistic": (457, -0.038)},
}


@pytest.mark.parametrize("symbol", KNOWN)
def test_the_known_answers_on_real_days(lab, real_data, symbol):
    pool = lab.pool(next((real_data / "lobster").glob(f"*_{symbol}_*.zip")))
    day = day_of(pool.scan(pool.parts[0]).collect())
    market, first_ns, found = day.market, np.datetime64("2012-06-21T13:35", "ns").astype(int), {}
    for queue in KNOWN[symbol]:
        markouts, costs = [], net(queue=queue, latency_ms=1)
        for sent_ns in first_ns + np.arange(760) * 30 * 10**9:
            ts = np.array([sent_ns, sent_ns + 20 * 10**9])
            alone = replace(day, ts=ts, rows=np.searchsorted(market.ts, ts, side="right") - 1, closes=False)
            for side in (1, -1):
                steps = script([(1, 0, side, 0, POST_ONLY, -1), WAIT])
                (order,) = trade(alone, steps, costs, matching.new_account(CAPITAL)).orders
                if not order["left"]:
                    later = market.mid[np.searchsorted(market.ts, order["first_fill_ns"] + 10**9, side="right") - 1]
                    markouts.append(side * (later / order["price"] - 1) * 1e4)
        found[queue] = len(markouts), round(np.mean(markouts), 3)
    assert found == KNOWN[symbol]
