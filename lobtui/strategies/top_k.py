"""Long the k highest scores of a panel and short the k lowest, each side with all the capital, anew at every bar."""

from collections.abc import Sequence

import numpy as np

from lobtui.backtest.basket import Panel, Picks
from lobtui.dataset.targets.predictions import Predictions
from lobtui.results.backtest import Tuning
from lobtui.strategies.base import Positions
from lobtui.strategies.cross_section import CrossSection, reversal_scores
from lobtui.strategies.ranking import Ranking, rank


class TopK(CrossSection):
    def picks(self, period: Panel, rows: np.ndarray, scores: np.ndarray) -> Picks:
        return rank(period, rows, scores).picks(self.execution)

    def positions(
        self, period: Panel, predictions: Predictions, name: str, tunings: Sequence[Tuning | None]
    ) -> Positions[Picks]:
        return Positions(self.picks(period, predictions.rows, self.scores(predictions, name)))

    def rankings(self, period: Panel, predictions: Predictions) -> dict[str, Ranking]:
        models = {name: rank(period, predictions.rows, self.scores(predictions, name)) for name in predictions.models}
        return models | {"reversal": rank(period, period.universe, reversal_scores(period))}
