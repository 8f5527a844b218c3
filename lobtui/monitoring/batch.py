"""A stream's updates, gathered by symbol so that monitoring works on many at once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import polars as pl

from lobtui.data.feeds.recorded_rows import RecordedRows

if TYPE_CHECKING:
    from lobtui.streaming.update import Update

Pushed = pl.DataFrame | RecordedRows
TS = pl.col("ts").cast(pl.Int64)


class Samples(NamedTuple):
    ts: np.ndarray
    mid: np.ndarray
    score: np.ndarray
    features: np.ndarray


class Fills(NamedTuple):
    ts: np.ndarray
    rows: np.ndarray  # the engine's
    rested: np.ndarray


class Orders(NamedTuple):
    records: np.ndarray  # `SENT_ORDER`s


Arrays = TypeVar("Arrays", Samples, Fills, Orders)


@dataclass(frozen=True, eq=False)
class Batch:
    rows: dict[str, list[Pushed]]  # as they were pushed, since joining many small frames is slow
    samples: dict[str, Samples]
    fills: dict[str, Fills]
    ended: dict[str, Orders]
    open: dict[str, Orders]
    last: "Update"

    @classmethod
    def of(cls, pushed: Sequence[tuple[Pushed, "Update"]]) -> "Batch":
        updates, rows = [update for _, update in pushed], defaultdict[str, list[Pushed]](list)
        for each, _ in pushed:
            for symbol, own in by_symbol(each):
                rows[symbol].append(own)
        predicted = (own for update in updates for own in update.predicted)
        filled = (own for update in updates for own in update.filled)
        return cls(
            dict(rows),
            _joined((own.keys.symbol, Samples(own.keys.ts, own.mid, own.score, own.x)) for own in predicted),
            _joined(
                (keys.symbol, Fills(keys.ts, fills, np.full(len(fills), rested))) for keys, fills, rested in filled
            ),
            _joined((own.symbol, Orders(own.orders)) for update in updates for own in update.ended),
            _joined((own.symbol, Orders(own.orders)) for own in updates[-1].open),
            updates[-1],
        )


def by_symbol(rows: Pushed) -> list[tuple[str, Pushed]]:
    if isinstance(rows, RecordedRows):
        return [(rows.symbol, rows)]
    frames = [rows] if len(rows) == 1 else rows.partition_by("symbol") if len(rows) else []
    return [(own.get_column("symbol")[0], own) for own in frames]


def times_and_mids(rows: Pushed) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(rows, RecordedRows):
        return rows.ts, rows.mid
    return rows.get_column("ts").to_numpy().astype(np.int64), rows.get_column("mid").to_numpy().astype(np.float64)


def _joined(pieces: Iterable[tuple[str, Arrays]]) -> dict[str, Arrays]:
    found = defaultdict(list)
    for symbol, piece in pieces:
        if len(piece[0]):
            found[symbol].append(piece)
    return {symbol: type(own[0])(*map(np.concatenate, zip(*own, strict=True))) for symbol, own in found.items()}
