"""Where the bundled files are, in a wheel and in a checkout, and how much of the machine there is."""

import os
import pkgutil
from pathlib import Path
from typing import Any, Literal

_PACKAGE = Path(__file__).parent


def bundled(folder: Literal["sql", "sample_data", "sessions"]) -> Path:
    installed = _PACKAGE / "_bundled" / folder
    return installed if installed.is_dir() else _PACKAGE.parent / folder


def cores() -> int:
    """The cores that this process may use. Sweeps, Dask and Slurm jobs share a machine out by OMP_NUM_THREADS."""
    there = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(there, int(asked) or there) if asked.isdecimal() else there


def load(import_path: str) -> Any:
    """Resolve a registry entry, `package.module:name`, so that heavy libraries load only on use."""
    return pkgutil.resolve_name(import_path)
