"""Feature columns in plain words, for someone who will compute them elsewhere."""

import inspect
import re
import tomllib
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from lobtui.dataset import features

_FIELDS = {"n": r"(?P<n>\d+)", "m": r"(?P<m>\d+)", "side": "(?P<side>bid|ask)"}


class Meaning(NamedTuple):
    meaning: str
    units: str | None  # nothing is known of a user's own column
    look_back: int | None  # the most earlier samples that its group reads, if there is a most


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))


def terms(bars: bool) -> dict[str, str]:
    """The words that the meanings share."""
    return _table()["terms"]["bars" if bars else "book"]


def of(group: str, column: str, bars: bool) -> Meaning:
    if group == "sql":
        return Meaning("The latest value of this column of the study's features.sql", None, None)
    look_back = _table()["bars_look_back"].get(group) if bars else features.look_back_of(group)
    for pattern, (meaning, units) in _table()["bars" if bars else "book"].get(group, {}).items():
        if match := re.fullmatch(pattern.format(**_FIELDS), column):
            return Meaning(meaning.format(**match.groupdict()), units, look_back)
    described = inspect.getdoc(features.group(group, bars))
    return Meaning(described or f"A column of the plugin's group {group}", None, look_back)
