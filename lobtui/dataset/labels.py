"""What each sample's future held. A label never reaches past the end of its unbroken stretch."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np
import polars as pl

from lobtui.data.columns import FI2010_HORIZONS
from lobtui.data.store import Part
from lobtui.dataset import ahead
from lobtui.dataset.ahead import Ahead, Norms
from lobtui.dataset.clocks import TRADABLE
from lobtui.dataset.features import BPS
from lobtui.dataset.samples import Samples
from lobtui.dataset.splits import Fold
from lobtui.errors import InputError
from lobtui.study.schema import Label

THREE, TWO = ("loss", "const", "gain"), ("loss", "gain")
_ROUNDING_BPS = 1e-7  # far below any tick, and far above the error of a double


@dataclass(frozen=True, eq=False)
class Outcomes:
    """Before any threshold: the moves in basis points, and when each became known."""

    classes: tuple[str, ...]  # empty for returns
    moves: np.ndarray | Ahead  # samples × horizons; for `values`, in the label's units
    known_row: np.ndarray  # the first sample by which the move is known; -1 where there is none
    known_ns: np.ndarray
    margin: np.ndarray | None  # a move within this is `const`; None where training rows must decide
    horizons_ms: dict[str, list[float]]  # for returns, by symbol
    remarks: list[str] = field(default_factory=list)
    norms: Norms = field(default_factory=dict)  # for `values`

    @property
    def labelled(self) -> np.ndarray:
        return self.known_row >= 0

    def fit_margin(self, train: np.ndarray) -> float:
        return float(np.quantile(np.abs(self.moves[train, -1]), 1 / 3)) if self.margin is None else 0.0

    def targets(self, fitted_margin: float) -> np.ndarray | Ahead:
        """Class numbers, -1 where there is no label; or the returns, NaN where there are none."""
        if not self.classes:
            return self.moves
        move = self.moves[:, -1]
        # Moves are float32, so one that equals its margin can come out a few parts in ten million above it.
        margin = (fitted_margin if self.margin is None else self.margin) * (1 + 1e-5) + _ROUNDING_BPS
        labels = (move > margin) * (len(self.classes) - 1) + (np.abs(move) <= margin) * (len(self.classes) - 2)
        return np.where(self.labelled, labels, -1).astype(np.int8)


# Each takes a stretch's mids, and gives the later price, the price it is compared with, and the row that settles it.
Comparison = tuple[np.ndarray, np.ndarray, np.ndarray]


def _ahead(mid: np.ndarray, horizon: int) -> Comparison:
    end = np.arange(len(mid)) + horizon
    return mid[np.minimum(end, len(mid) - 1)], mid, end


def _next_change(mid: np.ndarray, horizon: int) -> Comparison:
    changes = np.append(np.flatnonzero(np.diff(mid)) + 1, len(mid))
    end = changes[
        np.minimum(np.searchsorted(changes, np.arange(len(mid)), side="right") + horizon - 1, len(changes) - 1)
    ]
    later = mid[np.minimum(end, len(mid) - 1)]
    return later, mid, np.where(later == mid, len(mid), end)


def past_mean(mid: np.ndarray, rows: int) -> np.ndarray:
    """The mean of the last mids, this one included."""
    return (pl.Series(mid - mid[0]).rolling_mean(rows, min_samples=1) + mid[0]).to_numpy()


def _smoothed(mid: np.ndarray, horizon: int) -> Comparison:
    return _ahead(past_mean(mid, horizon), horizon)[0], mid, np.arange(len(mid)) + horizon


def _smoothed_past(mid: np.ndarray, horizon: int) -> Comparison:
    return _ahead(past_mean(mid, horizon), horizon)


_IN_SAMPLES: dict[str, Callable[[np.ndarray, int], Comparison]] = {
    "move": _ahead,
    "spread": _ahead,
    "median": _ahead,
    "direction": _next_change,
    "smoothed": _smoothed,
    "smoothed_past": _smoothed_past,
}


def outcomes(samples: Samples, label: Label, first_period: Fold, latency_ms: float) -> Outcomes:
    if samples.recipe.normalised or label.kind == "given":
        return _given(samples, label)
    if label.kind == "values":
        return _values(samples, label, first_period)
    if samples.bars is not None:
        if label.horizon_ms or label.kind == "returns":
            raise InputError("On bars a horizon counts bars. Set label.horizon, and for forecasts label.kind=values.")
        samples.require_positive(f"A `{label.kind}` label")
    horizons_ms = _horizons_ms(samples, label, first_period.train)
    moves = np.full((len(samples), label.horizons if label.kind == "returns" else 1), np.nan, np.float32)
    known_row, known_ns = np.full(len(samples), -1), np.zeros(len(samples), np.int64)
    mids = lru_cache(maxsize=1)(lambda part: _mids(samples, part))
    for part, rows in samples.stretches():
        mid, ts = samples.mid[rows], samples.ts[rows]
        if horizons_ms:
            book_ts, book_mid = mids(part)
            delays = [latency_ms if label.kind == "returns" else 0, *horizons_ms[part.symbol]]
            base, *later = (book_mid[np.searchsorted(book_ts, ts + round(ms * 1e6), "right") - 1] for ms in delays)
            moves[rows] = (np.column_stack(later) / (base if label.kind == "returns" else mid)[:, None] - 1) * BPS
            known_ns[rows] = ts + round(max(delays) * 1e6)
            end = np.searchsorted(ts, known_ns[rows])
        else:
            future, base, end = _IN_SAMPLES[label.kind](mid, label.horizon)
            moves[rows, 0] = (future - base) / mid * BPS
            known_ns[rows] = ts[np.minimum(end, len(ts) - 1)]
        known_row[rows] = np.where(end < len(ts), end + rows.start, -1)
    moves[known_row < 0] = np.nan
    if label.kind == "median":
        # A margin below zero puts the median itself with the gains.
        margin = np.broadcast_to(np.float32(-2 * _ROUNDING_BPS), len(samples))
        moves = _over_median(samples, moves[:, 0])
        return Outcomes(TWO, moves, np.where(np.isnan(moves[:, 0]), -1, known_row), known_ns, margin, {})
    spreads = {"spread": 1.0, "smoothed": label.threshold_spreads, "smoothed_past": label.threshold_spreads}
    multiple = spreads.get(label.kind, 0.0)
    within = None if multiple is None else (multiple * samples.spread / samples.mid * BPS).astype(np.float32)
    classes = {"returns": (), "direction": TWO}.get(label.kind, THREE)
    return Outcomes(classes, moves, known_row, known_ns, within, horizons_ms)


def _over_median(samples: Samples, moves: np.ndarray) -> np.ndarray:
    if samples.bars is None or len(samples.symbols) < 2:
        raise InputError("A `median` label compares symbols, so it needs the bars of several.")
    move = pl.col("move")
    rows = samples.bars.select("seq", "member", move=pl.Series(moves, nan_to_null=True))
    median = pl.when(move.filter("member").count() > 1).then(move.filter("member").median())
    return rows.select(move - median.over("seq")).to_numpy().astype(np.float32)


def _values(samples: Samples, label: Label, first_period: Fold) -> Outcomes:
    stops = np.append(samples.starts[1:], len(samples))
    known_row = np.arange(len(samples)) + label.horizon
    known_row[known_row >= np.repeat(stops, stops - samples.starts)] = -1
    norms = ahead.norms(samples, samples.ts[first_period.validation].min(initial=samples.ts.max()))
    moves = Ahead(ahead.level(samples, norms), known_row >= 0, label.horizon)
    return Outcomes((), moves, known_row, samples.ts[known_row], np.zeros(1), {}, norms=norms)


def _mids(samples: Samples, part: Part) -> tuple[np.ndarray, np.ndarray]:
    book = samples.pool.scan(part).filter(TRADABLE).select(pl.col("ts").cast(pl.Int64), "mid").collect()
    return book["ts"].to_numpy(), book["mid"].to_numpy()


def _horizons_ms(samples: Samples, label: Label, training_period: np.ndarray) -> dict[str, list[float]]:
    steps = np.arange(1, label.horizons + 1) / label.horizons if label.kind == "returns" else np.ones(1)
    if label.horizon_ms:
        return {symbol: (steps * label.horizon_ms).tolist() for symbol in samples.symbols}
    if label.kind != "returns":
        return {}
    totals = {symbol: np.zeros(2) for symbol in samples.symbols}  # milliseconds, and mid changes in them
    for part, positions in samples.by_part(training_period):
        first, last = samples.ts[training_period[positions][[0, -1]]]
        ts, mid = _mids(samples, part)
        totals[part.symbol] += (last - first) / 1e6, np.count_nonzero(np.diff(mid[(ts >= first) & (ts <= last)]))
    pooled = np.sum(list(totals.values()), axis=0)
    if not pooled[1]:
        raise InputError("The mid never changes in the training rows, so set label.horizon_ms.")
    own = {symbol: total if total[1] else pooled for symbol, total in totals.items()}
    return {symbol: (steps * 2 * ms / changes).tolist() for symbol, (ms, changes) in own.items()}


def _fi2010_move(mid: np.ndarray, label: Label) -> np.ndarray:
    """The move that a label would describe if it ended on its own row. Each row of FI-2010 stands for ten events."""
    rows = label.horizon // 10
    return past_mean(mid, rows) - mid[np.maximum(np.arange(len(mid)) - rows, 0)]


def known_part(samples: Samples, label: Label) -> np.ndarray:
    """The guess at a `smoothed_past` or `given` label that needs no learning, since it is already in the past."""
    mids = (samples.mid[rows] for _, rows in samples.stretches())
    if samples.recipe.normalised:
        return np.concatenate([_fi2010_move(mid, label).round(9) for mid in mids])
    return np.concatenate([((mid / past_mean(mid, label.horizon) - 1) * BPS).round(6) for mid in mids])


def _given(samples: Samples, label: Label) -> Outcomes:
    """FI-2010's own labels.

    In some copies a row's label describes the move that ends on that row, which the window has already seen. `given`
    keeps them as they are, and the verdict must beat that guess. `smoothed` moves them to the row where they start.
    """
    if not samples.recipe.normalised:
        raise InputError("label.kind: only FI-2010 comes with `given` labels.")
    if label.kind not in ("given", "smoothed") or label.horizon not in FI2010_HORIZONS:
        raise InputError(
            "FI-2010 holds no real prices, only its own labels. Set label.kind to smoothed or given, and label.horizon "
            "to 10, 20, 30, 50 or 100."
        )
    column, span = f"label_{label.horizon}", label.horizon // 10
    signs, known_row = np.empty(len(samples), np.float32), np.arange(len(samples)) + label.horizon
    for part, rows in samples.stretches():
        signs[rows] = samples.pool.read(part, [column])[column].to_numpy()[samples.seq[rows]]
        known_row[rows] = np.where(known_row[rows] < rows.stop, known_row[rows], -1)
    past = np.sign(known_part(samples, label))
    looks_back, remarks = signs[span:] @ past[span:] > signs[:-span] @ past[span:], []
    if looks_back and label.kind == "smoothed":
        signs = np.roll(signs, -span)
        remarks = [
            "These FI-2010 labels describe a move that has already happened, so each was moved to where it starts."
        ]
    moves = np.where(known_row >= 0, signs, np.nan)[:, None]
    return Outcomes(THREE, moves, known_row, samples.ts[known_row], np.zeros(len(samples), np.float32), {}, remarks)
