"""Picking a study's days from the store."""

from lobtui.data.store import Books
from lobtui.errors import InputError, unknown
from lobtui.study.schema import Data, Study
from lobtui.text import counted


def in_dates(books: Books, data: Data) -> Books:
    first, last = str(data.start or "0"), str(data.end or "9")
    parts = [part for part in books.parts if first <= part.date <= last]
    if not parts:
        raise InputError(
            f"No day lies between data.start and data.end. The data runs from {books.parts[0].date} "
            f"to {books.parts[-1].date}."
        )
    return Books(books.store, parts)


def sampled(books: Books, data: Data) -> Books:
    """The days that the study draws its samples from."""
    books = in_dates(books, data)
    wanted = set(match_symbols(data.symbols, [part.symbol for part in books.parts], "data.symbols"))
    return Books(books.store, [part for part in books.parts if not wanted or part.symbol in wanted])


def needed(books: Books, study: Study) -> Books:
    """The days that a run reads. Its SQL may read other symbols than those it samples."""
    own = sampled(books, study.data)
    return in_dates(books, study.data) if study.has_sql else own


def match_symbols(names: list[str], symbols: list[str], key: str) -> list[str]:
    known = {symbol.upper(): symbol for symbol in symbols} | {symbol: symbol for symbol in symbols}
    for name in names:
        if name not in known and name.upper() not in known:
            raise InputError(f"{key}: {unknown('symbol', name, set(symbols))}")
    return [known.get(name) or known[name.upper()] for name in names]


def describe(books: Books) -> str:
    symbols, dates = (sorted({getattr(part, name) for part in books.parts}) for name in ("symbol", "date"))
    who = ", ".join(symbols) if len(symbols) <= 3 else counted(len(symbols), "symbol")
    return f"{who} {dates[0]}" + (f" to {dates[-1]}" if len(dates) > 1 else "")
