"""Doing a session again, and saying what differs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from lobtui import files
from lobtui.backtest import round_trips
from lobtui.data import catalog, export, holdout, sql
from lobtui.data.store import Seal
from lobtui.errors import InputError
from lobtui.events import log
from lobtui.events.types import Queried
from lobtui.jobs import paper, process, runs
from lobtui.sessions.folders import Run, Session
from lobtui.sessions.paper import PaperRequest
from lobtui.sessions.views import RESULT_VIEWS
from lobtui.workspace import Workspace

TOLERANCE = 1e-6
_COMPARED = ("rows", "labels", "models", "backtests", "quoting", "execution", "verdict")
# These tell of the machine, or of what else was run in the workspace.
_INCIDENTAL = {"train_seconds", "path", "device", "looks", "reasons", "deciding", "cautions"}


def differences(recorded: Any, now: Any, key: str = "") -> Iterator[str]:
    if isinstance(recorded, dict) and isinstance(now, dict):
        for name in recorded:  # a later release may add keys
            if name not in _INCIDENTAL:
                yield from differences(recorded[name], now.get(name), f"{key}.{name}".lstrip("."))
    elif isinstance(recorded, list) and isinstance(now, list) and len(recorded) == len(now):
        for index, (before, after) in enumerate(zip(recorded, now, strict=True)):
            yield from differences(before, after, f"{key}[{index}]")
    elif isinstance(recorded, float) and isinstance(now, float):
        if not math.isclose(recorded, now, rel_tol=TOLERANCE, abs_tol=TOLERANCE):
            yield f"{key}: was {recorded:.7g}, now {now:.7g}"
    elif isinstance(recorded, list) and isinstance(now, list):
        yield f"{key}: had {len(recorded)} entries, now {len(now)}"
    elif recorded != now:
        yield f"{key}: was {recorded}, now {now}"


def session(workspace: Workspace, recorded: Session, plugins: Sequence[Path] = ()) -> Iterator[tuple[str, list[str]]]:
    """Repeat each finished run and each query of the data, and give its differences."""
    for run in recorded.runs():
        state = run.glance()
        if state.status == "finished" and state.about.is_run:
            yield f"run {run.id}", _run(workspace, run, plugins)
        elif state.status == "finished" and state.about.is_paper and not PaperRequest.of(run).live:
            yield f"run {run.id}", _paper_run(workspace, run, plugins)
    queries = [entry.event for entry in log.read(recorded.events) if isinstance(entry.event, Queried)]
    for number, query in enumerate(queries, 1):
        reads_runs = sql.mentions(query.sql, (*RESULT_VIEWS, round_trips.VIEW))  # which depend on what was run since
        if not query.error and not reads_runs:
            yield f"query {number}", _query(workspace, query)


def _query(workspace: Workspace, query: Queried) -> list[str]:
    pool = sql.needed(catalog.available(workspace), query.sql) if sql.mentions(query.sql, sql.DATA_VIEWS) else None
    then = Seal(query.sealed_from) if query.sealed_from else None
    try:
        with sql.connect(workspace, pool and replace(pool, seal=then)) as connection:
            wanted = len(query.rows) + 1
            first = sql.answer(connection, query.sql, lambda rows: next(iter(rows.to_arrow_reader(wanted)), None))
    except InputError as error:
        return [str(error)]
    rows = export.plain_rows(first) if first else []
    whole = query.total == len(query.rows)
    # Without ORDER BY, the same rows may come in another order.
    found = list(differences(_sorted(query.rows), _sorted(rows if whole else rows[: len(query.rows)]), "rows"))
    if found and pool and pool.seal and pool.seal != then:
        return [f"Its rows differ, and are not shown. {holdout.notice(pool.seal.date)}"]
    return found


def _sorted(rows: list[list[Any]]) -> list[list[Any]]:
    return sorted(rows, key=lambda row: [f"{value:.5g}" if isinstance(value, float) else str(value) for value in row])


def _run(workspace: Workspace, run: Run, plugins: Sequence[Path]) -> list[str]:
    """Check the hashes of the run's data, train it again from nothing, and compare the results."""
    recorded = run.finished_result().to_json()
    with files.scratch(workspace.scratch) as scratch:
        again = runs.repeat(workspace, Session(scratch), run, plugins=plugins, reuse_models=False)
        process.require_success(process.follow(again))
        compared = {key: value for key, value in recorded.items() if key in _COMPARED}
        return list(differences(compared, again.finished_result().to_json()))


def _paper_run(workspace: Workspace, run: Run, plugins: Sequence[Path]) -> list[str]:
    """Trade its rows again, and compare the counts and the accounts."""
    with files.scratch(workspace.scratch) as scratch:
        again = paper.repeat(workspace, Session(scratch), run, plugins)
        process.require_success(process.follow(again))
        recorded, now = (own.result().summary()["paper"] for own in (run, again))
        return list(differences(recorded, now, "paper"))
