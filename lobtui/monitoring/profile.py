"""A small summary of a run's samples, which the run stores so that paper trading has something to compare with."""

from dataclasses import dataclass

import numpy as np
from pydantic import TypeAdapter

from lobtui import files, spill
from lobtui.dataset import scaling
from lobtui.dataset.sources.base import Source
from lobtui.dataset.targets.predictions import Predictions
from lobtui.errors import InputError
from lobtui.metrics.grouping import groups
from lobtui.metrics.thinning import thinned, thinned_places
from lobtui.monitoring.drift import Ranges
from lobtui.sessions.folders import Run

_WINDOWS = 20  # that a symbol's samples should make
_SHORTEST, _LONGEST = 50, 1000  # samples in a window
_MOST_WINDOWS, _READ_ROWS = 200, 250  # and the rows of each that are read, which keeps it quick


@dataclass(frozen=True)
class Profile:
    """What one model met and said."""

    window: int  # samples
    ranges: Ranges  # of each feature, and last the score
    horizon: int  # samples
    last_ns: int  # of the run's samples
    direction_accuracy: float | None  # on the graded rows, as `direction_calls` measures it


@dataclass(frozen=True)
class _Stored:
    window: int
    horizon: int
    last_ns: int
    features: Ranges
    scores: dict[str, Ranges]  # by model
    direction_accuracies: dict[str, float | None]


def save_profile(run: Run, source: Source, fitted: list[np.ndarray], scored: Predictions, horizon: int) -> None:
    """Summarise the features of the `fitted` and the scored samples, and each model's scores."""
    used = spill.full(len(source), False, bool)
    for own in (*fitted, scored.rows):
        for piece in spill.pieces(len(own)):
            used[own[piece]] = True
    rows = spill.joined(piece.start + np.flatnonzero(used[piece]) for piece in spill.pieces(len(used)))
    window = int(np.clip(len(rows) / len(source.symbols) / _WINDOWS, _SHORTEST, _LONGEST))
    features = [scaling.take(source.x, rows[own]) for own in _windows(groups(spill.take(source.symbol, rows)), window)]
    stored = _Stored(window, horizon, int(source.ts.max()), Ranges.of(source.names, features), {}, {})
    by_symbol, mids = groups(spill.take(source.symbol, scored.rows)), spill.take(source.mid, scored.rows)
    windows = _windows(by_symbol, window)
    for name, model in scored.models.items():
        scores = model.signal
        stored.scores[name] = Ranges.of(["score"], [scores[own, None] for own in windows])
        stored.direction_accuracies[name] = _direction_accuracy(scores, mids, by_symbol, horizon)
    files.write_text(run.profile, TypeAdapter(_Stored).dump_json(stored).decode())


def load_profile(run: Run, model: str) -> Profile | None:
    """Runs of 0.2.0 have none."""
    if not run.profile.exists():
        return None
    try:
        stored = TypeAdapter(_Stored).validate_json(files.read_text(run.profile))
        ranges = stored.features.joined(stored.scores[model])
        return Profile(stored.window, ranges, stored.horizon, stored.last_ns, stored.direction_accuracies[model])
    except (KeyError, ValueError):
        raise InputError(f"{run.profile} is damaged: it does not hold a summary of the run's samples.") from None


def direction_calls(scores: np.ndarray, mids: np.ndarray, median: float, horizon: int) -> np.ndarray:
    """For each sample whose horizon has passed: the side of the median that its score was on, and of the mid's move."""
    moves = np.sign(mids[horizon:] - mids[:-horizon])
    return np.nan_to_num([np.sign(scores[: len(moves)] - median), moves])


def _direction_accuracy(
    scores: np.ndarray, mids: np.ndarray, by_symbol: list[np.ndarray], horizon: int
) -> float | None:
    median = float(np.median(spill.joined(spill.each(np.nan_to_num, scores)), overwrite_input=True))
    agreement = moved = 0.0
    for places in by_symbol:
        for piece in spill.pieces(len(places)):
            own = places[piece.start : piece.stop + horizon]
            calls, moves = direction_calls(scores[own], mids[own], median, horizon)
            agreement, moved = agreement + float(calls @ moves), moved + float(moves @ moves)
    return 0.5 + agreement / moved / 2 if moved else None


def _windows(by_symbol: list[np.ndarray], length: int) -> list[np.ndarray]:
    """The places of some windows of one symbol's consecutive samples, from all through the period."""
    counts = np.array([max(len(own) // length, 1) for own in by_symbol])
    firsts, found = counts.cumsum() - counts, []
    for number in thinned_places(counts.sum(), _MOST_WINDOWS):
        symbol = np.searchsorted(firsts, number, side="right") - 1
        own, (size, longer) = number - firsts[symbol], divmod(len(by_symbol[symbol]), counts[symbol])
        start = own * size + min(own, longer)  # the first windows take the remainder, a sample each
        found.append(thinned(by_symbol[symbol][start : start + size + (own < longer)], _READ_ROWS))
    return found
