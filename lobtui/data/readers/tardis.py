"""Tardis: book snapshots or incremental L2, with trades merged in. `ts` is `local_timestamp`, the time of arrival."""

import re
from collections.abc import Iterator
from datetime import date

import numpy as np
import polars as pl

from lobtui.data.columns import REBUILT_LEVELS, Event, find_levels, level_columns, levels_in
from lobtui.data.readers import Inbox, ParsedDay, rows
from lobtui.data.readers.contract_sizes import in_coins
from lobtui.data.readers.spool import MarketInfo, Spool, Stream
from lobtui.data.readers.times import Clock
from lobtui.data.table import LINE, Table
from lobtui.errors import InputError

_TRADE_COLUMNS = ["ts", "type", "size", "price", "side"]


def read(inbox: Inbox) -> Iterator[ParsedDay]:
    options, spool = inbox.options, Spool(inbox.scratch, inbox.options.by_venue)
    market = MarketInfo(options.timezone or "UTC", options.instrument or "crypto")
    for table in inbox.take_tables(lambda table: table.find("exchange") and table.find("local_timestamp")):
        renaming = rows.Renaming(table, options.symbol)
        table.file.notes.read.update(filter(None, map(table.find, ("timestamp", "id"))))
        for batch in _batches(inbox, table):
            spool.add(table, renaming.apply(in_coins(table, batch, options)), market)
    return _days(inbox, spool.streams())


def _is_liquidations(table: Table) -> bool:
    """They have the columns of trades, so only the path tells, or on Binance the lack of an id."""
    kinds = re.findall(r"liquidations?|trades", str(table.file).lower())
    if kinds:
        return bool(kinds[-1] != "trades")
    return table.first(table.need("exchange")).startswith("binance") and not table.first(table.need("id"))


def _batches(inbox: Inbox, table: Table) -> Iterator[pl.DataFrame]:
    found = find_levels(table.names)
    texts = {"venue": table.need("exchange"), "symbol": table.need("symbol"), "ts": table.need("local_timestamp")}
    if found:
        numbers = {name: found.get(name) or table.need(name) for name in level_columns(levels_in(found))}
    elif table.find("is_snapshot", "id"):
        texts |= {"side": table.need("side")} | (
            {"snapshot": table.need("is_snapshot")} if table.find("is_snapshot") else {}
        )
        numbers = {"price": table.need("price"), "size": table.need("amount")}
    else:
        raise InputError(f"{table.file} is Tardis data, but not book snapshots, quotes, trades or incremental L2.")
    kind = "book snapshots" if found else "incremental L2" if "snapshot" in texts else "trades"
    table.file.notes.layout = f"Tardis {kind}"
    if kind == "trades" and _is_liquidations(table):
        raise InputError(
            f"{table.file} holds liquidations, which are a few of the trades and cannot stand for them. Leave it out, "
            'or if it does hold trades, put "trades" in its name.'
        )
    clock = Clock(table, "UTC", inbox.options.day_first)
    sides = (
        {"bid": 1, "ask": -1} if "snapshot" in texts else {"buy": -1, "sell": 1, "unknown": None}
    )  # the resting side
    for batch in table.renamed(texts, numbers, optional=numbers if found else ()):
        rows.check_sizes(table, batch)
        batch = batch.with_columns(clock.parse(batch["ts"], batch[LINE]))
        if found:
            yield rows.without_empty_levels(batch)
            continue
        side = pl.col("side").str.to_lowercase()
        table.require(batch, side.is_in(list(sides)), f"the side is {{side!r}}, not {' or '.join(list(sides)[:2])}.")
        batch = batch.with_columns(side.replace_strict(sides, return_dtype=pl.Int8))
        if "snapshot" in texts:
            yield batch.with_columns(pl.col("snapshot").str.to_lowercase().is_in(["true", "1"]))
        else:
            yield batch.with_columns(type=pl.lit(Event.EXECUTION.value, pl.Int8))


def _days(inbox: Inbox, streams: list[Stream]) -> Iterator[ParsedDay]:
    """Pair each day's book with its trades, which may come in one import or in two."""
    trades = {_key(stream): stream for stream in streams if "type" in stream.columns}
    books = [stream for stream in streams if "type" not in stream.columns]
    for book in books:
        snapshots = book.batches()
        if "snapshot" in book.columns:
            from lobtui.data.readers.level2 import rebuild

            snapshots = rebuild(snapshots, inbox.options.levels or REBUILT_LEVELS)
        own, stored = trades.get(_key(book)), inbox.stored("tardis", *_key(book), with_trades=True)
        if own:
            snapshots = _merged(snapshots, pl.concat(own.batches()))
        elif stored is not None:
            snapshots = _merged(snapshots, stored.filter(type=Event.EXECUTION.value).select(_TRADE_COLUMNS).collect())
        yield book.day(snapshots)
    for key in trades.keys() - set(map(_key, books)):
        stream, stored = trades[key], inbox.stored("tardis", *key, with_trades=False)
        if stored is None:
            yield stream.day()
        else:
            levels = stored.filter(type=Event.SNAPSHOT.value).select("ts", "^(ask|bid)_(px|sz)_.*$")
            yield stream.day(_merged(iter(levels.collect_batches()), pl.concat(stream.batches())))


def _key(stream: Stream) -> tuple[str, str | None, date]:
    return stream.symbol, stream.venue, stream.date


def _merged(snapshots: Iterator[pl.DataFrame], trades: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """Merge trades into the book. Each shows the last book that had arrived before it."""
    known = None
    trades = trades.select(_TRADE_COLUMNS)
    for batch in snapshots:
        known = batch.clear(1) if known is None else known
        due = int(np.searchsorted(trades["ts"].to_numpy(), batch["ts"].to_numpy()[-1], side="right"))
        now, trades = trades.head(due), trades.slice(due)
        before = pl.concat([known, batch])[np.searchsorted(batch["ts"].to_numpy(), now["ts"].to_numpy())]
        quotes = batch.with_columns(type=pl.lit(Event.SNAPSHOT.value, pl.Int8))
        yield pl.concat([now.hstack(before.drop("ts")), quotes], how="diagonal").sort("ts", maintain_order=True)
        known = batch.tail(1)
    if known is not None and trades.height:
        yield trades.join(known.drop("ts"), how="cross", maintain_order="left")
