"""How a model's signal decays: against moves that start later, and against moves over other horizons.

Every move lies within its sample's unbroken stretch, and ends by the last scored sample there.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Literal, NamedTuple, TypeGuard

import numpy as np

from lobtui import spill
from lobtui.backtest.quotes import snapshot_rows
from lobtui.dataset.features import BPS
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.sources.base import Source
from lobtui.dataset.sources.book.source import BookSource
from lobtui.dataset.targets.predictions import Predictions
from lobtui.metrics.scores import direction_auc
from lobtui.metrics.thinning import thinned, thinned_places
from lobtui.results.understanding import Decay, DecayPoint, ModelDecay

DELAYS_MS, HORIZONS_MS = (0, 1, 10, 100, 1000, 10_000), (10, 100, 1000, 10_000, 60_000, 300_000)
DELAYS, HORIZONS = (0, 1, 2, 5, 10, 20), (1, 2, 5, 10, 20, 50, 100)  # in samples
MAX_ROWS, MAX_BOOKS = 50_000, 40  # a book is one symbol's day, which must be read again
_STRONGEST = 0.1


class Moves(NamedTuple):
    """For some of the scored rows, the change in the mid at each setting. NaN where it would reach too far."""

    unit: Literal["ms", "samples", "bars"]
    places: np.ndarray  # among the scored rows
    by_delay: dict[int, np.ndarray]
    by_horizon: dict[int, np.ndarray]


def decay(dataset: Dataset, scored: Predictions) -> Decay:
    source, models = dataset.source, dataset.study.kept_models
    moves = _in_time(dataset, source, scored.rows) if _shows_events(source) else _in_samples(dataset, scored.rows)
    rows = scored.rows[moves.places]
    mid = None if source.untradable or source.mid[rows].min() <= 0 else source.mid[rows]

    def curves(score: np.ndarray) -> ModelDecay:
        by_delay, by_horizon = (list(_points(score, own, mid)) for own in (moves.by_delay, moves.by_horizon))
        return ModelDecay(by_delay=by_delay, by_horizon=by_horizon)

    return Decay(
        unit=moves.unit,
        spread_bps=None if mid is None else float(np.mean(source.traded_spread[rows] / mid) * BPS),
        models={
            name: curves(model.target.signal(model.outputs[moves.places]))
            for name, model in scored.models.items()
            if not (name in models and models[name].is_reference)
        },
    )


def _points(score: np.ndarray, moves: dict[int, np.ndarray], mid: np.ndarray | None) -> Iterator[DecayPoint]:
    """A setting that most rows have no room for is left out."""
    for at, move in moves.items():
        known = np.isfinite(move)
        if known.mean() < 0.5:
            continue
        own, bps, strongest_bps = score[known], None, None
        if mid is not None:
            gains = np.sign(own) * move[known] / mid[known] * BPS
            strongest = np.abs(own) >= np.quantile(np.abs(own), 1 - _STRONGEST)
            bps, strongest_bps = gains.mean(), gains[strongest].mean()
        yield DecayPoint(at=at, direction_auc=direction_auc(move[known], own), bps=bps, strongest_bps=strongest_bps)


def _shows_events(source: Source) -> TypeGuard[BookSource]:
    """Whether the mid is known between samples, at every instant."""
    real_book = isinstance(source, BookSource) and not source.untradable
    return real_book and snapshot_rows(source.pool.scan(source.pool.parts[0])) is None


def _last_scored(source: Source, scored: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """For each of the rows, the last scored sample of its stretch."""
    stops = np.append(source.starts[1:], len(source))
    return scored[np.searchsorted(scored, stops) - 1][np.searchsorted(source.starts, rows, side="right") - 1]


def mid_moves(source: Source, scored: np.ndarray, rows: np.ndarray, delay: int, horizon: int) -> np.ndarray:
    """The change in the mid after some of the scored rows, with the delay and the horizon in samples."""
    start, end = (source.mid.take(rows + ahead, mode="clip") for ahead in (delay, delay + horizon))
    return np.where(rows + delay + horizon <= _last_scored(source, scored, rows), end - start, np.nan)


def _in_samples(dataset: Dataset, scored: np.ndarray) -> Moves:
    source, places = dataset.source, thinned_places(len(scored), MAX_ROWS)
    move, own_horizon = partial(mid_moves, source, scored, scored[places]), round(dataset.horizon_samples)
    return Moves(
        "bars" if source.resolution.interval else "samples",
        places,
        by_delay={delay: move(delay, own_horizon) for delay in DELAYS},
        by_horizon={horizon: move(0, horizon) for horizon in sorted({*HORIZONS, own_horizon})},
    )


@dataclass(frozen=True, eq=False)
class _Book:
    """One symbol's day, with some of its scored samples."""

    source: Source
    ts: np.ndarray  # of every row
    mid: np.ndarray
    rows: np.ndarray
    last: np.ndarray  # the sample that each one's moves must end by

    def _mid_at(self, ts: np.ndarray) -> np.ndarray:
        return self.mid[np.searchsorted(self.ts, ts, side="right") - 1]

    def over_time(self, delay_ms: float, horizon_ms: float) -> np.ndarray:
        start_ns = self.source.ts[self.rows] + round(delay_ms * 1e6)
        end_ns = start_ns + round(horizon_ms * 1e6)
        return np.where(end_ns <= self.source.ts[self.last], self._mid_at(end_ns) - self._mid_at(start_ns), np.nan)

    def over_samples(self, delay_ms: float, horizon: int) -> np.ndarray:
        """The horizon counts the samples that follow the delay."""
        source, first = self.source, self.rows[0]
        start_ns = source.ts[self.rows] + round(delay_ms * 1e6)
        end = first + np.searchsorted(source.ts[first : self.last[-1] + 1], start_ns, side="right") - 1 + horizon
        return np.where(end <= self.last, source.mid.take(end, mode="clip") - self._mid_at(start_ns), np.nan)


def _in_time(dataset: Dataset, source: BookSource, scored: np.ndarray) -> Moves:
    parts, own_horizon = list(source.by_part(scored)), round(dataset.horizon_samples)
    chosen = [parts[index][1] for index in thinned_places(len(parts), MAX_BOOKS)]
    places = thinned(spill.joined(np.arange(own.start, own.stop) for own in chosen), MAX_ROWS)
    by_delay, by_horizon = ({ms: np.empty(len(places)) for ms in each} for each in (DELAYS_MS, HORIZONS_MS))
    for part, own in source.by_part(scored[places]):
        rows, label_ms = scored[places[own]], dataset.labels.horizons_ms.get(part.symbol)
        reach_ms = max(DELAYS_MS) + max(*HORIZONS_MS, *(label_ms or ()))
        mids = source.mids(part, source.ts[rows[-1]] + round(reach_ms * 1e6))
        book = _Book(source, *mids, rows, _last_scored(source, scored, rows))
        for ms, moves in by_delay.items():
            moves[own] = book.over_time(ms, label_ms[-1]) if label_ms else book.over_samples(ms, own_horizon)
        for ms, moves in by_horizon.items():
            moves[own] = book.over_time(0, ms)
    return Moves("ms", places, by_delay, by_horizon)
