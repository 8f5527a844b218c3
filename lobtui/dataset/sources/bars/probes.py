"""The excerpts of bars that their features and SQL are probed on."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs

from lobtui.data.intervals import DAY_NS
from lobtui.data.store import Pool
from lobtui.dataset import selection, sql_features
from lobtui.dataset.sources.bars import queries
from lobtui.dataset.sources.bars.features import BarFeatures
from lobtui.dataset.sources.probes import PROBES, Excerpt, Layout, LeakCheck, Probe, Read, database
from lobtui.dataset.sources.trailing_queries import is_trailing
from lobtui.dataset.sql_features import KEY
from lobtui.study.groups import BAR_GROUPS
from lobtui.study.schema import Study

GROUP_SYMBOLS, GROUP_BARS = 8, 800
MANY_ROWS = 200_000  # beyond which the rows are probed as a whole only twice
_SCALED = (
    cs.by_name("close", "adj_close", "bid", "ask", "final", require_all=False),
    cs.by_name("high", "volume", "market_cap", "trade_count"),
    cs.by_name("open", "low", "quote_volume", "taker_volume"),
)
_LAYOUT = Layout("known_ts", ("close", "volume", "high", "low"), _SCALED, ranked=True)


def leak_checks(study: Study, features: BarFeatures, readable: Pool) -> Iterator[LeakCheck]:
    history, stored = features.history, features.history.stored
    if bundled := [group for group in features.groups if group in BAR_GROUPS]:
        warm_up = study.features.forecast_window + study.features.forecast_refit if "forecast" in bundled else 0
        excerpts = [partial(_opening, stored, GROUP_BARS + warm_up)]
        compute = partial(_groups, features, bundled)
        yield LeakCheck("features.groups", compute, _LAYOUT, excerpts, searched=False, code=" ".join(bundled))
    if plugged := [group for group in features.groups if group not in BAR_GROUPS]:
        rows = stored.with_columns(stretch=history.prepared(stored)["stretch"])
        compute = partial(_groups, features, plugged)
        yield LeakCheck("features.groups", compute, _LAYOUT, [partial(_excerpt, rows, stored)], searched=True)
    for key, query in sql_features.queries(study, history.view).items():
        yield query_check(features, readable, key, query, partial(sql_features.read, key))


def query_check(features: BarFeatures, readable: Pool, key: str, query: str, read: Read) -> LeakCheck:
    history, connection = features.history, database()
    tables = queries.stacked(history, selection.readable(readable, features.study.data, bars=True))
    is_intraday = history.length_ns < DAY_NS
    searched = history.is_series or not is_trailing(connection, query, "bars" if is_intraday else "daily bars")
    excerpt = partial(_excerpt, tables, history.stored)
    if not searched:
        excerpt = partial(_opening, tables.head(history.stored.height), GROUP_BARS)
    return LeakCheck.of_query(key, query, read, connection, queries.register, _LAYOUT, [excerpt], searched)


def _opening(stored: pl.DataFrame, bars: int) -> Excerpt:
    """The first bars of the symbols that start earliest."""
    earliest = stored.group_by("symbol").agg(pl.col("ts").min()).sort("ts", "symbol").head(GROUP_SYMBOLS)
    rows = stored.join(earliest, "symbol", how="semi", maintain_order="left")
    rows = rows.filter(pl.int_range(pl.len()).over("symbol") < bars)
    return _excerpt(rows, rows)


def _excerpt(rows: pl.DataFrame, sampled: pl.DataFrame) -> Excerpt:
    """The last probe is near the end, so that nearly every row is before one."""
    times = sampled.select(_LAYOUT.time, *KEY).unique("known_ts").sort("known_ts")
    shares = np.linspace(0.2, 0.99, PROBES if rows.height <= MANY_ROWS else 2)
    chosen = times[(shares * (times.height - 1)).astype(int)]
    return Excerpt(rows, [Probe(ts_ns, (symbol, str(date), seq)) for ts_ns, symbol, date, seq in chosen.iter_rows()])


def _groups(features: BarFeatures, groups: list[str], stored: pl.DataFrame) -> pl.DataFrame:
    frame = features.history.prepared(stored)
    if "stretch" in stored.columns:  # a row that the check takes out is no gap in the data
        frame = frame.with_columns(stored["stretch"])
    columns = pl.concat([features.compute(frame, group) for group in groups], how="horizontal")
    return frame.select(KEY).hstack(columns.cast(pl.Float64).rename(lambda name: f"{name} " if name in KEY else name))
