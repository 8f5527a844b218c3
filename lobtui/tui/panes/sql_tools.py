"""What the SQL screen does with a result or a workspace, apart from its widgets."""

import re

import numpy as np
import polars as pl
import pyarrow as pa

from lobtui.backtest import round_trips
from lobtui.charts import axes
from lobtui.charts.plot import Plot, Series, histogram
from lobtui.charts.style import ChartStyle
from lobtui.data import catalog as stores
from lobtui.data import export, holdout, narrowing, sql
from lobtui.data.store import Pool
from lobtui.dataset import preview, sql_features
from lobtui.errors import InputError
from lobtui.events import log
from lobtui.events.types import Queried
from lobtui.pipeline.query import connect
from lobtui.sessions.views import COLUMNS
from lobtui.study.schema import Study
from lobtui.text import sql_name
from lobtui.tui.places import holds_utc
from lobtui.workspace import Workspace

PLOTS = ("line", "scatter", "histogram")
KEYWORDS = ("SELECT", "FROM", "WHERE", "GROUP BY", "ORDER BY", "PARTITION BY", "OVER", "LIMIT", "PRECEDING", "HAVING")
_HISTORY_SESSIONS, _MAX_SERIES = 30, 6
_LISTS = ("members", "sectors")


def catalog(workspace: Workspace, pool: Pool) -> dict[str, dict[str, str]]:
    """Each view's columns and their types. Those that hold data come first."""
    held = {part.kind for part in pool.parts}
    names = sorted(sql.DATA_VIEWS, key=lambda view: view.replace("trades", "book") not in held)
    with sql.connect(workspace, narrowing.keeping_columns(holdout.visible(pool.of("book")), [])) as connection:
        described = {view: connection.sql(f"DESCRIBE {view}").fetchall() for view in names}
    stored = {view: {row[0]: row[1] for row in rows} for view, rows in described.items()}
    return stored | COLUMNS | {round_trips.VIEW: round_trips.COLUMNS}


def history(workspace: Workspace) -> list[str]:
    """Queries from recent sessions, newest first."""
    logs = sorted(workspace.sessions.glob("*/events.jsonl"))[-_HISTORY_SESSIONS:]
    entries = sorted((entry for path in logs for entry in log.read(path)), key=lambda entry: -entry.t)
    return list(dict.fromkeys(entry.event.sql for entry in entries if isinstance(entry.event, Queried)))


def recorded_table(query: Queried) -> pa.Table:
    columns = [pl.Series([row[k] for row in query.rows], strict=False).to_arrow() for k in range(len(query.columns))]
    return pa.table(columns, query.columns)


def plot(style: ChartStyle, table: pa.Table, column: int, kind: str, query: str, timezone: str) -> Plot:
    """Plot a column against the first other number or time, with a line for each value of the first text column.

    `timezone` is the market's, which times are shown in.
    """
    frame = pl.DataFrame(table.rename_columns(export.unique_names(table.column_names)))
    numbers = [name for name, dtype in frame.schema.items() if dtype.is_numeric()]
    if not numbers:
        raise InputError("The result has no column of numbers to plot.")
    places = [
        name for name, dtype in frame.schema.items() if dtype.is_numeric() or dtype in (pl.Datetime, pl.Date, pl.Time)
    ]
    places = [name for name in places if frame[name].n_unique() > 1 or len(frame) < 2]
    chosen = frame.columns[column]
    y = (
        chosen
        if chosen in numbers and (kind == "histogram" or places[:1] != [chosen])
        else next((n for n in numbers if [n] != places[:1]), numbers[0])
    )
    if kind == "histogram":
        return histogram(style, f"Histogram of {y}", frame[y].cast(pl.Float64).to_numpy())
    x = next((name for name in places if name != y), None)
    group = next(
        (name for name, dtype in frame.schema.items() if dtype == pl.String and frame[name].n_unique() <= _MAX_SERIES),
        None,
    )
    series = []
    for rows in frame.partition_by(group, maintain_order=True) if group else [frame]:
        rows = rows.sort(x, maintain_order=True) if x and kind == "line" else rows
        along = _as_numbers(rows[x]) if x else np.arange(rows.height)
        series.append(
            Series(
                str(rows[group][0]) if group else "",
                along,
                _as_numbers(rows[y]),
                "line" if kind == "line" else "points",
            )
        )
    axis, zone = _axis(frame[x], query, timezone) if x else (axes.numbers, "")
    return Plot(style, f"{y} by {x or 'row'}{zone and f' ({zone})'}", series, axis)


def _axis(column: pl.Series, query: str, timezone: str) -> tuple[axes.Axis, str]:
    """The axis for a column, and the zone that its labels are in."""
    if not column.dtype.is_temporal():
        return axes.numbers, ""
    if isinstance(column.dtype, pl.Datetime) and (column.dtype.time_zone or holds_utc(column.name, query)):
        return axes.clock(timezone), timezone
    # Dates and times of day are drawn as they are written.
    is_local = column.dtype != pl.Date and "local_time" in query.lower()
    return axes.clock("UTC"), "" if column.dtype == pl.Date else "the venue's time" if is_local else "as in the result"


def market_zone(workspace: Workspace, table: pa.Table, query: str) -> str:
    """The time zone of the symbols that a result or its query names, or else of all. UTC if they have several."""
    pool = stores.current(workspace)
    parts = [part for part in (sql.needed(pool, query).parts or pool.parts if pool else []) if part.kind not in _LISTS]
    named = set(re.findall(r"'([^']*)'", query))
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name.lower() in ("symbol", "name"):
            named |= set(export.as_text(column).unique().to_pylist())
    zones = {part.timezone for part in parts if part.symbol in named} or {part.timezone for part in parts}
    return zones.pop() if len(zones) == 1 else "UTC"


def _as_numbers(column: pl.Series) -> np.ndarray:
    if column.dtype.is_temporal():
        column = (column if column.dtype == pl.Time else column.dt.epoch("ns")).cast(pl.Int64) / 1e9
    return column.cast(pl.Float64).to_numpy()


def feature_columns(table: pa.Table) -> list[str]:
    sql_features.check_columns("A feature query", table.schema)
    return [name for name in table.column_names if name.lower() not in sql_features.KEY]


def check_column(workspace: Workspace, pool: Pool, study: Study, query: str, name: str) -> preview.ColumnCheck:
    with connect(workspace, query) as connection, sql.reporting(query):
        rows = sql.whole(sql.select(connection, query).project(", ".join([*sql_features.KEY, sql_name(name)])))
    return preview.check_column(workspace, pool, study, sql_features.typed(rows))
