"""Feature groups. Each is a function from a `Context` to named polars expressions with one value per sample."""

import hashlib
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import polars as pl

from lobtui import plugins, resources
from lobtui.dataset.mirror import Image
from lobtui.errors import InputError, unknown
from lobtui.study.groups import BAR_GROUPS, BOOK_GROUPS
from lobtui.study.schema import Study

BPS = 10_000
MID = pl.col("mid")
LOOK_BACK = 100  # samples, for running means and for sums over time
Columns = dict[str, pl.Expr]
Group = TypeVar("Group", bound=Callable[..., Columns])
_OTHER_SIDE = {"bid": "ask", "ask": "bid"}


@dataclass(frozen=True)
class Traits:
    """What a group of book features declares about itself."""

    signed: tuple[str, ...]  # patterns of the columns that change sign in the mirror
    look_back: int  # no column reads a book row from before the sample so many back


def traits(signed: str = "", look_back: int = 0) -> Callable[[Group], Group]:
    """Declare a group's `Traits`. Spaces part the patterns in `signed`."""

    def declare(function: Group) -> Group:
        vars(function)["traits"] = Traits(tuple(signed.split()), look_back)
        return function

    return declare


def traits_of(name: str) -> Traits | None:
    """Those of a group of book features. A plugin's may have none."""
    return getattr(group(name), "traits", None)


def look_back_of(name: str) -> int | None:
    """The most samples back that a group of book features reads, if it says."""
    declared = traits_of(name)
    return declared.look_back if declared else getattr(group(name), "look_back", None)


def matches(name: str, patterns: Iterable[str]) -> bool:
    return any(name == pattern or fnmatchcase(name, pattern) for pattern in patterns)


def images(names: list[str], signed: Iterable[str]) -> dict[str, Image]:
    """Each column in the mirror. Two whose names differ only in `bid` and `ask` swap."""
    found = {}
    for name in names:
        other = re.sub("(?<![a-z])(bid|ask)(?![a-z])", lambda side: _OTHER_SIDE[side[0]], name)
        sign = -1 if matches(name, signed) else 1
        found[name] = Image(other if other in names else name, sign)
    return found


@dataclass(frozen=True, eq=False)
class Context:
    """Expressions run over every book row of an unbroken stretch, and `at` picks out the samples."""

    rows: pl.Series
    times: pl.Series  # of the decisions, in nanoseconds
    levels: int
    normalised: bool = False  # prices and sizes are already z-scores, as in FI-2010

    def at(self, expression: pl.Expr) -> pl.Expr:
        """The value at each sample."""
        return expression.gather(self.rows)

    def since(self, expression: pl.Expr) -> pl.Expr:
        """The sum over the book rows since the sample before."""
        return self.at(expression.fill_null(0).cum_sum()).diff()

    @property
    def time(self) -> pl.Expr:
        """`times`, as an expression."""
        return pl.lit(self.times)

    @property
    def first_rows(self) -> pl.Series:
        """The first book row of each sample's look-back."""
        return self.rows.shift(LOOK_BACK, fill_value=-1) + 1

    def within(self, expression: pl.Expr, ms: int) -> pl.Expr:
        """The sum over the book rows of the last so many milliseconds, as far as they are in the look-back."""
        values = expression.fill_null(0)
        first = pl.col("ts").cast(pl.Int64).search_sorted(self.times - ms * 10**6, "left").cast(pl.Int64)
        first = pl.max_horizontal(first, self.first_rows)
        total = values.cum_sum()
        return self.at(total) - pl.when(first > 0).then(total.gather((first - 1).clip(0))).otherwise(0)

    def top(self, most: int | None = None) -> range:
        """Level numbers, from 1."""
        return range(1, min(self.levels, most or self.levels) + 1)

    def price(self, side: str, level: int) -> pl.Expr:
        return self.at(pl.col(f"{side}_px_{level}"))

    def size(self, side: str, level: int) -> pl.Expr:
        """An empty level has size 0."""
        return self.at(pl.col(f"{side}_sz_{level}")).fill_null(0)


def group(name: str, bars: bool = False) -> Callable[[Any], Columns]:
    own, others = (BAR_GROUPS, BOOK_GROUPS) if bars else (BOOK_GROUPS, BAR_GROUPS)
    if name in plugins.FEATURES and name not in own:
        return plugins.FEATURES[name]
    if name in own:
        return resources.load(f"{__name__}.{own[name]}:{name}")
    if name in others:
        raise InputError(
            f"features.groups: {name} is made from {'order books' if bars else 'bars'}, and this data is not."
        )
    error = unknown("feature group", name, [*own, *plugins.FEATURES])
    raise InputError(f"features.groups: {error} A group of your own needs its --plugin FILE.")


def chosen(study: Study, bars: bool) -> list[str]:
    """A study for any kind of data leaves out the groups of the other kind."""
    own, others = (BAR_GROUPS, BOOK_GROUPS) if bars else (BOOK_GROUPS, BAR_GROUPS)
    foreign = others.keys() - own.keys() - plugins.FEATURES.keys() if study.data.kind == "any" else set()
    return [name for name in dict.fromkeys(study.features.groups) if name not in foreign]


def cache_key(settings: object) -> str:
    """Changes with the settings, and with the code that makes samples and the bundled groups."""
    return hashlib.sha256(json.dumps(settings).encode() + _bundled_code()).hexdigest()[:16]


@cache
def _bundled_code() -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))).digest()


def require_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        raise InputError(f"features.groups: two groups both make {max(names, key=names.count)!r}.")
