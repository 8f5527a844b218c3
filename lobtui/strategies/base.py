"""What every strategy provides."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from lobtui import spill
from lobtui.backtest.execution import Execution
from lobtui.backtest.simulator import Simulator, Targets, TrackedPortfolio
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.targets.predictions import Predictions
from lobtui.results.backtest import Tuning
from lobtui.results.panel import PanelDiagnostics

Period = TypeVar("Period", bound=Simulator[Any])
Ladder = Mapping[str, TrackedPortfolio]  # by rung


@dataclass(frozen=True, eq=False)
class Positions(Generic[Targets]):
    """Targets to be priced at every rung of the ladder."""

    targets: Targets
    crossing: bool = False  # its orders cross the spread, even where the study's rest
    detailed_rung: str = ""  # where each row's profit is kept, as it is at the final rung


class Strategy(ABC, Generic[Period, Targets]):
    tunes: ClassVar[bool] = False  # whether it needs every fold's validation rows
    tuned_references: ClassVar[tuple[str, ...]] = ()  # names that have `candidates` and `positions`, as models do
    keeps_plainest: ClassVar[bool] = True  # whether the first candidate stays unless it is clearly beaten
    for_profit: ClassVar[bool] = True  # or else it works orders that must be traded anyway, and has no ladder

    def __init__(self, dataset: Dataset, execution: Execution) -> None:
        self.dataset, self.execution, self.settings = dataset, execution, dataset.study.backtest

    @abstractmethod
    def simulator(self, predictions: Predictions) -> Period:
        """What prices its targets over these rows."""

    def candidates(self, period: Period, validation: Predictions, name: str) -> Mapping[Tuning | None, Targets]:
        """The settings to try on validation rows, each with its targets, and the plainest first."""
        return {}

    @abstractmethod
    def positions(
        self, period: Period, predictions: Predictions, name: str, tunings: Sequence[Tuning | None]
    ) -> Positions[Targets]:
        """What a model holds. `tunings` are the candidates that were chosen, one for each fold."""

    @abstractmethod
    def references(self, period: Period, predictions: Predictions) -> dict[str, Positions[Targets]]:
        """What models are compared with. There must be a `buy_and_hold`."""

    def has_score(self, predictions: Predictions, name: str) -> np.ndarray:
        """Which rows the model has a view on. A user's signal may leave some empty, and those hold no position."""
        if choices := predictions[name].choices:
            each = {chosen: self.has_score(predictions, chosen) for chosen in set(choices)}
            return np.select(
                [predictions.fold == n for n in range(1, len(choices) + 1)], [each[c] for c in choices], False
            )
        signal = self.dataset.source.signals.get(name)
        if signal is None:
            return np.broadcast_to(True, len(predictions.rows))
        return spill.rowwise(lambda own: np.isfinite(signal[own]), predictions.rows)

    def unfiltered(self, period: Period, predictions: Predictions, name: str) -> Targets | None:
        """The targets of acting on every prediction, if this strategy acts on only some."""
        return None

    def controls(self, targets: Targets) -> Mapping[str, Targets]:
        """What tells the model's part in the profit, if this strategy trades without predictions too."""
        return {}

    def by_seed(self, predictions: Predictions, name: str) -> list[Targets]:
        """Each seed's own targets, if seeds are not averaged."""
        return []

    def diagnostics(
        self, period: Period, predictions: Predictions, ladders: Mapping[str, Ladder]
    ) -> PanelDiagnostics | None:
        return None
