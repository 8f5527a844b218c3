"""Hold-out and walk-forward splits in time order, purged by the label's horizon."""

from bisect import bisect_left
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
    if split.train_days or split.rows:
        raise InputError("split.train_days and split.rows are for bars and series. On a book, set split.test_start.")
    rows = samples.with_window()
    rows = rows[~np.isin(rows, samples.offsets - 1)]  # nothing follows a day's last sample
    if len(rows) < 3:
        raise too_few(f"only {len(rows)} samples have a whole window")
    days, start = np.unique(samples.day[rows]), test_start(samples, split)
    midnights = [_at_venue(samples, datetime.fromisoformat(samples.dates[day])) for day in days]
    if start is None and len(days) > 1:
        start = midnights[min(max(len(days) - floor(split.test * len(days)), 2), len(days) - 1)]
    # Validation is whole days too, where two come before the test. One FI-2010 file holds seven, with no marks between.
    if start and start.time() == time() and len(days) > 2 and start > midnights[1] and not samples.recipe.normalised:
        place, marks, first = samples.day[rows], days, bisect_left(midnights, start)
    else:
        # One symbol's samples can be cut between tied times; several symbols share only the clock.
        place = rows if len(samples.symbols) == 1 else samples.ts[rows]
        marks, first = np.sort(place), min(max(len(rows) - floor(split.test * len(rows)), 2), len(rows) - 1)
        first = int(np.sum(samples.ts[rows] < round(start.timestamp() * 1e6) * 1000)) if start else first
    if not 2 <= first < len(marks):
        raise InputError(
            f"split.test_start leaves nothing to {'test' if first == len(marks) else 'train and validate'} on. "
            f"The data runs from {samples.dates[0]} to {samples.dates[-1]}."
        )
    folds = 1 if split.kind == "holdout" else min(split.folds, len(marks) - first)
    validation = max(floor(split.validation * first), 1)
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


def floor(value: float) -> int:
    return int(value + 1e-9)  # 0.3 × 10 is a hair under 3


def test_start(samples: Samples, split: Split) -> datetime | None:
    start = split.test_start
    if start is None and samples.recipe.normalised and samples.dates[0] < str(FI2010_DAYS[7]) <= samples.dates[-1]:
        start = datetime.combine(FI2010_DAYS[7], time())
    if isinstance(start, time):
        if len(samples.dates) > 1:
            raise InputError("split.test_start needs a date, since the data has several days.")
        start = datetime.combine(date.fromisoformat(samples.dates[0]), start)
    return start and _at_venue(samples, start)


def _at_venue(samples: Samples, moment: datetime) -> datetime:
    venue = ZoneInfo(samples.pool.parts[0].timezone)
    return moment.astimezone(venue) if moment.tzinfo else moment.replace(tzinfo=venue)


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
