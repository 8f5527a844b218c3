"""Flaws in bars that look like an edge. Each is a doubt, where the profit could rest on it."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import polars as pl

from lobtui.backtest import matching
from lobtui.backtest.bar_market import FOLLOWS
from lobtui.backtest.execution import BarExecution
from lobtui.backtest.market import bars_missed
from lobtui.backtest.simulator import TrackedPortfolio
from lobtui.data.readers.mending import JUMP
from lobtui.dataset.sources.bars.spreads import LEAST_T
from lobtui.results.assumptions import Assumption

PROFIT_SHARE = 0.25  # made on suspect bars, past which the profit is in doubt
STALE_SHARE = 0.9  # of opens that are the last close, past which they are not prices of their own
INTERPOLATED_SHARE = 0.04
_ONE_CONTRACT = re.compile(r"[FGHJKMNQUVXZ]\d{1,4}$")  # ends the symbol of one month's future
_MOVE = pl.when(FOLLOWS).then(pl.col("close").log().diff())


@dataclass(frozen=True, eq=False)
class BarArtefacts:
    execution: BarExecution
    rows: np.ndarray  # the scored samples
    portfolio: TrackedPortfolio

    def found(self) -> Iterator[Assumption]:
        if self._profits.sum() <= 0 or self.execution.source.pool.simulated:
            return
        checks = {
            ("jumps", "are real moves"): self._jumps(),
            ("rolls", "leave no gap in the prices"): self._rolls(),
            ("opens", "could be traded at"): self._stale_opens(),
            ("closes", "are not interpolated"): self._interpolation(),
        }
        for (name, value), doubt in checks.items():
            if doubt:
                yield Assumption(name=name, value=value, source="guess", doubt=doubt)

    @cached_property
    def _profits(self) -> np.ndarray:
        return self.portfolio.profits()

    def _column(self, expression: pl.Expr) -> np.ndarray:
        return self.execution.source.bars.select(expression).to_series().to_numpy()

    def _profits_near(self, suspect: pl.Expr) -> np.ndarray:
        """The profits of the rows whose positions may be held into a suspect bar, and 0 for the others."""
        reach = 2 + bars_missed(self.portfolio.costs.latency_ns, self.execution.bar_ns)
        near = pl.any_horizontal(suspect.shift(-ahead) for ahead in range(-1, reach + 1)).fill_null(False)
        return self._profits * self._column(near)[self.rows]

    def _jumps(self) -> str:
        close, open_ = pl.col("close").log(), pl.col("open").log()
        moves = pl.max_horizontal(close.diff().abs(), (open_ - close.shift()).abs(), (open_ - close).abs())
        profits = self._profits_near(FOLLOWS & moves.is_finite() & (moves > JUMP))
        if (share := profits.sum() / self._profits.sum()) <= PROFIT_SHARE:
            return ""
        symbol, day = self.execution.source.keys(self.rows[[profits.argmax()]]).select("symbol", "date").row(0)
        return (
            f"{min(share, 1):.0%} of the profit comes from jumps that may be splits or bad prices, such as {symbol}'s "
            f"near {day}: check them, and import adjusted or corrected prices."
        )

    def _rolls(self) -> str:
        source = self.execution.source
        spliced = not all(_ONE_CONTRACT.search(symbol.upper()) for symbol in source.symbols)
        if self.execution.terms.instrument != "futures" or not spliced or source.facts.prices == "adjusted":
            return ""
        if self._profits_near(pl.col("date") != pl.col("date").shift()).sum() <= PROFIT_SHARE * self._profits.sum():
            return ""
        return (
            "Its profit is made from one day to the next, where a roll between contracts may leave a gap that nobody "
            "earns: if the prices are adjusted for rolls, state --prices adjusted."
        )

    def _stale_opens(self) -> str:
        """Doubt a profit from bid-ask bounce, where stale opens hide the spread. Roll's estimate (1984) stands in."""
        execution = self.execution
        if execution.bars.quoted or execution.settings.slippage_bps is not None:
            return ""
        stale = ((pl.col("open") / pl.col("close").shift() - 1).abs() < 1e-9).fill_null(False)
        products = np.nan_to_num(self._column(-_MOVE * _MOVE.shift())[self.rows])
        bounces = products.mean() > LEAST_T * products.std() / np.sqrt(len(products))
        if self._column(stale)[self.rows].mean() < STALE_SHARE or not bounces:
            return ""
        spread, fills = 2 * np.sqrt(products.mean()), self.portfolio.fills()[1]
        unpaid = spread - np.mean(execution.spread[self.rows] / execution.source.mid[self.rows])
        traded = np.abs(fills[:, matching.QUANTITY]) @ fills[:, matching.MARK] * execution.terms.multiplier
        if traded * unpaid / 2 <= PROFIT_SHARE * self._profits.sum():
            return ""
        return (
            f"The opens only repeat the last close, and the closes bounce as a spread of {spread * 1e4:.0f} bp would "
            "make them: import bars with real opens, or state backtest.slippage_bps."
        )

    def _interpolation(self) -> str:
        """Doubt closes that look interpolated. By chance, a move is undone about as often as it is repeated."""
        repeated, undone = (
            self._column(((_MOVE - sign * _MOVE.shift()).abs() < 0.05 * _MOVE.abs()).fill_null(False))[self.rows].mean()
            for sign in (1, -1)
        )
        if repeated - 3 * undone <= INTERPOLATED_SHARE:
            return ""
        return f"{repeated:.0%} of the closes repeat the last move, as interpolated ones do: import only real prices."
