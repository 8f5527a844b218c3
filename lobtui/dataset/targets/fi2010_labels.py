"""FI-2010's own labels."""

import numpy as np

from lobtui.data.columns import FI2010_HORIZONS
from lobtui.dataset.sources.base import Fold, Source
from lobtui.dataset.sources.fi2010 import Fi2010Source
from lobtui.dataset.targets.labels import Labels, past_mean
from lobtui.errors import InputError

_EVENTS_IN_A_ROW = 10


def _rows_behind(horizon: int) -> int:
    """How far before its row a label's move starts, where labels look back. The move ends up to a row after it."""
    return max(horizon // _EVENTS_IN_A_ROW - 1, 1)


def known_part(source: Source) -> np.ndarray:
    """As much of a label's move as lies behind its row, where labels look back."""
    span, moves = _rows_behind(source.study.label.horizon), []
    for _, rows in source.stretches():
        mid = source.mid[rows]
        moves.append(past_mean(mid, span) - mid[np.maximum(np.arange(len(mid)) - span, 0)])
    return np.concatenate(moves).round(9)


def given(source: Source, first_period: Fold) -> Labels:
    """The labels that come with the data.

    In some copies a row's label describes a move that the window has mostly seen already. `given`
    keeps them as they are, and the verdict must beat that guess. `smoothed` moves them to the row where they start.
    """
    label = source.study.label
    if not isinstance(source, Fi2010Source):
        raise InputError("label.kind: only FI-2010 comes with `given` labels.")
    if label.kind not in ("given", "smoothed") or label.horizon not in FI2010_HORIZONS:
        raise InputError(
            "FI-2010 holds no real prices, only its own labels. Set label.kind to smoothed or given, and label.horizon "
            "to 10, 20, 30, 50 or 100."
        )
    column, span = f"label_{label.horizon}", _rows_behind(label.horizon)
    signs, known_row = np.empty(len(source), np.float32), np.arange(len(source)) + label.horizon
    for part, rows in source.stretches():
        signs[rows] = source.pool.read(part, [column])[column].to_numpy()[source.seq[rows]]
        known_row[rows] = np.where(known_row[rows] < rows.stop, known_row[rows], -1)
    past = np.sign(known_part(source))
    looks_back, remarks = signs[span:] @ past[span:] > signs[:-span] @ past[span:], []
    if looks_back and label.kind == "smoothed":
        signs = np.roll(signs, -span)
        remarks = [
            "These FI-2010 labels describe a move that has already happened, so each was moved to where it starts."
        ]
    moves = np.where(known_row >= 0, signs, np.nan)[:, None]
    return Labels(moves, known_row, source.ts[known_row], np.zeros(1, np.float32), remarks=remarks)
