"""`python -m lobtui.worker JOB WORKSPACE FOLDER [PATH...]`. It tells of itself only through FOLDER's event log.

With `--ready LIBRARIES` it loads those, and waits for its job.
"""

import os
import signal
import sys
from pathlib import Path

from lobtui.jobs.workers import READY, SCHEDULER, Job
from lobtui.worker import ready, warm


def perform(job: Job) -> int:
    """Returns the exit code."""
    from lobtui.sessions.folders import Run
    from lobtui.worker import handlers
    from lobtui.workspace import Workspace

    run = Run(Path(job.folder))
    os.environ[SCHEDULER] = job.scheduler
    signal.signal(signal.SIGTERM, lambda *_: run.stop_file.touch())
    ended = handlers.perform(job.name, Workspace(Path(job.workspace)), run, list(map(Path, job.paths)))
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.stdout.flush()
    return ended.exit_code


def main(first: str, *rest: str) -> None:
    if first in (READY, "run", "sweep"):
        warm.in_background()
    if first == READY:
        jobs = ready.jobs(*rest)
    else:
        jobs = iter([Job(first, rest[0], rest[1], rest[2:], os.environ.get(SCHEDULER, ""))])
    exit_code = 0
    for job in jobs:
        exit_code = perform(job)
        if not job.leaves_no_trace:
            break
    os._exit(exit_code)  # unloading torch takes most of a second, and the run's lock would be held through it


if __name__ == "__main__":
    main(*sys.argv[1:])
