"""The excerpts of a book that its features and SQL are probed on."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import duckdb
import numpy as np
import polars as pl
import polars.selectors as cs

from lobtui.data import sql
from lobtui.data.store import Part, Pool
from lobtui.dataset import selection, sql_features
from lobtui.dataset.sources.book.features import PREFIX, BookFeatures
from lobtui.dataset.sources.probes import PROBES, Excerpt, Layout, LeakCheck, Probe, Read, database
from lobtui.dataset.sources.trailing_queries import is_trailing
from lobtui.errors import InputError
from lobtui.study.groups import BOOK_GROUPS

if TYPE_CHECKING:
    from lobtui.dataset.sources.book.source import BookSource

GROUP_ROWS, SQL_ROWS = 60_000, 400_000  # the size of an excerpt for what is only probed, and for what is searched
MAX_PERIODS = 5
_TAIL_ROWS = 200
_SCALED = (
    cs.matches("_px_|^(mid|spread|price|last_price)$"),
    cs.matches("^(bid_sz_|size$|volume$)"),
    cs.matches("^(ask_sz_|turnover$)"),
)
_WATCHED = ("mid", "spread", "size", "bid_sz_1", "ask_sz_1")
_OF_THE_VIEWS = ("symbol", "date", "seq", "ts", "local_time", "type", "size", "price", "side", "mid", "spread")


def leak_checks(source: BookSource, readable: Pool) -> Iterator[LeakCheck]:
    layout, groups = _layout(source), source.features.groups
    if bundled := [group for group in groups if group in BOOK_GROUPS]:
        yield _of_groups(source, bundled, layout)
    if plugged := [group for group in groups if group not in BOOK_GROUPS]:
        yield _of_groups(source, plugged, layout)
    for key, query in sql_features.queries(source.study, "book").items():
        yield query_check(source, readable, key, query, partial(sql_features.read, key))


def query_check(source: BookSource, readable: Pool, key: str, query: str, read: Read) -> LeakCheck:
    pool, connection = selection.readable(readable, source.study.data, bars=False), database()
    empty = _with_views(connection, query, _empty(pool))
    searched = not is_trailing(connection, query, "book")
    excerpts = [partial(_opening, source, empty)]
    if searched:
        whole = sum(part.rows for part in pool.parts) <= SQL_ROWS
        excerpts = [partial(_outline, source, pool, empty, whole), *([] if whole else _periods(pool, empty))]
    return LeakCheck.of_query(key, query, read, connection, _register, _layout(source), excerpts, searched)


def _layout(source: BookSource) -> Layout:
    return Layout("ts", _WATCHED, _SCALED, tied_rows=source.features.tied_rows)


def _of_groups(source: BookSource, groups: list[str], layout: Layout) -> LeakCheck:
    """Groups see one symbol's day at a time, so for bundled ones the day with the most samples stands for all."""
    study, pool = source.study, source.pool
    only = study.model_copy(update={"features": study.features.model_copy(update={"groups": groups})})
    features = replace(source.features, study=only)
    empty = pool.scan(pool.parts[0]).select(features.columns()).clear().collect()
    excerpts = [partial(_opening, source, empty), *(_periods(pool, empty) if features.has_plugins else [])]
    compute = partial(_groups, features, {(part.symbol, part.date): part for part in pool.parts})
    code = "" if features.has_plugins else " ".join(groups)
    # A clock's last tick may need a later row to show that the day goes on, so a cut may take it away.
    return LeakCheck("features.groups", compute, layout, excerpts, features.has_plugins, "inner", code=code)


def _groups(features: BookFeatures, parts: dict[tuple[str, str], Part], book: pl.DataFrame) -> pl.DataFrame:
    columns = cs.starts_with(PREFIX).cast(pl.Float64).name.map(lambda name: name.removeprefix(PREFIX))
    days = []
    for (symbol, date), day in book.partition_by("symbol", "date", as_dict=True).items():
        rows = features.compute(day, parts[symbol, str(date)]).unique("seq", keep="first", maintain_order=True)
        days.append(rows.select(pl.lit(symbol).alias("symbol"), pl.lit(date).alias("date"), "seq", columns))
    return pl.concat(days)


def _register(connection: duckdb.DuckDBPyConnection, book: pl.DataFrame) -> None:
    connection.register("stored_book", book.to_arrow())


def _empty(pool: Pool) -> pl.DataFrame:
    """No rows, and every column that some day has."""
    unlike = {sql.schema_of(part): part for part in pool.parts}
    frames = [pl.DataFrame(schema=pool.scan(unlike[schema]).collect_schema()) for schema in sorted(unlike)]
    return pl.concat(frames, how="diagonal").drop(cs.starts_with("label_"))  # FI-2010's are the future


def _with_views(connection: duckdb.DuckDBPyConnection, query: str, empty: pl.DataFrame) -> pl.DataFrame:
    """Make the book's views, and return the columns to put behind them: those named, if the query's plan is the same.

    Most queries read a few columns of dozens, and each probe copies them all.
    """

    def plan(columns: pl.DataFrame) -> object:
        for view in sql.BOOK_VIEWS:
            connection.execute(f"DROP VIEW IF EXISTS {view}")
        _register(connection, columns)
        sql.create_book_views(connection)
        try:
            return sql.select(connection, query).explain()
        except (InputError, duckdb.Error):  # it is reported when the query is run
            return None

    words = {*re.findall(r"\w+", query.lower()), *_OF_THE_VIEWS, *_WATCHED}
    named = empty.select(name for name in empty.columns if name in words)
    with_all = plan(empty)
    if with_all is not None and plan(named) == with_all:
        return named
    plan(empty)
    return empty


def _joined(empty: pl.DataFrame, scans: list[pl.LazyFrame]) -> pl.DataFrame:
    """The rows, with the columns of `empty`."""
    wanted = cs.by_name(empty.columns, require_all=False)
    return pl.concat([empty, *(scan.select(wanted).collect() for scan in scans)], how="diagonal", rechunk=True)


def _opening(source: BookSource, empty: pl.DataFrame) -> Excerpt:
    """The start of the day that has the most samples."""
    index = int(np.argmax(np.diff(source.offsets)))
    seq = source.seq[source.offsets[index] : source.offsets[index + 1]]
    length = max(GROUP_ROWS, int(seq[min(len(seq) - 1, 50)] - seq[0]) + 1)
    return _probed(source, _joined(empty, [source.pool.scan(source.pool.parts[index]).slice(int(seq[0]), length)]))


def _outline(source: BookSource, pool: Pool, empty: pl.DataFrame, whole: bool) -> Excerpt:
    """All rows, or else the start of two days, and the end of every day so that each has a future."""
    dates = sorted({part.date for part in pool.parts})
    dense = {part.id for part in pool.parts if part.date in (dates[0], dates[len(dates) // 2])}
    scans = []
    for part in pool.parts:
        head = part.rows if whole else SQL_ROWS // len(dense) if part.id in dense else 0
        tail, scan = max(head, part.rows - _TAIL_ROWS), pool.scan(part)
        scans += [scan.slice(start, stop - start) for start, stop in ((0, head), (tail, part.rows)) if stop > start]
    return _probed(source, _joined(empty, scans))


def _periods(pool: Pool, empty: pl.DataFrame) -> list[partial[Excerpt]]:
    """All symbols' rows in periods of about SQL_ROWS: all of them, or MAX_PERIODS from the first to the last."""
    times = np.unique([(part.first_ts_ns, part.last_ts_ns + 1) for part in pool.parts])
    elapsed = times - times[0]  # a float cannot hold a time to the nanosecond
    before = np.zeros(len(times))  # about how many rows come before each time
    for part in pool.parts:
        before += np.interp(elapsed, [part.first_ts_ns - times[0], part.last_ts_ns + 1 - times[0]], [0, part.rows])
    count = int(np.ceil(before[-1] / SQL_ROWS))
    edges = times[0] + np.interp(np.linspace(0, before[-1], count + 1), before, elapsed).astype(np.int64)
    chosen = np.linspace(0, count - 1, min(count, MAX_PERIODS)).round().astype(int)
    return [partial(_period, pool, empty, edges[period], edges[period + 1]) for period in chosen]


def _period(pool: Pool, empty: pl.DataFrame, first_ns: int, last_ns: int) -> Excerpt:
    within = pl.col("ts").cast(pl.Int64).is_between(first_ns, last_ns)
    parts = [part for part in pool.parts if first_ns <= part.last_ts_ns and part.first_ts_ns <= last_ns]
    return Excerpt(_joined(empty, [pool.scan(part).filter(within) for part in parts]))


def _probed(source: BookSource, book: pl.DataFrame) -> Excerpt:
    """These rows, probed at samples spread through them, from each symbol in turn."""
    days, within = sql_features.by_day(book.select(sql_features.KEY)), [np.zeros(0, np.int64)]
    for part, start, stop in zip(source.pool.parts, source.offsets, source.offsets[1:], strict=False):
        if (day := days.get((part.symbol, part.date))) is not None:
            within.append(start + np.flatnonzero(np.isin(source.seq[start:stop], day["seq"].to_numpy()[:-1])))
    rows = np.concatenate(within)
    symbols = np.unique(source.symbol[rows])
    probes = []
    for k, share in enumerate(np.linspace(0.2, 0.9, PROBES) if len(rows) else []):
        own = rows[source.symbol[rows] == symbols[k * max(len(symbols) // PROBES, 1) % len(symbols)]]
        row = own[int(share * len(own))]
        symbol, date = source.symbols[source.symbol[row]], source.dates[source.day[row]]
        probes.append(Probe(int(source.ts[row]), (symbol, date, int(source.seq[row]))))
    return Excerpt(book, probes)
