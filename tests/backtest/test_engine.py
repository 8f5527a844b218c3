from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lobtui.backtest import costs, foresight, matching, rules, sensitivity
from lobtui.backtest.accounts import TrackedAccounts, trade
from lobtui.backtest.market import BookDay, BookTraits, Events, Market, OrderFlow
from lobtui.data.columns import Event
from lobtui.study.backtest import Backtest
from tests.helpers import ladder

FREE = {"fee_per_share": 0, "maker_fee_per_share": 0, "borrow_bps": 0, "latency_ms": 0}
WALKS = st.lists(st.integers(-3, 3), min_size=3, max_size=40).map(lambda steps: 200.0 + np.cumsum(steps))


def make_day(mids, sizes=1e9, halted=(), trades=(), decisions=None):
    """A row a second, with levels 0.5 and 1.5 from the mid. Trades are (row, side, price, size)."""
    mid = np.array(mids, float)
    price = mid + np.array([[0.5, 1.5], [-0.5, -1.5]])[..., None]
    traded, ts = np.zeros((3, len(mid))), np.arange(len(mid)) * 10**9
    for row, *values in trades:
        traded[:, row] = values
    tradable = ~np.isin(np.arange(len(mid)), halted)
    market = Market(ts, mid, tradable, price, np.ones_like(price) * sizes)
    rows = np.arange(len(mid)) if decisions is None else np.array(decisions)
    side, kind = traded[0].astype(np.int8), np.where(traded[0], Event.EXECUTION, Event.SNAPSHOT).astype(np.int8)
    events = Events(kind, side, *traded[1:], np.full(len(mid), -1))
    return BookDay(
        market,
        rows,
        ts[rows],
        np.append(mid[0], mid[:-1])[rows],
        True,
        "X",
        order_flow=OrderFlow(events, BookTraits(0.25, 2, sampled=False, has_order_ids=False)),
    )


def rung(name="net", venue="simulated", **settings):
    return ladder(Backtest(**FREE | settings), venue)[name]


def metrics(day, targets, priced, risk_free=0.0):
    portfolio = TrackedAccounts(np.array(targets, np.int8), priced, 10_000, ["X"], risk_free, in_full=True)
    portfolio.trade(day, slice(0, len(targets)))
    portfolio.end_date()
    return portfolio.performance().to_json()


def fills(day, targets, priced):
    rows = trade(day, np.array(targets, np.int8), priced, matching.new_account(10_000))[1]
    return [tuple(row) for row in rows[:, [matching.ROW, matching.QUANTITY, matching.PRICE]].tolist()]


def follow(calls, shorts=False):
    return rules.follow(np.array(calls, np.int8), np.zeros(len(calls), bool), shorts)


def test_the_known_answer():
    found = metrics(make_day([100, 100, 101, 100, 102, 103]), follow([1, 1, 0, -1, 1, 0]), rung("mid"))
    known = {"total_return": 0.00980392, "average_return": 0.00198059, "volatility": 0.00828452}
    known |= {"sharpe": 0.267289, "max_drawdown": 0.00990099, "trades": 4, "hit_rate": 0.5, "max_turnover": 0.5}
    assert {key: found[key] for key in known} == pytest.approx(known, rel=2e-6)


def test_each_rung_prices_as_documented():
    day, targets = make_day([100, 102, 105, 109]), [0, 1, 0, 0]
    found = {
        name: fills(day, targets, rung(name, latency_ms=1000, stale_mid=True, quantity=1))
        for name in ("stale_mid", "mid", "latency", "spread")
    }
    assert {name: [price for _, _, price in rows] for name, rows in found.items()} == {
        "stale_mid": [100, 102],
        "mid": [102, 105],
        "latency": [105, 109],
        "spread": [105.5, 108.5],
    }


def test_net_walks_the_depth_pays_fees_and_fills_no_more_than_is_shown():
    day = make_day([100, 110], sizes=10)
    assert fills(day, [1, 0], rung(quantity=15)) == [
        (0, 15, pytest.approx(100 + 5 / 6)),
        (1, -15, pytest.approx(109 + 1 / 6)),
    ]
    assert fills(day, [1, 0], rung(quantity=50))[0] == (0, 20, 101)
    found = metrics(day, [1, 0], rung(quantity=10, fee_per_share=0.1, fee_bps=10))
    assert found["total_return"] * 10_000 == pytest.approx(90 - 2 - 2.1)
    assert found["average_buy_cost"] == pytest.approx(5 + 1 + 1.005)


def test_all_in_buys_whole_shares_with_no_more_than_the_cash():
    assert fills(make_day([100, 100], sizes=50), [1, 0], rung(fee_per_share=0.02))[0][1] == 98
    assert fills(make_day([100, 100]), [1, 0], rung(fraction=0.5))[0][1] == 49
    assert fills(make_day([100, 100]), [1, 0], rung(max_position=7))[0][1] == 7
    assert fills(make_day([100, 100]), [1, 0], rung(venue="binance"))[0][1] == pytest.approx(1e4 / 100.5 / 1.001)


def test_two_orders_never_take_the_same_liquidity():
    buys = [fill for fill in fills(make_day([100] * 6, sizes=10), [1, 0, 1, 0, 1, 0], rung(quantity=10)) if fill[1] > 0]
    assert buys == [(0, 10, 100.5), (2, 10, 101.5)]
    moved = fills(make_day([100, 100, 110, 100, 100], sizes=10), [1, 0, 0, 1, 0], rung(quantity=10))
    assert moved[2] == (3, 10, 100.5)  # the level left the book, and came back new


def test_nothing_trades_in_a_halt():
    assert [row for row, _, _ in fills(make_day([100] * 5, halted=[0, 1]), [1] * 5, rung())] == [2, 4]
    assert [row for row, _, _ in fills(make_day([100] * 5, halted=[2, 3], decisions=[0, 2]), [1, 1], rung())] == [0, 4]
    endless = metrics(make_day([100] * 3, halted=[1, 2]), [1] * 3, rung(quantity=1))
    assert (endless["trades"], endless["total_return"]) == (2, pytest.approx(-2e-4))


def test_shorts_pay_to_borrow_and_futures_need_their_terms():
    paid = metrics(make_day([100] * 3), [-1, -1, 0], rung(quantity=10, borrow_bps=1e4))["total_return"] * 10_000 + 10
    assert paid == pytest.approx(-1000 * 2e9 / costs.YEAR_NS, rel=1e-4)
    assert "net" not in ladder(Backtest(), "XCME")
    contract = rung(venue="XCME", multiplier=50, fee_per_contract=2, quantity=1)
    assert metrics(make_day([100, 103]), [1, 0], contract)["total_return"] * 10_000 == pytest.approx(96)


@given(WALKS, st.booleans())
def test_the_oracle_never_draws_down_at_mid(mids, shorts):
    targets = follow(np.sign(np.diff(mids, append=mids[-1])), shorts)
    assert metrics(make_day(mids), targets, rung("mid"))["max_drawdown"] < 1e-12


@given(WALKS, st.randoms(), st.floats(0, 50), st.floats(0, 50))
def test_higher_fees_never_raise_the_return_of_the_same_trades(mids, random, fee, more):
    day, targets = make_day(mids, sizes=4), [random.choice([-1, 0, 1]) for _ in mids]
    cheap, dear = (metrics(day, targets, rung(quantity=5, fee_bps=bps)) for bps in (fee, fee + more))
    assert cheap["trades"] == dear["trades"] and dear["total_return"] <= cheap["total_return"] + 1e-12


@given(WALKS.map(lambda mids: mids[:6]))
def test_the_ceiling_is_the_best_of_all_positions(mids):
    day, priced = make_day(mids), rung(quantity=1, fee_per_share=0.2)

    def earned(targets):
        return trade(day, np.array(targets, np.int8), priced, matching.new_account(1e4))[0][-1]

    best = max(map(earned, product([-1, 0, 1], repeat=len(mids))))
    assert earned(foresight.ceiling(day, priced, 1e4, True)) == pytest.approx(best, abs=1e-9)
    assert 1e4 <= earned(foresight.horizon_ceiling(day, priced, 1e4, True, np.arange(len(mids)) + 1)) <= best + 1e-9


def test_a_horizon_whose_moves_are_inside_the_spread_cannot_pay():
    day = make_day(100 + 0.5 * np.arange(9))
    assert not foresight.horizon_ceiling(day, rung(), 1e4, True, np.arange(9) + 1).any()
    assert foresight.horizon_ceiling(day, rung(), 1e4, True, np.arange(9) + 4).any()


def passive(trades, targets=(1,) * 6, sizes=10, mids=(100,) * 6, **settings):
    day = make_day(mids, sizes, trades=trades)
    return [fill for fill in fills(day, targets, rung(execution="passive", quantity=5, **settings)) if fill[1] > 0]


def test_a_resting_order_fills_only_once_the_queue_ahead_has_traded():
    assert passive([(1, 1, 99.5, 6), (2, 1, 99.5, 4)]) == []
    assert passive([(1, 1, 99.5, 6), (2, 1, 99.5, 7), (3, 1, 99.5, 9)]) == [(2, 3, 99.5), (3, 2, 99.5)]
    assert passive([(1, -1, 100.5, 99)]) == []
    assert passive([(2, 1, 98.5, 2)]) == [(2, 2, 99.5)]  # a trade through its price
    assert passive([(3, 1, 99.5, 4)], sizes=np.array([10, 3, 50, 46, 46, 46])) == [(3, 1, 99.5)]


def test_a_resting_order_is_picked_off_by_quotes_that_move_through_it():
    assert passive([], mids=(100, 100, 97, 97, 97, 97), sizes=2)[:2] == [(2, 4, 99.5)]  # two levels of 2
    assert passive([], mids=(100, 100, 103, 103, 103, 103)) == []


def test_latency_delays_both_the_order_and_its_cancel():
    assert passive([(1, 1, 99.5, 99)], latency_ms=1500) == []
    assert passive([(3, 1, 99.5, 99)], targets=[1, 1, 0, 0, 0, 0], latency_ms=1500) == [(3, 5, 99.5)]
    assert passive([(3, 1, 99.5, 99)], targets=[1, 1, 0, 0, 0, 0], latency_ms=500) == []


def test_passive_results_have_a_fill_rate_and_a_mark_out():
    day = make_day([100, 100, 99.25, 99.25], sizes=10, trades=[(1, 1, 99.5, 12)], decisions=[0, 3])
    found = metrics(day, [1, 0], rung(execution="passive", quantity=5))
    assert (found["fill_rate"], found["markout_bps"]) == (0.4, pytest.approx(-0.25 / 99.5 * 1e4))


def test_a_threshold_strategy_holds_for_its_time_and_resets_at_a_close():
    strength, closes = np.array([0.1, 0.6, -0.9, 0.0, 0.0, -0.7, -0.7, 0.0]), np.arange(8) == 6
    assert rules.thresholded(strength, np.arange(8), closes, 0.5, 3, True).tolist() == [0, 1, 1, 1, 0, -1, 0, 0]


def test_break_even_points():
    curve = [(fee, np.expm1(0.03 - 0.01 * fee)) for fee in (0, 1, 5)]
    assert (sensitivity.break_even_fee(curve), sensitivity.break_even_latency(curve)) == (pytest.approx(3), 1)
    assert sensitivity.break_even_fee([(0, -0.95), (1, -0.951)]) is None
    losing = [(fee, np.expm1(-0.02 - 0.01 * fee)) for fee in (0, 1, 5)]
    assert (sensitivity.break_even_fee(losing), sensitivity.break_even_latency(losing)) == (pytest.approx(-2), None)
