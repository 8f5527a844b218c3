"""Whether a model has skill: by its score, or by its profit at the mid."""

import math
from typing import Literal, NamedTuple

from lobtui.audit.evidence import Evidence, Profit
from lobtui.metrics.bootstrap import MIN_BLOCKS
from lobtui.results.models import Estimate
from lobtui.text import counted

SCORE_LEVEL, PROFIT_LEVEL = 0.025, 0.005  # one-sided shares of the 5% level. The first is the 95% interval's
WIDEST = 0.05  # of AUC or R², each way: a wider interval that holds the reference rules nothing out
MIN_ROUND_TRIPS = 10


class Finding(NamedTuple):
    grade: Literal["skill", "no-skill", "inconclusive"]
    reasons: list[str]


def assess(evidence: Evidence) -> Finding:
    skill, estimate, trading = evidence.skill, evidence.skill.estimate, evidence.trading
    if estimate and skill.is_clear:
        return Finding("skill", [_score(evidence, estimate)])
    reasons = [_score(evidence, estimate)] if estimate and skill.decides else []
    if trading and trading.credits_model and trading.at_mid.p < PROFIT_LEVEL and not trading.at_mid.is_holding:
        round_trips = trading.ladder["mid"].round_trips or 0
        if round_trips >= MIN_ROUND_TRIPS:
            return Finding("skill", [" ".join([_profit(evidence, trading.at_mid, "shows skill by profit"), *reasons])])
        few = f"made only {counted(round_trips, 'round trip')}, and needs {MIN_ROUND_TRIPS} to show skill by profit"
        return Finding("inconclusive", [_profit(evidence, trading.at_mid, few), *reasons])
    if evidence.saving and evidence.saving.p < PROFIT_LEVEL:
        saves = f"it costs less than any schedule with no signal (p = {evidence.saving.p:.2g})"
        return Finding("skill", [" ".join([f"{evidence.model} shows skill by its saving: {saves}.", *reasons])])
    if estimate is None:
        return Finding("inconclusive", _no_interval(evidence))
    if trading and not skill.decides:
        reasons = [_profit(evidence, trading.at_mid, "does not clearly beat both staying flat and its mean exposure")]
    if other := _passed_over(evidence):
        return Finding("inconclusive", [*reasons, other])
    reach = max(estimate.high - estimate.value, estimate.value - estimate.low)
    if reach <= WIDEST or estimate.high < skill.null:
        return Finding("no-skill", reasons)
    wide = f"The data cannot tell: its {skill.measure} is known only to ±{reach:.3f}."
    more = f"{_more(evidence, (reach / WIDEST) ** 2)} would narrow that to ±{WIDEST}."
    return Finding("inconclusive", [*reasons, f"{wide} {more}"])


def _score(evidence: Evidence, estimate: Estimate) -> str:
    skill, finding = evidence.skill, "is not clearly better than"
    if estimate.low > skill.null:
        finding = "beats"
    elif estimate.high < skill.null:
        finding = "is worse than"
    form = ".4f" if abs(estimate.value - skill.null) < 0.01 else ".3f"
    form = ".6f" if 0 < abs(estimate.value) < 1e-4 else form
    return (
        f"{evidence.model} {finding} {skill.reference}: its {skill.measure} on {evidence.split} rows is "
        f"{estimate.value:{form}} (95% interval {estimate.low:{form}} to {estimate.high:{form}})."
    )


def _profit(evidence: Evidence, profit: Profit, finding: str) -> str:
    excess = profit.excess.value if profit.excess else 0.0
    return (
        f"{evidence.model} {finding}: at the mid, its returns on {evidence.split} rows sum to {excess:+.2%} over "
        f"those of holding its mean exposure (p = {profit.p:.2g})."
    )


def _passed_over(evidence: Evidence) -> str:
    """A model that validation rows did not choose, and whose score is clear even as the best of them all."""
    clear = [(own.estimate.p, name) for name, own in evidence.passed_over.items() if own.estimate and own.is_clear]
    p, name = min(clear, default=(1.0, ""))
    if not name or p * len(evidence.passed_over) >= SCORE_LEVEL:
        return ""
    return (
        f"{name} does show skill (p = {p:.2g}, as the best of {len(evidence.passed_over)}), but validation rows did "
        f"not single it out. To grade it, set only={name}, which counts as more looks."
    )


def _no_interval(evidence: Evidence) -> list[str]:
    sample, skill = evidence.sample, evidence.skill
    untold = f"The data cannot tell whether {evidence.model} has skill"
    if skill.value is not None:
        untold = f"{evidence.model}'s {skill.measure} is {skill.value:.3f}, but no interval can be formed"
    if sample.blocks < MIN_BLOCKS:
        return [
            f"{untold}: at this horizon the {evidence.split} period holds "
            f"{counted(sample.blocks, 'independent block')}, and an interval needs {MIN_BLOCKS}.",
            f"{_more(evidence, sample.shortfall)} would do, or a shorter label.horizon.",
        ]
    return [
        f"{untold}: of {counted(sample.rows, evidence.split + ' row')}, {sample.rises:,} rose and {sample.falls:,} "
        "fell.",
        f"It needs rises and falls in at least {MIN_BLOCKS} of the period's blocks: use more data, or a longer "
        "label.horizon.",
    ]


def _more(evidence: Evidence, times: float) -> str:
    times = math.ceil(times * 10) / 10
    return f"About {times:,g} times as many {evidence.split} rows ({math.ceil(times * evidence.sample.rows):,})"
