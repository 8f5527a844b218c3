import shutil
from dataclasses import replace
from datetime import date

import pytest

from lobtui.audit.evidence import Evidence, Profit, Sample, Trading
from lobtui.audit.verdict import judge
from lobtui.data.simulate import Market, write_days
from lobtui.dataset.targets.base import Skill
from lobtui.results.assumptions import Assumption
from lobtui.results.backtest import OrderStats, Performance, PnlParts
from lobtui.results.models import Estimate
from lobtui.results.quoting import Quoting


def auc(value, reach, p=0.5):
    estimate = reach and Estimate(value=value, low=value - reach, high=value + reach, p=p)
    return Skill("direction AUC", "a coin toss", 0.5, estimate, value)


def rivals(p):
    return {"m": auc(0.5, 0.02), "forest": auc(0.53, 0.02, p)}


def profit(p, excess=0.1, **flags):
    return Profit(*(Estimate(value=value, low=-1, high=1, p=p) for value in (0.1, excess)), **flags)


def ladder(net=0.1, rung="net", trips=250, **fields):
    mid = Performance.model_construct(total_return=0.2, trades=2 * trips, round_trips=trips, exposure=0.5)
    return {"mid": mid, rung: mid.model_copy(update={"total_return": net} | fields)}


SAMPLE = Sample(rows=1000, rises=500, falls=500, days=20, blocks=20)
TRADING = Trading(ladder(), profit(1e-4), profit(1e-4), horizon_ceiling=0.5)
PROVEN = Evidence("m", auc(0.6, 0.05), SAMPLE, 1, trading=TRADING)
LUCK, TAX = {"at_mid": profit(0.02), "after_costs": profit(0.3)}, "It pays stamp duty."
DOUBT = {"assumptions": [Assumption(name="venue", value="none", source="guess", doubt="State --venue.")]}
GAIN = Estimate(value=0.02, low=0.01, high=0.03, p=1e-4)
ADDS = Quoting(
    pays=True,
    model_adds=True,
    profit=GAIN,
    gain=GAIN,
    gain_over_placebo=GAIN,
    no_signal_return=0.08,
    no_signal_tuned=[],
)
ADDS_NOTHING = {"quoting": ADDS.model_copy(update={"model_adds": False})}
LUCKY_GAIN = {"quoting": ADDS.model_copy(update={"gain_over_placebo": GAIN.model_copy(update={"p": 0.02})})}
PARTS = PnlParts(spread=50, adverse_selection=-60, inventory=0, fees=30)
ON_REBATES = {"quoting": ADDS, "ladder": ladder(pnl=20, pnl_parts=PARTS, rebates=31)}


def judged(evidence, trading):
    return judge(replace(PROVEN, **{"trading": replace(TRADING, **trading)} | evidence))


@pytest.mark.parametrize(
    ("evidence", "trading", "grade", "reason"),
    [
        ({}, {}, "tradable", "beats holding its mean exposure over 20 days"),
        ({}, {}, "tradable", "+20.00% at the mid and +10.00% net, over 250 round trips"),
        ({}, {"ladder": ladder(round_trips=12)}, "tradable", "+10.00% net, over 12 round trips. Had every order"),
        ({}, {"quoting": ADDS, "strategy": "quote"}, "tradable", "Quoting pays"),
        ({}, ON_REBATES, "tradable", "All of the profit is the rebate: without those 31.00, it makes -11.00"),
        ({}, ON_REBATES, "tradable", "pays only by its rebates"),
        ({}, ADDS_NOTHING, "unproven", "does not clearly add"),
        ({}, LUCKY_GAIN, "unproven", "What the model adds could be luck"),
        ({}, ADDS_NOTHING | {"ladder": ladder(trips=3)}, "unproven", "Nothing shows that the strategy pays"),
        ({}, ADDS_NOTHING | {"lacks_trades": True}, "unproven", "resting looks worse than it is"),
        ({"skill": auc(0.52, 0.03)}, ADDS_NOTHING, "no-skill", "not clearly better"),
        ({}, {"cautious": profit(0.2), "by_queue": {"cautious": 0.01}}, "unproven", "rests on its place in the queue"),
        ({"skill": auc(0.52, 0.03)}, LUCK, "no-skill", "not clearly better"),
        ({"skill": auc(0.3, 0.1)}, LUCK, "no-skill", "is worse than"),
        ({"skill": auc(0.55, 0.099)}, LUCK, "inconclusive", "About 4 times as many test rows (4,000)"),
        (
            {"skill": auc(0.76, None), "sample": replace(SAMPLE, blocks=2, shortfall=2.5)},
            LUCK,
            "inconclusive",
            "holds 2 independent blocks, and an interval needs 5. About 2.5 times",
        ),
        ({"skill": auc(None, None), "sample": replace(SAMPLE, falls=0)}, LUCK, "inconclusive", "500 rose and 0 fell"),
        ({"skill": auc(0.5, 0.02)}, {}, "tradable", "shows skill by profit"),
        ({"skill": auc(0.5, 0.02)}, {"at_mid": profit(1e-4, is_holding=True)}, "no-skill", "not clearly better"),
        ({"skill": auc(0.5, 0.02)}, {"ladder": ladder(trips=4)}, "inconclusive", "only 4 round trips"),
        ({"skill": auc(0.6, 0.02)._replace(decides=False)}, LUCK, "no-skill", "staying flat"),
        ({"skill": auc(0.5, 0.02), "passed_over": rivals(0.001)}, LUCK, "inconclusive", "set only=forest"),
        ({"skill": auc(0.5, 0.02), "passed_over": rivals(0.02)}, LUCK, "no-skill", "not clearly better"),
        ({"trading": None}, {}, "skill", "beats a coin toss"),
        ({}, {"ladder": ladder(0), "horizon_ceiling": 0}, "not-tradable", "cannot pay"),
        ({}, {"ladder": ladder(0, trips=0), "terms": TAX}, "not-tradable", f"buys no lot. {TAX}"),
        (DOUBT, {"ladder": ladder(-0.1)}, "not-tradable", "State --venue."),
        (DOUBT, {}, "unproven", "State --venue."),
        ({"sample": replace(SAMPLE, days=19)}, {}, "unproven", "19 days"),
        ({}, {"ladder": ladder(trips=9)}, "unproven", "9 round trips"),
        ({"looks": 50}, {}, "unproven", "times 50 looks"),
        ({}, {"after_costs": profit(0.02)}, "unproven", "could be luck"),
        ({}, {"after_costs": profit(0.16, one_block=True)}, "unproven", "made all of it"),
        ({}, {"after_costs": profit(0.6, excess=-0.01)}, "unproven", "does not beat simply holding"),
        ({}, {"after_costs": profit(1e-4, is_holding=True)}, "unproven", "buy-and-hold in disguise"),
        ({}, {"ladder": ladder(liquidated=1)}, "unproven", "wiped out"),
        ({}, {"ladder": ladder(rung="spread")}, "unproven", "Fees are unknown"),
        ({"dev": True}, {}, "unproven", "prove nothing"),
        ({"skill_by_period": [0.7, 0.6, 0.52]}, {}, "tradable", "fades"),
        ({"only_class": "const"}, {}, "tradable", "only ever predicts const"),
    ],
)
def test_grades(evidence, trading, grade, reason):
    verdict = judged(evidence, trading)
    assert verdict.grade == grade and reason in " ".join(verdict.reasons)
    assert len(set(verdict.reasons)) == len(verdict.reasons) and 1 <= verdict.deciding <= 3


def test_skill_that_cannot_pay_for_crossing_a_book_points_to_the_other_uses():
    def points(net, evidence=(), **fields):
        reasons = " ".join(judged(dict(evidence), LUCK | {"ladder": ladder(net, **fields)}).reasons)
        return all(f"`lobtui run {study}`" in reasons for study in ("market-making", "execution"))

    assert points(-0.1, pnl_parts=PARTS)
    assert not points(0.1, pnl_parts=PARTS)
    assert not points(-0.1)  # bars
    assert not points(-0.1, pnl_parts=PARTS, orders=OrderStats(sent=9, refused=0, markouts_bps=[], by_place=[]))
    assert not points(-0.1, {"skill": auc(0.52, 0.03)}, pnl_parts=PARTS)


def test_what_decides_comes_first_and_cautions_last():
    verdict = judged(DOUBT | {"simulated": True, "only_class": "gain"}, {"terms": TAX})
    skill, doubt, returns, tax, *cautions = verdict.reasons
    assert (verdict.deciding, verdict.cautions, len(cautions)) == (3, 2, 2)
    assert ("beats" in skill, doubt, "It returns" in returns, tax) == (True, "State --venue.", True, TAX)


@pytest.mark.parametrize("simulated", [True, False])
def test_the_same_time_as_a_book_and_as_bars_is_two_looks(lab, day, tmp_path, simulated):
    for path in [] if simulated else day.glob("*.csv"):
        shutil.copy(path, tmp_path / path.name.replace("SIM", "REAL"))
    data, settings = day if simulated else tmp_path.glob("*.csv"), {"only": "logistic", "features.window": 5}
    as_book = lab.run("imbalance", settings, data=data if simulated else list(data))
    as_bars = lab.run("imbalance", settings | {"data.kind": "bars", "features.groups": "returns"})
    assert as_bars.summary["simulated"] == simulated and (as_book.verdict["looks"], as_bars.verdict["looks"]) == (1, 2)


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
    assert lab.run("imbalance", data=tmp_path / "market").verdict["grade"] == grade
