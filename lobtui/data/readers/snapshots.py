"""Any table with a time and book levels, or just a bid and an ask. `--column` names what the header does not."""

import re
from collections.abc import Iterator

import polars as pl

from lobtui.data.columns import BAR_VALUES, SNAPSHOT_VALUES, find_levels, level_columns, levels_in
from lobtui.data.options import ImportOptions
from lobtui.data.readers import Inbox, ParsedDay, layouts, rows, ticks, trades
from lobtui.data.readers.layouts import Layout
from lobtui.data.readers.spool import Spool
from lobtui.data.table import LINE, Table
from lobtui.errors import InputError, unknown

_NAMES = layouts.NAMES["quotes"]
_EVENT = ("type", "size", "price", "side")
_SIZES = ["ask_sz_1", "bid_sz_1"]
_LEVEL = re.compile(r"(ask|bid)_(px|sz)_[1-9]\d*")


def read(inbox: Inbox) -> Iterator[ParsedDay]:
    spool = Spool(inbox.scratch, inbox.options.by_venue)
    for table in inbox.take_tables(lambda table: _is_book(table, inbox.options)):
        layout = layouts.of(table, inbox.options)
        columns = _columns(table, layout, inbox.options.columns)
        source = ticks.Ticks(table, layout, columns, inbox.options_for(table.file))
        batches = source.batches([*level_columns(levels_in(columns)), *SNAPSHOT_VALUES, *_EVENT[1:]])
        if layout.unordered:
            batches = ticks.in_order(batches, inbox.scratch)
        for batch in _from_row_before(table, layout, batches):
            source.add_to(spool, _checked(table, batch), "bid_sz_1")
    return (stream.day() for stream in spool.streams())


def _is_book(table: Table, options: ImportOptions) -> bool:
    if kind := layouts.of(table, options).kind:
        return kind == "quotes"
    named = options.columns.keys() - {"ts", "date", "symbol", "value"}
    has_levels = len(find_levels(table.names)) > 1  # a lone level is a stock named BID
    return not options.kind and bool(named or has_levels) and not trades.columns(table, options)


def _columns(table: Table, layout: Layout, given: dict[str, str]) -> dict[str, str]:
    for ours in given:
        if ours not in _NAMES and not _LEVEL.fullmatch(ours):
            known = [*_NAMES, *level_columns(1), "ask_px_2 ...", *BAR_VALUES, "value"]
            raise InputError(f"--column: {unknown('column', ours, dict.fromkeys(known))}")
    found = layout.mapped(table, "quotes", given)
    if "ts" in found and "seconds" not in given:
        found.pop("seconds", None)
    levels = level_columns(max(levels_in(found), 1))
    sizes = [found[name] for name in _SIZES if name in found]
    unsized = not sizes or (table.first(found.get("bid_px_1", "")) and not any(map(table.first, sizes)))
    if len(levels) == 4 and unsized:
        levels = [name for name in levels if name not in _SIZES]
        found = {ours: name for ours, name in found.items() if ours not in _SIZES}
    missing = ["ts"] * found.keys().isdisjoint({"ts", "date", "seconds"}) + [n for n in levels if n not in found]
    if missing:
        raise InputError(
            f"{table.file} has no column for {', '.join(missing[:4])}. Name it with --column {missing[0]}=NAME. "
            f"Its columns are: {', '.join(table.names[:12])}{', ...' if len(table.names) > 12 else ''}"
        )
    has_events = all(name in found or name in layout.formulas for name in _EVENT)
    return {ours: name for ours, name in found.items() if has_events or ours not in _EVENT}


def _from_row_before(table: Table, layout: Layout, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Fill in unchanged quotes, and turn running totals into what was traded since the symbol's row before."""
    last, totals = pl.DataFrame(), None
    for batch in batches:
        totals = _running_totals(table, layout, batch) if totals is None else totals
        if not (totals or layout.changes_only):
            yield batch
            continue
        keys = [name for name in ("symbol", "venue") if name in batch.columns]
        both, earlier = last.vstack(batch), last.height
        if layout.changes_only:
            both = both.with_columns(pl.col("^(ask|bid)_(px|sz)_1$").forward_fill().over(keys))
        last = both.unique(keys, keep="last")
        for name in totals:  # a total falls when a new session starts
            step = pl.col(name).forward_fill().diff().over(keys)
            both = both.with_columns(pl.when(step < 0).then(name).otherwise(step).alias(name))
        yield both.slice(earlier)


def _running_totals(table: Table, layout: Layout, batch: pl.DataFrame) -> list[str]:
    """The columns that count from the session's start: those that hardly ever fall."""
    totals: list[str] = []
    for name in ("volume", "turnover"):
        step = pl.col(name).diff().over("symbol")
        only_rises = (step > 0).sum() > 20 * (step < 0).sum() + 5
        if name in batch.columns and (layout.cumulative or batch.select(only_rises).item()):
            totals.append(name)
            table.file.notes.units.add(f"{name} from a running total to each row's own")
    return totals


def _checked(table: Table, batch: pl.DataFrame) -> pl.DataFrame:
    """The columns that are stored, with empty levels as NULL."""
    if "bid_sz_1" in batch.columns:
        rows.check_sizes(table, batch)
        batch = rows.without_empty_levels(batch)
    else:
        table.file.notes.choices.add("the quotes have no sizes, so they serve only as bars")
        prices = [pl.when(pl.col(name) != 0).then(name) for name in ("ask_px_1", "bid_px_1")]
        batch = batch.with_columns(*prices, **dict.fromkeys(_SIZES, pl.lit(None, pl.Float64)))
    if "type" in batch.columns:
        table.require(batch, pl.col("type").is_between(0, 7), "the type {type} is not one of LOBSTER's codes.")
        batch = batch.with_columns(pl.col("type").cast(pl.Int8), pl.col("side").sign().cast(pl.Int8))
    if "halted" in batch.columns:
        batch = batch.with_columns(pl.col("halted").str.to_lowercase().is_in(["true", "1"]))
    levels = level_columns(levels_in(batch.columns))
    stored = [LINE, "symbol", "venue", "ts", *_EVENT, *levels, *SNAPSHOT_VALUES, "halted", "reordered"]
    return batch.select(name for name in stored if name in batch.columns)
