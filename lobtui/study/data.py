"""Which rows a study samples, and how it splits them."""

import re
from datetime import date, datetime, time
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveInt,
    model_validator,
)

from lobtui.study.section import Names, Section, split_commas


def _hours(value: Any) -> Any:
    if isinstance(value, str):
        value = re.split(r"\s*(?:-|–|,|\bto\b)\s*", value.strip())
    if isinstance(value, list | tuple):
        return [re.sub(r"^(\d):", r"0\1:", item) if isinstance(item, str) else item for item in value]
    return value


def _iso_date(value: Any) -> Any:
    """pydantic would take 20120621 for a count of seconds."""
    text = str(value)
    return re.sub(r"^(\d{4})[/.]?(\d\d)[/.]?(\d\d)$", r"\1-\2-\3", text) if isinstance(value, int | str) else value


Date = Annotated[date, BeforeValidator(_iso_date)]


class Data(Section):
    kind: Literal["book", "bars", "series", "any"] = "book"
    """What to sample. `bars` and `series` take the other where there is none, and else an order book made into bars.
    `any` takes bars, or else a book as it is, with the feature groups that suit it."""
    symbols: Names = Field(default_factory=list)
    """The symbols to use. Empty means all, if they are of one market."""
    start: Date | None = None
    """The first day."""
    end: Date | None = None
    """The last day."""
    hours: Annotated[tuple[time, time], BeforeValidator(_hours)] | None = None
    """The venue's local hours to sample, such as "10:00-15:30"."""

    interval: str = ""
    """The length of a bar, such as "1h". Finer data is resampled. Unset, the longest series', or 1s on a book."""
    decide_at: time | None = None
    """Make daily bars from intraday ones, and decide at this local time, to trade at that day's close."""
    survivorship_free: bool = False
    """State that the symbols were not chosen with hindsight: those that later failed are among them."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError("start is after end")
        if self.hours and self.hours[0] >= self.hours[1]:
            raise ValueError("hours must run from an earlier time to a later one")
        return self


class Sampling(Section):
    clock: Literal["executions", "events", "mid_changes", "time", "volume"] = "executions"
    """What makes a sample. `auto` takes executions where the data has enough, and else every event or snapshot."""
    interval_ms: float = Field(1000, ge=10, le=60_000)
    """The step of the `time` clock."""
    volume: float = Field(1000, gt=0)
    """The traded size between samples of the `volume` clock."""
    tied_rows: bool = False
    """Sample every row of a timestamp, not only its last. Nobody can trade between them; for published recipes."""
    trim_minutes: float = Field(0, ge=0)
    """Leave out this long at each end of a day."""


class Split(Section):
    kind: Literal["holdout", "rolling", "expanding"] = "holdout"
    """One test period, or a walk forward with a training period that rolls or expands."""
    test: float = Field(0.5, gt=0, lt=1)
    """The share for testing: of days where there are several, else of samples."""
    validation: float = Field(0.15, gt=0, lt=1)
    """The share of the rest for validation."""
    test_start: Annotated[datetime | time, BeforeValidator(_iso_date)] | None = None
    """The venue's date, or date and time, at which the test period starts, in place of `test`."""
    folds: int = Field(4, ge=1, le=200)
    """The steps of a walk forward, or one for each test day if those are fewer."""
    train_days: int | None = Field(None, ge=10)
    """On bars, the days of the first training period, validation included, in place of `test` and `folds`."""
    test_days: int = Field(250, ge=1)
    """With `train_days`, the days of each test period. A shorter last one is kept."""
    rows: Annotated[tuple[PositiveInt, PositiveInt, PositiveInt], BeforeValidator(split_commas)] | None = None
    """On bars and series, the rows for training, validation and testing. Later rows are left out."""
    rows_for: Names = Field(default_factory=list)
    """If given, `rows` holds only for files whose names start with one of these."""
    held_out: Names = Field(default_factory=list)
    """Symbols that are tested but never trained or validated on. "last" means the last in the alphabet."""
    per_symbol: bool = False
    """Also fit each model that is not a baseline on each symbol alone, and table that against the pooled model."""
