"""Results as SQL views: `runs`, `predictions`, `fills` and `orders`."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lobtui.errors import DamagedError, InputError, explain
from lobtui.events.fold import RunState
from lobtui.sessions.folders import Annotations, Run
from lobtui.sessions.lookup import all_runs, glances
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
    | {"parent": "VARCHAR", "note": "VARCHAR", "saving_bps": "DOUBLE", "tags": "VARCHAR[]", "changed": "VARCHAR"},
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
_SQL_TYPES: dict[frozenset[type], str] = {
    frozenset(): "NULL",
    frozenset([bool]): "BOOLEAN",
    frozenset([int]): "BIGINT",
    frozenset([float]): "DOUBLE",
    frozenset([int, float]): "DOUBLE",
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
    tags: list[str] = field(default_factory=list)
    changed: dict[str, Any] = field(default_factory=dict)  # the keys that differ from the study of its name
    settings: dict[str, Any] = field(default_factory=dict)  # all the keys

    def to_json(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in COLUMNS["runs"]}

    def key_values(self) -> dict[str, Any]:
        """The study keys as SQL has them: in one letter case, and NULL where a sweep leaves one to its trials."""
        swept = {own for key in self.settings if key.startswith("sweep.") for own in re.split(r", ?", key[6:])}
        return {key.lower(): None if key in swept else value for key, value in self.settings.items()}

    def columns(self) -> dict[str, Any]:
        """Its values in the `runs` view."""
        from lobtui.study.toml import as_setting

        changed = " ".join(f"{key}={as_setting(value)}" for key, value in self.changed.items())
        return self.key_values() | self.to_json() | {"changed": changed}


def headline(state: RunState) -> "Headline | None":
    """Read a run's headline from its last event. A job that got no verdict has none."""
    from lobtui.results.run import Headline  # the first paint cannot wait for pydantic

    try:
        return Headline.model_validate(state.headline)
    except ValueError:
        return None


def listing(run: Run, state: RunState) -> Listing:
    """Describe a run, without its settings."""
    about, found = state.about, headline(state)
    try:
        written = run.annotations()
    except (InputError, OSError) as error:
        written = Annotations(explain(error)[0])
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
        note=written.note,
        saving_bps=found.saving_bps if found else None,
        tags=written.tags,
    )


def listings(
    workspace: Workspace, runs: Sequence[tuple[Run, RunState]] | None = None, use_cache: bool = True
) -> dict[Run, Listing]:
    """List runs with their settings: by default the workspace's, oldest first."""
    runs = glances(all_runs(workspace)) if runs is None else runs
    if not runs:
        return {}
    from lobtui.sessions import settings  # the first paint cannot wait for pydantic

    listed = {run: listing(run, state) for run, state in runs}
    for run, own in settings.read(workspace, runs, use_cache).items():
        listed[run] = replace(listed[run], changed=own.changed, settings=own.values)
    return listed


def key_columns(rows: Iterable[Listing]) -> dict[str, str]:
    """The study keys that any of the runs has, each with the SQL type that holds all its values."""
    kinds: dict[str, set[type]] = {}
    for row in rows:
        for key, value in row.key_values().items():
            kinds.setdefault(key, set()).add(type(value))
    return {key: _SQL_TYPES.get(frozenset(own - {type(None)}), "VARCHAR") for key, own in sorted(kinds.items())}


def differing(rows: Sequence[Listing]) -> list[str]:
    """The study keys whose values differ, among the runs that have them. The most often changed come first."""
    values: dict[str, set[Any]] = {}
    for row in rows:
        for key, value in row.settings.items():
            values.setdefault(key, set()).add(value)
    keys = [key for key, own in values.items() if len(own) > 1 and key != "only"]  # `models` says what it does
    changed = Counter(key for row in rows for key in row.changed)
    return sorted(keys, key=lambda key: -changed[key])


def runs_select(rows: Sequence[Listing], keys: dict[str, str] | None = None) -> str:
    """The SELECT of the `runs` view: its own columns, and then these of `key_columns`, by default all."""
    columns = COLUMNS["runs"] | (key_columns(rows) if keys is None else keys)
    return from_rows(columns, [{name: own.get(name) for name in columns} for own in map(Listing.columns, rows)])


def from_rows(columns: dict[str, str], rows: list[dict[str, Any]]) -> str:
    """A SELECT that gives these rows. The columns have their SQL types."""
    shape = json.dumps([columns])
    return f"SELECT unnest(from_json({sql_string(json.dumps(rows))}, {sql_string(shape)}), recursive := true)"


def distinct_runs(workspace: Workspace) -> list[tuple[Run, RunState]]:
    """Glance at each run, oldest first. Those of a copied session count once."""
    return list({run.id: (run, state) for run, state in glances(all_runs(workspace))}.values())


@contextmanager
def passing_over() -> Iterator[None]:
    """Leave out of a view a run that has nothing for it. A damaged one stops the query, whose sums would be short."""
    try:
        yield
    except DamagedError:
        raise
    except InputError:
        pass


def tables(runs: Sequence[tuple[Run, RunState]], name: str) -> list[Path]:
    """The files of the view `predictions`, `fills` or `orders`."""
    paths: list[Path] = []
    for run, state in runs:
        with passing_over():
            if state.status == "finished" or state.about.is_paper:
                paths += run.table_files(name)
    return paths
