"""Which parts a query can read, by its conditions on symbol and date. Only their files are opened and verified.

Whatever is not understood here keeps all parts, so a query's answer never depends on it.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

import duckdb

from lobtui.data import holdout, sql
from lobtui.data.store import Kind, Part, Pool
from lobtui.text import sql_name

Node = dict[str, Any]  # of DuckDB's syntax tree
_KINDS: dict[str, Kind] = {"book": "book", "trades": "book", "bars": "bars", "series": "series"}
# The columns that have one value in a part, each with its expression over the part's fields.
_CONSTANT = {
    "book": {"symbol": "symbol", "date": "date::DATE"},
    "bars": {"symbol": "symbol", "interval": '"interval"'},
    "series": {"name": "symbol", "interval": '"interval"'},
}
_FIELDS = ("id", "symbol", "date", "interval")
_PLAIN = ("BETWEEN", "CAST", "COMPARISON", "CONJUNCTION", "CONSTANT", "OPERATOR", "TYPE")
_PURE_FUNCTIONS = ("~~", "~~*", "!~~", "+", "-", "lower", "upper", "year", "month", "day")


def for_query(pool: Pool, query: str) -> Pool:
    """The visible parts that the query may read, and enough others that each view keeps its columns."""
    pool = holdout.visible(sql.needed(pool, query))
    if len(pool.parts) < 2:
        return pool
    with sql.blank(threads=1) as connection:
        sql.seal(connection)
        tree = json.loads(connection.execute("SELECT json_serialize_sql(?::VARCHAR)", [query]).fetchall()[0][0])
        nodes = list(_nodes(tree))
        if tree["error"] or any(node.get("type") == "TABLE_FUNCTION" for node in nodes):  # which may name a view
            return pool
        selects = {id(node["from_table"]): node for node in nodes if node.get("type") == "SELECT_NODE"}
        described = {id(node["query"]) for node in nodes if node.get("show_type") == "DESCRIBE" and node["query"]}
        read = [part for part in pool.parts if part.kind not in _CONSTANT]
        for table in (node for node in nodes if node.get("type") == "BASE_TABLE"):
            view, select = table["table_name"].lower().removeprefix("stored_"), selects.get(id(table))
            if view in _KINDS and id(select) not in described:
                parts = pool.of(_KINDS[view]).parts
                read += _selected(connection, select, view, parts) if select and parts else parts
    return keeping_columns(pool, read)


def keeping_columns(pool: Pool, read: list[Part]) -> Pool:
    """These parts, and the smallest of each other schema, since a view's columns are those of its files."""
    kept = {part.id for part in read}
    schemas = {sql.schema_of(part) for part in read}
    for part in sorted(pool.parts, key=lambda part: part.rows):
        if sql.schema_of(part) not in schemas:
            schemas.add(sql.schema_of(part))
            kept.add(part.id)
    return replace(pool, parts=[part for part in pool.parts if part.id in kept])


def _nodes(tree: Any) -> Iterator[Node]:
    waiting = [tree]
    while waiting:
        if isinstance(value := waiting.pop(), dict):
            yield value
            waiting += value.values()
        elif isinstance(value, list):
            waiting += value


def _selected(connection: duckdb.DuckDBPyConnection, select: Node, view: str, parts: list[Part]) -> list[Part]:
    """The parts that one SELECT reads of the view that is its whole FROM clause."""
    table, where, kind = select["from_table"], select["where_clause"], _KINDS[view]
    if select["sample"] or table["sample"] or table["column_name_alias"]:
        return parts
    name = table["alias"] or table["table_name"]
    conditions = (where["children"] if where["type"] == "CONJUNCTION_AND" else [where]) if where else []
    usable = [condition for condition in conditions if _is_constant_in_a_part(condition, name, kind)]
    if usable:
        try:
            parts = _meeting(connection, parts, name, usable)
        except duckdb.Error:  # the query itself will say what is wrong
            return parts
    if view == "book" and len(usable) == len(conditions) and (rows := _first_rows(select)) is not None:
        parts = sorted(parts, key=sql.schema_of)  # as the view has them
        before = accumulate((part.rows for part in parts), initial=0)
        return [part for part, earlier in zip(parts, before, strict=False) if earlier < rows]
    return parts


def _is_constant_in_a_part(condition: Node, table: str, kind: Kind) -> bool:
    for node in _nodes(condition):
        if node.get("class") == "COLUMN_REF":
            *qualifier, column = (name.lower() for name in node["column_names"])
            if column not in _CONSTANT[kind] or qualifier not in ([], [table.lower()]):
                return False
        elif "class" in node and node["class"] not in _PLAIN and node.get("function_name") not in _PURE_FUNCTIONS:
            return False
    return True


def _meeting(connection: duckdb.DuckDBPyConnection, parts: list[Part], name: str, conditions: list[Node]) -> list[Part]:
    """Let DuckDB try the conditions on a table that has a row for each part."""
    columns = ", ".join(f"{value} AS {sql_name(column)}" for column, value in _CONSTANT[parts[0].kind].items())
    fields = json.dumps([dict.fromkeys(_FIELDS, "VARCHAR")])
    rows = f"SELECT id, {columns} FROM (SELECT unnest(from_json($1, '{fields}'), recursive := true))"
    listed = json.dumps([{field: getattr(part, field) for field in _FIELDS} for part in parts])
    tree = json.loads(connection.execute("SELECT json_serialize_sql('SELECT 1')").fetchall()[0][0])
    tree["statements"][0]["node"]["select_list"] = conditions
    select = connection.execute("SELECT json_deserialize_sql(?)", [json.dumps(tree)]).fetchall()[0][0]
    found = connection.execute(f"{select}, id FROM ({rows}) AS {sql_name(name)}", [listed]).fetchall()
    # WHERE would cast a condition that is not boolean, so only false and NULL rule a part out.
    met = {part_id for *results, part_id in found if not any(result is False or result is None for result in results)}
    return [part for part in parts if part.id in met]


def _first_rows(select: Node) -> int | None:
    """The limit of a SELECT that only lists columns of the first rows."""
    lists_columns = all(
        column["class"] == "COLUMN_REF" or (column["class"] == "STAR" and not column["replace_list"])
        for column in select["select_list"]
    )
    groups = select["group_sets"] or select["having"] or select["aggregate_handling"] != "STANDARD_HANDLING"
    match select["modifiers"]:
        case [{"limit_type": "ROW_COUNT", "offset": None, "limit": {"literal": {"kind": "INTEGER", "text": rows}}}]:
            return int(rows) if lists_columns and not groups and not select["qualify"] else None
    return None
