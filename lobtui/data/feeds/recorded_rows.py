"""A book builder's rows as arrays. A live run decides on these, and the stored frame is made of the same numbers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from itertools import chain

import numpy as np
import polars as pl

from lobtui.data.columns import level_columns
from lobtui.data.feeds.book_builder import Row
from lobtui.data.local_times import TIME, numbered
from lobtui.data.readers.rows import mid_and_spread

_HEAD = ("type", "size", "price", "side", "halted", "mid", "spread")
_MID, _SPREAD, _DEPTH = range(len(_HEAD) - 2, len(_HEAD) + 1)
_TYPES = pl.Schema({"type": pl.Int8, "side": pl.Int8, "halted": pl.Boolean})


@cache
def _names(levels: int) -> tuple[str, ...]:
    return *_HEAD, *level_columns(levels)


def values(rows: Sequence[Row], levels: int) -> np.ndarray:
    """A line for each row, as `RecordedRows.values`."""
    found = np.full((len(rows), _DEPTH + 4 * levels), np.nan)
    book = found[:, _DEPTH:].reshape(len(rows), levels, 4)  # a view
    for k, row in enumerate(rows):
        found[k, :_MID] = row.type, row.size, row.price, row.side, row.halted
        for column, side in ((0, row.asks), (2, row.bids)):
            book[k, : len(side), column : column + 2] = np.fromiter(chain(*side), float, 2 * len(side)).reshape(-1, 2)
    found[:, _MID], found[:, _SPREAD] = mid_and_spread(book[:, 0, 0], book[:, 0, 2])
    return found


@dataclass(frozen=True, eq=False)
class RecordedRows:
    """Consecutive rows of one symbol's day."""

    symbol: str
    day: date
    first_seq: int
    ts: np.ndarray
    values: np.ndarray  # rows × `names`. A missing value is NaN

    def __len__(self) -> int:
        return len(self.ts)

    @property
    def names(self) -> tuple[str, ...]:
        return _names((self.values.shape[1] - _DEPTH) // 4)

    @property
    def mid(self) -> np.ndarray:
        return self.values[:, _MID]

    @staticmethod
    def joined(batches: Sequence["RecordedRows"]) -> "RecordedRows":
        ts, values = np.concatenate([own.ts for own in batches]), np.concatenate([own.values for own in batches])
        return replace(batches[0], ts=ts, values=values)

    def last_row(self) -> dict[str, float]:
        return dict(zip(self.names, self.values[-1].tolist(), strict=True))

    def frame(self) -> pl.DataFrame:
        """As the store has them."""
        rows = pl.DataFrame(self.values, self.names, orient="row", nan_to_null=True).cast(_TYPES)
        rows.insert_column(0, pl.Series("ts", self.ts).cast(TIME))
        rows.insert_column(2, pl.repeat(None, len(self), dtype=pl.Int64).alias("order_id"))
        return numbered(rows, self.symbol, self.day, "UTC", self.first_seq)
