"""What a user can say about files that do not say it themselves."""

import datetime
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from lobtui.data import intervals
from lobtui.data.columns import MAX_LEVELS
from lobtui.data.statement import Instrument, Prices, Stamp, Statement
from lobtui.errors import InputError


@dataclass(frozen=True)
class ImportOptions:
    symbol: str | None = None
    date: str | None = None  # ISO
    timezone: str | None = None
    instrument: Instrument | None = None
    day_first: bool | None = None
    columns: dict[str, str] = field(default_factory=dict)  # our name to the file's
    levels: int | None = None
    kind: Literal["bars", "series"] | None = None
    interval: str | None = None
    venue: str | None = None
    prices: Prices | None = None
    stamp: Stamp | None = None
    by_venue: bool = False  # name each instrument SYMBOL@VENUE
    replace: bool = False  # stored parts that the new ones contradict
    select: str | None = None  # a query that maps each table
    encoding: str | None = None

    def __post_init__(self) -> None:
        if self.kind not in (None, "bars", "series"):
            raise InputError(f"--as takes bars or series, not {self.kind!r}.")
        if self.levels is not None and not 1 <= self.levels <= MAX_LEVELS:
            raise InputError(f"--levels must be from 1 to {MAX_LEVELS}.")
        object.__setattr__(self, "interval", self.interval and intervals.normal(self.interval))
        try:
            datetime.date.fromisoformat(self.date or "2000-01-01")
        except ValueError:
            raise InputError(f"--date takes YYYY-MM-DD, not {self.date!r}.") from None
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise InputError(f"--encoding takes a name such as gbk, cp1252 or utf-16, not {self.encoding!r}.") from None
        self.statement()

    def statement(self) -> Statement:
        return Statement(self.venue, self.prices, self.stamp, self.timezone, self.instrument)


def typed_options(typed: Mapping[str, str]) -> ImportOptions:
    """Make import options from the fields of a form."""
    if typed.get("first", "day").lower() not in ("day", "month"):
        raise InputError(f"What comes first in a date is day or month, not {typed['first']!r}.")
    if not typed.get("levels", "1").isdecimal():
        raise InputError(f"The levels are a whole number, not {typed['levels']!r}.")
    if wrong := [name for name in ("by-venue", "replace") if typed.get(name, "no").lower() not in ("yes", "no")]:
        raise InputError(f"{wrong[0]} is yes or no, not {typed[wrong[0]]!r}.")
    names = ("symbol", "date", "timezone", "instrument", "interval", "venue", "prices", "stamp", "select", "encoding")
    texts: dict[str, Any] = {name: typed.get(name) for name in names} | {"kind": typed.get("as")}
    return ImportOptions(
        **texts,
        day_first=typed["first"].lower() == "day" if "first" in typed else None,
        columns=parse_columns(filter(None, typed.get("column", "").split(","))),
        levels=int(typed["levels"]) if "levels" in typed else None,
        by_venue=typed.get("by-venue", "").lower() == "yes",
        replace=typed.get("replace", "").lower() == "yes",
    )


def parse_columns(pairs: Iterable[str]) -> dict[str, str]:
    columns = {}
    for pair in pairs:
        ours, equals, theirs = pair.partition("=")
        if not equals:
            raise InputError(f"--column takes OURS=THEIRS, such as ask_px_1=Offer. It got {pair!r}.")
        columns[ours.strip()] = theirs.strip()
    return columns
