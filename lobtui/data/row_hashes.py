"""A part's id is a hash of its rows, which does not depend on how they are batched or compressed."""

import json

import numpy as np
import polars as pl
import xxhash

from lobtui.data.parts import Part

ROWS_ID = 20  # the characters of an id that come from the rows
ADDED = ["symbol", "date", "seq", "local_time"]  # to a day's rows, after they are hashed


def _hashed(column: pl.Series) -> bytes | memoryview:
    if column.dtype == pl.String:
        runs = [(len(column), column[0])] if column.n_unique() == 1 else column.rle().struct.unnest().rows()
        return json.dumps(runs).encode()
    physical = column.cast(pl.Int64) if column.dtype.is_temporal() else column
    values = (physical.cast(pl.Float64) if column.has_nulls() else physical).to_numpy()
    if column.dtype != pl.Datetime:  # whether a batch has nulls must not change the bytes
        values = values.astype(np.float64, copy=False)
    return np.ascontiguousarray(values).data


class PieceHash:
    def __init__(self, rows: pl.DataFrame) -> None:
        self._columns = [b"-" if column.null_count() == rows.height else _hashed(column) for column in rows]

    def id(self, part: Part) -> str:
        digest = xxhash.xxh3_128(json.dumps([part.source, part.timezone, part.instrument, part.simulated]).encode())
        for column in self._columns:
            digest.update(column)
        return digest.hexdigest()[:ROWS_ID]


class DayHash:
    """Hashes each column by itself, so that the size of batches does not matter."""

    def __init__(self) -> None:
        self._columns: dict[str, xxhash.xxh3_128] = {}

    def add(self, batch: pl.DataFrame) -> None:
        for column in batch:
            self._columns.setdefault(column.name, xxhash.xxh3_128()).update(_hashed(column))

    def id(self, part: Part) -> str:
        identity = [part.symbol, part.date, part.timezone, part.instrument, part.simulated]
        digest = json.dumps([identity, {name: column.hexdigest() for name, column in self._columns.items()}])
        return xxhash.xxh3_128_hexdigest(digest.encode())[:ROWS_ID]
