"""The grade of a paper run so far. It may be read after every block without raising the chance of a false alarm."""

from datetime import datetime
from zoneinfo import ZoneInfo

from lobtui.audit.skill import MIN_ROUND_TRIPS, SCORE_LEVEL
from lobtui.audit.verdict import LEVEL
from lobtui.dataset.sources.base import MIN_DAYS
from lobtui.metrics.sequential import MIN_VALUES
from lobtui.monitoring.evidence import CALLS, EXCESS, PROFIT, Evidence
from lobtui.monitoring.origin import Origin
from lobtui.results.live import Bounded, PaperGrade, Period, SequentialVerdict
from lobtui.text import counted, milliseconds

_NEGLIGIBLE = 0.52  # an accuracy that is surely under this is no skill


def judge(origin: Origin, period: Period | None, evidence: Evidence, tries: int) -> SequentialVerdict:
    """`tries` counts the tests that were begun on rows from after the model was made, with this one."""
    accuracy = _accuracy(evidence)
    profit = _bounded(evidence, PROFIT, LEVEL) if origin.backtest else None
    grade: PaperGrade | None = None
    reasons = [_standing(origin, period)]
    if period in ("later", "forward"):
        grade, why = _graded(origin, period, evidence, accuracy, profit, tries)
        reasons += why
    else:
        accuracy, profit = (own and Bounded(value=own.value) for own in (accuracy, profit))
    if origin.simulated:
        reasons.append("The data is simulated, so this says nothing about a real market.")
    return SequentialVerdict(
        period=period,
        grade=grade,
        reasons=reasons,
        decisions=evidence.decisions,
        blocks=evidence.blocks,
        direction_accuracy=accuracy,
        net_profit=profit,
    )


def _bounded(evidence: Evidence, what: int, level: float) -> Bounded:
    low, high = evidence.bounds(what, level) or (None, None)
    return Bounded(value=evidence.total(what), low=low, high=high)


def _accuracy(evidence: Evidence) -> Bounded | None:
    if not evidence.moves:
        return None
    calls = _bounded(evidence, CALLS, SCORE_LEVEL).model_dump(exclude_none=True)
    return Bounded(**{name: min(max(0.5 + net / evidence.moves / 2, 0), 1) for name, net in calls.items()})


def _standing(origin: Origin, period: Period | None) -> str:
    """What the rows are to the model."""
    seen_until, made = (
        f"{datetime.fromtimestamp(ns / 1e9, ZoneInfo(origin.timezone)):%Y-%m-%d %H:%M}"
        for ns in (origin.seen_until_ns, origin.made_ns)
    )
    if period == "forward":
        return f"This is a forward test: every row that counts came after the model was made ({made})."
    if period == "later":
        return (
            f"Not a forward test: these rows are later than the run's data ({seen_until}), but are not known to have "
            f"come after the model was made ({made}), so someone may have seen them."
        )
    if period == "seen":
        return (
            "No new evidence: these rows are no later than those that the run was trained, tuned or tested on "
            f"({seen_until})."
        )
    return "There has been no decision yet."


def _graded(
    origin: Origin, period: Period, evidence: Evidence, accuracy: Bounded | None, profit: Bounded | None, tries: int
) -> tuple[PaperGrade, list[str]]:
    pays = profit is not None and _pays(evidence, LEVEL)
    if accuracy is None or accuracy.low is None or accuracy.high is None:
        length, have = milliseconds(origin.block_ns / 1e6), counted(evidence.sequences[CALLS].count, "block")
        return "inconclusive", [
            f"Too early to tell: it has been tested in {have} of {length}, and needs {MIN_VALUES} or more."
        ]
    calls = f"{accuracy.value:.1%} of the mid's moves ({accuracy.low:.1%} to {accuracy.high:.1%})"
    if _above(accuracy, 0.5):
        reasons = [f"{origin.model} beats a coin toss: it calls {calls}."]
    elif pays and evidence.round_trips >= MIN_ROUND_TRIPS:
        reasons = [f"{origin.model} shows skill by profit, though it calls only {calls}."]
    elif accuracy.high < _NEGLIGIBLE:
        return "no-skill", [f"{origin.model} is no better than a coin toss: it calls {calls}."]
    else:
        return "inconclusive", [f"The data cannot tell yet: {origin.model} calls {calls}."]
    if profit is None or not (profit.value or evidence.round_trips):
        return "skill", [*reasons, *(["It has made no trade."] if profit else [])]
    if profit.low is None or profit.high is None:
        held = counted(evidence.sequences[PROFIT].count, "block")
        return "unproven", [
            *reasons,
            f"It has held a position in {held}, and needs {MIN_VALUES} or more.",
        ]
    earned = f"{profit.value:+,.2f} net ({profit.low:+,.2f} to {profit.high:+,.2f})"
    if profit.high < 0:
        return "not-tradable", [*reasons, f"It loses: {earned}."]
    if profit.low <= 0:
        return "unproven", [*reasons, f"Its result could be luck: {earned}."]
    missing = _missing(origin, period, evidence, tries)
    return "unproven" if missing else "tradable", [*reasons, f"On simulated fills it pays: {earned}.", *missing]


def _pays(evidence: Evidence, level: float) -> bool:
    """Whether it clearly makes a profit, and more than holding its mean position would."""
    return all(_above(_bounded(evidence, what, level), 0) for what in (PROFIT, EXCESS))


def _above(bounded: Bounded | None, null: float) -> bool:
    return bounded is not None and bounded.low is not None and bounded.low > null


def _missing(origin: Origin, period: Period, evidence: Evidence, tries: int) -> list[str]:
    """The conditions of `tradable` that a clear profit leaves open."""
    missing = list(origin.doubts)
    if not _pays(evidence, LEVEL):
        missing.append("It does not clearly beat holding its mean position.")
    elif not _pays(evidence, LEVEL / tries):
        missing.append(f"It could be the luckiest of the {tries:,} tests on rows from after the model was made.")
    if evidence.round_trips < MIN_ROUND_TRIPS:
        missing.append(f"It made {counted(evidence.round_trips, 'round trip')}, and needs {MIN_ROUND_TRIPS}.")
    if evidence.days < MIN_DAYS:
        missing.append(f"It has {counted(evidence.days, 'day')} of evidence, and needs {MIN_DAYS}.")
    if period != "forward":
        missing.append("Others may have been tried on these rows, so only a forward test can be `tradable`.")
    return missing
