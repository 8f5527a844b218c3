"""Results as SQL views: `runs`, `predictions` and `fills`."""

import json
from contextlib import suppress
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from typing import Any

from lobtui.errors import InputError
from lobtui.events.fold import RunState
from lobtui.sessions.folders import Run, all_runs, glances
from lobtui.text import sql_string
from lobtui.workspace import Workspace

RESULT_VIEWS = ("runs", "predictions", "fills")
_KEY = {"symbol": "VARCHAR", "date": "DATE", "seq": "BIGINT", "ts": "TIMESTAMP_NS"}
COLUMNS = {
    "runs": dict.fromkeys(("run", "session", "study", "status", "data"), "VARCHAR")
    | {"simulated": "BOOLEAN", "dev": "BOOLEAN", "created": "TIMESTAMP", "grade": "VARCHAR", "model": "VARCHAR"}
    | dict.fromkeys(("direction_auc", "net", "daily_sharpe"), "DOUBLE")
    | {"parent": "VARCHAR", "note": "VARCHAR"},
    "predictions": {"run": "VARCHAR", "model": "VARCHAR", "split": "VARCHAR", "fold": "INTEGER"}
    | _KEY
    | {"label": "VARCHAR", "predicted": "VARCHAR"}
    | dict.fromkeys(("score", "move_bps"), "FLOAT"),
    "fills": {"run": "VARCHAR", "strategy": "VARCHAR"}
    | _KEY
    | dict.fromkeys(("quantity", "price", "fee", "position", "pnl"), "DOUBLE"),
}


def listing(run: Run, state: RunState) -> dict[str, Any]:
    """One row of the `runs` view, and of `lobtui runs`."""
    about = state.about
    row = state.headline | {
        "run": run.id,
        "session": run.session.id,
        "study": about.study + " sweep" * about.sweep,
        "status": state.status,
        "data": about.data,
        "simulated": about.simulated,
        "dev": about.dev,
        "created": datetime.fromtimestamp(state.created_t, UTC).strftime("%Y-%m-%d %H:%M:%S"),
        "parent": about.parent,
        "note": run.note(),
    }
    return {name: row.get(name) for name in COLUMNS["runs"]}


def from_rows(name: str, rows: list[dict[str, Any]]) -> str:
    """A SELECT that gives these rows with the view's columns."""
    shape = json.dumps([COLUMNS[name]])
    return f"SELECT unnest(from_json({sql_string(json.dumps(rows))}, {sql_string(shape)}), recursive := true)"


def sources(workspace: Workspace) -> tuple[list[dict[str, Any]], dict[str, list[Path]]]:
    """The rows of `runs`, and the files of the other views."""
    listed = {run.id: (run, state) for run, state in glances(all_runs(workspace))}  # a copied session counts once
    finished = [run for run, state in listed.values() if state.status == "finished"]
    tables: dict[str, list[Path]] = {name: [] for name in RESULT_VIEWS[1:]}
    for run, (name, paths) in product(finished, tables.items()):
        with suppress(InputError):
            paths += filter(Path.is_file, [run.table(name)])
    return [listing(run, state) for run, state in listed.values()], tables
