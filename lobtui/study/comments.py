"""Carrying a user's comments over to a study that has been written out again."""

import re
from collections.abc import Iterator

_STRINGS = r'"""[\s\S]*?"""|\'\'\'[\s\S]*?\'\'\'|"(?:\\.|[^"\\\n])*"|\'[^\'\n]*\''
_LINE = re.compile(rf"(?P<code>(?:{_STRINGS}|[^#\n])*)(?P<comment>#.*)?(?:\n|\Z)")
Place = tuple[str, str]  # a table's heading, and a key in it or nothing


def carried(old: str, new: str) -> str:
    """Put each comment of `old` above its key or table in `new`, or at the top where that has gone."""
    above: dict[Place | None, list[str]] = {}
    waiting: list[str] = []
    for place, _, comment in _lines(old):
        waiting += [comment] if comment else []
        if place:
            above[place], waiting = waiting, []
    lines = [line for place, code, _ in _lines(new) for line in (*above.pop(place, ()), code)]
    return "\n".join([*(comment for left in above.values() for comment in left), *waiting, *lines]).rstrip() + "\n"


def _lines(text: str) -> Iterator[tuple[Place | None, str, str | None]]:
    """Split TOML into lines, of which a string of several counts as one."""
    table = ""
    for line in _LINE.finditer(text):
        code, place = line["code"], None
        if re.fullmatch(r"\s*\[[^,]*\]\s*", code):
            table = code.strip()
            place = table, ""
        elif "=" in code:
            place = table, code.partition("=")[0].strip()
        yield place, code, line["comment"]
