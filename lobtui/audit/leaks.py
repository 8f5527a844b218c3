"""The leak check: change the future, and require that nothing computed for the past changes.

At a probe, every later price and size of every symbol is scaled up, and then down, with all rows kept. Then the later
rows are cut off, which finds leaks through times and counts. Only a probe can refuse a feature. A few are made on a
whole excerpt. Users' code gets many more, each on the rows around one of the suspects that `suspects.py` finds.
"""

import math
from contextlib import suppress
from typing import Literal

import numpy as np
import polars as pl

from lobtui.audit import label_leaks
from lobtui.audit.perturbations import scaled_futures, surroundings, without_ties
from lobtui.audit.suspects import Survey
from lobtui.data.store import Pool
from lobtui.dataset import label_query
from lobtui.dataset.sources.base import Source
from lobtui.dataset.sources.probes import LeakCheck, Probe
from lobtui.dataset.sql_features import KEY, on_day
from lobtui.errors import InputError, LeakError

_SUSPECTS, _LATER_SUSPECTS = 40, 16  # to probe in the first excerpt, and in each other
_SPARE_ROWS = 200_000  # that the suspects' surroundings may hold in all, beyond the excerpt's own size


def check(source: Source, readable: Pool) -> None:
    """Raises LeakError if any of the study's features reads the future, or its label reads past its `known_ts`."""
    if query := source.study.label.sql:
        label_leaks.check(source.query_check(readable, "label.sql", query, label_query.read))
    for leak_check in source.leak_checks(readable):
        for index, excerpt in enumerate(leak_check.excerpts):
            base = leak_check.compute(excerpt.rows)
            for probe in excerpt.probes:
                _probe(leak_check, excerpt.rows, base, probe)
            if leak_check.users_code:
                suspects = Survey(leak_check, excerpt.rows, base).suspects()
                _probe_suspects(leak_check, excerpt.rows, base, suspects[: _LATER_SUSPECTS if index else _SUSPECTS])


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
    row = result.filter(pl.col("seq") == seq).filter(on_day(symbol, date)).drop(KEY).head(1).fill_nan(None)
    return {column.name: value for column in row for value in column.drop_nulls()}


def _probe(leak_check: LeakCheck, rows: pl.DataFrame, base: pl.DataFrame, probe: Probe, scale: bool = True) -> None:
    """Raises LeakError. `base` is the result on the rows as they are."""
    key, compute, layout = leak_check.key, leak_check.compute, leak_check.layout
    future = rows.select(layout.after(probe)).to_series()
    past = rows.filter(~future)
    last = past.group_by("symbol", "date").agg(pl.col("seq").max().alias("last known seq"))

    def difference(before: pl.DataFrame, other_rows: pl.DataFrame) -> tuple[str, str] | None:
        try:
            return _difference(before, compute(other_rows), last, leak_check.join)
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
            found = found if difference(compute(shaken), shaken.filter(~future)) else None
        if found:
            refuse(*found, "later rows are cut off")


def _difference(
    base: pl.DataFrame, other: pl.DataFrame, last: pl.DataFrame, join: Literal["full", "inner"]
) -> tuple[str, str] | None:
    """The first column and row that differ, up to each day's `last known seq`."""
    left, right = (
        frame.join(last, ["symbol", "date"], maintain_order="left")
        .filter(pl.col("seq") <= pl.col("last known seq"))
        .drop("last known seq")
        for frame in (base, other)
    )
    if left.equals(right):
        return None
    both = left.join(right, KEY, how=join, coalesce=True, suffix=" after")
    for name in base.columns[len(KEY) :]:
        if both[name].equals(both[f"{name} after"]):
            continue
        a, b = (pl.col(column).fill_nan(None) for column in (name, f"{name} after"))
        tolerance = 1e-6 * a.filter(a.is_finite()).std().fill_null(0) + 1e-9 * a.abs().clip(0, 1e100) + 1e-12
        differing = both.filter(~(a.eq_missing(b) | ((a - b).abs() <= tolerance).fill_null(False)))
        if differing.height:
            symbol, date, seq = differing.select(KEY).sort("date", "seq").row(0)
            return f"the column {name!r}", f"{symbol} {date} seq {seq}"
    return None
