"""Any CSV or Parquet table with a time and book levels. `--column` names what the header does not."""

import re
from collections.abc import Iterator
from functools import partial

import polars as pl

from lobtui.data.columns import BAR_VALUES, SNAPSHOT_VALUES, find_levels, level_columns, levels_in
from lobtui.data.readers import Inbox, ParsedDay, naming, rows
from lobtui.data.readers.spool import MarketInfo, Spool
from lobtui.data.readers.times import Clock, is_zoned
from lobtui.data.statement import Statement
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
    "last_price": ("last price", "last"),
    "turnover": ("turnover",),
}
_EVENT = ("type", "size", "price", "side")
_LEVEL = re.compile(r"(ask|bid)_(px|sz)_[1-9]\d*")


def read(inbox: Inbox) -> Iterator[ParsedDay]:
    spool = Spool(inbox.scratch)
    named = inbox.options.columns.keys() - {"ts", "date", "symbol", "value"}
    # A lone level is a stock named BID.
    for table in inbox.take_tables(
        lambda table: not inbox.options.kind and (named or len(find_levels(table.names)) > 1)
    ):
        for batch, market in _batches(inbox, table):
            spool.add(table, batch, market)
    return (stream.day() for stream in spool.streams())


def _columns(table: Table, given: dict[str, str]) -> dict[str, str]:
    for ours in given:
        if ours not in _SPELLINGS and not _LEVEL.fullmatch(ours):
            known = [*_SPELLINGS, *level_columns(1), "ask_px_2 ...", *BAR_VALUES, "value"]
            raise InputError(f"--column: {unknown('column', ours, known)}")
    found = table.mapped({ours: (name,) for ours, name in find_levels(table.names).items()} | _SPELLINGS, given)
    if "ts" not in found and "date" in found:
        found["ts"] = found.pop("date")
    missing = [name for name in ["ts", *level_columns(max(levels_in(found), 1))] if name not in found]
    if missing:
        raise InputError(
            f"{table.file} has no column for {', '.join(missing[:4])}. Name it with --column {missing[0]}=NAME. "
            f"Its columns are: {', '.join(table.names[:12])}{', ...' if len(table.names) > 12 else ''}"
        )
    return found if all(name in found for name in _EVENT) else {k: v for k, v in found.items() if k not in _EVENT}


def _batches(inbox: Inbox, table: Table) -> Iterator[tuple[pl.DataFrame, MarketInfo]]:
    options, columns = inbox.options_for(table.file), _columns(table, inbox.options.columns)
    texts: dict[str, str] = {name: columns[name] for name in ("ts", "date", "symbol", "halted") if name in columns}
    levels, events = level_columns(levels_in(columns)), [name for name in _EVENT if name in columns]
    extras = [name for name in SNAPSHOT_VALUES if name in columns]
    in_utc = table.find("ts") and table.find("local_time")  # lobtui's own export
    day = partial(naming.date_of, table.file, options)
    clock, market = Clock(table, "UTC" if in_utc else options.timezone or "UTC", options.day_first, day), None
    for batch in table.renamed(
        texts, {name: columns[name] for name in levels + events + extras}, optional=[*levels, *extras, *_EVENT[1:]]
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
            *extras,
            *([pl.col("halted").str.to_lowercase().is_in(["true", "1"])] if "halted" in texts else []),
        )
        if events:
            table.require(result, pl.col("type").is_between(0, 7), "the type {type} is not one of LOBSTER's codes.")
            result = result.with_columns(pl.col("type").cast(pl.Int8), pl.col("side").sign().cast(pl.Int8))
        coins = naming.is_coin(result["symbol"][0]) or (result["bid_sz_1"] % 1 != 0).any()
        market = market or MarketInfo(
            options.timezone or "UTC",
            options.instrument or ("crypto" if coins else "shares"),
            Statement(timezone="UTC" if in_utc or is_zoned(batch["ts"][0]) else None),
        )
        yield rows.without_empty_levels(result), market
