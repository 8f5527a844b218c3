"""FI-2010 as a source of samples. It has z-scores for prices and sizes, no times, and labels of its own."""

from collections.abc import Iterator
from datetime import datetime, time

import numpy as np
import polars as pl

from lobtui.data.columns import FI2010_DAYS
from lobtui.data.store import Part, Pool
from lobtui.dataset.sources.book.features import BookFeatures
from lobtui.dataset.sources.book.source import BookSource
from lobtui.errors import InputError
from lobtui.study.groups import BOOK_GROUPS

_FIRST_TEST_DAY = FI2010_DAYS[7]


class Fi2010Features(BookFeatures):
    normalised = True

    def _ticks(
        self, book: pl.DataFrame, part: Part, traded: float
    ) -> Iterator[tuple[pl.DataFrame, np.ndarray, np.ndarray]]:
        """Every row is a sample, since z-scores say nothing of crossed books."""
        yield book, np.arange(book.height), book["ts"].cast(pl.Int64).to_numpy()

    def _require_inputs(self, pool: Pool) -> None:
        if any(part.instrument != "normalised" for part in pool.parts):
            raise InputError("FI-2010 is normalised, and cannot be pooled with real prices. Choose data.symbols.")
        if lacking := set(self.study.features.groups) & set(BOOK_GROUPS) - {"raw_book"}:
            raise InputError(
                f"FI-2010 holds no real prices or sizes, which {', '.join(sorted(lacking))} needs. "
                "Set features.groups=raw_book, or run the deeplob study."
            )


class Fi2010Source(BookSource):
    features_type = Fi2010Features
    has_day_marks = False  # one file holds seven days
    untradable = "FI-2010 has no times or real prices: its own rows and labels are used, and there is no backtest."

    def test_start(self) -> datetime | None:
        """By default the last three days are tested, as in the papers."""
        if not (self.seal or self.study.split.test_start) and self.dates[0] < str(_FIRST_TEST_DAY) <= self.dates[-1]:
            return self.at_venue(datetime.combine(_FIRST_TEST_DAY, time()))
        return super().test_start()
