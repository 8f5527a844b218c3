"""The leak check on bars and series."""

from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs

from lobtui.audit.probing import PROBES, Probe, Source, probe_all
from lobtui.data import sql
from lobtui.data.store import Pool
from lobtui.dataset import extra, selection
from lobtui.dataset.bars import queries
from lobtui.dataset.bars.recipe import BarRecipe
from lobtui.dataset.extra import KEY

GROUP_SYMBOLS, GROUP_BARS, SQL_ROWS = 8, 800, 200_000
_TAIL_ROWS = 20
_SCALED = (
    cs.by_name("close", "adj_close", "bid", "ask", "final", require_all=False),
    cs.by_name("high", "volume", "market_cap"),
    cs.by_name("open", "low", "quote_volume"),
)


def check(recipe: BarRecipe, pool: Pool) -> None:
    stored, study = recipe.history.stored, recipe.study
    if recipe.groups:
        earliest = (
            stored.group_by("symbol")
            .agg(pl.col("ts").min(), pl.len())
            .sort("ts", -pl.col("len").cast(pl.Int64), "symbol")
        )
        length = GROUP_BARS + ("forecast" in recipe.groups) * (
            study.features.forecast_window + study.features.forecast_refit
        )
        rows = stored.join(earliest.head(GROUP_SYMBOLS), "symbol", how="semi", maintain_order="left")
        rows = rows.filter(pl.int_range(pl.len()).over("symbol") < length)
        probe_all("features.groups", partial(_groups, recipe), _source(rows), _probes(rows))
    if asked := extra.queries(study, recipe.history.view):
        # The start of every symbol that the SQL could read, and each one's end so that it has a future.
        until = stored["known_ts"].sort()[min(SQL_ROWS, stored.height) - 1]
        rows = queries.stacked(recipe.history, selection.readable(pool, study.data, bars=True))
        place = pl.int_range(pl.len(), 0, -1).over("view", "symbol", "interval")
        source = _source(rows.filter((pl.col("known_ts") <= until) | (place <= _TAIL_ROWS)))
        for key, query in asked.items():
            probe_all(key, partial(_query, key, query), source, _probes(stored.filter(pl.col("known_ts") <= until)))


def _source(rows: pl.DataFrame) -> Source:
    return Source(rows, "known_ts", _SCALED, rows["symbol"].rank("dense").cast(pl.Int64) % 3 + 1)


def _probes(rows: pl.DataFrame) -> list[Probe]:
    times = rows["known_ts"].cast(pl.Int64).unique().sort()
    return [Probe(times[int(share * (len(times) - 1))]) for share in np.linspace(0.2, 0.9, PROBES)]


def _groups(recipe: BarRecipe, stored: pl.DataFrame) -> pl.DataFrame:
    frame = recipe.history.prepared(stored)
    columns = pl.concat([recipe.compute(frame, group) for group in recipe.groups], how="horizontal")
    return frame.select(KEY).hstack(columns.cast(pl.Float64).rename(lambda name: name + " " * (name in KEY)))


def _query(key: str, query: str, rows: pl.DataFrame) -> pl.DataFrame:
    with queries.connect(rows) as connection, sql.reporting(query):
        return extra.typed(extra.execute(connection, key, query).read_all())
