"""The grade, and its reasons in plain sentences."""

from collections import Counter

from lobtui.audit import execution, quoting, skill
from lobtui.audit.evidence import Evidence, Trading
from lobtui.dataset.sources.base import MIN_DAYS
from lobtui.results.run import Grade, Verdict
from lobtui.text import counted, milliseconds, percent

# One-sided, for all looks together. At 5%, one in twenty markets with no edge and low costs would be `tradable`.
LEVEL = 0.005
DECIDING = 3  # reasons, at most
_WITHOUT_CROSSING = (
    "A signal that cannot pay for crossing the spread may still pay in two other ways. On the same data, "
    "`lobtui run market-making` skews quotes with one, and `lobtui run execution` times orders that must be "
    "traded anyway."
)


def judge(evidence: Evidence) -> Verdict:
    finding, trading = skill.assess(evidence), evidence.trading
    grade: Grade = finding.grade
    reasons, skilled = list(finding.reasons), finding.grade == "skill"
    if trading and skilled and trading.final.total_return <= 0:
        grade = "not-tradable"
    elif trading and skilled:
        missing = _missing(evidence, trading)
        grade = "unproven" if missing else "tradable"
        reasons += missing or [_proof(evidence, trading)]
    if trading:
        reasons += [reason for reason in _returns(trading) if reason not in reasons]
    if saving := evidence.saving:
        reasons.append(execution.whether_it_saves(saving))
        if skilled and saving.bps <= 0:
            grade = "not-tradable"
        elif skilled:
            missing = _weak_evidence(evidence) + execution.missing(evidence, saving, LEVEL)
            grade = "unproven" if missing else "tradable"
            reasons += missing or [execution.proof(evidence, saving)]
        reasons += [reason for reason in execution.where_it_comes_from(saving) if reason not in reasons]
    deciding = min(len(reasons if skilled else finding.reasons), DECIDING)
    if trading and grade == "not-tradable" and trading.crosses_a_book:
        reasons.insert(deciding, _WITHOUT_CROSSING)
    if len(set(evidence.choices)) > 1:
        shares = ", ".join(f"{name} in {count}" for name, count in Counter(evidence.choices).most_common())
        reasons.append(f"{evidence.model} is the model that each fold's validation rows chose: {shares}.")
    cautions = [doubt for doubt in evidence.doubts if doubt not in reasons] + _cautions(evidence, skilled)
    verdict = Verdict(
        model=evidence.model,
        grade=grade,
        reasons=reasons + cautions,
        deciding=deciding,
        cautions=len(cautions),
        assumptions=evidence.assumptions,
        looks=evidence.looks,
    )
    return verdict.model_copy(update={"tried": evidence.tried}) if evidence.tried else verdict


def _after_costs(ladder: dict[str, float]) -> str:
    return f"{percent(ladder['net'])} net" if "net" in ladder else f"{percent(ladder['spread'])} after the spread"


def _headline(trading: Trading) -> str:
    """A return at the mid stands beside the net one only if both are of the same trades."""
    if not trading.final.trades:
        return "It made no trade: no prediction passed its threshold, no order filled, or the capital buys no lot."
    if trading.quoting:
        return quoting.whether_it_pays(trading, trading.quoting)
    ladder = {rung: performance.total_return for rung, performance in trading.ladder.items()}
    trips, wanted = counted(trading.round_trips, "round trip"), trading.ladder["mid"].round_trips or 0
    if wanted == trading.round_trips and trading.final.fill_rate is None:
        return f"It returns {percent(ladder['mid'])} at the mid and {_after_costs(ladder)}, over {trips}."
    return (
        f"It returns {_after_costs(ladder)}, over {trips}. Had every order filled at once at the mid, it would "
        f"return {percent(ladder['mid'])}, over {wanted:,}."
    )


def _returns(trading: Trading) -> list[str]:
    reasons = [_headline(trading)]
    if trading.quoting:
        reasons.append(quoting.whether_the_model_adds(trading, trading.quoting))
        reasons += quoting.at_the_touch(trading.quoting.at_touch) + quoting.where_it_comes_from(trading)
    if trading.lacks_trades:
        reasons.append(quoting.NO_TRADES)
    elif trading.by_queue and trading.final.trades and not quoting.hardly_trades(trading):
        returns = ", ".join(f"{percent(total)} if {queue}" for queue, total in trading.by_queue.items())
        reasons.append(f"By its model of the queue, it returns {returns}.")
    reasons += [*([trading.terms] if trading.terms else []), *_flaws(trading)]
    if trading.retuned:
        reasons.append(
            "The strategy was tuned again under these terms, so these are other trades than the first run's. Set "
            f"{' and '.join(f'backtest.{key}' for key in trading.retuned)} to keep them."
        )
    reasons += _break_even(trading)
    if unfiltered := trading.unfiltered:
        reasons.append(
            f"With no threshold, acting on every prediction, it returns {percent(unfiltered['mid'])} at the mid and "
            f"{_after_costs(unfiltered)}."
        )
    if trading.final.total_return > 0 or trading.horizon_ceiling is None or not trading.final.trades:
        return reasons
    if trading.horizon_ceiling < 5e-5:  # would print as 0.00%
        reasons.append(
            "This horizon cannot pay: even with foresight, round trips of its length earn nothing after costs."
        )
    else:
        reasons.append(f"Perfect foresight of this horizon would earn {percent(trading.horizon_ceiling)} after costs.")
    return reasons


def _break_even(trading: Trading) -> list[str]:
    found = trading.break_even
    if found is None or found.fee_bps is None or quoting.hardly_trades(trading):
        return []
    if found.fee_bps < 0:
        return [f"Even with no fees it loses: it would need a rebate of {-found.fee_bps:.2f} bp on every trade."]
    slower = f", and is still profitable at a latency of {milliseconds(found.latency_ms)}" if found.latency_ms else ""
    return [f"It breaks even at a fee of {found.fee_bps:.2f} bp{slower}."]


def _flaws(trading: Trading) -> list[str]:
    """What rules out `tradable`, and is worth knowing at any grade."""
    flaws = []
    if trading.final.liquidated:
        flaws.append(f"It was wiped out on the way: {counted(trading.final.liquidated, 'account')} lost everything.")
    if trading.after_costs.is_holding:
        held = "buy-and-hold" if trading.final.exposure > 0 else "a standing short"
        flaws.append(f"It is {held} in disguise: holding its mean exposure gives nearly the same returns.")
    return flaws


def _weak_evidence(evidence: Evidence) -> list[str]:
    """What rules out `tradable` for a profit and a saving alike."""
    dev = ["Validation rows also chose the model and its threshold, so they prove nothing."] if evidence.dev else []
    days = evidence.sample.days
    short = [f"It has {counted(days, 'day')} of evidence, and needs {MIN_DAYS}."] if days < MIN_DAYS else []
    return dev + evidence.doubts + short


def _missing(evidence: Evidence, trading: Trading) -> list[str]:
    """The conditions of `tradable` that do not hold."""
    missing, profit = _flaws(trading), trading.after_costs
    if trading.quoting and not (trading.quoting.pays and trading.quoting.model_adds):
        missing += [_headline(trading), quoting.whether_the_model_adds(trading, trading.quoting)]
    elif trading.quoting and trading.quoting.gain_p * max(evidence.looks, 1) >= LEVEL and not evidence.dev:
        chance = f"p = {trading.quoting.gain_p:.2g}, times {counted(evidence.looks, 'look')}"
        missing.append(f"What the model adds could be luck: {chance}, is not under {LEVEL}.")
    missing += _weak_evidence(evidence)
    if "net" not in trading.ladder and not evidence.doubts:
        missing.append("Fees are unknown, so there is no net return.")
    if trading.round_trips < skill.MIN_ROUND_TRIPS:
        missing.append(f"It made {counted(trading.round_trips, 'round trip')}, and needs {skill.MIN_ROUND_TRIPS}.")
    if profit.excess and profit.excess.value <= 0:
        missing.append("It does not beat simply holding its mean exposure.")
    elif profit.p * max(evidence.looks, 1) >= LEVEL and not evidence.dev:
        once = " One day, or one block of the period, made all of it." if profit.one_block else ""
        looks = counted(evidence.looks, "look")
        missing.append(f"The profit could be luck: p = {profit.p:.2g}, times {looks}, is not under {LEVEL}.{once}")
    elif trading.cautious and trading.cautious.p * max(evidence.looks, 1) >= LEVEL and not evidence.dev:
        missing.append(
            f"The profit rests on its place in the queue: under the `cautious` model it returns "
            f"{percent(trading.by_queue['cautious'])}, which could be luck (p = {trading.cautious.p:.2g})."
        )
    return missing


def _proof(evidence: Evidence, trading: Trading) -> str:
    return (
        f"After costs, it beats holding its mean exposure over {evidence.sample.days:,} days "
        f"(p = {trading.after_costs.p:.2g}, {counted(evidence.looks, 'look')}), under the listed assumptions."
    )


def _cautions(evidence: Evidence, skilled: bool) -> list[str]:
    cautions = []
    if evidence.matched_by:
        cautions.append(f"A simple baseline does as well as {evidence.network}: {', '.join(evidence.matched_by)}.")
    if evidence.only_class:
        cautions.append(f"{evidence.model} only ever predicts {evidence.only_class}.")
    if evidence.parameters > evidence.independent_samples:
        cautions.append(
            f"{evidence.network} has {evidence.parameters:,} parameters, and about {evidence.independent_samples:,} "
            "independent training samples."
        )
    by_period = evidence.skill_by_period
    if skilled and len(by_period) > 1 and by_period[-1] - 0.5 < (by_period[0] - 0.5) / 2 and by_period[0] > 0.5:
        cautions.append(f"The edge fades: direction AUC falls from {by_period[0]:.3f} to {by_period[-1]:.3f}.")
    if evidence.tried:
        cautions.append(
            f"This is one of {counted(evidence.tried, 'trial')} of a sweep, ranked on validation rows, so its "
            "validation scores flatter it." + ("" if evidence.dev else " Only this one was scored on test rows.")
        )
    if evidence.spent:
        cautions.append(f"{evidence.spent:,} test rows are left out, since other trials validated at those times.")
    if evidence.looks > 1:
        cautions.append(f"{evidence.looks} configurations have now been scored on these test rows. Explore with --dev.")
    cautions += [f"{name} comes from a file, which the leak check cannot see into." for name in evidence.unchecked]
    if evidence.survivorship and not any(each.doubt for each in evidence.assumptions if each.name == "universe"):
        cautions.append(
            f"{evidence.survivorship}, so the universe may be survivorship-biased: a list made today leaves out the "
            "stocks that failed."
        )
    if evidence.dev:
        state = f"have already had {counted(evidence.seen, 'look')}" if evidence.seen else "are untouched"
        cautions.append(f"The test rows {state}. `lobtui confirm` scores them.")
    if evidence.simulated:
        cautions.append("The data is simulated, so this says nothing about a real market.")
    return cautions
