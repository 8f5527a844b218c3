"""Completing a path as it is typed."""

import os
from pathlib import Path

from lobtui.text import printable


def completions(typed: str, root: Path) -> list[str]:
    """List the paths that start with `typed`, written in the same way. A folder ends in a slash."""
    if typed == "~":
        return ["~/"]
    start = typed.rpartition("/")[2]
    folder = typed.removesuffix(start)
    try:
        with os.scandir(root / Path(folder).expanduser()) as listing:
            entries = [entry for entry in listing if entry.name.lower().startswith(start.lower())]
            names = [entry.name + "/" * entry.is_dir() for entry in entries if start or entry.name[0] != "."]
    except (OSError, RuntimeError, ValueError):  # no such folder, no such user, or no path at all
        return []
    names = [name for name in names if name.startswith(start)] or names
    return sorted(folder + name for name in names if printable(name) == name)
