"""Completing a reader's rows into those of a stored book."""

import numpy as np
import polars as pl

from lobtui.data.columns import SNAPSHOT_VALUES, Event, level_columns, levels_in
from lobtui.data.table import Table
from lobtui.errors import InputError

_DIGITS = 14  # what a double holds exactly, with a margin
_EVENT_COLUMNS = {
    "type": pl.lit(Event.SNAPSHOT.value, pl.Int8),
    "order_id": pl.lit(None, pl.Int64),
    "size": pl.lit(None, pl.Float64),
    "price": pl.lit(None, pl.Float64),
    "side": pl.lit(None, pl.Int8),
    "halted": pl.lit(False),
}


def mid_and_spread(ask: np.ndarray, bid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Compute the mid and the spread in whole units of the last decimal, so that equal mids compare equal."""
    with np.errstate(divide="ignore", invalid="ignore"):
        decimals = _DIGITS - 1 - np.floor(np.log10(np.maximum(np.abs(ask), np.abs(bid))))
    scale = (10 ** np.arange(23, dtype=object)).astype(np.float64)[np.nan_to_num(decimals).clip(0, 22).astype(int)]
    ask, bid = np.rint(ask * scale), np.rint(bid * scale)
    return (ask + bid) / (2 * scale), (ask - bid) / scale


def pairs(rows: pl.DataFrame) -> list[tuple[str, str]]:
    """The price and size columns of each side of each level."""
    names = level_columns(levels_in(rows.columns))
    return list(zip(names[::2], names[1::2], strict=True))


def without_empty_levels(rows: pl.DataFrame) -> pl.DataFrame:
    """Set both the price and the size of a level to NULL where it lacks either."""
    return rows.with_columns(
        pl.when(pl.col(price).is_not_null() & (pl.col(size) != 0)).then(name).alias(name)
        for price, size in pairs(rows)
        for name in (price, size)
    )


def check_sizes(table: Table, rows: pl.DataFrame) -> None:
    table.require(rows, pl.min_horizontal("^((ask|bid)_sz_.*|size)$") >= 0, "a size is negative.")
    halves = [
        (pl.col(price).is_null() & (pl.col(size) > 0)) | (pl.col(size).is_null() & (pl.col(price) > 0))
        for price, size in pairs(rows)
    ]
    table.require(rows, ~pl.any_horizontal(False, *halves), "a level has a price but no size, or a size but no price.")


class Renaming:
    """Gives a table's rows the name from `--symbol`, if there is one, unless that would merge two instruments."""

    def __init__(self, table: Table, symbol: str | None) -> None:
        self._table, self._symbol, self._seen = table, symbol, set[str]()

    def apply(self, rows: pl.DataFrame) -> pl.DataFrame:
        if not self._symbol:
            return rows
        self._seen.update(rows["symbol"].unique())
        if len(self._seen) > 1:
            first, second, *_ = sorted(self._seen)
            raise InputError(
                f"{self._table.file} holds {first} and {second}, which --symbol would merge. Leave it out."
            )
        return rows.with_columns(symbol=pl.lit(self._symbol))


def complete(rows: pl.DataFrame) -> pl.DataFrame:
    """Fill in a batch's columns from `ts`, the levels, and whichever event columns the source has.

    Rows that are `flagged` as unsound are halted. That column and `reordered` stay to be counted, and are not stored.
    """
    levels = level_columns(levels_in(rows.columns))
    ask, bid = (rows[name].to_numpy() if levels else np.full(rows.height, np.nan) for name in ("ask_px_1", "bid_px_1"))
    mid, spread = mid_and_spread(ask, bid)
    given = {name: pl.col(name) if name in rows.columns else empty for name, empty in _EVENT_COLUMNS.items()}
    quotes = [pl.Series(name, values, nan_to_null=True) for name, values in (("mid", mid), ("spread", spread))]
    extras = [name for name in (*SNAPSHOT_VALUES, "flagged", "reordered") if name in rows.columns]
    if "flagged" in extras:
        given["halted"] |= pl.col("flagged")
    return rows.select("ts", *(column.alias(name) for name, column in given.items()), *quotes, *levels, *extras)
