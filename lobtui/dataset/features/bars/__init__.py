"""Feature groups of bars and series. A group's expressions run over one symbol's unbroken stretch at a time."""

from dataclasses import dataclass, field

import polars as pl

from lobtui.dataset.features import BPS
from lobtui.study.features import Features

SHORT, LONG = (6, 15, 30), (60, 120, 300)
SPANS = SHORT + LONG
OPEN, HIGH, LOW, CLOSE, VOLUME = map(pl.col, ("open", "high", "low", "close", "volume"))


@dataclass(frozen=True, eq=False)
class Bars:
    """A group that compares symbols works on `frame`, and gives whole columns as Series."""

    frame: pl.DataFrame  # by symbol and time
    settings: Features
    lacking: frozenset[str] = frozenset()  # the columns that this data does not have
    is_series: bool = False
    remarks: list[str] = field(default_factory=list)


def ratio_bps(numerator: pl.Expr, denominator: pl.Expr) -> pl.Expr:
    return (numerator / denominator).log() * BPS


def mean(values: pl.Expr, span: int) -> pl.Expr:
    """Over as much of the span as there is."""
    return values.rolling_mean(span, min_samples=1)


def earlier(values: pl.Expr, span: int) -> pl.Expr:
    """So many bars ago, or at the start of the stretch if that is nearer."""
    return values.shift(span).fill_null(values.first())
