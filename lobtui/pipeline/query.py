"""A connection with the views that a query may need: the store's and the runs'."""

import duckdb

from lobtui.backtest import round_trips
from lobtui.data import catalog, narrowing, sql
from lobtui.sessions import views
from lobtui.workspace import Workspace


def connect(workspace: Workspace, query: str) -> duckdb.DuckDBPyConnection:
    pool = narrowing.for_query(catalog.available(workspace), query) if sql.mentions(query, sql.DATA_VIEWS) else None
    results: dict[str, tuple[str, list]] = {}
    if sql.mentions(query, views.RESULT_VIEWS):
        runs = views.distinct_runs(workspace)
        listed = views.listings(workspace, runs if sql.mentions(query, ["runs"]) else [])
        results["runs"] = (views.runs_select(list(listed.values())), [])
        for name in views.RESULT_VIEWS[1:]:
            paths = views.tables(runs, name) if sql.mentions(query, [name]) else []
            stored = f"SELECT * FROM {sql.read_parquet(paths, ', union_by_name = true')}"
            results[name] = (stored if paths else views.from_rows(views.COLUMNS[name], []), paths)
    if sql.mentions(query, [round_trips.VIEW]):
        finished = (run for run, state in views.distinct_runs(workspace) if state.status == "finished")
        results[round_trips.VIEW] = round_trips.view(finished)
    return sql.connect(workspace, pool, results)
