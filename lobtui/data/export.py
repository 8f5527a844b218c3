"""Writing Arrow batches as CSV, JSON or Parquet, in constant memory."""

import json
import math
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from lobtui import files
from lobtui.errors import InputError
from lobtui.text import byte_size, printable

if TYPE_CHECKING:
    import polars as pl

FORMATS = ("csv", "json", "parquet")
_FORMULA = r"^([=@\t\r]|[-+][^\d.]|[-+][\d.].*[^\d.eE+-])"  # what a spreadsheet would run, but not "-1.5"


def to_file(reader: pa.RecordBatchReader, path: Path, most_bytes: float = math.inf) -> int:
    """Write in the format that the name gives. Returns the number of rows."""
    kind = path.suffix.lower().lstrip(".")
    if kind not in FORMATS:
        raise InputError(f"Cannot tell the format of {path}. End its name in .csv, .json or .parquet.")
    with files.replacing(path) as scratch, scratch.open("wb") as stream:
        return write(reader, stream, kind, most_bytes)


def as_reader(first: "pl.DataFrame", rest: Iterable["pl.DataFrame"]) -> pa.RecordBatchReader:
    tables = (frame.to_arrow() for frame in chain([first], rest))
    return pa.RecordBatchReader.from_batches(first.to_arrow().schema, (b for t in tables for b in t.to_batches()))


def write(reader: pa.RecordBatchReader, stream: IO[bytes], kind: str, most_bytes: float = math.inf) -> int:
    names, rows = unique_names(reader.schema.names), 0

    def batches() -> Iterator[pa.RecordBatch]:
        nonlocal rows
        yield pa.RecordBatch.from_pylist([], reader.schema).rename_columns(names)  # an empty result has columns too
        for batch in reader:
            if most_bytes < math.inf and stream.tell() > most_bytes:
                raise InputError(
                    f"The result passed {byte_size(most_bytes)}, which is its limit on this disk, at row {rows:,}. "
                    "Look for a join that lacks a condition, or write it to a larger disk."
                )
            rows += batch.num_rows
            yield batch.rename_columns(names)

    {"csv": _write_csv, "json": _write_json, "parquet": _write_parquet}[kind](batches(), stream)
    return rows


def unique_names(names: Iterable[str]) -> list[str]:
    unique: list[str] = []
    for name in names:
        while name in unique:
            name += "_"
        unique.append(name)
    return unique


def as_text(column: pa.Array) -> pa.Array:
    """A column as text, with times to the nanosecond."""
    try:
        return column.cast(pa.string())
    except (pa.ArrowNotImplementedError, pa.ArrowInvalid):
        return pa.array([None if value is None else str(value) for value in column.to_pylist()], pa.string())


def is_number(kind: pa.DataType) -> bool:
    return bool(pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind))


def _is_clock(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_time(kind) or pa.types.is_date(kind))


def parquet_writer(target: IO[bytes] | Path, schema: pa.Schema) -> Any:
    """Open a Parquet writer.

    Computed values are float32 and never repeat, and looking for repeats would take most of the time.
    """
    import pyarrow.parquet as pq

    repeating = [column.name for column in schema if column.type != pa.float32()]
    return pq.ParquetWriter(target, schema, compression="zstd", use_dictionary=repeating)


def _write_parquet(batches: Iterator[pa.RecordBatch], stream: IO[bytes]) -> None:
    with parquet_writer(stream, next(batches).schema) as writer:
        for batch in batches:
            writer.write_batch(batch)


def _write_csv(batches: Iterator[pa.RecordBatch], stream: IO[bytes]) -> None:
    import polars as pl

    def inert(text: pa.Array) -> pa.Array:
        return pc.replace_substring_regex(text, _FORMULA, r"'\1")

    for index, batch in enumerate(batches):
        names = inert(pa.array(batch.schema.names, pa.string())).to_pylist()
        columns = [column if is_number(column.type) else inert(as_text(column)) for column in batch.columns]
        frame = pl.DataFrame(pa.table(columns, unique_names(names)))
        text = frame.write_csv(include_header=index == 0)
        stream.write((printable(text) if stream.isatty() else text).encode())


def plain_rows(batch: pa.RecordBatch | pa.Table) -> list[list[Any]]:
    """Rows of values that JSON can hold."""
    columns = [as_text(column) if _is_clock(column.type) else column for column in batch.columns]
    return [_json_value(list(row)) for row in zip(*(column.to_pylist() for column in columns), strict=True)]


def _json_value(value: Any) -> Any:
    match value:
        case dict():
            return {key: _json_value(item) for key, item in value.items()}
        case list():
            return [_json_value(item) for item in value]
        case float():
            return value if math.isfinite(value) else None
        case Decimal():
            return int(value) if value.as_tuple().exponent == 0 else float(value)
    return value if isinstance(value, str | int | None) else str(value)


def _write_json(batches: Iterator[pa.RecordBatch], stream: IO[bytes]) -> None:
    stream.write(b"[")
    separator = b""
    for batch in batches:
        if batch.num_rows:
            names = batch.schema.names
            objects = [dict(zip(names, row, strict=True)) for row in plain_rows(batch)]
            stream.write(separator + json.dumps(objects)[1:-1].encode())
            separator = b", "
    stream.write(b"]\n")
