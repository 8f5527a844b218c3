"""Where groups of trials run: processes on this machine, or the workers of a Dask cluster."""

import multiprocessing
import os
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from lobtui import __version__, memory, resources
from lobtui.errors import InputError, LobtuiError, missing_extra
from lobtui.machine import Device

# The memory that a local worker is taken to need. Samples cost much less once their arrays go to disk.
PROCESS_BYTES, SAMPLE_BYTES, SPILLED_SAMPLE_BYTES = 2**30, 200, 10
CONNECT_SECONDS = 10
SCHEDULER_LOST = "The connection to the Dask scheduler was lost."


def call(version: str, function: str, *arguments: Any) -> Any:
    """By name, so that only the worker loads torch."""
    if version != __version__:
        raise LobtuiError(f"A worker has lobtui {__version__}, and this is {version}. Install the same on all.")
    resources.preload(function.partition(":")[0])
    return resources.load(function)(*arguments)


class Workers(ABC):
    lost: type[Exception]  # what a future raises when its worker has died
    name: str
    device: str | None = None  # in place of the study's `train.device`
    remarks: Sequence[str] = ()

    @abstractmethod
    def count(self) -> int:
        """How many calls can run at once."""

    @abstractmethod
    def submit(self, function: str, *arguments: Any) -> Future[Any]: ...

    @abstractmethod
    def close(self) -> None: ...


def _prepare(environment: dict[str, str]) -> None:
    def end_with_parent() -> None:
        parent = multiprocessing.parent_process()
        assert parent
        parent.join()
        os._exit(1)

    os.environ.update(environment)
    threading.Thread(target=end_with_parent, daemon=True).start()


class _Process:
    """A pool of one, so that it has a GPU of its own, and its death takes no other's work along."""

    def __init__(self, cores: int, gpu: str | None = None, sharers: int = 1) -> None:
        self._environment = {
            f"{name}_THREADS": str(cores) for name in ("OMP_NUM", "MKL_NUM", "OPENBLAS_NUM", "POLARS_MAX")
        }
        self._environment |= {} if gpu is None else {"CUDA_VISIBLE_DEVICES": gpu}
        self._environment[memory.SHARERS] = str(sharers)
        self._pool = self._new_pool()
        self._last: Future[Any] | None = None

    def _new_pool(self) -> ProcessPoolExecutor:
        return ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _prepare, (self._environment,))

    @property
    def idle(self) -> bool:
        return self._last is None or self._last.done()

    def submit(self, *arguments: Any) -> Future[Any]:
        try:
            self._last = self._pool.submit(call, __version__, *arguments)
        except BrokenProcessPool:
            self._pool = self._new_pool()
            self._last = self._pool.submit(call, __version__, *arguments)
        return self._last

    def close(self) -> None:
        self._pool.shutdown(wait=False)


def room_for(samples: int, bars: int = 0) -> int:
    """How many workers the limit on memory holds, with so many samples of books, and bars, which stay in memory."""
    for_samples = min(SAMPLE_BYTES * samples, PROCESS_BYTES + SPILLED_SAMPLE_BYTES * samples)
    return max(memory.limit() // (PROCESS_BYTES + for_samples + SAMPLE_BYTES * bars), 1)


def share_out(gpus: Sequence[str], most: int) -> list[tuple[int, str | None]]:
    """A process for each of the GPUs, or else for each core: its cores, and its CUDA_VISIBLE_DEVICES."""
    cores = resources.cores()
    visible = [_visible_as(gpu) for gpu in gpus] or [None] * cores
    return [(max(cores // len(visible[:most]), 1), gpu) for gpu in visible[:most]]


def _processes(gpus: Sequence[str], most: int) -> list[_Process]:
    shares = share_out(gpus, most)
    return [_Process(cores, gpu, len(shares)) for cores, gpu in shares]


def _visible_as(gpu: str) -> str | None:
    kind, _, index = gpu.partition(":")
    if kind != "cuda":
        return None
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    return visible.split(",")[int(index)] if visible else index


def _trains_on_gpu(gpu: str, sweep: tuple[Path, Path, list[Path]]) -> bool:
    """Asked of a process that has every core, since that is what the GPU must beat."""
    with closing(_Process(resources.cores(), _visible_as(gpu))) as process:
        return bool(process.submit("lobtui.sweeps.group:trains_on_gpu", *sweep).result())


class Local(Workers):
    lost = BrokenProcessPool

    def __init__(self, device: str, most: int, sweep: tuple[Path, Path, list[Path]]) -> None:
        """At most so many processes. `sweep` is the workspace's root, the sweep's folder and its plugins."""
        self._processes = _processes([], most)
        try:
            # The second loads torch meanwhile.
            asked = [each.submit("lobtui.sweeps.group:survey_gpus", device) for each in self._processes[:2]]
            gpus: list[Device] = asked[0].result()
            usable = [gpu.id for gpu in gpus if not gpu.problem]
            if usable:
                self.close()  # they have started the GPUs, and hold memory there
                if device == "auto" and not _trains_on_gpu(usable[0], sweep):
                    usable = []
                self._processes = _processes(usable, most)
        except BrokenProcessPool:
            raise LobtuiError("A worker died as it started. There may be too little memory.") from None
        kind = usable[0].partition(":")[0] if usable else "cpu"
        self.name, self.remarks = f"{kind} × {len(self._processes)}", [gpu.warning for gpu in gpus if gpu.problem]
        self.device = "auto" if usable and device == "auto" else kind

    def count(self) -> int:
        return len(self._processes)

    def submit(self, function: str, *arguments: Any) -> Future[Any]:
        return max(self._processes, key=lambda process: process.idle).submit(function, *arguments)

    def close(self) -> None:
        for process in self._processes:
            process.close()


class Cluster(Workers):
    name = "a Dask cluster"

    def __init__(self, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise missing_extra("--scheduler", "cluster") from None
        try:
            self._client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from None
        self.lost, self._executor = distributed.KilledWorker, self._client.get_executor(pure=False)

    def count(self) -> int:
        with suppress(OSError):
            if self._client.status == "running":
                return len(self._client.nthreads())
        raise LobtuiError(SCHEDULER_LOST)

    def submit(self, function: str, *arguments: Any) -> Future[Any]:
        return self._executor.submit(call, __version__, function, *arguments)

    def close(self) -> None:
        self._client.close()
