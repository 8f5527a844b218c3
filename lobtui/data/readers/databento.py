"""Databento's orders, price levels, quotes, trades and bars, as CSV or DBN.

`ts` is `ts_recv`, when a record could be known. Beside price levels, a trade's row shows the book before the fill, as
the vendor gives it; the row that applies the fill follows at the same instant, and samples are taken after that.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import polars as pl

from lobtui.data.columns import REBUILT_LEVELS, Event, find_levels, level_columns, levels_in, qualified
from lobtui.data.local_times import local_time
from lobtui.data.options import ImportOptions
from lobtui.data.readers import Inbox, ParsedDay, Piece, dated, is_dbn, rows
from lobtui.data.readers.databento_records import Flag, has_flag, records
from lobtui.data.readers.dbn import open_dbn
from lobtui.data.readers.spool import Spool, Stream
from lobtui.data.statement import Statement
from lobtui.data.table import LINE, Table
from lobtui.errors import InputError
from lobtui.venues import profiles

_TYPES = {"A": Event.NEW, "M": Event.CANCEL, "C": Event.DELETE, "T": Event.EXECUTION}
_TYPES |= dict.fromkeys("FRN", Event.SNAPSHOT)  # a fill repeats its trade
_PAPERWORK = ("symbology.csv", "symbology.json", "condition.json", "manifest.json", "metadata.json")  # of a download
_INTERVALS = {32: "1s", 33: "1m", 34: "1h", 35: "1d", 36: "1d"}  # by rtype


def read(inbox: Inbox) -> Iterator[ParsedDay | Piece]:
    tables = [*map(open_dbn, inbox.take(is_dbn)), *inbox.take_tables(_is_databento)]
    inbox.take(lambda file: tables and not file.named and file.name in _PAPERWORK)
    spool = Spool(inbox.scratch, inbox.options.by_venue)
    for table in tables:
        has_levels = "ask_px_1" in find_levels(table.names)
        if table.find("order_id") and not has_levels:
            _spool_orders(spool, table, inbox.options)
        elif table.find("action") or has_levels:
            _spool_events(spool, table, inbox.options)
        elif table.find("close"):
            yield from _bars(table, inbox.options)
        else:
            raise InputError(f"{table.file} is Databento data, but not MBO, MBP, BBO, TBBO, trades or OHLCV.")
    streams = spool.streams()
    yield from (_day(stream, stream.batches()) for stream in streams if "action" not in stream.columns)
    if of_orders := [stream for stream in streams if "action" in stream.columns]:
        yield from _rebuilt(of_orders, inbox.options.levels or REBUILT_LEVELS)


def _is_databento(table: Table) -> bool:
    if table.find("ts_recv"):
        return bool(table.find("ts_event", "action"))
    return bool(table.find("ts_event") and table.find("close"))


def _bars(table: Table, options: ImportOptions) -> Iterator[Piece]:
    """Read OHLCV, which is stamped at its open. A daily bar covers a day of UTC, and is known only when that ends."""
    table.file.notes.layout = "Databento OHLCV"
    numbers = {name: table.need(name) for name in ("open", "high", "low", "close", "volume")}
    batches = records(table, options, numbers | ({"rtype": rtype} if (rtype := table.find("rtype")) else {}))
    if (head := next(batches, None)) is None:
        return
    first, market = head
    bars = dated.whole(table, chain([first], (batch for batch, _ in batches))).with_columns(written="ts")
    interval = _INTERVALS.get(first["rtype"][0]) if rtype else None
    if interval == "1d":
        bars = bars.with_columns(known_ts=pl.col("ts").dt.offset_by(interval))
    options = replace(options, timezone=market.timezone, instrument=market.instrument)
    is_shared = pl.col("venue").n_unique().over("symbol") > 1 if "venue" in bars else False
    if shared := set(bars.filter(is_shared)["symbol"]):
        table.file.notes.choices.add("each venue is stored apart, as SYMBOL@VENUE")
    for own in bars.partition_by("venue") if "venue" in bars else [bars]:
        in_file = Statement(own["venue"][0] if "venue" in own else None, stamp="open", timezone="UTC")
        own = own.with_columns(pl.col("symbol").replace({name: qualified(name, own["venue"][0]) for name in shared}))
        for piece in dated.pieces(dated.Dated(table, own, True, options, in_file), "bars", interval):
            yield replace(piece, in_file=in_file)


def _spool_events(spool: Spool, table: Table, options: ImportOptions) -> None:
    """Read price levels, trades, or both. Quotes at intervals have no action, and repeat the last trade's price."""
    found, has_events = find_levels(table.names), bool(table.find("action"))
    levels = {name: found.get(name) or table.need(name) for name in level_columns(levels_in(found))}
    table.file.notes.layout = "Databento " + ("trades" if not levels else "MBP or TBBO" if has_events else "BBO")
    kind = pl.col("action").replace_strict({ord(key): int(code) for key, code in _TYPES.items()}, return_dtype=pl.Int8)
    side = pl.when(kind == Event.EXECUTION).then(-pl.col("side")).otherwise("side")  # a trade names its aggressor
    events = [kind.alias("type"), side.alias("side"), pl.col("size", "price")]
    numbers = {name: table.need(name) for name in (("price", "size") if has_events else ("price",))} | levels
    for batch, market in records(table, options, numbers):
        rows.check_sizes(table, batch)
        result = batch.select(
            LINE,
            pl.col("^(symbol|venue|ts)$"),
            *(events if has_events else [pl.col("price").alias("last_price")]),
            *levels,
            flagged=has_flag(Flag.MAYBE_BAD_BOOK),
        )
        spool.add(table, rows.without_empty_levels(result), market)


def _spool_orders(spool: Spool, table: Table, options: ImportOptions) -> None:
    table.file.notes.layout = "Databento MBO"
    table.need("action"), table.need("side")
    seen = set[tuple[str, ...]]()
    for batch, market in records(table, options, {name: table.need(name) for name in ("order_id", "price", "size")}):
        rows.check_sizes(table, batch)
        cause = "this publisher gives price levels, not orders. Import its MBP-1 or MBP-10 instead."
        table.require(batch, ~has_flag(Flag.TOP_OF_BOOK | Flag.PRICE_LEVEL), cause)
        keys = [name for name in ("symbol", "venue") if name in batch]
        firsts = {row[:-1]: row[-1] for row in batch.group_by(keys).agg(pl.col(LINE).first()).rows()}
        opening = [line for key, line in firsts.items() if key not in seen]
        seen.update(firsts)
        kept = [LINE, *keys, "ts", "action", "side", "order_id", "price", "size", "flags"]
        spool.add(table, batch.select(*kept, opens_file=pl.col(LINE).is_in(opening)), market)


def _day(stream: Stream, batches: Iterator[pl.DataFrame]) -> ParsedDay:
    """CME takes orders during its daily break, and matches none, so those rows are halted even if nothing crosses."""
    day, cme = stream.day(batches), profiles.named("XCME")
    if stream.venue != cme.name or not cme.daily_break:
        return day
    in_break = local_time(cme.timezone).dt.time().is_between(*cme.daily_break, closed="left")
    return replace(day, batches=(batch.with_columns(halted=pl.col("halted") | in_break) for batch in day.batches))


def _rebuilt(streams: list[Stream], levels: int) -> Iterator[ParsedDay]:
    """Rebuild each instrument's days in turn, since a day's book starts with the orders that the last one left."""
    from lobtui.data.readers.level3 import OrderBook

    book, instrument = OrderBook(levels), None
    for stream in sorted(streams, key=lambda stream: (stream.symbol, stream.venue or "", stream.first_ns)):
        if instrument != (stream.symbol, stream.market) or stream.first_ns < book.last_ns:
            book, instrument = OrderBook(levels), (stream.symbol, stream.market)
        batches = book.day(stream.batches())
        if (first := next(batches, None)) is not None:
            yield _day(stream, chain([first], batches))
        stream.origin.notes.choices.add(f"the book is rebuilt to {levels} levels; --levels sets how many")
        if book.unknown_orders:
            stream.origin.notes.guesses.add(
                "the book lacks orders that were resting before the file starts; a file from midnight UTC has them"
            )
