"""One portfolio of all the symbols, each sized by its score over its volatility.

Validation rows choose how often it is rebalanced, and how far a weight may drift before it is traded.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
import polars as pl

from lobtui.backtest.basket import Panel, Picks
from lobtui.dataset.targets.predictions import Predictions
from lobtui.results.backtest import Tuning
from lobtui.strategies.base import Positions
from lobtui.strategies.cross_section import CrossSection

HORIZONS = (1, 4, 16)  # rebalancing intervals to try after every bar, in the label's horizons
BANDS = (0.0, 0.25, 0.5, 1.0)  # in equal shares
VOLATILITY_FLOOR = 0.5  # of the step's median. Without it a pegged or stale price would take all the capital
MAX_EQUAL_SHARES = 4  # in one symbol, unless backtest.max_weight is set
_ROUNDING = 1e-6  # of a score: what subtracting the mean of equal scores can leave


class Weights(CrossSection):
    tunes = True

    def candidates(self, period: Panel, validation: Predictions, name: str) -> Mapping[Tuning | None, Picks]:
        settings, picks = self.settings, self.picks(period, validation.rows, self.scores(validation, name))
        intervals = sorted({1, *(round(horizons * self.dataset.horizon_samples) for horizons in HORIZONS)})
        return {
            Tuning(rebalance_bars=bars, band=band): replace(picks, bands=_bands(picks.steps, picks.steps, bars, band))
            for bars in (intervals if settings.rebalance_bars is None else [settings.rebalance_bars])
            for band in (BANDS if settings.band is None else [settings.band])
        }

    def positions(
        self, period: Panel, predictions: Predictions, name: str, tunings: Sequence[Tuning | None]
    ) -> Positions[Picks]:
        picks = self.picks(period, predictions.rows, self.scores(predictions, name))
        folds, bands = predictions.fold[np.searchsorted(predictions.rows, picks.rows)], np.zeros(len(picks.rows))
        for number, tuning in enumerate(filter(None, tunings), 1):
            own = folds == number
            first_step = period.step[predictions.rows[predictions.fold == number]].min(initial=period.steps)
            bands[own] = _bands(picks.steps[own], picks.steps[own] - first_step, tuning.rebalance_bars, tuning.band)
        return Positions(replace(picks, bands=bands))

    def picks(self, period: Panel, rows: np.ndarray, scores: np.ndarray) -> Picks:
        """At each step the sizes sum to 1, less what the limit on one weight cuts off."""
        known = np.isfinite(scores) & np.isfinite(self._volatility[rows])
        rows, settings = rows[known], self.settings
        table = pl.DataFrame(
            {"step": period.step[rows], "score": scores[known].astype(np.float64), "volatility": self._volatility[rows]}
        )
        score, volatility, size = pl.col("score"), pl.col("volatility"), pl.col("size")
        floored = volatility.clip(VOLATILITY_FLOOR * volatility.median().over("step"))
        table = table.with_columns(volatility=pl.when(floored > 0).then(floored))
        if self.dataset.study.label.kind == "median" if settings.neutral is None else settings.neutral:
            relative = score - ((score / volatility).sum() / (1 / volatility).sum()).over("step")
            table = table.with_columns(score=relative * (relative.abs() > _ROUNDING * score.abs()))
        table = table.with_columns(size=score.clip(None if self.execution.allows_shorts else 0) / volatility)
        limit = pl.lit(settings.max_weight) if settings.max_weight else MAX_EQUAL_SHARES / pl.len().over("step")
        weights = table.select((size / size.abs().sum().over("step")).fill_nan(0).fill_null(0).clip(-limit, limit))
        return Picks(rows, weights.to_series().to_numpy(), period.step[rows])

    @cached_property
    def _volatility(self) -> np.ndarray:
        """The root mean square of each sample's last log returns, its own included, since the last gap."""
        source = self.dataset.source
        stretch = source.stretch_starts()
        squares = pl.col("mid").log().diff() ** 2
        mean = squares.rolling_mean(self.settings.volatility_bars, min_samples=2).over("stretch")
        return pl.DataFrame({"mid": source.mid, "stretch": stretch}).select(mean.clip(0).sqrt()).to_series().to_numpy()


def _bands(steps: np.ndarray, bars_since_start: np.ndarray, rebalance_bars: int, band: float) -> np.ndarray:
    """Each pick's band as a weight. Between rebalancings it is infinite, so that nothing is traded."""
    return np.where(bars_since_start % rebalance_bars == 0, band / np.bincount(steps)[steps], np.inf)
