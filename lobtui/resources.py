"""Where the bundled files and the user's caches are, and how much of the machine there is."""

import gc
import importlib
import os
import pkgutil
import stat
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from lobtui import cgroups

_PACKAGE = Path(__file__).parent


def bundled(folder: Literal["sql", "sample_data", "sessions"]) -> Path:
    installed = _PACKAGE / "_bundled" / folder
    return installed if installed.is_dir() else _PACKAGE.parent / folder


def cache_folder() -> Path:
    """A folder that only this user can write to, for what is compiled or measured on this machine.

    It is `lobtui` in XDG_CACHE_HOME or ~/.cache, or else a temporary folder that later processes find again.
    """
    base = os.environ.get("XDG_CACHE_HOME", "")
    with suppress(OSError, RuntimeError):  # the latter when there is no home at all
        folder = (Path(base) if Path(base).is_absolute() else Path.home() / ".cache").resolve() / "lobtui"
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if _is_private(folder := folder.resolve()):
            return folder

    import tempfile

    prefix = f"lobtui-cache-{os.geteuid()}-"
    earlier = filter(_is_private, Path(tempfile.gettempdir()).glob(f"{prefix}*"))
    return min(earlier, default=None) or Path(tempfile.mkdtemp(prefix=prefix))


def _is_private(folder: Path) -> bool:
    """Whether this user, and no other, can write to the folder. Compiled code is loaded from it."""
    try:
        found = folder.lstat()
    except OSError:
        return False
    owned = stat.S_ISDIR(found.st_mode) and found.st_uid == os.geteuid()
    return owned and not found.st_mode & (stat.S_IWGRP | stat.S_IWOTH) and os.access(folder, os.W_OK)


def installation() -> str:
    """A name that changes whenever lobtui is installed anew, even at the same version."""
    return str((_PACKAGE / "__init__.py").stat().st_mtime_ns)


def redirect_kernel_caches() -> None:
    """Choose where numba and Triton keep compiled kernels, unless the user has."""
    with suppress(OSError):  # with nowhere to write, what compiles nothing still works
        beside_sources = _PACKAGE / "__pycache__"
        writable = os.access(beside_sources if beside_sources.exists() else _PACKAGE, os.W_OK)
        if not os.environ.get("NUMBA_CACHE_DIR"):
            # A folder for each installation. pip leaves numba's files behind, and numba fails on an older version's.
            folder = beside_sources if writable else cache_folder()
            os.environ["NUMBA_CACHE_DIR"] = str(folder / "numba" / installation())
            if numba := sys.modules.get("numba"):  # a notebook may have imported it first
                numba.config.reload_config()
        home = os.path.expanduser("~")  # noqa: PTH111 (Path.home raises when there is none)
        if not (os.access(home, os.W_OK) or os.environ.get("TRITON_CACHE_DIR") or os.environ.get("TRITON_HOME")):
            os.environ["TRITON_CACHE_DIR"] = str(cache_folder() / "triton")


def cores() -> int:
    """The cores that this process may use. Sweeps, Dask and Slurm jobs share a machine out by OMP_NUM_THREADS."""
    there = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    there = min(there, cgroups.cpu_quota() or there)
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(there, int(asked) or there) if asked.isdecimal() else there


def let_idle_threads_sleep() -> None:
    """Have the libraries' threads spin only briefly, unless the user has chosen. Each reads this once, as it loads."""
    # Threads that spin for long take the cores from those that work, whenever the machine is busy. But waking a thread
    # costs more than a step of torch's LSTM, so a brief spin, of some tens of microseconds, is best on any machine.
    if "OMP_WAIT_POLICY" not in os.environ:
        os.environ["OMP_WAIT_POLICY"] = "PASSIVE"
        os.environ.setdefault("GOMP_SPINCOUNT", "3000")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "18")  # it spins for 2**18 cycles, and not for 2**26


def thread_limits() -> dict[str, str]:
    """The variables that keep lobtui's own processes within `cores`, where the user has set none.

    They are not for a process that only imports lobtui, whose other work and children they would hold back.
    """
    names = ("OMP_NUM_THREADS", "POLARS_MAX_THREADS")  # OpenBLAS, MKL, torch and Arrow all follow the first
    return {name: str(cores()) for name in names if name not in os.environ and cores() < (os.cpu_count() or 1)}


def load(import_path: str) -> Any:
    """Resolve a registry entry, `package.module:name`, so that heavy libraries load only on use."""
    return pkgutil.resolve_name(import_path)


def preload(*modules: str) -> None:
    """Import large libraries. They leave next to no garbage, and looking for it takes a sixth of their time."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        for module in modules:
            importlib.import_module(module)
    finally:
        if collecting:
            gc.enable()
