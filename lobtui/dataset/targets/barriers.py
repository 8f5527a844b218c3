"""The triple barrier label (López de Prado 2018): which of two prices is touched first, within a time limit."""

import numpy as np
import polars as pl

from lobtui import spill
from lobtui.dataset.features import BPS
from lobtui.dataset.sources.base import Fold, PricePath, Source
from lobtui.dataset.targets.labels import Labels, pieces_of_stretches, require_book
from lobtui.text import counted

LEAST_RETURNS = 10  # that a volatility is measured on
_ROUNDING = 1e-11  # of a log price: a barrier that is met exactly is touched, and one of no width is not


def triple_barrier(source: Source, first_period: Fold) -> Labels:
    source.require_positive("A `barrier` label")
    label, (limit_ns, limit_is_known) = source.study.label, _limits(source)
    unit = _volatilities(source) if label.barrier_units == "volatility" else np.broadcast_to(1 / BPS, len(source))
    labels, ambiguous = Labels.unfilled(len(source)), 0
    usable = spill.rowwise(lambda known, own: known & np.isfinite(own), limit_is_known, unit)
    for part_rows, path in source.price_paths(limit_ns):
        rows = part_rows.start + np.flatnonzero(usable[part_rows])
        up, down = (np.maximum(width * unit[rows] - _ROUNDING, _ROUNDING) for width in label.barriers)
        mid = source.mid[rows]
        signs, exits, ends = _exits(path, source.ts[rows], limit_ns[rows], mid * np.exp(up), mid * np.exp(-down))
        known_ns, clear = np.where(signs == 0, limit_ns[rows], path.ts[ends]), ~np.isnan(signs)
        labels.enter(source, part_rows, rows[clear], ((exits / mid - 1) * BPS)[clear], known_ns[clear], signs[clear])
        ambiguous += int(np.sum(~clear))
    if ambiguous:
        labels.remarks.append(
            f"No label on {counted(ambiguous, 'row')} of {int(usable.sum()):,}, where one bar touched both barriers "
            "and does not show which came first. Wider barriers or shorter bars leave fewer."
        )
    return labels


def _limits(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """Each sample's time limit, and whether its stretch lasts until then."""
    label, limits, are_known = source.study.label, spill.Pile(), spill.Pile()
    for stretch, rows in pieces_of_stretches(source):
        if label.horizon_ms:
            limit_ns = require_book(source).ts[rows] + round(label.horizon_ms * 1e6)
            is_known = limit_ns <= source.ts[stretch.stop - 1]
        else:
            ends = np.arange(rows.start, rows.stop) + label.horizon
            limit_ns, is_known = source.ts[np.minimum(ends, stretch.stop - 1)], ends < stretch.stop
        limits.add(limit_ns)
        are_known.add(is_known)
    return limits.whole(), are_known.whole()


def _volatilities(source: Source) -> np.ndarray:
    """The standard deviation of a move over the time limit, if the last returns of the stretch are a guide."""
    label = source.study.label
    elapsed = (
        pl.col("ts").diff() / (label.horizon_ms * 1e6) if label.horizon_ms else pl.col("row").diff() / label.horizon
    )
    squares, limits = (
        steps.rolling_sum(label.volatility_window, min_samples=LEAST_RETURNS)
        for steps in (pl.col("mid").log().diff() ** 2, elapsed)
    )
    volatility = (squares.clip(0) / limits).sqrt().over("stretch")
    stretch = source.stretch_starts()

    def of(rows: slice) -> np.ndarray:
        seen = slice(max(rows.start - label.volatility_window, 0), rows.stop)
        frame = pl.DataFrame({"mid": source.mid[seen], "ts": source.ts[seen], "stretch": stretch[seen]})
        frame = frame.with_columns(row=pl.int_range(pl.len()))
        return frame.select(volatility).to_series().to_numpy()[rows.start - seen.start :]

    return spill.joined(map(of, spill.pieces(len(source))))


def _exits(
    path: PricePath, start_ns: np.ndarray, limit_ns: np.ndarray, upper: np.ndarray, lower: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The sign of the barrier that is touched first, the price then, and the step of the path.

    The sign is 0 if neither is touched, and NaN if both are in a step that opened between them.
    """
    start, stop = (np.searchsorted(path.ts, times, side="right") for times in (start_ns, limit_ns))
    rise, fall = first_at_least(path.high, start, stop, upper), first_at_least(-path.low, start, stop, -lower)
    ends = np.minimum(np.minimum(rise, fall), stop - 1)
    opened, touched = path.open[ends], np.minimum(rise, fall) < stop
    cases = [~touched, opened >= upper, opened <= lower, rise < fall, fall < rise]
    signs = np.select(cases, [0, 1, -1, 1, -1], np.nan)
    return signs, np.select(cases, [path.close[ends], opened, opened, upper, lower], np.nan), ends


def first_at_least(values: np.ndarray, start: np.ndarray, stop: np.ndarray, least: np.ndarray) -> np.ndarray:
    """For each range, the first place whose value is at least its `least`, or its `stop` if there is none.

    It passes over blocks of doubling length by their maxima, so a long range costs little more than a short one.
    """
    levels = [values]
    while len(levels[-1]) > 1:
        levels.append(np.maximum.reduceat(levels[-1], np.arange(0, len(levels[-1]), 2)))
    maxima, offsets = np.concatenate(levels), np.cumsum([0, *map(len, levels)])
    found, searching = stop.copy(), np.flatnonzero(start < stop)
    place, level = start[searching], np.zeros(len(searching), np.int64)
    while len(searching):
        within = maxima[offsets[level] + (place >> level)] >= least[searching]
        arrived = within & (level == 0)
        found[searching[arrived]] = place[arrived]
        place = np.where(within, place, place + (1 << level))
        level = np.where(within, level - 1, level + ((place >> level) % 2 == 0))
        going = ~arrived & (place < stop[searching])
        searching, place, level = searching[going], place[going], level[going]
    return found
