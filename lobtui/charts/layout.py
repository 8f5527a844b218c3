"""Arranging tables and plots on a page."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.table import Column, Table
from rich.text import Text

_LONGEST_NUMBER = 26  # as of an interval. A longer cell is prose, and may wrap
_LEAST_PROSE = 14


@dataclass(frozen=True)
class Flow:
    """Lays items side by side where there is room, and one under another where there is not."""

    items: Sequence[RenderableType]
    width: int = 38

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        across = max(min((options.max_width + 2) // (self.width + 2), len(self.items)), 1)
        grid = Table.grid(padding=(1, 2, 0, 0), expand=True)
        for _ in range(across):
            grid.add_column(ratio=1)
        for start in range(0, len(self.items), across):
            grid.add_row(*self.items[start : start + across])
        yield grid


@dataclass(frozen=True)
class Bullets:
    sentences: Sequence[Text]
    colour: str  # of the marks

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        grid = Table.grid(padding=(0, 1))
        for sentence in self.sentences:
            grid.add_row(Text("-", self.colour), sentence)
        yield grid


@dataclass(frozen=True)
class Section:
    title: str
    items: Sequence[RenderableType | None]  # with none, it is left out


@dataclass(frozen=True)
class Report:
    title: str
    question: str
    facts: dict[str, str]
    simulated: bool
    lead: Sequence[RenderableType | None] = ()  # the first page
    sections: Sequence[Section] = ()  # which a page folds away


def spaced(items: Sequence[RenderableType | None]) -> Group:
    return Group(*[piece for item in items if item is not None for piece in (Text(), item)][1:])


class FittedTable(Table):
    """Never breaks a number. Headings and names wrap first, and then the last columns go on in a table below."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        gap, room = 2, options.max_width
        if sum(_widest(column.header, *column.cells) + gap for column in self.columns) - gap <= room:
            yield from super().__rich_console__(console, options)
            return
        first, *others = self.columns
        parts, used = [[first]], _least_width(first)
        for column in others:
            used += gap + _least_width(column)
            if used > room and len(parts[-1]) > 1:
                parts.append([first])
                used = _least_width(first) + gap + _least_width(column)
            parts[-1].append(column)
        for place, columns in enumerate(parts):
            part = copy.copy(self)
            part.title, part.min_width = None if place else self.title, min(self.min_width or 0, room) or None
            part.columns = [
                replace(column, _index=index, width=_least_width(column) if _holds_numbers(column) else None)
                for index, column in enumerate(columns)
            ]
            if place:
                yield Text()
            yield from Table.__rich_console__(part, console, options)


def _widest(*cells: object) -> int:
    return max((cell_len(str(cell)) for cell in cells), default=0)


def _holds_numbers(column: Column) -> bool:
    return column.justify == "right" and _widest(*column.cells) <= _LONGEST_NUMBER


def _least_width(column: Column) -> int:
    cells = _widest(*column.cells)
    return max(cells if _holds_numbers(column) else min(cells, _LEAST_PROSE), _widest(*str(column.header).split()), 1)
