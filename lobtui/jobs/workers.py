"""Worker processes: one that is started for a job, and one that is started ahead and loads its libraries meanwhile.

A ready worker is given its job over a socket, and ends when that closes without one. It has then run no code of a
user's and read nothing of a workspace, so nothing in it can be out of date but its environment and lobtui itself.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any, Literal, NamedTuple

from lobtui import resources

# torch frees and maps its large buffers at every step. Keeping them spares the page faults, up to half of a step.
_MALLOC = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
# Not kept in the sweep's folder: a scheduler can run code in its clients, so a stored session may not name one.
SCHEDULER = "_LOBTUI_SCHEDULER"
READY = "--ready"
LENGTH_BYTES = 8  # before a job's JSON. The lock and the log are sent with them
_SET_BY_POLARS = "_RJEM_MALLOC_CONF"
_USE_THE_PIPELINE = ("run", "sweep", "paper", "explain", "onnx")
_MOST_BUSY = 3

Libraries = Literal["pipeline", "torch"]  # the second includes the first


class Job(NamedTuple):
    name: str
    workspace: str
    folder: str
    paths: Sequence[str]
    scheduler: str = ""

    @property
    def leaves_no_trace(self) -> bool:
        """Whether a worker is as good as new after it."""
        return self.name == "parameters" and not self.paths


def start(job: Job, lock: IO[bytes], log: IO[bytes]) -> None:
    """Give the job to the ready worker if that suits, and else to a new one. The worker inherits the lock."""
    if not _standby.take(job, lock, log):
        arguments = [job.name, job.workspace, job.folder, *job.paths]
        _detach(arguments, job.scheduler, stdin=subprocess.DEVNULL, stdout=log, pass_fds=[lock.fileno()])


def _detach(arguments: list[str], scheduler: str = "", **streams: Any) -> subprocess.Popen[bytes]:
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", "lobtui.worker", *arguments],  # -P: no code from the current folder
        stderr=subprocess.STDOUT,
        start_new_session=True,
        env=_MALLOC | resources.thread_limits() | dict(os.environ) | {SCHEDULER: scheduler},
        **streams,
    )
    threading.Thread(target=process.wait, daemon=True).start()  # so that it leaves no zombie
    return process


def _surroundings() -> object:
    """What a process keeps from its start."""
    environment = {name: value for name, value in os.environ.items() if name != _SET_BY_POLARS}
    return environment, Path().stat().st_ino, resources.installation()


class _ReadyWorker:
    def __init__(self, libraries: Libraries) -> None:
        self._surroundings = _surroundings()
        self.channel, theirs = socket.socketpair()
        with theirs:
            self.process = _detach([READY, libraries], stdin=theirs, stdout=subprocess.DEVNULL)

    def accepts(self, job: Job, lock: IO[bytes], log: IO[bytes]) -> bool:
        """Send it the job, unless it is out of date or has died."""
        if self._surroundings != _surroundings():
            return False
        message = json.dumps(job).encode()
        try:
            socket.send_fds(self.channel, [len(message).to_bytes(LENGTH_BYTES)], [lock.fileno(), log.fileno()])
            self.channel.sendall(message)
        except OSError:
            return False
        return True


class _Standby:
    """This process's ready worker, of which there is at most one."""

    def __init__(self) -> None:
        self._guard = threading.RLock()
        self._worker: _ReadyWorker | None = None
        self._busy: list[subprocess.Popen[bytes]] = []  # those that were ready, and now have a job
        self.pause_s: float | None = None  # from when one is taken to the start of the next, if there is to be one

    def fill(self, libraries: Libraries) -> None:
        with self._guard, suppress(OSError):  # a job will say why no process can start
            if not self._worker and os.environ.get("LOBTUI_READY_WORKER") != "0":
                self._worker = _ReadyWorker(libraries)

    def take(self, job: Job, lock: IO[bytes], log: IO[bytes]) -> bool:
        with self._guard:
            worker = self._worker
            if not worker or not (job.name in _USE_THE_PIPELINE or job.leaves_no_trace):
                return False
            accepted = worker.accepts(job, lock, log)
            if not (accepted and job.leaves_no_trace):
                self._let_go()
                threading.Thread(target=self._replace, args=[worker], daemon=True).start()
            return accepted

    def _replace(self, taken: _ReadyWorker) -> None:
        """Of many runs that wait in the queue, only the first few should hold every library meanwhile."""
        self._busy = [process for process in (*self._busy, taken.process) if process.returncode is None]
        with suppress(subprocess.TimeoutExpired):
            taken.process.wait(None if len(self._busy) >= _MOST_BUSY else self.pause_s or 0)
        with self._guard:
            if self.pause_s is not None:
                self.fill("torch")

    def _let_go(self) -> None:
        if self._worker:
            self._worker.channel.close()
        self._worker = None

    def close(self) -> None:
        with self._guard:
            self.pause_s = None
            self._let_go()


_standby = _Standby()


def start_ahead(libraries: Libraries = "pipeline") -> None:
    """Start the worker of the next run now, so that it loads its libraries while this process does other things."""
    _standby.fill(libraries)


@contextmanager
def kept_ready(pause_s: float = 0) -> Iterator[None]:
    """Keep a worker ready. Once it is taken, the next starts when it ends, or after `pause_s` if that comes first."""
    _standby.pause_s = pause_s
    _standby.fill("torch")
    try:
        yield
    finally:
        _standby.close()
