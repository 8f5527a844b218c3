"""Bars as a market. It has two rows for each bar: where an order from the bar before fills, and its close."""

from functools import cached_property

import numpy as np
import polars as pl
import polars.selectors as cs

from lobtui.backtest.funding import Funding
from lobtui.backtest.market import ASK, BID, Market
from lobtui.data.intervals import CLOSURE_NS
from lobtui.dataset.sources.bars.source import BarSource
from lobtui.dataset.sources.bars.spreads import COPIED
from lobtui.study.backtest import Backtest
from lobtui.venues.terms import Terms

VOLATILITY_BARS = 50
RELISTING_RISE = 10  # a symbol that comes back from a gap at over so many times its price is another instrument
_WIDEST_HALF_SPREAD = 0.9  # of the price. After a collapse, the tick of earlier days can exceed the price
_LIMIT_SLACK = 0.02  # of a price limit, which is rounded to a tick
FOLLOWS = pl.col("symbol") == pl.col("symbol").shift()  # the bar before is the same symbol's
_CLOSE = pl.col("close")


class BarMarket:
    def __init__(self, source: BarSource, terms: Terms, funding: Funding) -> None:
        self._source, self._settings, self._terms, self._funding = source, source.study.backtest, terms, funding
        self.quoted = "bid" not in source.history.lacking()
        self.from_book = source.history.pieces[0].kind == "book"
        # Bars of a book can be traded while nobody else trades, and a volume that is always 0 is not known.
        volumes = source.bars["volume"].fill_null(0).to_numpy()
        self.has_volume = (np.maximum.reduceat(volumes, source.offsets[:-1]) > 0) & (not self.from_book)  # by symbol
        ends = source.ts[source.offsets[1:] - 1]
        early = ends < ends.max() - max(CLOSURE_NS, 2 * source.history.length_ns)
        before_gaps = np.setdiff1d(source.starts, source.offsets) - 1
        reused = before_gaps[source.mid[before_gaps + 1] > RELISTING_RISE * source.mid[before_gaps]]
        self.delisted = np.zeros(len(source), bool)  # the last bar of each listing that ends
        self.delisted[np.append(source.offsets[1:][early] - 1, reused)] = terms.instrument in ("shares", "crypto")

    def market(self, own: slice) -> Market:
        """Build the market of a range of samples, which must run to the end of a symbol."""
        source = self._source
        market = as_market(self._bars[own], self._settings, self._terms, self.delisted[own])
        symbols = np.repeat(source.symbol[own], 2)
        pieces = np.split(market.ts, np.flatnonzero(np.diff(symbols)) + 1)
        funding = [self._funding.sums(source.symbols[k], each) for k, each in enumerate(pieces, symbols[0])]
        return market._replace(funding=np.hstack(funding))

    @cached_property
    def _bars(self) -> pl.DataFrame:
        source = self._source
        bars = source.bars.with_columns(
            symbol=source.symbol, has_volume=self.has_volume[source.symbol], spread=source.traded_spread / source.mid
        )
        return with_fills(bars, self.from_book)


def as_market(bars: pl.DataFrame, settings: Backtest, terms: Terms, delisted: np.ndarray) -> Market:
    """Bars from `with_fills` as a market with no funding."""

    def rows(at_fill: str, at_close: str, dtype: type = np.float64) -> np.ndarray:
        return np.column_stack([bars[at_fill], bars[at_close]]).ravel().astype(dtype, copy=False)

    mid, ts, volume = rows("fill", "close"), rows("fill_ts", "close_ts", np.int64), rows("fill_volume", "volume")
    half_spread = np.minimum(rows("last_spread", "spread") / 2, _WIDEST_HALF_SPREAD)
    price = np.stack([mid * (1 + half_spread), mid * (1 - half_spread)])[:, None]
    size = np.stack([volume * settings.volume_share] * 2)[:, None]
    if limit := terms.price_limit:
        change = mid / rows("fill_base", "base") - 1
        size[ASK, 0, change >= limit * (1 - _LIMIT_SLACK)] = size[BID, 0, change <= -limit * (1 - _LIMIT_SLACK)] = 0
    # Where a position is written off on a bar with no volume, the last bar that had some stands in.
    impact = settings.impact * rows("volatility", "volatility") / np.sqrt(rows("fill_depth", "depth"))
    extremes = np.stack([rows("last_low", "low"), rows("last_high", "high")])
    ends = np.column_stack([np.zeros(bars.height, bool), delisted]).ravel()
    return Market(ts, mid, mid > 0, price, size, impact, extremes, ends)


def with_fills(bars: pl.DataFrame, from_book: bool) -> pl.DataFrame:
    """For each bar, what holds at its close, at the `fill` of an order for it, and on the `last` bar.

    The bars are prepared, and have `has_volume` and a relative `spread`.
    """

    def last(value: pl.Expr, otherwise: pl.Expr) -> pl.Expr:
        return pl.when(FOLLOWS).then(value.shift()).otherwise(otherwise)

    # With no volume to tell, a bar that only repeats the last close had no trade. A book's was not sampled.
    repeats = ((pl.col("high") == pl.col("low")) & (last(_CLOSE, pl.lit(None)) == _CLOSE)).fill_null(False)
    idle = repeats & (pl.col("volume").is_null() if from_book else True)
    volume = pl.when("has_volume").then(pl.col("volume") / pl.col("factor"))
    copied = pl.when(COPIED & FOLLOWS & (not from_book)).then(0.0)
    squares = (_CLOSE / last(_CLOSE, _CLOSE)).log() ** 2
    new_day = (pl.col("date") != pl.col("date").shift()) | ~FOLLOWS
    bars = bars.with_columns(
        volume=pl.coalesce(copied, volume, pl.when(idle).then(0.0).otherwise(np.inf)),
        volatility=squares.rolling_mean(VOLATILITY_BARS, min_samples=1).over("symbol").clip(0).sqrt(),
        low=pl.min_horizontal(_CLOSE, pl.when(pl.col("low") > 0).then("low")),
        high=pl.max_horizontal(_CLOSE, "high"),
        base=pl.when(new_day).then(last(_CLOSE, _CLOSE)).forward_fill().fill_null(_CLOSE),
        close_ts=pl.col("known_ts").cast(pl.Int64),
    ).with_columns(depth=pl.when(pl.col("volume") > 0).then("volume").forward_fill().fill_null(np.inf))

    # An order fills at the open. Bars with no open have only their own close to offer.
    opened = pl.col("open") > 0
    fill = {
        "fill": pl.when(opened).then("open").otherwise("close"),
        "fill_ts": pl.when(opened).then(pl.col("ts").cast(pl.Int64)).otherwise("close_ts"),
        **{f"fill_{name}": pl.col(name) for name in ("volume", "depth", "base")},
    }
    if "final" in bars.columns:  # decided ahead of the day's close, it fills there, unless the day closed early
        in_time = last(pl.col("final_ts") > pl.col("known_ts"), pl.lit(False))
        before = [pl.col("final"), pl.col("final_ts").cast(pl.Int64), *map(pl.col, ("volume", "depth", "base"))]
        fill = {
            name: pl.when(in_time).then(early.shift()).otherwise(late)
            for (name, late), early in zip(fill.items(), before, strict=True)
        }
    lasts = {f"last_{name}": last(pl.col(name), pl.col(name)) for name in ("spread", "low", "high")}
    kept = bars.select(
        "close", "close_ts", "volume", "depth", "base", "spread", "volatility", "low", "high", **fill, **lasts
    )
    return kept.cast({cs.float() - cs.by_name("close", "fill"): pl.Float32})
