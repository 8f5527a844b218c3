"""Strategies that send their own orders, and are measured against themselves with no signal."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import polars as pl

from lobtui import spill
from lobtui.backtest.decisions import Decisions
from lobtui.backtest.execution import BookExecution, Execution
from lobtui.backtest.orders.interface import OrderStrategy, Program
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.targets.predictions import Predictions
from lobtui.errors import InputError
from lobtui.metrics.grouping import groups
from lobtui.results.backtest import NO_SIGNAL, Tuning
from lobtui.results.execution import NEVER
from lobtui.results.quoting import PLACEBO
from lobtui.strategies.base import Positions, Strategy
from lobtui.strategies.directional import Follow


class OrderDriven(Strategy[Decisions, Any]):
    tunes = True
    tuned_references = (NO_SIGNAL,)
    keeps_plainest = False  # no setting is plainer than the others, and the reference must get the same chance
    order_strategy: OrderStrategy

    def __init__(self, dataset: Dataset, execution: Execution) -> None:
        if not isinstance(execution, BookExecution):
            raise InputError(f"backtest.strategy: `{execution.settings.strategy}` sends orders to a book, not to bars.")
        super().__init__(dataset, execution)

    @abstractmethod
    def tunings(self, has_signal: bool) -> Sequence[Tuning]:
        """The settings to try on validation rows."""

    @abstractmethod
    def parameters(self, tuning: Tuning, fold: int, symbol: str) -> Mapping[str, float]:
        """What the compiled function is given. `fold` counts from 1."""

    def simulator(self, predictions: Predictions) -> Decisions:
        return Decisions(self.execution, predictions.rows)

    def candidates(self, period: Decisions, validation: Predictions, name: str) -> Mapping[Tuning | None, Program]:
        untuned = self.untuned_program(validation, name)
        return {
            tuning: replace(untuned, parameters=self._records(dict.fromkeys(validation.fits, tuning)))
            for tuning in self.tunings(name != NO_SIGNAL)
        }

    def positions(
        self, period: Decisions, predictions: Predictions, name: str, tunings: Sequence[Tuning | None]
    ) -> Positions[Any]:
        by_fold = {fold: tuning for fold, tuning in enumerate(tunings, 1) if tuning is not None}
        return Positions(replace(self.untuned_program(predictions, name), parameters=self._records(by_fold)))

    def references(self, period: Decisions, predictions: Predictions) -> dict[str, Positions[Any]]:
        """The ceilings bound only strategies that cross the spread."""
        crossing = Follow(self.dataset, self.execution).references(period, predictions)
        return {name: own for name, own in crossing.items() if not name.endswith("ceiling")}

    def controls(self, targets: Program) -> Mapping[str, Program]:
        return {PLACEBO: placebo(targets)}

    def untuned_program(self, predictions: Predictions, name: str) -> Program:
        """With no parameters yet. Each fold and symbol has its own."""
        source = self.dataset.source
        choice = spill.rowwise(
            lambda fold, rows: (fold.astype(np.int64) - 1) * len(source.symbols) + source.symbol[rows],
            predictions.fold,
            predictions.rows,
        )
        if name == NO_SIGNAL:
            score = expected_bps = spill.full(len(choice), 0, np.float64)
        else:
            scored = self.has_score(predictions, name)
            score, expected_bps = (
                spill.rowwise(lambda kept, own: np.where(kept, own.astype(np.float64), 0), scored, values)
                for values in (predictions[name].signal, predictions.expected_bps(name))
            )
        return Program(self.order_strategy, score, expected_bps, np.zeros(0), choice)

    def _records(self, by_fold: Mapping[int, Tuning]) -> np.ndarray:
        symbols = self.dataset.source.symbols
        records = np.zeros((max(by_fold), len(symbols)), self.order_strategy.parameters)
        for fold, tuning in by_fold.items():
            for place, symbol in enumerate(symbols):
                for name, value in self.parameters(tuning, fold, symbol).items():
                    records[name][fold - 1, place] = value
        return records.ravel()

    def training_books(self, fold: int, symbol: str) -> Iterator[pl.LazyFrame]:
        """The symbol's book at the times of the training rows, even if it is held out of them."""
        source = self.dataset.source
        train = self.dataset.folds[fold - 1].train
        times = source.ts[[train[end] for _, own in source.by_part(train) for end in (own.start, own.stop - 1)]]
        first_ns, last_ns = times.min(), times.max()
        for part, start, end in zip(source.pool.parts, source.offsets, source.offsets[1:], strict=False):
            if part.symbol == symbol and start < end:
                span = np.clip(source.ts[[start, end - 1]], first_ns, last_ns).tolist()
                if span[0] < span[1]:
                    yield source.pool.scan(part).filter(pl.col("ts").cast(pl.Int64).is_between(*span))


def placebo(program: Program) -> Program:
    """The same program, with each fold's and symbol's scores shifted round by half their period.

    They move as they did, and say nothing of the market. Where trading loses, any score that trades less would
    otherwise seem to help.
    """
    shifted = spill.full(len(program), 0, np.int64)
    for own in groups(program.choice):
        shifted[own] = np.roll(own, len(own) // 2)
    return replace(
        program, score=spill.take(program.score, shifted), expected_bps=spill.take(program.expected_bps, shifted)
    )


def standardised(score: np.ndarray, group: np.ndarray, scored: np.ndarray) -> np.ndarray:
    """Each score in standard deviations from the mean of its group's scores so far, or 0 if it is not `scored`.

    A model that always leans one way would otherwise hurry every buy and delay every sell, and be paid by the drift.
    """
    found, places = np.zeros(len(score)), np.flatnonzero(scored)
    for own in groups(group[places]) if len(places) else ():
        found[places[own]] = Standardiser()(score[places[own]])
    return found


class Standardiser:
    """Gives each of one group's scores in standard deviations from the mean so far. They may come in batches."""

    def __init__(self) -> None:
        self._first, self._sums = 0.0, np.zeros(3)  # the count, and the sums of the scores and of their squares

    def __call__(self, score: np.ndarray) -> np.ndarray:
        if not self._sums[0]:
            self._first = score[0]  # counted from it, a constant score is exactly 0
        own = score - self._first
        steps = np.array([np.ones(len(own)), own, own**2])
        steps[:, 0] += self._sums
        count, total, squares = sums = steps.cumsum(axis=1)
        self._sums, mean = sums[:, -1], total / count
        with np.errstate(invalid="ignore", divide="ignore"):
            found = (own - mean) / np.sqrt(squares / count - mean**2)
        return np.where(np.isnan(found), 0, found).clip(1 - NEVER, NEVER - 1)
