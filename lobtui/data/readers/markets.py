"""Which market a table's rows are from, going by their symbol, their offsets from UTC or their hours."""

import re
from datetime import timedelta
from typing import Any, NamedTuple

import polars as pl

from lobtui.data import local_times
from lobtui.data.intervals import length_ns
from lobtui.data.readers.layouts import DATA, Layout
from lobtui.data.readers.mending import FILE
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


def zones_of_shares(rows: pl.DataFrame, interval: str, zoned: bool) -> dict[int, str]:
    """Guess where each file's shares trade, from the times as they are `written`, and as `ts` in UTC if `zoned`."""
    found: dict[int, str] = {}
    if not local_times.is_dated(interval):
        written, length = pl.col("written"), timedelta(seconds=length_ns(interval) / 1e9)
        clocks = rows.select(FILE, start=written.dt.time(), end=(written + length).dt.time())
        hours = clocks.group_by(FILE).agg(pl.col("start").min().alias("opens"), pl.col("start", "end").max())
        for file, opens, last, ends in hours.iter_rows():
            if not (4 <= opens.hour <= 10 and last.hour <= 20):  # not a day's session, so not the venue's clock
                found[file] = local_times.NEW_YORK if zoned else "UTC"
            elif not zoned:
                found[file] = DATA["markets"]["hours"].get(f"{opens:%H:%M}-{ends:%H:%M}", local_times.NEW_YORK)
    if unsettled := _not_in_utc(rows) - found.keys():
        times = rows.select(FILE, "ts", "written").unique([FILE, "ts"])
        for zone in dict.fromkeys([*DATA["markets"]["zones"], *profiles.zones().values()]):
            if unsettled := unsettled - found.keys():
                found |= dict.fromkeys(with_offsets(times.filter(pl.col(FILE).is_in(unsettled)), zone), zone)
    return dict.fromkeys(rows[FILE].unique(), local_times.NEW_YORK) | found


def with_offsets(rows: pl.DataFrame, zone: str) -> set[int]:
    """The files whose times are `written` with a zone's offsets, and not all in UTC."""
    if not (files := _not_in_utc(rows)):
        return files
    agrees = local_times.local_time(zone).dt.replace_time_zone(None) == pl.col("written")
    shares = rows.select(FILE, agrees=agrees).group_by(FILE).mean()
    return {file for file, share in shares.iter_rows() if share > 0.99 and file in files}


def _not_in_utc(rows: pl.DataFrame) -> set[int]:
    return set(rows[FILE].filter(rows["ts"] != rows["written"]).unique())
