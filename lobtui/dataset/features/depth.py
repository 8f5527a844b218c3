"""Features of the sizes on offer."""

import math

import polars as pl

from lobtui.dataset.features import Columns, Context, traits

IMBALANCE_LEVELS, IMBALANCE_DECAY = 3, 0.5
_SIDES = ("bid", "ask")


def _balance(bid: pl.Expr, ask: pl.Expr) -> pl.Expr:
    return (bid - ask) / (bid + ask)


@traits(signed="*")
def imbalance(book: Context) -> Columns:
    """Bid depth against ask depth over three levels, weighted towards the best."""
    bid, ask = (
        pl.sum_horizontal(math.exp(-IMBALANCE_DECAY * (j - 1)) * book.size(side, j) for j in book.top(IMBALANCE_LEVELS))
        for side in _SIDES
    )
    return {"imbalance": _balance(bid, ask)}


@traits()
def sizes(book: Context) -> Columns:
    """Log size at each of five levels."""
    return {f"log_{side}_size_{j}": book.size(side, j).log1p() for j in book.top(5) for side in _SIDES}


@traits(signed="*")
def size_ratios(book: Context) -> Columns:
    """Bid size against ask size at each of five levels."""
    return {f"size_ratio_{j}": _balance(book.size("bid", j), book.size("ask", j)) for j in book.top(5)}


@traits(signed="depth_balance_*")
def depth(book: Context) -> Columns:
    """Log size summed to 1, 3 and all levels, and its balance."""
    columns: Columns = {}
    for reach in sorted({1, min(3, book.levels), book.levels}):
        bid, ask = (pl.sum_horizontal(book.size(side, j) for j in book.top(reach)) for side in _SIDES)
        columns |= {f"log_bid_depth_{reach}": bid.log1p(), f"log_ask_depth_{reach}": ask.log1p()}
        columns[f"depth_balance_{reach}"] = _balance(bid, ask)
    return columns


@traits(signed="value_balance_*")
def value(book: Context) -> Columns:
    """Log value on offer at the best level and at all levels, and its balance."""
    columns: Columns = {}
    for reach in sorted({1, book.levels}):
        bid, ask = (
            pl.sum_horizontal(book.price(side, j) * book.size(side, j) for j in book.top(reach)) for side in _SIDES
        )
        columns |= {f"log_bid_value_{reach}": bid.log1p(), f"log_ask_value_{reach}": ask.log1p()}
        columns[f"value_balance_{reach}"] = _balance(bid, ask)
    return columns
