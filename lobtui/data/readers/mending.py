"""Mending those rows of bars and series that can mean only one thing, and counting them and what else is odd."""

import math
from collections.abc import Iterator

import polars as pl

from lobtui.data import timeseries
from lobtui.data.columns import BAR_VALUES
from lobtui.data.store import Kind, Quality
from lobtui.data.table import LINE, Table

JUMP = math.log(1.49)  # a split of three for two is the smallest that is common
FOLLOWS = (pl.col("symbol").shift() == pl.col("symbol")).fill_null(False)  # the row before is the same symbol's
NS = pl.col("ts").cast(pl.Int64)
Jumps = tuple[tuple[str, float], ...]
_JUMPS_KEPT = 3
_ROUNDING = 1e-6  # of a price that was once a single-precision number


def mended(table: Table, rows: pl.DataFrame, value: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Sort and mend rows, and count for each symbol what was done. Rows whose `value` is empty are still there."""
    rows = _with_repeats(table, _ordered(table, rows), value)
    repeats = rows.group_by("symbol").agg(pl.col("duplicates", "revised").sum())
    rows = _without_zero_prices(rows.filter(~pl.col("duplicates") & ~pl.col("revised")))
    # An empty cell before a symbol's first value or after its last is not a missing one.
    seen = pl.col(value).is_not_null()
    empty = ~seen & seen.cum_max() & seen.cum_max(reverse=True)
    if "total_return" in rows.columns and rows["total_return"].count():
        rows = _adjusted_by_returns(rows)
    if "adj_close" in rows.columns:
        empty |= seen & pl.col("adj_close").is_null() & (pl.col("adj_close").count() > 0)
    counts = rows.group_by("symbol").agg(pl.col("zero_prices").sum(), missing=empty.sum()).join(repeats, "symbol")
    if "adj_close" in rows.columns:
        rows = timeseries.with_carried_factor(rows, ["symbol"])
    return rows, counts


def _ordered(table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    """Sort by symbol and time. A symbol's rows may run oldest first or newest first, but not both ways."""
    rows = rows if rows["symbol"].is_sorted() else rows.sort("symbol", maintain_order=True)
    if not rows.select((FOLLOWS & (NS.diff() < 0)).any()).item():
        return rows
    direction = (NS.diff().sign().sum().over("symbol") >= 0).cast(pl.Int64) * 2 - 1
    table.require(rows, ~FOLLOWS | (NS.diff() * direction >= 0), "time runs backwards, to {written}.")
    return rows.sort("symbol", "ts", pl.col(LINE).cast(pl.Int64) * direction)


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
        sound = ~revised | (few.over("symbol") & near & pl.col(value).shift(-1).is_not_null())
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
    has_price = ((close.min() >= 0) & (close > 0).fill_null(False).cum_max(reverse=True)).over("symbol")
    zeros = {name: (has_price & (pl.col(name) == 0)).fill_null(False) for name in prices}
    kept = [pl.when(~zero).then(name).alias(name) for name, zero in zeros.items()]
    return rows.with_columns(*kept, zero_prices=pl.any_horizontal(zeros.values()))


def _adjusted_by_returns(rows: pl.DataFrame) -> pl.DataFrame:
    """Compound `total_return` into an adjusted close that ends at the last close. The price fills in for it."""
    close = pl.col("close")
    growth = pl.coalesce(pl.col("total_return") + 1, close / close.forward_fill().shift(), 1).cum_prod()
    return rows.with_columns(adj_close=(growth * (close / growth).last(ignore_nulls=True)).over("symbol"))


def one_per_slot(table: Table, rows: pl.DataFrame, interval: str) -> pl.DataFrame:
    """Merge bars that share a slot, as a short bar and one off the grid can after an outage."""
    shares = FOLLOWS & (pl.col("seq").diff() == 0)
    count = rows.select(shares.sum()).item()
    if count > (0 if "value" in rows.columns else max(1, rows.height // 100)):
        table.require(rows, ~shares, f"{{written}} falls in the same {interval} as the row before. Give --interval.")
    if count:
        columns = timeseries.merged([LINE, "date", "ts", "known_ts", "end", *_values(rows)])
        rows = rows.group_by("symbol", "seq", maintain_order=True).agg(*columns, tied_times=pl.len() - 1)
    else:
        rows = rows.with_columns(tied_times=0)
    known_ts = pl.col("known_ts")
    table.require(rows, ~FOLLOWS | (known_ts > known_ts.shift()), "it closes no later than the row before.")
    return rows


def counted(rows: pl.DataFrame, mended: pl.DataFrame, kind: Kind) -> Iterator[tuple[str, slice, Quality, Jumps]]:
    """For each symbol: the place of its rows, all its counts, and its largest jumps."""
    counts = {"gaps": pl.col("gap").sum(), "tied_times": pl.col("tied_times").sum()}
    jumps: dict[str, list[tuple[str, float]]] = {}
    if kind == "bars":
        price = pl.coalesce("adj_close", "close")
        rows = timeseries.conformed(rows, kind).hstack(rows.select("gap", "tied_times", "end"))
        rows = rows.with_columns(ratio=pl.when(FOLLOWS & ~pl.col("gap")).then(price / price.shift()))
        size = pl.col("ratio").log().abs()
        outside = timeseries.outside_range("open", _ROUNDING) | timeseries.outside_range("close", _ROUNDING)
        counts |= {
            "short_bars": (pl.col("known_ts") < pl.col("end")).sum(),
            "crossed": (pl.col("high") < pl.col("low")).sum(),
            "outside_range": outside.sum(),
            "jumps": (size > JUMP).sum(),
        }
        worst = rows.filter(size > JUMP, pl.col("ratio").is_finite()).sort(size, descending=True)
        for symbol, day, change in worst.select("symbol", "date", pl.col("ratio") - 1).iter_rows():
            jumps.setdefault(symbol, []).append((str(day), round(change, 4)))
    totals = rows.group_by("symbol", maintain_order=True).agg(rows=pl.len(), **counts)
    start = 0
    for row in totals.join(mended, "symbol", maintain_order="left").iter_rows(named=True):
        symbol, end = row.pop("symbol"), start + row.pop("rows")
        yield symbol, slice(start, end), Quality(**row), tuple(jumps.get(symbol, [])[:_JUMPS_KEPT])
        start = end
