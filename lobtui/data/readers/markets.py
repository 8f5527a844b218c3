"""Which market a table's rows are from, going by their symbol, their offsets from UTC or their hours."""

import re
from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl

from lobtui.data import local_times
from lobtui.data.intervals import length_ns
from lobtui.data.readers.layouts import DATA, Layout
from lobtui.data.statement import Instrument
from lobtui.venues import profiles


class Market(NamedTuple):
    """What is not known is None."""

    instrument: Instrument | None = None
    venue: str | None = None
    timezone: str | None = None


def _market(row: dict[str, Any]) -> Market:
    zone = profiles.named(row["venue"]).timezone if "venue" in row else row.get("timezone")
    return Market(row.get("instrument", "shares"), row.get("venue"), zone)


_BY_SYMBOL = {re.compile(row["symbol"]): _market(row) for row in DATA["markets"]["rows"]}


def of_symbol(symbol: str) -> Market:
    return next((market for pattern, market in _BY_SYMBOL.items() if pattern.search(symbol.upper())), Market())


def of(symbol: str, layout: Layout) -> Market:
    """What a vendor's layout says, and what the symbol adds if it agrees."""
    named = of_symbol(symbol)
    if layout.instrument not in (None, named.instrument):
        named = Market(layout.instrument)
    local = layout.timezone if layout.timezone != "UTC" and named.instrument in ("shares", "futures") else None
    return Market(named.instrument, layout.venue or named.venue, local or named.timezone)


def at(market: Market, venue: str | None) -> Market:
    """Add the venue that a column names, with its zone if it is a MIC."""
    if market.venue or not venue:
        return market
    return market._replace(venue=venue, timezone=profiles.zones().get(venue, market.timezone))


def zone_of_shares(rows: pl.DataFrame, interval: str, zoned: bool) -> str:
    """Guess where shares trade, from the times as they are `written`, and as `ts` in UTC if they are `zoned`."""
    times = rows.select("ts", "written").unique("ts")
    if not local_times.is_dated(interval):
        opens, last = times["written"].dt.time().sort()[[0, -1]]
        if not (4 <= opens.hour <= 10 and last.hour <= 20):  # not a day's session, so not the venue's clock
            return local_times.NEW_YORK if zoned else "UTC"
        if not zoned:
            ends = (times["written"] + timedelta(seconds=length_ns(interval) / 1e9)).dt.time().sort()[-1]
            return str(DATA["markets"]["hours"].get(f"{opens:%H:%M}-{ends:%H:%M}", local_times.NEW_YORK))
    zones = dict.fromkeys([*DATA["markets"]["zones"], *profiles.zones().values()])
    return next((zone for zone in zones if has_offsets(times, zone)), local_times.NEW_YORK)


def has_offsets(rows: pl.DataFrame, zone: str) -> bool:
    """Whether times are `written` with a zone's offsets, and not all in UTC."""
    agrees = local_times.local_time(zone).dt.replace_time_zone(None) == pl.col("written")
    return bool((rows["ts"] != rows["written"]).any() and rows.select(agrees.mean() > 0.99).item())
