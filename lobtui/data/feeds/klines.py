"""Binance's kline stream, turned into bars and added to the store."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from lobtui import files
from lobtui.data import timeseries
from lobtui.data.feeds.coverage import Coverage
from lobtui.data.intervals import length_ns
from lobtui.data.local_times import TIME, slot
from lobtui.data.store import Store


class Kline(NamedTuple):
    """A closed bar, with its fields in the order of Binance's archives."""

    open_ms: int
    open: float
    high: float
    low: float
    close: float
    volume: float
    close_ms: int
    quote_volume: float
    trade_count: int
    taker_volume: float
    taker_quote_volume: float


class KlineBuilder:
    """Gives `emit` each bar once it has closed. A message that is not as documented raises, as in `BookBuilder`."""

    def __init__(self, emit: Callable[[Kline], None]) -> None:
        self._emit = emit

    def take(self, ts_ns: int, channel: str, data: dict[str, Any]) -> None:
        bar = data["k"]
        if bar["x"]:
            kinds = zip("tohlcvTqnVQ", Kline.__annotations__.values(), strict=True)
            kline = Kline(*(kind(bar[key]) for key, kind in kinds))
            if not (10**12 <= kline.open_ms < 10**13 and all(0 <= value < 1e300 for value in kline)):
                raise ValueError(kline)
            self._emit(kline)

    def cut(self) -> None:
        """A closed bar is whole by itself, so there is nothing to forget."""


def frame(symbol: str, interval: str, klines: Sequence[Kline]) -> pl.DataFrame:
    """The bars as the store gives them."""
    opened = pl.col("open_ms") * 10**6
    rows = pl.DataFrame(klines, Kline._fields, orient="row").with_columns(
        symbol=pl.lit(symbol),
        interval=pl.lit(interval),
        date=opened.cast(TIME).dt.date(),
        ts=opened.cast(TIME),
        known_ts=(opened + length_ns(interval)).cast(TIME),
    )
    return timeseries.conformed(rows.with_columns(seq=slot(interval)), "bars")


def save(store: Store, symbol: str, interval: str, klines: Sequence[Kline]) -> None:
    """Add bars to the store as one piece, which `fetch` then counts as its own."""
    with files.scratch(store.root / "staging") as scratch:
        coverage = Coverage(store, scratch, "binance", symbol, interval, "")
        day = np.datetime64(klines[0].open_ms, "ms").astype("M8[D]")
        coverage.add(f"{symbol}-{interval}-{day}.csv", [",".join(map(str, [*own, 0])).encode() for own in klines])
        coverage.save()
