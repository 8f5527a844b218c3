"""Purging a fold: no training or validation label may reach into the period after it."""

import numpy as np

from lobtui import spill
from lobtui.dataset.selection import match_symbols
from lobtui.dataset.sources.base import Fold, Source, too_few
from lobtui.errors import InputError

_NEVER = np.iinfo(np.int64).max


def held_out(source: Source) -> list[str]:
    """The symbols that are only tested."""
    split = source.study.split
    names = [name for name in split.held_out if name != "last"]
    symbols = match_symbols(names, source.symbols, "split.held_out")
    if "last" in split.held_out and len(source.symbols) > 1:
        symbols.append(source.symbols[-1])
    if set(symbols) >= set(source.symbols):
        raise InputError("split.held_out leaves no symbol to train on.")
    return symbols


def purge(source: Source, fold: Fold, known_ns: np.ndarray, known_row: np.ndarray, unseen: list[str]) -> Fold:
    """Keep training and validation rows whose label is known when the next period starts. -1 means no label."""
    seen = ~np.isin(source.symbols, unseen)

    def settled(rows: np.ndarray, later: np.ndarray) -> np.ndarray:
        last_ns = last_row = _NEVER
        if len(later):
            last_ns = min(source.ts[later[own]].min() for own in spill.pieces(len(later)))
            last_row = later[0] if len(source.symbols) == 1 else _NEVER

        def keep(own: np.ndarray) -> np.ndarray:
            known = known_row[own]
            return (known >= 0) & (known <= last_row) & (known_ns[own] <= last_ns) & seen[source.symbol[own]]

        return spill.where(keep, rows)

    purged = Fold(settled(fold.train, fold.validation), settled(fold.validation, fold.test), fold.test)
    counts = [len(purged.train), len(purged.validation), spill.count(lambda own: known_row[own] >= 0, fold.test)]
    if min(counts[:2] if source.test_is_hidden else counts) < 2:
        raise too_few("the split leaves {:,} to train, {:,} to validate and {:,} to test".format(*counts))
    return purged
