"""The tests of the forecasting literature, on series that may be autocorrelated."""

from dataclasses import dataclass

import numpy as np
from scipy import special


@dataclass(frozen=True, eq=False)
class Regression:
    coefficients: np.ndarray  # the intercept first
    t: np.ndarray
    r2: float


def newey_west_lags(count: int) -> int:
    return int(4 * (count / 100) ** (2 / 9))


def regression(y: np.ndarray, x: np.ndarray | None = None, lags: int | None = None) -> Regression:
    """Least squares with an intercept, and Newey-West t. A t that cannot be had is NaN."""
    design = np.column_stack([np.ones(len(y)), *([] if x is None else [x])])
    bread = np.linalg.pinv(design.T @ design)
    coefficients = bread @ design.T @ y
    residuals = y - design @ coefficients
    scores, lags = design * residuals[:, None], newey_west_lags(len(y)) if lags is None else lags
    meat = scores.T @ scores
    for lag in range(1, lags + 1):
        lagged = scores[lag:].T @ scores[:-lag]
        meat += (1 - lag / (lags + 1)) * (lagged + lagged.T)
    errors = np.sqrt(np.diag(bread @ meat @ bread).clip(0))
    t = np.divide(coefficients, errors, out=np.full(len(errors), np.nan), where=errors > 1e-15)
    return Regression(coefficients, t, float(1 - residuals.var() / y.var()) if y.var() else np.nan)


def newey_west_t(values: np.ndarray, overlap: int = 0) -> float:
    """Of the mean. `overlap` is how many neighbours each value shares its horizon with."""
    return float(regression(values, lags=newey_west_lags(len(values)) + overlap).t[0]) if len(values) > 1 else np.nan


def p_value(z: float) -> float:
    """Two-sided."""
    return float(2 * special.ndtr(-abs(z)))


def diebold_mariano(losses: np.ndarray, others: np.ndarray, overlap: int = 0) -> float:
    """Positive where the first forecast has the lower losses."""
    return newey_west_t(others - losses, overlap)


def pesaran_timmermann(predicted: np.ndarray, actual: np.ndarray) -> float:
    """Whether calls of up or down are right more often than they would be if they were independent of the outcome."""
    count, p, q = len(actual), predicted.mean(), actual.mean()
    chance = p * q + (1 - p) * (1 - q)
    of_chance = (2 * q - 1) ** 2 * p * (1 - p) + (2 * p - 1) ** 2 * q * (1 - q) + 4 * p * q * (1 - p) * (1 - q) / count
    variance = (chance * (1 - chance) - of_chance) / count
    return float((np.mean(predicted == actual) - chance) / np.sqrt(variance)) if variance > 1e-15 else np.nan
