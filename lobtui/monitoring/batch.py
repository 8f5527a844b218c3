"""A stream's updates, gathered by symbol so that monitoring works on many at once."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import numpy as np
import polars as pl

if TYPE_CHECKING:
    from lobtui.streaming.update import Update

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
    rows: dict[str, list[pl.DataFrame]]  # as they were pushed, since joining many small frames is slow
    samples: dict[str, Samples]
    fills: dict[str, Fills]
    ended: dict[str, Orders]
    open: dict[str, Orders]
    last: "Update"

    @classmethod
    def of(cls, pushed: Sequence[tuple[pl.DataFrame, "Update"]]) -> "Batch":
        updates, rows = [update for _, update in pushed], defaultdict(list)
        for frame, _ in pushed:
            for own in [frame] if len(frame) == 1 else frame.partition_by("symbol") if len(frame) else ():
                rows[own.get_column("symbol")[0]].append(own)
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


def _joined(pieces: Iterable[tuple[str, Arrays]]) -> dict[str, Arrays]:
    found = defaultdict(list)
    for symbol, piece in pieces:
        if len(piece[0]):
            found[symbol].append(piece)
    return {symbol: type(own[0])(*map(np.concatenate, zip(*own, strict=True))) for symbol, own in found.items()}
