"""Vendors' layouts of plain tables, and the usual names of columns. Both are data, in layouts.toml."""

import io
import re
import tomllib
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Any, Literal

import polars as pl
from pydantic import BaseModel, ConfigDict

from lobtui import files
from lobtui.data.columns import find_levels
from lobtui.data.dialect import plain_name
from lobtui.data.input_files import InputFile
from lobtui.data.options import ImportOptions
from lobtui.data.statement import Instrument, Stamp
from lobtui.data.table import Table
from lobtui.errors import InputError

DATA = tomllib.loads(files.read_text(Path(__file__).with_name("layouts.toml")))
TIMES: dict[str, list[str]] = DATA["names"]["times"]
CONTRACT_TERMS: dict[str, list[str]] = DATA["names"]["contracts"]
_TICKS = TIMES | DATA["names"]["ticks"] | CONTRACT_TERMS
NAMES = {kind: (TIMES if kind == "bars" else _TICKS) | DATA["names"][kind] for kind in ("bars", "quotes", "trades")}
_TEXTS = {*TIMES, *CONTRACT_TERMS, "known_ts", "seconds", "symbol", "venue", "interval", "halted"}


class Rule(BaseModel):
    where: str  # SQL over our columns
    because: str


class Layout(BaseModel):
    """One way of writing a table. A row that is `like` an earlier one starts from its keys."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str = ""
    kind: Literal["bars", "quotes", "trades"] | None = None
    source: str = ""  # under which its parts are stored, if not that of any table of its kind
    # How it is recognised: by a header or a shape, and by `file` and `fits` too where they are given.
    header: list[str] = []  # names that it must have. They may hold * and ?
    shape: str = ""  # of a table with no header: OURS:CELL for each column. A cell is a number, and _ is not read
    loose: bool = False  # the shape may also have a `header` that names no close, and one more number at its end
    file: str = ""  # a pattern in the file's name
    fits: str = ""  # SQL that holds for nearly all of the first rows
    # How it is read.
    columns: dict[str, str | list[str]] = {}  # ours to theirs, where the usual names would not find it
    texts: list[str] = []  # columns that formulas read as text
    symbol: str = ""  # a pattern whose group is the symbol in the file's name
    keep: Rule | None = None
    refuse: Rule | None = None
    formulas: dict[str, str] = {}  # SQL for our columns, from those that were read. One that is absent is NULL
    millis_of_day: bool = False  # a bar's `ts` counts from the midnight of the date in the file's name
    unordered: bool = False  # rows may be out of order
    changes_only: bool = False  # an empty quote is an unchanged one
    cumulative: bool = False  # volume and turnover count from the session's start
    # What it says of its rows.
    timezone: str | None = None  # of times that name none
    interval: str | None = None
    stamp: Stamp | None = None
    instrument: Instrument | None = None
    venue: str | None = None
    units: str = ""
    guess: str = ""

    def mapped(self, table: Table, kind: str, given: Mapping[str, str]) -> dict[str, str]:
        """Map our columns to the table's: the user's come first, then the layout's, then the usual names."""
        if self.shape:
            found = {
                ours: name for (ours, _), name in zip(_places(self.shape), table.named, strict=False) if ours != "_"
            }
        else:
            usual = _usual(tuple(table.names), kind)
            own: dict[str, str] = {}
            for ours, theirs in self.columns.items():
                free = [name for name in _named(table, theirs) if name not in own.values()]
                own |= {ours: free[0]} if free else {}
            found = _amended({ours: name for ours, name in usual.items() if ours not in self.columns}, own)
        return _amended(found, table.mapped({}, given))

    def split(self, columns: Mapping[str, str]) -> tuple[dict[str, str], dict[str, str]]:
        """The columns of text, and those of numbers."""
        texts = {ours: name for ours, name in columns.items() if ours in _TEXTS or ours in self.texts}
        return texts, {ours: name for ours, name in columns.items() if ours not in texts}

    def batches(
        self, table: Table, texts: Mapping[str, str], numbers: Mapping[str, str], optional: Collection[str]
    ) -> Iterator[pl.DataFrame]:
        """Read the rows that the layout keeps, under our names and in our units."""
        notes = table.file.notes
        notes.layout = self.name or notes.layout
        notes.units |= {self.units} - {""}
        notes.guesses |= {self.guess} - {""}
        formulas = {ours: pl.sql_expr(formula) for ours, formula in self.formulas.items()}
        keep = pl.sql_expr(self.keep.where) if self.keep else pl.lit(True)
        absent = {name for each in (keep, *formulas.values()) for name in each.meta.root_names()} - {*texts, *numbers}
        nulls = {name: pl.lit(None, pl.String if name in self.texts else pl.Float64) for name in sorted(absent)}
        for batch in table.renamed(texts, numbers, optional=[*optional, *self.texts, "venue"]):
            kept = batch.with_columns(**nulls).filter(keep).with_columns(**formulas)
            if self.keep and kept.height < batch.height:
                notes.choices.add(self.keep.because)
            if kept.height:
                yield kept

    def check(self, table: Table, rows: pl.DataFrame) -> None:
        """Refuse rows whose units are not known. They have their `symbol` by now."""
        if self.refuse and rows.select(pl.sql_expr(self.refuse.where).any()).item():
            raise InputError(
                f"{table.file} cannot be read as it is: {self.refuse.because}. Convert them with "
                '--select "SELECT ... AS ts, ... AS price, ... * 0.01 AS size FROM file".'
            )

    def matches(self, table: Table) -> bool:
        """Whether a table that `has_columns` also has the name and the cells that are asked for."""
        if self.file and not re.search(self.file, PurePosixPath(table.file.name).stem):
            return False
        cells = zip(_places(self.shape), table.named, strict=False)
        if not all(re.fullmatch(cell, table.first(name)) for (_, cell), name in cells):
            return False
        if self.shape and len(table.named) > len(_places(self.shape)) and not table.is_numeric(table.named[-1]):
            return False
        return not self.fits or self._fits(table)

    def has_columns(self, table: Table) -> bool:
        has_header = all(_named(table, name) for name in self.header)
        if not self.shape:
            return has_header
        spare = len(table.named) - len(_places(self.shape))
        if spare not in (0, self.loose):
            return False
        nameless = not table.has_header or all(map(str.isdecimal, table.named[: len(_places(self.shape))]))
        return nameless or (self.loose and has_header and not table.find("close"))

    def _fits(self, table: Table) -> bool:
        texts, numbers = self.split(self.mapped(table, self.kind or "", {}))
        cells = pl.DataFrame({ours: first_cells(table, name) for ours, name in (texts | numbers).items()})
        rows = cells.with_columns(pl.col(*numbers).str.replace(",", ".").cast(pl.Float64, strict=False))
        condition = pl.sql_expr(self.fits)
        if not set(condition.meta.root_names()) <= set(rows.columns):
            return False
        return bool(rows.select(condition.fill_null(False).mean() >= 0.9).item())


@lru_cache
def _places(shape: str) -> list[tuple[str, str]]:
    """Our name for each column of a shape, and the pattern of its cells."""
    places = (place.partition(":") for place in shape.split())
    return [(ours, DATA["cells"][cell or "number"]) for ours, _, cell in places]


def first_cells(table: Table, name: str) -> pl.Series:
    place = table.names.index(name)
    return pl.Series([row[place].strip() if place < len(row) else "" for row in table.sample], dtype=pl.String)


def _named(table: Table, spellings: str | list[str]) -> list[str]:
    """The table's columns that have any of these spellings, in their order."""
    found = []
    for spelling in [spellings] if isinstance(spellings, str) else spellings:
        if "*" in spelling:
            found += [name for name in table.names if fnmatchcase(plain_name(name), spelling.lower())]
        elif name := table.find(spelling):
            found.append(name)
    return found


@lru_cache(maxsize=64)
def _usual(names: tuple[str, ...], kind: str) -> Mapping[str, str]:
    """Map our columns to those that have the usual names."""
    return _headed(names).mapped(NAMES[kind]) | (find_levels(names) if kind == "quotes" else {})


def _headed(names: tuple[str, ...], has_header: bool = True) -> Table:
    """A table with no rows, for what many files' headers have in common."""
    return Table(InputFile("", "", io.BytesIO), list(names), has_header, [])


def _amended(found: dict[str, str], later: dict[str, str]) -> dict[str, str]:
    return {ours: name for ours, name in found.items() if name not in later.values()} | later


def _loaded(rows: list[dict[str, Any]]) -> list[Layout]:
    layouts: list[Layout] = []
    for row in rows:
        like = [layout for layout in layouts if layout.name == row.get("like")]
        inherited = like[0].model_dump() if "like" in row else {}
        layouts.append(Layout(**inherited | {key: value for key, value in row.items() if key != "like"}))
    return layouts


LAYOUTS = _loaded(DATA["layout"])
PLAIN = Layout()  # a table with the usual names


def of(table: Table, options: ImportOptions) -> Layout:
    """The first layout that matches. A user who names columns, or says what the table is, overrules a shape."""
    for place in _with_columns(tuple(table.names), table.has_header):
        layout = LAYOUTS[place]
        overruled = options.kind not in (None, layout.kind) or (options.columns and layout.shape and not layout.source)
        if not overruled and place not in table.matched:
            table.matched[place] = layout.matches(table)
        if not overruled and table.matched[place]:
            return layout
    return PLAIN


@lru_cache(maxsize=64)
def _with_columns(names: tuple[str, ...], has_header: bool) -> list[int]:
    """The places of the layouts that a table may have, going by its header."""
    table = _headed(names, has_header)
    return [place for place, layout in enumerate(LAYOUTS) if layout.has_columns(table)]
