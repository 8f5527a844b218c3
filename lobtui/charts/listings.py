"""Lists of things in a workspace: days, runs and query results."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any

from rich.table import Table
from rich.text import Text

from lobtui.charts.look import Look, number, plain
from lobtui.data.store import Part
from lobtui.text import counted

QUALITY = {
    "executions": "executions",
    "halts": "halts",
    "empty_levels": "rows with empty levels",
    "crossed": "crossed or locked books",
    "tied_times": "rows tied in time",
    "gaps": "gaps over 5 minutes",
    "duplicates": "repeated rows",
}
RUN_COLUMNS = ["run", "study", "status", "grade", "data", "dir. AUC", "net"]


def day_line(look: Look, part: Part, note: str = "") -> Text:
    source = f"{part.source}, {counted(part.levels, 'level')}, {counted(part.rows, 'row')}"
    labels = "".join(f" {label}" for label in ("SIMULATED" * part.simulated, note) if label)
    return Text.assemble(plain(f"{part.symbol} {part.date}", "bold"), plain(f"  {source}"), (labels, look.warn))


def quality_line(look: Look, part: Part) -> Text:
    return Text(
        "  " + ", ".join(f"{QUALITY[key]} {count:,}" for key, count in asdict(part.quality).items()), look.muted
    )


def quality(look: Look, part: Part) -> Table:
    rows = [(QUALITY[key], f"{count:,}", f"{count / part.rows:.1%}") for key, count in asdict(part.quality).items()]
    return look.table(["quality", "count", "of rows"], rows)


def run_cells(look: Look, row: dict[str, Any]) -> list[Text]:
    return [
        plain(row["run"]),
        plain(row["study"] + " (dev)" * row["dev"]),
        plain(row["status"], look.status(row["status"])),
        plain(row["grade"] or "-", look.grade(row["grade"]) if row["grade"] else ""),
        plain(row["data"] + " (simulated)" * row["simulated"]),
        plain(number(row["direction_auc"])),
        look.percent(row["net"]),
    ]


def runs(look: Look, rows: Iterable[dict[str, Any]]) -> Table:
    table = look.table(RUN_COLUMNS, [run_cells(look, row) for row in rows], left=5)
    for column in (table.columns[0], table.columns[2], *table.columns[5:]):
        column.no_wrap = True
    return table


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return "NULL" if value is None else plain(value).plain.replace("\n", "\\n").replace("\t", "\\t")


def result(look: Look, columns: Sequence[str], rows: Sequence[Sequence[object]], width: int) -> tuple[Table, int]:
    """As many whole columns as fit, and how many that leaves out."""
    cells = [[cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(columns, *cells, strict=True)]
    count = max(sum(sum(widths[: k + 1]) <= width + 2 for k in range(len(widths))), 1)
    table = look.table(columns[:count], [row[:count] for row in cells], left=0)
    for index, column in enumerate(table.columns):
        if any(isinstance(row[index], str) for row in rows):
            column.justify = "left"
    return table, len(columns) - count
