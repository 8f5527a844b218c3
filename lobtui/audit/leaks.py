"""The leak check: change the future, and require that nothing computed for the past changes.

At a probe, every later price and size of every symbol is scaled up, and then down, with all rows kept. Then the later
rows are cut off, which finds leaks through times and counts. Only a probe can refuse a feature. A few are made on a
whole excerpt. Users' code gets many more, each on the rows around one of the suspects that `suspects.py` finds,
unless it is a query that `trailing_queries.py` knows cannot look ahead.
"""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Literal

import numpy as np
import polars as pl

from lobtui.audit import label_leaks
from lobtui.audit.passed import Passed
from lobtui.audit.perturbations import scaled_futures, surroundings, without_ties
from lobtui.audit.suspects import Survey
from lobtui.data.store import Pool
from lobtui.dataset import label_query
from lobtui.dataset.sources.base import Source
from lobtui.dataset.sources.probes import Compute, Excerpt, LeakCheck, Probe
from lobtui.dataset.sql_features import KEY
from lobtui.errors import InputError, LeakError

_SUSPECTS, _LATER_SUSPECTS = 40, 16  # to probe in the first excerpt, and in each other
_SPARE_ROWS = 200_000  # that the suspects' surroundings may hold in all, beyond the excerpt's own size
_STEPS = 10  # of progress, for each excerpt


def check(source: Source, readable: Pool, progress: Callable[[int, int], None] = lambda done, total: None) -> None:
    """Raises LeakError if any of the study's features reads the future, or its label reads past its `known_ts`.

    `progress` is told how many steps are done, before each computation. What it raises ends the check.
    """
    checks = [(each, _check_excerpt) for each in source.leak_checks(readable)]
    if query := source.study.label.sql:
        of_label = source.query_check(readable, "label.sql", query, label_query.read)
        checks.insert(0, (of_label, label_leaks.check_excerpt))
    passed = Passed(source, readable)
    checks = [(each, check_excerpt) for each, check_excerpt in checks if each not in passed]
    done, total = 0, _STEPS * sum(len(each.excerpts) for each, _ in checks)

    def reporting(compute: Compute) -> Compute:
        def reported(rows: pl.DataFrame) -> pl.DataFrame:
            progress(done, total)
            return compute(rows)

        return reported

    for each, check_excerpt in checks:
        watched = replace(each, compute=reporting(each.compute), variants=list(map(reporting, each.variants)))
        for index, read in enumerate(each.excerpts):
            start, excerpt = done, read()
            for share in check_excerpt(watched, excerpt, not index) if excerpt.rows.height else ():
                done = start + int(share * _STEPS)
            done = start + _STEPS
        passed.add(each)


def _check_excerpt(leak_check: LeakCheck, excerpt: Excerpt, is_first: bool) -> Iterator[float]:
    """Yields about what share of the work is done."""
    base = leak_check.compute(excerpt.rows)
    for number, probe in enumerate(excerpt.probes):
        yield number / len(excerpt.probes) * (0.5 if leak_check.searched else 1)
        _probe(leak_check, excerpt.rows, base, probe)
    if leak_check.searched:
        yield 0.5 if excerpt.probes else 0.1
        suspects = Survey(leak_check, excerpt.rows, base).suspects()
        yield 0.8
        _probe_suspects(leak_check, excerpt.rows, base, suspects[: _SUSPECTS if is_first else _LATER_SUSPECTS])


def _probe_suspects(leak_check: LeakCheck, rows: pl.DataFrame, base: pl.DataFrame, suspects: list[Probe]) -> None:
    """A sound feature is sound on any rows, so those near a suspect will do, if they are enough to give it a value.

    A rule with a long memory may fire only with all its past, so some suspects whose value differs get that too.
    """
    budget, unlike = rows.height + _SPARE_ROWS, []
    for probe in suspects:
        wanted = _values(base, probe)
        for near in surroundings(leak_check.layout, rows, probe):
            budget -= near.height
            with suppress(InputError):
                result = leak_check.compute(near)
                found = _values(result, probe)
                if found.keys() >= wanted.keys():
                    break
        else:
            near, result, found = rows, base, wanted
        _probe(leak_check, near, result, probe)
        if found.keys() != wanted.keys() or not all(math.isclose(found[k], wanted[k], rel_tol=1e-4) for k in found):
            unlike.append(probe)
        if budget < 0:
            break
    for probe in unlike[: np.clip(_SPARE_ROWS // rows.height, 2, 8)]:
        _probe(leak_check, rows, base, probe, scale=False)


def _values(result: pl.DataFrame, probe: Probe) -> dict[str, float]:
    """Those that the probe's row has."""
    symbol, date, seq = probe.row
    for row in result[np.flatnonzero(result["seq"].to_numpy() == seq)].iter_rows():
        if (row[0], str(row[1])) == (symbol, date):
            named = list(zip(result.columns, row, strict=True))[len(KEY) :]
            return {name: value for name, value in named if value is not None and not math.isnan(value)}
    return {}


def _probe(leak_check: LeakCheck, rows: pl.DataFrame, base: pl.DataFrame, probe: Probe, scale: bool = True) -> None:
    """Raises LeakError. `base` is the result on the rows as they are."""
    key, compute, layout = leak_check.key, leak_check.compute, leak_check.layout
    future = rows.select(layout.after(probe)).to_series()
    past = rows.filter(~future)
    last = past.group_by("symbol", "date").agg(pl.col("seq").max().alias("last seq"))

    def known(result: pl.DataFrame) -> pl.DataFrame:
        on_past_days = result.lazy().join(last.lazy(), ["symbol", "date"], maintain_order="left")
        return on_past_days.filter(pl.col("seq") <= pl.col("last seq")).drop("last seq").collect(engine="in-memory")

    base = known(base)

    def difference(before: pl.DataFrame, other_rows: pl.DataFrame) -> tuple[str, str] | None:
        try:
            return _difference(before, known(compute(other_rows)), leak_check.join)
        except InputError:  # a sound query may fail on made-up rows, as on the root of a high less a higher low
            return None

    def refuse(column: str, row: str, change: str) -> None:
        if difference(base, rows):
            raise InputError(f"{key}: {column} changes each time that it is computed, so it cannot be checked.")
        raise LeakError(f"Look-ahead in {key}: {column} changes when {change}, first at {row}. Nothing was trained.")

    for verb, altered in scaled_futures(layout, rows, future) if scale else ():
        if found := difference(base, altered):
            refuse(*found, f"later prices and sizes are {verb}")
    if found := difference(base, past):
        # With fewer rows, sums round differently, which can flip a comparison of equal values such as the mid with
        # its own mean. Without exact ties, only a true leak still differs.
        shaken = without_ties(layout, rows)
        with suppress(InputError):
            found = found if difference(known(compute(shaken)), shaken.filter(~future)) else None
        if found:
            refuse(*found, "later rows are cut off")


def _difference(left: pl.DataFrame, right: pl.DataFrame, join: Literal["full", "inner"]) -> tuple[str, str] | None:
    """The first column and row that differ."""
    if left.equals(right):
        return None
    both = left.join(right, KEY, how=join, coalesce=True, suffix=" after")
    for name in left.columns[len(KEY) :]:
        if both[name].equals(both[f"{name} after"]):
            continue
        a, b = (pl.col(column).fill_nan(None) for column in (name, f"{name} after"))
        tolerance = 1e-6 * a.filter(a.is_finite()).std().fill_null(0) + 1e-9 * a.abs().clip(0, 1e100) + 1e-12
        differing = both.filter(~(a.eq_missing(b) | ((a - b).abs() <= tolerance).fill_null(False)))
        if differing.height:
            symbol, date, seq = differing.select(KEY).sort("date", "seq").row(0)
            return f"the column {name!r}", f"{symbol} {date} seq {seq}"
    return None
