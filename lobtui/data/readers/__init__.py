"""One reader per vendor. Each takes the files that it recognises, and yields their days as streams of rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path

import polars as pl

from lobtui.data.options import ImportOptions
from lobtui.data.sources import SourceFile
from lobtui.data.store import Instrument
from lobtui.data.table import Table, open_table

# Asked in this order. Each is `read(inbox) -> Iterator[Day]`.
READERS = {
    "lobster": "lobtui.data.readers.lobster:read",
}


@dataclass(frozen=True)
class Day:
    """One symbol's day. A batch has `ts, type, order_id, size, price, side, halted, mid, spread` and the levels."""

    symbol: str
    date: date
    timezone: str
    instrument: Instrument
    origin: SourceFile
    batches: Iterator[pl.DataFrame]


@dataclass
class Inbox:
    """The files of one import that no reader has taken yet."""

    files: list[SourceFile]
    options: ImportOptions
    scratch: Path
    _tables: dict[str, Table] = field(default_factory=dict)

    def table(self, file: SourceFile) -> Table:
        if str(file) not in self._tables:
            self._tables[str(file)] = open_table(file)
        return self._tables[str(file)]

    def take(self, wanted: Callable[[SourceFile], object]) -> list[SourceFile]:
        verdicts = [(file, bool(wanted(file))) for file in self.files]
        self.files = [file for file, taken in verdicts if not taken]
        return [file for file, taken in verdicts if taken]
