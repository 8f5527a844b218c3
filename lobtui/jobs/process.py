"""Starting, stopping and following a worker. It is detached, so a dropped terminal does not take it along."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from lobtui import files
from lobtui.errors import InputError, from_exit_code
from lobtui.events.fold import LIVE, RunState
from lobtui.events.types import Queued
from lobtui.sessions.folders import Follower, Run
from lobtui.workspace import Workspace

# torch frees and maps its large buffers at every step. Keeping them spares the page faults, up to half of a step.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
# Threads that spin while they wait take the cores from those that work, whenever the machine is busy.
_THREADS = {"OMP_WAIT_POLICY": "PASSIVE"}
# Not kept in the sweep's folder: a scheduler can run code in its clients, so a stored session may not name one.
SCHEDULER = "_LOBTUI_SCHEDULER"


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
    arguments = [queued.job, workspace.root, run.folder, *(path.absolute() for path in paths)]
    with lock, (run.folder / "worker.log").open("ab") as output:
        run.stop_file.unlink(missing_ok=True)
        run.log(queued)
        worker = subprocess.Popen(
            [sys.executable, "-P", "-m", "lobtui.worker", *map(str, arguments)],  # -P: no code from the current folder
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=[lock.fileno()],
            start_new_session=True,
            env=_MALLOC | _THREADS | dict(os.environ) | {SCHEDULER: scheduler or ""},
        )
    threading.Thread(target=worker.wait, daemon=True).start()  # so that it leaves no zombie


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
