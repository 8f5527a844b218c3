"""The leak check of `label.sql`: change what comes after a label's `known_ts`, and require that the label stays.

Training rows are purged by `known_ts`, so one that is too early would let training see into the next period.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
import polars as pl

from lobtui.audit.perturbations import scaled_futures, surroundings, without_ties
from lobtui.dataset.sources.probes import Excerpt, LeakCheck, Probe
from lobtui.dataset.sql_features import KEY, on_day
from lobtui.errors import InputError, LeakError

_SUSPECTS, _LATER_SUSPECTS = 16, 4  # to probe in the first excerpt, and in each other
_SPARE_ROWS = 200_000  # that the suspects' surroundings may hold in all, beyond the excerpt's own size


def check_excerpt(leak_check: LeakCheck, excerpt: Excerpt, is_first: bool) -> Iterator[float]:
    """Raises LeakError, and yields about what share of the work is done.

    A label is probed on the rows around it if they give it the same value, and else on all.
    """
    rows, layout = excerpt.rows, leak_check.layout
    base = _labelled(leak_check.compute(rows))
    timed = base.join(rows.select(*KEY, row_ns=layout.time), KEY, maintain_order="left")
    if is_first and timed.height:  # some rules look ahead only when they have many days to look at
        _probe(leak_check, rows, base, int(np.median(timed["known_ns"].to_numpy())))
    budget, count = rows.height + _SPARE_ROWS, _SUSPECTS if is_first else _LATER_SUSPECTS
    for number, (symbol, date, seq, label, known_ns, _) in enumerate(_suspects(timed, count)):
        yield (1 + number / count) / 2
        same = on_day(symbol, str(date)) & (pl.col("seq") == seq) & pl.col("label").is_close(label, rel_tol=1e-4)
        for near in surroundings(layout, rows, Probe(known_ns, (symbol, str(date), seq))):
            budget -= near.height
            with suppress(InputError):
                if (result := _labelled(leak_check.compute(near))).filter(same).height:
                    break
        else:
            near, result = rows, base
        _probe(leak_check, near, result, known_ns)
        if budget < 0 and number >= 2:
            break


def _labelled(result: pl.DataFrame) -> pl.DataFrame:
    """The rows that can be checked. Faulty ones are refused when the labels are made."""
    return result.filter(pl.col("label").is_finite(), pl.col("known_ns").is_not_null()).unique(
        KEY, keep="none", maintain_order=True
    )


def _suspects(labels: pl.DataFrame, count: int) -> Iterator[tuple[Any, ...]]:
    """A rule may understate only some outcomes. So take each sign's soonest and latest labels, then some at random."""
    span, shuffled = pl.col("known_ns") - pl.col("row_ns"), labels.sample(fraction=1, shuffle=True, seed=0)
    turn = pl.min_horizontal(
        pl.int_range(pl.len()), span.rank("ordinal") * 2, span.rank("ordinal", descending=True) * 2
    )
    return shuffled.sort(turn.over(pl.col("label").sign()), maintain_order=True).head(count).iter_rows()


def _probe(leak_check: LeakCheck, rows: pl.DataFrame, base: pl.DataFrame, known_ns: int) -> None:
    """Raises LeakError if any label that is known by this time depends on what comes after it."""
    layout = leak_check.layout
    future = rows.select(layout.time > known_ns).to_series()

    def changed(before: pl.DataFrame, other_rows: pl.DataFrame, may_go: bool) -> str:
        try:
            after = _labelled(leak_check.compute(other_rows))
        except InputError:  # a sound query may fail on made-up rows
            return ""
        return _first_change(before.filter(pl.col("known_ns") <= known_ns), after, may_go)

    def refuse(row: str, change: str) -> None:
        if changed(base, rows, may_go=False):
            raise InputError("label.sql: the label changes each time that it is computed, so it cannot be checked.")
        raise LeakError(
            f"Look-ahead in label.sql: the label of {row} changes when {change} after its known_ts. Give the time of "
            "the last row that it reads. Nothing was trained."
        )

    for verb, altered in scaled_futures(layout, rows, future):
        if found := changed(base, altered, may_go=False):
            refuse(found, f"prices and sizes are {verb}")
    # A sound query may give no label where the data ends, so one that a cut takes away proves nothing. Thinning the
    # later rows shows what such a label read.
    thinned = future & pl.Series(np.random.default_rng(0).random(rows.height) < 0.5)
    for verb, gone in (("cut off", future), ("thinned", thinned)):
        if found := changed(base, rows.filter(~gone), may_go=True):
            shaken = without_ties(layout, rows)  # sums of fewer rows round differently, which can flip a tie
            with suppress(InputError):
                found = changed(_labelled(leak_check.compute(shaken)), shaken.filter(~gone), may_go=True) and found
            if found:
                refuse(found, f"the rows are {verb}")


def _first_change(before: pl.DataFrame, after: pl.DataFrame, may_go: bool) -> str:
    both = before.join(after.select(*KEY, after="label"), KEY, how="inner" if may_go else "left")
    tolerance = 1e-6 * pl.col("label").std().fill_null(0) + 1e-9 * pl.col("label").abs() + 1e-12
    differing = both.filter(((pl.col("label") - pl.col("after")).abs() > tolerance).fill_null(True))
    return "{} {} seq {}".format(*differing.select(KEY).sort("date", "seq").row(0)) if differing.height else ""
