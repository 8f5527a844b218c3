"""What tables of quotes and of trades share: each row's symbol and time, their order, and their market."""

import glob
import secrets
from collections.abc import Collection, Iterator, Mapping
from functools import partial
from pathlib import Path

import duckdb
import polars as pl

from lobtui import memory
from lobtui.data.options import ImportOptions
from lobtui.data.readers import markets, naming, times
from lobtui.data.readers.layouts import CONTRACT_TERMS, Layout
from lobtui.data.readers.rows import Renaming
from lobtui.data.readers.spool import MarketInfo, Spool
from lobtui.data.statement import Statement
from lobtui.data.table import LINE, Table
from lobtui.errors import InputError

_SORT_BYTES = 10**9  # beyond which DuckDB sorts on the disk


def is_exported(table: Table) -> bool:
    """Whether lobtui itself wrote a table, whose times are then in UTC."""
    return bool(table.find("ts") and table.find("local_time"))


class Ticks:
    """A table that is read in batches, as a book's is."""

    def __init__(self, table: Table, layout: Layout, columns: Mapping[str, str], options: ImportOptions) -> None:
        self._table, self._layout, self._columns, self._options = table, layout, columns, options
        self._in_utc = is_exported(table)
        self._zoned = self._in_utc or bool(layout.timezone)
        self._fractional: bool | None = None  # whether the first sizes are, as those of coins
        self._spellings: dict[str, str] = {}  # each symbol's first, by its upper case
        self._contracts = pl.DataFrame()  # each symbol's terms

    def batches(self, optional: Collection[str]) -> Iterator[pl.DataFrame]:
        """Read rows under our names, with a `symbol`, and `ts` in UTC."""
        table, layout, options, clock = self._table, self._layout, self._options, None
        renaming = Renaming(table, options.symbol)
        for batch in layout.batches(table, *layout.split(self._columns), [*optional, *CONTRACT_TERMS]):
            if "symbol" not in batch.columns:
                batch = batch.with_columns(symbol=pl.lit(naming.symbol_of(table.file, options, layout.symbol)))
            batch = self._of_one_contract(renaming.apply(self._in_one_case(batch)))
            layout.check(table, batch)
            text = batch["seconds"] if "seconds" in batch.columns else times.written(batch)
            clock = clock or self._clock(batch, text)
            venue = [pl.col("venue").fill_null("")] if "venue" in batch.columns else []
            yield batch.with_columns(clock.parse(text, batch[LINE]), *venue)

    def _in_one_case(self, batch: pl.DataFrame) -> pl.DataFrame:
        names = batch["symbol"].unique(maintain_order=True)
        others = {name: first for name in names if (first := self._spellings.setdefault(name.upper(), name)) != name}
        return batch.with_columns(pl.col("symbol").replace(others)) if others else batch

    def _of_one_contract(self, batch: pl.DataFrame) -> pl.DataFrame:
        """Refuse a chain of options or futures whose symbol is that of their underlying."""
        if not (terms := [name for name in CONTRACT_TERMS if name in batch.columns]):
            return batch
        self._contracts = self._contracts.vstack(batch.select("symbol", *terms)).unique()
        if self._contracts["symbol"].is_duplicated().any():
            names = [f'"{self._columns[name]}"' for name in terms]
            raise InputError(
                f"{self._table.file} holds several contracts under one symbol, told apart by {' and '.join(names)}. "
                "Choose one with --select, as in SELECT * FROM file WHERE ..., or give each a symbol of its own there."
            )
        return batch.drop(terms)

    def _clock(self, batch: pl.DataFrame, text: pl.Series) -> times.Clock:
        table, options = self._table, self._options
        if "seconds" not in batch.columns and times.are_serials(text):
            raise table.fault(
                batch[LINE][0],
                f"{text[0]!r} looks like a spreadsheet's count of days, which is too coarse for these times. Save them "
                f"as YYYY-MM-DD HH:MM:SS.000. If they are seconds after midnight, give --column seconds=NAME.",
            )
        self._zoned = self._zoned or times.is_zoned(text[0])
        zone = "UTC" if self._in_utc else self._layout.timezone or self._zone(batch["symbol"][0])
        if not self._zoned and len(set(map(self._zone, batch["symbol"].unique()))) > 1:
            raise InputError(f"{table.file} holds symbols of several countries. Import it with --timezone.")
        return times.Clock(table, zone, options.day_first, partial(naming.date_of, table.file, options))

    def _zone(self, symbol: str) -> str:
        return self._options.timezone or markets.of(symbol, self._layout).timezone or "UTC"

    def add_to(self, spool: Spool, rows: pl.DataFrame, size: str) -> None:
        """Spool a batch, with each symbol in its market."""
        if self._fractional is None:
            self._fractional = bool((rows[size] % 1 != 0).any())
        symbols: dict[MarketInfo, list[str]] = {}
        for symbol in rows["symbol"].unique(maintain_order=True):
            symbols.setdefault(self._market(symbol), []).append(symbol)
        for market, own in symbols.items():
            spool.add(self._table, rows.filter(pl.col("symbol").is_in(own)) if len(symbols) > 1 else rows, market)

    def _market(self, symbol: str) -> MarketInfo:
        market = markets.of(symbol, self._layout)
        instrument = self._options.instrument or market.instrument or ("crypto" if self._fractional else "shares")
        in_file = Statement(market.venue, timezone=self._layout.timezone or ("UTC" if self._zoned else None))
        return MarketInfo(self._zone(symbol), instrument, in_file)


def in_order(batches: Iterator[pl.DataFrame], scratch: Path) -> Iterator[pl.DataFrame]:
    """Sort rows by time and `sequence`, by way of the disk, and mark as `reordered` those that followed a later one."""
    paths: list[Path] = []
    latest: dict[str, int] = {}
    ns, rows, late = pl.col("ts").cast(pl.Int64), 0, 0
    for batch in batches:
        before = pl.col("symbol").replace_strict(latest, default=0, return_dtype=pl.Int64)
        batch = batch.with_columns(reordered=ns < pl.max_horizontal(ns.cum_max().over("symbol"), before))
        latest |= dict(batch.group_by("symbol").agg(pl.max_horizontal(ns, before).max()).rows())
        rows, late = rows + batch.height, late + int(batch["reordered"].sum())
        paths.append(scratch / f"{secrets.token_hex(8)}.parquet")
        batch.write_parquet(paths[-1], compression="lz4", statistics=False)
    if not late:
        yield from (pl.scan_parquet(path, glob=False).collect() for path in paths)
    else:
        yield from _sorted(paths, scratch, newest_first=late > 0.9 * (rows - len(latest)))
    for path in paths:
        path.unlink()


def _sorted(paths: list[Path], scratch: Path, newest_first: bool) -> Iterator[pl.DataFrame]:
    config = {"memory_limit": f"{min(_SORT_BYTES, memory.limit())}B", "temp_directory": str(scratch / "sort")}
    with duckdb.connect(config={**config, "autoinstall_known_extensions": False}) as connection:
        rows = connection.read_parquet([glob.escape(str(path)) for path in paths], hive_partitioning=False)
        keys = ["ts", *({"sequence"} & set(rows.columns)), f'"{LINE}" DESC' if newest_first else f'"{LINE}"']
        for batch in rows.order(", ".join(keys)).to_arrow_reader(250_000):
            yield pl.DataFrame(batch)
