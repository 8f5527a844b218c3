"""`--select`: a user's query that maps any table, named `file`, to columns that lobtui knows."""

from dataclasses import replace
from pathlib import Path

import duckdb
import polars as pl
import pyarrow.parquet as pq

from lobtui.data import sql
from lobtui.data.conversion import stand_in
from lobtui.data.dialect import MISSING, Numbers
from lobtui.data.input_files import InputFile
from lobtui.data.notes import Notes
from lobtui.data.table import LINE, NoRows, Table, TextTable, open_table, scan_parquet
from lobtui.errors import InputError

_ALWAYS_ALLOWED_ROWS = 1_000_000
_TYPES = (pl.Int64, pl.Float64, pl.String)  # a column takes the first that fits all its cells


def mapped(file: InputFile, query: str, scratch: Path) -> InputFile:
    """A file that holds the query's result. One that holds no table is left as it is, for the import to name."""
    if file.suffix == ".dbn":
        raise InputError(f"--select maps tables, and {file} is DBN, which lobtui reads as it is.")
    try:
        table = open_table(file)
    except NoRows:
        return file
    source = stand_in(file, scratch, ".parquet")[1]
    typed = _typed(table, scratch) if isinstance(table, TextTable) else scan_parquet(file)
    typed.sink_parquet(source, compression="lz4")
    result, path = stand_in(replace(table.file, notes=Notes(choices={"mapped by --select"})), scratch, ".parquet")
    with sql.blank(scratch / "spill") as connection:
        connection.execute(f"CREATE VIEW file AS SELECT * FROM {sql.read_parquet([source])}")
        sql.seal(connection, [source])
        cells = pq.read_metadata(source).num_rows * len(table.names)
        try:
            sql.answer(connection, query, lambda rows: _write(rows, path, max(cells, _ALWAYS_ALLOWED_ROWS)))
        except sql.QueryError as error:
            columns = ", ".join(list(_names(table).values())[:20])
            raise InputError(f"--select, on {file}: {error}\nThe table `file` has: {columns}") from None
    source.unlink()
    return result


def _write(rows: duckdb.DuckDBPyRelation, path: Path, most: int) -> None:
    """Even a query that unpivots gives no more than a row for each cell."""
    if sql.to_file(rows.limit(most + 1), path) > most:
        raise sql.QueryError(f"It gives over {most:,} rows, the limit. Look for a join that lacks a condition.")


def _names(table: Table) -> dict[str, str]:
    """The query's name for each column. Without a header, they are counted from 1, as `--column` counts them."""
    return {name: name if table.has_header else f"column{place}" for place, name in enumerate(table.names, 1)}


def _typed(table: TextTable, scratch: Path) -> pl.LazyFrame:
    """Type each column by all its rows. Dates stay text, since DuckDB would guess whether the day comes first."""
    names, pieces = _names(table), []
    kinds = dict.fromkeys(map(str, range(len(names))), 0)  # places in `_TYPES`
    for batch in table.batches(dict.fromkeys(names, pl.String), optional=names):
        batch = batch.drop(LINE)
        batch.columns = list(kinds)
        kinds = {place: max(kind, _narrowest(batch[place], table.numbers)) for place, kind in kinds.items()}
        pieces.append(stand_in(table.file, scratch, ".arrow")[1])
        batch.write_ipc(pieces[-1], compression="lz4")

    def column(place: str) -> pl.Expr:
        kind = _TYPES[kinds[place]]
        if kind == pl.String:
            return pl.col(place)
        return pl.col(place).map_batches(
            lambda cells: _plain(cells, table.numbers).cast(kind), kind, is_elementwise=True
        )

    columns = (column(place).alias(name) for place, name in zip(kinds, names.values(), strict=True))
    return pl.scan_ipc(pieces, glob=False).select(columns)


def _plain(cells: pl.Series, numbers: Numbers) -> pl.Series:
    return numbers.plain(cells.replace(MISSING, None))


def _narrowest(cells: pl.Series, numbers: Numbers) -> int:
    """The place in `_TYPES` of the first that holds all the cells. Codes such as 000001 keep their zeros."""
    if cells.str.contains(r"^0\d").any():
        return _TYPES.index(pl.String)
    plain = _plain(cells, numbers)
    return next(k for k, kind in enumerate(_TYPES) if plain.cast(kind, strict=False).null_count() == plain.null_count())
