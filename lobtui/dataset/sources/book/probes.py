"""The excerpts of a book that its features and SQL are probed on."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING

import duckdb
import numpy as np
import polars as pl
import polars.selectors as cs

from lobtui.data import sql
from lobtui.data.store import Part, Pool
from lobtui.dataset import selection, sql_features
from lobtui.dataset.sources.book.features import PREFIX, BookFeatures
from lobtui.dataset.sources.probes import PROBES, Excerpt, Layout, LeakCheck, Probe, Read
from lobtui.study.groups import BOOK_GROUPS

if TYPE_CHECKING:
    from lobtui.dataset.sources.book.source import BookSource

GROUP_ROWS, SQL_ROWS = 60_000, 400_000  # the size of an excerpt for bundled groups, and for users' code
MAX_PERIODS = 5
_TAIL_ROWS = 200
_SCALED = (
    cs.matches("_px_|^(mid|spread|price|last_price)$"),
    cs.matches("^(bid_sz_|size$|volume$)"),
    cs.matches("^(ask_sz_|turnover$)"),
)
_WATCHED = ("mid", "spread", "size", "bid_sz_1", "ask_sz_1")


def leak_checks(source: BookSource, readable: Pool) -> Iterator[LeakCheck]:
    layout, groups = _layout(source), source.features.groups
    if bundled := [group for group in groups if group in BOOK_GROUPS]:
        yield _of_groups(source, bundled, layout)
    if plugged := [group for group in groups if group not in BOOK_GROUPS]:
        yield _of_groups(source, plugged, layout)
    for key, query in sql_features.queries(source.study, "book").items():
        yield query_check(source, readable, key, query, partial(sql_features.read, key))


def query_check(source: BookSource, readable: Pool, key: str, query: str, read: Read) -> LeakCheck:
    pool = selection.readable(readable, source.study.data, bars=False)
    whole = sum(part.rows for part in pool.parts) <= SQL_ROWS
    excerpts = chain([_excerpt(source, _outline(pool, whole))], () if whole else map(Excerpt, _periods(pool)))
    return LeakCheck.of_query(key, query, read, _register, _layout(source), excerpts)


def _layout(source: BookSource) -> Layout:
    return Layout("ts", _WATCHED, _SCALED, tied_rows=source.features.tied_rows)


def _of_groups(source: BookSource, groups: list[str], layout: Layout) -> LeakCheck:
    """Groups see one symbol's day at a time, so for bundled ones the day with the most samples stands for all."""
    study, pool = source.study, source.pool
    only = study.model_copy(update={"features": study.features.model_copy(update={"groups": groups})})
    features, index = replace(source.features, study=only), int(np.argmax(np.diff(source.offsets)))
    seq, columns = source.seq[source.offsets[index] : source.offsets[index + 1]], features.columns()
    length = max(GROUP_ROWS, int(seq[min(len(seq) - 1, 50)] - seq[0]) + 1)
    start = pool.scan(pool.parts[index]).select(columns).slice(int(seq[0]), length).collect()
    periods = (Excerpt(rows.select(columns)) for rows in _periods(pool)) if features.has_plugins else ()
    compute = partial(_groups, features, {(part.symbol, part.date): part for part in pool.parts})
    excerpts = chain([_excerpt(source, start)], periods)
    # A clock's last tick may need a later row to show that the day goes on, so a cut may take it away.
    return LeakCheck("features.groups", compute, layout, excerpts, features.has_plugins, "inner")


def _groups(features: BookFeatures, parts: dict[tuple[str, str], Part], book: pl.DataFrame) -> pl.DataFrame:
    columns = cs.starts_with(PREFIX).cast(pl.Float64).name.map(lambda name: name.removeprefix(PREFIX))
    days = []
    for (symbol, date), day in book.partition_by("symbol", "date", as_dict=True).items():
        rows = features.compute(day, parts[symbol, str(date)]).unique("seq", keep="first", maintain_order=True)
        days.append(rows.select(pl.lit(symbol).alias("symbol"), pl.lit(date).alias("date"), "seq", columns))
    return pl.concat(days)


def _register(connection: duckdb.DuckDBPyConnection, book: pl.DataFrame) -> None:
    for view in sql.BOOK_VIEWS:  # excerpts may differ in depth
        connection.execute(f"DROP VIEW IF EXISTS {view}")
    connection.register("stored_book", book.to_arrow())
    sql.create_book_views(connection)


def _joined(frames: list[pl.DataFrame]) -> pl.DataFrame:
    return pl.concat(frames, how="diagonal", rechunk=True).drop(cs.starts_with("label_"))  # FI-2010's are the future


def _outline(pool: Pool, whole: bool) -> pl.DataFrame:
    """All rows, or else the start of two days, and the end of every day so that each has a future."""
    dates = sorted({part.date for part in pool.parts})
    dense = [part for part in pool.parts if part.date in (dates[0], dates[len(dates) // 2])]
    frames = []
    for part in pool.parts:
        head = part.rows if whole else SQL_ROWS // len(dense) if part in dense else 0
        tail = max(head, part.rows - _TAIL_ROWS)
        frames += [pool.scan(part).head(head).collect(), pool.scan(part).slice(tail).collect()]
    return _joined(frames)


def _periods(pool: Pool) -> Iterator[pl.DataFrame]:
    """All symbols' rows in periods of about SQL_ROWS: all of them, or MAX_PERIODS from the first to the last."""
    times = np.unique([(part.first_ts_ns, part.last_ts_ns + 1) for part in pool.parts])
    elapsed = times - times[0]  # a float cannot hold a time to the nanosecond
    before = np.zeros(len(times))  # about how many rows come before each time
    for part in pool.parts:
        before += np.interp(elapsed, [part.first_ts_ns - times[0], part.last_ts_ns + 1 - times[0]], [0, part.rows])
    count = int(np.ceil(before[-1] / SQL_ROWS))
    edges = times[0] + np.interp(np.linspace(0, before[-1], count + 1), before, elapsed).astype(np.int64)
    for period in np.linspace(0, count - 1, min(count, MAX_PERIODS)).round().astype(int):
        first, last = edges[period], edges[period + 1]
        within = pl.col("ts").cast(pl.Int64).is_between(first, last)
        parts = [part for part in pool.parts if first <= part.last_ts_ns and part.first_ts_ns <= last]
        rows = _joined([pool.scan(part).filter(within).collect() for part in parts])
        if rows.height:
            yield rows


def _excerpt(source: BookSource, book: pl.DataFrame) -> Excerpt:
    """These rows, probed at samples spread through them, from each symbol in turn."""
    within = []
    for index, part in enumerate(source.pool.parts):
        seq = book.filter(sql_features.on_day(part.symbol, part.date))["seq"]
        rows = np.arange(source.offsets[index], source.offsets[index + 1])
        within.append(rows[np.isin(source.seq[rows], seq.to_numpy()[:-1])])
    rows = np.concatenate(within)
    symbols = np.unique(source.symbol[rows])
    probes = []
    for k, share in enumerate(np.linspace(0.2, 0.9, PROBES) if len(rows) else []):
        own = rows[source.symbol[rows] == symbols[k * max(len(symbols) // PROBES, 1) % len(symbols)]]
        row = own[int(share * len(own))]
        symbol, date = source.symbols[source.symbol[row]], source.dates[source.day[row]]
        probes.append(Probe(int(source.ts[row]), (symbol, date, int(source.seq[row]))))
    return Excerpt(book, probes)
