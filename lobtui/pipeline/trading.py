"""Trading every model's predictions: tuning on validation rows, and then the ladder beside the references."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from lobtui import resources
from lobtui.backtest import costs
from lobtui.backtest.execution import for_source
from lobtui.backtest.sensitivity import Sensitivity
from lobtui.backtest.simulator import Portfolio, Simulator, TrackedPortfolio
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.targets.predictions import Predictions
from lobtui.metrics import bootstrap
from lobtui.metrics.grouping import tally
from lobtui.pipeline.context import RunContext
from lobtui.results.backtest import Tuning
from lobtui.results.panel import PanelDiagnostics
from lobtui.strategies import STRATEGIES
from lobtui.strategies.base import Ladder, Positions, Strategy


class Tuned(NamedTuple):
    """The candidate that one fold's validation rows chose, and its net return on them."""

    tuning: Tuning | None
    net: float


@dataclass(frozen=True, eq=False)
class ModelBacktest:
    """What one model's predictions were priced as, besides its ladder."""

    tuned: list[Tuned]  # for each fold, or none
    sensitivity: Sensitivity | None
    unfiltered: dict[str, Portfolio]  # by rung: acting on every prediction
    seeds: list[Portfolio]
    by_queue: dict[str, TrackedPortfolio]  # where orders rest: the last rung under each queue model
    controls: dict[str, TrackedPortfolio]  # of an order strategy

    @property
    def portfolios(self) -> list[Portfolio]:
        curves = self.sensitivity.portfolios if self.sensitivity else ()
        return [*self.unfiltered.values(), *self.seeds, *self.by_queue.values(), *curves, *self.controls.values()]


@dataclass(frozen=True, eq=False)
class Backtests:
    period: Simulator[Any]
    ladders: dict[str, Ladder]  # of the models, and then of the references
    models: dict[str, ModelBacktest]
    diagnostics: PanelDiagnostics | None
    tuned_references: dict[str, list[Tuned]]

    def final(self, strategy: str) -> TrackedPortfolio:
        return self.ladders[strategy][self.period.execution.final_rung]


class Trader:
    def __init__(self, context: RunContext, dataset: Dataset) -> None:
        study = dataset.study
        self._context, self._execution = context, for_source(dataset.source)
        kinds = {name: study.strategy_of(name) for name in study.kept_models}
        made = {kind: resources.load(STRATEGIES[kind])(dataset, self._execution) for kind in kinds.values()}
        self._strategies: dict[str, Strategy[Any, Any]] = {name: made[kind] for name, kind in kinds.items()}
        self._distinct: list[Strategy[Any, Any]] = list(made.values())  # they share one kind of simulator
        self._tuned_references = {name: own for own in self._distinct for name in own.tuned_references}
        self._tuned: dict[str, list[Tuned]] = {name: [] for name in kinds | self._tuned_references}
        retest = None if context.dev else context.run.request().retest  # a sweep's trial has no request
        self._kept = {name: Tuning(**own) for name, own in retest.tunings.items()} if retest else {}

    @property
    def tunes(self) -> bool:
        return any(strategy.tunes for strategy in self._distinct)

    @property
    def for_profit(self) -> bool:
        return self._distinct[0].for_profit

    def tune(self, validation: Predictions) -> dict[str, float]:
        """Choose the next fold's settings on its validation rows, and give each tuned model's net return there."""
        if not self.tunes:
            return {}
        period, net = self._distinct[0].simulator(validation), self._execution.final_costs
        progress = partial(self._context.stage, "tuning the strategy")
        strategies = self._strategies | self._tuned_references
        offered = {name: self._candidates(own, period, validation, name) for name, own in strategies.items()}
        tried = {
            name: {tuning: period.price(targets, net) for tuning, targets in candidates.items()}
            for name, candidates in offered.items()
            if candidates
        }
        period.run([portfolio for each in tried.values() for portfolio in each.values()], progress)
        # The best of many candidates is mostly luck, so the first, which is the plainest, stays unless clearly beaten.
        plain = {name: next(iter(each)) for name, each in tried.items()}
        best = {name: max(each, key=lambda tuning: each[tuning].total_return) for name, each in tried.items()}
        pairs = {
            name: (
                period.track(offered[name][plain[name]], net, True),
                period.track(offered[name][best[name]], net, True),
            )
            for name in tried
            if best[name] != plain[name] and strategies[name].keeps_plainest
        }
        if pairs:
            period.run([portfolio for pair in pairs.values() for portfolio in pair], progress)
        blocks = period.source.blocks(validation.rows, 1)  # profits, unlike labels, do not overlap
        for name, each in tried.items():
            tuning = best[name] if name not in pairs or _clearly_beaten(*pairs[name], blocks) else plain[name]
            self._tuned[name].append(Tuned(tuning, each[tuning].total_return))
        return {name: self._tuned[name][-1].net for name in tried}

    def _candidates(
        self, strategy: Strategy[Any, Any], period: Simulator[Any], validation: Predictions, name: str
    ) -> Mapping[Tuning | None, Any]:
        """A test on later rows keeps the first run's tuning, which today's costs might not choose again."""
        if kept := self._kept.get(name):
            return {kept: strategy.positions(period, validation, name, [kept]).targets}
        return strategy.candidates(period, validation, name)

    def stitch(self, name: str, choices: list[str]) -> None:
        """Add a model that trades each fold as that fold's choice does."""
        self._strategies[name] = self._strategies[choices[0]]
        self._tuned[name] = [self._tuned[chosen][fold] for fold, chosen in enumerate(choices) if self._tuned[chosen]]

    def tuned(self, name: str) -> list[Tuned]:
        """What each fold chose for a model or a reference, if it was tuned."""
        return self._tuned.get(name, [])

    def positions(self, scored: Predictions) -> tuple[Simulator[Any], dict[str, Positions[Any]]]:
        """What prices these rows, and what each model and then each reference holds or sends in them."""
        self._context.stage("backtesting")
        period = self._distinct[0].simulator(scored)
        positions = {
            name: strategy.positions(period, scored, name, [tuned.tuning for tuned in self._tuned[name]])
            for name, strategy in (self._strategies | self._tuned_references).items()
        }
        for strategy in self._distinct:  # a model takes the place of a reference of its name
            references = strategy.references(period, scored).items()
            positions |= {name: own for name, own in references if name not in self._strategies}
        return period, positions

    def trade(self, scored: Predictions, graded: str = "") -> Backtests:
        period, positions = self.positions(scored)
        models = {
            name: self._model_backtest(period, scored, name, positions[name].targets) for name in self._strategies
        }
        ladders = {name: self._ladder(period, own, name in (graded, "buy_and_hold")) for name, own in positions.items()}
        portfolios = [portfolio for model in models.values() for portfolio in model.portfolios]
        portfolios += [portfolio for ladder in ladders.values() for portfolio in ladder.values()]
        period.run(portfolios, partial(self._context.stage, "backtesting"))
        diagnostics = self._distinct[0].diagnostics(period, scored, ladders)
        return Backtests(
            period, ladders, models, diagnostics, {name: self._tuned[name] for name in self._tuned_references}
        )

    def _ladder(self, period: Simulator[Any], positions: Positions[Any], tested_at_mid: bool) -> Ladder:
        in_full = (self._execution.final_rung, positions.detailed_rung, "mid" if tested_at_mid else "")
        return {
            rung: period.track(positions.targets, costs.crossing(own) if positions.crossing else own, rung in in_full)
            for rung, own in self._execution.ladder.items()
        }

    def _model_backtest(self, period: Simulator[Any], scored: Predictions, name: str, targets: Any) -> ModelBacktest:
        strategy, ladder = self._strategies[name], self._execution.ladder
        unfiltered = strategy.unfiltered(period, scored, name)
        return ModelBacktest(
            tuned=self._tuned[name],
            sensitivity=Sensitivity(period, targets) if "net" in ladder and period.ever_holds(targets) else None,
            unfiltered={} if unfiltered is None else {rung: period.price(unfiltered, ladder[rung]) for rung in ladder},
            seeds=[period.price(own, self._execution.final_costs) for own in strategy.by_seed(scored, name)],
            by_queue={
                model: period.track(targets, own, model == "cautious")
                for model, own in self._execution.by_queue_model.items()
            },
            controls={
                control: period.track(own, self._execution.final_costs, True)
                for control, own in strategy.controls(targets).items()
            },
        )


def block_returns(portfolio: TrackedPortfolio, blocks: np.ndarray) -> np.ndarray:
    """Each bootstrap block's profit, over the equity at its start."""
    profits = tally(blocks, portfolio.profits())
    opening = portfolio.capital + profits.cumsum() - profits
    return np.divide(profits, opening, out=np.zeros(len(profits)), where=opening > 0)


def _clearly_beaten(plain: TrackedPortfolio, best: TrackedPortfolio, blocks: np.ndarray) -> bool:
    """With too few blocks for an interval, the higher return is all that there is to go on."""
    lead = bootstrap.total(block_returns(best, blocks) - block_returns(plain, blocks))
    return lead is None or lead.low > 0


def trader_for(context: RunContext, dataset: Dataset) -> Trader | None:
    """Nothing if the study asks for no backtest, or the data allows none."""
    if not dataset.study.backtest.enabled:
        return None
    if dataset.source.untradable:
        context.remark(dataset.source.untradable)
        return None
    return Trader(context, dataset)
