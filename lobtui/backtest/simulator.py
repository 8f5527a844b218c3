"""What prices a strategy's targets over one period, and what it gives back."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Generic, Protocol, TypeVar

import numpy as np
import polars as pl

from lobtui import spill
from lobtui.backtest.costs import Costs
from lobtui.backtest.execution import Execution
from lobtui.results.backtest import Performance

Targets = TypeVar("Targets")


class Portfolio(Protocol):
    """Some targets under one set of costs. Its figures are there once the simulator has run it."""

    costs: Costs
    capital: float

    @property
    def total_return(self) -> float: ...

    @property
    def traded(self) -> float:
        """The value of all its fills, at the mid."""


class FilledPortfolio(Portfolio, Protocol):
    def fills(self) -> tuple[np.ndarray, np.ndarray]:
        """Times, and the engine's rows. Only a portfolio that is tracked in full has them."""


class TrackedPortfolio(FilledPortfolio, Protocol):
    def performance(self) -> Performance: ...

    def curve(self) -> tuple[np.ndarray, np.ndarray]:
        """Times, and the equity then."""

    def profits(self) -> np.ndarray:
        """The profit of each of the period's rows. Only a portfolio that is tracked in full has them."""


class Simulator(ABC, Generic[Targets]):
    def __init__(self, execution: Execution, rows: np.ndarray) -> None:
        self.execution, self.source, self.settings, self.rows = execution, execution.source, execution.settings, rows

    @abstractmethod
    def price(self, targets: Targets, costs: Costs, capital: float | None = None) -> Portfolio:
        """A portfolio that keeps only its total return. The capital is the study's unless given."""

    @abstractmethod
    def track(self, targets: Targets, costs: Costs, in_full: bool) -> TrackedPortfolio: ...

    @abstractmethod
    def run(self, portfolios: Sequence[Portfolio], progress: Callable[[int, int], None]) -> None:
        """Trade its portfolios through the period, reading the market once for all of them."""

    @abstractmethod
    def ever_holds(self, targets: Targets) -> bool: ...

    def fills(self, portfolio: FilledPortfolio) -> Iterator[pl.DataFrame]:
        """The fills of a portfolio that is tracked in full, under their keys."""
        return spill.each(partial(self.execution.fills_table, decisions=self.rows), *portfolio.fills())

    def orders(self, portfolio: Portfolio) -> Iterator[pl.DataFrame]:
        """The orders of a portfolio that is tracked in full, if the order simulator traded it."""
        return iter(())

    def queue_places(self, portfolio: Portfolio) -> Iterator[pl.DataFrame]:
        """Each change of the size that was ahead of its resting orders."""
        return iter(())

    def prices(self) -> Iterator[pl.DataFrame]:
        """Each symbol's price, thinned, if positions can be drawn over it."""
        return iter(())
