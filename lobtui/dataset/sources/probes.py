"""How a source describes its computations of features, so that the leak check can probe them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, Self

import duckdb
import polars as pl
from polars.selectors import Selector

from lobtui.data import sql
from lobtui.dataset import sql_features
from lobtui.dataset.sources.query_variants import variants, with_ties_broken

PROBES = 4
Compute = Callable[[pl.DataFrame], pl.DataFrame]  # from stored rows to the key and the features
Read = Callable[[duckdb.DuckDBPyConnection, str], pl.DataFrame]  # runs a query, and gives the key and its values


@dataclass(frozen=True)
class Probe:
    """A decision: everything after it is the future."""

    ts_ns: int
    row: tuple[str, str, int]  # its symbol, date and seq


@dataclass(frozen=True)
class Layout:
    """What the columns of a source's stored rows are."""

    known_at: str  # the time at which a row is known
    watched: tuple[str, ...]  # those that a rule is likely to test, with the price first
    scaled: tuple[Selector, Selector, Selector]
    ranked: bool = False  # whether features may rank symbols, which must then not all be scaled alike
    tied_rows: bool = False  # whether a symbol's later rows of the same time are the future too

    @property
    def time(self) -> pl.Expr:
        return pl.col(self.known_at).cast(pl.Int64)

    def after(self, probe: Probe) -> pl.Expr:
        """Which rows lie in the probe's future."""
        symbol, date, seq = probe.row
        later = self.time > probe.ts_ns
        return later | (sql_features.on_day(symbol, date) & (pl.col("seq") > seq)) if self.tied_rows else later


@dataclass(frozen=True, eq=False)
class Excerpt:
    """Some stored rows, each symbol's in order of time, and the decisions at which to probe them as a whole."""

    rows: pl.DataFrame
    probes: Sequence[Probe] = ()


@dataclass(frozen=True, eq=False)
class LeakCheck:
    key: str  # of the study
    compute: Compute
    layout: Layout
    excerpts: Sequence[Callable[[], Excerpt]]  # each is read when its turn comes
    searched: bool  # for leaks on rare rows. Users' code is, unless its form shows that it cannot look ahead
    join: Literal["full", "inner"] = "full"  # "inner" if a row that comes or goes is no difference
    variants: Sequence[Compute] = ()  # the same, each without one part that could look ahead
    code: str = ""  # the query, or the bundled groups' names. A plugin has none, since it may depend on anything

    @classmethod
    def of_query(
        cls,
        key: str,
        query: str,
        read: Read,
        connection: duckdb.DuckDBPyConnection,
        register: Callable[[duckdb.DuckDBPyConnection, pl.DataFrame], None],
        layout: Layout,
        excerpts: Sequence[Callable[[], Excerpt]],
        searched: bool,
    ) -> Self:
        """`register` puts some rows behind the query's views."""
        settled = cache(partial(with_ties_broken, connection))

        def evaluate(text: str, rows: pl.DataFrame) -> pl.DataFrame:
            register(connection, rows)
            with sql.reporting(text):
                return read(connection, settled(text))

        compute, *others = (partial(evaluate, text) for text in (query, *variants(connection, query)))
        return cls(key, compute, layout, excerpts, searched, variants=others, code=query)


def database() -> duckdb.DuckDBPyConnection:
    """One serves all the probes of a query, as opening it costs more than most of them."""
    connection = sql.blank(threads=1)
    sql.seal(connection)
    return connection
