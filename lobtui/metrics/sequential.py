"""A confidence sequence for a mean: an interval that holds however often it is looked at.

It inverts the Gaussian-mixture t-test martingale of Lai (1976), as given by Wang and Ramdas, "Anytime-valid t-tests and
confidence sequences for Gaussian means with unknown variance" (Sequential Analysis, 2025). That is exact for
independent Gaussian values. Markets give neither, so the interval is widened for autocorrelation and for skew, and
benchmarks/sequential.py measures the false alarms that remain.
"""

import math
from dataclasses import dataclass

MIN_VALUES = 20  # fewer say too little about their own variance
_PRIOR_PRECISION = 25.0  # of the mixture, which makes the interval tightest at a few hundred values
_UNSEEN_DEVIATIONS = 7.0  # room for one large value of a kind that has not yet come
_MOST_CORRELATION = 0.95


@dataclass
class ConfidenceSequence:
    count: int = 0
    total: float = 0.0
    squares: float = 0.0
    variation: float = 0.0
    products: float = 0.0  # of each value and the one before
    first: float = 0.0
    last: float = 0.0

    def add(self, value: float, variation: float = 0.0) -> None:
        """`variation` is the sum of the squares of the steps that make up the value."""
        self.first = self.first if self.count else value
        self.count, self.total, self.squares = self.count + 1, self.total + value, self.squares + value * value
        self.variation, self.products, self.last = self.variation + variation, self.products + value * self.last, value

    def bounds(self, level: float) -> tuple[float, float] | None:
        """Bounds on the expected total. Each has a chance of about `level` of ever being wrong."""
        if self.count < MIN_VALUES:
            return None
        n, inflation = self.count, self._inflation()
        independent = n / inflation
        weight = independent + _PRIOR_PRECISION
        share = (1 - ((2 * level) ** 2 * _PRIOR_PRECISION / weight) ** (1 / independent)) * weight / independent
        if share >= 1:
            return None
        # The steps show the risk of a strategy that takes small gains and sits on losses, before a loss has come.
        deviation = math.sqrt(max(self._scatter, self.variation / inflation) / n)
        reach = deviation * (n * math.sqrt(share / (1 - share)) + _UNSEEN_DEVIATIONS)
        return self.total - reach, self.total + reach

    @property
    def _scatter(self) -> float:
        return max(self.squares - self.total**2 / self.count, 0.0)

    def _inflation(self) -> float:
        """How many values are worth one independent value, by their first autocorrelation."""
        n, mean = self.count, self.total / self.count
        lagged = self.products - mean * (2 * self.total - self.first - self.last) + (n - 1) * mean * mean
        correlation = lagged / self._scatter if self._scatter else 0.0
        correlation += (1 + 3 * correlation) / n  # the estimate's bias (Kendall 1954)
        correlation = min(max(correlation, 0.0), _MOST_CORRELATION)
        return (1 + correlation) / (1 - correlation)
