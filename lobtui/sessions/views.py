"""Results as SQL views: `runs`, `predictions`, `fills` and `orders`."""

import json
from contextlib import suppress
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lobtui.errors import InputError
from lobtui.events.fold import RunState
from lobtui.sessions.folders import Run, all_runs, glances
from lobtui.text import sql_string
from lobtui.workspace import Workspace

if TYPE_CHECKING:
    from lobtui.results.run import Headline

RESULT_VIEWS = ("runs", "predictions", "fills", "orders")
_KEY = {"symbol": "VARCHAR", "date": "DATE", "seq": "BIGINT", "ts": "TIMESTAMP_NS"}
COLUMNS = {
    "runs": dict.fromkeys(("run", "session", "study", "status", "data"), "VARCHAR")
    | {"simulated": "BOOLEAN", "dev": "BOOLEAN", "created": "TIMESTAMP", "grade": "VARCHAR", "model": "VARCHAR"}
    | dict.fromkeys(("direction_auc", "net", "daily_sharpe"), "DOUBLE")
    | {"parent": "VARCHAR", "note": "VARCHAR", "saving_bps": "DOUBLE"},
    "predictions": {"run": "VARCHAR", "model": "VARCHAR", "split": "VARCHAR", "fold": "INTEGER"}
    | _KEY
    | {"label": "VARCHAR", "predicted": "VARCHAR"}
    | dict.fromkeys(("score", "move_bps"), "FLOAT"),
    "fills": {"run": "VARCHAR", "strategy": "VARCHAR"}
    | _KEY
    | dict.fromkeys(("quantity", "price", "fee", "position", "pnl"), "DOUBLE"),
    "orders": {"run": "VARCHAR", "strategy": "VARCHAR", "symbol": "VARCHAR", "date": "DATE"}
    | {"order_id": "BIGINT", "side": "TINYINT"}
    | dict.fromkeys(("price", "quantity", "filled"), "DOUBLE")
    | {"status": "VARCHAR"}
    | dict.fromkeys(("sent_ts", "live_ts", "first_fill_ts", "end_ts"), "TIMESTAMP_NS")
    | {"kind": "VARCHAR", "ahead": "DOUBLE"},
}


@dataclass(frozen=True)
class Listing:
    """One row of the `runs` view, and of `lobtui runs`."""

    run: str
    session: str
    study: str
    status: str
    data: str
    simulated: bool
    dev: bool
    created: str
    grade: str | None
    model: str | None
    direction_auc: float | None
    net: float | None
    daily_sharpe: float | None
    parent: str | None
    note: str
    saving_bps: float | None = None


def headline(state: RunState) -> "Headline | None":
    """Read a run's headline from its last event. A job that got no verdict has none."""
    from lobtui.results.run import Headline  # the first paint cannot wait for pydantic

    try:
        return Headline.model_validate(state.headline)
    except ValueError:
        return None


def listing(run: Run, state: RunState) -> Listing:
    about, found = state.about, headline(state)
    return Listing(
        run=run.id,
        session=run.session.id,
        study=f"{about.title} sweep" if about.is_sweep else about.title,
        status=state.status,
        data=about.data,
        simulated=about.simulated,
        dev=about.dev,
        created=datetime.fromtimestamp(state.created_t, UTC).strftime("%Y-%m-%d %H:%M:%S"),
        grade=found.grade if found else None,
        model=found.model if found else None,
        direction_auc=found.direction_auc if found else None,
        net=found.net if found else None,
        daily_sharpe=found.daily_sharpe if found else None,
        parent=about.parent,
        note=run.note(),
        saving_bps=found.saving_bps if found else None,
    )


def listings(workspace: Workspace) -> list[Listing]:
    """List the workspace's runs, oldest first."""
    return [listing(run, state) for run, state in glances(all_runs(workspace))]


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
    return [asdict(listing(run, state)) for run, state in listed.values()], tables
