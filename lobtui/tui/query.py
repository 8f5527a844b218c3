"""A query as the SQL screen runs it: in pages, and open to being cancelled from another thread."""

import tempfile
import time
from pathlib import Path

import duckdb
import pyarrow as pa

from lobtui.data import export, holdout, sql
from lobtui.events.types import Queried
from lobtui.pipeline.query import connect
from lobtui.workspace import Workspace

PAGE_ROWS, PAGE_BYTES = 1_000_000, 2**29
RECORDED_ROWS, RECORDED_CELL = 50, 200
_BATCH_ROWS = 50_000


class Query:
    def __init__(self, workspace: Workspace, text: str) -> None:
        self.text, self._workspace = text, workspace
        self.starts, self.seconds = [0], 0.0  # the first row of each page read so far, and of the next
        self._connection: duckdb.DuckDBPyConnection | None = None
        self._reader: pa.RecordBatchReader | None = None
        self._ahead: pa.RecordBatch | None = None
        self._cancelled = False
        self.sealed_from: str | None = None  # the holdout's date, if the query reads stored data
        self._spool = tempfile.TemporaryDirectory(prefix="lobtui-")

    @property
    def pages(self) -> int:
        return len(self.starts) - 1

    @property
    def has_more(self) -> bool:
        return self._ahead is not None

    def cancel(self) -> None:
        self._cancelled = True
        if self._connection:
            self._connection.interrupt()

    def page(self, number: int) -> pa.Table:
        """A page that has been read, or the next. Those of a long result wait on disk, so that paging back is exact."""
        path = Path(self._spool.name) / f"{number}.arrow"
        if number < self.pages:
            return pa.ipc.open_stream(pa.memory_map(str(path))).read_all()
        started = time.perf_counter()
        with sql.reporting(self.text):
            table = self._read_page()
        self.seconds = time.perf_counter() - started
        self.starts.append(self.starts[-1] + len(table))
        if number or self.has_more:
            with pa.ipc.new_stream(path, table.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer:
                writer.write_table(table)
        return table

    def _read_page(self) -> pa.Table:
        if self._reader is None:
            self._connection = connect(self._workspace, self.text)
            if sql.mentions(self.text, sql.DATA_VIEWS):
                self.sealed_from = holdout.read(self._workspace).date
            self._check()
            self._reader = sql.select(self._connection, self.text).to_arrow_reader(_BATCH_ROWS)
            self._ahead = next(self._reader, None)
        batches, rows, size = [], 0, 0
        while self._ahead is not None and rows < PAGE_ROWS and size < PAGE_BYTES:
            self._check()
            batches.append(self._ahead)
            rows, size = rows + self._ahead.num_rows, size + self._ahead.nbytes
            self._ahead = next(self._reader, None)
        return pa.Table.from_batches(batches, self._reader.schema)

    def _check(self) -> None:
        if self._cancelled:
            raise duckdb.InterruptException

    def write(self, path: Path) -> None:
        """Write the whole result to a file, by running the query again."""
        with connect(self._workspace, self.text) as connection, sql.reporting(self.text):
            sql.to_file(sql.select(connection, self.text), path)

    def record(self, first_page: pa.Table, simulated: bool) -> Queried:
        """Make the session's event for this query, with a bounded part of the result."""
        rows = export.plain_rows(first_page.slice(0, RECORDED_ROWS))
        if any(len(str(value)) > RECORDED_CELL for row in rows for value in row):
            rows = []
        seconds, columns = round(self.seconds, 3), first_page.column_names
        return Queried(self.text, seconds, columns, rows, len(first_page), "", simulated, self.sealed_from)
