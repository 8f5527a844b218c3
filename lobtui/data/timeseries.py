"""Bars and series, with the pieces of each symbol united. Where two pieces hold one slot, the later piece wins."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import polars as pl

from lobtui.data.columns import BAR_EXTRAS, BAR_VALUES, KEYS
from lobtui.data.local_times import TIME
from lobtui.data.store import Kind, Part, Pool, overlapping

_PLACE: dict[str, Any] = {"interval": pl.String, "date": pl.Date, "seq": pl.Int64, "ts": TIME, "known_ts": TIME}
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


def without_empty_extras(rows: pl.DataFrame) -> pl.DataFrame:
    empty = [name for name in BAR_EXTRAS if name in rows and not rows[name].count()]
    return rows.drop(empty) if empty else rows


def _scan(pool: Pool, parts: Sequence[Part]) -> pl.LazyFrame:
    paths, schema = [pool.path(part) for part in parts], SCHEMAS[parts[0].kind]
    return pl.scan_parquet(paths, glob=False, hive_partitioning=False, schema=schema, missing_columns="insert")


def with_carried_factor(bars: pl.DataFrame, keys: Sequence[str]) -> pl.DataFrame:
    """Fill an empty `adj_close` by the factor of the row before, or else the next. A factor of 1 would be a jump."""
    if not 0 < bars["adj_close"].count() < bars.height:
        return bars
    close = pl.col("close")
    factor = pl.when(close != 0).then(pl.col("adj_close") / close).forward_fill().backward_fill().over(keys)
    return bars.with_columns(pl.coalesce("adj_close", close * factor))


def united(pool: Pool, kind: Kind) -> pl.DataFrame:
    parts = pool.of(kind).parts
    if not parts:
        return pl.DataFrame(schema=SCHEMAS[kind])
    tied = overlapping(parts)
    timed = kind in ("bars", "series")
    # Pieces that do not overlap are in order once their files are.
    parts = sorted(parts, key=lambda p: (p.symbol, p.interval, 0 if tied else p.first_ts_ns)) if timed else parts
    rows = _scan(pool, parts).collect()
    if tied or not timed:
        # The files are in order of symbol, so a number for each sorts faster than the text would.
        keys = [pl.struct(KEYS[kind][:2]).rle_id(), pl.col("seq")] if timed else list(map(pl.col, KEYS[kind]))
        order = rows.select(key.alias(str(k)) for k, key in enumerate(keys)).with_row_index()
        rows = rows[order.unique(order.columns[1:], keep="last").sort(order.columns[1:])["index"]]
    return rows.rechunk()


def bars(pool: Pool) -> pl.DataFrame:
    """Read bars, sorted by symbol, interval and time. `adj_close` is on the scale of each symbol's newest piece."""
    rows, shares = united(pool, "bars"), [part for part in pool.of("bars").parts if part.instrument == "shares"]
    if tied := overlapping(shares):
        spliced = _spliced(pool, [part for part in shares if part.id in tied])
        rows = rows.update(spliced, KEYS["bars"], maintain_order="left")
    return with_carried_factor(rows, KEYS["bars"][:2])


def _spliced(pool: Pool, pieces: list[Part]) -> pl.DataFrame:
    """Rescale older pieces' prices, which would jump where they meet one that was adjusted at another time."""
    ages: dict[int, list[Part]] = {}
    newer: Counter[tuple[str, str]] = Counter()
    for part in reversed(pieces):
        ages.setdefault(newer[part.symbol, part.interval], []).append(part)
        newer[part.symbol, part.interval] += 1
    keys, scale = KEYS["bars"], pl.col("scale")
    values = {
        "price": pl.coalesce("adj_close", "close"),
        "adjusted": pl.col("adj_close").is_not_null(),
        "scale": pl.lit(1.0),
    }
    stored = (_scan(pool, parts).select(*keys, "close", "adj_close").collect() for parts in ages.values())
    layers = [with_carried_factor(rows, keys[:2]).select(*keys, **values) for rows in stored]
    kept = layers[0]
    for layer in layers[1:]:
        both = layer.join(kept.select(*keys, newer="price"), keys, how="left", maintain_order="left")
        ratio = pl.when(pl.col("price") > 0, pl.col("newer") > 0).then(pl.col("newer") / pl.col("price"))
        both = both.with_columns(scale=ratio.forward_fill().backward_fill().over(keys[:2]).fill_null(1))
        own = both.filter(pl.col("newer").is_null()).select(*keys, pl.col("price") * scale, "adjusted", scale)
        kept = pl.concat([kept, own])
    return kept.filter(((scale != 1) | pl.col("adjusted")).any().over(keys[:2])).select(*keys, adj_close="price")


def outside_range(price: str, share: float) -> pl.Expr:
    """Whether a bar's price lies beyond its low or high, by more than a share of itself."""
    slack = pl.col(price).abs() * share
    return ((pl.col(price) - slack > pl.col("high")) | (pl.col(price) + slack < pl.col("low"))).fill_null(False)


def series(pool: Pool) -> pl.DataFrame:
    """Read series, sorted by name, interval and time."""
    return united(pool, "series")


def merged(columns: Sequence[str]) -> list[pl.Expr]:
    """How consecutive bars become one, in a group-by."""
    rules = {name: pl.col(name).last() for name in columns} | {
        "open": pl.col("open").first(),
        "high": pl.col("high").max(),
        "low": pl.col("low").min(),
        "ts": pl.col("ts").first(),
    }
    for name in ("volume", "quote_volume", *BAR_EXTRAS):
        rules[name] = pl.when(pl.col(name).count() > 0).then(pl.col(name).sum())
    return [rules[name] for name in columns]
