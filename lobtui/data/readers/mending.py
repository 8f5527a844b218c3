"""Mending those rows of bars and series that can mean only one thing, and counting them and what else is odd."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import polars as pl

from lobtui.data import timeseries
from lobtui.data.columns import BAR_VALUES
from lobtui.data.store import Kind, Quality
from lobtui.data.table import LINE, Table

JUMP = math.log(1.49)  # a split of three for two is the smallest that is common
FILE = "file"  # a column that says which of the files that are read together a row is from
PIECE = "piece"  # and one that numbers each symbol of each file, in their order
FOLLOWS = (pl.col(PIECE).shift() == pl.col(PIECE)).fill_null(False)  # the row before is the same symbol's
NS = pl.col("ts").cast(pl.Int64)
Jumps = tuple[tuple[str, float], ...]
_JUMPS_KEPT = 3
_ROUNDING = 1e-6  # of a price that was once a single-precision number


def mended(table: Table, rows: pl.DataFrame, value: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Sort and mend rows, and count for each symbol what was done. Rows whose `value` is empty are still there."""
    rows = _with_repeats(table, _ordered(table, rows), value)
    repeats = rows.group_by(PIECE).agg(pl.col("duplicates", "revised").sum())
    if repeats["duplicates"].sum() or repeats["revised"].sum():
        rows = rows.filter(~pl.col("duplicates") & ~pl.col("revised"))
    rows = _without_zero_prices(rows)
    # An empty cell before a symbol's first value or after its last is not a missing one.
    seen = pl.col(value).is_not_null()
    empty = ~seen & seen.cum_max() & seen.cum_max(reverse=True)
    if "total_return" in rows.columns and rows["total_return"].count():
        rows = _adjusted_by_returns(rows)
    if "adj_close" in rows.columns:
        empty |= seen & pl.col("adj_close").is_null() & (pl.col("adj_close").count() > 0)
    has_empty = any(rows[name].has_nulls() for name in (value, "adj_close") if name in rows.columns)
    missing = empty.sum() if has_empty else pl.lit(0)
    counts = rows.group_by(PIECE).agg(pl.col("zero_prices").sum(), missing=missing).join(repeats, PIECE)
    if "adj_close" in rows.columns:
        rows = timeseries.with_carried_factor(rows, [PIECE])
    return rows, counts


def _ordered(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Sort by symbol and time. A symbol's rows may run oldest first or newest first, but not both ways."""
    symbols = rows["symbol"].unique().sort()
    place = pl.col("symbol").cast(pl.Enum(symbols)).to_physical()
    rows = rows.with_columns((pl.col(FILE).cast(pl.Int64) * len(symbols) + place).alias(PIECE))
    rows = rows.set_sorted(PIECE) if rows[PIECE].is_sorted() else rows.sort(PIECE, maintain_order=True)
    if not rows.select((FOLLOWS & (NS.diff() < 0)).any()).item():
        return rows
    direction = (NS.diff().sign().sum().over(PIECE) >= 0).cast(pl.Int64) * 2 - 1
    table.require(rows, ~FOLLOWS | (NS.diff() * direction >= 0), "time runs backwards, to {written}.")
    return rows.sort(PIECE, "ts", pl.col(LINE).cast(pl.Int64) * direction)


def _with_repeats(table: Table, rows: pl.DataFrame, value: str) -> pl.DataFrame:
    """Mark the rows whose time comes again: as `duplicates` if the values are the same, and otherwise as `revised`.

    A download made during a session repeats its last bar. Many repeats, or far apart in price, are two instruments.
    """
    again = (FOLLOWS & (NS.diff() == 0)).shift(-1, fill_value=False)
    same = pl.all_horizontal(pl.col(name).eq_missing(pl.col(name).shift(-1)) for name in _values(rows))
    rows = rows.with_columns(duplicates=again & same, revised=again & ~same)
    if rows["revised"].any():
        revised = pl.col("revised")
        few = revised.sum() <= pl.min_horizontal(pl.len() / 4, pl.len() / 100 + 3)
        near = ((pl.col(value) / pl.col(value).shift(-1)).log().abs() < JUMP).fill_null(True)
        # An empty row revises nothing.
        sound = ~revised | (few.over(PIECE) & near & pl.col(value).shift(-1).is_not_null())
        table.require(rows, sound.shift(fill_value=True), "{symbol} has a second row for {written}, with other values.")
    return rows


def _values(rows: pl.DataFrame) -> list[str]:
    return [name for name in (*BAR_VALUES, "value") if name in rows.columns]


def _without_zero_prices(rows: pl.DataFrame) -> pl.DataFrame:
    """Take a price of 0 as missing, unless the symbol's go below 0 too, or it is a last close, as of a bankruptcy."""
    prices = [name for name in ("open", "high", "low", "close", "adj_close") if name in rows.columns]
    if not any((rows[name] == 0).any() for name in prices):
        return rows.with_columns(zero_prices=False)
    close = pl.col("close")
    has_price = ((close.min() >= 0) & (close > 0).fill_null(False).cum_max(reverse=True)).over(PIECE)
    zeros = {name: (has_price & (pl.col(name) == 0)).fill_null(False) for name in prices}
    kept = [pl.when(~zero).then(name).alias(name) for name, zero in zeros.items()]
    return rows.with_columns(*kept, zero_prices=pl.any_horizontal(zeros.values()))


def _adjusted_by_returns(rows: pl.DataFrame) -> pl.DataFrame:
    """Compound `total_return` into an adjusted close that ends at the last close. The price fills in for it."""
    close = pl.col("close")
    growth = pl.coalesce(pl.col("total_return") + 1, close / close.forward_fill().shift(), 1).cum_prod()
    adjusted = (growth * (close / growth).last(ignore_nulls=True)).over(PIECE)
    given = pl.col("adj_close") if "adj_close" in rows.columns else None
    return rows.with_columns(
        adj_close=pl.when(pl.col("total_return").count().over(FILE) > 0).then(adjusted).otherwise(given)
    )


def one_per_slot(table: Table, rows: pl.DataFrame, interval: str) -> pl.DataFrame:
    """Merge bars that share a slot, as a short bar and one off the grid can after an outage."""
    shares = FOLLOWS & (pl.col("seq").diff() == 0)
    if rows.select(shares.any()).item():
        most = 0 if "value" in rows.columns else pl.max_horizontal(1, pl.len() // 100)
        sound = ~shares | (shares.sum() <= most).over(FILE)
        table.require(rows, sound, f"{{written}} falls in the same {interval} as the row before. Give --interval.")
        columns = timeseries.merged([LINE, FILE, "symbol", "date", "ts", "known_ts", "end", *_values(rows)])
        rows = rows.group_by(PIECE, "seq", maintain_order=True).agg(*columns, tied_times=pl.len() - 1)
    else:
        rows = rows.with_columns(tied_times=0)
    known_ts = pl.col("known_ts")
    table.require(rows, ~FOLLOWS | (known_ts > known_ts.shift()), "it closes no later than the row before.")
    return rows


class Counted(NamedTuple):
    """One symbol of one file."""

    file: int
    symbol: str
    place: slice  # of its rows
    quality: Quality
    jumps: Jumps  # the largest


def counted(rows: pl.DataFrame, mended: pl.DataFrame, kind: Kind) -> Iterator[Counted]:
    counts = {"gaps": pl.col("gap"), "tied_times": pl.col("tied_times")}
    jumps: dict[int, list[tuple[str, float]]] = {}
    if kind == "bars":
        price = pl.coalesce("adj_close", "close")
        rows = timeseries.conformed(rows, kind).hstack(rows.select(FILE, PIECE, "gap", "tied_times", "end"))
        rows = rows.with_columns(ratio=pl.when(FOLLOWS & ~pl.col("gap")).then(price / price.shift()))
        rows = rows.with_columns(size=pl.col("ratio").log().abs())
        counts |= {
            "short_bars": pl.col("known_ts") < pl.col("end"),
            "crossed": pl.col("high") < pl.col("low"),
            "outside_range": timeseries.outside_range("open", _ROUNDING) | timeseries.outside_range("close", _ROUNDING),
            "jumps": pl.col("size") > JUMP,
        }
        worst = rows.filter(counts["jumps"], pl.col("ratio").is_finite())
        worst = worst.sort("size", descending=True, maintain_order=True)
        for piece, day, change in worst.select(PIECE, "date", pl.col("ratio") - 1).iter_rows():
            jumps.setdefault(piece, []).append((str(day), round(change, 4)))
    totals = (
        rows.select(FILE, PIECE, "symbol", **counts)
        .group_by(PIECE, maintain_order=True)
        .agg(pl.col(FILE, "symbol").first(), pl.col(*counts).sum(), rows=pl.len())
    )
    start = 0
    for row in totals.join(mended, PIECE, maintain_order="left").iter_rows(named=True):
        piece, file, symbol, end = row.pop(PIECE), row.pop(FILE), row.pop("symbol"), start + row.pop("rows")
        yield Counted(file, symbol, slice(start, end), Quality(**row), tuple(jumps.get(piece, [])[:_JUMPS_KEPT]))
        start = end
