"""The records of a Databento table, whatever its schema and however it spells times and prices."""

import re
from collections.abc import Iterator, Mapping
from enum import IntEnum

import numpy as np
import polars as pl

from lobtui.data.local_times import NEW_YORK, TIME
from lobtui.data.options import ImportOptions
from lobtui.data.readers.databento_publishers import OPRA, PUBLISHERS, Publisher
from lobtui.data.readers.dbn import DbnTable
from lobtui.data.readers.rows import Renaming
from lobtui.data.readers.spool import MarketInfo
from lobtui.data.readers.times import Clock
from lobtui.data.table import LINE, Table
from lobtui.errors import InputError

PRICE_UNITS = 1e9
_MISSING_PRICE = 9e18
_PLAUSIBLE_NS = 10**18, 7 * 10**18  # from 2001
_PRICE = re.compile(r"price|open|high|low|close|.*_px_.*")
_FUTURE = re.compile(r"[A-Z0-9]{1,4}[FGHJKMNQUVXZ]\d{1,2}|\w+\.[cnv]\.\d+")
_PLUMBING = re.compile(r"ts_event|ts_in_delta|ts_out|rtype|channel_id|depth|sequence")
ACTIONS = "ACMRTFN"


class Flag(IntEnum):
    MAYBE_BAD_BOOK = 4
    PRICE_LEVEL = 16
    SNAPSHOT = 32
    TOP_OF_BOOK = 64
    LAST = 128  # of the records that one event at the venue gave


def has_flag(flag: int) -> pl.Expr:
    return (pl.col("flags") & int(flag)) != 0


def records(
    table: Table, options: ImportOptions, numbers: Mapping[str, str]
) -> Iterator[tuple[pl.DataFrame, MarketInfo]]:
    """Batches with `LINE`, `ts`, `symbol` and `numbers`, and those of `venue`, `action`, `side` and `flags` it has.

    An action is its letter's code, and a side 1 for a bid and -1 for an ask.
    """
    time = table.find("ts_recv") or table.need("ts_event")
    types: dict[str, type[pl.DataType]] = {"ts": pl.Int64 if isinstance(table, DbnTable) else pl.String}
    types |= dict.fromkeys(("symbol", "action", "side"), pl.String)
    types |= dict.fromkeys(("instrument_id", "publisher_id", "flags"), pl.Int64)
    names = {ours: theirs for ours in types if (theirs := table.find(ours))} | {"ts": time, **numbers}
    types |= {name: pl.Int64 if name in ("order_id", "rtype") else pl.Float64 for name in numbers}
    if "action" in names and table.find("ts_recv") and (at_venue := table.find("ts_event")):
        names["event"], types["event"] = at_venue, types["ts"]
    prices = list(filter(_PRICE.fullmatch, numbers))
    optional = [names[name] for name in (*prices, "symbol", "event") if name in names]
    table.file.notes.read.update(filter(_PLUMBING.fullmatch, table.names))
    clock, renaming, in_units = Clock(table, "UTC", options.day_first), Renaming(table, options.symbol), None
    for batch in table.batches({theirs: types[ours] for ours, theirs in names.items()}, optional):
        batch.columns = [*names, LINE]
        if in_units is None:
            in_units = isinstance(table, DbnTable) or _are_units(batch[prices].to_numpy())
        if in_units:
            table.file.notes.units.add("prices in units of 1e-9")
        batch = batch.with_columns(
            _times(batch, clock),
            *(_price(batch[name], bool(in_units)) for name in prices),
            symbol=_symbols(table, batch),
        )
        venues, market = _markets(table, batch, options)
        batch = renaming.apply(_coded(table, trades_with_their_book(batch) if "event" in batch else batch))
        yield batch.with_columns(venues).drop("instrument_id", "publisher_id", strict=False), market


def trades_with_their_book(batch: pl.DataFrame) -> pl.DataFrame:
    """Give a trade the time of the record that shows its effect, if that comes later in the same event.

    CME sends the two in packets some microseconds apart. A sample between them would have a mid that is already gone,
    and its label would be the trade's own effect.
    """
    is_trade = pl.col("action").is_in(["T", "F"])
    event, ts = (pl.when(~is_trade).then(name).backward_fill() for name in ("event", "ts"))
    later = pl.when(is_trade & ~has_flag(Flag.LAST) & (event == pl.col("event")) & (ts > pl.col("ts"))).then(ts)
    return (batch.with_columns(ts=pl.coalesce(later, "ts")) if "flags" in batch else batch).drop("event")


def _times(batch: pl.DataFrame, clock: Clock) -> pl.Series:
    """The vendor's own two spellings are read directly, which is several times as fast as a `Clock`."""
    written = batch["ts"]
    if written.dtype == pl.Int64:
        return written.cast(TIME)
    if written[0].isdecimal():
        times = written.cast(pl.Int64, strict=False).cast(TIME)
    else:
        times = written.str.to_datetime("%Y-%m-%dT%H:%M:%S%.9fZ", time_unit="ns", strict=False, cache=False)
        times = times.dt.replace_time_zone(None)
    is_sound = not times.has_nulls() and times.to_physical().is_between(*_PLAUSIBLE_NS).all()
    return times if is_sound else clock.parse(written, batch[LINE])


def _are_units(prices: np.ndarray) -> bool | None:
    """Whether prices are whole units of 1e-9, or None if there are none to tell by. A yen costs 6,700,000 of them."""
    given = abs(prices[(abs(prices) < _MISSING_PRICE) & (prices != 0)])
    if not len(given):
        return None
    return bool(np.median(given) >= (1e7 if (given % 100).any() else 1e6))


def _price(column: pl.Series, in_units: bool) -> pl.Series:
    values = column.to_numpy(writable=True)
    values[abs(values) >= _MISSING_PRICE] = np.nan
    return pl.Series(column.name, values / PRICE_UNITS if in_units else values, nan_to_null=True)


def _symbols(table: Table, batch: pl.DataFrame) -> pl.Series:
    named = batch["symbol"].replace("", None) if "symbol" in batch else pl.Series([None], dtype=pl.String)
    if not named.has_nulls():
        return named
    if "instrument_id" not in batch:
        table.file.notes.symbol_from_name = True
        return pl.repeat(table.file.name, batch.height, eager=True)
    table.file.notes.choices.add("an instrument with no symbol is named by its id")
    return batch.select(pl.coalesce(named, pl.col("instrument_id").cast(pl.String))).to_series()


def _markets(table: Table, batch: pl.DataFrame, options: ImportOptions) -> tuple[list[pl.Series], MarketInfo]:
    """The column `venue`, if the table names publishers, and what its dataset trades and where."""
    if "publisher_id" in batch:
        found = {number: _publisher(table, number, options) for number in batch["publisher_id"].unique()}
        names = {number: publisher.venue for number, publisher in found.items()}
        venues = [batch["publisher_id"].replace_strict(names, return_dtype=pl.String).alias("venue")]
        _, zone, instrument = found[batch["publisher_id"][0]]
    else:
        venues, future = [], _FUTURE.fullmatch(options.symbol or batch["symbol"][0])
        _, zone, instrument = PUBLISHERS[1 if future else 2]
        if not options.venue:
            table.file.notes.guesses.add("a US venue, since there is no publisher_id; --venue states it")
    return venues, MarketInfo(options.timezone or zone, options.instrument or instrument)


def _publisher(table: Table, number: int, options: ImportOptions) -> Publisher:
    if number in PUBLISHERS:
        return PUBLISHERS[number]
    if options.instrument and (options.timezone or options.venue):
        return Publisher(f"publisher-{number}", options.timezone or NEW_YORK, options.instrument)
    what = "options from OPRA, which lobtui cannot price" if number in OPRA else f"publisher {number}, which is unknown"
    raise InputError(
        f"{table.file} holds data of {what}. To read it as something else, give --instrument and --timezone."
    )


def _coded(table: Table, batch: pl.DataFrame) -> pl.DataFrame:
    if "action" in batch:
        table.require(batch, pl.col("action").is_in(list(ACTIONS)), "{action!r} is not a Databento action.")
        codes = pl.lit(pl.Series(ACTIONS.encode(), dtype=pl.UInt8))
        batch = batch.with_columns(action=codes.gather(pl.col("action").cast(pl.Enum(list(ACTIONS))).to_physical()))
    if "side" in batch:
        side = pl.col("side")
        batch = batch.with_columns(side=pl.when(side == "B").then(1).when(side == "A").then(-1).cast(pl.Int8))
    return batch if "flags" in batch else batch.with_columns(flags=pl.lit(Flag.LAST.value, pl.Int64))
