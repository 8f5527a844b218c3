"""The best quote across several venues, from rows that each give one venue's."""

import numpy as np
import polars as pl

from lobtui.data.columns import level_columns

CONSOLIDATED = "consolidated"  # in the place of a venue's name
_QUOTE = level_columns(1)


class BestQuotes:
    """Follows one symbol through one day. A venue's quote stands until that venue sends another."""

    def __init__(self) -> None:
        self._standing = pl.DataFrame()

    def across_venues(self, rows: pl.DataFrame) -> pl.DataFrame:
        """Replace each row's quote, which is that of its `venue`, by the best of all."""
        quotes = self._standing.vstack(rows.select("venue", *_QUOTE))
        self._standing = quotes.unique("venue", keep="last", maintain_order=True)
        if self._standing.height == 1:
            return rows
        place = pl.int_range(pl.len())
        latest = [pl.when(pl.col("venue") == venue).then(place).forward_fill() for venue in self._standing["venue"]]

        def by_venue(column: str) -> np.ndarray:
            own = quotes.select(pl.col(column).gather(at).alias(str(k)) for k, at in enumerate(latest))
            return own.tail(rows.height).to_numpy()

        best: dict[str, np.ndarray] = {}
        for side, better in (("ask", np.fmin), ("bid", np.fmax)):
            prices, sizes = by_venue(f"{side}_px_1"), by_venue(f"{side}_sz_1")
            price = better.reduce(prices, axis=1)
            size = np.where(prices == price[:, None], sizes, 0).sum(axis=1)
            best |= {f"{side}_px_1": price, f"{side}_sz_1": np.where(np.isnan(price), np.nan, size)}
        return rows.with_columns(pl.Series(name, values, nan_to_null=True) for name, values in best.items())
