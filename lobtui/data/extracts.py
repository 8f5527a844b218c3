"""Taking stored data out: as it is, or resampled."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa

from lobtui.data import export, holdout, intervals, resample, sql, timeseries
from lobtui.data.columns import MAYBE_LATE, SIMULATED
from lobtui.data.holdings import Holding, holdings, parts_of_symbol
from lobtui.data.store import Kind, Pool
from lobtui.errors import InputError
from lobtui.workspace import Workspace

_TIMED: tuple[Kind, ...] = ("bars", "series", "book")


def write(workspace: Workspace, pool: Pool, path: Path, kind: Kind | None = None) -> int:
    """Write rows of one kind in a form that imports again: by default the pool's first kind, books first."""
    kind = kind or holdings(pool.parts)[0].kind
    if not pool.of(kind).parts:
        raise InputError(f"There are no {'order books' if kind == 'book' else kind} here.")
    order = {"bars": " ORDER BY symbol, interval, seq", "series": " ORDER BY name, interval, seq"}.get(kind, "")
    labels = "".join(f", true AS {label}" for label in _labels(pool.of(kind)))
    query = f"SELECT *{labels} FROM {'stored_book' if kind == 'book' else kind}{order}"
    with sql.connect(workspace, holdout.require_visible(pool.of(kind))) as connection:
        return sql.answer(connection, query, lambda rows: export.to_file(rows.to_arrow_reader(200_000), path))


def resampled(pool: Pool, interval: str, symbols: Sequence[str] = (), kind: Kind | None = None) -> pa.RecordBatchReader:
    """Resample a symbol at a time, each slot from the longest stored interval that fits and is not `interval`."""
    interval = intervals.normal(interval)
    parts = [part for symbol in symbols for part in parts_of_symbol(pool.parts, symbol)] if symbols else pool.parts
    present = [own for own in _TIMED if any(part.kind == own for part in parts) and kind in (None, own)]
    if not present:
        which = f" of the kind {kind}" if kind else ""
        raise InputError(f"There is no such data{which} to resample.")
    own = Pool(pool.store, list(dict.fromkeys(parts)), pool.seal).of(present[0])
    if left_out := {part.symbol for part in parts if symbols} - {part.symbol for part in own.parts}:
        raise InputError(f"{min(left_out)} has no {present[0]}. Resample each kind of data by itself.")
    own = holdout.require_visible(own)
    frames = resample.book_by_day(own, interval) if present[0] == "book" else _by_symbol(own, interval, bool(symbols))
    labels = dict.fromkeys(_labels(own), True)
    frames = (frame.with_columns(**labels) for frame in frames)
    first = next(frames, None)  # so that a mistake is reported before anything is written
    if first is None:
        raise InputError(f"No {present[0]} here are at an interval that fits a whole number of times into {interval}.")
    return export.as_reader(first, frames)


def _labels(pool: Pool) -> list[str]:
    """The columns by which an import knows again what these rows are."""
    if pool.simulated:
        return [SIMULATED]
    return [MAYBE_LATE] if any(part.maybe_late for part in pool.parts) else []


def _by_symbol(pool: Pool, interval: str, named: bool) -> Iterator[pl.DataFrame]:
    by_symbol: dict[str, list[Holding]] = {}
    for holding in holdings(pool.parts):
        by_symbol.setdefault(holding.symbol, []).append(holding)
    for held in by_symbol.values():
        fitting = [holding for holding in held if intervals.divides(holding.interval, interval)]
        if fitting or named:
            source = max(fitting or held, key=lambda h: (h.interval != interval, intervals.length_ns(h.interval)))
            own = Pool(pool.store, list(source.parts))
            if source.kind == "series":
                yield resample.series(timeseries.series(own), interval)
            else:
                yield resample.bars(timeseries.bars(own), interval, source.parts[-1].timezone)
