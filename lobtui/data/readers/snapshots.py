"""Any CSV or Parquet table with a time and book levels. `--column` names what the header does not."""

import re
from collections.abc import Iterator
from functools import partial

import polars as pl

from lobtui.data.columns import find_levels, level_columns, levels_in
from lobtui.data.readers import Day, Inbox, naming, rows
from lobtui.data.readers.spool import Spool, Venue
from lobtui.data.readers.times import Clock
from lobtui.data.table import LINE, Table
from lobtui.errors import InputError, unknown

_SPELLINGS = {
    "ts": ("ts", "timestamp", "datetime", "time", "system time", "local time", "ts_ns", "seconds"),
    "date": ("date", "day"),
    "symbol": ("symbol", "ticker", "sym", "instrument"),
    "type": ("type", "event type"),
    "size": ("size",),
    "price": ("price",),
    "side": ("side", "direction"),
    "halted": ("halted",),
}
_EVENT = ("type", "size", "price", "side")
_LEVEL = re.compile(r"(ask|bid)_(px|sz)_[1-9]\d*")


def read(inbox: Inbox) -> Iterator[Day]:
    spool = Spool(inbox.scratch)
    for table in inbox.take_tables(lambda table: find_levels(table.names) or inbox.options.columns):
        for batch, venue in _batches(inbox, table):
            spool.add(table, batch, venue)
    return (stream.day() for stream in spool.streams())


def _columns(table: Table, given: dict[str, str]) -> dict[str, str]:
    found = find_levels(table.names) | {
        ours: name for ours, names in _SPELLINGS.items() if (name := table.find(*names))
    }
    for ours, theirs in given.items():
        if ours not in _SPELLINGS and not _LEVEL.fullmatch(ours):
            raise InputError(f"--column: {unknown('column', ours, [*_SPELLINGS, *level_columns(1), 'ask_px_2 ...'])}")
        by_place = table.names[int(theirs) - 1 :][:1] if theirs.isdigit() and not table.has_header else []
        name = by_place[0] if by_place else theirs if theirs in table.names else table.find(theirs)
        if name is None:
            raise InputError(f"--column, in {table.file}: {unknown('column', theirs, table.names)}")
        found = {key: value for key, value in found.items() if value != name} | {ours: name}
    if "ts" not in found and "date" in found:
        found["ts"] = found.pop("date")
    missing = [name for name in ["ts", *level_columns(max(levels_in(found), 1))] if name not in found]
    if missing:
        raise InputError(
            f"{table.file} has no column for {', '.join(missing[:4])}. Name it with --column {missing[0]}=NAME. "
            f"Its columns are: {', '.join(table.names[:12])}{', ...' * (len(table.names) > 12)}"
        )
    return found if all(name in found for name in _EVENT) else {k: v for k, v in found.items() if k not in _EVENT}


def _batches(inbox: Inbox, table: Table) -> Iterator[tuple[pl.DataFrame, Venue]]:
    options, columns = inbox.options, _columns(table, inbox.options.columns)
    texts: dict[str, str] = {name: columns[name] for name in ("ts", "date", "symbol", "halted") if name in columns}
    levels, events = level_columns(levels_in(columns)), [name for name in _EVENT if name in columns]
    in_utc = table.find("ts") and table.find("local_time")  # lobtui's own export
    day = partial(naming.date_of, table.file, options)
    clock, venue = Clock(table, "UTC" if in_utc else options.timezone or "UTC", options.day_first, day), None
    for batch in table.renamed(
        texts, {name: columns[name] for name in levels + events}, optional=[*levels, *_EVENT[1:]]
    ):
        rows.check_sizes(table, batch)
        dated = "date" in texts and re.match(r"\d\d?:\d\d", batch["ts"][0])
        named = "symbol" in texts and not options.symbol
        result = batch.select(
            LINE,
            "symbol" if named else pl.lit(naming.symbol_of(table.file, options)).alias("symbol"),
            clock.parse(batch["date"] + " " + batch["ts"] if dated else batch["ts"], batch[LINE]),
            *events,
            *levels,
            *([pl.col("halted").str.to_lowercase().is_in(["true", "1"])] if "halted" in texts else []),
        )
        if events:
            table.require(result, pl.col("type").is_between(0, 7), "the type {type} is not one of LOBSTER's codes.")
            result = result.with_columns(pl.col("type").cast(pl.Int8), pl.col("side").sign().cast(pl.Int8))
        coins = re.search(r"USD[TC]$|PERP", result["symbol"][0].upper()) or (result["bid_sz_1"] % 1 != 0).any()
        venue = venue or (options.timezone or "UTC", options.instrument or ("crypto" if coins else "shares"))
        yield rows.without_empty_levels(result), venue
