"""Order execution: parent orders on a schedule, whose children rest, wait or cross as the model's score says."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from lobtui.backtest import matching, schedules
from lobtui.backtest.decisions import Decisions
from lobtui.backtest.orders.interface import Program
from lobtui.backtest.orders.slicer import SLICER
from lobtui.backtest.parents import Parents
from lobtui.backtest.schedules import Schedule
from lobtui.dataset.targets.predictions import Predictions
from lobtui.errors import InputError
from lobtui.results.backtest import NO_SIGNAL, Tuning
from lobtui.results.execution import NEVER, PLAIN_SCHEDULES
from lobtui.strategies.base import Positions
from lobtui.strategies.order_driven import OrderDriven, standardised

# What validation rows choose from, in standard deviations of the score.
CROSS_ABOVE, WAIT_BELOW = (NEVER, 2.0, 1.0, 0.0), (-NEVER, -1.0, 0.0)


class Scheduled(OrderDriven):
    order_strategy = SLICER
    for_profit = False

    def simulator(self, predictions: Predictions) -> Parents:
        return Parents(self.execution, predictions.rows, self.schedules)

    def tunings(self, has_signal: bool) -> Sequence[Tuning]:
        plain, cross_above, wait_below = (
            list(PLAIN_SCHEDULES.values()),
            self.settings.cross_above,
            self.settings.wait_below,
        )
        if not has_signal:
            return plain
        with_signal = [
            Tuning(cross_above=cross, wait_below=wait)
            for cross in (CROSS_ABOVE if cross_above is None else [cross_above])
            for wait in ([*(own for own in WAIT_BELOW if own < cross), cross] if wait_below is None else [wait_below])
        ]
        return plain + with_signal if cross_above is None and wait_below is None else with_signal

    def parameters(self, tuning: Tuning, fold: int, symbol: str) -> Mapping[str, float]:
        return {"cross_above": tuning.cross_above, "wait_below": tuning.wait_below}

    def references(self, period: Decisions, predictions: Predictions) -> dict[str, Positions[Program]]:
        folds = int(predictions.fold.max())
        return {
            name: self.positions(period, predictions, NO_SIGNAL, [tuning] * folds)
            for name, tuning in PLAIN_SCHEDULES.items()
        }

    def untuned_program(self, predictions: Predictions, name: str) -> Program:
        program = super().untuned_program(predictions, name)
        if name == NO_SIGNAL:
            return program
        return replace(program, score=standardised(program.score, program.choice, self.has_score(predictions, name)))

    @cached_property
    def schedules(self) -> dict[str, Schedule]:
        """Each symbol's, from the first fold's training period, which comes before all that is traded."""
        settings, source, lot = self.settings, self.dataset.source, self.execution.final_costs.lot
        books = {symbol: list(self.training_books(1, symbol)) for symbol in source.symbols}
        if lacking := [symbol for symbol, own in books.items() if not own]:
            raise InputError(
                f"{lacking[0]} has no rows in the training period, from which its orders are planned. Choose "
                "data.symbols, or a later split.test_start."
            )
        parent_ms = settings.parent_ms or settings.children * schedules.usual_child_ms(books, self._longest_child_ms())
        if settings.quantity and settings.quantity < lot:
            raise InputError(f"backtest.quantity: a parent order of {settings.quantity:g} is under one lot of {lot:g}.")
        return {
            symbol: Schedule(
                quantity=matching.rounded(
                    float(settings.quantity or settings.children * schedules.usual_child_size(own, lot)), lot
                ),
                lot=lot,
                parent_ns=round(parent_ms * 1e6),
                children=settings.children,
                volumes=self._volume_curve(symbol, own) if settings.slicing == "volume" else None,
                timezone=source.timezone,
            )
            for symbol, own in books.items()
        }

    def _longest_child_ms(self) -> float:
        """With longer children, the validation period would hold too few parents to tune on."""
        source, rows = self.dataset.source, self.dataset.folds[0].validation
        spans = [schedules.unbroken_spans(rows[own], source.ts[rows[own]]) for _, own in source.by_part(rows)]
        lengths_ns = np.concatenate([last - first for first, last in spans])
        longest_ns = min(lengths_ns.sum() / len(source.symbols) / schedules.LEAST_PARENTS, lengths_ns.max() / 2)
        return float(longest_ns) / 1e6 / self.settings.children

    def _volume_curve(self, symbol: str, books: Sequence[pl.LazyFrame]) -> np.ndarray:
        if len(self.dataset.source.dates) < 2:
            raise InputError("backtest.slicing: `volume` needs an earlier day's volume, and the data has one day.")
        if (curve := schedules.volume_curve(books)) is None:
            raise InputError(
                f"backtest.slicing: `volume` needs trades, `volume` or `turnover`, and {symbol} has none in the "
                "training period. Choose `time`."
            )
        return curve
