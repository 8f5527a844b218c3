"""Strategies that hold one portfolio of a panel's symbols, and the references that they share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import cast

import numpy as np

from lobtui.backtest.basket import Basket, Panel, Picks
from lobtui.backtest.execution import BarExecution, Execution
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.targets.predictions import Predictions
from lobtui.errors import InputError
from lobtui.results.panel import PanelDiagnostics
from lobtui.strategies.base import Ladder, Positions, Strategy
from lobtui.strategies.panel_diagnostics import Diagnostician
from lobtui.strategies.ranking import Ranking

REVERSAL_BARS = 5


class CrossSection(Strategy[Panel, Picks]):
    execution: BarExecution

    def __init__(self, dataset: Dataset, execution: Execution) -> None:
        if not isinstance(execution, BarExecution) or len(dataset.source.symbols) < 2:
            strategy = execution.settings.strategy
            raise InputError(f"backtest.strategy: {strategy} ranks symbols, so it needs the bars of several.")
        super().__init__(dataset, execution)

    @abstractmethod
    def picks(self, period: Panel, rows: np.ndarray, scores: np.ndarray) -> Picks:
        """The weights that these scores ask for. Rows with no score are left out."""

    def scores(self, predictions: Predictions, name: str) -> np.ndarray:
        return np.where(self.has_score(predictions, name), predictions[name].signal, np.nan)

    def simulator(self, predictions: Predictions) -> Panel:
        source, rows = self.execution.source, predictions.rows
        folds = [source.universe(self.dataset.folds[n - 1], rows[predictions.fold == n]) for n in predictions.fits]
        return Panel(self.execution, rows, np.unique(np.concatenate(folds)))

    def references(self, period: Panel, predictions: Predictions) -> dict[str, Positions[Picks]]:
        universe = period.universe
        return {
            "reversal": Positions(self.picks(period, universe, reversal_scores(period))),
            "last_move": Positions(self.picks(period, universe, period.past_return(universe, 1))),
            "buy_and_hold": Positions(period.equal_weights()),
        }

    def rankings(self, period: Panel, predictions: Predictions) -> dict[str, Ranking]:
        """By strategy, if it picks the top and the bottom k."""
        return {}

    def diagnostics(self, period: Panel, predictions: Predictions, ladders: Mapping[str, Ladder]) -> PanelDiagnostics:
        baskets = cast(Mapping[str, Mapping[str, Basket]], ladders)
        return Diagnostician(
            self.dataset, period, predictions, self.rankings(period, predictions), baskets
        ).diagnostics()


def reversal_scores(period: Panel) -> np.ndarray:
    """For the universe's rows."""
    return -period.past_return(period.universe, REVERSAL_BARS)
