"""Starting, stopping and following a worker. It is detached, so a dropped terminal does not take it along."""

import time
from collections.abc import Callable, Iterable
from pathlib import Path

from lobtui import files
from lobtui.errors import InputError, from_exit_code
from lobtui.events.fold import LIVE, RunState
from lobtui.events.types import Queued
from lobtui.jobs import workers
from lobtui.sessions.folders import Follower, Run
from lobtui.workspace import Workspace


def spawn(
    workspace: Workspace, run: Run, queued: Queued, paths: Iterable[Path] = (), scheduler: str | None = None
) -> None:
    """Start a worker for the queued job. It inherits the lock taken here, so a starting run never looks crashed."""
    for _ in range(50):  # a reader may hold it for an instant, and a worker for a moment after its last event
        try:
            lock = files.hold(run.lock, wait=False)
            break
        except BlockingIOError:
            time.sleep(0.02)
    else:
        raise InputError(f"Run {run.id} is already running.")
    absolute = [str(path.absolute()) for path in paths]
    job = workers.Job(queued.job, str(workspace.root), str(run.folder), absolute, scheduler or "")
    with lock, (run.folder / "worker.log").open("ab") as output:
        run.stop_file.unlink(missing_ok=True)
        run.log(queued)
        workers.start(job, lock, output)


def stop(run: Run) -> None:
    """Ask the worker to save a checkpoint and end."""
    status = run.glance().status
    if status not in LIVE:
        raise InputError(f"Run {run.id} is not running: it is {status}.")
    run.stop_file.touch()


def follow(run: Run, show: Callable[[RunState], None] = lambda state: None) -> RunState:
    """Wait for the run to end, showing its state meanwhile."""
    follower = Follower(run)
    while True:
        show(state := follower.poll())
        if state.status not in LIVE:
            return state
        time.sleep(0.05)


def require_success(state: RunState) -> RunState:
    if state.status != "finished":
        raise from_exit_code(state.message, state.exit_code)
    return state
