"""What it cost to work parent orders on a schedule, and what the model saved."""

from lobtui.results.backtest import Tuning
from lobtui.results.base import JsonModel
from lobtui.results.models import Estimate

NEVER = 10.0  # as a threshold, in standard deviations: no score is this far from its mean
# All that a schedule can do with no signal. `no_signal` is the one that validation rows chose.
PLAIN_SCHEDULES = {
    "always_rest": Tuning(cross_above=NEVER, wait_below=-NEVER),
    "always_cross": Tuning(cross_above=-NEVER, wait_below=-NEVER),
    "always_wait": Tuning(cross_above=NEVER, wait_below=NEVER),
}


class Shortfall(JsonModel):
    """One strategy's parent orders. Costs are means over them, against the mid at each one's arrival."""

    shortfall_bps: float
    saving_bps: Estimate | None  # over `no_signal`, parent by parent. None with too few blocks for an interval
    parents: int  # buys and sells together
    # These three sum to the shortfall.
    spread_bps: float  # each fill's price against the mid just before it
    timing_bps: float  # that mid against the one at arrival
    fees_bps: float  # with taxes, and less rebates
    rested: float  # the share of the size that resting orders filled
    beyond_depth: float  # the share that the book could not fill at the deadline, charged at the worst price shown
    tuned: list[Tuning] = []  # for each fold
    # Only the graded model has these: its saving under each queue model, and over each of `PLAIN_SCHEDULES`.
    saving_by_queue: dict[str, Estimate | None] = {}
    saving_over: dict[str, Estimate | None] = {}
