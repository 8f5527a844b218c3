"""Strategies that act only on strong predictions. Validation rows choose the threshold and the holding time."""

from collections.abc import Mapping, Sequence

import numpy as np

from lobtui import spill
from lobtui.backtest import rules
from lobtui.backtest.accounts import Signs
from lobtui.backtest.decisions import Decisions
from lobtui.dataset.targets.predictions import Predictions
from lobtui.metrics.grouping import lower_quantiles
from lobtui.results.backtest import Tuning
from lobtui.strategies.base import Positions
from lobtui.strategies.directional import Directional

QUANTILES = (0.5, 0.7, 0.85, 0.95, 0.99)  # of the strength, as thresholds to try after none


class Threshold(Directional):
    tunes = True

    def strength(self, predictions: Predictions, name: str) -> np.ndarray:
        """The signed number that the threshold applies to."""
        return spill.rowwise(lambda own: own.astype(np.float64), predictions[name].signal)

    def candidates(self, period: Decisions, validation: Predictions, name: str) -> Mapping[Tuning | None, Signs]:
        settings, strength = self.settings, self.strength(validation, name)
        thresholds = np.union1d([0.0], lower_quantiles(spill.ordered(spill.each(np.abs, strength)), QUANTILES)).tolist()
        holds_ms = self.execution.holding_times_ms(self.dataset.horizon_samples)
        tunings = [
            Tuning(threshold=threshold, hold_ms=hold_ms)
            for threshold in (thresholds if settings.threshold is None else [settings.threshold])
            for hold_ms in (holds_ms if settings.hold_ms is None else [settings.hold_ms])
        ]
        targets = spill.joined(self._beyond(period, strength, tuning)[None] for tuning in tunings)
        return dict(zip(tunings, targets, strict=True))

    def positions(
        self, period: Decisions, predictions: Predictions, name: str, tunings: Sequence[Tuning | None]
    ) -> Positions[Signs]:
        strength, targets = self.strength(predictions, name), spill.full(len(predictions.rows), 0, np.int8)
        for number, tuning in enumerate(filter(None, tunings), 1):
            own = predictions.fold == number
            in_fold = spill.rowwise(lambda kept, values: np.where(kept, values, 0), own, strength)
            np.copyto(targets, self._beyond(period, in_fold, tuning), where=own)
        return Positions(targets)

    def unfiltered(self, period: Decisions, predictions: Predictions, name: str) -> Signs:
        model = predictions[name]
        return self.following(period, model.target.direction(model.outputs))

    def _beyond(self, period: Decisions, strength: np.ndarray, tuning: Tuning) -> np.ndarray:
        threshold, hold_ns, shorts = tuning.threshold, round(tuning.hold_ms * 1e6), self.execution.allows_shorts
        return period.per_symbol(
            lambda own: rules.thresholded(strength[own], period.ts[own], period.closes[own], threshold, hold_ns, shorts)
        )


class ExpectedMove(Threshold):
    def strength(self, predictions: Predictions, name: str) -> np.ndarray:
        spread, mid = self.execution.spread, self.dataset.source.mid
        return spill.rowwise(
            lambda expected, rows: in_half_spreads(expected, spread[rows], mid[rows]),
            predictions.expected_bps(name),
            predictions.rows,
        )


def in_half_spreads(expected_bps: np.ndarray, spread: np.ndarray, mid: np.ndarray) -> np.ndarray:
    half_spread_bps = spread / mid * 5e3
    return expected_bps / np.where(half_spread_bps > 0, half_spread_bps, 1)
