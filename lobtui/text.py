"""Keeping users' text as text: on a terminal, in SQL and in a file name."""

import re

# C0 and C1 controls, except tab and newline, and the marks that reverse the direction of text.
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def printable(value: object) -> str:
    """The value with its control characters spelled out, so that it cannot steer a terminal."""
    return _CONTROLS.sub(lambda match: match[0].encode("unicode_escape").decode(), str(value))


def sql_string(value: object) -> str:
    return "'" + str(value).replace("'", "''") + "'"


def sql_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def slug(name: str) -> str:
    """A name that is safe as one part of a path."""
    return re.sub(r"[^\w-]+", "-", name).strip("-")[:60] or "untitled"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "s")


def byte_size(count: float) -> str:
    units = (1e12, "TB"), (1e9, "GB"), (1e6, "MB"), (1e3, "kB")
    for unit, name in units:
        if count >= unit:
            return f"{count / unit:,.{0 if count >= 100 * unit else 1}f} {name}"
    return f"{count:.0f} B"


def percent(share: float) -> str:
    """Years of compounding can reach figures that only a multiple makes readable."""
    if share >= 1000:
        return f"×{1 + share:,.0f}" if share < 1e7 else f"×{1 + share:.2g}"
    return f"{share:+.2%}" if share < 10 else f"{share:+,.0%}"


def milliseconds(ms: float) -> str:
    unit, name = next(
        pair
        for pair in ((86_400e3, "days"), (3600e3, "h"), (60e3, "min"), (1e3, "s"), (1, "ms"))
        if ms >= 2 * pair[0] or pair[0] == 1
    )
    return f"{ms / unit:,.{6 if unit == 1 else 3}g} {name}"
