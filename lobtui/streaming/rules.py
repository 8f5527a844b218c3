"""The strategies' rules, a batch at a time: from one symbol's predictions to its targets, or to its orders' scores."""

from abc import ABC, abstractmethod

import numpy as np

from lobtui.backtest import rules
from lobtui.results.backtest import Tuning
from lobtui.strategies.agent import likeliest
from lobtui.strategies.order_driven import Standardiser
from lobtui.strategies.threshold import in_half_spreads
from lobtui.streaming.scoring import Scored
from lobtui.study.backtest import Backtest


class Rule(ABC):
    held: int | None = None  # the last target, if it gives targets

    def __init__(self, settings: Backtest, tuning: Tuning, shorts: bool) -> None:
        self._settings, self._tuning, self._shorts = settings, tuning, shorts

    @abstractmethod
    def __call__(self, scored: Scored, closes: bool) -> np.ndarray:
        """A value for each prediction. If it `closes`, the last is made at a market's close."""

    def flatten(self) -> None:  # noqa: B027
        """The position was closed."""


class Score(Rule):
    def __call__(self, scored: Scored, closes: bool) -> np.ndarray:
        return scored.signal


class StandardScore(Rule):
    def __init__(self, settings: Backtest, tuning: Tuning, shorts: bool) -> None:
        self._standardised = Standardiser()

    def __call__(self, scored: Scored, closes: bool) -> np.ndarray:
        return self._standardised(scored.signal)


class Holding(Rule):
    """The backtest's rule runs on the new predictions, behind one that restores what was held and since when."""

    held: int = 0
    _since_ns = 0

    def __call__(self, scored: Scored, closes: bool) -> np.ndarray:
        ts, flat = np.concatenate([[self._since_ns], scored.samples.keys.ts]), np.zeros(len(scored.outputs) + 1, bool)
        flat[-1] = closes
        targets = self._targets(scored, ts, flat)
        if len(changes := (targets[1:] != targets[:-1]).nonzero()[0]):
            self.held, self._since_ns = int(targets[-1]), int(ts[changes[-1] + 1])
        return targets[1:]

    @abstractmethod
    def _targets(self, scored: Scored, ts: np.ndarray, flat: np.ndarray) -> np.ndarray: ...

    def flatten(self) -> None:
        self.held = 0


class Follow(Holding):
    def _targets(self, scored: Scored, ts: np.ndarray, flat: np.ndarray) -> np.ndarray:
        directions = scored.target.direction(scored.outputs, self._settings.min_probability)
        return rules.follow(np.concatenate([[self.held], directions]).astype(np.int8), flat, self._shorts)


class Threshold(Holding):
    def _strength(self, scored: Scored) -> np.ndarray:
        return scored.signal

    def _targets(self, scored: Scored, ts: np.ndarray, flat: np.ndarray) -> np.ndarray:
        strength = np.concatenate([[self.held and self.held * np.inf], self._strength(scored)])
        threshold, hold_ns = self._tuning.threshold, round(self._tuning.hold_ms * 1e6)
        return rules.thresholded(strength, ts, flat, threshold, hold_ns, self._shorts)


class ExpectedMove(Threshold):
    def _strength(self, scored: Scored) -> np.ndarray:
        return in_half_spreads(scored.expected_bps, scored.samples.spread, scored.samples.mid)


class OwnPolicy(Holding):
    def _targets(self, scored: Scored, ts: np.ndarray, flat: np.ndarray) -> np.ndarray:
        if flat[-1]:  # an agent's prediction is its position
            scored.outputs[-1] = 0, 1, 0
        return np.concatenate([[self.held], likeliest(scored.outputs)]).astype(np.int8)


RULES: dict[str, type[Rule]] = {
    "all_in": Follow,
    "long_short": Follow,
    "threshold": Threshold,
    "expected_move": ExpectedMove,
    "agent": OwnPolicy,
    "quote": Score,
    "plugin": Score,
    "schedule": StandardScore,
}
