"""Splits of bars and series. A period is a range of bars to predict, so its first decision is on the bar before it."""

from itertools import pairwise

import numpy as np

from lobtui.dataset import splits
from lobtui.dataset.samples import Samples, too_few
from lobtui.dataset.splits import Fold, floor
from lobtui.errors import InputError
from lobtui.study.schema import Split

Edges = tuple[int, int, int, int]  # the first bar of training, of validation and of testing, and the end


def periods(samples: Samples, split: Split) -> list[Fold]:
    """The folds before purging."""
    study = samples.recipe.study
    slots, firsts, place = np.unique(samples.seq, return_index=True, return_inverse=True)
    rows, folds = samples.with_window(), []
    last, at = place.max(), place[rows]
    for start, validation, test, end in _edges(samples, split, firsts):
        if not start + study.features.window < validation < test < end:
            raise too_few(
                f"of {last + 1:,} bars, the split has {validation - start:,} for training and {end - test:,} to test"
            )
        # The last decision of fixed rows must have its whole horizon within them.
        stop = end - (study.label.horizon if end <= last and _fixed_rows(samples, split) else 1)
        bounds = pairwise([start + study.features.window - 1, validation - 1, test - 1, stop])
        fold = Fold(*(rows[(at >= low) & (at < high)] for low, high in bounds))
        folds.append(fold.where(_eligible(samples, slots[test - 1])))
    return folds


def _fixed_rows(samples: Samples, split: Split) -> tuple[int, int, int] | None:
    starts = tuple(name.lower() for name in split.rows_for or [""])
    applies = all(part.origin.lower().startswith(starts) for part in samples.pool.parts)
    return split.rows if applies and not split.test_start else None


def _edges(samples: Samples, split: Split, firsts: np.ndarray) -> list[Edges]:
    """`firsts` has a sample for each time at which there is a bar."""
    count, days = len(firsts), np.maximum.accumulate(samples.day[firsts])
    if split.train_days:
        if split.train_days > days[-1]:
            raise too_few(f"split.train_days is {split.train_days:,}, and the data has {days[-1] + 1:,} days")
        validation, step = max(floor(split.validation * split.train_days), 1), split.test_days
        tests = range(split.train_days, days[-1] + 1, step) if split.kind != "holdout" else [split.train_days]
        start = [test - split.train_days if split.kind == "rolling" else 0 for test in tests]
        edges = [
            tuple(np.searchsorted(days, [s, t - validation, t, t + step])) for s, t in zip(start, tests, strict=True)
        ]
        if len(edges) > 1 and edges[-1][3] - edges[-1][2] <= samples.recipe.study.label.horizon:  # too short to score
            edges[-2:] = [(*edges[-2][:3], count)]
        return edges
    if rows := _fixed_rows(samples, split):
        if sum(rows) > count:
            raise InputError(f"split.rows asks for {sum(rows):,} rows, and the data has {count:,}.")
        train, first, count = np.cumsum(rows)
    else:
        train, first = floor((1 - split.test) * (1 - split.validation) * count), count - floor(split.test * count)
        if start_at := splits.test_start(samples, split):
            first = int(np.sum(samples.ts[firsts] <= round(start_at.timestamp() * 1e6) * 1000))
            train = floor((1 - split.validation) * first)
            if not 0 < first < count:
                raise InputError(
                    f"split.test_start must lie within the data, {samples.dates[0]} to {samples.dates[-1]}."
                )
    cuts = np.linspace(first, count, 2 if split.kind == "holdout" else split.folds + 1).astype(int)
    return [
        (low - first if split.kind == "rolling" else 0, low - first + train, low, high) for low, high in pairwise(cuts)
    ]


def universe(samples: Samples, fold: Fold, scored: np.ndarray) -> np.ndarray:
    """Every sample that could be picked from the first of these rows to the last, with or without a whole window."""
    within = (samples.seq >= samples.seq[scored].min()) & (samples.seq <= samples.seq[scored].max())
    return np.flatnonzero(within & _eligible(samples, samples.seq[fold.test].min()))


def _eligible(samples: Samples, last_training_seq: int) -> np.ndarray:
    """The samples of the index's members on the last training day. Without membership data, all."""
    if samples.bars is None or samples.history is None or samples.history.members is None:
        return np.ones(len(samples), bool)
    members = samples.symbol[(samples.seq == last_training_seq) & samples.bars["member"].to_numpy()]
    if not len(members):
        raise InputError("The membership data lists none of the symbols at the start of a test period. Set data.start.")
    return np.isin(samples.symbol, members)
