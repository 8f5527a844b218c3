"""One reader per vendor. Each takes the files that it recognises, and yields days of a book, or pieces."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path
from textwrap import shorten

import polars as pl

from lobtui.data.input_files import InputFile
from lobtui.data.options import ImportOptions
from lobtui.data.statement import Instrument, Statement
from lobtui.data.store import Kind, Part, Pool, Quality, Store
from lobtui.data.table import NoRows, Table, open_table

# Asked in this order. Each is `read(inbox) -> Iterator[ParsedDay | Piece]`.
READERS = {
    "fi2010": "lobtui.data.readers.fi2010:read",
    "bybit": "lobtui.data.readers.bybit:read",
    "databento": "lobtui.data.readers.databento:read",
    "tardis": "lobtui.data.readers.tardis:read",
    "binance": "lobtui.data.readers.bars:read_klines",
    "funding": "lobtui.data.readers.series:read_funding",
    "french": "lobtui.data.readers.series:read_french",
    "fred": "lobtui.data.readers.series:read_fred",
    "ohlcv": "lobtui.data.readers.bars:read",
    "list": "lobtui.data.readers.lists:read",
    "lobster": "lobtui.data.readers.lobster:read",
    "snapshots": "lobtui.data.readers.snapshots:read",
    "trades": "lobtui.data.readers.trades:read",
    "table": "lobtui.data.readers.series:read",
}


@dataclass(frozen=True)
class ParsedDay:
    """One symbol's day. A batch has `ts, type, order_id, size, price, side, halted, mid, spread` and the levels."""

    symbol: str
    date: date
    timezone: str
    instrument: Instrument
    origin: InputFile
    batches: Iterator[pl.DataFrame]
    in_file: Statement = field(default_factory=Statement)


@dataclass(frozen=True)
class Piece:
    """One symbol's bars or one series at one interval, or a list, with the columns of `timeseries.SCHEMAS`."""

    kind: Kind
    symbol: str
    origin: InputFile
    rows: pl.DataFrame
    interval: str = ""
    timezone: str = "UTC"
    instrument: Instrument = "shares"
    quality: Quality = field(default_factory=Quality)
    jumps: tuple[tuple[str, float], ...] = ()
    in_file: Statement = field(default_factory=Statement)


def is_dbn(file: InputFile) -> bool:
    return file.name.lower().endswith(".dbn")


@dataclass
class Inbox:
    """The files of one import that no reader has taken yet."""

    files: list[InputFile]
    options: ImportOptions
    scratch: Path
    store: Store
    options_for: Callable[[InputFile], ImportOptions]  # with the zone of a file of prices, if its venue is known
    has_books: bool = False  # some reader has found a day of one
    _tables: dict[str, Table | NoRows] = field(default_factory=dict)

    def table(self, file: InputFile) -> Table:
        opened = self._opened(file)
        if isinstance(opened, NoRows):
            raise opened
        return opened

    def _opened(self, file: InputFile) -> Table | NoRows:
        if str(file) not in self._tables:
            try:
                self._tables[str(file)] = open_table(file)
            except NoRows as error:
                self._tables[str(file)] = error
        return self._tables[str(file)]

    def take(self, wanted: Callable[[InputFile], object]) -> list[InputFile]:
        verdicts = [(file, bool(wanted(file))) for file in self.files]
        self.files = [file for file, taken in verdicts if not taken]
        return [file for file, taken in verdicts if taken]

    def take_tables(self, wanted: Callable[[Table], object]) -> list[Table]:
        files = self.take(
            lambda file: not is_dbn(file) and isinstance(table := self._opened(file), Table) and wanted(table)
        )
        return [self.table(file) for file in files]

    def why_left(self, file: InputFile) -> str:
        opened = self._opened(file)
        if isinstance(opened, NoRows):
            return str(opened)
        rows = [opened.names] * opened.has_header + opened.sample[:2]
        shown = "".join(f"\n  {shorten(', '.join(row), 110, placeholder=' ...')}" for row in rows)
        if opened.has_header:
            cause, example = "its columns do not name a time with prices or other values", "ts=NAME --column close=NAME"
        else:
            cause, example = "it has no header", "ts=1 --column close=5, counting from 1"
        return (
            f"{file} is in no known layout, and {cause}. It starts:{shown}\n"
            f"Name its columns, as in --column {example}. Trades need price and size, and quotes bid_px_1 and "
            'ask_px_1. --select "SELECT ... FROM file" can compute them.'
        )

    @cached_property
    def _parts(self) -> list[Part]:
        return self.store.parts()

    def stored(self, source: str, symbol: str, venue: str | None, day: date, with_trades: bool) -> pl.LazyFrame | None:
        """The newest stored copy of a day that has its trades, or its book."""
        parts = [p for p in self._parts if (p.symbol, p.date, p.source) == (symbol, str(day), source)]
        parts = [part for part in parts if part.in_file.venue in (None, venue)]  # 0.2.0 kept none
        parts = [part for part in parts if (part.quality.executions if with_trades else part.levels)]
        return Pool(self.store, parts).scan(parts[-1]) if parts else None
