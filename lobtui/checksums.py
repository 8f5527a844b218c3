"""Checksums of stored files, so that damage is never read as data. They guard against accident, not against forgery."""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

import xxhash

from lobtui import files
from lobtui.errors import DamagedError

# A run opens a file many times. Damage on a disk changes no size or time, so no process trusts a file for longer.
_TRUSTED_S = 60
_OPENING, _DIGITS = b'{"checksum":"', 16


def of(path: Path) -> str:
    """The checksum of a file's bytes."""
    found = path.stat()
    return _hashed(path, (found.st_ino, found.st_size, found.st_ctime_ns, time.monotonic() // _TRUSTED_S))


@lru_cache(maxsize=2**16)
def _hashed(path: Path, state: tuple[float, ...]) -> str:
    digest = xxhash.xxh3_64()
    with path.open("rb", buffering=0) as file:
        while block := file.read(2**18):
            digest.update(block)
    return digest.hexdigest()


forget = _hashed.cache_clear


def matches(path: Path, checksum: str) -> bool:
    try:
        return of(path) == checksum
    except FileNotFoundError:
        return False


@contextmanager
def caching(path: Path) -> Iterator[Path]:
    """As `files.replacing`, for a file that can be made again. Its checksum is kept beside it."""
    with files.replacing(path) as draft:
        yield draft
        _beside(path).write_bytes(of(draft).encode())


def is_cached(path: Path) -> bool:
    """Whether the file is there, as `caching` wrote it."""
    try:
        return _beside(path).read_bytes() == of(path).encode()
    except FileNotFoundError:
        return False


def _beside(path: Path) -> Path:
    return path.with_name(f"{path.name}.xxh3")


def to_json(value: dict[str, Any]) -> str:
    """A JSON object whose first key holds the checksum of the text after it."""
    rest = json.dumps(value, separators=(",", ":"), allow_nan=False)[1:]
    return f'{_OPENING.decode()}{xxhash.xxh3_64_hexdigest(rest.encode())}",{rest}'


def from_json(text: bytes) -> dict[str, Any]:
    """Parse what `to_json` gave, or raise ValueError. Earlier releases wrote no checksum, and are taken on trust."""
    end = len(_OPENING) + _DIGITS
    rest = text[end + 2 :]
    if xxhash.xxh3_64_hexdigest(rest).encode() == text[len(_OPENING) : end]:
        text = b"{" + rest
    elif text.startswith(_OPENING):
        raise ValueError("it does not match its checksum")
    value = json.loads(text)
    if not isinstance(value, dict):
        raise ValueError("it does not hold a JSON object")
    return value


def write_json(path: Path, value: dict[str, Any]) -> None:
    files.write_text(path, to_json(value))


def read_json(path: Path) -> dict[str, Any]:
    try:
        return from_json(path.read_bytes())
    except ValueError as error:
        raise DamagedError(f"{path} is damaged: {error}.") from None
