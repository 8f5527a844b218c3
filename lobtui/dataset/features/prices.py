"""Features of the prices on offer, relative to the mid so that they carry over between days and symbols."""

import polars as pl

from lobtui.data.columns import level_columns
from lobtui.dataset.features import BPS, MID, Columns, Context, traits


def _bps(book: Context, difference: pl.Expr) -> pl.Expr:
    return difference / book.at(MID) * BPS


@traits()
def spreads(book: Context) -> Columns:
    """Ask less bid at each of five levels."""
    return {f"spread_{j}": _bps(book, book.price("ask", j) - book.price("bid", j)) for j in book.top(5)}


@traits()
def steps(book: Context) -> Columns:
    """The distance from each of five levels to the one before, the first from the mid."""
    return {
        f"{side}_step_{j}": _bps(book, (book.price(side, j) - inner).abs())
        for j in book.top(5)
        for side in ("bid", "ask")
        for inner in [book.price(side, j - 1) if j > 1 else book.at(MID)]
    }


@traits(signed="*")
def microprice(book: Context) -> Columns:
    """Each level's prices weighted by the opposite sizes, against the mid, for five levels."""
    columns = {}
    for j in book.top(5):
        bid, ask = book.size("bid", j), book.size("ask", j)
        weighted = (book.price("ask", j) * bid + book.price("bid", j) * ask) / (bid + ask)
        columns[f"microprice_{j}"] = _bps(book, weighted - book.at(MID))
    return columns


@traits(signed="*_px_*")
def raw_book(book: Context) -> Columns:
    """Every level's price against the mid and its log size, in the order that DeepLOB's convolutions expect."""
    raw = {name: book.at(pl.col(name)) for name in level_columns(book.levels)}
    if book.normalised:
        return {f"raw_{name}": column for name, column in raw.items()}
    return {
        f"raw_{name}": _bps(book, column - book.at(MID)) if "_px_" in name else column.fill_null(0).log1p()
        for name, column in raw.items()
    }
