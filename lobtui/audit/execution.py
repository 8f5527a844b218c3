"""The verdict's sentences on a schedule: does the model lower the cost of orders that must be traded anyway?"""

from lobtui.audit.evidence import Evidence, Saving
from lobtui.audit.quoting import NO_TRADES
from lobtui.results.backtest import NO_SIGNAL
from lobtui.results.models import Estimate
from lobtui.text import counted

MOST_BEYOND_DEPTH = 0.01  # of the size. Past that, the saving rests on prices that the book did not show


def _described(estimate: Estimate) -> str:
    return f"{estimate.value:+.3f} bp (95% interval {estimate.low:+.3f} to {estimate.high:+.3f})"


def whether_it_saves(saving: Saving) -> str:
    own, estimate = saving.own, saving.own.saving_bps
    costs = (
        f"{counted(own.parents, 'parent order')} cost {own.shortfall_bps:.3f} bp against the arrival mid, and "
        f"{saving.no_signal.shortfall_bps:.3f} bp with no signal"
    )
    if estimate is None:
        return f"The period is too short to tell whether the model lowers the cost of trading: {costs}."
    finding = "lowers" if estimate.low > 0 else "raises" if estimate.high < 0 else "does not clearly lower"
    return f"The model {finding} the cost of trading that you must do anyway: {costs}. It saves {_described(estimate)}."


def where_it_comes_from(saving: Saving) -> list[str]:
    own, plain = saving.own, saving.no_signal
    spread, timing, fees = (
        getattr(plain, part) - getattr(own, part) for part in ("spread_bps", "timing_bps", "fees_bps")
    )
    reasons = [
        *_too_thin(saving),
        f"The saving is {spread:+.3f} bp of spread, {timing:+.3f} of timing and {fees:+.3f} of fees. Resting orders "
        f"fill {own.rested:.0%} of the size, and {plain.rested:.0%} for `{NO_SIGNAL}`.",
    ]
    if not saving.has_trades:
        reasons.append(NO_TRADES)
    elif by_queue := [f"{found.value:+.3f} bp if {queue}" for queue, found in own.saving_by_queue.items() if found]:
        reasons.append(f"By its model of the queue, it saves {', '.join(by_queue)}.")
    return reasons


def _too_thin(saving: Saving) -> list[str]:
    if (beyond_depth := max(saving.own.beyond_depth, saving.no_signal.beyond_depth)) <= MOST_BEYOND_DEPTH:
        return []
    return [
        f"At the deadline the book was too thin for {beyond_depth:.0%} of the size, whose true cost is unknown. "
        "Lower backtest.quantity."
    ]


def missing(evidence: Evidence, saving: Saving, level: float) -> list[str]:
    """What a saving must also meet, for `tradable`."""
    own, found = saving.own, _too_thin(saving)
    if own.saving_bps is None:
        return [*found, "The saving has no interval. Use more data, or a shorter backtest.parent_ms or label.horizon."]
    if evidence.dev:
        return found

    def could_be_luck(estimate: Estimate) -> bool:
        return estimate.p * max(evidence.looks, 1) >= level

    rivals = [(name, over) for name, over in own.saving_over.items() if over and could_be_luck(over)]
    if could_be_luck(own.saving_bps):
        looks = counted(evidence.looks, "look")
        found.append(f"The saving could be luck: p = {own.saving_bps.p:.2g}, times {looks}, is not under {level}.")
    elif rivals:
        name, over = rivals[0]
        found.append(f"`{name}` needs no model, and may do as well: the saving over it is {_described(over)}.")
    elif (cautious := own.saving_by_queue.get("cautious")) and could_be_luck(cautious):
        found.append(
            f"The saving rests on its place in the queue: under the `cautious` model it is {_described(cautious)}."
        )
    return found


def proof(evidence: Evidence, saving: Saving) -> str:
    return (
        f"The saving holds over {evidence.sample.days:,} days (p = {saving.p:.2g}, {counted(evidence.looks, 'look')}), "
        "under the listed assumptions. It is a lower cost, and no reason to trade more."
    )
