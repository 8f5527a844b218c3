"""How every table behaves: a cursor, s to sort, / to filter, Esc to clear and Enter to open a row.

Only the rows in view are turned into text, and only the lines that change are repainted.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import compress
from typing import TYPE_CHECKING

from rich.segment import Segment
from rich.style import Style
from rich.text import Text
from textual import events
from textual.binding import Binding
from textual.geometry import Region, Size
from textual.message import Message
from textual.scroll_view import ScrollView
from textual.strip import Strip
from textual.worker import get_current_worker

from lobtui.charts.style import plain
from lobtui.text import printable
from lobtui.tui.widgets.column_layout import GAP, Layout, fitted, padded
from lobtui.tui.widgets.filter_line import FilterLine

if TYPE_CHECKING:
    import numpy as np

    from lobtui.tui.widgets.row_order import Column

AT_ONCE_ROWS = 20_000  # a longer table is arranged in a thread, and filtered on Enter and not at each letter
_MARK_WIDTH = 2  # at the right of the headings, for the signs that columns are out of view


class DataTable(ScrollView, can_focus=True):
    """A subclass gives `cells` and `columns`, and calls `replace_rows` when they change."""

    BINDINGS = [
        Binding("slash", "filter", "Filter", tooltip="by words, or by comparisons such as bp<-5"),
        Binding("s", "sort(False)", "Sort", tooltip="by the column under the cursor; again reverses it"),
        Binding("S", "sort(True)", "Sort, largest first", show=False),
        Binding("escape", "clear", "Clear the filter, and then the order", show=False),
        Binding("enter", "select", show=False),
        Binding("down,j", "cursor_down", show=False),
        Binding("up,k", "cursor_up", show=False),
        Binding("right,l", "column(1)", show=False),
        Binding("left,h", "column(-1)", show=False),
        Binding("pagedown", "leap(1)", show=False),
        Binding("pageup", "leap(-1)", show=False),
        Binding("home,ctrl+home", "end(False)", show=False),
        Binding("end,ctrl+end", "end(True)", show=False),
    ]
    COMPONENT_CLASSES = {"table--heading", "table--row", "table--cell", "table--note"}
    DEFAULT_CSS = """
    DataTable { overflow: hidden auto; }
    DataTable > .table--heading { text-style: bold; background: $panel; }
    DataTable > .table--row { background: $foreground 8%; }
    DataTable:focus > .table--row { background: $primary 25%; }
    DataTable:focus > .table--cell { color: $block-cursor-foreground; background: $primary; text-style: bold; }
    DataTable:ansi:focus > .table--cell, DataTable:nocolor:focus > .table--cell { text-style: bold reverse; }
    DataTable > .table--note { color: $text-accent; }
    """

    @dataclass
    class RowSelected(Message):
        """Enter was pressed on a row, or the row under the cursor was clicked."""

        table: "DataTable"

    @dataclass
    class RowHighlighted(Message):
        """The cursor is on another row."""

        table: "DataTable"

    def __init__(self, *, id: str | None = None, show_header: bool = True) -> None:
        super().__init__(id=id)
        self.show_header = show_header
        self.headings: list[str] = []
        self.order: range | np.ndarray = range(0)  # the index of each row that passes the filter, from the top
        self.cursor_row = self.cursor_column = 0
        self._filter = FilterLine()
        self.sort: tuple[int, bool] | None = None  # a column, and whether it descends
        self._count = self._first_column = 0
        self._busy = False
        self._numeric: list[bool] = []
        self._widths: list[int] = []
        self._columns_shown: Layout = ()
        self._drawn_rows: dict[int, list[list[Segment]]] = {}
        self._lines: list[Strip] = []

    def cells(self, index: int) -> Sequence[Text]:
        raise NotImplementedError

    def columns(self) -> "list[Column]":
        """What is sorted and searched. Columns beyond the headings are searched, but not shown."""
        raise NotImplementedError

    @property
    def filter(self) -> str:
        return self._filter.text.strip()

    @property
    def row_count(self) -> int:
        return len(self.order)

    @property
    def index(self) -> int | None:
        """The row under the cursor, counted as the rows were given."""
        return int(self.order[self.cursor_row]) if self.row_count else None

    def replace_rows(self, headings: list[str], numeric: list[bool], count: int, follow: int | None) -> None:
        """Show other rows under the same filter, sorted by the same heading. The cursor goes to the row `follow`."""
        if headings != self.headings:
            by = self.headings[self.sort[0]] if self.sort else None
            self.sort = (headings.index(by), self.sort[1]) if self.sort and by in headings else None
            self._widths, self._first_column = [0] * len(headings), 0
            self.cursor_column = min(self.cursor_column, max(len(headings) - 1, 0))
        self.headings, self._numeric, self._count, self.order = headings, numeric, count, range(0)
        self._drawn_rows.clear()
        self._arrange(follow)

    def reset(self) -> None:
        """Forget the rows, the filter and the order, before rows that have nothing to do with these."""
        self._filter, self.sort = FilterLine(), None
        self.replace_rows([], [], 0, None)

    # Sorting and filtering.

    def sort_by(self, column: int, descending: bool = False) -> None:
        self.sort, self.cursor_column, self.cursor_row = (column, descending), column, 0
        self._arrange()

    def filter_by(self, wanted: str) -> None:
        self._filter.text, self.cursor_row = wanted, 0
        self._arrange()

    def _arrange(self, follow: int | None = None) -> None:
        self.workers.cancel_group(self, "arrange")
        if not self._count or not (self.filter or self.sort):
            self._arranged(range(self._count), follow)
            return
        from lobtui.tui.widgets.row_order import arranged  # Arrow is not needed for the first paint

        columns, wanted, sort = self.columns(), self.filter, self.sort

        def work() -> Callable[[], None]:
            """Arrange the rows, and give what shows the outcome."""
            try:
                return partial(self._arranged, arranged(columns, wanted, sort), follow)
            except Exception as error:
                return partial(self._refused, error)

        def job() -> None:
            show, worker = work(), get_current_worker()
            self.app.call_from_thread(lambda: None if worker.is_cancelled else show())

        if self._count <= AT_ONCE_ROWS:
            work()()
        else:
            self._busy = True
            self._repaint()
            self.run_worker(job, group="arrange", thread=True)

    def _arranged(self, order: "range | np.ndarray", follow: int | None) -> None:
        self.order, self._busy = order, False
        row = self.cursor_row
        if follow is not None and follow in order:
            row = follow if isinstance(order, range) else int((order == follow).argmax())
        # While the cursor stays on its line, new rows do not undo a scroll by the mouse.
        self.move_cursor(row, scroll=follow is None or row != self.cursor_row)

    def _refused(self, error: Exception) -> None:
        self.notify(printable(f"These rows cannot be sorted or searched: {error}"), severity="error", markup=False)
        self._filter, self.sort = FilterLine(), None
        self._arrange()

    def applies(self, action: str) -> bool:
        if action == "select":  # a screen that binds Enter itself says in the footer what it opens
            declared = (binding for owner in self.ancestors for binding in owner.BINDINGS)
            return not any(isinstance(binding, Binding) and "enter" in binding.key.split(",") for binding in declared)
        if action == "clear":
            return self._filter.is_shown or self.sort is not None
        return self.show_header or action not in ("sort", "column")

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.applies(action)

    def action_sort(self, descending: bool) -> None:
        if self.headings:
            self.sort_by(self.cursor_column, descending or self.sort == (self.cursor_column, False))

    def action_filter(self) -> None:
        self._filter.typing = True
        self._repaint()
        self.refresh_bindings()  # keys that are letters are now text

    def action_clear(self) -> None:
        if self._filter.is_shown:
            self._filter = FilterLine()
        else:
            self.sort = None
        self._arrange(self.index)
        self.refresh_bindings()

    def check_consume_key(self, key: str, character: str | None) -> bool:
        return self._filter.typing and character is not None and character.isprintable()

    def on_key(self, event: events.Key) -> None:
        if self._filter.typing and self._filter.take(event):
            event.stop().prevent_default()
            self._typed()
        elif event.key == "slash":  # its binding would act only after keys that came with it, as over a slow link
            event.stop().prevent_default()
            self.action_filter()

    def on_paste(self, event: events.Paste) -> None:
        if self._filter.typing:
            self._filter.text += " ".join(event.text.split())
            self._typed()

    def _typed(self) -> None:
        """Filter a short table at each letter, and a long one at the end."""
        if self._filter.typing == (self._count <= AT_ONCE_ROWS):
            self.filter_by(self._filter.text)
        self._repaint()
        if not self._filter.typing:
            self.refresh_bindings()

    # The cursor.

    def move_cursor(self, row: int, scroll: bool = True) -> None:
        self.cursor_row = max(min(row, self.row_count - 1), 0)
        self._repaint(to_cursor=scroll)
        self.post_message(self.RowHighlighted(self))

    def action_cursor_down(self) -> None:
        self.move_cursor(self.cursor_row + 1)

    def action_cursor_up(self) -> None:
        self.move_cursor(self.cursor_row - 1)

    def action_leap(self, pages: int) -> None:
        self.move_cursor(self.cursor_row + pages * self._page)

    def action_end(self, last: bool) -> None:
        self.move_cursor(self.row_count if last else 0)

    def action_column(self, step: int) -> None:
        self.cursor_column = max(min(self.cursor_column + step, len(self.headings) - 1), 0)
        self._repaint()

    def action_select(self) -> None:
        if self.row_count:
            self.post_message(self.RowSelected(self))

    def on_click(self, event: events.Click) -> None:
        if (at := event.get_content_offset(self)) is None or not self._columns_shown:
            return
        left = 0
        for column, width in self._columns_shown:
            if left <= at.x:
                self.cursor_column = column
            left += width + GAP
        row = self.scroll_offset.y + at.y - self.show_header
        if self.show_header and at.y == 0:
            self.action_sort(False)
        elif row < self.row_count and at.y - self.show_header < self._page:
            is_again = row == self.cursor_row
            self.move_cursor(row)
            if is_again:
                self.action_select()

    # Drawing.

    @property
    def _has_note(self) -> bool:
        return self._filter.is_shown or self._busy

    @property
    def _page(self) -> int:
        return max(self.size.height - self.show_header - self._has_note, 1)

    def on_resize(self) -> None:
        self._repaint(to_cursor=True)

    def watch_show_vertical_scrollbar(self) -> None:
        """The bar takes a column without a resize, and would cover the sign that there are more."""
        self._lines = []

    def watch_has_focus(self, has_focus: bool) -> None:
        super().watch_has_focus(has_focus)
        if self._filter.typing and not has_focus:
            self._filter.typing = False
            self._typed()

    def notify_style_update(self) -> None:
        super().notify_style_update()
        self._lines = []

    def watch_scroll_y(self, old_value: float, new_value: float) -> None:
        super().watch_scroll_y(old_value, new_value)
        self._lines = []

    def render_line(self, y: int) -> Strip:
        self._lines = self._lines or self._drawn_lines()
        return self._lines[y] if y < len(self._lines) else Strip.blank(self.size.width, self.rich_style)

    def _repaint(self, to_cursor: bool = False) -> None:
        self.virtual_size = Size(0, self.row_count + self.show_header + self._has_note)
        if not self.is_attached or not self.size.height:
            self._lines = []
            return
        if to_cursor:
            top = min(max(self.scroll_offset.y, self.cursor_row - self._page + 1), self.cursor_row)
            self.scroll_y = self.scroll_target_y = min(top, max(self.row_count - self._page, 0))
        before, self._lines = self._lines, self._drawn_lines()
        for y, line in enumerate(self._lines):
            if y >= len(before) or line != before[y]:
                self.refresh(Region(0, y, self.size.width, 1))

    def _drawn_lines(self) -> list[Strip]:
        top, width = self.scroll_offset.y, self.scrollable_content_region.width
        in_view = [int(index) for index in self.order[top : top + self._page]]
        self._lay_out(in_view, width)
        self._drawn_rows = {index: self._drawn_rows.get(index) or self._drawn(self.cells(index)) for index in in_view}
        lines = [self._heading_line(width)] if self.show_header else []
        for row, cells in enumerate(self._drawn_rows.values(), top):
            lines.append(self._line(cells, width, "table--row" if row == self.cursor_row else None))
        lines += [Strip.blank(width, self.rich_style)] * (self._page - len(in_view))
        return [*lines, self._note_line(width)] if self._has_note else lines

    def _lay_out(self, in_view: list[int], width: int) -> None:
        """Widen the columns for rows that come into view, and choose those that fit, the cursor's among them."""
        rows = [self._headings_marked()] if self.show_header else []
        for cells in rows + [self.cells(index) for index in in_view if index not in self._drawn_rows]:
            self._widths = [max(known, cell.cell_len) for known, cell in zip(self._widths, cells, strict=True)]
        layout: Layout = ()
        for first in range(min(self._first_column, self.cursor_column), self.cursor_column + 1):
            layout = fitted(self._widths, self._numeric, first, width) if self._widths else ()
            if len(layout) < len(self._widths):
                layout = fitted(self._widths, self._numeric, first, width - _MARK_WIDTH)
            self._first_column = first
            if self.cursor_column in dict(layout):
                break
        if not self.show_header and len(layout) < len(self._widths):  # a form, whose values must show
            layout = (*layout, (len(layout), max(width - sum(used + GAP for _, used in layout), 1)))
        if layout != self._columns_shown:
            self._columns_shown, self._drawn_rows = layout, {}

    def _headings_marked(self) -> list[Text]:
        headings = [plain(heading) for heading in self.headings]
        if self.sort:
            is_ascii = getattr(getattr(self.app, "style", None), "glyphs", "") == "ascii"
            headings[self.sort[0]].append(("^v" if is_ascii else "↑↓")[self.sort[1]])
        return headings

    def _drawn(self, cells: Sequence[Text]) -> list[list[Segment]]:
        texts = (padded(cells[column], width, self._numeric[column]) for column, width in self._columns_shown)
        return [self._segments(text) for text in texts]

    def _segments(self, text: Text) -> list[Segment]:
        return list(Text.assemble(text).render(self.app.console))

    def _line(self, cells: list[list[Segment]], width: int, component: str | None) -> Strip:
        segments: list[Segment] = []
        for (column, _), cell in zip(self._columns_shown, cells, strict=True):
            if component and column == self.cursor_column and self.has_focus:
                mark = (
                    self.get_component_rich_style("table--cell") if component == "table--row" else Style(underline=True)
                )
                cell = list(Segment.apply_style(cell, post_style=mark))
            segments += [*cell, Segment(" " * GAP)]
        style = self.get_component_rich_style(component) if component else self.rich_style
        return Strip(segments).adjust_cell_length(width).apply_style(style).simplify()

    def _heading_line(self, width: int) -> Strip:
        line = self._line(self._drawn(self._headings_marked()), width, "table--heading")
        shown = dict(self._columns_shown)
        if len(shown) == len(self.headings):
            return line
        marks = "<" * any(k not in shown for k in range(self._first_column)) + ">" * (
            len(self.headings) - 1 not in shown
        )
        sign = Segment(marks.rjust(_MARK_WIDTH), self.get_component_rich_style("table--heading"))
        return line.crop(0, width - _MARK_WIDTH) + Strip([sign])

    def _note_line(self, width: int) -> Strip:
        is_known = not self._busy and not (self._filter.typing and self._count > AT_ONCE_ROWS)
        example = next(compress(self.headings, self._numeric), "size")
        note = self._filter.drawn(self.row_count if is_known else None, self._count, example)
        line = Strip(self._segments(note)).adjust_cell_length(width)
        return line.apply_style(self.get_component_rich_style("table--note"))
