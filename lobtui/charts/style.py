"""Colours and glyphs, and how numbers and users' text are written."""

import math
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from rich import box
from rich.color import Color, blend_rgb
from rich.console import Console, ConsoleOptions, RenderResult
from rich.style import Style
from rich.table import Table
from rich.text import Text

from lobtui.charts.layout import FittedTable
from lobtui.text import percent, printable

Formats = Mapping[str, Callable[[Any], Text]]  # how a column's values are written, other than null
GLYPHS = ("braille", "block", "ascii")


def chosen_glyphs(default: str = "braille") -> str:
    return os.environ.get("LOBTUI_GLYPHS", default)


@dataclass(frozen=True)
class ChartStyle:
    """The glyphs and colours of charts. The defaults are mid tones, which read on a light or a dark terminal."""

    glyphs: str = field(default_factory=chosen_glyphs)
    colour: bool = True
    series: tuple[str, ...] = ("#3d8fe0", "#e08a2e", "#a070d8", "#2aa9a0", "#d0609a", "#8a9a30")
    good: str = "#2f9e55"
    bad: str = "#dd4b4b"
    warn: str = "#c98a12"
    muted: str = "#848b96"
    background: str = "#20242c"

    def signed(self, value: float | None, text: str) -> Text:
        return Text(text, "" if not value else self.good if value > 0 else self.bad)

    def percent(self, value: float | None) -> Text:
        return self.signed(value, "-" if value is None else percent(value))

    def bps(self, value: float) -> Text:
        return self.signed(value, f"{value:+.3f} bp")

    def grade(self, grade: str | None) -> str:
        colours = {"tradable": self.good, "skill": self.good, "unproven": self.warn, "not-tradable": self.warn}
        return (colours | {"inconclusive": self.series[0]}).get(grade or "", self.bad)

    def status(self, status: str) -> str:
        colours = {"finished": "", "running": self.series[0], "queued": self.muted, "stopped": self.warn}
        return colours.get(status, self.bad)

    def shade(self, colour: str, share: float) -> Style:
        """A background that deepens with `share`, under text that stays legible."""
        base, full = (Color.parse(name).get_truecolor() for name in (self.background, colour))
        mixed = blend_rgb(base, full, min(share, 1))
        light = 0.299 * mixed.red + 0.587 * mixed.green + 0.114 * mixed.blue > 140
        return Style(color="#101010" if light else "#f4f4f4", bgcolor=Color.from_triplet(mixed))

    def bar(self, share: float, width: int) -> str:
        cells = max(0.0, min(share, 1.0)) * width
        if self.glyphs == "ascii":
            return "#" * round(cells)
        return "█" * int(cells) + " ▏▎▍▌▋▊▉"[int(cells % 1 * 8)].strip()

    def bar_cell(self, share: float, width: int, colour: str) -> Text:
        """A bar for a table. A page draws it from its share, in place of its glyphs."""
        return Text(self.bar(share, width), Style(color=colour, meta={"bar": (0, max(0.0, min(float(share), 1.0)))}))

    def table(self, columns: Sequence[str], rows: Iterable[Sequence[object]], title: str = "", left: int = 1) -> Table:
        """Make a table whose first `left` columns hold names, and the others numbers."""
        table = FittedTable(
            box=box.SIMPLE_HEAD if self.glyphs != "ascii" else None,
            title=Text(printable(title), "bold") if title else None,
            title_justify="left",
            header_style=self.muted,
            border_style=self.muted,
            show_edge=False,
            pad_edge=False,
            padding=(0, 1 if self.glyphs == "ascii" else 0, 0, 1),
            min_width=len(title) or None,
        )
        for index, name in enumerate(columns):
            table.add_column(plain(name), justify="left" if index < left else "right", overflow="fold")
        for row in rows:
            table.add_row(*(cell if isinstance(cell, Text) else plain(cell) for cell in row))
        return table


PRINTED = ChartStyle(  # dark enough to read on white paper
    glyphs="block",
    series=("#1766b8", "#d9730d", "#7442b8", "#14877d", "#b8407a", "#6b7a12"),
    good="#187a3c",
    bad="#c42b2b",
    warn="#946200",
    muted="#5f6773",
    background="#ffffff",
)


def plain(value: object, style: str = "") -> Text:
    """Text that is never taken for markup or escape codes."""
    return Text(printable(value), style)


def packed(pieces: Iterable[Text], width: int) -> list[Text]:
    """Lines that break only between the pieces."""
    lines: list[Text] = []
    for piece in pieces:
        if lines and lines[-1].cell_len + 2 + piece.cell_len <= width:
            lines[-1].append("  ").append(piece)
        else:
            lines.append(Text.assemble(piece, no_wrap=True, overflow="ellipsis"))
    return lines


@dataclass(frozen=True)
class Readout:
    """One line of values. Those that do not fit are left out whole, since a number that is cut short is another."""

    pieces: Sequence[Text]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield from packed(self.pieces, options.max_width)[:1]


def number(value: float | None, form: str = ".3f") -> str:
    return "-" if value is None else format(value, form)


def compact(value: float) -> str:
    for limit, suffix in ((1e9, "G"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= limit:
            return significant(value / (1e3 if suffix == "k" else limit)) + suffix
    return f"{value:,.0f}" if abs(value) >= 1000 else significant(value, 4)


def significant(value: float | None, digits: int = 3, sign: str = "") -> str:
    """So many digits, written out in full. Only what is far smaller than any price or size has an exponent."""
    if value is None or not 1e-9 <= abs(value) < 1e15:
        return number(value, f"{sign if value else ''}.{digits}g")
    decimals = max(digits - 1 - math.floor(math.log10(abs(value))), 0)
    text = f"{value:{sign},.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def p_value(p: float | None) -> str:
    return "<0.0001" if p is not None and p < 1e-4 else significant(p, 2)


def duration(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    minutes, rest = divmod(round(seconds), 60)
    return (
        f"{minutes // 60}h{minutes % 60:02}m" if minutes >= 60 else f"{minutes}m{rest:02}s" if minutes else f"{rest}s"
    )
