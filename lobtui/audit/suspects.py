"""Where to probe a user's feature, which may look ahead on only a few rows.

Nothing here proves a leak. Each search ranks rows, and the leak check probes the best of each in turn.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import zip_longest

import numpy as np
import polars as pl

from lobtui.dataset.sources.probes import Compute, LeakCheck, Probe
from lobtui.dataset.sql_features import KEY
from lobtui.errors import InputError

_PHASES = 6
_EACH = 8  # rows that one search may name
Ranking = list[int]  # of the table's rows, the likeliest first


class Survey:
    """A computation's result on an excerpt, beside the rows that it was made from."""

    def __init__(self, check: LeakCheck, rows: pl.DataFrame, result: pl.DataFrame) -> None:
        self._check, self._rows, self._names = check, rows, result.columns[len(KEY) :]
        layout = check.layout
        watched = [name for name in layout.watched if name in rows.columns]
        nulls = pl.sum_horizontal((layout.scaled[0] | layout.scaled[1] | layout.scaled[2]).is_null())
        self._symbols = pl.Enum(rows["symbol"].unique().sort())  # which groups and sorts faster than text
        table = rows.select(*KEY, *watched, time=layout.time, nulls=nulls).cast({"symbol": self._symbols})
        given = pl.col("symbol").is_in(result["symbol"].unique().cast(self._symbols, strict=False).implode())
        self._ranges = {name: range(own.min(), own.max() + 1) for name in KEY for own in [_integers(table[name])]}
        table = table.with_columns(phase=_phases(table, given, layout.ranked))
        self._phase = table["phase"]
        following = pl.col("phase").shift(-1, fill_value=-1)
        # After a gap in a symbol's rows, its next row may go out together with a recent one, which proves nothing.
        clash = pl.any_horizontal(pl.col("phase").shift(back) == following for back in range(_PHASES - 1))
        table = table.with_columns(next_phase=pl.when(clash).then(-1).otherwise(following).over("symbol"))
        if check.join == "inner":
            given = pl.lit(pl.Series(np.isin(self._numbered(table), self._numbered(result))))
        self._table = table.filter(given).sort("symbol", "time", "seq")
        self._numbers = self._numbered(self._table)
        self._inputs = [self._table[name].cast(pl.Float64).to_numpy() for name in watched]
        self._first = self._table["symbol"].is_first_distinct().to_numpy()
        self._values = self._aligned(result)

    def suspects(self) -> list[Probe]:
        if self._table.is_empty():
            return []
        searches = (self._where_variants_differ(), self._where_next_row_matters(), self._odd_values(), self._odd_data())
        ranked = self._table.select("time", *KEY)[_in_turn(map(_in_turn, searches))]
        ranked = ranked.unique(["time", "symbol"] if not self._check.layout.tied_rows else KEY, maintain_order=True)
        return [Probe(ts_ns, (symbol, str(date), seq)) for ts_ns, symbol, date, seq in ranked.iter_rows()]

    def _numbered(self, rows: pl.DataFrame) -> np.ndarray:
        """Each row's key as one number, or -1 where it is outside the excerpt's. These are quicker to match."""
        keys = rows.select(KEY).cast({"symbol": self._symbols}, strict=False)
        numbers, inside = np.zeros(rows.height, np.int64), np.ones(rows.height, bool)
        for name, span in self._ranges.items():
            own = _integers(keys[name], missing=span.stop)
            numbers = numbers * len(span) + (own - span.start)
            inside &= (span.start <= own) & (own < span.stop)
        return np.where(inside, numbers, -1)

    def _aligned(self, result: pl.DataFrame) -> np.ndarray:
        """Columns × the table's rows, with NaN for no value. The first column is 1 where the result has the row."""
        values = np.full((1 + len(self._names), self._table.height), np.nan)
        if result.height:
            numbers = self._numbered(result)
            order = np.argsort(numbers, kind="stable")
            places = order[np.searchsorted(numbers[order], self._numbers).clip(max=len(order) - 1)]
            found = numbers[places] == self._numbers
            for row, column in zip(values, [np.ones(result.height), *result.drop(KEY).to_numpy().T], strict=True):
                np.copyto(row, own := column[places], where=found & np.isfinite(own))
        return values

    def _changes(self, compute: Compute, rows: pl.DataFrame) -> np.ndarray | None:
        """How far each value moves, or nothing if the computation fails. To come or go is to move by infinity."""
        with suppress(InputError):
            result = compute(rows) if rows.height else None
            if result is not None and result.width == len(KEY) + len(self._names):
                values = self._aligned(result)
                moved = np.nan_to_num(np.abs(values - self._values)).astype(np.float32)
                return np.where(np.isnan(values) == np.isnan(self._values), moved, np.inf)
        return None

    def _where_variants_differ(self) -> Iterator[Ranking]:
        for variant in self._check.variants:
            if (changes := self._changes(variant, self._rows)) is not None:
                yield from (_spread(column > 0) for column in changes)

    def _where_next_row_matters(self) -> Iterator[Ranking]:
        """Take out every sixth time, from each of the six starts.

        A value that reads only the past moves least when the row taken out is its next, since the nearest earlier one
        is then furthest away. So suspect those that move more then than they typically do.
        """
        own, following = self._table["phase"].to_numpy(), self._table["next_phase"].to_numpy()
        before_gap, total = np.zeros_like(self._values), np.zeros_like(self._values)
        for phase in range(_PHASES):
            changes = self._changes(self._check.compute, self._rows.filter(self._phase != phase))
            if changes is not None:
                before_gap += np.where((own != phase) & (following == phase), changes, 0)
                total += np.where((own != phase) & (following != phase), changes, 0)
        for values, moved, otherwise in zip(self._values, before_gap, total / (_PHASES - 2), strict=True):
            present = values[~np.isnan(values)]
            scale = (np.abs(present - np.median(present)).mean() if len(present) else 0) or 1
            ratio = np.minimum(moved / scale, 1e3) / (np.minimum(otherwise / scale, 1e3) + 1e-3)
            yield _largest(np.where(ratio > 1, ratio, np.nan))

    def _odd_values(self) -> Iterator[Ranking]:
        """A rule often writes a constant, the value before, an outlier or nothing."""
        for values in self._values:
            distinct, counts = np.unique(values[~np.isnan(values)], return_counts=True)
            if len(distinct):
                yield _rare(values == distinct[counts.argmax()])
                yield _rare(self._steps(values) == 0)
                yield _rare(np.isnan(values))
            if len(distinct) > 1:
                yield _largest(values)
                yield _largest(-values)

    def _odd_data(self) -> Iterator[Ranking]:
        """A rule often fires on a large move, or just before or after it, or on a row that looks faulty."""
        price = self._inputs[0]
        moves = np.abs(self._steps(price)) / np.where(price == 0, np.nan, np.abs(price))
        yield _largest(moves)
        yield _largest(np.roll(moves, -1))
        yield _largest(np.minimum(moves, np.roll(moves, -1)))
        yield _largest(np.roll(moves, 1))
        yield _rare(moves == 0)
        yield _spread(self._steps(self._table["nulls"].to_numpy()) > 0)
        yield _largest(np.roll(self._steps(self._table["time"].to_numpy()), -1))
        yield _spread(np.ones(len(price), bool))
        for values in self._inputs:
            yield from (_largest(values)[:2], _largest(-values)[:2])

    def _steps(self, values: np.ndarray) -> np.ndarray:
        """The change since the symbol's row before."""
        return np.where(self._first, np.nan, np.diff(values.astype(float), prepend=np.nan))


def _integers(column: pl.Series, missing: int = 0) -> np.ndarray:
    return column.to_physical().cast(pl.Int64).fill_null(missing).to_numpy()


def _phases(table: pl.DataFrame, given: pl.Expr, ranked: bool) -> pl.Expr:
    """Which rows are taken out together. Symbols that may be ranked lose the same times, so that ranks stay."""
    if not ranked:
        return pl.int_range(pl.len()).over("symbol") % _PHASES
    times = table.filter(given)["time"].unique().sort()
    return pl.lit(times.search_sorted(table["time"])).cast(pl.Int64) % _PHASES


def _largest(scores: np.ndarray) -> Ranking:
    rows = np.flatnonzero(~np.isnan(scores))
    if len(rows) > _EACH:
        rows = rows[scores[rows] >= np.partition(scores[rows], -_EACH)[-_EACH]]
    return list(rows[np.argsort(-scores[rows], kind="stable")[:_EACH]])


def _spread(chosen: np.ndarray) -> Ranking:
    """Some of the chosen rows, at random, since every nth could fall in step with a rule."""
    rows = np.flatnonzero(chosen)
    return list(np.random.default_rng(0).choice(rows, min(_EACH, len(rows)), replace=False))


def _rare(holds: np.ndarray) -> Ranking:
    return _spread(holds if holds.mean() < 0.5 else ~holds)


def _in_turn(rankings: Iterable[Ranking]) -> Ranking:
    """The first of each, then the second of each, and so on."""
    return list(dict.fromkeys(int(row) for rows in zip_longest(*rankings) for row in rows if row is not None))
