"""What the screens draw, as HTML. All text passes through `escaped`."""

import html
from functools import singledispatch
from typing import Any

from rich.console import Console, Group
from rich.style import Style
from rich.table import Table
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from lobtui.charts.figures import Figures
from lobtui.charts.layout import Bullets, Flow
from lobtui.charts.page import svg
from lobtui.charts.plot import Plot
from lobtui.charts.style import PRINTED
from lobtui.charts.waterfall import Waterfall
from lobtui.text import printable

_CONSOLE = Console(width=130)
_INK = (0x1F, 0x24, 0x2C)
_THEME = TerminalTheme((255, 255, 255), _INK, [_INK] * 8)
_UNBROKEN_ROWS = 25  # a printed table of up to so many stays on one page
_GAP, _CHART_HEIGHT = 24, 220  # in pixels, as are widths


def escaped(value: object) -> str:
    return html.escape(printable(value))


@singledispatch
def markup(item: Any, width: int) -> str:
    """Write a renderable for a space so many pixels wide. One that is made of others is written as they are."""
    return "".join(markup(part, width) for part in item.__rich_console__(_CONSOLE, _CONSOLE.options))


@markup.register
def _group(item: Group, width: int) -> str:
    return f"<div>{''.join(markup(part, width) for part in item.renderables)}</div>"


@markup.register
def _flow(item: Flow, width: int) -> str:
    """Charts go two abreast. Tables do where they fit, which only the browser knows."""
    half = (width - _GAP) // 2
    cells = [
        f'<div class="half">{markup(part, half)}</div>'
        if isinstance(part, Plot | Waterfall) and len(item.items) > 1
        else f"<div>{markup(part, width)}</div>"
        for part in item.items
    ]
    return f'<div class="flow">{"".join(cells)}</div>'


@markup.register
def _paragraph(item: Text, width: int) -> str:
    if str(item.style).startswith("bold") and not item.spans:
        return f"<h3>{_inline(item)}</h3>"
    return f"<p>{_inline(item)}</p>" if item else ""


@markup.register
def _bullets(item: Bullets, width: int) -> str:
    return f"<ul>{''.join(f'<li>{_inline(sentence)}</li>' for sentence in item.sentences)}</ul>"


@markup.register
def _figures(item: Figures, width: int) -> str:
    cards = (f"<div><dt>{escaped(name)}</dt><dd>{_inline(value)}</dd></div>" for name, value in item.figures)
    return f'<dl class="figures">{"".join(cards)}</dl>'


@markup.register
def _table(item: Table, width: int) -> str:
    sides = ["" if column.justify == "right" else ' class="name"' for column in item.columns]
    lines = [f"<caption>{escaped(item.title)}</caption>"] if item.title else []
    if item.show_header:
        headings = (
            f"<th{side}>{escaped(column.header)}</th>" for side, column in zip(sides, item.columns, strict=True)
        )
        lines.append(f"<thead><tr>{''.join(headings)}</tr></thead>")
    for row, cells in zip(item.rows, zip(*(column.cells for column in item.columns), strict=True), strict=True):
        written = "".join(f"<td{side}>{_cell(cell)}</td>" for side, cell in zip(sides, cells, strict=True))
        lines.append(f"<tr{_styled(row.style)}>{written}</tr>")
    kind = "table" if len(item.rows) > _UNBROKEN_ROWS else "table short"
    return f'<div class="{kind}"><table>{"".join(lines)}</table></div>'


@markup.register
def _plot(item: Plot, width: int) -> str:
    points = item.points(width // 2)
    if not any(len(x) for x, _ in points):
        return _chart(item.title, "", "Nothing to plot.")
    keys = [
        f'<span class="key"><i style="background: {item.colour(index)}"></i>{escaped(name)}</span>'
        for index, name in enumerate(item.names(points))
        if name
    ]
    return _chart(item.title, svg.plot(item, points, width, _CHART_HEIGHT), keys=" ".join(keys))


@markup.register
def _waterfall(item: Waterfall, width: int) -> str:
    return _chart(item.title, svg.waterfall(item, width, _CHART_HEIGHT), item.note)


def _chart(title: str, picture: str, note: str = "", keys: str = "") -> str:
    below = f'<p class="muted">{escaped(note)}</p>' if note else ""
    return f"<figure><figcaption><b>{escaped(title)}</b> {keys}</figcaption>{picture}{below}</figure>"


def _cell(cell: object) -> str:
    text = cell if isinstance(cell, Text) else Text(str(cell))
    style = _CONSOLE.get_style(text.style or Style.null())
    if "bar" in style.meta:
        start, end = style.meta["bar"]
        place = f"margin-left: {start:.1%}; width: {end - start:.1%}"
        return f'<div class="bar"{_styled(style)}><i style="{place}"></i></div>'
    return _inline(text)


def _inline(text: Text) -> str:
    pieces = Text.assemble(text).render(_CONSOLE)  # assembled, so that its own style is one of its spans
    return "".join(
        f"<span{styled}>{escaped(piece.text)}</span>" if (styled := _styled(piece.style)) else escaped(piece.text)
        for piece in pieces
    )


def _styled(style: Style | str | None) -> str:
    own = _CONSOLE.get_style(style or Style.null())
    rules = (Style(bgcolor=PRINTED.background) + own if own.reverse else own).get_html_style(_THEME).split("; ")
    kept = "; ".join(rule for rule in rules if not rule.startswith("text-decoration-color"))
    return f' style="{kept}"' if kept else ""
