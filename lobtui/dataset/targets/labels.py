"""What each sample's future held. A label never reaches past the end of its unbroken stretch."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from lobtui import spill
from lobtui.dataset.features import BPS
from lobtui.dataset.sources.bars.source import BarSource
from lobtui.dataset.sources.base import Fold, Source
from lobtui.dataset.sources.book.source import BookSource
from lobtui.dataset.targets import forecast_targets
from lobtui.dataset.targets.forecast_targets import Changes, Norms
from lobtui.errors import InputError

ROUNDING_BPS = 1e-7  # far below any tick, and far above the error of a double
_NO_MARGIN = np.zeros(1, np.float32)
# Takes a stretch's mids, and gives the later price, the price that it is compared with, and the row that settles it.
# That row is past the last if more are needed, and -1 if there is no label. It reads no more than a horizon back.
Comparison = Callable[[np.ndarray, int], tuple[np.ndarray, np.ndarray, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Labels:
    """Before any threshold: the moves in basis points, and when each became known."""

    moves: np.ndarray | Changes  # samples × horizons; for `values`, in the label's units
    known_row: np.ndarray  # the first sample by which the move is known; -1 where there is none
    known_ns: np.ndarray
    margin: np.ndarray | None  # a move within this is `const`; None where training rows must decide
    horizons_ms: dict[str, list[float]] = field(default_factory=dict)  # of a label in time, by symbol
    remarks: list[str] = field(default_factory=list)
    norms: Norms = field(default_factory=dict)  # for `values`
    signs: np.ndarray | None = None  # of the classes, where they are not those of the moves

    @classmethod
    def unfilled(cls, samples: int) -> "Labels":
        """With no label yet, for `enter` to fill."""
        return replace(_blank(samples, horizons=1), signs=spill.full(samples, 0, np.int8))

    def enter(
        self, source: Source, part: slice, rows: np.ndarray, moves: np.ndarray, known_ns: np.ndarray, signs: np.ndarray
    ) -> None:
        """Label some of one part's samples. What is known only after its last sample counts as known at that one."""
        assert isinstance(self.moves, np.ndarray) and self.signs is not None
        part = slice(part.start, source.run_end(part.start))
        known_row = np.maximum(part.start + np.searchsorted(source.ts[part], known_ns), rows + 1)
        self.known_row[rows], self.known_ns[rows] = np.minimum(known_row, part.stop - 1), known_ns
        self.moves[rows, 0], self.signs[rows] = moves, signs

    @property
    def labelled(self) -> np.ndarray:
        return spill.rowwise(lambda known: known >= 0, self.known_row)

    def labelled_rows(self) -> np.ndarray:
        known = self.known_row
        return spill.joined(own.start + np.flatnonzero(known[own] >= 0) for own in spill.pieces(len(known)))

    def fit_margin(self, train: np.ndarray) -> float:
        """The margin that makes a third of the training rows `const`, unless the label has its own."""
        if self.margin is not None:
            return 0.0
        sizes = spill.rowwise(lambda own: np.abs(self.moves[own, -1]), train)
        return float(np.quantile(sizes, 1 / 3, overwrite_input=True))


def move(source: Source, first_period: Fold) -> Labels:
    if horizon_ms := source.study.label.horizon_ms:
        return _in_time(require_book(source), {symbol: [horizon_ms] for symbol in source.symbols}, delay_ms=None)
    return _in_samples(source, _ahead)


def beyond_spread(source: Source, first_period: Fold) -> Labels:
    return replace(move(source, first_period), margin=_spreads_bps(source, 1.0))


def next_changes(source: Source, first_period: Fold) -> Labels:
    def after_changes(mid: np.ndarray, horizon: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        changes = np.append(np.flatnonzero(np.diff(mid)) + 1, len(mid))
        passed = np.searchsorted(changes, np.arange(len(mid)), side="right")
        end = changes[np.minimum(passed + horizon - 1, len(changes) - 1)]
        later = mid[np.minimum(end, len(mid) - 1)]
        return later, mid, np.where((later == mid) & (end < len(mid)), -1, end)

    return _in_samples(source, after_changes)


def smoothed(source: Source, first_period: Fold) -> Labels:
    def against_mid(mid: np.ndarray, horizon: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        later, _, end = _ahead(past_mean(mid, horizon), horizon)
        return later, mid, end

    return replace(_in_samples(source, against_mid), margin=_spreads_bps(source, source.study.label.threshold_spreads))


def smoothed_past(source: Source, first_period: Fold) -> Labels:
    labels = _in_samples(source, lambda mid, horizon: _ahead(past_mean(mid, horizon), horizon))
    return replace(labels, margin=_spreads_bps(source, source.study.label.threshold_spreads))


def known_part(source: Source) -> np.ndarray:
    """The guess at a `smoothed_past` label that needs no learning, since it is already in the past."""
    mids, horizon = (source.mid[rows] for _, rows in source.stretches()), source.study.label.horizon
    return spill.joined(((mid / past_mean(mid, horizon) - 1) * BPS).round(6) for mid in mids)


def over_median(source: Source, first_period: Fold) -> Labels:
    """Each move, less the median move of the index's members at that time."""
    if not isinstance(source, BarSource) or len(source.symbols) < 2:
        raise InputError("A `median` label compares symbols, so it needs the bars of several.")
    labels, own = move(source, first_period), pl.col("move")
    rows = source.bars.select("seq", "member", move=pl.Series(labels.moves[:, 0], nan_to_null=True))
    median = pl.when(own.filter("member").count() > 1).then(own.filter("member").median())
    moves = rows.select(own - median.over("seq")).to_numpy().astype(np.float32)
    margin = np.full(1, -2 * ROUNDING_BPS, np.float32)  # below zero, which puts the median itself with the gains
    return Labels(moves, np.where(np.isnan(moves[:, 0]), -1, labels.known_row), labels.known_ns, margin)


def returns(source: Source, first_period: Fold) -> Labels:
    """Returns at evenly spaced horizons, from the mid one latency after the decision."""
    book, label = require_book(source), source.study.label
    steps = np.arange(1, label.horizons + 1) / label.horizons
    if label.horizon_ms:
        horizons_ms = dict.fromkeys(source.symbols, (steps * label.horizon_ms).tolist())
    else:
        paces = _time_and_mid_changes(book, first_period.train)
        horizons_ms = {symbol: (steps * 2 * ms / changes).tolist() for symbol, (ms, changes) in paces.items()}
    return _in_time(book, horizons_ms, source.study.backtest.latency_ms)


def values(source: Source, first_period: Fold) -> Labels:
    horizon, stops = source.study.label.horizon, np.append(source.starts[1:], len(source))
    known_row = np.arange(len(source)) + horizon
    known_row[known_row >= np.repeat(stops, stops - source.starts)] = -1
    norms = forecast_targets.norms(source, source.ts[first_period.validation].min(initial=source.ts.max()))
    moves = Changes(forecast_targets.level(source, norms), known_row >= 0, horizon)
    return Labels(moves, known_row, source.ts[known_row], _NO_MARGIN, norms=norms)


def past_mean(mid: np.ndarray, rows: int) -> np.ndarray:
    """The mean of the last mids, this one included."""
    return (pl.Series(mid - mid[0]).rolling_mean(rows, min_samples=1) + mid[0]).to_numpy()


def _ahead(mid: np.ndarray, horizon: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    end = np.arange(len(mid)) + horizon
    return mid[np.minimum(end, len(mid) - 1)], mid, end


def _in_samples(source: Source, compare: Comparison) -> Labels:
    """Moves over a horizon that counts samples."""
    source.require_positive(f"A `{source.study.label.kind}` label")
    labels, horizon = _blank(len(source), horizons=1), source.study.label.horizon
    for stretch, rows in pieces_of_stretches(source):
        start, reach = max(rows.start - horizon, stretch.start), horizon
        own = slice(rows.start - start, rows.stop - start)
        while True:  # a horizon that counts changes of the mid may reach any distance
            seen = slice(start, min(rows.stop + reach, stretch.stop))
            mid, ts = source.mid[seen], source.ts[seen]
            later, base, end = (column[own] for column in compare(mid, horizon))
            if seen.stop == stretch.stop or end.max() < len(mid):
                break
            reach *= 16
        end = np.where(end < 0, len(mid), end)
        moves = ((later - base) / mid[own] * BPS)[:, None]
        known_ns = np.where(end < len(mid), ts[np.minimum(end, len(mid) - 1)], source.ts[stretch.stop - 1])
        _fill(labels, rows, moves, np.where(end < len(mid), start + end, -1), known_ns)
    return labels


def pieces_of_stretches(source: Source) -> Iterator[tuple[slice, slice]]:
    """Short runs of samples, each after its unbroken stretch. On a book that never closes, that may be all the data."""
    for _, stretch in source.stretches():
        for own in spill.pieces(stretch.stop - stretch.start):
            yield stretch, slice(stretch.start + own.start, stretch.start + own.stop)


def _in_time(source: BookSource, horizons_ms: dict[str, list[float]], delay_ms: float | None) -> Labels:
    """Moves over horizons in time, from the sample's own mid, or from the mid a delay later."""
    labels = _blank(len(source), len(horizons_ms[source.symbols[0]]))
    assert isinstance(labels.moves, np.ndarray)
    for part, rows in source.parts():
        times = [source.ts[rows] + round(ms * 1e6) for ms in (delay_ms or 0, *horizons_ms[part.symbol])]
        labels.known_ns[rows] = np.maximum(times[0], times[-1])
        book_ts, book_mid = source.mids(part, labels.known_ns[rows][-1])
        delayed, *later = (book_mid[np.searchsorted(book_ts, moments, "right") - 1] for moments in times)
        base = source.mid[rows] if delay_ms is None else delayed
        labels.moves[rows] = (np.column_stack(later) / base[:, None] - 1) * BPS
    for stretch, rows in pieces_of_stretches(source):
        known_ns = labels.known_ns[rows]
        end = stretch.start + np.searchsorted(source.ts[stretch], known_ns)
        _fill(labels, rows, labels.moves[rows], np.where(end < stretch.stop, end, -1), known_ns)
    return replace(labels, horizons_ms=horizons_ms)


def _blank(samples: int, horizons: int) -> Labels:
    moves = spill.full((samples, horizons), np.nan, np.float32)
    return Labels(moves, spill.full(samples, -1, np.int64), spill.full(samples, 0, np.int64), _NO_MARGIN)


def _fill(labels: Labels, rows: slice, moves: np.ndarray, known_row: np.ndarray, known_ns: np.ndarray) -> None:
    assert isinstance(labels.moves, np.ndarray)
    labels.moves[rows] = np.where(known_row[:, None] >= 0, moves, np.nan)
    labels.known_row[rows], labels.known_ns[rows] = known_row, known_ns


def _spreads_bps(source: Source, multiple: float | None) -> np.ndarray | None:
    if multiple is None:
        return None
    return spill.rowwise(
        lambda spread, mid: (multiple * spread / mid * BPS).astype(np.float32), source.spread, source.mid
    )


def require_book(source: Source) -> BookSource:
    if not isinstance(source, BookSource):
        raise InputError("On bars a horizon counts bars. Set label.horizon, and for forecasts label.kind=values.")
    return source


def _time_and_mid_changes(source: BookSource, train: np.ndarray) -> dict[str, np.ndarray]:
    """Each symbol's milliseconds of training rows, and its mid's changes in them; or all symbols' if it has none."""
    totals = {symbol: np.zeros(2) for symbol in source.symbols}
    for part, positions in source.by_part(train):
        first, last = source.ts[train[positions][[0, -1]]]
        ts, mid = source.mids(part)
        totals[part.symbol] += (last - first) / 1e6, np.count_nonzero(np.diff(mid[(ts >= first) & (ts <= last)]))
    pooled = np.sum(list(totals.values()), axis=0)
    if not pooled[1]:
        raise InputError("The mid never changes in the training rows, so set label.horizon_ms.")
    return {symbol: total if total[1] else pooled for symbol, total in totals.items()}
