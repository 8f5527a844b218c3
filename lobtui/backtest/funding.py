"""What holders of perpetuals pay each other."""

import numpy as np
import polars as pl

from lobtui.data import reference
from lobtui.data.intervals import DAY_NS
from lobtui.dataset.sources.base import Source
from lobtui.venues.terms import Terms

_LONGEST_WAIT_NS = DAY_NS // 3 + 60 * 10**9  # between payments; any more is time that the rates do not cover


class Funding:
    """The rates in the store. For times that they do not cover, both sides pay the venue's usual rate."""

    def __init__(self, source: Source | None, terms: Terms) -> None:
        self.usual_bps = terms.fees.funding_bps if terms.fees else 0.0
        self.given: dict[str, pl.DataFrame] = (
            reference.funding(source.references, source.symbols) if source is not None and self.usual_bps else {}
        )

    def sums(self, symbol: str, ts: np.ndarray) -> np.ndarray:
        """As `Market.funding`, at these times."""
        if not self.usual_bps:
            return np.zeros((2, 0))
        paid, uncovered_ns = np.zeros(len(ts)), ts.astype(np.float64)
        if symbol in self.given:
            times, rates = (column.to_numpy() for column in self.given[symbol])
            paid = np.append(0, rates.cumsum())[np.searchsorted(times, ts, side="right")]
            waits = np.diff(times, prepend=times[0])
            uncovered_ns -= np.interp(ts, times, np.cumsum(waits * (waits <= _LONGEST_WAIT_NS)))
        usual = uncovered_ns * (self.usual_bps / 1e4 / DAY_NS)
        return np.stack([usual + paid, usual - paid])
