"""Arrays with a value for each sample, kept on disk so that memory does not grow with the length of the history.

A large array is a plain numpy array over a mapped file, so any code can read and write it. The file has no name, and
goes with the array or with a killed process. Work on such arrays goes by `pieces`, which keeps its temporaries small.
"""

import math
import mmap
import resource
import tempfile
import time
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, TypeVar

import numpy as np
from numpy.typing import DTypeLike

Result = TypeVar("Result")
PIECE_ROWS = 2**18
LEAST_BYTES = 2**22  # a smaller array stays in memory
_PIECE_WIDTH = 8  # wider rows make shorter pieces
_RELEASE_S = 0.05
_OPEN_FILES = 4096  # each array holds one, and macOS starts a process with a limit of 256

_folders: list[Path] = []
_maps: list[weakref.ref[mmap.mmap]] = []
_released_at = 0.0


@contextmanager
def into(folder: Path) -> Iterator[None]:
    """Within it, large arrays go to this folder's disk. Outside, all stay in memory."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < _OPEN_FILES:
        with suppress(ValueError):  # the hard limit is lower
            resource.setrlimit(resource.RLIMIT_NOFILE, (_OPEN_FILES, hard))
    _folders.append(folder)
    try:
        yield
    finally:
        _folders.remove(folder)


def release() -> None:
    """Hand the pages that have been read back to the system's cache. They return when they are next touched."""
    global _released_at
    if time.monotonic() - _released_at > _RELEASE_S:
        for reference in _maps.copy():
            if (mapped := reference()) is not None:
                mapped.madvise(mmap.MADV_DONTNEED)
        _released_at = time.monotonic()


def pieces(count: int, width: int = 1) -> Iterator[slice]:
    """Cut so many rows into short runs. There is always at least one, if only an empty one."""
    length = max(PIECE_ROWS * _PIECE_WIDTH // max(width, _PIECE_WIDTH), 1)
    for start in range(0, max(count, 1), length):
        release()
        yield slice(start, min(start + length, count))


class Pile:
    """An array that grows at its end. All that is added has one type and one shape of row."""

    def __init__(self) -> None:
        self._held: list[np.ndarray] = []
        self._file: IO[bytes] | None = None
        self._bytes = self._rows = 0

    def __len__(self) -> int:
        return self._rows

    def add(self, rows: np.ndarray) -> None:
        """The rows must not be changed afterwards."""
        self._held.append(rows)
        self._rows, self._bytes = self._rows + len(rows), self._bytes + rows.nbytes
        if self._file is None and _folders and self._bytes >= LEAST_BYTES:
            self._folder = _folders[-1]
            self._file = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
            weakref.finalize(self, self._file.close)
        if self._file:
            # Written, and not assigned through a map, where a full disk would kill the process.
            like = self._held[0]
            try:
                for held in self._held:
                    self._file.write(np.ascontiguousarray(held, like.dtype).reshape(-1).view(np.uint8).data)
                self._file.flush()
            except OSError as error:
                error.filename = str(self._folder)  # the file has no name, and a user must know which disk is full
                raise
            self._held = [np.empty((0, *like.shape[1:]), like.dtype)]

    def whole(self) -> np.ndarray:
        if self._file is None:
            return np.concatenate(self._held)
        mapped, like = mmap.mmap(self._file.fileno(), 0), self._held[0]
        _maps.append(weakref.ref(mapped, _maps.remove))
        return np.frombuffer(mapped, like.dtype).reshape(self._rows, *like.shape[1:])


def joined(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """As `np.concatenate`, holding one of the arrays at a time."""
    pile = Pile()
    for array in arrays:
        pile.add(array)
        release()
    return pile.whole()


def full(shape: int | tuple[int, ...], value: float, dtype: DTypeLike) -> np.ndarray:
    size = int(np.prod(shape))
    return joined(np.full(own.stop - own.start, value, dtype) for own in pieces(size)).reshape(shape)


def each(function: Callable[..., Result], *arrays: np.ndarray) -> Iterator[Result]:
    """The function of each piece of the arrays' rows."""
    width = max(math.prod(array.shape[1:]) for array in arrays)
    return (function(*(array[own] for array in arrays)) for own in pieces(len(arrays[0]), width))


def rowwise(function: Callable[..., np.ndarray], *arrays: np.ndarray) -> np.ndarray:
    """The function of the arrays, where each row of its result depends on one of their rows alone."""
    return function(*arrays) if len(arrays[0]) <= PIECE_ROWS else joined(each(function, *arrays))


def total(function: Callable[..., Any], *arrays: np.ndarray) -> Any:
    """The function of the arrays, where it is a sum over their rows."""
    return sum(each(function, *arrays))


def take(array: Any, rows: np.ndarray) -> np.ndarray:
    """`array[rows]`, for row numbers."""
    return rowwise(lambda own: array[own], rows)


def where(keep: Callable[..., np.ndarray], values: np.ndarray, *others: np.ndarray) -> np.ndarray:
    """`values[keep(values, *others)]`, where `keep` judges each row alone."""
    return joined(values[own][keep(values[own], *(other[own] for other in others))] for own in pieces(len(values)))


def count(test: Callable[[np.ndarray], np.ndarray], values: np.ndarray) -> int:
    """How many of the values pass a test, which judges each alone."""
    return total(lambda own: int(np.count_nonzero(test(own))), values)


def compress(keep: np.ndarray, array: np.ndarray) -> np.ndarray:
    """`array[keep]`, for a mask of rows."""
    return array if keep.all() else rowwise(partial(np.compress, axis=0), keep, array)


def ordered(arrays: Iterable[np.ndarray]) -> np.ndarray:
    """The values of all the arrays, sorted."""
    values = joined(arrays)
    values.sort()
    return values
