"""Trading every model's predictions: thresholds tuned on validation, then the ladder beside the references."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from lobtui.backtest import foresight, strategies, terms
from lobtui.backtest.basket import Basket
from lobtui.backtest.decisions import Decisions
from lobtui.backtest.market import Day
from lobtui.backtest.portfolio import Portfolio, Targets, Tracked
from lobtui.backtest.sensitivity import Sensitivity
from lobtui.dataset import ahead
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.samples import Samples
from lobtui.pipeline import venue
from lobtui.pipeline.context import Context
from lobtui.pipeline.evaluation import Scorecard
from lobtui.pipeline.fitting import Predicted
from lobtui.pipeline.stored import Preparation

CURVE_POINTS = 1500
Tuning = dict[str, tuple[float, float]]  # each model's threshold and holding time


@dataclass(frozen=True, eq=False)
class Traded:
    samples: Samples
    rows: np.ndarray
    ladders: Mapping[str, Mapping[str, Tracked | Basket]]
    sensitivities: dict[str, Sensitivity]
    tunings: list[Tuning]  # for each fold
    every_call: dict[str, dict[str, Portfolio]]  # beside a threshold strategy, what acting on every call would earn
    seeds: dict[str, list[float]] = field(default_factory=dict)  # each agent's net return, seed by seed
    validation: dict[str, float] = field(default_factory=dict)  # and on the first fold's validation rows
    questions: dict[str, Any] | None = None  # of a panel

    def headline(self, strategy: str) -> Tracked | Basket:
        """`net`, or the last rung that can be priced."""
        return list(self.ladders[strategy].values())[-1]


def _held(probabilities: np.ndarray) -> np.ndarray:
    """An agent's outputs are over the positions short, flat and long."""
    return (probabilities.argmax(axis=1) - 1).astype(np.int8)


class Trader:
    def __init__(self, context: Context, dataset: Dataset) -> None:
        self._context, self._dataset, self._settings = context, dataset, context.study.backtest
        self._rungs, history = venue.rungs(dataset.samples), dataset.samples.history
        self._bar_ns, self._agents = history.length_ns if history else 0, context.study.agents
        if "net" not in self._rungs:
            context.remark(
                "The ladder stops at spread: futures need backtest.multiplier and backtest.fee_per_contract."
            )
        self._net = list(self._rungs.values())[-1]
        self._shorts = self._settings.allows_shorts
        self._tunings: list[Tuning] = []
        self._validation: dict[str, float] = {}
        self._preparations: list[Preparation] = []

    def _is_thresholded(self, name: str) -> bool:
        return self._settings.strategy in ("threshold", "expected_move") and name not in self._agents

    def tune(self, validation: Predicted, preparation: Preparation) -> None:
        """Choose the next fold's thresholds, by `net` on its validation rows."""
        self._preparations.append(preparation)
        decisions, settings = Decisions(self._dataset.samples, validation.rows), self._settings
        trials: dict[str, dict[tuple[float, float], Portfolio]] = {}
        horizon_ms = self._dataset.horizon_samples * self._bar_ns / 1e6
        holds_ms = [k * horizon_ms for k in strategies.HOLD_HORIZONS] if self._bar_ns else strategies.HOLDS_MS
        for name in filter(self._is_thresholded, validation.outputs):
            strength = self._strength(validation, name)
            trials[name] = {
                choice: Portfolio(
                    self._beyond(decisions, strength, *choice), self._net, settings.capital, decisions.symbols
                )
                for choice in strategies.candidates(
                    strength, settings.threshold, holds_ms if settings.hold_ms is None else [settings.hold_ms]
                )
            }
        agents = {
            name: Portfolio(_held(validation.outputs[name]), self._net, settings.capital, decisions.symbols)
            for name in self._agents
            if not self._tunings
        }
        choices = [p for tried in trials.values() if len(tried) > 1 for p in tried.values()]
        self._run("tuning thresholds", decisions, [*choices, *agents.values()])
        self._validation |= {name: portfolio.total_return for name, portfolio in agents.items()}
        self._tunings.append({name: max(tried, key=lambda c: tried[c].total_return) for name, tried in trials.items()})

    def trade(self, scored: Predicted) -> Traded:
        decisions, settings = Decisions(self._dataset.samples, scored.rows), self._settings
        card = Scorecard(scored.targets, self._preparations[0].classes)
        targets = {name: self._targets(decisions, scored, card, name) for name in scored.outputs}
        samples = self._dataset.samples
        days = samples.day[scored.rows] if self._bar_ns else None
        points = max(CURVE_POINTS // len({part.date for part, _ in decisions.parts}), 2)

        def ladder(positions: Targets, crossing: bool = False, in_full: str = "") -> dict[str, Tracked]:
            """Each step's profit is kept at the last rung, and at the one named `in_full`."""
            common, alter = (settings.capital, decisions.symbols, settings.risk_free, points), terms.crossing
            return {
                rung: Tracked(positions, alter(t) if crossing else t, *common, t is self._net or rung == in_full, days)
                for rung, t in self._rungs.items()
            }

        def portfolio(positions: np.ndarray, under: terms.Terms, capital: float = settings.capital) -> Portfolio:
            return Portfolio(positions, under, capital, decisions.symbols)

        ladders = {
            name: ladder(positions, in_full="mid" * (name in self._agents)) for name, positions in targets.items()
        }
        last_move = np.sign(samples.mid[scored.rows] - samples.before[scored.rows]).astype(np.int8)
        if "last_move" not in ladders:
            ladders["last_move"] = ladder(self._following(decisions, last_move))
        ladders["oracle"] = ladder(self._following(decisions, card.moves))
        ladders["buy_and_hold"] = ladder(np.ones(len(scored.rows), np.int8), True, "latency")
        ladders["horizon_ceiling"] = ladder(self._foreseen(decisions, horizon=True), crossing=True)
        ladders["ceiling"] = ladder(self._foreseen(decisions, horizon=False), crossing=True)
        sensitivities = {
            name: Sensitivity(partial(portfolio, positions), self._net, settings.capital, self._bar_ns)
            for name, positions in targets.items()
            if positions.any() and "net" in self._rungs
        }
        every_call = {
            name: {rung: portfolio(calls, t) for rung, t in self._rungs.items()}
            for name, outputs in scored.outputs.items()
            if self._is_thresholded(name)
            for calls in [self._following(decisions, card.calls(outputs))]
        }
        seeds = {name: [portfolio(_held(own), self._net) for own in scored.members[name]] for name in self._agents}
        if self._agents:
            ladders["stay_flat"] = ladder(np.zeros(len(scored.rows), np.int8))
        portfolios: list[Portfolio] = [p for each in seeds.values() for p in each]
        portfolios += [p for rungs in ladders.values() for p in rungs.values()]
        portfolios += [p for rungs in every_call.values() for p in rungs.values()]
        self._run("backtesting", decisions, portfolios + [p for s in sensitivities.values() for p in s.portfolios])
        returns = {name: [p.total_return for p in each] for name, each in seeds.items()}
        return Traded(
            samples, scored.rows, ladders, sensitivities, self._tunings, every_call, returns, self._validation
        )

    def _run(self, stage: str, decisions: Decisions, portfolios: list[Portfolio]) -> None:
        if portfolios:
            self._context.stage(stage, 0, len(decisions.parts))
            for done, _ in enumerate(decisions.run(portfolios), 1):
                self._context.stage(stage, done, len(decisions.parts))

    def _strength(self, predicted: Predicted, name: str) -> np.ndarray:
        """Signed confidence, or the expected move in half spreads."""
        outputs, samples, classes = predicted.outputs[name], self._dataset.samples, self._preparations[0].classes
        if self._settings.strategy == "threshold":
            return Scorecard(predicted.targets, classes).direction(outputs).astype(np.float64)
        expected_bps = outputs[:, -1]
        if classes:
            moves = np.array([preparation.class_moves_bps for preparation in self._preparations])
            expected_bps = np.sum(outputs * moves[predicted.fold - 1], axis=1)
        elif norms := self._preparations[0].norms:
            expected = ahead.values(samples, norms, predicted.rows, outputs[:, -1:].astype(np.float64))[:, 0]
            expected_bps = (expected / samples.mid[predicted.rows] - 1) * 1e4
        half_spread_bps = samples.spread[predicted.rows] / samples.mid[predicted.rows] * 5e3
        return expected_bps / np.where(half_spread_bps > 0, half_spread_bps, 1)

    def _beyond(self, decisions: Decisions, strength: np.ndarray, threshold: float, hold_ms: float) -> np.ndarray:
        limits = (float(threshold), round(hold_ms * 1e6), self._shorts)
        return decisions.per_symbol(
            lambda own: strategies.thresholded(strength[own], decisions.ts[own], decisions.closes[own], *limits)
        )

    def _following(self, decisions: Decisions, calls: np.ndarray) -> np.ndarray:
        return decisions.per_symbol(lambda own: strategies.follow(calls[own], decisions.closes[own], self._shorts))

    def _targets(self, decisions: Decisions, scored: Predicted, card: Scorecard, name: str) -> np.ndarray:
        if name in self._agents:
            return _held(scored.outputs[name])
        if not self._is_thresholded(name):
            return self._following(decisions, card.calls(scored.outputs[name], self._settings.min_probability))
        strength, targets = self._strength(scored, name), np.zeros(len(scored.rows), np.int8)
        for number, tuning in enumerate(self._tunings, 1):
            own = scored.fold == number
            targets[own] = self._beyond(decisions, strength * own, *tuning[name])[own]
        return targets

    def _foreseen(self, decisions: Decisions, horizon: bool) -> Targets:
        """Made once for each day, however many rungs ask."""
        rows, share = decisions.rows, self._settings.capital / len(decisions.symbols)
        ends, made = np.searchsorted(rows, self._dataset.outcomes.known_row[rows]), {}

        def targets(day: Day, positions: slice) -> np.ndarray:
            if positions.start not in made:
                within = partial(foresight.horizon_ceiling, ends=ends[positions] - positions.start)
                made[positions.start] = (within if horizon else foresight.ceiling)(day, self._net, share, self._shorts)
            return made[positions.start]

        return targets
