"""The one limit on memory, and refusing work whose estimate is over it."""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

from lobtui import cgroups
from lobtui.errors import InputError
from lobtui.text import byte_size

VARIABLE = "LOBTUI_MEMORY_GB"
SHARERS = "_LOBTUI_SHARERS"  # how many processes of a sweep divide the limit
_LEAST_GB, _MOST_GB = 0.1, 1e6


@cache
def allowed(root: Path = Path("/")) -> int:
    """The machine's bytes of memory, or what a container or a batch job is given of them."""
    sizes = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    for folder in cgroups.folders("memory", root):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):  # there is no such file, or it says "max"
                sizes.append(int((folder / name).read_text()))
    return min(sizes)


def limit() -> int:
    """The most bytes that one piece of work may plan to hold."""
    if not (asked := os.environ.get(VARIABLE, "").strip()):
        return allowed() // 2
    with suppress(ValueError):
        if _LEAST_GB <= float(asked) <= _MOST_GB:
            return round(float(asked) * 1e9)
    raise InputError(f"{VARIABLE} must be a number of gigabytes from {_LEAST_GB}, such as 8, not {asked!r}.")


def share() -> int:
    """This process's part of the limit."""
    return limit() // int(os.environ.get(SHARERS, 1))


def require(size: float, what: str, remedy: str) -> None:
    """Refuse work that is estimated to hold more bytes than the limit. `remedy` has no full stop."""
    if size > limit():
        raise InputError(
            f"{what} would take about {byte_size(size)} of memory, and the limit is {byte_size(limit())}. "
            f"{remedy}, or raise {VARIABLE}."
        )
