"""Measuring whether a model's order strategy pays, and whether the model adds to it."""

from typing import cast

import numpy as np

from lobtui.backtest.accounts import TrackedAccounts
from lobtui.metrics import bootstrap
from lobtui.metrics.grouping import tally
from lobtui.pipeline.trading import Backtests
from lobtui.results.backtest import NO_SIGNAL
from lobtui.results.quoting import MIN_FILLS, PLACEBO, TOUCH, TOUCH_NO_SIGNAL, AtTouch, Quoting, TouchQuoter


def quoting_result(backtests: Backtests, name: str, blocks: np.ndarray) -> Quoting | None:
    """Nothing, unless the model's strategy sends its own orders."""
    if not (controls := cast(dict[str, TrackedAccounts], backtests.models[name].controls)):
        return None
    final, reference = backtests.final(name), backtests.final(NO_SIGNAL)
    # Over the starting capital, so that a gain is the difference of two total returns.
    own, *others = (tally(blocks, each.profits()) / each.capital for each in (final, reference, controls[PLACEBO]))
    profit, fills_enough = bootstrap.total(own), final.performance().trades >= MIN_FILLS
    # Against the tuned reference alone, luckier settings or merely trading less would pass for the model's doing.
    gains = [bootstrap.total(own - other) for other in others]
    return Quoting(
        pays=fills_enough and bool(profit and profit.low > 0),
        model_adds=fills_enough and all(gain and gain.low > 0 for gain in gains),
        profit=profit,
        gain=gains[0],
        gain_over_placebo=gains[1],
        no_signal_return=reference.total_return,
        no_signal_tuned=[tuned.tuning for tuned in backtests.tuned_references[NO_SIGNAL] if tuned.tuning],
        at_touch=_at_touch(controls[TOUCH], controls[TOUCH_NO_SIGNAL], blocks) if TOUCH in controls else None,
    )


def _at_touch(with_model: TrackedAccounts, without: TrackedAccounts, blocks: np.ndarray) -> AtTouch:
    own, plain = (
        TouchQuoter(total_return=each.total_return, fills=each.trades, markout_bps=each.markout_bps)
        for each in (with_model.performance(), without.performance())
    )
    gain = None
    if min(own.fills, plain.fills) >= MIN_FILLS:
        gain = bootstrap.lead_in_mean(*(each.orders.markouts_by_block(blocks) for each in (with_model, without)))
    return AtTouch(model=own, no_signal=plain, markout_gain_bps=gain)
