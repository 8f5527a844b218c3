"""The report of an import, for the command line and the Data screen."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Table
from rich.text import Text

from lobtui.charts import listings
from lobtui.charts.listings import MENDED, quality_counts
from lobtui.charts.style import ChartStyle, plain
from lobtui.data.facts import some
from lobtui.results.assumptions import Assumption
from lobtui.results.imports import FileGroup, ImportReport
from lobtui.text import counted

_COLUMNS_LISTED = 12
_NUMBER = re.compile(r"(-?[\d.,]+(e[-+]?\d+)?)?")  # the report holds the rows as text


@dataclass(frozen=True)
class _FirstRows:
    """As many whole columns as fit."""

    style: ChartStyle
    rows: list[dict[str, str]]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        columns = [f"{name} (UTC)" if name in ("ts", "known_ts") else name for name in self.rows[0]]
        table = listings.result(self.style, columns, [list(row.values()) for row in self.rows], options.max_width)[0]
        for name, column in zip(self.rows[0], table.columns, strict=False):
            if name not in ("symbol", "name") and all(_NUMBER.fullmatch(row[name]) for row in self.rows):
                column.justify = "right"
        yield table


def report(style: ChartStyle, found: ImportReport, with_rows: bool = False) -> Group:
    pieces: list[RenderableType] = []
    for group in found.groups:
        pieces += [_heading(style, group), _details(style, group)]
        if with_rows and group.first_rows:
            pieces.append(_FirstRows(style, group.first_rows))
    if found.replaced:
        pieces.append(plain(f"In place of what came from {some(found.replaced)}.", style.warn))
    return Group(*pieces)


def passed_over(found: ImportReport) -> str:
    """A sentence on the files that are not market data, if there are any."""
    if not found.passed_over:
        return ""
    verb = "is" if len(found.passed_over) == 1 else "are"
    return f"Passed over {some(found.passed_over)}, which {verb} not market data that lobtui knows."


def _heading(style: ChartStyle, group: FileGroup) -> Text:
    labels = (" SIMULATED" if group.simulated else "") + ("" if group.new else " (already imported)")
    name = plain(f"{group.symbols} {group.dates}".strip(), "bold")
    return Text.assemble(name, plain(f"  {group.holds}"), (labels, style.warn))


def _details(style: ChartStyle, group: FileGroup) -> Table:
    table = Table.grid(padding=(0, 1, 0, 2), pad_edge=True)
    table.add_column(style=style.muted, no_wrap=True)
    table.add_column(overflow="fold")
    for name, text, needs_a_look in _lines(group):
        if text:
            table.add_row(name, plain(text, style.warn if needs_a_look else ""))
    return table


def _lines(group: FileGroup) -> Iterator[tuple[str, str, bool]]:
    """Each line's name and text, and whether it should catch the eye."""
    known = [f"{fact.name} {fact.value} ({fact.source})" for fact in group.facts if fact.source != "guess"]
    guessed = [_with_option(fact) for fact in group.facts if fact.source == "guess"]
    left_out = ", ".join(group.left_out[:_COLUMNS_LISTED])
    if len(group.left_out) > _COLUMNS_LISTED:
        left_out += f" and {len(group.left_out) - _COLUMNS_LISTED:,} more"
    mended = [f"{text} {group.counts[key]:,}" for key, text in MENDED.items() if group.counts[key]]
    yield "read as", "; ".join([f"{group.layout}, {counted(group.files, 'file')}", *group.choices]), False
    yield "known", ", ".join(known), False
    yield "guessed", ", ".join(guessed + group.guesses), True
    yield "clock", group.doubt, True
    yield "units", "; ".join(group.units), False
    yield "left out", left_out, True
    yield "mended", ", ".join(mended), True
    yield "counted", quality_counts(group.kind, {k: v for k, v in group.counts.items() if k not in MENDED}), False
    yield "largest jumps", group.jumps, True
    hidden = f"{counted(group.hidden, 'day')}: kept, but a longer, deeper or newer copy is shown"
    yield "hidden", hidden if group.hidden else "", True


def _with_option(fact: Assumption) -> str:
    return f"{fact.name} {fact.value} (--{fact.name})"
