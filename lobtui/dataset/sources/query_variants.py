"""Rewriting a user's query for the leak check, through DuckDB's syntax tree."""

from contextlib import suppress
from typing import Any

import duckdb

from lobtui.dataset.sources import query_trees
from lobtui.dataset.sources.query_trees import Node

MAX_VARIANTS = 8


def variants(connection: duckdb.DuckDBPyConnection, query: str) -> list[str]:
    """Each has NULL in place of a window that may read later rows, of a subquery, or of a rule's condition.

    The rows on which a variant differs are those where the part matters. That is no proof of a leak, since a `lead`
    may be lagged back, so it only tells the check where to probe.
    """
    try:
        tree, template = (query_trees.parsed(connection, text) for text in (query, "SELECT CASE WHEN false THEN 0 END"))
        never = template["statements"][0]["node"]["select_list"][0]
        found = []
        for node in _parts(tree)[:MAX_VARIANTS]:
            original = dict(node)
            # The part stays in a branch that is never taken, so that the NULL has its type.
            branch = never["case_checks"][0] | {"then_expr": original | {"alias": ""}}
            _overwrite(node, never | {"alias": original["alias"], "case_checks": [branch]})
            found.append(query_trees.written(connection, tree))
            _overwrite(node, original)
        return list(dict.fromkeys(found))
    except duckdb.Error:  # not every query can be written back, and the other probes need no tree
        return []


def with_ties_broken(connection: duckdb.DuckDBPyConnection, query: str) -> str:
    """The query with tied symbols numbered by name. DuckDB's own order of ties shifts when later rows change."""
    with suppress(duckdb.Error):
        tree = query_trees.parsed(connection, query)
        windows = [node for node in query_trees.nodes(tree) if node.get("function_name") in ("row_number", "ntile")]
        spellings = {tuple(node["column_names"]): node for node in _symbols(tree)}
        for window in (window for window in windows if window.get("orders") and not _symbols(window["partitions"])):
            for symbol in spellings.values():
                window["orders"].append(window["orders"][0] | {"expression": symbol | {"alias": ""}})
                with suppress(duckdb.Error):
                    rewritten = query_trees.written(connection, tree)
                    connection.sql(rewritten)  # fails if this spelling is not in the window's scope
                    query = rewritten
                    break
                window["orders"].pop()
    return query


def _symbols(tree: Any) -> list[Node]:
    return [node for node in query_trees.nodes(tree) if node.get("column_names", [""])[-1].lower() == "symbol"]


def _overwrite(node: Node, content: Node) -> None:
    node.clear()
    node.update(content)


def _parts(tree: Any) -> list[Node]:
    """The likeliest first."""
    nodes = list(query_trees.nodes(tree))
    return [
        *(node for node in nodes if node.get("class") == "WINDOW" and _may_read_ahead(node)),
        *(node for node in nodes if node.get("class") == "SUBQUERY"),
        *(node["when_expr"] for node in nodes if "when_expr" in node),
        *(query_trees.arguments(node)[0] for node in nodes if node.get("function_name") == "if"),
    ]


def _may_read_ahead(window: Node) -> bool:
    orders = window["orders"]
    if not orders or any(o["type"] == "DESCENDING" or o["expression"]["class"] != "COLUMN_REF" for o in orders):
        return True
    if window["function_name"] == "lag":
        return not all(map(query_trees.is_count, query_trees.arguments(window)[1:2]))
    return window["function_name"] == "lead" or "FOLLOWING" in window["end"]
