"""The book as it stands, in units of its own recent spread and depth, so that symbols and days can be pooled."""

import math

import polars as pl

from lobtui.dataset.features import BPS, LOOK_BACK, MID, Columns, Context, traits

LEVELS = 5
_SIDES = ("bid", "ask")
_ROUND_TICKS = 10


def usual(per_sample: pl.Expr) -> pl.Expr:
    """The mean over the look-back."""
    return per_sample.rolling_mean(LOOK_BACK, min_samples=1)


def usual_spread(book: Context) -> pl.Expr:
    return usual(book.at(pl.col("spread")))


def usual_size(book: Context) -> pl.Expr:
    """Of one level."""
    return usual(pl.mean_horizontal(book.size(side, j) for side in _SIDES for j in book.top(LEVELS)))


@traits(signed="queue_ratio_* queue_balance", look_back=LOOK_BACK)
def queues(book: Context) -> Columns:
    """Bid size against ask size, by level and summed, and sizes against their usual value."""
    unit = usual_size(book)

    def log_size(side: str, levels: range) -> pl.Expr:
        return (pl.sum_horizontal(book.size(side, j) for j in levels) / unit + 1e-3).log()

    spans = {str(j): range(j, j + 1) for j in book.top(LEVELS)}
    spans |= {f"to_{j}": book.top(j) for j in sorted({2, 3, LEVELS, book.levels}) if 1 < j <= book.levels}
    bid, ask = (book.size(side, 1) for side in _SIDES)
    return {
        **{f"queue_ratio_{name}": log_size("bid", span) - log_size("ask", span) for name, span in spans.items()},
        "queue_balance": (bid - ask) / (bid + ask),
        **{f"queue_{side}": log_size(side, book.top(1)) for side in _SIDES},
        "queue_depth": log_size("bid", book.top(LEVELS)) + log_size("ask", book.top(LEVELS)),
    }


@traits(signed="level_mid_* round_price", look_back=LOOK_BACK)
def quotes(book: Context) -> Columns:
    """The spread, the tick, each level's mid against the best's, and the nearness of a round price."""
    mid, spread, unit = book.at(MID), book.at(pl.col("spread")), usual_spread(book)
    gaps = [(book.price(side, j) - book.price(side, j - 1)).abs() for side in _SIDES for j in book.top(3)[1:]]
    tick = pl.min_horizontal(spread, *(pl.when(gap > 0).then(gap) for gap in gaps))
    tick = tick.rolling_min(LOOK_BACK, min_samples=1)
    phase = 2 * math.pi * mid / (_ROUND_TICKS * tick)
    columns = {
        "spread_ticks": (spread / tick).log(),
        "spread_to_usual": (spread / unit).log(),
        "usual_spread_bps": unit / mid * BPS,
        "round_price": phase.sin(),
        "round_price_nearness": phase.cos(),
    }
    for j in book.top(LEVELS)[1:]:
        bid, ask = book.price("bid", j), book.price("ask", j)
        columns[f"level_mid_{j}"] = (((bid + ask) / 2 - mid) / unit).fill_null(0)
    return {name: column.round(6) for name, column in columns.items()}
