"""Appending events to a file, and reading them while it grows."""

import json
import os
import time
from dataclasses import fields
from pathlib import Path
from typing import Any, NamedTuple

from lobtui.errors import check_format
from lobtui.events.types import FORMAT, KINDS, Event

_END_BYTES = 8192


class Entry(NamedTuple):
    t: float
    event: Event


def append(path: Path, event: Event, create: bool = True) -> None:
    line = json.dumps({"v": FORMAT, "t": round(time.time(), 3), "kind": event.kind, **vars(event)})
    mask = -1 if create else ~os.O_CREAT
    with open(path, "a+b", buffering=0, opener=lambda name, flags: os.open(name, flags & mask, 0o666)) as file:
        # A kill can leave half a line. Start a new one, or this event would be lost with it.
        cut = file.tell() > 0 and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
        file.write(b"\n" * cut + line.encode() + b"\n")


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
        return _decode(whole.splitlines(), self._path)


def read(path: Path) -> list[Entry]:
    return Tail(path).read()


def ends(path: Path) -> list[Entry]:
    """The first and the last few events, which are enough to list a run however long its log is."""
    with path.open("rb") as file:
        first = file.readline()
        file.seek(max(file.tell(), file.seek(0, os.SEEK_END) - _END_BYTES))
        return _decode([first, *file.read().splitlines()[-2:]], path)


def _decode(lines: list[bytes], path: Path) -> list[Entry]:
    """Passes over damaged lines, and kinds and fields that a later release added."""
    entries = []
    for line in lines:
        try:
            stored = json.loads(line)
            check_format(stored["v"], FORMAT, str(path))
            kind: Any = KINDS[stored["kind"]]
            known = {field.name: stored[field.name] for field in fields(kind) if field.name in stored}
            entries.append(Entry(float(stored["t"]), kind(**known)))
        except (ValueError, KeyError, TypeError):
            continue
    return entries
