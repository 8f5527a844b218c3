"""Running `label.sql`: a label for each row, and the time at which it is known."""

import duckdb
import polars as pl

from lobtui.data import export, sql
from lobtui.dataset.sql_features import KEY
from lobtui.errors import InputError

_COLUMNS = [*KEY, "label", "known_ts"]
_TYPED = (
    "symbol::VARCHAR AS symbol, date::DATE AS date, seq::BIGINT AS seq, "
    "nullif(label::DOUBLE, 'NaN') AS label, epoch_ns(known_ts) AS known_ns"
)


def select(connection: duckdb.DuckDBPyConnection, query: str) -> duckdb.DuckDBPyRelation:
    """The query's rows as the key, `label` and `known_ns`."""
    try:
        relation = sql.select(connection, query)
    except InputError as error:
        raise InputError(f"label.sql: {error}") from None
    schema = relation.limit(0).to_arrow_table().schema
    names = [name.lower() for name in relation.columns]
    if wrong := [name for name in _COLUMNS if names.count(name) != 1]:
        raise InputError(
            f"label.sql must give one column named {wrong[0]}. It needs {', '.join(_COLUMNS)}, and gives "
            f"{', '.join(relation.columns)}."
        )
    label, known = (names.index(name) for name in ("label", "known_ts"))
    if not export.is_number(schema.types[label]) and relation.types[label] != "BOOLEAN":
        raise InputError(f"label.sql: label is {relation.types[label]}. Give a number that is positive for a gain.")
    if not str(relation.types[known]).startswith("TIMESTAMP"):
        raise InputError(f"label.sql: known_ts is {relation.types[known]}. Give a timestamp in UTC, as `ts` is.")
    return relation.project(_TYPED)


def read(connection: duckdb.DuckDBPyConnection, query: str) -> pl.DataFrame:
    return pl.DataFrame(sql.whole(select(connection, query)))


def at_samples(connection: duckdb.DuckDBPyConnection, query: str, keys: pl.DataFrame) -> pl.DataFrame:
    """Its rows that have the key of a sample, in order, with that `sample`'s number. No other row is held."""
    connection.register("sampled_keys", keys.select(KEY).with_row_index("sample").to_arrow())
    joined = "SELECT sample, label, known_ns FROM given JOIN sampled_keys USING (symbol, date, seq)"
    with sql.reporting(query):
        select(connection, query).create_view("given")
        return pl.DataFrame(sql.interruptibly(connection, lambda: sql.whole(connection.sql(joined)))).sort("sample")
