"""Whether a strategy that sends its own orders pays, and whether the model adds to it."""

from lobtui.results.backtest import Tuning
from lobtui.results.base import JsonModel
from lobtui.results.models import Estimate


class Quoting(JsonModel):
    """What the graded model's order strategy earned. Estimates are net profits over the starting capital."""

    pays: bool  # whether the interval of `profit` is above zero
    model_adds: bool  # whether those of both gains are
    profit: Estimate | None
    gain: Estimate | None  # over the reference, which is tuned too
    gain_at_same_settings: Estimate | None  # over its own settings with the signal off
    no_signal_return: float
    no_signal_tuned: list[Tuning]  # for each fold
