"""An agent's strategy is its own policy."""

from collections.abc import Mapping, Sequence

import numpy as np

from lobtui.backtest.accounts import Signs
from lobtui.backtest.decisions import Decisions
from lobtui.dataset.targets.predictions import Predictions
from lobtui.results.backtest import Tuning
from lobtui.strategies.base import Positions
from lobtui.strategies.directional import Directional


class OwnPolicy(Directional):
    tunes = True

    def candidates(self, period: Decisions, validation: Predictions, name: str) -> Mapping[Tuning | None, Signs]:
        """There is nothing to choose, but agents are ranked by their return on validation rows."""
        return {None: likeliest(validation[name].outputs)}

    def positions(
        self, period: Decisions, predictions: Predictions, name: str, tunings: Sequence[Tuning | None]
    ) -> Positions[Signs]:
        return Positions(likeliest(predictions[name].outputs))

    def references(self, period: Decisions, predictions: Predictions) -> dict[str, Positions[Signs]]:
        stay_flat = Positions[Signs](np.zeros(len(predictions.rows), np.int8))
        return super().references(period, predictions) | {"stay_flat": stay_flat}

    def by_seed(self, predictions: Predictions, name: str) -> list[Signs]:
        return [likeliest(outputs) for outputs in predictions[name].members]


def likeliest(probabilities: np.ndarray) -> np.ndarray:
    """-1, 0 or 1, from the probabilities of being short, flat and long."""
    return (probabilities.argmax(axis=1) - 1).astype(np.int8)
