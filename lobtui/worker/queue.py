"""Runs take turns, first come first served. A place in line is a held lock, so a dead worker leaves the line."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager

from lobtui import files, resources
from lobtui.errors import InputError, Stopped
from lobtui.sessions.folders import Run
from lobtui.workspace import Workspace


def slots() -> int:
    """How many runs of a workspace may go at once."""
    asked = os.environ.get("LOBTUI_SLOTS", str(max(2, resources.cores() // 4)))
    if not asked.isdigit() or int(asked) < 1:
        raise InputError(f"LOBTUI_SLOTS must be a whole number from 1, not {asked!r}.")
    return int(asked)


@contextmanager
def turn(workspace: Workspace, run: Run) -> Iterator[None]:
    line = workspace.cache / "queue"
    with files.hold(line / "lock"):
        for stale in line.glob("*.ticket"):
            if not files.is_held(stale):
                stale.unlink(missing_ok=True)
        ticket = line / f"{time.time_ns()}.ticket"
        place = files.hold(ticket)
    with place:
        while sum(files.is_held(other) for other in line.glob("*.ticket") if other < ticket) >= slots():
            if run.stop_file.exists() or not run.folder.exists():
                raise Stopped("Stopped while queued.")
            time.sleep(0.2)
        yield
