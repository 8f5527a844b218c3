"""Any table of trades with no book. They are stored as a book's executions, with no levels."""

import re
from collections.abc import Iterator

import polars as pl

from lobtui.data.columns import Event, find_levels
from lobtui.data.options import ImportOptions
from lobtui.data.readers import Inbox, ParsedDay, layouts, ticks
from lobtui.data.readers.spool import Spool
from lobtui.data.readers.times import is_epoch
from lobtui.data.table import LINE, Table
from lobtui.errors import InputError

# The resting order's side, by the aggressor's.
_RESTING = dict.fromkeys(("buy", "b", "1"), -1) | dict.fromkeys(("sell", "s", "-1"), 1)
_NO_SIDE = ("", "0", "n", "none", "u", "unknown", "neutral")


def read(inbox: Inbox) -> Iterator[ParsedDay]:
    spool = Spool(inbox.scratch, inbox.options.by_venue)

    def wanted(table: Table) -> bool:
        """Beside order books, a table of trades may be a log of the user's own."""
        market_data = table.file.named or not inbox.has_books or layouts.of(table, inbox.options).kind
        return bool(market_data and columns(table, inbox.options))

    for table in inbox.take_tables(wanted):
        layout = layouts.of(table, inbox.options)
        if table.find("order id") and table.find("action", "event", "event type") and not inbox.options.select:
            raise InputError(
                f"{table.file} holds events of orders, which are read only in LOBSTER's and Databento's layouts. "
                'To read its trades alone, choose them with --select "SELECT * FROM file WHERE ...".'
            )
        layout = layout.model_copy(update={"texts": [*layout.texts, "side"]})
        source = ticks.Ticks(table, layout, columns(table, inbox.options), inbox.options_for(table.file))
        executions = (_executions(table, batch) for batch in source.batches(["price", "size"] if layout.keep else []))
        for batch in ticks.in_order(executions, inbox.scratch):
            source.add_to(spool, batch.drop("sequence", strict=False), "size")
        if not (layout.kind or ticks.is_exported(table)) and "side" in columns(table, inbox.options):
            table.file.notes.guesses.add("the side is the aggressor's (--select)")
    return (stream.day() for stream in spool.streams())


def columns(table: Table, options: ImportOptions) -> dict[str, str]:
    """Map our columns to the table's. Empty unless the table is one of trades."""
    layout, names = layouts.of(table, options), layouts.NAMES["trades"]
    if options.kind or layout.kind not in (None, "trades") or not options.columns.keys() <= names.keys():
        return {}
    found = layout.mapped(table, "trades", options.columns)
    if layout.kind:
        return found
    time = found.get("seconds") or found.get("ts") or found.get("date")
    if not time or not {"price", "size"} <= found.keys() or len(find_levels(table.names)) > 1:
        return {}
    if options.columns.keys() & {"price", "size"}:
        return found
    # A price and a volume could as well be bars, whose times are round.
    cells = layouts.first_cells(table, time)
    of_day = ":" in cells[0] or is_epoch(cells[0])
    uneven = any(re.search(r"[.,]\d*[1-9]\d*(Z|[-+][\d:]+)?$|^\d{10}(?!0+$)\d{3,}$", cell) for cell in cells)
    sized = found["size"] != table.find("volume", "amount") or "side" in found or uneven
    return found if of_day and sized and not table.find("open", "close") else {}


def _executions(table: Table, batch: pl.DataFrame) -> pl.DataFrame:
    table.require(batch, pl.col("size") >= 0, "the size {size} is negative.")
    aggressor = pl.col("side").str.to_lowercase().str.strip_suffix(".0") if "side" in batch.columns else pl.lit("")
    cause = "the side {side!r} is not buy or sell. If these are trades, map their aggressors' sides with --select."
    table.require(batch, aggressor.is_in([*_RESTING, *_NO_SIDE]), cause)
    side = aggressor.replace_strict(_RESTING, default=None, return_dtype=pl.Int8)
    is_resting = ticks.is_exported(table) and table.find("halted")  # from the view `book`, and not from `trades`
    return batch.select(
        LINE,
        *(name for name in ("symbol", "venue", "sequence", "ts", "size", "price") if name in batch.columns),
        type=pl.lit(Event.EXECUTION.value, pl.Int8),
        side=-side if is_resting else side,
    )
