"""DuckDB as a read-only window on the store: the views, and the guard on users' queries."""

import glob
import re
import secrets
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import TypeVar

import duckdb

from lobtui import files, resources
from lobtui.data.store import Pool
from lobtui.errors import InputError
from lobtui.text import sql_name, sql_string
from lobtui.workspace import Workspace

Value = TypeVar("Value")
BOOK_VIEWS = ("book", "trades")
_CONFIG = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
_SESSION = "SET TimeZone = 'UTC'; SET python_enable_replacements = false; SET enable_progress_bar = false"


class QueryError(InputError):
    """A query failed. `place` is the (line, column) of the fault, from 0, where DuckDB gives one."""

    def __init__(self, message: str, place: tuple[int, int] | None = None) -> None:
        super().__init__(message)
        self.place = place


def blank(spill: Path | None = None, threads: int | None = None) -> duckdb.DuckDBPyConnection:
    """A new in-memory database. Call `seal` before it sees a user's SQL."""
    connection = duckdb.connect(config={**_CONFIG, "threads": threads or resources.cores()})
    connection.execute(f"{_SESSION}; SET temp_directory = {sql_string(spill or '')}")
    return connection


def seal(connection: duckdb.DuckDBPyConnection, readable: Sequence[Path] = ()) -> None:
    """Shut the connection off from every file but these, and from the network, for good."""
    allowed = {*map(str, readable), *map(_as_pattern, readable)}
    connection.execute(f"SET allowed_paths = [{', '.join(map(sql_string, allowed))}]")
    connection.execute("SET enable_external_access = false; SET lock_configuration = true")


def _as_pattern(path: Path) -> str:
    """DuckDB reads a path as a pattern, so a folder such as "study [2]" needs its brackets escaped."""
    return glob.escape(str(path))


def read_parquet(paths: Sequence[Path], options: str = "") -> str:
    patterns = map(_as_pattern, paths)
    return f"read_parquet([{', '.join(map(sql_string, patterns))}], hive_partitioning = false{options})"


def create_book_views(connection: duckdb.DuckDBPyConnection) -> None:
    """The views in sql/views, over a table or view named `stored_book`."""
    for name in BOOK_VIEWS:
        connection.execute(files.read_text(resources.bundled("sql") / "views" / f"{name}.sql"))


def connect(
    workspace: Workspace,
    books: Pool | None,
    results: Mapping[str, tuple[str, Sequence[Path]]] | None = None,
    threads: int | None = None,
) -> duckdb.DuckDBPyConnection:
    """A sealed connection with the book views, and a view for each of `results`: its SELECT and the files it reads."""
    spill = workspace.store / f".spill-{secrets.token_hex(6)}"  # DuckDB makes it if memory runs out, and removes it
    connection = blank(spill if workspace.store.is_dir() else None, threads)
    paths: list[Path] = []
    if books:
        # Files of one source and depth share a schema, which spares DuckDB from opening each of them to bind a query.
        deepest_first = sorted(books.parts, key=lambda part: (-part.levels, part.source))
        groups = [
            [books.path(p) for p in group]
            for _, group in groupby(deepest_first, lambda part: (part.levels, part.source))
        ]
        union = " UNION ALL BY NAME ".join(f"SELECT * FROM {read_parquet(group)}" for group in groups)
        connection.execute(f"CREATE VIEW stored_book AS {union}")
        create_book_views(connection)
        paths += [path for group in groups for path in group]
    for name, (select, sources) in (results or {}).items():
        connection.execute(f"CREATE VIEW {sql_name(name)} AS {select}")
        paths += sources
    seal(connection, paths)
    return connection


def mentions(query: str, views: Sequence[str]) -> bool:
    """Whether a query could need any of the views. Those that it cannot are not set up."""
    words = set(re.findall(r"\w+", query.lower()))
    return not words.isdisjoint({*views, "show", "information_schema", "duckdb_views", "duckdb_columns"})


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
    """Run a query and use its rows in another thread, since DuckDB would keep this one from seeing Ctrl+C."""
    with reporting(query), ThreadPoolExecutor(1) as pool:
        work = pool.submit(lambda: use(select(connection, query)))
        try:
            while not work.done():  # once polars is loaded, a signal does not end a wait that has no time limit
                wait([work], 0.1)
            return work.result()
        finally:
            while not work.done():
                connection.interrupt()
                wait([work], 0.05)


@contextmanager
def reporting(query: str) -> Iterator[None]:
    """Turn DuckDB's errors into ours."""
    try:
        yield
    except duckdb.InterruptException:
        raise QueryError("The query was cancelled.") from None
    except duckdb.PermissionException:
        raise QueryError("A query may read only the workspace's views. Import the file instead.") from None
    except (duckdb.Error, OSError) as error:  # Arrow reports a fault in a later batch as an OSError
        raise QueryError(str(error).strip(), _place(str(error), query)) from None


def _place(message: str, query: str) -> tuple[int, int] | None:
    match = re.search(r"^(LINE (\d+): (?:\.\.\.)?)(.*?)(?:\.\.\.)?\n( *)\^", message, re.MULTILINE)
    lines = query.split("\n")
    if not match or int(match[2]) > len(lines):
        return None
    row = int(match[2]) - 1
    return row, max(lines[row].find(match[3]), 0) + len(match[4]) - len(match[1])
