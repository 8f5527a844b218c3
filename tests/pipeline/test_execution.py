"""The `schedule` strategy, from end to end on simulated books."""

from dataclasses import replace

import polars as pl
import pytest

from lobtui.audit.evidence import Saving
from lobtui.audit.verdict import judge
from lobtui.charts.report import as_html
from lobtui.errors import InputError
from lobtui.results.execution import Shortfall
from lobtui.results.models import Estimate
from tests.audit.test_verdict import PROVEN, SAMPLE, auc
from tests.tui.test_journeys import workstation

QUICK = {"only": "logistic", "backtest.strategy": "schedule", "backtest.parent_ms": 30_000}
WALK = {"backtest.slicing": "volume", "backtest.parent_ms": 15_000, "split.kind": "expanding", "split.folds": 2}
WALK |= {"data.symbols": "AAA"}


def test_a_run_reports_its_saving_and_no_profit(lab, week):
    result = lab.run("imbalance", QUICK | WALK, data=week)
    own, plain = (result.summary["execution"][name] for name in ("logistic", "no_signal"))
    saving = own["saving_bps"]
    assert saving["value"] == pytest.approx(plain["shortfall_bps"] - own["shortfall_bps"])
    assert 0 < saving["low"] < saving["value"] < saving["high"] and len(own["tuned"]) > 1
    assert not result.summary["backtests"] and result.verdict["grade"] == "unproven"
    assert "lowers the cost of trading that you must do anyway" in result.verdict["reasons"][1]
    assert not any(word in " ".join(result.verdict["reasons"]) for word in ("profit", "return"))
    assert lab.sql("SELECT net, saving_bps FROM runs").row(0) == (None, pytest.approx(saving["value"]))
    assert f"Cost of {own['parents']} parent orders" in as_html(result.run)

    parents = result.parents().filter(strategy="logistic")
    assert len(parents) == own["parents"] and parents["shortfall_bps"].mean() == pytest.approx(own["shortfall_bps"])
    filled = lab.sql("SELECT sum(filled) FROM orders WHERE strategy = 'logistic'").item()
    trades = result.trades().filter(strategy="logistic")
    assert filled == parents["quantity"].sum() == trades["quantity"].abs().sum()
    # Each buy has a sell of the same size and arrival mid, so all that the fills paid is the shortfall.
    paid = trades.select(pl.col("quantity") * pl.col("price") + pl.col("fee")).sum().item()
    assert paid == pytest.approx((parents["shortfall_bps"] * parents["quantity"] * parents["arrival_mid"]).sum() / 1e4)


def test_the_plan_does_not_read_the_test_days(lab, week):
    def parents(end):
        settings = {"only": "logistic", "backtest.strategy": "schedule", "backtest.slicing": "volume"}
        settings |= {"backtest.cross_above": 1, "backtest.wait_below": 0, "data.start": "2024-01-04"}
        settings |= {"split.test_start": "2024-01-08", "data.symbols": "AAA", "data.end": end}
        return lab.run("imbalance", settings, data=week).parents().drop("run")

    shorter, longer = parents("2024-01-08"), parents("2024-01-09")
    assert len(longer) > len(shorter) and longer.filter(pl.col("date") == shorter["date"][0]).equals(shorter)


async def test_a_finished_run_is_repriced_and_shown(lab, day):
    first = lab.run("imbalance", {"only": "logistic,majority"}, data=day)
    result = lab.reprice(first, {"backtest.strategy": "schedule", "backtest.parent_ms": 60_000})
    assert result.summary["execution"]["majority"]["saving_bps"]["value"] == 0
    async with workstation(lab) as user:
        await user.does("7", "parent orders against the arrival mid")
        await user.does("end", "over always_cross")
        await user.does("m", "no_signal saves")
        await user.does("v", "quantity")
        await user.does("v", "live_s")
        await user.does("enter", "ask")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"backtest.parent_ms": 3e6}, "holds a parent order of 50 min"),
        ({"backtest.slicing": "volume"}, "needs an earlier day's volume"),
        ({"backtest.quantity": 0.5}, "under one lot"),
    ],
)
def test_a_schedule_that_cannot_be_worked_is_refused(lab, day, settings, message):
    with pytest.raises(InputError, match=message):
        lab.run("imbalance", QUICK | settings, data=day)


CLEAR, UNCLEAR = Estimate(value=0.2, low=0.1, high=0.3, p=1e-4), Estimate(value=0.2, low=-0.1, high=0.5, p=0.1)
PARTS = {"parents": 100, "spread_bps": 2, "timing_bps": 0, "fees_bps": 0, "rested": 0.5, "beyond_depth": 0}


@pytest.mark.parametrize(
    ("own", "evidence", "grade", "words"),
    [
        ({}, {}, "tradable", "It is a lower cost, and no reason to trade more"),
        ({}, {"skill": auc(0.5, 0.02)}, "tradable", "shows skill by its saving"),
        ({"saving_bps": UNCLEAR}, {"skill": auc(0.5, 0.02)}, "no-skill", "not clearly better"),
        ({"shortfall_bps": 2.1}, {}, "not-tradable", "cost 2.100 bp"),
        ({"saving_bps": UNCLEAR}, {}, "unproven", "could be luck"),
        ({}, {"looks": 60}, "unproven", "times 60 looks"),
        ({"saving_bps": None}, {}, "unproven", "too short to tell"),
        ({"saving_by_queue": {"cautious": UNCLEAR}}, {}, "unproven", "rests on its place in the queue"),
        ({"saving_over": {"always_rest": UNCLEAR}}, {}, "unproven", "`always_rest` needs no model"),
        ({"beyond_depth": 0.2}, {}, "unproven", "too thin for 20% of the size"),
        ({}, {"sample": replace(SAMPLE, days=3)}, "unproven", "3 days of evidence"),
        ({}, {"dev": True}, "unproven", "they prove nothing"),
    ],
)
def test_the_verdict_on_a_saving(own, evidence, grade, words):
    plain = Shortfall(shortfall_bps=2, saving_bps=None, **PARTS)
    found = plain.model_copy(update={"shortfall_bps": 1.8, "saving_bps": CLEAR} | own)
    verdict = judge(replace(PROVEN, trading=None, saving=Saving(found, plain, has_trades=True), **evidence))
    assert verdict.grade == grade and words in " ".join(verdict.reasons[: verdict.deciding])
