"""Whether a strategy that sends its own orders pays, and whether the model adds to it."""

from lobtui.results.backtest import Tuning
from lobtui.results.base import JsonModel
from lobtui.results.models import Estimate

PLACEBO, TOUCH, TOUCH_NO_SIGNAL = "placebo", "touch", "touch_no_signal"  # the controls of an order strategy
MIN_FILLS = 30  # with fewer, the profit is the luck of a position or two, and most bootstrap blocks are empty


class TouchQuoter(JsonModel):
    total_return: float
    fills: int
    markout_bps: float | None  # of its resting fills, a second later and before fees


class AtTouch(JsonModel):
    """An untuned quoter that joins both best quotes. With the model, it leaves a side that the score is against."""

    model: TouchQuoter
    no_signal: TouchQuoter
    markout_gain_bps: Estimate | None


class Quoting(JsonModel):
    """What the graded model's order strategy earned. Estimates are net profits over the starting capital."""

    pays: bool  # whether it has enough fills, and the interval of `profit` is above zero
    model_adds: bool  # the same, for both gains
    profit: Estimate | None
    gain: Estimate | None  # over the reference, which is tuned too
    gain_over_placebo: Estimate | None  # over its own settings, with its scores shifted to other times
    no_signal_return: float
    no_signal_tuned: list[Tuning]  # for each fold
    at_touch: AtTouch | None = None

    @property
    def gain_p(self) -> float:
        """One-sided, that the model adds nothing to the reference, or nothing to the placebo."""
        return max(gain.p if gain else 1.0 for gain in (self.gain, self.gain_over_placebo))
