"""A forecast as a feature. Each comes from a model that was fitted on its own series' earlier bars alone."""

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from lobtui.dataset import autoregression
from lobtui.dataset.features import BPS
from lobtui.dataset.features.bars import CLOSE, Bars
from lobtui.study.features import Features

_SHRINKAGE = 10  # the penalty is this many windows' worth for each weight, so it fades as history grows


def forecast(bars: Bars) -> dict[str, pl.Series]:
    """The change that `features.forecaster` expects by the next bar, and by `features.forecast_horizon`."""
    horizons = sorted({1, bars.settings.forecast_horizon})
    levels = bars.frame.select("stretch", level=CLOSE if bars.is_series else CLOSE.log() * BPS)
    stretches = (rows["level"].to_numpy() for rows in levels.partition_by("stretch"))
    values = np.concatenate([_walk_forward(level - level[0], bars.settings, horizons) for level in stretches])
    return {f"forecast_{horizon}": pl.Series(column) for horizon, column in zip(horizons, values.T, strict=True)}


def _walk_forward(level: np.ndarray, settings: Features, horizons: list[int]) -> np.ndarray:
    window, refit = settings.forecast_window, settings.forecast_refit
    width, picked = window + horizons[-1], np.subtract(horizons, 1)
    values, sums = np.full((len(level), len(horizons)), np.nan), np.zeros((width + 1, width + 1))
    for known in range(width - 1 + refit, len(level) + 1, refit):  # so many bars have closed
        sums += autoregression.moments([level[known - refit - width + 1 : known]], width)
        weights, bias, _ = autoregression.fit(settings.forecaster, window, sums, [_SHRINKAGE * window / sums[-1, -1]])
        windows = sliding_window_view(level[known - window : known - 1 + refit], window)
        values[known - 1 : known - 1 + refit] = windows @ weights[picked].T + bias[picked]
    return values
