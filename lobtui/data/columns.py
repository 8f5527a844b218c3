"""The stored columns, which every reader produces."""

import re
from collections.abc import Iterable
from datetime import date
from enum import IntEnum
from functools import lru_cache

MAX_LEVELS = 200
REBUILT_LEVELS = 10  # of a book that comes as changes or orders, unless the user asks for others
MAX_PARTS = 50_000  # from one table; each is a file in the store
# FI-2010 comes with labels at these horizons. It covers ten days, of which the last three are for testing.
FI2010_HORIZONS = (10, 20, 30, 50, 100)
FI2010_DAYS = [date(2010, 6, day) for day in (1, 2, 3, 4, 7, 8, 9, 10, 11, 14)]
LEVEL_FIELDS = ("ask_px", "ask_sz", "bid_px", "bid_sz")
# What some snapshot feeds add to a book: the last trade's price, and the size and value traded since the row before.
SNAPSHOT_VALUES = ("last_price", "volume", "turnover")
SIMULATED = "simulated"  # a column that keeps exported rows labelled when they are imported again
MAYBE_LATE = "maybe_late"  # and one for those of a recording that is not known to have come on time
BAR_EXTRAS = ("trade_count", "taker_volume")  # stored only in the pieces that have them
_OHLCV = ("open", "high", "low", "close", "volume")
BAR_VALUES = (*_OHLCV, "adj_close", "quote_volume", "bid", "ask", "market_cap", *BAR_EXTRAS)
# What tells one row from another, in the kinds that are stored in pieces.
KEYS = {
    "bars": ["symbol", "interval", "seq"],
    "series": ["name", "interval", "seq"],
    "members": ["symbol", "start"],
    "sectors": ["symbol"],
}


class Event(IntEnum):
    """The `type` column: LOBSTER's codes, and 0 for a snapshot whose cause the source does not give."""

    SNAPSHOT = 0
    NEW = 1
    CANCEL = 2
    DELETE = 3
    EXECUTION = 4
    HIDDEN_EXECUTION = 5
    CROSS = 6
    HALT = 7


EXECUTIONS = [Event.EXECUTION.value, Event.HIDDEN_EXECUTION.value]


def qualified(symbol: str, venue: str) -> str:
    """The name of an instrument whose symbol is also traded elsewhere."""
    return f"{symbol}@{venue}"


def level_columns(levels: int) -> list[str]:
    return [f"{field}_{level}" for level in range(1, levels + 1) for field in LEVEL_FIELDS]


def levels_in(columns: Iterable[str]) -> int:
    return sum(name.startswith("ask_px_") for name in columns)


_SIDES = dict.fromkeys(("ask", "asks", "offer", "ofr", "sell"), "ask") | dict.fromkeys(("bid", "bids", "buy"), "bid")
_KINDS = dict.fromkeys(("px", "p", "price", "prc"), "px") | dict.fromkeys(
    ("sz", "s", "size", "siz", "v", "vol", "volume", "q", "qty", "quantity", "amount"), "sz"
)
_LEVEL_WORD = re.compile(  # "asks" only before a number, or it would swallow the s of "ask size"
    r"(?:ask|bid)s(?=\d)|"
    + "|".join(
        [*sorted([*_SIDES.keys() - {"asks", "bids"}, *_KINDS, "level", "best", "l"], key=len, reverse=True), r"\d+"]
    )
)


def find_levels(header: Iterable[str]) -> dict[str, str]:
    """Map our level columns to a file's names, such as `Ask Price 1`, `bids[0].amount` or `P_Bid_3`."""
    return dict(_levels(tuple(header)))


@lru_cache(maxsize=64)
def _levels(header: tuple[str, ...]) -> dict[str, str]:
    found: dict[tuple[str, str, int], str] = {}
    for name in header:
        letters = re.sub(r"[^a-z0-9]", "", name.lower())
        words = _LEVEL_WORD.findall(letters)
        sides = [_SIDES[word] for word in words if word in _SIDES]
        kinds = [_KINDS[word] for word in words if word in _KINDS] or ["px"]
        numbers = [int(word) for word in words if word.isdigit()] or [1]
        if "".join(words) == letters and len(sides) == len(kinds) == len(numbers) == 1:
            found[sides[0], kinds[0], numbers[0]] = name
    first = min((level for _, _, level in found), default=1)
    shift = 1 if first == 0 else 0
    return {f"{side}_{kind}_{level + shift}": name for (side, kind, level), name in found.items()}
