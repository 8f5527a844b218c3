"""Appending events to a file, and reading them while it grows."""

import json
import os
import time
import zlib
from collections.abc import Callable
from functools import cache
from pathlib import Path
from types import UnionType
from typing import Any, NamedTuple, get_args, get_origin

from lobtui.errors import check_format
from lobtui.events.types import FORMAT, KINDS, Event

_CRC = b', "crc32": '
_END_BYTES = 2048
_LAST_T = 2**37  # in the year 6325, and so still a date


class Entry(NamedTuple):
    t: float
    event: Event


def _encode(event: Event) -> str:
    """One line of JSON, whose last key holds the checksum of the text before it."""
    text = json.dumps({"v": FORMAT, "t": round(time.time(), 3), "kind": event.kind, **event.to_json()})[:-1]
    return f"{text}{_CRC.decode()}{zlib.crc32(text.encode())}}}"


def _is_intact(line: bytes) -> bool:
    """The lines of 0.2.0 have no checksum."""
    text, found, crc = line.rpartition(_CRC)
    return not found or crc.rstrip() == b"%d}" % zlib.crc32(text)


def replace(path: Path, event: Event) -> None:
    """Make this the file's only event. It is soon out of date, so nothing waits for the disk."""
    draft = path.with_suffix(".tmp")
    draft.unlink(missing_ok=True)
    draft.write_text(f"{_encode(event)}\n")
    draft.replace(path)


def append(path: Path, event: Event, create: bool = True) -> None:
    line = _encode(event)
    mask = -1 if create else ~os.O_CREAT
    with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags & mask, 0o666)) as file:
        # A kill can leave half a line. Start a new one, or this event would be lost with it.
        cut = file.tell() > 0 and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
        left = (f"\n{line}\n" if cut else f"{line}\n").encode()
        while left:  # a disk that fills takes a part in silence, and refuses only the rest
            left = left[file.write(left) :]


class Tail:
    """Reads what was appended since the last call. A line that is not yet whole waits for the next."""

    def __init__(self, path: Path) -> None:
        self._path, self._offset = path, 0

    def read(self) -> list[Entry]:
        try:
            with self._path.open("rb") as file:
                file.seek(self._offset)
                text = file.read()
        except FileNotFoundError:
            return []
        whole = text[: text.rfind(b"\n") + 1]
        self._offset += len(whole)
        return _decode(whole.split(b"\n")[:-1], self._path)


def read(path: Path) -> list[Entry]:
    return Tail(path).read()


def ends(path: Path) -> list[Entry]:
    """The first and the last event, which are enough to list a run however long its log is."""
    with path.open("rb") as file:
        first, reach = _decode([file.readline()], path), _END_BYTES
        start, end = file.tell(), file.seek(0, os.SEEK_END)
        while True:  # the last event may be long, or lie behind damaged lines
            whole = file.seek(max(start, end - reach)) == start
            lines = file.read(end - file.tell()).split(b"\n")[not whole : -1]
            last = next(filter(None, (_decode([line], path) for line in reversed(lines))), [])
            if last or whole:
                return first + last
            reach *= 8


def _decode(lines: list[bytes], path: Path) -> list[Entry]:
    """Parse lines into events. Passes over damaged lines, and kinds and fields that a later release added."""
    entries = []
    for line in filter(_is_intact, lines):
        try:
            stored = json.loads(line)
            check_format(int(stored["v"]), FORMAT, str(path))
            kind: Any = KINDS[stored["kind"]]
            stored = kind.upgrade(stored)
            known = {name: stored[name] for name in kind.__annotations__ if name in stored}
            if 0 <= stored["t"] < _LAST_T and all(_check(kind.__annotations__[n])(v) for n, v in known.items()):
                entries.append(Entry(float(stored["t"]), kind(**known)))
        except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
            continue
    return entries


@cache
def _check(annotation: Any) -> Callable[[Any], bool]:
    """Make a test of whether a value has this type. pydantic takes longer to import than the first paint has."""
    origin, inner = get_origin(annotation), [_check(each) for each in get_args(annotation)]
    if origin is UnionType:
        return lambda value: any(fits(value) for fits in inner)
    if origin:
        return lambda value: type(value) is origin and all(map(inner[-1], value.values() if origin is dict else value))
    return lambda value: annotation is Any or type(value) is annotation or (annotation is float and type(value) is int)
