"""Bars and series, with the pieces of each symbol united. Where two pieces hold one slot, the later piece wins."""

from collections.abc import Sequence

import polars as pl

from lobtui.data.columns import BAR_VALUES, KEYS
from lobtui.data.store import Kind, Pool, overlapping
from lobtui.data.venue import TIME

_PLACE = {"interval": pl.String, "date": pl.Date, "seq": pl.Int64, "ts": TIME, "known_ts": TIME}
SCHEMAS: dict[str, pl.Schema] = {
    "bars": pl.Schema({"symbol": pl.String, **_PLACE, **dict.fromkeys(BAR_VALUES, pl.Float64)}),
    "series": pl.Schema({"name": pl.String, **_PLACE, "value": pl.Float64}),
    "members": pl.Schema({"symbol": pl.String, "start": pl.Date, "end": pl.Date}),
    "sectors": pl.Schema(dict.fromkeys(("symbol", "sector", "industry"), pl.String)),
}


def conformed(rows: pl.DataFrame, kind: Kind) -> pl.DataFrame:
    """The kind's columns in order, null where `rows` lacks them."""
    return rows.select(
        (pl.col(name) if name in rows.columns else pl.lit(None)).cast(dtype).alias(name)
        for name, dtype in SCHEMAS[kind].items()
    )


def united(pool: Pool, kind: Kind) -> pl.DataFrame:
    parts = pool.of(kind).parts
    if not parts:
        return pl.DataFrame(schema=SCHEMAS[kind])
    tied = overlapping(parts)
    timed = kind in ("bars", "series")
    # Pieces that do not overlap are in order once their files are.
    parts = sorted(parts, key=lambda p: (p.symbol, p.interval, 0 if tied else p.first_ts_ns)) if timed else parts
    rows = pl.scan_parquet([pool.path(part) for part in parts], glob=False, hive_partitioning=False).collect()
    if tied or not timed:
        rows = rows.unique(KEYS[kind], keep="last").sort(KEYS[kind])
    return rows.rechunk()


def bars(pool: Pool) -> pl.DataFrame:
    """Sorted by symbol, interval and time."""
    return united(pool, "bars")


def series(pool: Pool) -> pl.DataFrame:
    """Sorted by name, interval and time."""
    return united(pool, "series")


def merged(columns: Sequence[str]) -> list[pl.Expr]:
    """How consecutive bars become one, in a group-by."""
    rules = {name: pl.col(name).last() for name in columns} | {
        "open": pl.col("open").first(),
        "high": pl.col("high").max(),
        "low": pl.col("low").min(),
        "ts": pl.col("ts").first(),
    }
    for name in ("volume", "quote_volume"):
        rules[name] = pl.when(pl.col(name).count() > 0).then(pl.col(name).sum())
    return [rules[name] for name in columns]
