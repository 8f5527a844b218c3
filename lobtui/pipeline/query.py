"""A connection with the views that a query may need: the store's and the runs'."""

import duckdb

from lobtui.data import catalog, sql
from lobtui.sessions import views
from lobtui.workspace import Workspace


def connect(workspace: Workspace, query: str) -> duckdb.DuckDBPyConnection:
    pool = sql.needed(catalog.available(workspace), query) if sql.mentions(query, sql.DATA_VIEWS) else None
    results: dict[str, tuple[str, list]] = {}
    if sql.mentions(query, views.RESULT_VIEWS):
        runs, tables = views.sources(workspace)
        results["runs"] = (views.from_rows("runs", runs), [])
        for name, paths in tables.items():
            stored = f"SELECT * FROM {sql.read_parquet(paths, ', union_by_name = true')}"
            results[name] = (stored if paths and sql.mentions(query, [name]) else views.from_rows(name, []), paths)
    return sql.connect(workspace, pool, results)
