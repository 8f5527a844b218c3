"""A venue's taxes and rules, ruin and sampled books, on days that can be worked out by hand."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lobtui.backtest import matching
from lobtui.backtest.accounts import Accounts, trade
from tests.backtest.test_engine import WALKS, fills, make_day, metrics, rung

HOUR_NS = 3600 * 10**9


def in_shanghai(day, start, hours_apart=1):
    """The same day, with its rows from this time in UTC."""
    ts = round(start.replace(tzinfo=UTC).timestamp()) * 10**9 + np.arange(len(day.ts)) * hours_apart * HOUR_NS
    return replace(day, market=day.market._replace(ts=ts), ts=ts, closes=False, _arrivals={})


def traded(day, targets, priced):
    return trade(day, np.array(targets, np.int8), priced, matching.new_account(1e6))[1]


@pytest.mark.parametrize(("day", "duty_bps"), [(25, 10), (26, 10), (27, 5)])
def test_stamp_duty_is_on_sales_at_the_rate_of_their_date(day, duty_bps):
    market = in_shanghai(make_day([100, 100]), datetime(2023, 8, day, 2), hours_apart=24)
    bought, sold = traded(market, [1, 0], rung(venue="XSHG", fee_bps=0, quantity=100))[:, matching.FEE]
    assert (bought, sold) == (0, pytest.approx(9950 * duty_bps / 1e4))


def test_what_is_bought_in_lots_cannot_be_sold_until_the_venues_next_day():
    day = in_shanghai(make_day([100] * 5), datetime(2021, 3, 1, 13))  # midnight there is the fourth row
    for name in ("mid", "net"):
        assert [row for row, _, _ in fills(day, [1, 0, 0, 0, 0], rung(name, "XSHG", quantity=100))] == [0, 3]
    assert traded(day, [1] * 5, rung(venue="XSHG", quantity=250))[0, matching.QUANTITY] == 200


@given(WALKS, st.randoms(), st.sampled_from([None, 100, 300]), st.sampled_from(["aggressive", "passive"]))
def test_no_day_sells_more_than_was_held_when_it_began(mids, random, holding, execution):
    prints = [(row, side := random.choice([-1, 1]), mid - 9 * side, 1e3) for row, mid in enumerate(mids)]
    day = in_shanghai(make_day(mids, trades=prints), datetime(2021, 3, 1, 16), hours_apart=3)
    priced = rung(venue="XSHG", quantity=100, holding=holding, execution=execution)
    rows, held = traded(day, [random.choice([-1, 0, 1]) for _ in mids], priced), holding or 0
    for date in range(len(mids) // 8 + 1):
        today = rows[rows[:, matching.ROW] // 8 == date, matching.QUANTITY]
        assert -today[today < 0].sum() <= held
        held += today.sum()


def test_around_a_holding_it_buys_only_what_it_can_sell_again_that_day():
    day = in_shanghai(make_day([100] * 8), datetime(2021, 3, 1, 16))
    found = traded(day, [-1, 0, 1, 0, 1, 0, -1, 0], rung(venue="XSHG", quantity=100, holding=200))
    assert found[:, matching.HELD].tolist() == [-100, 0, 100, 0]


def test_an_account_that_is_wiped_out_stays_so():
    found = metrics(make_day([100, 300, 100, 50, 25]), [-1] * 5, rung("mid"))
    assert (found["total_return"], found["max_drawdown"], found["liquidated"]) == (-1, 1, 1)


def test_a_loss_beyond_one_symbols_capital_is_borne_by_the_others():
    accounts = Accounts(np.array([-1, -1, -1], np.int8), rung("mid"), 4000, "WXYZ")
    accounts.trade(make_day([100, 300, 100]), slice(0, 3))
    assert accounts.total_return == pytest.approx(-0.5)


def test_on_a_sampled_book_an_order_meets_the_next_snapshot():
    day = replace(make_day([100, 101, 102, 103, 104], decisions=[0, 4]), snapshots=np.array([0, 2, 3, 4]))
    met = {ms: fills(day, [1, 0], rung("latency", latency_ms=ms))[0][2] for ms in (0, 900, 2000, 2001)}
    assert met == {0: 102, 900: 102, 2000: 102, 2001: 103}


def test_a_position_is_held_through_a_halt_that_ends_the_day(lab, tmp_path):
    def day(number, price, halted_from=60):
        times = [datetime(2024, 1, 8 + number, 10, minute) for minute in range(60)]
        mid = price + 0.01 * (np.arange(60) // 2 % 2)
        levels = {"ask_px_1": mid + 0.01, "ask_sz_1": 10**6, "bid_px_1": mid - 0.01, "bid_sz_1": 10**6}
        return pl.DataFrame({"ts": times, **levels, "halted": np.arange(60) >= halted_from})

    pl.concat([day(0, 100), day(1, 100), day(2, 100, halted_from=30), day(3, 75)]).write_csv(tmp_path / "AAA.csv")
    lab.import_data(tmp_path / "AAA.csv", venue="XNAS")
    settings = {"only": "last_move", "samples.clock": "events", "features.window": 2}
    held = lab.run("imbalance", settings).summary["backtests"]["buy_and_hold"]["net"]
    assert held["total_return"] == pytest.approx(-0.25, abs=0.01)
