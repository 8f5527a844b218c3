"""Any table with a time and a close: a file for each symbol, or a long table of many."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from pathlib import Path

import polars as pl

from lobtui.data.columns import BAR_VALUES, find_levels
from lobtui.data.dialect import plain_name
from lobtui.data.options import ImportOptions
from lobtui.data.readers import Inbox, Piece, dated, layouts, naming, times, together, trades
from lobtui.data.statement import Prices
from lobtui.data.table import LINE, Table
from lobtui.errors import InputError

_NAMES = layouts.NAMES["bars"]
_BINANCE_FOLDERS = {"spot": "binance", "futures": "binance-futures"}  # as on data.binance.vision
_FUTURES_HEADER = (
    "open_time,open,high,low,close,volume,close_time,quote_volume,count,taker_buy_volume,taker_buy_quote_volume,ignore"
)
_FUTURES_DECIMALS = 3  # of a volume. Finer ones are more likely spot's, saved anew


def read_klines(inbox: Inbox) -> Iterator[Piece]:
    options = inbox.options
    tables = inbox.take_tables(lambda table: layouts.of(table, options).source == "binance")

    def manner(table: Table) -> Hashable:
        usual = _manner(table, options)
        return usual and (usual, naming.interval_of(table.file), _binance_market(table, options))

    def read_one(table: Table) -> Iterator[Piece]:
        return _pieces(table, options, naming.interval_of(table.file), _binance_market(table, options))

    return together.pieces(tables, manner, read_one)


def _binance_market(table: Table, options: ImportOptions) -> str | None:
    """Tell klines of spot from those of linear futures, which have the same names and columns. None if nothing tells.

    Spot volumes are written with eight decimals. Archives of futures have a header, which people add to spot's too.
    """
    if "coin-margined" in layouts.of(table, options).name:  # no profile is theirs
        return None
    volumes = table.cells(_columns(table, options).get("volume", ""))
    decimals = {len(cell.replace(",", ".").partition(".")[2]) for cell in volumes}
    if decimals == {8}:
        return "binance"
    folders = map(str.lower, reversed(Path(table.file.folder).absolute().parts))
    if market := next((_BINANCE_FOLDERS[name] for name in folders if name in _BINANCE_FOLDERS), None):
        return market
    has_header = ",".join(table.names) == _FUTURES_HEADER
    return "binance-futures" if has_header and max(decimals, default=0) <= _FUTURES_DECIMALS else None


def read(inbox: Inbox) -> Iterator[Piece]:
    options = inbox.options
    if options.kind == "series" or not options.columns.keys() <= _NAMES.keys():
        return
    for table in inbox.take_tables(lambda table: table.symbols and table.has_header):
        yield from _by_symbol(table, inbox.options_for(table.file))
    yield from together.pieces(
        inbox.take_tables(lambda table: _columns(table, options)),
        lambda table: _manner(table, inbox.options_for(table.file)),
        lambda table: _pieces(table, inbox.options_for(table.file)),
    )


def _manner(table: Table, options: ImportOptions) -> Hashable:
    """All that `_pieces` takes from a table's name and first rows, but its symbol and date."""
    layout, found = layouts.of(table, options), _columns(table, options)
    timed = [found[ours] for ours in ("ts", "date", "known_ts") if ours in found]
    spellings = tuple(times.spelling(table.cells(name), options.day_first) for name in timed)
    if layout.keep or not found or None in spellings:  # the report says of each file whether rows were left out
        return None
    return id(layout), tuple(found.items()), spellings, options.timezone


def _by_symbol(table: Table, options: ImportOptions) -> Iterator[Piece]:
    """Read yfinance's table, which has a column for each field of each symbol."""
    fields = {plain_name(spelling): ours for ours in BAR_VALUES for spelling in _NAMES[ours]}
    columns: dict[str, dict[str, str]] = {}
    for name, symbol in zip(table.names, table.symbols, strict=False):
        if symbol and (ours := fields.get(plain_name(name.removeprefix(symbol)))):
            columns.setdefault(symbol, {})[ours] = name
    if not columns or any("close" not in own for own in columns.values()):
        raise InputError(f"{table.file} has a row of tickers, but not a close for each.")
    numbers = {f"{ours} {k}": name for k, own in enumerate(columns.values()) for ours, name in own.items()}
    loaded = dated.load(table, {"ts": table.names[0]}, numbers, options, len(columns))
    stacked = [
        loaded.rows[[LINE, "ts", "written", *(f"{ours} {k}" for ours in own)]]
        .rename({f"{ours} {k}": ours for ours in own})
        .with_columns(symbol=pl.lit(symbol))
        for k, (symbol, own) in enumerate(columns.items())
    ]
    table.file.notes.layout = "yfinance"
    return _checked(loaded.with_rows(pl.concat(stacked, how="diagonal")))


def _columns(table: Table, options: ImportOptions) -> dict[str, str]:
    """Map our columns to the table's. Empty unless the table is one of bars."""
    layout = layouts.of(table, options)
    is_book = {"bid_px_1", "bid_sz_1"} <= find_levels(table.names).keys()
    if layout.kind != "bars" and (layout.kind or is_book or trades.columns(table, options)):
        return {}
    found = layout.mapped(table, "bars", options.columns)
    # In a wide table, NAME or EXCHANGE heads a column of values.
    for ours in ("symbol", "venue"):
        by_chance = ours not in options.columns and ours not in layout.columns
        if ours in found and by_chance and table.is_numeric(found[ours]) and not _is_ticker(table, found[ours]):
            del found[ours]
    if "close" not in found and "adj_close" in found:
        found["close"] = found.pop("adj_close")
    timed = dated.time_columns(table, found)
    if "close" not in found or not timed:
        return {}
    # "Price" or "Last" among other numbers is one series of several, or a stock's name.
    vague = "close" not in options.columns and table.find("price", "last") == found["close"] and "open" not in found
    others = [name for name in table.named if name not in found.values() and table.is_numeric(name)]
    return {} if vague and others and options.kind != "bars" else found | timed


def _is_ticker(table: Table, name: str) -> bool:
    return name == table.find("symbol", "ticker", "code", "股票代码", "代码")


def _pieces(
    table: Table, options: ImportOptions, interval: str | None = None, venue: str | None = None
) -> Iterator[Piece]:
    layout, found = layouts.of(table, options), _columns(table, options)
    if not found:
        raise InputError(f"{table.file} has no column for ts or close. Name them with --column.")
    table.file.notes.layout = layout.name or "a table of bars"
    loaded = dated.load(table, *layout.split(found), options, layout=layout)
    for file in together.files_in(table)[1:]:
        file.notes.update(table.file.notes)
    prices: Prices | None = "adjusted" if found["close"] == table.find(*_NAMES["adj_close"]) else None
    return _checked(replace(loaded, in_file=replace(loaded.in_file, prices=prices, venue=venue)), interval)


def _checked(loaded: dated.Dated, interval: str | None = None) -> Iterator[Piece]:
    table, rows, options = loaded.table, loaded.rows, loaded.options
    file = together.file_of_row()
    if options.symbol and "symbol" in rows.columns and rows["symbol"].n_unique() > 1:
        raise InputError(f"{table.file} holds several symbols, so --symbol cannot name it.")
    if options.symbol or "symbol" not in rows.columns:
        names = [naming.symbol_of(own, options, loaded.layout.symbol, False) for own in together.files_in(table)]
        rows = rows.with_columns(symbol=pl.lit(pl.Series(names)).gather(file))
    if "open" in rows.columns and table.find("close") == table.named[-1]:  # the file may be cut short
        last = rows.filter(file.ne_missing(file.shift(-1)))
        table.require(last, pl.col("close").is_not_null() | pl.col("open").is_null(), "the close is empty.")
    if "volume" in rows.columns:
        table.require(rows, pl.col("volume") >= 0, "the volume {volume} is negative.")
    return dated.pieces(loaded.with_rows(rows), "bars", interval)
