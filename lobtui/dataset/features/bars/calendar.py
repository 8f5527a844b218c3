"""Features of the venue's clock and calendar."""

import math

import polars as pl

from lobtui.dataset.features import Columns
from lobtui.dataset.features.bars import Bars

_DATE = pl.col("date").dt


def calendar(bars: Bars) -> Columns:
    """Time of day, weekday and month as points on circles, and the last three days of a month and of a quarter."""
    turns = {
        "time": pl.col("local_time").cast(pl.Int64) / 86_400e9,
        "weekday": _DATE.weekday() / 7,
        "month": _DATE.month() / 12,
    }
    month_end = _DATE.days_in_month() - _DATE.day() < 3
    return {
        **{f"{name}_sin": (turn * math.tau).sin() for name, turn in turns.items()},
        **{f"{name}_cos": (turn * math.tau).cos() for name, turn in turns.items()},
        "month_end": month_end,
        "quarter_end": month_end & (_DATE.month() % 3 == 0),
    }
