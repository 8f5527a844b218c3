"""A query as DuckDB's syntax tree, and back."""

import json
from collections.abc import Iterator
from typing import Any

import duckdb

Node = dict[str, Any]


def parsed(connection: duckdb.DuckDBPyConnection, query: str) -> Node:
    return dict(json.loads(_call(connection, "json_serialize_sql", query)))


def written(connection: duckdb.DuckDBPyConnection, tree: Node) -> str:
    return _call(connection, "json_deserialize_sql", json.dumps(tree))


def nodes(tree: Any) -> Iterator[Node]:
    if isinstance(tree, dict):
        yield tree
    if isinstance(tree, dict | list):
        for child in tree.values() if isinstance(tree, dict) else tree:
            yield from nodes(child)


def arguments(call: Node) -> list[Node]:
    return [argument["expression"] for argument in call.get("arguments", [])] or call.get("children", [])


def is_count(expression: Node) -> bool:
    """Whether it is a whole number that is written out, and is not negative."""
    literal = expression.get("literal") or {}
    return literal.get("kind") == "INTEGER" and literal["text"].isdigit()


def _call(connection: duckdb.DuckDBPyConnection, function: str, text: str) -> str:
    return str(connection.execute(f"SELECT {function}(?::VARCHAR)", [text]).fetchall()[0][0])
