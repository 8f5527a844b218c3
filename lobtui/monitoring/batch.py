"""A stream's updates, gathered so that monitoring works on many at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

Update = Any
TS = pl.col("ts").cast(pl.Int64)


@dataclass(frozen=True, eq=False)
class Batch:
    rows: pl.DataFrame
    decisions: pl.DataFrame  # symbol, ts, score, mid, position, net_profit
    features: np.ndarray  # of each decision
    orders: pl.DataFrame
    fills: pl.DataFrame
    resting: pl.DataFrame

    @classmethod
    def of(cls, pushed: Sequence[tuple[pl.DataFrame, Update]]) -> "Batch":
        def joined(name: str) -> pl.DataFrame:
            return pl.concat([getattr(update, name) for _, update in pushed])

        accounts = joined("accounts").select("mid", "position", "net_profit")
        return cls(
            pl.concat([rows for rows, _ in pushed], how="diagonal_relaxed"),
            joined("predictions").select("symbol", TS, "score").hstack(accounts),
            np.concatenate([np.asarray(update.features) for _, update in pushed]),
            joined("orders"),
            joined("fills"),
            pushed[-1][1].resting,
        )


def by_symbol(frame: pl.DataFrame) -> Iterator[tuple[str, pl.DataFrame]]:
    if len(frame):
        yield from ((str(key[0]), own) for key, own in frame.partition_by("symbol", as_dict=True).items())
