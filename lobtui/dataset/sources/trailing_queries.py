"""Recognising a query that cannot look ahead, which spares it the search for rare leaks.

Such a query reads one view, with no join, grouping or subquery in an expression. It keeps the key as it is, and makes
each value from the row itself and from windows over its symbol's earlier rows. Only what is listed here counts as such,
so anything unforeseen, in a query or in a later DuckDB's trees, gets the whole search.
"""

from typing import Literal

import duckdb

from lobtui.dataset.sources import query_trees
from lobtui.dataset.sources.query_trees import Node

Rows = Literal["book", "bars", "daily bars"]
_VIEWS = {"book": {"book", "trades"}, "bars": {"bars"}, "daily bars": {"bars"}}
# What a window must be partitioned by, and the order that is then the order of time. A book's seq starts anew each day.
_OF_BARS = [({"symbol"}, order) for order in (["date", "seq"], ["seq"], ["ts"], ["known_ts"])]
_IN_TIME = {
    "book": [({"symbol"}, ["date", "seq"]), ({"symbol", "date"}, ["seq"])],
    "bars": _OF_BARS,
    "daily bars": [*_OF_BARS, ({"symbol"}, ["date"])],
}
_RESERVED = {"symbol", "date", "seq", "ts", "known_ts"}


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FIELDS = _words(
    """statements node class type alias query_location query_location_length qualified_name path modifiers orders
    null_order expression cte_map map key value materialized query_node select_list from_table subquery table_name
    where_clause qualify aggregate_handling column_names literal kind text function_name is_operator arguments order_bys
    children left right input lower upper child type_expr type_name try_cast case_checks when_expr then_expr else_expr
    partitions start start_expr end end_expr exclude_clause filter_expr ignore_nulls has_ignore_nulls"""
)
_CLASSES = _words("COLUMN_REF CONSTANT STAR CAST TYPE CASE BETWEEN COMPARISON CONJUNCTION")
_TYPES = _words(
    """SELECT_NODE BASE_TABLE SUBQUERY ORDER_MODIFIER ORDER_DEFAULT ASCENDING DESCENDING
    OPERATOR_NOT OPERATOR_IS_NULL OPERATOR_IS_NOT_NULL OPERATOR_COALESCE COMPARE_IN COMPARE_NOT_IN"""
)
_OF_THE_ROW = _words(
    """+ - * / // % ** ^ abs sign sqrt cbrt exp ln log log2 log10 pow power round floor ceil sin cos tanh asinh pi
    greatest least nullif if isnan isfinite epoch epoch_ms epoch_us epoch_ns date_part date_diff date_trunc
    year month day dayofweek isodow hour minute second"""
)
_OF_THE_FRAME = _words(
    """sum avg mean min max count product stddev stddev_samp stddev_pop variance var_samp var_pop skewness kurtosis
    median quantile_cont quantile_disc corr covar_samp covar_pop regr_slope regr_intercept arg_max arg_min bool_and
    bool_or first_value last_value row_number"""
)


def is_trailing(connection: duckdb.DuckDBPyConnection, query: str, rows: Rows) -> bool:
    """Whether the query's form shows that it cannot look ahead."""
    nodes = list(query_trees.nodes(query_trees.parsed(connection, query)))
    tables = _VIEWS[rows] | {node["key"].lower() for node in nodes if isinstance(node.get("key"), str)}  # WITH's too
    columns = {node.get("alias", "").lower() for node in nodes if "class" in node}
    aliases = {node.get("alias", "").lower() for node in nodes if "class" not in node}
    # `a.seq` must be a table's seq, and not a field of a column `a`, which could hold anything.
    qualifiers = {name for name in (tables | aliases) - columns if name.isidentifier()}
    return not _RESERVED & (tables | columns | aliases) and all(
        _is_known(node, qualifiers) and _is_trailing(node, rows, tables) for node in nodes
    )


def _is_known(node: Node, qualifiers: set[str]) -> bool:
    """Whether it has only the listed fields, and qualifies no name but a column's, by its table."""
    return (
        all(field in _FIELDS for field, value in node.items() if value)
        and node.get("aggregate_handling") in (None, "STANDARD_HANDLING")
        and all(name.lower() in qualifiers for name in node.get("column_names", [])[:-1])
        and max(len(node.get("column_names", [])) - 1, len(node.get("path", []))) <= 1
    )


def _is_trailing(node: Node, rows: Rows, tables: set[str]) -> bool:
    match node.get("class"), node.get("type"):
        case "WINDOW", _:
            return _is_trailing_window(node, rows)
        case "FUNCTION", _:
            return node["function_name"].lower() in _OF_THE_ROW
        case None, "BASE_TABLE":
            return node["table_name"].lower() in tables
        case None | "OPERATOR", kind:
            return kind is None or (isinstance(kind, str) and kind in _TYPES)
        case kind, _:
            return kind in _CLASSES
    return False


def _is_trailing_window(window: Node, rows: Rows) -> bool:
    partitions = set(map(_column, window["partitions"]))
    order = [_column(each["expression"]) if each["type"] != "DESCENDING" else "" for each in window["orders"]]
    if not any(needed <= partitions and order == in_time for needed, in_time in _IN_TIME[rows]):
        return False
    if (function := window["function_name"].lower()) == "lag":
        return all(map(query_trees.is_count, query_trees.arguments(window)[1:2]))
    ends_earlier = window["end"].startswith("EXPR_PRECEDING") and query_trees.is_count(window["end_expr"])
    return function in _OF_THE_FRAME and (ends_earlier or window["end"].startswith("CURRENT_ROW"))


def _column(expression: Node) -> str:
    return expression["column_names"][-1].lower() if expression["class"] == "COLUMN_REF" else ""
