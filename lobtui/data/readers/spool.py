"""Sorting files that hold several symbols or days into one stream for each symbol's day, by way of the disk."""

import secrets
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

import polars as pl

from lobtui.data.columns import EXECUTIONS, MAX_PARTS, levels_in, qualified
from lobtui.data.input_files import InputFile
from lobtui.data.local_times import local_time
from lobtui.data.readers import ParsedDay
from lobtui.data.readers.consolidation import CONSOLIDATED, BestQuotes
from lobtui.data.readers.rows import complete
from lobtui.data.statement import Instrument, Statement
from lobtui.data.table import LINE, Table
from lobtui.errors import InputError


@dataclass(frozen=True)
class MarketInfo:
    timezone: str
    instrument: Instrument
    in_file: Statement = field(default_factory=Statement)

    def at(self, venue: str) -> "MarketInfo":
        return replace(self, in_file=replace(self.in_file, venue=venue))


@dataclass
class Stream:
    """Consecutive rows of one symbol's day."""

    symbol: str
    date: date
    market: MarketInfo
    origin: InputFile
    columns: list[str]
    first_ns: int
    last_ns: int = 0
    pieces: list[Path] = field(default_factory=list)

    @property
    def venue(self) -> str | None:
        return self.market.in_file.venue

    def batches(self) -> Iterator[pl.DataFrame]:
        for path in self.pieces:
            yield pl.scan_ipc(path, glob=False).collect()

    def day(self, batches: Iterator[pl.DataFrame] | None = None) -> ParsedDay:
        completed = map(complete, batches or self.batches())
        market = self.market
        return ParsedDay(
            self.symbol, self.date, market.timezone, market.instrument, self.origin, completed, market.in_file
        )


class Spool:
    """Where a file gives a symbol at several venues, its best quotes or its trades are consolidated.

    Deeper books cannot be, and are named SYMBOL@VENUE, as all are with `by_venue`.
    """

    def __init__(self, scratch: Path, by_venue: bool = False) -> None:
        self._scratch, self._by_venue = scratch, by_venue
        self._streams: dict[tuple[str, str, str, date], Stream] = {}  # by file, symbol, venue if kept apart, and day
        self._latest_ns: dict[tuple[str, str, str], int] = {}
        self._venues: dict[tuple[str, str], set[str]] = {}  # by file and symbol
        self._best_quotes: dict[tuple[str, str, date], BestQuotes] = {}
        self._consolidates: dict[str, bool] = {}  # by file

    def add(self, table: Table, rows: pl.DataFrame, market: MarketInfo) -> None:
        """Sort a batch into the streams. `rows` have `symbol`, `ts` and `LINE`, and `venue` if the file names it."""
        file, local_date = str(table.file), local_time(market.timezone).dt.date()
        if len(self._streams) + rows.select(pl.struct("symbol", local_date).n_unique()).item() > MAX_PARTS:
            raise InputError(
                f"With {file}, this import holds over {MAX_PARTS:,} days of a symbol. Import fewer at once."
            )
        if file not in self._consolidates:
            self._consolidates[file] = not self._by_venue and _is_quotes_or_trades(rows)
        keys = ["symbol", "venue"] if "venue" in rows.columns and not self._consolidates[file] else ["symbol"]
        for (symbol, *apart), own in rows.partition_by(keys, as_dict=True).items():
            self._add_symbol(table, own.drop("symbol"), symbol, "".join(apart), market)

    def _add_symbol(self, table: Table, rows: pl.DataFrame, symbol: str, venue: str, market: MarketInfo) -> None:
        """`venue` is empty unless the file's venues are kept apart."""
        ns, file, cure = pl.col("ts").cast(pl.Int64), str(table.file), ""
        venues = self._venues.setdefault((file, symbol), set())
        venues.update(rows["venue"].unique() if "venue" in rows.columns else ())
        if len(venues) > 1 and not venue:
            cure = " If each venue's rows are in order, import it with --by-venue."
        latest_ns = self._latest_ns.get((file, symbol, venue), 0)
        table.require(rows, ns >= ns.shift(fill_value=latest_ns), "time runs backwards, to {ts} UTC." + cure)
        dated = rows.drop(LINE).with_columns(date=local_time(market.timezone).dt.date())
        for (day,), piece in dated.partition_by("date", as_dict=True, include_key=False).items():
            if venues and not venue and levels_in(piece.columns):
                piece = self._best_quotes.setdefault((file, symbol, day), BestQuotes()).across_venues(piece)
            piece, times = piece.drop("venue", strict=False), piece["ts"].cast(pl.Int64)
            new = Stream(symbol, day, market, table.file, piece.columns, times[0])
            stream = self._streams.setdefault((file, symbol, venue, day), new)
            stream.pieces.append(self._scratch / f"{secrets.token_hex(8)}.arrow")
            piece.write_ipc(stream.pieces[-1], compression="lz4")
            stream.last_ns = self._latest_ns[file, symbol, venue] = times[-1]

    def streams(self) -> list[Stream]:
        """List the streams. Files that follow on within a day are joined, and those that overlap stay apart."""
        joined: dict[tuple[str, str | None, date, tuple[str, ...]], list[Stream]] = {}
        for stream in sorted(self._named(), key=lambda stream: stream.first_ns):
            copies = joined.setdefault((stream.symbol, stream.venue, stream.date, tuple(stream.columns)), [])
            earlier = next((copy for copy in copies if copy.first_ns < stream.first_ns >= copy.last_ns), None)
            if earlier:
                earlier.pieces, earlier.last_ns = earlier.pieces + stream.pieces, stream.last_ns
            else:
                copies.append(stream)
        return [stream for copies in joined.values() for stream in copies]

    def _named(self) -> Iterator[Stream]:
        """The streams, each with its venue and the symbol to store it under."""
        # A venue may be silent for a whole file, so what one file shows of a symbol holds for all.
        shared = {symbol for (_, symbol), venues in self._venues.items() if len(venues) > 1}
        for (file, symbol, venue, _), stream in self._streams.items():
            venues, choices = self._venues[file, symbol], stream.origin.notes.choices
            if venue and (self._by_venue or symbol in shared):
                choices.add("each venue is stored apart, as SYMBOL@VENUE")
                yield replace(stream, symbol=qualified(symbol, venue), market=stream.market.at(venue))
            elif venues and symbol in shared:
                choices.add("venues are consolidated; --by-venue keeps them apart")
                yield replace(stream, market=stream.market.at(CONSOLIDATED))
            else:
                yield replace(stream, market=stream.market.at(*venues) if venues else stream.market)


def _is_quotes_or_trades(rows: pl.DataFrame) -> bool:
    """Whether rows are best quotes, or else nothing but trades."""
    if levels := levels_in(rows.columns):
        return levels == 1
    return "type" in rows.columns and bool(rows["type"].is_in(EXECUTIONS).all())
