import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest

from lobtui.backtest.matching import FEE, FILL_WIDTH, PNL, PRICE, QUANTITY
from lobtui.events import log
from lobtui.events.types import Queued
from lobtui.monitoring.monitor import Monitor
from lobtui.monitoring.origin import Origin
from lobtui.monitoring.publisher import Publisher
from lobtui.results.backtest import Performance
from lobtui.sessions.folders import Follower, Session
from lobtui.streaming.update import Account, Filled, Form, Keys, Predicted, Update

START, MINUTE = 1_700_000_000 * 10**9, 60 * 10**9
ORIGIN = Origin(
    model="m",
    timezone="UTC",
    seen_until_ns=START - 2,
    made_ns=START - 1,
    horizon=1,
    sample_ns=MINUTE,
    median_score=0,
    mean_score=0,
    mean_score_size=1,
    decisions=100,
    backtest=Performance.model_construct(trades=10, pnl=5.0, round_trips=5),
    profile=None,
    doubts=[],
    simulated=False,
)


def market(count, edge, cost=0.0, step=MINUTE, seed=0, trend=0):
    """One symbol's decisions, each of which holds the sign of its score for a step. In a trend it only buys."""
    rng = np.random.default_rng(seed)
    score = np.ones(count) if trend else rng.normal(size=count)
    moves = np.append(0, edge * score[:-1] + rng.normal(trend, size=count - 1))
    position, pnl = np.sign(score), np.append(0, np.sign(score[:-1])) * moves - cost
    columns = {"score": score, "position": position, "traded": np.diff(position, prepend=0), "profit": pnl.cumsum()}
    prices = dict.fromkeys(("open", "high", "low", "close"), 10_000 + moves.cumsum())
    return pl.DataFrame(
        {"symbol": "X", "ts": START + step * np.arange(count), "pnl": pnl, "fee": cost} | columns | prices
    )


def update_of(rows):
    ts, mid, score = (rows[name].to_numpy() for name in ("ts", "close", "score"))
    keys, fills, last = Keys("X", 0, ts, ts), np.zeros((len(rows), FILL_WIDTH)), rows.row(-1, named=True)
    fills[:, [QUANTITY, PRICE, FEE, PNL]] = rows.select("traded", "close", "fee", "pnl").to_numpy()
    account = Account("X", last["ts"], last["close"], last["position"], last["profit"], None)
    predicted = Predicted(keys, np.zeros((len(rows), 1)), dict, mid, score)
    return Update(Form("m", ["x"], predicted, 1.0), [predicted], [Filled(keys, fills)], standing=[account])


def watched(rows, monitor=None, **changes):
    monitor = monitor or Monitor(replace(ORIGIN, **changes))
    monitor.observe(rows, update_of(rows), 0.001)
    return monitor


@pytest.mark.parametrize(
    ("changes", "period", "grade", "said"),
    [
        ({}, "forward", "tradable", "This is a forward test"),
        ({"made_ns": 2**62}, "later", "unproven", "Not a forward test"),
        ({"simulated": True}, "later", "unproven", "Not a forward test"),
        ({"seen_until_ns": 2**62}, "seen", None, "No new evidence"),
        ({"doubts": ["The fees are a guess."]}, "forward", "unproven", "This is a forward test"),
    ],
)
def test_the_verdict_says_what_the_rows_are_to_the_model(changes, period, grade, said):
    verdict = watched(market(1000, 1, step=60 * MINUTE), **changes).findings().verdict
    assert (verdict.period, verdict.grade) == (period, grade)
    assert verdict.reasons[0].startswith(said)


@pytest.mark.parametrize(
    ("count", "edge", "cost", "grade"),
    [(15, 5, 0, "inconclusive"), (30_000, 0, 0, "no-skill"), (1000, 1, 2, "not-tradable"), (1000, 1, 0, "unproven")],
)
def test_grades(count, edge, cost, grade):
    assert watched(market(count, edge, cost)).findings().verdict.grade == grade


def test_rows_that_the_run_saw_add_nothing_to_the_evidence_of_later_ones():
    rows = market(1010, 1)
    found = watched(rows, seen_until_ns=START + 999 * MINUTE).findings()
    assert found.decisions == {"seen": 1000, "later": 0, "forward": 10}
    assert found.verdict.grade == "inconclusive"
    assert found.verdict.net_profit.value == pytest.approx(rows["pnl"][1001:].sum())
    assert found.net_profit == pytest.approx(rows["pnl"].sum())


def test_a_profit_must_be_clearer_the_more_tests_were_begun():
    monitor = watched(market(1000, 0.12, step=60 * MINUTE))
    assert monitor.findings().verdict.grade == "tradable"
    monitor.tries = 500
    verdict = monitor.findings().verdict
    assert verdict.grade == "unproven" and "luckiest of the 500 tests" in verdict.reasons[-1]


def test_a_trend_is_neither_skill_nor_a_reason_to_trade():
    verdict = watched(market(3000, 0, step=60 * MINUTE, trend=1)).findings().verdict
    assert verdict.net_profit.low > 0
    assert verdict.grade in ("inconclusive", "no-skill")


def test_batches_and_restarts_change_nothing_and_the_state_stays_small():
    rows, origin = market(20_000, 0.1, step=10**9), replace(ORIGIN, horizon=7, sample_ns=10**9)
    monitor, sizes = Monitor(origin), []
    for piece in rows.iter_slices(997):
        saved = watched(piece, monitor).save()
        monitor = Monitor(origin, saved)
        sizes.append(len(saved))
    whole, pieces = watched(rows, Monitor(origin)).findings().verdict, monitor.findings().verdict
    assert pieces.net_profit.to_json() == pytest.approx(whole.net_profit.to_json())
    assert pieces.direction_accuracy.to_json() == pytest.approx(whole.direction_accuracy.to_json())
    assert sizes[-1] < 1.3 * sizes[0]


def test_latency_quantiles():
    monitor, rows = Monitor(ORIGIN), market(2, 0)
    for ms in range(1, 201):
        monitor.observe(rows, update_of(rows), ms / 1e3)
    latency = monitor.findings().latency
    assert (latency.median_ms, latency.p99_ms, latency.worst_ms) == pytest.approx((100, 198, 200), rel=0.025)


def test_a_weeks_log_stays_small_and_a_follower_still_sees_the_latest(tmp_path):
    run = Session(tmp_path).new_run()
    run.log(Queued("s", job="paper"))
    now, view = run.glance().created_t, watched(market(500, 0)).view("flowing").to_json()
    monitor, publisher = (
        SimpleNamespace(view=lambda feed: SimpleNamespace(to_json=lambda: view)),
        Publisher(run, lambda: now),
    )
    born = now
    for age in np.geomspace(0.1, 7 * 86_400, 600):
        now = born + age
        publisher.publish(monitor, "flowing")
    assert len(log.read(run.events)) < 400
    assert run.events.stat().st_size < 5e6
    run.latest.write_text(json.dumps({"v": 1, "t": now, "kind": "snapshot", "view": {"newest": 1}}) + "\n")
    assert Follower(run).poll().snapshot.view == {"newest": 1}
