"""A worker that was started before its job: it loads libraries until the job comes, on the socket that is its stdin."""

import json
import os
import select
import socket
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial

from lobtui.jobs.workers import LENGTH_BYTES, Job
from lobtui.worker import libraries


def jobs(wanted: str) -> Iterator[Job]:
    """Each job, during which this process holds its lock and writes to its log. They end when the socket closes."""
    channel, nowhere = socket.socket(fileno=os.dup(0)), os.open(os.devnull, os.O_RDWR)
    os.dup2(nowhere, 0)
    steps = _steps(wanted)
    while True:
        while not select.select([channel], [], [], 0)[0] and (step := next(steps, None)):
            with suppress(Exception):  # a job that needs it meets the same error, and reports it
                step()
        length, descriptors, _, _ = socket.recv_fds(channel, LENGTH_BYTES, 2)
        if not length:
            return
        lock, log = descriptors
        job = Job(*json.loads(channel.recv(int.from_bytes(length), socket.MSG_WAITALL)))
        _write_to(log)
        yield job
        _write_to(nowhere)
        os.close(log)
        os.close(lock)


def _write_to(descriptor: int) -> None:
    for stream in (1, 2):
        os.dup2(descriptor, stream)


def _steps(wanted: str) -> Iterator[Callable[[], None]]:
    yield from (partial(libraries.load, module) for module in libraries.PIPELINE)
    if wanted == "torch":
        yield from (partial(libraries.load, module) for module in libraries.TORCH + libraries.OFTEN_USED)
        yield libraries.rehearse
