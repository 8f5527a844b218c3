"""The errors that users see. Each carries its exit status; `explain` turns any exception into a message."""

import errno
import importlib.util
import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterable

# What each extra of pyproject.toml requires. Messages name these, since the name lobtui on PyPI is not this project's.
EXTRAS = {
    "cluster": ["dask[distributed]>=2025.1"],
    "databento": ["databento-dbn>=0.40"],
    "gym": ["gymnasium>=1.0"],
    "onnx": ["onnxruntime>=1.20", "onnxscript>=0.5"],
}

LESS_MEMORY = "Choose fewer days, symbols or features, or a smaller model"
_NO_MEMORY = ("out of memory", "can't allocate memory", "alloc_failed")  # in the words of torch, CUDA and DuckDB


class LobtuiError(Exception):
    """The job failed, and the message says why."""

    exit_code = 1


class InputError(LobtuiError):
    """A file, study, query or option is wrong. Nothing stored was changed."""

    exit_code = 2


class DamagedError(InputError):
    """A stored file is missing, or is not as it was written."""


class LeakError(LobtuiError):
    """A feature reads the future."""

    exit_code = 3


class Stopped(LobtuiError):
    """The user asked the job to stop."""

    exit_code = 130


def is_out_of_memory(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno == errno.ENOMEM
    return isinstance(error, MemoryError) or any(words in str(error).lower() for words in _NO_MEMORY)


def explain(error: BaseException) -> tuple[str, int]:
    """The message and exit status for an exception."""
    if isinstance(error, LobtuiError):
        return str(error), error.exit_code
    if is_out_of_memory(error):
        return f"Out of memory{' on the GPU' if 'CUDA' in str(error) else ''}. {LESS_MEMORY}.", 1
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return f"{place}{error.strerror or error}", 1
    if match := re.search(r"\(os error (\d+)\)", str(error)):  # how polars passes on a full disk
        return f"A file could not be written or read: {os.strerror(int(match[1]))}", 1
    if "Invalid thrift: transport error" in str(error):  # and how, if that is met in a Parquet file's metadata
        return "A file could not be written or read. Is the disk full?", 1
    return f"Internal error, please report it: {type(error).__name__}: {error}", 1


def from_exit_code(message: str, exit_code: int) -> LobtuiError:
    """Rebuild an error that another process reported."""
    kinds = {kind.exit_code: kind for kind in (InputError, LeakError, Stopped)}
    return kinds.get(exit_code, LobtuiError)(message)


def unknown(what: str, name: str, choices: Iterable[str]) -> InputError:
    listed = sorted(choices)
    shown = ", ".join(listed[:30]) + (", ..." if len(listed) > 30 else "")
    return InputError(f"There is no {what} {name!r}." + (f" Choose from: {shown}." if listed else ""))


def missing_extra(what: str, extra: str) -> InputError:
    """The error for an optional package that is absent, with the command that installs it for this interpreter."""
    python, packages = shlex.quote(sys.executable), shlex.join(EXTRAS[extra])
    if importlib.util.find_spec("pip"):
        install = f"{python} -m pip install"
    elif shutil.which("uv"):
        install = f"uv pip install --python {python}"
    else:
        install = f"{python} -m ensurepip && {python} -m pip install"
    return InputError(f"{what} needs a package that is not installed. Run: {install} {packages}")


def check_format(found: object, supported: int, what: str) -> None:
    """Refuse something that a later release stored, rather than misread it."""
    if not isinstance(found, int) or found > supported:
        raise InputError(f"{what} has format {found}, and this lobtui reads up to {supported}. Upgrade lobtui.")
