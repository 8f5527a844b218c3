"""DuckDB as a read-only window on the store: the views, and the guard on users' queries."""

import glob
import re
import shutil
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import duckdb
import pyarrow as pa

from lobtui import files, memory, resources
from lobtui.data import export, holdout
from lobtui.data.columns import BAR_EXTRAS, BAR_VALUES, KEYS, SNAPSHOT_VALUES, level_columns
from lobtui.data.store import Kind, Part, Pool, overlapping
from lobtui.errors import InputError
from lobtui.text import byte_size, sql_name, sql_string
from lobtui.workspace import Workspace

Value = TypeVar("Value")
_WATCHER: ContextVar[Callable[[], None]] = ContextVar("watcher", default=lambda: None)
BOOK_VIEWS = ("book", "trades")
DATA_VIEWS = (*BOOK_VIEWS, "bars", "series", "members", "sectors")
_WHEN = {"date": "DATE", "seq": "BIGINT", "ts": "TIMESTAMP_NS"}
_SLOT = {"interval": "VARCHAR", **_WHEN, "known_ts": "TIMESTAMP_NS"}
_EVENT = {"local_time": "TIME", "type": "TINYINT", "order_id": "BIGINT", "size": "DOUBLE", "price": "DOUBLE"}
_EVENT |= {"side": "TINYINT", "halted": "BOOLEAN", **dict.fromkeys(("mid", "spread", *level_columns(1)), "DOUBLE")}
# Those of a kind that the workspace has none of.
_COLUMNS: dict[Kind, dict[str, str]] = {
    "book": {"symbol": "VARCHAR", **_WHEN, **_EVENT, **dict.fromkeys(SNAPSHOT_VALUES, "DOUBLE")},
    "bars": {"symbol": "VARCHAR", **_SLOT, **dict.fromkeys(BAR_VALUES, "DOUBLE")},
    "series": {"name": "VARCHAR", **_SLOT, "value": "DOUBLE"},
    "members": {"symbol": "VARCHAR", "start": "DATE", "end": "DATE"},
    "sectors": dict.fromkeys(("symbol", "sector", "industry"), "VARCHAR"),
}
_CONFIG = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_BATCH_ROWS = 50_000
_JOIN_ADVICE = "Look for a join that lacks a condition, or ask for fewer rows or columns"
_SESSION = "SET TimeZone = 'UTC'; SET python_enable_replacements = false; SET enable_progress_bar = false"


class QueryError(InputError):
    """A query failed. `place` is the (line, column) of the fault, from 0, where DuckDB gives one."""

    def __init__(self, message: str, place: tuple[int, int] | None = None) -> None:
        super().__init__(message)
        self.place = place


def _memory_bytes() -> int:
    """What DuckDB may hold. A result that is brought back whole may hold as much again."""
    return memory.limit() // 2


def _disk_bytes(path: Path) -> int:
    """What a query may write here: half of the free space."""
    return shutil.disk_usage(next(folder for folder in path.absolute().parents if folder.exists())).free // 2


def blank(spill: Path | None = None, threads: int | None = None) -> duckdb.DuckDBPyConnection:
    """A new in-memory database, which spills to this folder. Call `seal` before it sees a user's SQL."""
    threads = threads or resources.cores()
    connection = duckdb.connect(config={**_CONFIG, "threads": threads, "memory_limit": f"{_memory_bytes()}B"})
    connection.execute(f"{_SESSION}; SET temp_directory = {sql_string(spill or '')}")
    if spill:
        connection.execute(f"SET max_temp_directory_size = '{min(2 * memory.limit(), _disk_bytes(spill))}B'")
    return connection


def _spilling(workspace: Workspace, threads: int | None) -> duckdb.DuckDBPyConnection:
    """A database that spills to the workspace, if that can be written. What a killed process left there is cleared."""
    held, spill = ExitStack(), None
    with suppress(OSError):
        if workspace.store.is_dir():
            spill = held.enter_context(files.scratch(workspace.scratch))
    connection = blank(spill, threads)
    weakref.finalize(connection, held.close)
    return connection


def seal(connection: duckdb.DuckDBPyConnection, readable: Sequence[Path] = ()) -> None:
    """Shut the connection off from every file but these, and from the network, for good."""
    allowed = {*map(str, readable), *map(_as_pattern, readable)}
    connection.execute(f"SET allowed_paths = [{', '.join(map(sql_string, allowed))}]")
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")


def _as_pattern(path: Path) -> str:
    """Escape a path, which DuckDB reads as a pattern, so that a folder such as "study [2]" is found."""
    return glob.escape(str(path))


def read_parquet(paths: Sequence[Path], options: str = "") -> str:
    patterns = map(_as_pattern, paths)
    return f"read_parquet([{', '.join(map(sql_string, patterns))}], hive_partitioning = false{options})"


def create_views(connection: duckdb.DuckDBPyConnection, names: Sequence[str]) -> None:
    """The views in sql/views, over tables or views named `stored_book`, `stored_bars` and so on."""
    for name in names:
        connection.execute(files.read_text(resources.bundled("sql") / "views" / f"{name}.sql"))


def create_book_views(connection: duckdb.DuckDBPyConnection) -> None:
    create_views(connection, BOOK_VIEWS)


def empty(columns: Mapping[str, str]) -> str:
    return f"SELECT {', '.join(f'NULL::{kind} AS {sql_name(name)}' for name, kind in columns.items())} WHERE false"


def schema_of(part: Part) -> tuple[str, int, str, tuple[str, ...]]:
    """What parts share whose files have the same columns. Deeper books sort first."""
    return part.kind, -part.levels, part.source if part.kind == "book" else "", part.extras


def _stored_book(pool: Pool, held: Mapping[str, tuple[list[Path], bool]]) -> list[str]:
    # Files of one source and depth share a schema, which spares DuckDB from opening each of them to bind a query.
    deepest_first = sorted(pool.parts, key=schema_of)
    selects = []
    for _, group in groupby(deepest_first, lambda part: (schema_of(part), held[part.id][1] and part.id)):
        parts = list(group)
        source = read_parquet([path for part in parts for path in held[part.id][0]])
        runs_on = held[parts[0].id][1]  # past the part's rows, as a day that is being recorded may
        selects.append(f"SELECT * FROM {source} WHERE seq < {parts[0].rows}" if runs_on else f"SELECT * FROM {source}")
    return [*selects, empty(dict.fromkeys(SNAPSHOT_VALUES, "DOUBLE"))] if selects else []


def _stored_pieces(pool: Pool, kind: str) -> list[str]:
    """Make the SELECTs of stored pieces. Only those that overlap pay for finding the newest of each row."""
    tied = overlapping(pool.parts) if kind in ("bars", "series") else {part.id for part in pool.parts}
    apart = sorted((p for p in pool.parts if p.id not in tied), key=lambda part: (part.extras, part.symbol, part.date))
    groups = groupby(apart, lambda part: part.extras)
    selects = [f"SELECT * FROM {read_parquet([pool.path(part) for part in parts])}" for _, parts in groups]
    if overlaps := [part for part in pool.parts if part.id in tied]:
        mixed = len({part.extras for part in overlaps}) > 1
        source = read_parquet(list(map(pool.path, overlaps)), ", union_by_name = true" if mixed else "")
        newest = f"row_number() OVER (PARTITION BY {', '.join(map(sql_name, KEYS[kind]))} ORDER BY file_index DESC) = 1"
        selects.append(f"SELECT * FROM {source} QUALIFY {newest}")
    return [*selects, empty(dict.fromkeys(BAR_EXTRAS, "DOUBLE"))] if selects and kind == "bars" else selects


def connect(
    workspace: Workspace,
    pool: Pool | None,
    results: Mapping[str, tuple[str, Sequence[Path]]] | None = None,
    threads: int | None = None,
) -> duckdb.DuckDBPyConnection:
    """A connection with views of the pool's unsealed rows, and a view for each of `results`: its SELECT and files."""
    connection = _spilling(workspace, threads)
    paths: list[Path] = []
    if pool:
        pool = holdout.visible(pool)
        held = {part.id: pool.files(part) for part in pool.parts}
        for kind, columns in _COLUMNS.items():
            own = pool.of(kind)
            selects = _stored_book(own, held) if kind == "book" else _stored_pieces(own, kind)
            connection.execute(
                f"CREATE VIEW stored_{kind} AS {' UNION ALL BY NAME '.join(selects or [empty(columns)])}"
            )
        create_views(connection, DATA_VIEWS)
        paths += [path for own_paths, _ in held.values() for path in own_paths]
    for name, (select, sources) in (results or {}).items():
        connection.execute(f"CREATE VIEW {sql_name(name)} AS {select}")
        paths += sources
    seal(connection, paths)
    return connection


def mentions(query: str, views: Sequence[str]) -> bool:
    """Whether a query could need any of the views. Those that it cannot are not set up."""
    words = {word.removeprefix("stored_") for word in re.findall(r"\w+", query.lower())}
    return not words.isdisjoint({*views, "show", "information_schema", "duckdb_views", "duckdb_columns"})


def needed(pool: Pool, query: str) -> Pool:
    """Drop the kinds of data that a query cannot read, whose files need then not be opened."""
    views: dict[Kind, list[str]] = {kind: [kind] for kind in _COLUMNS}
    views["book"].append("trades")
    kinds = {kind for kind, names in views.items() if mentions(query, names)}
    return replace(pool, parts=[part for part in pool.parts if part.kind in kinds])


def select(connection: duckdb.DuckDBPyConnection, query: str) -> duckdb.DuckDBPyRelation:
    """Run one SELECT. Anything else could write to the store's files."""
    with reporting(query):
        statements = connection.extract_statements(query)
        if len(statements) != 1:
            raise QueryError(f"Give one SELECT statement. This holds {len(statements)}.")
        if statements[0].type != duckdb.StatementType.SELECT:
            hint = " A PIVOT must list its values: ON side IN (1, -1)." if "pivot" in query.lower() else ""
            raise QueryError(f"Only SELECT statements are allowed, so that a query cannot change anything.{hint}")
        try:
            return connection.sql(query)
        except (duckdb.BinderException, duckdb.CatalogException):
            connection.execute(query)  # fails in the same way, and says where
            raise


def answer(connection: duckdb.DuckDBPyConnection, query: str, use: Callable[[duckdb.DuckDBPyRelation], Value]) -> Value:
    """Run a query and use its rows."""
    with reporting(query):
        return interruptibly(connection, lambda: use(select(connection, query)))


@contextmanager
def watched(by: Callable[[], None]) -> Iterator[None]:
    """Call this ten times a second for as long as a query runs `interruptibly`. What it raises ends the query."""
    token = _WATCHER.set(by)
    try:
        yield
    finally:
        _WATCHER.reset(token)


def interruptibly(connection: duckdb.DuckDBPyConnection, use: Callable[[], Value]) -> Value:
    """Use the connection in another thread, since DuckDB would keep this one from seeing Ctrl+C or a stop."""
    with ThreadPoolExecutor(1) as pool:
        work = pool.submit(use)
        try:
            while not wait([work], 0.1).done:  # once polars is loaded, a signal does not end a wait with no time limit
                _WATCHER.get()()
            return work.result()
        finally:
            while not work.done():
                connection.interrupt()
                wait([work], 0.05)


def whole(rows: duckdb.DuckDBPyRelation | pa.RecordBatchReader, advice: str = _JOIN_ADVICE) -> pa.Table:
    """Bring a result into memory, unless it is over the limit."""
    reader = rows if isinstance(rows, pa.RecordBatchReader) else rows.to_arrow_reader(_BATCH_ROWS)
    batches, size = [], 0
    for batch in reader:
        batches.append(batch)
        if (size := size + batch.nbytes) > _memory_bytes():
            raise QueryError(
                f"The result passed its limit of {byte_size(_memory_bytes())} at row {sum(map(len, batches)):,}. "
                f"{advice}; or raise {memory.VARIABLE}."
            )
    return pa.Table.from_batches(batches, reader.schema)


def to_file(rows: duckdb.DuckDBPyRelation, path: Path) -> int:
    """Write a user's result, unless it would take too much of the disk. Returns the number of rows."""
    return export.to_file(rows.to_arrow_reader(2 * _BATCH_ROWS), path, most_bytes=_disk_bytes(path))


@contextmanager
def reporting(query: str) -> Iterator[None]:
    """Turn DuckDB's errors into ours."""
    try:
        yield
    except duckdb.InterruptException:
        raise QueryError("The query was cancelled.") from None
    except duckdb.PermissionException:
        raise QueryError("A query may read only the workspace's views. Import the file instead.") from None
    except BrokenPipeError:  # whoever reads the rows has had enough
        raise
    except (duckdb.Error, OSError) as error:  # Arrow reports a fault in a later batch as an OSError
        if str(error).startswith("Out of Memory Error"):
            raise QueryError(
                f"The query needs more than its {byte_size(_memory_bytes())} of memory, and what it may spill to the "
                f"disk. {_JOIN_ADVICE}; or raise {memory.VARIABLE}."
            ) from None
        raise QueryError(str(error).strip(), _place(str(error), query)) from None


def _place(message: str, query: str) -> tuple[int, int] | None:
    match = re.search(r"^(LINE (\d+): (?:\.\.\.)?)(.*?)(?:\.\.\.)?\n( *)\^", message, re.MULTILINE)
    lines = query.split("\n")
    if not match or int(match[2]) > len(lines):
        return None
    row = int(match[2]) - 1
    return row, max(lines[row].find(match[3]), 0) + len(match[4]) - len(match[1])
