"""The leak check: change the future, and require that no feature of the past changes.

At several samples, every later price and size of every symbol is scaled up, and then down, with all rows kept. Then
the later rows are cut off, which finds leaks through times and counts.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal

import numpy as np
import polars as pl
import polars.selectors as cs

from lobtui.data import sql
from lobtui.data.store import Part, Pool
from lobtui.dataset import extra
from lobtui.dataset.day import PREFIX, Recipe
from lobtui.dataset.extra import KEY
from lobtui.dataset.samples import Samples
from lobtui.errors import InputError, LeakError

GROUP_ROWS, SQL_ROWS = 60_000, 400_000  # the size of the excerpt that each is checked on
PROBES = 4
_TAIL_ROWS = 200
_PRICES, _BID_SIZES, _ASK_SIZES = (
    cs.matches("_px_|^(mid|spread|price)$"),
    cs.matches("^bid_sz_"),
    cs.matches("^ask_sz_"),
)
# Bids and asks scale differently, or a leak through their ratio would not show. Powers of two scale exactly.
_SCALES = {"raised": (2.0, 8.0, 0.25), "lowered": (0.5, 0.125, 4.0)}

Rows = Literal["full", "inner"]  # whether a row that comes or goes is a difference, or only those in both count
Compute = Callable[[pl.DataFrame], pl.DataFrame]  # from book rows to the key and the features


@dataclass(frozen=True)
class Probe:
    """A decision: everything after it is the future."""

    symbol: str
    date: str
    seq: int
    ts_ns: int
    tied_rows: bool

    @property
    def future(self) -> pl.Expr:
        later = pl.col("ts").cast(pl.Int64) > self.ts_ns
        own_day = extra.on_day(self.symbol, self.date)
        return later | (own_day & (pl.col("seq") > self.seq)) if self.tied_rows else later


def check(samples: Samples, pool: Pool) -> None:
    """Raises LeakError. `pool` is all that the study's SQL can read."""
    _check_groups(samples)
    queries = extra.queries(samples.recipe.study)
    if queries:
        book = _excerpt(pool)
        probes = _probes(samples, book)
        for key, query in queries.items():
            _probe_all(key, partial(_query, key, query), book, probes)


def _check_groups(samples: Samples) -> None:
    """Groups see one symbol's day at a time, so the day with the most samples stands for all."""
    index = int(np.argmax(np.diff(samples.offsets)))
    part, seq = samples.pool.parts[index], samples.seq[samples.offsets[index] : samples.offsets[index + 1]]
    length = max(GROUP_ROWS, seq[min(len(seq) - 1, 50)] - seq[0] + 1)
    book = samples.pool.scan(part).select(samples.recipe.columns()).slice(int(seq[0]), int(length)).collect()
    # A clock's last tick may need a later row to show that the day goes on, so a cut may take it away.
    _probe_all("features.groups", partial(_groups, samples.recipe, part), book, _probes(samples, book), rows="inner")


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


def _excerpt(books: Pool) -> pl.DataFrame:
    """All rows if they are few. Otherwise the start of two days, and the end of every day so that each has a future."""
    whole = sum(part.rows for part in books.parts) <= SQL_ROWS
    dates = sorted({part.date for part in books.parts})
    dense = [part for part in books.parts if part.date in (dates[0], dates[len(dates) // 2])]
    frames = []
    for part in books.parts:
        head = part.rows if whole else SQL_ROWS // len(dense) if part in dense else 0
        tail = max(head, part.rows - _TAIL_ROWS)
        frames += [books.scan(part).head(head).collect(), books.scan(part).slice(tail).collect()]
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
        probes.append(Probe(symbol, date, int(samples.seq[row]), int(samples.ts[row]), tied))
    return probes


def _probe_all(key: str, compute: Compute, book: pl.DataFrame, probes: list[Probe], rows: Rows = "full") -> None:
    base = compute(book)
    for probe in probes:
        known = book.filter(~probe.future).select(KEY)
        for verb, altered in _altered(book, probe.future):
            if found := _difference(base, compute(altered), known, rows):
                if _difference(base, compute(book), known, rows):
                    raise InputError(
                        f"{key}: {found[0]} changes each time that it is computed, so it cannot be checked."
                    )
                raise _leak(key, *found, f"later prices and sizes are {verb}")
        if found := _difference(base, compute(book.filter(~probe.future)), known, rows):
            # With fewer rows, sums round differently, which can flip a comparison of equal values such as the mid
            # with its own mean. Without exact ties, only a true leak still differs.
            shaken = _without_ties(book)
            if _difference(compute(shaken), compute(shaken.filter(~probe.future)), known, rows):
                raise _leak(key, *found, "later rows are cut off")


def _altered(book: pl.DataFrame, future: pl.Expr) -> Iterator[tuple[str, pl.DataFrame]]:
    later = book.select(future).to_series()
    for verb, (price, bid_size, ask_size) in _SCALES.items():
        scales = ((_PRICES, price), (_BID_SIZES | cs.by_name("size"), bid_size), (_ASK_SIZES, ask_size))
        yield verb, book.with_columns(columns * (later * (scale - 1) + 1) for columns, scale in scales)


def _without_ties(book: pl.DataFrame) -> pl.DataFrame:
    noise = 1 + 1e-5 * np.random.default_rng(0).standard_normal((3, book.height))
    scaled = (_PRICES, _BID_SIZES | cs.by_name("size"), _ASK_SIZES)
    return book.with_columns(columns * pl.Series(row) for columns, row in zip(scaled, noise, strict=True))


def _difference(base: pl.DataFrame, other: pl.DataFrame, known: pl.DataFrame, rows: Rows) -> tuple[str, str] | None:
    """The first column and row that differ among the known rows."""
    last = known.group_by("symbol", "date").agg(pl.col("seq").max().alias("last known seq"))
    left, right = (
        frame.join(last, ["symbol", "date"]).filter(pl.col("seq") <= pl.col("last known seq")).drop(cs.last())
        for frame in (base, other)
    )
    both = left.join(right, KEY, how=rows, coalesce=True, suffix=" after")
    for name in base.columns[len(KEY) :]:
        a, b = (pl.col(column).fill_nan(None) for column in (name, f"{name} after"))
        tolerance = 1e-6 * a.filter(a.is_finite()).std().fill_null(0) + 1e-9 * a.abs().clip(0, 1e100) + 1e-12
        differing = both.filter(~(a.eq_missing(b) | ((a - b).abs() <= tolerance).fill_null(False)))
        if differing.height:
            symbol, date, seq = differing.select(KEY).sort("date", "seq").row(0)
            return f"the column {name!r}", f"{symbol} {date} seq {seq}"
    return None


def _leak(key: str, column: str, row: str, change: str) -> LeakError:
    return LeakError(f"Look-ahead in {key}: {column} changes when {change}, first at {row}. Nothing was trained.")
