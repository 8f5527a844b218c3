"""The leak check on bars and series."""

from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs

from lobtui.audit.probing import PROBES, Compute, Probe, Source, probe_all
from lobtui.data import sql
from lobtui.data.store import Pool
from lobtui.dataset import extra, selection
from lobtui.dataset.bars import queries
from lobtui.dataset.bars.recipe import BarRecipe
from lobtui.dataset.extra import KEY
from lobtui.study.groups import BAR_GROUPS

GROUP_SYMBOLS, GROUP_BARS, OWN_ROWS = 8, 800, 200_000
_TAIL_ROWS = 20
_SCALED = (
    cs.by_name("close", "adj_close", "bid", "ask", "final", require_all=False),
    cs.by_name("high", "volume", "market_cap"),
    cs.by_name("open", "low", "quote_volume"),
)


def check(recipe: BarRecipe, pool: Pool) -> None:
    stored, study = recipe.history.stored, recipe.study
    if bundled := [group for group in recipe.groups if group in BAR_GROUPS]:
        warm_up = ("forecast" in bundled) * (study.features.forecast_window + study.features.forecast_refit)
        earliest = stored.group_by("symbol").agg(pl.col("ts").min()).sort("ts", "symbol").head(GROUP_SYMBOLS)
        rows = stored.join(earliest, "symbol", how="semi", maintain_order="left")
        rows = rows.filter(pl.int_range(pl.len()).over("symbol") < GROUP_BARS + warm_up)
        probe_all("features.groups", partial(_groups, recipe, bundled), _source(rows), _probes(rows), closely=False)
    if plugged := [group for group in recipe.groups if group not in BAR_GROUPS]:
        _check_own("features.groups", partial(_groups, recipe, plugged), stored, stored)
    for key, query in extra.queries(study, recipe.history.view).items():
        readable = queries.stacked(recipe.history, selection.readable(pool, study.data, bars=True))
        _check_own(key, partial(_query, key, query), stored, readable)


def _check_own(key: str, compute: Compute, sampled: pl.DataFrame, readable: pl.DataFrame) -> None:
    """On the start of every symbol, and its end so that it has a future; or on all, if a column starts later."""
    until = pl.col("known_ts") <= sampled["known_ts"].sort()[min(OWN_ROWS, sampled.height) - 1]
    excerpt = readable.filter(until | (pl.int_range(pl.len(), 0, -1).over("symbol", "interval") <= _TAIL_ROWS))
    if probe_all(key, compute, _source(excerpt), _probes(sampled.filter(until))) and excerpt.height < readable.height:
        probe_all(key, compute, _source(readable), _probes(sampled))


def _source(rows: pl.DataFrame) -> Source:
    return Source(rows, "known_ts", _SCALED, rows["symbol"].rank("dense").cast(pl.Int64) % 3 + 1)


def _probes(rows: pl.DataFrame) -> list[Probe]:
    times = rows["known_ts"].cast(pl.Int64).unique().sort()
    return [Probe(times[int(share * (len(times) - 1))]) for share in np.linspace(0.2, 0.9, PROBES)]


def _groups(recipe: BarRecipe, groups: list[str], stored: pl.DataFrame) -> pl.DataFrame:
    frame = recipe.history.prepared(stored)
    columns = pl.concat([recipe.compute(frame, group) for group in groups], how="horizontal")
    return frame.select(KEY).hstack(columns.cast(pl.Float64).rename(lambda name: name + " " * (name in KEY)))


def _query(key: str, query: str, rows: pl.DataFrame) -> pl.DataFrame:
    with queries.connect(rows) as connection, sql.reporting(query):
        return extra.typed(extra.execute(connection, key, query).read_all())
