"""The keys of a venue's profile."""

import re
from datetime import date, time
from typing import Literal
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from pydantic import Field, field_validator

from lobtui.study.section import Section

FORMAT = 1
_EXPIRY = re.compile(r"[FGHJKMNQUVXZ](\d{1,2}|20\d\d)(\.[A-Z]+)?$|\.[CNV]\.\d+$|=F$|\d!$")


class Fees(Section):
    taker_bps: float = 0
    """On the value of a trade that crosses the spread."""
    maker_bps: float = 0
    """On the value of a resting order's fill. Negative is a rebate."""
    taker_per_unit: float = 0
    """On each share or contract."""
    maker_per_unit: float = 0
    """On each share or contract of a resting order."""
    bars_bps: float | None = None
    """On bars of shares, in place of the others, since adjusted prices do not say what a share cost."""
    borrow_bps: float = Field(0, ge=0)
    """The yearly cost of a short position."""
    funding_bps: float = Field(0, ge=0)
    """For perpetuals with no funding rates in the store: what either side is taken to pay in a day."""


class Tax(Section):
    name: str
    """What it is called, such as "stamp duty"."""
    side: Literal["buy", "sell", "both"]
    """The trades that pay it."""
    bps: float = Field(ge=0)
    """On their value."""
    start: date | None = None
    """Its first day."""
    end: date | None = None
    """Its last day."""

    def applies(self, first: date, last: date) -> bool:
        """Whether it is levied on any day from the first to the last."""
        return (self.start or last) <= last and first <= (self.end or first)


class Contract(Section):
    multiplier: float = Field(gt=0)
    """Currency per point."""
    tick: float = Field(gt=0)
    """The least change of its price."""
    fee: float = Field(ge=0)
    """On each contract that is traded."""


class Venue(Section):
    format: int = Field(FORMAT, ge=1, le=FORMAT)
    """The version of this layout."""
    name: str
    """What `--venue` calls it."""
    title: str = ""
    """Its full name."""
    instrument: Literal["shares", "crypto", "futures", "currencies"] = "shares"
    """What it trades."""
    calendar: str = ""
    """Its name in exchange_calendars. Empty if its hours are not known."""
    timezone: str = "UTC"
    """Its time zone."""
    extended_hours: tuple[time, time] | None = None
    """From when to when it trades, with the hours before and after its session."""
    daily_break: tuple[time, time] | None = None
    """A pause in every day that its calendar lacks."""
    tick: float = Field(0, ge=0)
    """The least change of a price. With 0, it is read from the prices."""
    lot: float = Field(0, ge=0)
    """Orders are multiples of this. With 0, any fraction can be traded."""
    shorts: bool = True
    """Whether it allows short sales."""
    same_day_resale: bool = True
    """Whether what was bought can be sold on the same day."""
    price_limit: float | None = Field(None, gt=0, lt=1)
    """How far a price may move from the day before's close, such as 0.1."""
    fees: Fees | None = None
    """Unset, a study must state them."""
    taxes: list[Tax] = Field(default_factory=list)
    """What is levied on trades, by side and date."""
    contracts: dict[str, Contract] = Field(default_factory=dict)
    """Futures, by the root of their symbols."""

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        try:
            return ZoneInfo(name).key
        except (ZoneInfoNotFoundError, ValueError, OSError):
            raise ValueError(f"it takes a name such as America/New_York, not {name!r}") from None

    def contract(self, symbol: str) -> Contract | None:
        """The terms of the future that a symbol names: ES, ESH4, ESH24, ES.c.0, ES=F, ES1! or /ES."""
        name = symbol.upper().lstrip("/@").partition("@")[0]
        return self.contracts.get(name) or self.contracts.get(_EXPIRY.sub("", name))
