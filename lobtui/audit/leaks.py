"""The leak check: the study's features and SQL are probed on excerpts of its data."""

from functools import partial

import numpy as np
import polars as pl
import polars.selectors as cs

from lobtui.audit import bar_leaks
from lobtui.audit.probing import PROBES, Probe, Source, probe_all
from lobtui.data import sql
from lobtui.data.store import Part, Pool
from lobtui.dataset import extra, selection
from lobtui.dataset.bars.recipe import BarRecipe
from lobtui.dataset.day import PREFIX, Recipe
from lobtui.dataset.samples import Samples
from lobtui.study.groups import BOOK_GROUPS

GROUP_ROWS, SQL_ROWS = 60_000, 400_000  # the size of the excerpt that each is checked on
_TAIL_ROWS = 200
_SCALED = (
    cs.matches("_px_|^(mid|spread|price)$"),
    cs.matches("^(bid_sz_|size$)"),
    cs.matches("^ask_sz_"),
)


def check(samples: Samples, pool: Pool) -> None:
    """Raises LeakError. `pool` is all that the run reads."""
    recipe = samples.recipe
    if isinstance(recipe, BarRecipe):
        bar_leaks.check(recipe, pool)
        return
    _check_groups(samples, recipe)
    if queries := extra.queries(recipe.study, "book"):
        book = _excerpt(selection.readable(pool, recipe.study.data, bars=False))
        probes = _probes(samples, book)
        for key, query in queries.items():
            probe_all(key, partial(_query, key, query), Source(book, "ts", _SCALED), probes)


def _check_groups(samples: Samples, recipe: Recipe) -> None:
    """Groups see one symbol's day at a time, so the day with the most samples stands for all."""
    index = int(np.argmax(np.diff(samples.offsets)))
    part, seq = samples.pool.parts[index], samples.seq[samples.offsets[index] : samples.offsets[index + 1]]
    plugged = any(group not in BOOK_GROUPS for group in recipe.groups)
    # The whole day is needed only for a column that has no value in the start of it.
    for length in (max(GROUP_ROWS, seq[min(len(seq) - 1, 50)] - seq[0] + 1), part.rows):
        book = samples.pool.scan(part).select(recipe.columns()).slice(int(seq[0]), int(length)).collect()
        # A clock's last tick may need a later row to show that the day goes on, so a cut may take it away.
        source, compute = Source(book, "ts", _SCALED), partial(_groups, recipe, part)
        if not probe_all("features.groups", compute, source, _probes(samples, book), "inner", plugged) or not plugged:
            return


def _groups(recipe: Recipe, part: Part, book: pl.DataFrame) -> pl.DataFrame:
    rows = recipe.compute(book, part).unique("seq", keep="first", maintain_order=True)
    features = cs.starts_with(PREFIX).cast(pl.Float64).name.map(lambda name: name.removeprefix(PREFIX))
    return rows.select(pl.lit(part.symbol).alias("symbol"), pl.lit(book["date"][0]).alias("date"), "seq", features)


def _query(key: str, query: str, book: pl.DataFrame) -> pl.DataFrame:
    with sql.blank(threads=1) as connection, sql.reporting(query):
        connection.register("stored_book", book.to_arrow())
        sql.create_book_views(connection)
        sql.seal(connection)
        return extra.typed(extra.execute(connection, key, query).read_all())


def _excerpt(pool: Pool) -> pl.DataFrame:
    """All rows if they are few. Otherwise the start of two days, and the end of every day so that each has a future."""
    whole = sum(part.rows for part in pool.parts) <= SQL_ROWS
    dates = sorted({part.date for part in pool.parts})
    dense = [part for part in pool.parts if part.date in (dates[0], dates[len(dates) // 2])]
    frames = []
    for part in pool.parts:
        head = part.rows if whole else SQL_ROWS // len(dense) if part in dense else 0
        tail = max(head, part.rows - _TAIL_ROWS)
        frames += [pool.scan(part).head(head).collect(), pool.scan(part).slice(tail).collect()]
    return pl.concat(frames, how="diagonal", rechunk=True).drop(cs.starts_with("label_"))  # FI-2010's are the future


def _probes(samples: Samples, book: pl.DataFrame) -> list[Probe]:
    """Samples spread through the excerpt, from each symbol in turn."""
    within = []
    for index, part in enumerate(samples.pool.parts):
        seq = book.filter(extra.on_day(part.symbol, part.date))["seq"]
        rows = np.arange(samples.offsets[index], samples.offsets[index + 1])
        within.append(rows[np.isin(samples.seq[rows], seq.to_numpy()[:-1])])
    rows = np.concatenate(within)
    symbols = np.unique(samples.symbol[rows])
    probes, tied = [], samples.recipe.tied_rows
    for k, share in enumerate(np.linspace(0.2, 0.9, PROBES) if len(rows) else []):
        own = rows[samples.symbol[rows] == symbols[k * max(len(symbols) // PROBES, 1) % len(symbols)]]
        row = own[int(share * len(own))]
        symbol, date = samples.symbols[samples.symbol[row]], samples.dates[samples.day[row]]
        probes.append(Probe(int(samples.ts[row]), (symbol, date, int(samples.seq[row])) if tied else None))
    return probes
