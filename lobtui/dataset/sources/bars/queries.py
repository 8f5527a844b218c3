"""The tables that a bar study's SQL reads: `bars` at the study's interval, and `series`."""

import duckdb
import numpy as np
import polars as pl

from lobtui.data import sql, timeseries
from lobtui.data.store import Pool
from lobtui.dataset.sources.bars.history import History, adjusted_forwards
from lobtui.dataset.sql_features import KEY
from lobtui.errors import InputError

_SERIES = ["interval", "date", "seq", "ts", "known_ts"]
_SERIES_VIEW = ["name", *_SERIES, "value"]


def stacked(history: History, readable: Pool) -> pl.DataFrame:
    """The rows of both, as bars, with the `view` that each belongs to. The study's own come first."""
    own = {part.symbol for part in history.parts}
    others = [part for part in readable.parts if part.symbol not in own]
    frames = [history.stored.drop("final", "final_ts", strict=False).with_columns(view=pl.lit(history.view))]
    if parts := [part for part in others if part.kind == "bars" and part.interval == history.interval]:
        frames.append(adjusted_forwards(timeseries.bars(Pool(readable.store, parts))).with_columns(view=pl.lit("bars")))
    if parts := [part for part in others if part.kind == "series"]:
        series = timeseries.series(Pool(readable.store, parts))
        frames.append(series.rename({"name": "symbol", "value": "close"}).with_columns(view=pl.lit("series")))
    return pl.concat(frames, how="diagonal")


def register(connection: duckdb.DuckDBPyConnection, rows: pl.DataFrame) -> None:
    is_bar = rows["view"] == "bars"
    bars, series = (rows, rows.clear()) if is_bar.all() else (rows.filter(is_bar), rows.filter(~is_bar))
    connection.register("bars", bars.drop("view", "local_time").to_arrow())
    connection.register("series", series["symbol", *_SERIES, "close"].to_arrow().rename_columns(_SERIES_VIEW))


def connect(rows: pl.DataFrame) -> duckdb.DuckDBPyConnection:
    connection = sql.blank(threads=1)
    register(connection, rows)
    sql.seal(connection)
    return connection


def last_known(key: str, rows: pl.DataFrame, bars: pl.DataFrame) -> np.ndarray:
    """For each bar, the values of its symbol's last row at or before it."""
    if (twice := rows.filter(pl.struct(KEY).is_duplicated())).height:
        raise InputError("{} gives several rows for {} {} seq {}.".format(key, *twice.select(KEY).row(0)))
    places = bars.select(KEY).join(rows.select(KEY).with_row_index(), KEY, how="left", maintain_order="left")
    latest = places.select(pl.col("index").forward_fill().over("symbol")).to_series()
    return rows.drop(KEY).select(pl.all().gather(latest)).to_numpy().astype(np.float32)
