"""Feature groups. Each is a function from a `Context` to named polars expressions with one value per sample."""

from collections.abc import Callable
from dataclasses import dataclass

import polars as pl

from lobtui import plugins, resources
from lobtui.errors import InputError, unknown
from lobtui.study.schema import FEATURE_GROUPS

BPS = 10_000
MID = pl.col("mid")
Columns = dict[str, pl.Expr]


@dataclass(frozen=True, eq=False)
class Context:
    """Expressions run over every book row of an unbroken stretch, and `at` picks out the samples."""

    rows: pl.Series
    levels: int
    normalised: bool = False  # prices and sizes are already z-scores, as in FI-2010

    def at(self, expression: pl.Expr) -> pl.Expr:
        """The value at each sample."""
        return expression.gather(self.rows)

    def since(self, expression: pl.Expr) -> pl.Expr:
        """The sum over the book rows since the sample before."""
        return self.at(expression.fill_null(0).cum_sum()).diff()

    def top(self, most: int | None = None) -> range:
        """Level numbers, from 1."""
        return range(1, min(self.levels, most or self.levels) + 1)

    def price(self, side: str, level: int) -> pl.Expr:
        return self.at(pl.col(f"{side}_px_{level}"))

    def size(self, side: str, level: int) -> pl.Expr:
        """An empty level has size 0."""
        return self.at(pl.col(f"{side}_sz_{level}")).fill_null(0)


def group(name: str) -> Callable[[Context], Columns]:
    if name in FEATURE_GROUPS:
        return resources.load(f"{__name__}.{FEATURE_GROUPS[name]}:{name}")
    if name in plugins.FEATURES:
        return plugins.FEATURES[name]
    error = unknown("feature group", name, [*FEATURE_GROUPS, *plugins.FEATURES])
    raise InputError(f"features.groups: {error} A group of your own needs its --plugin FILE.")
