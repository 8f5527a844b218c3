"""Columns from outside the feature groups: `features.sql`, and the values of `signal` models."""

import datetime
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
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
    columns = {
        column.name.lower() if column.name.lower() in KEY else column.name: column for column in pl.DataFrame(rows)
    }
    symbol, date, seq = map(columns.pop, KEY)
    try:
        date = date.str.to_date("%Y-%m-%d") if date.dtype == pl.String else date.cast(pl.Date)
        key = {"symbol": symbol.cast(pl.String), "date": date, "seq": seq.cast(pl.Int64)}
        return pl.DataFrame(key | {name: column.cast(pl.Float64) for name, column in columns.items()})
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


@dataclass(frozen=True, eq=False)
class KeyedValues:
    """Values keyed by symbol, date and seq, in a file of records that holds each day in a few runs."""

    key: str
    path: Path
    names: list[str]
    runs: pl.DataFrame  # the symbol, date, `start` and `len` of each

    @cached_property
    def _days(self) -> dict[tuple[str, str], list[tuple[int, int]]]:
        days = defaultdict(list)
        for symbol, date, start, length in self.runs.iter_rows():
            days[symbol, str(date)].append((start, length))
        return days

    def at(self, part: Part, seq: np.ndarray) -> np.ndarray:
        record = _record(len(self.names))
        runs = self._days.get((part.symbol, part.date), [(0, 0)])
        day = [np.fromfile(self.path, record, length, offset=start * record.itemsize) for start, length in runs]
        return _last_known(self.key, np.concatenate(day), part, seq)

    def whole(self) -> pl.DataFrame:
        records = np.fromfile(self.path, _record(len(self.names)))
        days = self.runs.select("symbol", "date")[np.repeat(np.arange(self.runs.height), self.runs["len"].to_numpy())]
        values = [pl.Series(name, column) for name, column in zip(self.names, records["values"].T, strict=True)]
        return days.hstack([pl.Series("seq", records["seq"]), *values])


def _record(width: int) -> np.dtype:
    return np.dtype([("seq", np.int64), ("values", np.float32, (width,))])


def _records(rows: pl.DataFrame) -> np.ndarray:
    records = np.empty(rows.height, _record(rows.width - len(KEY)))
    records["seq"], records["values"] = rows["seq"].to_numpy(), rows.drop(KEY).cast(pl.Float32).to_numpy()
    return records


def by_day(rows: pl.DataFrame) -> dict[tuple[str, str], pl.DataFrame]:
    days = rows.partition_by("symbol", "date", as_dict=True)
    return {(symbol, str(date)): day for (symbol, date), day in days.items()}


def last_known(key: str, values: pl.DataFrame, samples: Iterable[tuple[Part, np.ndarray]]) -> np.ndarray:
    """For the samples of each day, given by their seq, the values of that day's last row at or before each."""
    days, none = by_day(values.drop_nulls(KEY)), values.clear()
    return np.concatenate(
        [_last_known(key, _records(days.get((part.symbol, part.date), none)), part, seq) for part, seq in samples]
    )


def _last_known(key: str, day: np.ndarray, part: Part, seq: np.ndarray) -> np.ndarray:
    order = np.argsort(day["seq"], kind="stable")
    given = day["seq"][order]
    if len(twice := given[1:][given[1:] == given[:-1]]):
        raise _several_rows(key, part.symbol, part.date, twice[0])
    latest = np.searchsorted(given, seq, side="right") - 1
    values = np.full((len(seq), day["values"].shape[1]), np.nan, np.float32)
    values[latest >= 0] = day["values"][order[latest[latest >= 0]]]
    return values


def _several_rows(key: str, symbol: str, date: object, seq: int) -> InputError:
    return InputError(f"{key} gives several rows for {symbol} {date} seq {seq}.")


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
            gathered[key] = _spool_query(key, connection, query, scratch / f"{len(gathered)}.values")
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
            gathered[key] = _spool(key, reader, scratch / f"{len(gathered)}.values")
    return gathered


def _spool_query(key: str, connection: duckdb.DuckDBPyConnection, query: str, path: Path) -> KeyedValues:
    return sql.interruptibly(connection, lambda: _spool(key, execute(connection, key, query), path))


def _spool(key: str, reader: pa.RecordBatchReader, path: Path) -> KeyedValues:
    empty, runs, written = typed(reader.schema.empty_table()), [], 0
    with path.open("wb") as file:
        for rows in chain([empty], map(typed, reader)):
            rows = rows.drop_nulls(KEY)
            # A join that lacks a condition repeats keys from its first rows on, and would go on to fill the disk.
            if (twice := rows.head(10_000).filter(pl.struct(KEY).is_duplicated())).height:
                raise _several_rows(key, *twice.select(KEY).row(0))
            days = rows.select("symbol", "date").with_row_index().group_by("symbol", "date").agg("index", pl.len())
            file.write(_records(rows)[days["index"].explode(empty_as_null=False).to_numpy()].data)
            length = pl.col("len").cast(pl.Int64)
            runs.append(days.select("symbol", "date", (written + length.cum_sum() - length).alias("start"), length))
            written += rows.height
    return KeyedValues(key, path, empty.columns[len(KEY) :], pl.concat(runs))
