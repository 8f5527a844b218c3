"""Columns from outside the feature groups: `features.sql`, and the values of `signal` models."""

import datetime
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from lobtui.data import export, sql
from lobtui.data.store import Part
from lobtui.errors import InputError
from lobtui.study.models import Signal
from lobtui.study.schema import Study

KEY = ["symbol", "date", "seq"]


def queries(study: Study, view: str) -> dict[str, str]:
    """The study's SQL, by the key that holds it. `view` is the one that it samples."""
    symbol = "name AS symbol" if view == "series" else "symbol"
    found = {"features.sql": study.features.sql} if study.features.sql else {}
    for name, model in study.kept_models.items():
        if isinstance(model, Signal) and model.sql:
            found[f"models.{name}.sql"] = f"SELECT {symbol}, date, seq, (\n{model.sql}\n) AS signal FROM {view}"
    return found


def execute(connection: duckdb.DuckDBPyConnection, key: str, query: str) -> pa.RecordBatchReader:
    try:
        reader = sql.select(connection, query).to_arrow_reader(200_000)
    except InputError as error:
        raise InputError(f"{key}: {error}") from None
    check_columns(key, reader.schema)
    return reader


def read(key: str, connection: duckdb.DuckDBPyConnection, query: str) -> pl.DataFrame:
    return typed(sql.whole(execute(connection, key, query)))


def width(connect: Callable[[], duckdb.DuckDBPyConnection], study: Study) -> dict[str, int]:
    """The number of columns in the group `sql`, if the study has it."""
    if not study.features.sql:
        return {}
    with connect() as connection, sql.reporting(study.features.sql):
        return {"sql": len(sql.select(connection, study.features.sql).columns) - len(KEY)}


def with_sql_group(groups: dict[str, list[str]], added: "KeyedValues | None") -> dict[str, list[str]]:
    if added is None:
        return groups
    if shared := set(added.names).intersection(name for names in groups.values() for name in names):
        raise InputError(f"features.sql: {min(shared)!r} is already the name of a feature. Call it something else.")
    return groups | {"sql": added.names}


def typed(rows: pa.Table | pa.RecordBatch) -> pl.DataFrame:
    frame = pl.DataFrame(rows).rename(lambda name: name.lower() if name.lower() in KEY else name)
    date = pl.col("date").str.to_date("%Y-%m-%d") if frame["date"].dtype == pl.String else pl.col("date").cast(pl.Date)
    try:
        return frame.select(
            pl.col("symbol").cast(pl.String), date, pl.col("seq").cast(pl.Int64), pl.exclude(KEY).cast(pl.Float64)
        )
    except pl.exceptions.PolarsError as error:
        raise InputError(f"symbol, date and seq must be those of the data: {str(error).splitlines()[0]}") from None


def check_columns(key: str, schema: pa.Schema) -> None:
    names = [name.lower() for name in schema.names]
    if not set(KEY) < set(names) or len(set(names)) < len(names):
        raise InputError(
            f"{key} must give symbol, date, seq and at least one more column, each with its own name. "
            f"It gives: {', '.join(schema.names)}."
        )
    for column in schema:
        if column.name.lower() not in KEY and not (export.is_number(column.type) or pa.types.is_boolean(column.type)):
            raise InputError(f"{key}: the column {column.name!r} is {column.type}, not a number.")


@dataclass(frozen=True)
class KeyedValues:
    """Values keyed by symbol, date and seq, in a Parquet file."""

    key: str
    path: Path
    names: list[str]

    def at(self, part: Part, seq: np.ndarray) -> np.ndarray:
        return last_known(self.key, pl.scan_parquet(self.path, glob=False), part, seq)


def last_known(key: str, values: pl.LazyFrame, part: Part, seq: np.ndarray) -> np.ndarray:
    """For each sample, the values of the last row at or before it on its day."""
    rows = values.filter(on_day(part.symbol, part.date)).sort("seq").collect()
    if rows["seq"].is_duplicated().any():
        twice = rows["seq"].filter(rows["seq"].is_duplicated())[0]
        raise InputError(f"{key} gives several rows for {part.symbol} {part.date} seq {twice}.")
    table = np.vstack([np.full(rows.width - len(KEY), np.nan), rows.drop(KEY).to_numpy()]).astype(np.float32)
    return table[np.searchsorted(rows["seq"].to_numpy(), seq, side="right")]


def on_day(symbol: str, date: str) -> pl.Expr:
    return (pl.col("symbol") == symbol) & (pl.col("date") == datetime.date.fromisoformat(date))


def gather(
    connect: Callable[[], duckdb.DuckDBPyConnection],
    asked: dict[str, str],
    study: Study,
    signals: Path | None,
    scratch: Path,
) -> dict[str, KeyedValues]:
    """Run the study's SQL, and read its signal files from `signals`, if that is given."""
    gathered: dict[str, KeyedValues] = {}
    for key, query in asked.items():
        with connect() as connection, sql.reporting(query):
            gathered[key] = _spool(key, execute(connection, key, query), scratch / f"{len(gathered)}.parquet")
    for name, model in study.kept_models.items():
        if isinstance(model, Signal) and model.file and signals:
            key = f"models.{name}.file"
            try:
                file = pq.ParquetFile(signals / f"{name}.parquet")
            except pa.ArrowInvalid:
                raise InputError(f"{key}: {model.file} is not a Parquet file.") from None
            columns = [column for column in file.schema_arrow.names if column != "__index_level_0__"]
            named = [column for column in columns if column.lower() in (*KEY, "signal", "score", "prediction")]
            columns = named if len(named) == len(KEY) + 1 else columns
            schema = pa.schema(file.schema_arrow.field(column) for column in columns)
            check_columns(key, schema)
            if len(columns) > len(KEY) + 1:
                raise InputError(f"{key} has several columns of values. Name the one to trade `signal`.")
            reader = pa.RecordBatchReader.from_batches(schema, file.iter_batches(columns=columns))
            gathered[key] = _spool(key, reader, scratch / f"{len(gathered)}.parquet")
    return gathered


def _spool(key: str, reader: pa.RecordBatchReader, path: Path) -> KeyedValues:
    empty = typed(reader.schema.empty_table())
    with pq.ParquetWriter(path, empty.to_arrow().schema) as writer:
        for batch in reader:
            rows = typed(batch)
            # A join that lacks a condition repeats keys from its first rows on, and would go on to fill the disk.
            if (twice := rows.head(10_000).drop_nulls(KEY).filter(pl.struct(KEY).is_duplicated())).height:
                raise InputError("{} gives several rows for {} {} seq {}.".format(key, *twice.select(KEY).row(0)))
            writer.write_table(rows.to_arrow())
    return KeyedValues(key, path, empty.columns[len(KEY) :])
