"""How wide to quote, and how far to lean against a position: the formulas, and the fit of what they need."""

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import polars as pl

from lobtui.data.columns import EXECUTIONS
from lobtui.dataset.sources.book.clocks import TRADABLE

_WINDOW_NS = 10**9


class MarketFit(NamedTuple):
    """In price and seconds. An order at a distance d from the mid is reached at the rate `rate` × exp(−`decay` × d)."""

    half_spread: float
    volatility: float
    rate: float
    decay: float


class Quotes(NamedTuple):
    half_spread: float
    skew: float  # the fall in the fair price for each order's worth of position


def avellaneda_stoikov(market: MarketFit, gamma: float, horizon_s: float) -> Quotes:
    """Avellaneda and Stoikov (2008), with `horizon_s` left to trade."""
    risk = gamma * market.volatility**2 * horizon_s
    return Quotes(risk / 2 + math.log1p(gamma / market.decay) / gamma, risk)


def gueant_lehalle_fernandez_tapia(market: MarketFit, gamma: float) -> Quotes:
    """Their closed form (2013) for a long horizon."""
    ratio = gamma / market.decay
    skew = market.volatility * math.sqrt(ratio / (2 * market.rate) * (1 + ratio) ** (1 + 1 / ratio))
    return Quotes(math.log1p(ratio) / gamma + skew / 2, skew)


def fit(books: Iterable[pl.LazyFrame]) -> MarketFit | None:
    """Fit stretches of one symbol's book, by how far from the mid each second reaches. Nothing if none reaches."""
    seconds = [_seconds(book) for book in books]
    if not sum(map(len, seconds)):
        return None
    rows, count = pl.concat(seconds), sum(int(each["length"].sum()) for each in seconds)
    reached = np.concatenate([rows["down"].to_numpy(), rows["up"].to_numpy()])
    reached = reached[reached > 0]
    if not len(reached):
        return None
    moves = rows["move"].to_numpy()
    return MarketFit(
        half_spread=float(np.median(rows["spread"].to_numpy())) / 2,
        volatility=math.sqrt(moves @ moves / count),
        rate=len(reached) / (2 * count),
        decay=float(1 / reached.mean()),  # the maximum-likelihood estimate
    )


def _seconds(book: pl.LazyFrame) -> pl.DataFrame:
    """A row for each second with an event: how far sellers came down from the mid before it, and buyers up."""
    traded = pl.when(pl.col("type").is_in(EXECUTIONS)).then("price")
    ends = (
        book.filter(TRADABLE)
        .group_by(second=pl.col("ts").cast(pl.Int64) // _WINDOW_NS, maintain_order=True)
        .agg(
            pl.col("mid", "spread").last(),
            lowest=pl.min_horizontal(traded.min(), pl.col("ask_px_1").min()),
            highest=pl.max_horizontal(traded.max(), pl.col("bid_px_1").max()),
        )
    )
    before = pl.col("mid").shift()
    moves = {"move": pl.col("mid") - before, "down": before - pl.col("lowest"), "up": pl.col("highest") - before}
    return ends.select("spread", length=pl.col("second").diff(), **moves).drop_nulls().collect()
