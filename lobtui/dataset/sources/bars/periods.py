"""Splits of bars and series. A period is a range of bars to predict, so its first decision is on the bar before it."""

from __future__ import annotations

from itertools import pairwise
from typing import TYPE_CHECKING

import numpy as np

from lobtui.dataset.sources.base import Fold, epoch_ns, share_of, too_few
from lobtui.errors import InputError
from lobtui.study.data import Split

if TYPE_CHECKING:
    from lobtui.dataset.sources.bars.source import BarSource

Edges = tuple[int, int, int, int]  # the first bar of training, of validation and of testing, and the end


def periods(source: BarSource) -> list[Fold]:
    """The folds before purging."""
    study, split = source.study, source.study.split
    slots, firsts, place = np.unique(source.seq, return_index=True, return_inverse=True)
    rows, folds = source.with_window(), []
    last, at = place.max(), place[rows]
    for start, validation, test, end in _edges(source, split, firsts):
        if not start + study.features.window < validation < test < end + source.test_is_hidden:
            raise too_few(
                f"of {last + 1:,} bars, the split has {validation - start:,} for training and {end - test:,} to test"
            )
        # The last decision of fixed rows must have its whole horizon within them.
        stop = end - (study.label.horizon if end <= last and _fixed_rows(source, split) else 1)
        bounds = pairwise([start + study.features.window - 1, validation - 1, test - 1, stop])
        fold = Fold(*(rows[(at >= low) & (at < high)] for low, high in bounds))
        folds.append(fold.where(source.eligible(slots[test - 1])))
    return folds


def _fixed_rows(source: BarSource, split: Split) -> tuple[int, int, int] | None:
    starts = tuple(name.lower() for name in split.rows_for or [""])
    applies = all(part.origin.lower().startswith(starts) for part in source.pool.parts)
    return split.rows if applies and not (split.test_start or source.seal) else None


def _edges(source: BarSource, split: Split, firsts: np.ndarray) -> list[Edges]:
    """`firsts` has a sample for each time at which there is a bar."""
    count, days = len(firsts), np.maximum.accumulate(source.day[firsts])
    unsealed = source.count_unsealed(firsts) if source.seal else None
    single = split.kind == "holdout" or source.test_is_hidden
    if split.train_days:
        first_day = days[unsealed - 1] + 1 if unsealed else split.train_days
        if not unsealed and first_day > days[-1]:
            raise too_few(f"split.train_days is {split.train_days:,}, and the data has {days[-1] + 1:,} days")
        train_days, step = min(split.train_days, first_day), split.test_days
        validation = max(share_of(train_days, split.validation), 1)
        tests = [first_day] if single else range(first_day, max(days[-1], first_day) + 1, step)
        start = [(test if split.kind == "rolling" else first_day) - train_days for test in tests]
        edges = [
            tuple(np.searchsorted(days, [s, t - validation, t, t + step])) for s, t in zip(start, tests, strict=True)
        ]
        if len(edges) > 1 and edges[-1][3] - edges[-1][2] <= source.study.label.horizon:  # too short to score
            edges[-2:] = [(*edges[-2][:3], count)]
        return edges
    if rows := _fixed_rows(source, split):
        if sum(rows) > count:
            raise InputError(f"split.rows asks for {sum(rows):,} rows, and the data has {count:,}.")
        train, first, count = np.cumsum(rows)
    else:
        train, first = share_of(count, (1 - split.test) * (1 - split.validation)), count - share_of(count, split.test)
        if unsealed:
            train, first = share_of(unsealed, 1 - split.validation), unsealed
        elif start_at := source.test_start():
            first = int(np.sum(source.ts[firsts] <= epoch_ns(start_at)))
            train = share_of(first, 1 - split.validation)
            if not 0 < first < count:
                raise InputError(f"split.test_start must lie within the data, {source.dates[0]} to {source.dates[-1]}.")
    cuts = np.linspace(first, count, 2 if single else split.folds + 1).astype(int)
    return [
        (low - first if split.kind == "rolling" else 0, low - first + train, low, high) for low, high in pairwise(cuts)
    ]
