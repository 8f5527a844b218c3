"""Listing a workspace's runs, and finding a run or a session by name."""

import glob
import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from pathlib import Path

from lobtui import resources
from lobtui.errors import InputError, unknown
from lobtui.events.fold import RunState
from lobtui.sessions.folders import Run, Session, sweep_of, winner_of
from lobtui.workspace import Workspace


def all_runs(workspace: Workspace) -> list[Run]:
    return sorted(log_sizes(workspace), key=lambda run: run.id)


def log_sizes(workspace: Workspace) -> dict[Run, int]:
    """Every run, with the size of its log. A screen asks often, so this keeps clear of pathlib's slow glob."""
    sizes = {}
    for folder in glob.glob("*/runs/*", root_dir=workspace.sessions):  # noqa: PTH207
        with suppress(OSError):
            sizes[_run_at(workspace.sessions, folder)] = os.stat(f"{workspace.sessions}/{folder}/events.jsonl").st_size  # noqa: PTH116
    return sizes


@cache
def _run_at(sessions: Path, folder: str) -> Run:
    return Run(sessions / folder)


def glances(runs: list[Run]) -> list[tuple[Run, RunState]]:
    """Glance at each run, oldest first. One that vanishes is left out, and one that cannot be read has failed."""
    listed = []
    for run in runs:
        try:
            listed.append((run, run.glance()))
        except OSError:
            continue
        except (InputError, TypeError) as error:
            listed.append((run, RunState(status="failed", message=str(error))))
    return sorted(listed, key=lambda pair: pair[1].created_t)


def short_ids(ids: Iterable[str]) -> dict[str, str]:
    """Shorten each id to its last four characters, or to more where those would also find another run."""
    distinct = set(ids)
    ends = Counter(end for full in distinct for end in {full[:4], full[-4:], full[-11:]})
    return {full: next((end for end in (full[-4:], full[-11:]) if ends[end] == 1), full) for full in distinct}


def find_run(workspace: Workspace, name: str, sweeps: bool = False) -> Run:
    """Find a run by id, by a unique start or end of one, by its session's id, or `last`.

    A sweep stands for its winner, unless `sweeps` are wanted: then a winner that was not named stands for its sweep.
    """
    run = _find_run(workspace, name)
    if not sweeps:
        return winner_of(run)
    sweep = sweep_of(run) if name == "last" else None
    return sweep if sweep and (won := sweep.state().won) and won.run == run.id else run


def _find_run(workspace: Workspace, name: str) -> Run:
    runs = all_runs(workspace)
    if not runs:
        raise InputError(f"There are no runs in {workspace.root} yet. Start one with `lobtui run`.")
    if name == "last":
        return glances(runs)[-1][0]
    matches = [run for run in runs if run.id == name] or [
        run for run in runs if run.id.startswith(name) or run.id.endswith(name) or run.session.id == name
    ]
    if not matches or not name:
        raise unknown("run", name, [run.id for run in runs[-10:]])
    if len(matches) > 1 and matches[0].session.id == name:  # a headless sweep's session holds its winner too
        matches = list({sweep_of(run) or run for run in matches})
    if len({run.id for run in matches}) > 1:
        raise InputError(f"{name!r} could be any of: {', '.join(run.id for run in matches[:10])}.")
    return matches[0]


def find_session(workspace: Workspace, name: str) -> Session:
    """Find a session by folder, by id or the end of one, by one of its runs, or `last`. `example` is always there."""
    if (Path(name) / "events.jsonl").exists():
        return Session(Path(name).resolve())
    own = sorted(workspace.sessions.glob("*/events.jsonl"), key=lambda path: path.stat().st_mtime)
    sessions = [Session(path.parent) for path in own]
    if name == "last" and sessions:
        return sessions[-1]
    for session in [*reversed(sessions), Session(resources.bundled("sessions") / "example")]:
        if session.id.endswith(name) or (session.folder / "runs" / name).is_dir():
            return session
    raise unknown("session", name, {"example", *(session.id for session in sessions[-10:])})
