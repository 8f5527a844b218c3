"""Trading a panel: each model's top and bottom k, beside reversal, through the ladder."""

from functools import partial

import numpy as np

from lobtui.backtest.basket import REVERSAL_BARS, Basket, Panel, Picks
from lobtui.backtest.sensitivity import Sensitivity
from lobtui.backtest.terms import Terms
from lobtui.dataset import bar_splits
from lobtui.dataset.prepared import Dataset
from lobtui.errors import InputError
from lobtui.pipeline import venue
from lobtui.pipeline.context import Context
from lobtui.pipeline.evaluation import Scorecard
from lobtui.pipeline.fitting import Predicted
from lobtui.pipeline.questions import Questions
from lobtui.pipeline.trading import Traded


class PanelTrader:
    def __init__(self, context: Context, dataset: Dataset) -> None:
        self._context, self._dataset, self._settings = context, dataset, context.study.backtest
        history = dataset.samples.history
        if history is None or len(dataset.samples.symbols) < 2:
            raise InputError("backtest.strategy: top_k ranks symbols, so it needs the bars of several.")
        self._rungs, self._bar_ns = venue.rungs(dataset.samples), history.length_ns
        self._net = list(self._rungs.values())[-1]

    def trade(self, scored: Predicted) -> Traded:
        self._context.stage("backtesting")
        dataset, settings, samples = self._dataset, self._settings, self._dataset.samples
        periods = [(dataset.folds[number - 1], scored.rows[scored.fold == number]) for number in np.unique(scored.fold)]
        universe = np.unique(np.concatenate([bar_splits.universe(samples, *period) for period in periods]))
        panel, card = Panel(samples, scored.rows, universe), Scorecard(scored.targets, list(dataset.outcomes.classes))
        rankings = {
            name: panel.ranked(scored.rows, card.direction(outputs)) for name, outputs in scored.outputs.items()
        }
        rankings["reversal"] = panel.ranked(universe, -panel.past_return(universe, REVERSAL_BARS))
        rankings["last_move"] = panel.ranked(universe, panel.past_return(universe, 1))
        picks = {name: ranking.picks(settings.k, settings.shorts) for name, ranking in rankings.items()}

        def basket(chosen: Picks, terms: Terms, capital: float = settings.capital) -> Basket:
            return Basket(panel, chosen, terms, capital, settings.turnover == "flat", settings.risk_free)

        ladders = {name: {rung: basket(own, t) for rung, t in self._rungs.items()} for name, own in picks.items()}
        ladders["buy_and_hold"] = {
            rung: Basket(panel, panel.everything(), t, settings.capital, risk_free=settings.risk_free)
            for rung, t in self._rungs.items()
        }
        sensitivities = {
            name: Sensitivity(partial(basket, picks[name]), self._net, settings.capital, self._bar_ns)
            for name in scored.outputs
            if len(picks[name].rows) and "net" in self._rungs
        }
        self._context.stage("questions")
        questions = Questions(dataset, panel, scored, card, rankings, picks, ladders, basket).answers()
        return Traded(samples, scored.rows, ladders, sensitivities, [{}], {}, questions=questions)
