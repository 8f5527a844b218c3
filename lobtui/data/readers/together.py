"""Reading many small tables as one, since each step costs polars as much for 100 rows as for 10,000.

Each file gives the pieces that it would alone. A fault is never reported from here: its file is read alone for that.
"""

import io
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from lobtui.data.input_files import InputFile
from lobtui.data.readers import Piece
from lobtui.data.table import LINE, Table, TextTable, Types
from lobtui.errors import InputError

SMALL_BYTES = 1 << 20
RUN_BYTES = 12 << 20  # of the files that are held at once
_FILE_STEP = 1 << 32  # a joined table's `LINE` is a file's place among its members times this, plus the row's
_CELL_BYTES = 8

Read = Callable[[Table], Iterator[Piece]]


@dataclass(frozen=True)
class _Small:
    table: Table
    size: int
    text: bytes = b""  # its lines of data, if it is text


@dataclass(frozen=True)
class Joined(Table):
    """Tables with the same columns, one below the other. Its file and sample are the first one's."""

    members: list[_Small]

    def batches(self, types: Types, optional: Collection[str] = ()) -> Iterator[pl.DataFrame]:
        first = self.members[0].table
        yield (
            self._from_text(first, types, optional) if isinstance(first, TextTable) else self._stacked(types, optional)
        )

    def _from_text(self, first: TextTable, types: Types, optional: Collection[str]) -> pl.DataFrame:
        text = b"".join(member.text for member in self.members)
        whole = replace(first, file=replace(first.file, stream=lambda: io.BytesIO(text), packed=0))
        rows = self._filled(list(replace(whole, first_line=0, first_byte=0).batches(types, optional)))
        ends = np.cumsum([member.text.count(b"\n") for member in self.members])
        lines = rows[LINE].to_numpy()
        if b'"' in text and lines[-1] != ends[-1] - 1:
            raise self.fault(0, "a quoted cell may hold a line break, so that rows are not lines.")
        return rows.with_columns(pl.Series(LINE, np.searchsorted(ends, lines, "right") * _FILE_STEP + lines))

    def _stacked(self, types: Types, optional: Collection[str]) -> pl.DataFrame:
        own = [self._filled(list(member.table.batches(types, optional))) for member in self.members]
        starts = np.repeat(np.arange(len(own)) * _FILE_STEP, list(map(len, own)))
        return pl.concat(own).rechunk().with_columns(pl.col(LINE) + pl.Series(starts))

    def _filled(self, batches: list[pl.DataFrame]) -> pl.DataFrame:
        if not batches:
            raise self.fault(0, "there are no rows.")
        return pl.concat(batches)


def files_in(table: Table) -> list[InputFile]:
    return [member.table.file for member in table.members] if isinstance(table, Joined) else [table.file]


def file_of_row() -> pl.Expr:
    """Each row's file, as a place in `files_in`."""
    return (pl.col(LINE).cast(pl.Int64) // _FILE_STEP).cast(pl.UInt32)


def pieces(tables: list[Table], manner: Callable[[Table], Hashable], read: Read) -> Iterator[Piece]:
    """Read each table, in order. Small ones of one `manner` are read together, and those whose manner is None alone."""
    for run in _runs(tables):
        alike: dict[Hashable, list[_Small]] = {}
        for small in filter(None, (small for _, small in run)):
            with suppress(InputError):
                if own := manner(small.table):
                    alike.setdefault((own, _dialect(small.table)), []).append(small)
        found: dict[int, list[Piece]] = {}
        for members in alike.values():
            with suppress(InputError):
                for piece in _halving(members, read):
                    found.setdefault(id(piece.origin), []).append(piece)
        for table, _ in run:
            yield from found.get(id(table.file)) or read(table)


def _runs(tables: list[Table]) -> Iterable[list[tuple[Table, _Small | None]]]:
    run, size = [], 0
    for table in tables:
        small = _small(table) if len(tables) > 1 else None
        run.append((table, small))
        if (size := size + (small.size if small else 0)) > RUN_BYTES:
            yield run
            run, size = [], 0
    yield run


def _small(table: Table) -> _Small | None:
    if not isinstance(table, TextTable):
        size = (table.height or 0) * len(table.names) * _CELL_BYTES
        return _Small(table, size) if 0 < size <= SMALL_BYTES else None
    try:
        with table.file.open() as stream:
            text = table.file.read(stream, SMALL_BYTES + 1)
    except InputError:
        return None
    body = text[table.first_byte :].rstrip(b"\r\n") + b"\n"
    is_open = b'"' in body and body.count(b'"') % 2  # another file's quote would close it
    return None if len(text) > SMALL_BYTES or is_open else _Small(table, len(body), body)


def _dialect(table: Table) -> Hashable:
    return tuple(table.names), table.has_header, isinstance(table, TextTable) and (table.delimiter, table.numbers)


def _halving(members: list[_Small], read: Read) -> Iterator[Piece]:
    """Read tables together, or else each half. Stops at the first that has a fault by itself."""
    first = members[0].table
    if len(members) == 1:
        yield from list(read(first))
        return
    try:
        found = list(read(Joined(first.file, first.names, first.has_header, first.sample, members)))
        if len({id(piece.origin) for piece in found}) == len(members):
            yield from found
            return
    except InputError:
        pass
    yield from _halving(members[: len(members) // 2], read)
    yield from _halving(members[len(members) // 2 :], read)
