"""Getting data over the network. This module only says what to get, so that screens can import it."""

import os
import re
from dataclasses import dataclass, field
from datetime import date
from typing import Literal
from urllib.parse import urlsplit

from lobtui.data import intervals
from lobtui.errors import InputError

COINS = ("ADA", "ALGO", "ATOM", "BNB", "BTC", "EOS", "ETC", "ETH", "LTC", "NEO", "ONT", "VET", "ZEC")
INTERVALS = ("1s", "1m", "3m", "5m", "15m", "30m", "1h", "2h", "4h", "6h", "8h", "12h", "1d")
DEPTHS = (5, 10, 20)  # that Binance streams whole
MAX_RECORDED, MAX_RECORDED_LEVELS = 50, 100
HOSTS = {
    "archives": "https://data.binance.vision",
    "api": "https://data-api.binance.vision",
    "fred": "https://fred.stlouisfed.org",
    "stream": "wss://data-stream.binance.vision",
}


def split(text: str) -> list[str]:
    return text.replace(",", " ").split()


def _names(typed: list[str], coins: bool) -> list[str]:
    """Check and normalise symbols, which become part of a URL. BTC/USDT, btc-usdt and BTC are all BTCUSDT."""
    names = [
        re.sub(r"(?<=\w)[-/](?=\w+$)", "", name) if coins else name for text in typed for name in split(text.upper())
    ]
    for name in names:
        if not re.fullmatch(r"[A-Z0-9_]{2,40}", name):
            raise InputError(f"{name!r} is not a symbol, which has only letters and digits.")
    return list(dict.fromkeys(f"{name}USDT" if coins and len(name) < 5 else name for name in names))


def _base_url(given: str | None, variable: str, schemes: tuple[str, ...]) -> str | None:
    url = given or os.environ.get(variable)
    if url and not (re.fullmatch(r"\w+://[^\s/?#]+[^\s?#]*", url) and urlsplit(url).scheme in schemes):
        raise InputError(f"The base URL must start with {' or '.join(f'{s}://' for s in schemes)}. It is {url!r}.")
    return url.rstrip("/") if url else None


@dataclass
class Fetch:
    symbols: list[str] = field(default_factory=list)
    source: Literal["binance", "fred"] = "binance"
    interval: str = "1h"
    start: str | None = None  # ISO dates, both included
    end: str | None = None
    base_url: str | None = None  # takes the place of all the source's hosts
    timeout_s: float = 30

    def __post_init__(self) -> None:
        if self.source not in ("binance", "fred"):
            raise InputError(f"The source must be binance or fred, not {self.source!r}.")
        coins = self.source == "binance"
        self.symbols = _names(self.symbols, coins) or ([f"{coin}USDT" for coin in COINS] if coins else [])
        if not self.symbols:
            raise InputError("Name the FRED series, such as DGS5.")
        self.interval = intervals.normal(self.interval)
        if self.interval not in INTERVALS:
            raise InputError(f"Binance's bars come at {', '.join(INTERVALS)}. `lobtui resample` makes others.")
        for day in filter(None, (self.start, self.end)):
            try:
                date.fromisoformat(day)
            except ValueError:
                raise InputError(f"A date is written YYYY-MM-DD, not {day!r}.") from None
        if self.start and self.end and date.fromisoformat(self.start) > date.fromisoformat(self.end):
            raise InputError(f"The start, {self.start}, is after the end, {self.end}.")
        self.base_url = _base_url(self.base_url, f"LOBTUI_{self.source.upper()}_URL", ("https", "http"))


@dataclass
class Record:
    symbols: list[str]
    levels: int = 20
    seconds: float | None = None  # or until it is stopped
    base_url: str | None = None  # of the stream
    api_url: str | None = None  # of the REST API, which gives the snapshots

    def __post_init__(self) -> None:
        self.symbols = _names(self.symbols, coins=True)
        if not 1 <= len(self.symbols) <= MAX_RECORDED:
            raise InputError(f"Name from 1 to {MAX_RECORDED} symbols to record, such as BTCUSDT.")
        if not 1 <= self.levels <= MAX_RECORDED_LEVELS:
            raise InputError(f"A recording stores from 1 to {MAX_RECORDED_LEVELS} levels.")
        if self.seconds is not None and not 0 < self.seconds < 1e9:
            raise InputError("The time to record must be above zero.")
        self.base_url = _base_url(self.base_url, "LOBTUI_STREAM_URL", ("wss", "ws"))
        self.api_url = _base_url(self.api_url, "LOBTUI_BINANCE_URL", ("https", "http"))
        if not self.snapshot_host and self.levels not in DEPTHS:
            raise InputError("A stream alone gives 5, 10 or 20 levels. For others, name its REST API with --api-url.")

    @property
    def snapshot_host(self) -> str | None:
        """None where the stream is on another host whose API is unknown, since that may be another exchange's."""
        return self.api_url or (None if self.base_url else HOSTS["api"])

    @property
    def hosts(self) -> dict[str, str]:
        """The hosts that take the place of Binance's, each under the variable that names it."""
        return {"LOBTUI_STREAM_URL": self.base_url or "", "LOBTUI_BINANCE_URL": self.api_url or ""}
