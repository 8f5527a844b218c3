"""Bybit's dumps of its book: a JSON message on each line, with a snapshot or the levels that have changed."""

import json
from collections.abc import Iterator

import polars as pl

from lobtui.data import table as tables
from lobtui.data.columns import REBUILT_LEVELS
from lobtui.data.input_files import InputFile
from lobtui.data.readers import Inbox, ParsedDay, rows
from lobtui.data.readers.contract_sizes import in_coins
from lobtui.data.readers.spool import MarketInfo, Spool
from lobtui.data.readers.times import Clock
from lobtui.data.statement import Statement
from lobtui.data.table import LINE, MAX_LINE_BYTES, Table

_LEVELS = pl.List(pl.List(pl.String))
_MESSAGE = pl.Struct(
    {"type": pl.String, "ts": pl.String, "data": pl.Struct({"s": pl.String, "b": _LEVELS, "a": _LEVELS})}
)


def read(inbox: Inbox) -> Iterator[ParsedDay]:
    options, spool = inbox.options, Spool(inbox.scratch, inbox.options.by_venue)
    market = MarketInfo(options.timezone or "UTC", options.instrument or "crypto", Statement(timezone="UTC"))
    levels = options.levels or REBUILT_LEVELS
    for file in inbox.take(_is_dump):
        table = Table(file, [], False, [])
        clock, renaming = Clock(table, "UTC", None), rows.Renaming(table, options.symbol)
        file.notes.layout = "Bybit order book"
        file.notes.choices.add(f"the book is rebuilt to {levels} levels; --levels sets how many")
        for messages in _messages(table):
            updates = _updates(table, messages.with_columns(clock.parse(messages["ts"], messages[LINE])))
            spool.add(table, renaming.apply(in_coins(table, updates, options)), market)
    for stream in spool.streams():
        from lobtui.data.readers.level2 import rebuild

        yield stream.day(rebuild(stream.batches(), levels))


def _is_dump(file: InputFile) -> bool:
    if file.suffix != ".data":
        return False
    with file.open() as stream:
        head = file.read(stream, 256).removeprefix(b"\xef\xbb\xbf").lstrip()
    return head.startswith(b"{") and b'"orderbook.' in head


def _messages(table: Table) -> Iterator[pl.DataFrame]:
    file, first_line = table.file, 1
    with file.open() as stream, file.reporting_damage():
        while block := file.read(stream, tables.BLOCK_BYTES // 4) + stream.readline(MAX_LINE_BYTES):
            text = pl.Series("text", block.decode("utf-8-sig", "replace").removesuffix("\n").split("\n"))
            lines = text.to_frame().with_row_index(LINE, first_line).filter(pl.col("text").str.contains(r"\S"))
            first_line += len(text)
            if lines.height:
                yield _decoded(table, lines)


def _decoded(table: Table, lines: pl.DataFrame) -> pl.DataFrame:
    cause = "this is not a whole message of Bybit's book. Is the file cut short?"
    try:
        messages = lines.select(LINE, pl.col("text").str.json_decode(_MESSAGE).struct.unnest()).unnest("data")
    except pl.exceptions.PolarsError:
        raise table.fault(
            next((line for line, text in lines.rows() if not _is_json(text)), lines[LINE][0]), cause
        ) from None
    whole = pl.all_horizontal(pl.all().is_not_null(), pl.col("type").is_in(["snapshot", "delta"]))
    table.require(messages, whole, cause)
    return messages


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _updates(table: Table, messages: pl.DataFrame) -> pl.DataFrame:
    """A row for each level. A side with none gets one that changes nothing, so that an empty snapshot clears."""
    level = pl.col("level")
    sides = [
        messages.select(LINE, "ts", "type", symbol="s", side=pl.lit(side, pl.Int8), level=name)
        for side, name in ((1, "b"), (-1, "a"))
    ]
    listed = pl.concat(sides).sort(LINE, maintain_order=True).explode("level", empty_as_null=True)
    numbers = {
        name: pl.when(level.is_null())
        .then(0.0)
        .otherwise(level.list.get(k, null_on_oob=True).cast(pl.Float64, strict=False))
        for k, name in enumerate(("price", "size"))
    }
    updates = listed.select(LINE, "ts", "symbol", "side", **numbers, snapshot=pl.col("type") == "snapshot")
    sound = pl.all_horizontal(pl.col("price", "size").is_finite(), pl.col("size") >= 0).fill_null(False)
    table.require(updates, sound, "a level is not a price and a size.")
    return updates.with_columns(venue=pl.lit("bybit"))
