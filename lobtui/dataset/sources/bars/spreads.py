"""The spread of bars that have no quotes, from what was known before each."""

from itertools import pairwise

import numpy as np
import polars as pl

from lobtui.venues.profile import Venue

BLOCK_BARS, POOLED_BLOCKS = 100, 10
LEAST_T = 3.0  # an estimate that is not this many standard errors above zero is noise
_FINE_TICKS = 100  # under so many ticks, a price may move by less than one, as US shares do under a dollar
# A row that a forward fill copied from the one before.
COPIED = (
    pl.all_horizontal(pl.col(name) == pl.col(name).shift() for name in ("open", "high", "low", "close"))
    & (pl.col("high") > pl.col("low"))
    & pl.col("volume").eq_missing(pl.col("volume").shift())
).fill_null(False)
_STEP = (pl.col("close") / pl.col("factor")).diff().abs()
CHANGE = pl.when(1e-9 * pl.col("close") < _STEP).then(_STEP)  # of the quoted close, where there is one


def tick(venue: Venue, symbol: str) -> float:
    contract = venue.contract(symbol)
    return contract.tick if contract else venue.tick


def least(bars: pl.DataFrame, offsets: np.ndarray, ticks: np.ndarray, finest: float | None = None) -> np.ndarray:
    """For each bar, a tick or the estimated spread. `offsets` part the symbols, and a tick of 0 is unknown.

    `finest` is the least `CHANGE` before these bars, if they are not a symbol's first.
    """
    close, factor = bars["close"].to_numpy(), bars["factor"].to_numpy()
    smallest = pl.min_horizontal(CHANGE.cum_min().forward_fill().over("symbol"), pl.lit(finest, pl.Float64))
    seen = bars.select(smallest.fill_null(0)).to_series().to_numpy()
    ticks = np.where(ticks == 0, seen, np.where(close / factor < _FINE_TICKS * ticks, np.minimum(seen, ticks), ticks))
    return np.maximum(ticks * factor, estimated(bars, offsets) * close)


def estimated(bars: pl.DataFrame, offsets: np.ndarray) -> np.ndarray:
    """For each bar, the relative spread that the blocks before its own show, or 0."""
    if bars["open"].null_count() == bars.height:
        return np.zeros(bars.height)
    starts = np.concatenate([np.arange(*ends, BLOCK_BARS) for ends in pairwise(offsets)])
    bars = bars.with_columns(
        pl.when(COPIED).then("close").otherwise(name).alias(name) for name in ("open", "high", "low")
    )
    open_ = pl.when(pl.col("open") > 0).then("open").otherwise("close")
    high, low = (
        pl.max_horizontal("high", open_, "close"),
        pl.min_horizontal(pl.col("low").replace(0, None), open_, "close"),
    )
    prices = bars.select(open=open_, high=high, low=low, close="close").to_numpy().T
    squares, variances = squared_spreads(np.log(prices), starts)
    blocks = pl.DataFrame(
        {"symbol": np.searchsorted(offsets, starts, "right"), "square": squares, "variance": variances}
    )
    square, variance = (
        pl.col(name).fill_nan(0).rolling_sum(POOLED_BLOCKS, min_samples=1) for name in ("square", "variance")
    )
    count = pl.col("square").is_not_nan().cast(pl.Int32).rolling_sum(POOLED_BLOCKS, min_samples=1)
    spread = pl.when(square > LEAST_T * variance.clip(0).sqrt() + 1e-15).then((square / count).sqrt())
    known = blocks.select(spread.shift().over("symbol").fill_null(0)).to_series().to_numpy()
    return np.repeat(known, np.diff(starts, append=bars.height))


def squared_spreads(log_prices: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """EDGE (Ardia, Guidotti and Kroencke 2024) on each block of bars: the squared spread, and its variance."""
    open_, high, low, close = log_prices
    lengths, follows = np.diff(starts, append=len(close)), np.ones(len(close))
    follows[starts] = 0

    def mean(values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values * follows, starts) / (lengths - 1)

    def by_bar(values: np.ndarray) -> np.ndarray:
        return np.repeat(values, lengths)

    middle = (high + low) / 2
    last_high, last_low, last_close, last_middle = (np.roll(values, 1) for values in (high, low, close, middle))
    moved = ((high != low) | (low != last_close)).astype(float)
    with np.errstate(invalid="ignore", divide="ignore"):
        weight = moved / by_bar(mean(moved))
        since_open, since_close, overnight = (
            change - by_bar(mean(change)) * weight
            for change in (middle - open_, middle - last_close, open_ - last_close)
        )
        at_open = -4 * since_open / by_bar(mean(moved * (open_ != high)) + mean(moved * (open_ != low)))
        inside = mean(moved * (last_close != last_high)) + mean(moved * (last_close != last_low))
        at_close = -4 * (last_close - last_middle) / by_bar(inside)
        first = at_open * (open_ - last_middle) + at_close * since_close
        second = at_open * (open_ - last_close) + at_close * overnight
        first_variance, second_variance = (mean(each**2) - mean(each) ** 2 for each in (first, second))
        share = by_bar(np.nan_to_num(second_variance / (first_variance + second_variance), nan=0.5))
        both = share * first + (1 - share) * second
        return mean(both), (mean(both**2) - mean(both) ** 2) / (lengths - 1)
