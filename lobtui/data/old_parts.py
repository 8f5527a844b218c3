"""Verifying a file of a release that kept no checksum: its rows must give its id. It is far slower than a checksum."""

from collections.abc import Iterator
from datetime import date
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from lobtui.data import sql, timeseries
from lobtui.data.columns import BAR_EXTRAS
from lobtui.data.local_times import numbered
from lobtui.data.parts import Part
from lobtui.data.row_hashes import ADDED, ROWS_ID, DayHash, PieceHash

UNREADABLE = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    duckdb.Error,
    pa.ArrowException,
    OSError,
    ValueError,
)


def is_intact(part: Part, path: Path) -> bool:
    try:
        if part.kind != "book":
            rows = pl.concat(row_groups(path))
            known = {*timeseries.SCHEMAS[part.kind], *BAR_EXTRAS}  # names are not hashed
            return known.issuperset(rows.columns) and PieceHash(rows).id(part) == part.id[:ROWS_ID]
        hashed, first = DayHash(), 0
        for stored in row_groups(path):
            batch = stored.drop(ADDED)
            if not numbered(batch, part.symbol, date.fromisoformat(part.date), part.timezone, first).equals(stored):
                return False
            hashed.add(batch)
            first += batch.height
        return hashed.id(part) == part.id[:ROWS_ID]
    except UNREADABLE:
        return False


def row_groups(path: Path) -> Iterator[pl.DataFrame]:
    """A file's rows. polars and DuckDB heed different fields of its footer, so they must agree."""
    footer, first = pq.read_metadata(path), 0
    scan = pl.scan_parquet(path, glob=False, hive_partitioning=False)
    with sql.blank(threads=1) as connection:
        for group in map(footer.row_group, range(footer.num_row_groups)):
            rows = scan.slice(first, group.num_rows).collect()
            within = f"file_row_number BETWEEN {first} AND {first + group.num_rows - 1}"
            again = pl.DataFrame(connection.sql(f"FROM {sql.read_parquet([path])} WHERE {within}").to_arrow_table())
            if not rows.equals(again) or not all(_is_bounded(own, group.column(k)) for k, own in enumerate(rows)):
                raise ValueError("The footer does not describe the rows.")
            first += group.num_rows
            yield rows
    if first != footer.num_rows:
        raise ValueError("The footer does not count the rows.")


def _is_bounded(column: pl.Series, chunk: pq.ColumnChunkMetaData) -> bool:
    """Whether the statistics hold, by which a query passes over rows."""
    found, values = chunk.statistics, column.to_physical().drop_nulls()
    if found is None:
        return True
    if found.has_null_count and found.null_count != column.null_count():
        return False
    if not found.has_min_max:
        return True
    low, high = (found.min, found.max) if column.dtype == pl.String else (found.min_raw, found.max_raw)
    values = values.drop_nans() if column.dtype.is_float() else values
    return values.is_empty() or bool(low <= values.min() and values.max() <= high)
