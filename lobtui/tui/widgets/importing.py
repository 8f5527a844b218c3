"""The two steps of an import: choosing the files, and checking how they are read before they are stored."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

from rich.console import Group
from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal
from textual.widgets import DirectoryTree, Input, Static
from textual.widgets.directory_tree import DirEntry
from textual.widgets.tree import TreeNode
from textual.worker import get_current_worker

from lobtui.charts import imports
from lobtui.charts.style import ChartStyle, plain
from lobtui.data.options import ImportOptions, typed_options
from lobtui.errors import explain
from lobtui.results.imports import ImportReport
from lobtui.text import printable
from lobtui.tui.widgets.dialogs import Dialog, Line, PathLine
from lobtui.tui.widgets.picture import Picture

# Each field is named as the command's option is, since the report and the messages speak of those.
_ROWS = (
    {"symbol": "NAME", "venue": "NAME", "timezone": "Area/City", "date": "YYYY-MM-DD"},
    {"stamp": "open|close", "prices": "adjusted|raw", "as": "bars|series", "first": "day|month"},
    {"interval": "5m, 1d ...", "levels": "COUNT", "encoding": "NAME", "instrument": "KIND"},
    {"column": "OURS=THEIRS, ...", "by-venue": "yes|no", "replace": "yes|no"},
    {"select": "SELECT ... FROM file"},
)
Read = Callable[[ImportOptions, Callable[[str], None]], ImportReport]  # a dry run, which tells its progress


class _Files(DirectoryTree):
    ICON_NODE, ICON_NODE_EXPANDED, ICON_FILE = "+ ", "- ", "  "

    def filter_paths(self, paths: Iterable[Path]) -> Iterable[Path]:
        return [path for path in paths if not path.name.startswith(".")]

    def render_label(self, node: TreeNode[DirEntry], base_style: Style, style: Style) -> Text:
        label = super().render_label(node, base_style, style)
        return label if printable(label.plain) == label.plain else Text(printable(label.plain), style)


class PickData(Dialog[Path]):
    BINDINGS = [
        Binding("backspace", "up", show=False),
        Binding("i", "accept", show=False),
        Binding("down", "app.focus_next", show=False),
    ]
    DEFAULT_CLASSES = "large"
    hint = "Tab completes. Down browses: Enter opens, i reads, Backspace goes up"

    def body(self) -> ComposeResult:
        yield PathLine(Path.cwd(), placeholder="a file, folder or archive", id="path")
        yield _Files(Path.cwd())

    def on_tree_node_highlighted(self, event: DirectoryTree.NodeHighlighted[DirEntry]) -> None:
        if event.node.data and self.query_one(_Files).has_focus:
            self.query_one("#path", Line).value = printable(event.node.data.path)

    def on_directory_tree_file_selected(self, event: DirectoryTree.FileSelected) -> None:
        self.dismiss(event.path)

    def on_input_submitted(self) -> None:
        self.action_accept()

    def action_up(self) -> None:
        files = self.query_one(_Files)
        files.path = Path(files.path).parent

    def action_accept(self) -> None:
        if typed := self.query_one("#path", Line).value.strip().strip("'\""):
            self.dismiss(Path(typed).expanduser())


class ReviewImport(Dialog[ImportOptions]):
    """Shows the report and the first rows, and reads again as the options change. Gives the options to store with."""

    BINDINGS = [
        Binding("ctrl+s", "store", show=False),
        Binding("down,pagedown", "scroll(1)", show=False),
        Binding("up,pageup", "scroll(-1)", show=False),
    ]
    DEFAULT_CLASSES = "large"
    DEFAULT_CSS = "ReviewImport .buttons Static { width: auto; }"
    AUTO_FOCUS = "#symbol"
    hint = "Enter stores, or reads again after a change. Ctrl+S does not wait"

    def __init__(self, path: Path, style: ChartStyle, read: Read) -> None:
        super().__init__(f"Import {path.name}")
        self._style, self._read = style, read
        self._shown: ImportOptions | None = None  # those with which the report on the screen was read

    def body(self) -> ComposeResult:
        yield Picture(can_focus=False)
        for row in _ROWS:
            with Horizontal(classes="buttons"):
                for name, example in row.items():
                    yield Static(name)
                    yield Line(placeholder=example, id=name)

    def on_mount(self) -> None:
        self._start(ImportOptions())

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        if options := self._options():
            if self.was_shown(options):
                self.dismiss(options)
            else:
                self._start(options)

    def was_shown(self, options: ImportOptions | None) -> bool:
        return options == self._shown

    def action_store(self) -> None:
        if options := self._options():
            self.dismiss(options)

    def action_scroll(self, pages: int) -> None:
        picture = self.query_one(Picture)
        picture.scroll_relative(y=pages * (picture.size.height // 2), animate=False)

    def _options(self) -> ImportOptions | None:
        try:
            return typed_options(self.filled_in())
        except Exception as error:
            self._refused(error)
            return None

    def _start(self, options: ImportOptions) -> None:
        def job() -> None:
            try:
                found = self._read(options, lambda text: self._from_worker(self._say, text))
            except Exception as error:
                self._from_worker(self._refused, error)
            else:
                self._from_worker(self._show, options, found)

        self._say("Reading")
        self.run_worker(job, thread=True, exclusive=True, exit_on_error=False)

    def _from_worker(self, show: Callable[..., None], *values: Any) -> None:
        if not get_current_worker().is_cancelled:
            self.app.call_from_thread(show, *values)

    def _say(self, text: str, colour: str = "") -> None:
        self._shown = None
        self.query_one(Picture).show(plain(text, colour))

    def _refused(self, error: Exception) -> None:
        self._say(explain(error)[0], self._style.warn)

    def _show(self, options: ImportOptions, found: ImportReport) -> None:
        self._shown = options
        report = imports.report(self._style, found, with_rows=True)
        self.query_one(Picture).show(Group(report, plain(imports.passed_over(found), self._style.warn)))
