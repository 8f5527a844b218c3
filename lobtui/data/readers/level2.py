"""Rebuilding a book from updates to the size at each price."""

from collections.abc import Iterator

import numpy as np
import polars as pl
from numba import njit

from lobtui.data.columns import level_columns


@njit(cache=True, nogil=True)
def _apply(
    keys: np.ndarray,
    sizes: np.ndarray,
    counts: np.ndarray,
    sides: np.ndarray,
    prices: np.ndarray,
    amounts: np.ndarray,
    clears: np.ndarray,
    ends: np.ndarray,
    are_changes: bool,
    out: np.ndarray,
) -> None:
    """Apply level updates to the book, and write its best levels into a column of `out` at each end.

    Each side is sorted with its best price last, where most updates land and so little has to move.
    """
    written = 0
    for row in range(len(prices)):
        if clears[row]:
            counts[0] = counts[1] = 0
        side, key = int(sides[row] > 0), prices[row] * sides[row]
        count = counts[side]
        at = np.searchsorted(keys[side, :count], key)
        present = at < count and keys[side, at] == key
        amount = amounts[row] + sizes[side, at] if are_changes and present else amounts[row]
        if present and not amount:
            for k in range(at, count - 1):
                keys[side, k], sizes[side, k] = keys[side, k + 1], sizes[side, k + 1]
            counts[side] -= 1
        elif amount:
            for k in range(count, count if present else at, -1):
                keys[side, k], sizes[side, k] = keys[side, k - 1], sizes[side, k - 1]
            keys[side, at], sizes[side, at] = key, amount
            counts[side] += not present
        if ends[row]:
            for side in range(2):
                for level in range(min(counts[side], len(out) // 4)):
                    k, field = counts[side] - 1 - level, 4 * level + 2 * side
                    out[field, written], out[field + 1, written] = keys[side, k] * (2 * side - 1), sizes[side, k]
            written += 1


class PriceLevels:
    """A whole book, of which the best `levels` are shown."""

    def __init__(self, levels: int) -> None:
        self._names = level_columns(levels)
        self._keys, self._sizes, self._counts = np.empty((2, 0)), np.empty((2, 0)), np.zeros(2, np.int64)

    def apply(self, updates: pl.DataFrame, are_changes: bool = False) -> pl.DataFrame:
        """Return the best levels after each update that `ends` a message.

        An update has a `side`, a `price`, and the `size` that is now there or, with `are_changes`, that joins it.
        One that `clears` empties the book first.
        """
        kept, room = self._counts.max(), np.empty((2, updates.height))
        self._keys, self._sizes = (np.hstack([held[:, :kept], room]) for held in (self._keys, self._sizes))
        out = np.full((len(self._names), int(updates["ends"].sum())), np.nan)
        typed = updates.select(pl.col("side").cast(pl.Int8), pl.col("price", "size").cast(pl.Float64), "clears", "ends")
        columns = [column.to_numpy(writable=True) for column in typed]
        _apply(self._keys, self._sizes, self._counts, *columns, are_changes, out)
        has_empty = bool(np.isnan(out[-4:]).any())  # looking through every level takes longer than the rebuild
        return pl.DataFrame([pl.Series(*pair, nan_to_null=has_empty) for pair in zip(self._names, out, strict=True)])


def whole_messages(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Cut batches only between messages. Updates that share a time are one message."""
    waiting = pl.DataFrame()
    for batch in batches:
        batch = waiting.vstack(batch)
        finished = batch["ts"].search_sorted(batch["ts"].tail(1))[0]
        waiting = batch.slice(finished)
        if finished:
            yield batch.head(finished)
    yield waiting


def rebuild(updates: Iterator[pl.DataFrame], levels: int) -> Iterator[pl.DataFrame]:
    """The best levels after each message. Until the first snapshot the book is unknown, and its levels are empty.

    An update has `ts`, `side`, `price`, the `size` that is now there, and whether it is part of a `snapshot`.
    """
    book, started = PriceLevels(levels), False
    snapshot, ts = pl.col("snapshot"), pl.col("ts")
    for batch in whole_messages(updates):
        known = (snapshot.cum_sum() > 0) | started
        marked = batch.with_columns(
            size=pl.col("size") * known,
            clears=snapshot & (~snapshot.shift(fill_value=False) | ts.ne_missing(ts.shift())),
            ends=ts.ne_missing(ts.shift(-1)),
        )
        started = started or batch["snapshot"].any()
        yield marked.filter("ends").select("ts").hstack(book.apply(marked))
