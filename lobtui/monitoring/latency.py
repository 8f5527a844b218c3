"""Quantiles of the time from event to decision, from a histogram of fixed size."""

import math
from dataclasses import dataclass, field

import numpy as np

from lobtui.results.live import Latency

_BINS_PER_DECADE = 100  # so a quantile is at most 2.3% too high
_LEAST_S = 1e-6


@dataclass
class LatencyHistogram:
    counts: dict[int, int] = field(default_factory=dict)  # of events, by bin
    worst_s: float = 0.0
    batches: int = 0

    def add(self, seconds: float, events: int) -> None:
        place = math.ceil(math.log10(max(seconds, _LEAST_S)) * _BINS_PER_DECADE)
        self.counts[place] = self.counts.get(place, 0) + events
        self.worst_s, self.batches = max(self.worst_s, seconds), self.batches + 1

    def summary(self) -> Latency | None:
        if not self.counts:
            return None
        places = sorted(self.counts)
        reached = np.cumsum([self.counts[place] for place in places])

        def quantile_ms(share: float) -> float:
            place = places[np.searchsorted(reached, share * reached[-1])]
            return 1e3 * min(10 ** (place / _BINS_PER_DECADE), self.worst_s)

        return Latency(
            median_ms=quantile_ms(0.5),
            p99_ms=quantile_ms(0.99),
            worst_ms=1e3 * self.worst_s,
            batch_rows=reached[-1] / self.batches,
        )
