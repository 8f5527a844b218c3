"""Picking a study's days from the store."""

from lobtui.data.store import Pool
from lobtui.errors import InputError, unknown
from lobtui.study.schema import Data, Study
from lobtui.text import counted


def in_dates(books: Pool, data: Data) -> Pool:
    first, last = str(data.start or "0"), str(data.end or "9")
    parts = [part for part in books.parts if first <= part.date <= last]
    if not parts:
        raise InputError(
            f"No day lies between data.start and data.end. The data runs from {books.parts[0].date} "
            f"to {books.parts[-1].date}."
        )
    return Pool(books.store, parts)


def sampled(books: Pool, data: Data) -> Pool:
    """The days that the study draws its samples from."""
    books = in_dates(books, data)
    wanted = set(match_symbols(data.symbols, [part.symbol for part in books.parts], "data.symbols"))
    return Pool(books.store, [part for part in books.parts if not wanted or part.symbol in wanted])


def needed(books: Pool, study: Study) -> Pool:
    """The days that a run reads. Its SQL may read other symbols than those it samples."""
    own = sampled(books, study.data)
    return in_dates(books, study.data) if study.has_sql else own


def match_symbols(names: list[str], symbols: list[str], key: str) -> list[str]:
    known = {symbol.upper(): symbol for symbol in symbols} | {symbol: symbol for symbol in symbols}
    for name in names:
        if name not in known and name.upper() not in known:
            raise InputError(f"{key}: {unknown('symbol', name, set(symbols))}")
    return [known.get(name) or known[name.upper()] for name in names]


def describe(books: Pool) -> str:
    symbols, dates = (sorted({getattr(part, name) for part in books.parts}) for name in ("symbol", "date"))
    who = ", ".join(symbols) if len(symbols) <= 3 else counted(len(symbols), "symbol")
    return f"{who} {dates[0]}" + (f" to {dates[-1]}" if len(dates) > 1 else "")
