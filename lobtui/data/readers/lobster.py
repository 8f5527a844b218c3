"""LOBSTER: a message file and an order book file per day, row for row."""

import re
from collections.abc import Iterator
from dataclasses import replace
from datetime import date, datetime, time
from pathlib import Path, PurePosixPath
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from lobtui.data.columns import Event, find_levels, level_columns
from lobtui.data.input_files import InputFile, on_disk
from lobtui.data.readers import Inbox, ParsedDay, layouts
from lobtui.data.readers.naming import date_of, symbol_of
from lobtui.data.table import LINE, ParquetTable, Table, TextTable, read_ahead
from lobtui.errors import InputError

TIMEZONE = "America/New_York"
UNITS = 10_000.0
EMPTY = 9_999_999_999
_BLOCK_BYTES = 8 << 20  # so that even one day has blocks enough for parsing and writing to overlap
_ROLE = re.compile(r"(?P<message>messages?|msgs?(?![a-z]))|order[ _-]?books?|(?<![a-z])book(?![a-z])", re.IGNORECASE)
_MESSAGE_NAMES = {
    "seconds": ("time", "timestamp", "seconds", "sec", "time (sec)", "ts"),
    "type": ("type", "event type", "event", "message type"),
    "order_id": ("order id", "id", "order"),
    "size": ("size", "shares", "volume", "quantity", "qty"),
    "price": ("price", "px"),
    "side": ("direction", "side", "trade direction", "dir"),
}


def read(inbox: Inbox) -> Iterator[ParsedDay]:
    if inbox.options.columns or inbox.options.kind:
        return
    tables = inbox.take_tables(lambda table: _role(table) and not layouts.of(table, inbox.options).kind)
    for messages, book in _pair(inbox, [table.file for table in tables]):
        messages.notes.layout = book.notes.layout = "LOBSTER"
        day = date_of(messages, inbox.options)
        batches = _batches(inbox.table(messages), inbox.table(book), day)
        yield ParsedDay(symbol_of(messages, inbox.options), day, TIMEZONE, "shares", messages, batches)


def _role(table: Table) -> str | None:
    """Tell a message file from an order book file by its shape, since people rename them."""
    width = len(table.named)
    if not width or (table.holds_dates(table.named[0]) and not table.first(table.named[0]).lstrip("-").isdigit()):
        return None
    if find_levels(table.names):
        return "book" if len(find_levels(table.names)) == width else None
    if (time := table.find(*_MESSAGE_NAMES["seconds"])) and table.holds_dates(time):
        return None
    if table.find(*_MESSAGE_NAMES["type"]) and table.find(*_MESSAGE_NAMES["side"]):
        return "message"
    named = _ROLE.search(table.file.name)
    if isinstance(table, ParquetTable) and not (named and re.search("message|order", named[0].lower())):
        return None
    if named and (named["message"] or not table.has_header or width % 4 == 0):
        return "message" if named["message"] else "book"
    if table.has_header and not table.named[0].isdigit():
        return None
    first = ",".join(table.first(name) for name in table.named)
    if width in (6, 7) and re.match(r"\d{1,5}([.,]\d*)?,[1-7]([.,]0*)?,", first):
        return "message"
    whole = all(re.fullmatch(r"-?\d+([.,]0*)?", table.first(name)) for name in table.named)
    return "book" if width % 4 == 0 and whole else None


def _key(name: str) -> str:
    return _ROLE.sub("", PurePosixPath(name).stem).lower()


def _pair(inbox: Inbox, files: list[InputFile]) -> list[tuple[InputFile, InputFile]]:
    by_name: dict[str, tuple[list[InputFile], list[InputFile]]] = {}
    for file in files:
        by_name.setdefault(_key(file.name), ([], []))[_role(inbox.table(file)) == "book"].append(file)
    pairs, messages, books = [], [], []
    for own_messages, own_books in by_name.values():
        for file in own_messages:
            partners = [book for book in own_books if book.folder == file.folder] or own_books
            if len(partners) == 1:
                pairs.append((file, partners[0]))
                own_books.remove(partners[0])
            else:
                messages.append(file)
        books += own_books
    # Two files left over are a renamed pair, unless their names say that they are different days.
    if len(messages) == len(books) == 1 and not all(re.search(r"\d{4}", file.name) for file in messages + books):
        return [*pairs, (messages[0], books[0])]
    pairs += [(file, _partner(inbox, file, "order book")) for file in messages]
    return pairs + [(_partner(inbox, file, "message"), file) for file in books]


def _partner(inbox: Inbox, file: InputFile, role: str) -> InputFile:
    for other in inbox.files:  # it is there, but is empty or has the wrong shape
        if _key(other.name) == _key(file.name):
            return other
    if file.named:
        for path in sorted(Path(file.folder).iterdir()):
            name = path.name.removesuffix(".gz")
            if name != file.name and _ROLE.search(name) and _key(name) == _key(file.name):
                return on_disk(path)
    expected = _ROLE.sub(role.replace(" ", ""), file.name)
    hint = f", such as {expected}" if expected != file.name else ""
    shape = "" if hint else " If it is not LOBSTER's, name its columns with --column ts=1 ..., counting from 1."
    raise InputError(f"{file} has no partner: LOBSTER also needs the day's {role} file{hint}.{shape}")


def _message_columns(table: Table) -> dict[str, str]:
    columns = table.named
    if len(columns) < 6:
        raise table.fault(1, f"{len(columns)} fields, where a LOBSTER message has 6 or 7.")
    found = {ours: table.find(*spellings) for ours, spellings in _MESSAGE_NAMES.items()}
    in_order = dict(zip(_MESSAGE_NAMES, columns, strict=False))
    if None in found.values() and any(name not in (None, in_order[ours]) for ours, name in found.items()):
        missing = ", ".join(_MESSAGE_NAMES[ours][0] for ours, name in found.items() if name is None)
        raise InputError(f"{table.file} is not in LOBSTER's column order, and has no column named: {missing}.")
    return {ours: name or in_order[ours] for ours, name in found.items()}


def _book_columns(table: Table) -> dict[str, str]:
    columns = table.named
    if len(columns) % 4:
        raise table.fault(1, f"{len(columns)} fields, where a LOBSTER order book has 4 for each level.")
    ours = level_columns(len(columns) // 4)
    found = find_levels(columns)
    if found and found.keys() != set(ours):
        raise InputError(f"{table.file} has no column for {min(set(ours) - found.keys())}.")
    return {name: found[name] for name in ours} if found else dict(zip(ours, columns, strict=True))


def _renamed(table: Table, columns: dict[str, str]) -> Iterator[pl.DataFrame]:
    types = {name: pl.Float64 if ours == "seconds" else pl.Int64 for ours, name in columns.items()}
    if isinstance(table, TextTable):
        table = replace(table, block_bytes=_BLOCK_BYTES)
    for batch in table.batches(types):
        yield batch.rename({name: ours for ours, name in columns.items()})


def _aligned(messages: Table, book: Table) -> Iterator[tuple[pl.DataFrame, pl.DataFrame]]:
    events, levels = _renamed(messages, _message_columns(messages)), read_ahead(_renamed(book, _book_columns(book)))
    waiting, paired = pl.DataFrame(), 0
    for batch in levels:
        while waiting.height < batch.height and (more := next(events, None)) is not None:
            waiting = waiting.vstack(more)
        if waiting.height < batch.height:
            raise _unequal(messages, paired + waiting.height, book, paired + batch.height + sum(map(len, levels)))
        yield waiting.head(batch.height), batch
        waiting, paired = waiting.slice(batch.height), paired + batch.height
    if extra := waiting.height + sum(map(len, events)):
        raise _unequal(messages, paired + extra, book, paired)


def _unequal(messages: Table, message_rows: int, book: Table, book_rows: int) -> InputError:
    return InputError(
        f"Unequal row counts: {messages.file} has {message_rows:,} rows and {book.file.name} has {book_rows:,}. "
        "Is one cut short, or from another day or depth?"
    )


def _batches(messages: Table, book: Table, day: date) -> Iterator[pl.DataFrame]:
    # Clocks change at night, so the offset at noon holds for the whole session.
    midnight_ns = (int(datetime.combine(day, time(12), ZoneInfo(TIMEZONE)).timestamp()) - 12 * 3600) * 10**9
    seconds, kind, price = pl.col("seconds"), pl.col("type"), pl.col("price")
    is_halt = kind == Event.HALT.value
    last_seconds, halted = 0.0, False
    for events, levels in _aligned(messages, book):
        events = events.rechunk()
        messages.require(events, seconds.is_between(0, 86_400, "left"), "{seconds} is not seconds after midnight.")
        ordered = seconds >= seconds.shift(fill_value=last_seconds)
        messages.require(events, ordered, "time runs backwards, to {seconds}.")
        messages.require(events, kind.is_between(1, 7), "{type} is not a LOBSTER event type (1 to 7).")
        messages.require(events, (pl.col("side").abs() == 1) | (kind > 5), "the direction is {side}, not 1 or -1.")
        messages.require(events, (pl.col("size") >= 0) | is_halt, "the size {size} is negative.")
        rows = events.select(
            # A double holds seconds of a day to 0.02 ns, so rounding recovers the exact nanosecond.
            ts=((seconds * 1e9).round().cast(pl.Int64) + midnight_ns).cast(pl.Datetime("ns")),
            type=kind.cast(pl.Int8),
            order_id="order_id",
            size=pl.col("size").cast(pl.Float64),
            price=pl.when(~is_halt).then(pl.Series(events["price"].to_numpy() / UNITS)),
            side=pl.col("side").sign().cast(pl.Int8),
            halted=pl.when(is_halt).then(price != 1).forward_fill().fill_null(halted),
        )
        last_seconds, halted = events["seconds"][-1], rows["halted"][-1]
        yield rows.hstack(_in_currency(book, levels))


def _in_currency(book: Table, levels: pl.DataFrame) -> list[pl.Series]:
    """Convert LOBSTER's whole-number prices to currency.

    numpy divides exactly, where polars multiplies by a reciprocal and misses the nearest double.
    """
    columns = {}
    for name in levels.columns[:-1:2]:
        price, size = levels[name].to_numpy(), levels[name.replace("_px_", "_sz_")].to_numpy()
        if size.min() < 0:
            raise book.fault(levels[LINE][int(np.argmax(size < 0))], "a size is negative.")
        pair = [price / UNITS, size.astype(np.float64)]
        has_empty = bool(price.max() >= EMPTY or price.min() <= -EMPTY)
        for ours, values in zip((name, name.replace("_px_", "_sz_")), pair, strict=True):
            values = np.where(np.abs(price) < EMPTY, values, np.nan) if has_empty else values
            columns[ours] = pl.Series(ours, values, nan_to_null=has_empty)
    ask, bid = levels["ask_px_1"].to_numpy(), levels["bid_px_1"].to_numpy()
    quoted = np.where(np.maximum(np.abs(ask), np.abs(bid)) < EMPTY, 1.0, np.nan)
    quotes = {"mid": (ask + bid) / (2 * UNITS), "spread": (ask - bid) / UNITS}
    return [*(pl.Series(name, values * quoted, nan_to_null=True) for name, values in quotes.items()), *columns.values()]
