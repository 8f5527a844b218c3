"""Strategies that hold each symbol short, flat or long, and the references that they share."""

from collections.abc import Sequence
from threading import Lock

import numpy as np

from lobtui import spill
from lobtui.backtest import foresight, rules
from lobtui.backtest.accounts import Signs
from lobtui.backtest.decisions import Decisions
from lobtui.backtest.market import MarketDay
from lobtui.dataset.targets.predictions import Predictions
from lobtui.results.backtest import Tuning
from lobtui.strategies.base import Positions, Strategy


class Directional(Strategy[Decisions, Signs]):
    def simulator(self, predictions: Predictions) -> Decisions:
        return Decisions(self.execution, predictions.rows)

    def references(self, period: Decisions, predictions: Predictions) -> dict[str, Positions[Signs]]:
        source, rows = self.dataset.source, predictions.rows
        last_move = spill.rowwise(lambda own: np.sign(source.mid[own] - source.before[own]).astype(np.int8), rows)
        references: dict[str, Positions[Signs]] = {
            "last_move": Positions(self.following(period, last_move)),
            "oracle": Positions(self.following(period, predictions.truth.signs)),
            "buy_and_hold": Positions(spill.full(len(rows), 1, np.int8), crossing=True, detailed_rung="latency"),
        }
        if self.execution.locks_purchases:  # the best positions would then be ones that it cannot take
            return references
        return references | {
            "horizon_ceiling": Positions(self._with_foresight(period, within_horizon=True), crossing=True),
            "ceiling": Positions(self._with_foresight(period, within_horizon=False), crossing=True),
        }

    def following(self, period: Decisions, directions: np.ndarray, scored: np.ndarray | None = None) -> np.ndarray:
        """Hold the way that the latest prediction of a move points, and nothing on rows that are not `scored`."""
        shorts, flat = self.execution.allows_shorts, period.closes if scored is None else period.closes | ~scored
        return period.per_symbol(lambda own: rules.follow(directions[own], flat[own], shorts))

    def _with_foresight(self, period: Decisions, within_horizon: bool) -> Signs:
        """The best targets after costs, made once for each day, however many rungs ask."""
        costs, capital = self.execution.final_costs, self.execution.capital / len(period.symbols)
        shorts, made, lock = self.execution.allows_shorts, dict[int, np.ndarray](), Lock()

        def best(day: MarketDay, positions: slice) -> np.ndarray:
            if not within_horizon:
                return foresight.ceiling(day, costs, capital, shorts)
            rows = period.rows[positions]
            ends = np.searchsorted(rows, self.dataset.labels.known_row[rows])
            return foresight.horizon_ceiling(day, costs, capital, shorts, ends)

        def targets(day: MarketDay, positions: slice) -> np.ndarray:
            with lock:
                if positions.start not in made:
                    made.clear()
                    made[positions.start] = best(day, positions)
                return made[positions.start]

        return targets


class Follow(Directional):
    """`long_short` and `all_in`: act on the likeliest class."""

    def positions(
        self, period: Decisions, predictions: Predictions, name: str, tunings: Sequence[Tuning | None]
    ) -> Positions[Signs]:
        model = predictions[name]
        directions = model.target.direction(model.outputs, self.settings.min_probability)
        return Positions(self.following(period, directions, self.has_score(predictions, name)))
