"""Writes that survive a kill, and locks that die with their process."""

import fcntl
import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from lobtui.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path, and rename it over `path` on success: readers see the old file or the new one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    try:
        yield draft
        sync(draft)
        draft.replace(path)
    except Exception as error:
        # polars and safetensors give a full disk in errors of their own, which would pass for faults in lobtui.
        if code := re.search(r"\(os error (\d+)\)", str(error)):
            raise OSError(int(code[1]), os.strerror(int(code[1])), str(path)) from error
        if isinstance(error, OSError) and error.errno and error.filename in (None, str(draft)):
            error.filename = str(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


def sync(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8")


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, separators=(",", ":"), allow_nan=False))


def read_json(path: Path) -> Any:
    try:
        return json.loads(read_text(path))
    except ValueError as error:
        raise InputError(f"{path} is damaged: {error}") from None


def hold(path: Path, *, wait: bool = True, shared: bool = False) -> IO[bytes]:
    """Take a lock that lasts until every copy of the returned file, in any process, is closed."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.open("a+b")
    try:
        fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB))
    except OSError:
        file.close()
        raise
    return file


def is_held(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def abandoned(root: Path) -> list[Path]:
    """The folders of `scratch` that killed processes left. Hold `root / "lock"`, or a new one may be among them.

    One with no lock is a user's, such as 202401021530 on a disk that `root` is a link to.
    """
    return [lock.parent for lock in root.glob("[0-9a-f]" * 12 + "/lock") if not is_held(lock)]


def can_write(folder: Path) -> bool:
    """Whether files can be made in this folder, which need not exist yet."""
    return os.access(next(own for own in (folder, *folder.parents) if own.exists()), os.W_OK)


@contextmanager
def scratch(root: Path) -> Iterator[Path]:
    """A folder under `root` that is removed afterwards. Clears those that killed processes left."""
    with hold(root / "lock"):
        for folder in abandoned(root):
            shutil.rmtree(folder, ignore_errors=True)
        folder = root / secrets.token_hex(6)
        lock = hold(folder / "lock")
    with lock:
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)
