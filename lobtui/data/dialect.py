"""Working out from a text file's first lines where its table starts, what heads it, and how numbers are spelled."""

import re
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from itertools import chain, pairwise

import duckdb
import polars as pl

NUMBER = re.compile(r"[-+−]?[$€£]?(\d+[.,]?\d*|[.,]\d+|\d{1,3}([., \xa0\u202f']\d{3})+([.,]\d+)?)([eE][-+]?\d+)?")
DATE = re.compile(
    r"(\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|"
    r"[A-Za-z]{3,9} \d\d?,? \d{2,4}|(19|20)\d{6}(?= +\d))([TD _,].*)?"
)
MISSING = ["", ".", "nan", "NaN", "NAN", "NA", "N/A", "n/a", "#N/A", "null", "NULL", "None", "#N/A N/A", "-", "--"]
MISSING += [sign + word for sign in ("", "-") for word in ("inf", "Inf", "Infinity")]  # as a division by zero leaves
_SYMBOL_WORDS, _LIST_WORDS = {"symbol", "ticker", "tickersymbol"}, {"sector", "gicssector", "start", "startdate"}
_TIME_WORDS = {"date", "time", "timestamp", "datetime", "opentime", "observationdate"}
TITLE_LINES = 200


@lru_cache(maxsize=4096)
def plain_name(name: str) -> str:
    """A column name without regard to case, spaces or punctuation."""
    return re.sub(r"[\W_]", "", name.lower())


def first_row(lines: list[str]) -> int | None:
    """The first line with a number or a date, unless it is a title; or the one after the header of a list of stocks."""
    filled = ((k, fields) for k, line in enumerate(lines[:TITLE_LINES]) if any(fields := _fields(line)))
    start = None
    for (k, fields), (after, below) in pairwise(chain(filled, [(-1, [""])])):
        if _has_value(fields):
            is_title = sum(map(bool, fields)) < sum(map(bool, below)) and not _has_value(below) and start is None
            if not is_title:
                return k if start is None else start
        elif (words := set(map(plain_name, fields))) & _SYMBOL_WORDS and words & _LIST_WORDS:
            start = after if after > 0 else None
    return start


def _fields(line: str) -> list[str]:
    return [field.strip(' "\r\n') for field in re.split(r"[,;\t|]", line)]


def _has_value(fields: list[str]) -> bool:
    """Whether a row holds data rather than names.

    A header may number its columns: pandas' does from 0, and others after the one for dates.
    """
    given = [field for field in fields if field]
    if plain_name(fields[0]) in _TIME_WORDS or (len(given) > 3 and all(f == str(k) for k, f in enumerate(given))):
        return False
    return any(NUMBER.fullmatch(field) or DATE.fullmatch(field) for field in given)


def header(above: list[list[str]]) -> tuple[list[str], list[str]]:
    """The names among the rows above the data, and each column's symbol where yfinance has given those a row."""
    rows = [[cell.strip() for cell in row] for row in above[-3:]]
    labelled = {plain_name(row[0]): row[1:] for row in rows}
    if {"price", "ticker"} <= labelled.keys() and len(labelled["price"]) == len(labelled["ticker"]):
        pairs = zip(labelled["ticker"], labelled["price"], strict=True)
        return ["Date", *(f"{symbol} {name}" for symbol, name in pairs)], ["", *labelled["ticker"]]
    # A row of units may lie between the names and the data.
    keyed = [row for row in rows[-2:] if all(row[1:]) and (_TIME_WORDS | _SYMBOL_WORDS) & set(map(plain_name, row))]
    return (keyed[-1] if keyed and len(keyed[-1]) == len(rows[-1]) > 2 else rows[-1] if rows else []), []


@cache
def _sniffer() -> duckdb.DuckDBPyConnection:
    return duckdb.connect(config={"threads": 1, "memory_limit": "256MB", "autoinstall_known_extensions": False})


def delimiter(line: str) -> str:
    text = re.sub('"[^"]*"', "x", line)
    if not re.search(r"[;\t|]", text):
        return ","
    text = re.sub(r"(?<=\d),(?=[\d ])", ".", text)  # or commas in numbers and dates would outvote the delimiter
    return _sniffed(re.sub(r"\d+", "0", text))


@lru_cache(maxsize=256)
def _sniffed(text: str) -> str:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".csv") as file, _sniffer().cursor() as cursor:
        file.write(text)
        file.flush()
        query = "SELECT Delimiter FROM sniff_csv(?, header = false, all_varchar = true, ignore_errors = true)"
        return str(cursor.execute(query, [file.name]).fetchall()[0][0])


@dataclass(frozen=True)
class Numbers:
    """How a file writes its numbers.

    1,234 and 1.234 could each be a thousand. Only another number that cannot be read both ways settles it.
    """

    decimal_comma: bool
    settled: bool

    @classmethod
    def of(cls, cells: Sequence[str], delimiter: str) -> "Numbers":
        text = "\n".join(cells)

        def some_number(pattern: str) -> bool:
            return any(re.search(pattern, cell) and NUMBER.fullmatch(cell) for cell in map(str.strip, cells))

        def is_decimal(mark: str, other: str) -> bool:
            pattern = rf"[{mark}](\d\d?|\d{{4,}})(?!\d)|(^\D*0|\d{{4}}|[{other}]\d+)[{mark}]"
            thousands = rf"[{other}]\d+[{other}]"
            return (mark in text and some_number(pattern)) or bool(
                re.search(thousands, text) and some_number(thousands)
            )

        point, comma = is_decimal(".", ","), is_decimal(",", ".")
        if point != comma:
            return cls(comma, True)
        return cls(delimiter != "," and not some_number("[.]"), False)

    def plain(self, cells: pl.Series) -> pl.Series:
        """Rewrite numbers with a decimal point, and no currency or marks between thousands. 1.5M is 1.5e6."""
        for letter, power in {"K": "e3", "M": "e6", "B": "e9"}.items():
            if cells.str.ends_with(letter).any():  # with decimals only, since 3M is a term or a name
                cells = cells.str.replace(rf"([.,]\d+){letter}$", "${1}" + power)
        cells = cells.str.replace("−", "-", literal=True).str.replace("^(-?)[$€£]", "$1")
        marks = " \xa0\u202f'"
        if self.settled:
            marks += "." if self.decimal_comma else ","
        grouped = cells.str.contains(rf"^[-+]?[1-9]\d{{0,2}}([{marks}]\d{{3}})+([.,]\d+)?$").fill_null(False)
        cells = cells.str.replace_all(f"[{marks}]", "").zip_with(grouped, cells) if grouped.any() else cells
        return cells.str.replace(",", ".", literal=True) if self.decimal_comma else cells
