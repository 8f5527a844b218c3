"""Hold-out and walk-forward splits in time order, purged by the label's horizon."""

from dataclasses import dataclass
from datetime import date, datetime, time
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np

from lobtui.data.columns import FI2010_DAYS
from lobtui.dataset.samples import Samples, too_few
from lobtui.dataset.selection import match_symbols
from lobtui.errors import InputError
from lobtui.study.schema import Split

MIN_DAYS = 3  # one each to train, validate and test


@dataclass(frozen=True, eq=False)
class Fold:
    """Sorted sample numbers."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def where(self, keep: np.ndarray) -> "Fold":
        return Fold(*(rows[keep[rows]] for rows in (self.train, self.validation, self.test)))


def held_out(samples: Samples, split: Split) -> list[str]:
    names = [name for name in split.held_out if name != "last"]
    symbols = match_symbols(names, samples.symbols, "split.held_out")
    if "last" in split.held_out and len(samples.symbols) > 1:
        symbols.append(samples.symbols[-1])
    if set(symbols) >= set(samples.symbols):
        raise InputError("split.held_out leaves no symbol to train on.")
    return symbols


def periods(samples: Samples, split: Split) -> list[Fold]:
    """The folds before purging. Every symbol is cut at the same dates, or at the same instants."""
    rows = samples.with_window()
    rows = rows[~np.isin(rows, samples.offsets - 1)]  # nothing follows a day's last sample
    start = _test_start(samples, split)
    by_day = len(np.unique(samples.day[rows])) >= MIN_DAYS and (start is None or start.time() == time())
    by_day &= not samples.recipe.normalised  # one of its files holds seven days, with no marks between them
    if by_day:
        place = samples.day[rows]
        marks = np.unique(place)
        before = len(marks) if start is None else np.searchsorted(np.array(samples.dates)[marks], str(start.date()))
    else:
        # One symbol's samples can be cut between tied times; several symbols share only the clock.
        place = rows if len(samples.symbols) == 1 else samples.ts[rows]
        marks = np.sort(place)
        before = len(marks) if start is None else np.sum(samples.ts[rows] < round(start.timestamp() * 1e6) * 1000)
    if start is not None and not 2 <= before < len(marks):
        raise InputError(
            f"split.test_start leaves nothing to {'test' if before == len(marks) else 'train and validate'} on. "
            f"The data runs from {samples.dates[0]} to {samples.dates[-1]}."
        )
    if len(marks) < MIN_DAYS:
        raise too_few(f"only {len(rows)} samples have a whole window")
    first = int(before) if start else min(max(len(marks) - _floor(split.test * len(marks)), 2), len(marks) - 1)
    folds = 1 if split.kind == "holdout" else split.folds
    if folds > len(marks) - first:
        raise InputError(f"split.folds is {folds}, but the test period has only {len(marks) - first} days or samples.")
    validation = max(_floor(split.validation * first), 1)
    cuts = np.linspace(first, len(marks), folds + 1).astype(int)
    marks = np.append(marks, marks[-1] + 1)

    def between(low: int, high: int) -> np.ndarray:
        return rows[(place >= marks[low]) & (place < marks[high])]

    return [
        Fold(
            between(low - first if split.kind == "rolling" else 0, low - validation),
            between(low - validation, low),
            between(low, high),
        )
        for low, high in pairwise(cuts)
    ]


def _floor(value: float) -> int:
    return int(value + 1e-9)  # 0.3 × 10 is a hair under 3


def _test_start(samples: Samples, split: Split) -> datetime | None:
    start = split.test_start
    if start is None and samples.recipe.normalised and samples.dates[0] < str(FI2010_DAYS[7]) <= samples.dates[-1]:
        start = datetime.combine(FI2010_DAYS[7], time())
    if isinstance(start, time):
        if len(samples.dates) > 1:
            raise InputError("split.test_start needs a date, since the data has several days.")
        start = datetime.combine(date.fromisoformat(samples.dates[0]), start)
    if start is None:
        return None
    venue = ZoneInfo(samples.books.parts[0].timezone)
    return start.astimezone(venue) if start.tzinfo else start.replace(tzinfo=venue)


def purge(samples: Samples, fold: Fold, known_ns: np.ndarray, known_row: np.ndarray, unseen: list[str]) -> Fold:
    """Keep training and validation rows whose label is known when the next period starts. -1 means no label."""
    seen = ~np.isin(samples.symbol, [samples.symbols.index(symbol) for symbol in unseen])

    def settled(rows: np.ndarray, later: np.ndarray) -> np.ndarray:
        rows = rows[(known_row[rows] >= 0) & seen[rows]]
        if not len(later):
            return rows
        in_time = known_ns[rows] <= samples.ts[later].min()
        return rows[in_time & (known_row[rows] <= later[0])] if len(samples.symbols) == 1 else rows[in_time]

    purged = Fold(settled(fold.train, fold.validation), settled(fold.validation, fold.test), fold.test)
    counts = [len(purged.train), len(purged.validation), int(np.sum(known_row[fold.test] >= 0))]
    if min(counts) < 2:
        raise too_few("the split leaves {:,} to train, {:,} to validate and {:,} to test".format(*counts))
    return purged
