from dataclasses import replace
from datetime import date

import pytest

from lobtui.audit import ledger
from lobtui.audit.verdict import Evidence, Trading, judge
from lobtui.data.simulate import Market, write_days
from lobtui.metrics.bootstrap import Estimate
from tests.helpers import study

SURE = Estimate(0.1, 0.05, 0.15, 0.001)
TRADING = Trading({"mid": 0.2, "spread": 0.15, "net": 0.1}, {}, 500, SURE, SURE, 0.1, 0.5, {}, "nothing")
PROVEN = Evidence("m", "direction AUC", "a coin toss", 0.5, Estimate(0.6, 0.55, 0.65, 0), 20, 1, trading=TRADING)


@pytest.mark.parametrize(
    ("evidence", "trading", "grade", "reason"),
    [
        ({}, {}, "tradable", "beats holding its mean exposure over 20 days"),
        ({"skill": Estimate(0.52, 0.49, 0.55, 0.1)}, {}, "no-skill", "not clearly better"),
        ({"skill": None}, {}, "no-skill", "Too few"),
        ({"trading": None}, {}, "skill", "beats a coin toss"),
        ({}, {"ladder": {"mid": 0.2, "spread": 0, "net": 0}, "horizon_ceiling": 0}, "not-tradable", "cannot pay"),
        ({"days": 19}, {}, "unproven", "19 days"),
        ({}, {"trades": 99}, "unproven", "99 trades"),
        ({"looks": 50}, {}, "unproven", "times 50 looks"),
        ({}, {"excess_return": -0.01}, "unproven", "does not beat simply holding"),
        ({}, {"ladder": {"mid": 0.2, "spread": 0.1}}, "unproven", "Fees are unknown"),
        ({"dev": True}, {}, "unproven", "prove nothing"),
        ({"skill_by_period": [0.7, 0.6, 0.52]}, {}, "tradable", "fades"),
        ({"only_class": "const"}, {}, "tradable", "only ever predicts const"),
    ],
)
def test_grades(evidence, trading, grade, reason):
    verdict = judge(replace(PROVEN, **{"trading": replace(TRADING, **trading)} | evidence))
    assert verdict["grade"] == grade and reason in " ".join(verdict["reasons"])


def test_looks_are_distinct_configurations_on_overlapping_rows(lab):
    def look(span, *settings, day="X 2024-01-02"):
        return ledger.record(lab.workspace, ledger.configuration(study(*settings)), {day: span})

    assert [look([10, 20]), look([10, 20], "name=renamed", "train.device=cpu")] == [1, 1]
    assert look([15, 30], "backtest.threshold=0.2") == 2
    assert [look([31, 40], "seed=1"), look([10, 20], "seed=2", day="Y 2024-01-02")] == [1, 1]


@pytest.mark.parametrize(
    ("market", "grade"),
    [
        (Market("none", seed=0), "no-skill"),
        (Market("none", volatility_clusters=True, seed=1), "no-skill"),
        (Market("none", drift=0.1, seed=2), "no-skill"),
        (Market("planted", seed=3), "tradable"),
        (Market("planted", volatility_clusters=True, seed=4), "tradable"),
    ],
)
def test_controls(lab, tmp_path, market, grade):
    write_days(tmp_path / "market", replace(market, minutes=6, levels=3), ["SIM"], date(2024, 1, 2), 40)
    assert lab.run(data=tmp_path / "market").verdict["grade"] == grade
