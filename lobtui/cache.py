"""The cache of features: arrays that can be computed again, each verified by its checksum, within a bound on the whole.

`features/KEY/NAME` holds an array's bytes, and then their checksum. The key stands for how it is computed, and the name
for the rows that it is computed from. Any file may go at any time, so every reader must be able to make it again.
"""

import math
import mmap
import os
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import xxhash

from lobtui import files
from lobtui.errors import InputError
from lobtui.text import byte_size
from lobtui.workspace import Workspace

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import DTypeLike

GB = 10**9
DEFAULT_GB, DISK_SHARE = 20, 0.25
_CHECKSUM_BYTES, _READ_BYTES = 8, 2**18
_CLAIMS = "cache-keys"
# A key's folder, or a file in which 0.2.0 kept the features of bars.
_KEYED = re.compile(r"[0-9a-f]{16}|\.?[0-9a-f]{16}\.npy.*")
_NAMED = re.compile(r"\.?[0-9a-f]{16}.*|\.[0-9a-f]{12}\.tmp")  # a file in a key's folder, or its draft


class Entry(NamedTuple):
    used_ns: int
    size: int
    key: str
    path: str


class FeatureCache:
    """One reader's use of the cache. `scratch` is its folder, whose lock says that it lives."""

    def __init__(self, workspace: Workspace, scratch: Path) -> None:
        self._root, self._scratch = _root(workspace), scratch
        self.has_grown = False
        self._own_keys: list[str] = []

    def own_key(self) -> str:
        """A key that no other reader has, for a plugin's group: it may depend on any module or file."""
        self._own_keys.append(secrets.token_hex(8))
        return self._own_keys[-1]

    def discard_own(self) -> None:
        for key in self._own_keys:
            shutil.rmtree(self._root / key, ignore_errors=True)

    def claim(self, keys: Iterable[str]) -> None:
        """Ask that these keys' files be kept for as long as this reader lasts."""
        files.write_text(self._scratch / _CLAIMS, " ".join(keys))

    def verified_size(self, key: str, name: str) -> int | None:
        """The bytes of an array that is there and intact. It then counts as just used."""
        digest, path = _digest(key, name), self._root / key / name
        try:
            with path.open("rb", buffering=0) as file:
                size = os.fstat(file.fileno()).st_size - _CHECKSUM_BYTES
                for start in range(0, size, _READ_BYTES):
                    digest.update(file.read(min(_READ_BYTES, size - start)))
                if file.read() != digest.digest():
                    return None
        except OSError:
            return None
        with suppress(OSError):  # it may be another user's
            os.utime(path)
        return size

    def mapped(self, key: str, name: str, shape: tuple[int, ...], dtype: "DTypeLike" = "f4") -> "np.ndarray | None":
        """An array that was verified or written earlier, or None if it has gone since. Only what is used is read."""
        import numpy as np

        try:
            with open(f"{self._root}/{key}/{name}", "rb", buffering=0) as file:  # noqa: PTH123 (a Path is slower)
                pages = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
            return np.frombuffer(memoryview(pages)[:-_CHECKSUM_BYTES], dtype).reshape(shape)
        except (OSError, ValueError):
            return None

    def read(self, key: str, name: str, dtype: "np.dtype") -> "np.ndarray | None":
        """A copy of a whole array, verified."""
        if (size := self.verified_size(key, name)) is None:
            return None
        found = self.mapped(key, name, (size // dtype.itemsize,), dtype)
        return None if found is None else found.copy()

    def write(self, key: str, name: str, values: "np.ndarray") -> None:
        """There is no sync, since the checksum shows a file that a crash has torn."""
        digest, path, content = _digest(key, name), self._root / key / name, values.ravel().view("u1").data
        digest.update(content)
        draft, self.has_grown = path.with_name(f".{secrets.token_hex(6)}.tmp"), True
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.writelines([content, digest.digest()])
            draft.replace(path)
        except (FileNotFoundError, FileExistsError):
            pass  # the folder is being deleted
        except OSError as error:
            error.filename = str(path)
            raise
        finally:
            draft.unlink(missing_ok=True)


def _root(workspace: Workspace) -> Path:
    return workspace.cache / "features"


def _digest(key: str, name: str) -> xxhash.xxh3_64:
    """A file under another's name does not match."""
    return xxhash.xxh3_64(f"{key}/{name}".encode())


@contextmanager
def using(workspace: Workspace) -> Iterator[tuple[FeatureCache, Path]]:
    """The cache, and a scratch folder. If the reader has added to the cache, it is brought within its bound after."""
    _asked_bound()  # a mistake in it is reported before any work
    if not files.can_write(workspace.scratch):  # a colleague's or an archived workspace
        with tempfile.TemporaryDirectory(prefix="lobtui-") as folder, using(Workspace(Path(folder))) as passing:
            yield passing
        return
    cache = None
    try:
        with files.scratch(workspace.scratch) as scratch:
            yield (cache := FeatureCache(workspace, scratch)), scratch
    finally:
        if cache and cache.has_grown:
            cache.discard_own()
            trim(workspace)


def _asked_bound() -> int | None:
    if not (asked := os.environ.get("LOBTUI_CACHE_GB", "").strip()):
        return None
    with suppress(ValueError, OverflowError):
        if float(asked) >= 0:
            return round(float(asked) * GB)
    raise InputError(f"LOBTUI_CACHE_GB must be a number of gigabytes, such as 50 or 0.5, not {asked!r}.")


def _bound(workspace: Workspace, size: int) -> int:
    """The most bytes to keep, of a cache that now has so many."""
    if (asked := _asked_bound()) is not None:
        return asked
    on_disk = next(folder for folder in (_root(workspace), *_root(workspace).parents) if folder.exists())
    return min(DEFAULT_GB * GB, int(DISK_SHARE * (shutil.disk_usage(on_disk).free + size)))


def entries(workspace: Workspace) -> list[Entry]:
    """Every file, least recently used first. Only what is named as ours counts, since the folder may be a link."""
    found = []
    for keyed in (own for own in _listed(_root(workspace)) if _KEYED.fullmatch(own.name)):
        for file in _listed(keyed.path) if keyed.is_dir(follow_symlinks=False) else [keyed]:
            if _NAMED.fullmatch(file.name):
                with suppress(OSError):
                    stat = file.stat(follow_symlinks=False)
                    found.append(Entry(stat.st_mtime_ns, stat.st_size, keyed.name, file.path))
    return sorted(found)


def _listed(folder: Path | str) -> list[os.DirEntry[str]]:
    try:
        return list(os.scandir(folder))
    except OSError:
        return []


def summary(workspace: Workspace) -> str:
    """Its size, for a user to read, or nothing if it is empty."""
    size = sum(entry.size for entry in entries(workspace))
    return f"{byte_size(size)} of cached features" if size else ""


def unclaimed(workspace: Workspace, listed: list[Entry]) -> list[Entry]:
    """Those that no live reader has claimed."""
    keys: set[str] = set()
    for path in workspace.scratch.glob(f"*/{_CLAIMS}"):
        with suppress(OSError, InputError):
            if files.is_held(path.with_name("lock")):
                keys.update(files.read_text(path).split())
    return [entry for entry in listed if entry.key not in keys]


def delete(doomed: Iterable[Entry], enough: float = math.inf) -> list[Entry]:
    """Delete files until so many bytes are freed, and return them. Another user's may have to stay."""
    gone = []
    for entry in doomed:
        if enough <= 0:
            break
        with suppress(OSError):
            Path(entry.path).unlink()
            gone.append(entry)
            enough -= entry.size
    for folder in {Path(entry.path).parent for entry in gone}:
        with suppress(OSError):  # only an empty one goes
            folder.rmdir()
    return gone


def trim(workspace: Workspace) -> None:
    """Delete the least recently used files, until the cache is within its bound or only claimed ones are left."""
    listed = entries(workspace)
    size = sum(entry.size for entry in listed)
    with suppress(FileNotFoundError):
        if (excess := size - _bound(workspace, size)) > 0:
            delete(unclaimed(workspace, listed), excess)
