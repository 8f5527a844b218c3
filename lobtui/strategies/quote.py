"""Market making: quotes around a fair price, which leans with the model's expected move and against the position."""

from collections.abc import Mapping, Sequence
from itertools import product

import numpy as np

from lobtui.backtest.execution import Execution
from lobtui.backtest.orders import quoting_models
from lobtui.backtest.orders.interface import Program
from lobtui.backtest.orders.quoter import AT_TOUCH, QUOTER
from lobtui.backtest.orders.quoting_models import MarketFit, Quotes
from lobtui.dataset.prepared import Dataset
from lobtui.errors import InputError
from lobtui.results.backtest import Tuning
from lobtui.results.quoting import TOUCH, TOUCH_NO_SIGNAL
from lobtui.strategies.order_driven import OrderDriven, standardised

# What validation rows choose from, for each key that the study leaves unset.
TRIED = {
    "half_spread": (1.0, 0.5, 1.5, 2.0),
    "inventory_skew": (0.0, 0.1, 0.4),
    "risk_aversion": (0.003, 0.01, 0.03, 0.1, 0.3, 1.0),
    "signal_weight": (1.0, 0.3, 3.0, 10.0),
}
FITTED_DAYS = 10  # the latest of the training period
LEAVE_BEYOND = 1.0  # standard deviations of the score, past which the quoter at the touch leaves a side


class Quote(OrderDriven):
    order_strategy = QUOTER

    def __init__(self, dataset: Dataset, execution: Execution) -> None:
        super().__init__(dataset, execution)
        self._fits: dict[tuple[int, str], MarketFit] = {}

    def tunings(self, has_signal: bool) -> Sequence[Tuning]:
        keys = ["half_spread", "inventory_skew"] if self.settings.quoter == "fixed" else ["risk_aversion"]
        keys += ["signal_weight"] if has_signal else []
        tried = [TRIED[key] if (given := getattr(self.settings, key)) is None else [given] for key in keys]
        return [Tuning.model_validate(dict(zip(keys, values, strict=True))) for values in product(*tried)]

    def parameters(self, tuning: Tuning, fold: int, symbol: str) -> Mapping[str, float]:
        settings, quotes = self.settings, self._quotes(tuning, self._fit(fold, symbol))
        return quotes._asdict() | {
            "signal_weight": tuning.signal_weight,
            "levels": settings.quote_levels,
            "grid_ticks": settings.grid_ticks,
            "requote_ticks": settings.requote_ticks,
            "improve_ticks": 1,  # that is already first in line, so there is no gain in offering more
        }

    def controls(self, targets: Program) -> Mapping[str, Program]:
        """Tuning may choose quotes that hardly ever fill. Those at the touch do, and show what the score is worth."""
        score = standardised(targets.score, targets.choice, np.ones(len(targets), bool))
        return {
            **super().controls(targets),
            TOUCH: Program.of(AT_TOUCH, score, leave_beyond=LEAVE_BEYOND),
            TOUCH_NO_SIGNAL: Program.of(AT_TOUCH, np.zeros(len(targets))),
        }

    def _quotes(self, tuning: Tuning, market: MarketFit) -> Quotes:
        """The settings are in the symbol's usual half spreads, so that one of them suits symbols of any price."""
        gamma = tuning.risk_aversion / market.half_spread
        match self.settings.quoter:
            case "fixed":
                return Quotes(tuning.half_spread * market.half_spread, tuning.inventory_skew * market.half_spread)
            case "avellaneda_stoikov":
                return quoting_models.avellaneda_stoikov(market, gamma, self.settings.risk_horizon_ms / 1e3)
            case "glft":
                return quoting_models.gueant_lehalle_fernandez_tapia(market, gamma)

    def _fit(self, fold: int, symbol: str) -> MarketFit:
        if (fold, symbol) not in self._fits:
            if not (fit := quoting_models.fit(list(self.training_books(fold, symbol))[-FITTED_DAYS:])):
                raise InputError(
                    f"{symbol} neither trades nor moves in the training period, so no quoter can be fitted to it. "
                    "Choose data.symbols, or a later split.test_start."
                )
            self._fits[fold, symbol] = fit
        return self._fits[fold, symbol]
