"""Small modal screens. Each closes with Esc, and then gives None."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from os.path import commonprefix
from pathlib import Path
from textwrap import shorten
from typing import Generic, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.message import Message
from textual.screen import ModalScreen
from textual.widgets import Button, Input, OptionList, Static
from textual.widgets.option_list import Option

from lobtui.charts.style import plain
from lobtui.errors import explain
from lobtui.text import printable
from lobtui.tui.paths import completions
from lobtui.tui.widgets.picture import Picture

Answer = TypeVar("Answer")


class Line(Input):
    """A one-line field whose cursor does not blink, so that an idle screen sends nothing."""

    def __init__(self, value: str = "", placeholder: str = "", id: str | None = None) -> None:
        super().__init__(printable(value), placeholder, id=id, compact=True)
        self.cursor_blink = False


class PathLine(Line):
    """A field for a path. Tab completes it as far as its matches agree, and then goes through them."""

    BINDINGS = [Binding("tab", "complete", "Complete", show=False)]

    @dataclass
    class Matched(Message):
        names: list[str]

    def __init__(self, root: Path, value: str = "", placeholder: str = "", id: str | None = None) -> None:
        super().__init__(value, placeholder, id)
        self._root, self._matches = root, list[str]()

    def action_complete(self) -> None:
        if len(self._matches) > 1 and self.value in self._matches:
            self.value = self._matches[(self._matches.index(self.value) + 1) % len(self._matches)]
        else:
            self._matches = completions(self.value, self._root)
            shared = commonprefix(self._matches)  # noqa: RUF071 (letter by letter, as a shell does)
            if self._matches:
                self.value = shared if len(shared) > len(self.value) else self._matches[0]
            self.post_message(self.Matched([Path(match).name + "/" * match.endswith("/") for match in self._matches]))
        self.action_end()


class Dialog(ModalScreen[Answer], Generic[Answer]):
    BINDINGS = [Binding("escape", "dismiss", "Close")]
    hint = "Esc closes"

    def __init__(self, heading: str) -> None:
        super().__init__()
        self._heading = heading

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(plain(self._heading, "bold"))
            yield from self.body()
            yield Static(self.hint, classes="hint", id="hint")

    def body(self) -> ComposeResult:
        raise NotImplementedError

    def on_path_line_matched(self, event: PathLine.Matched) -> None:
        listed = shorten(f"{len(event.names)} matches: {'  '.join(event.names)}", 140, placeholder=" ...")
        self.query_one("#hint", Static).update(
            plain({0: "Nothing matches", 1: self.hint}.get(len(event.names), listed))
        )

    def filled_in(self) -> dict[str, str]:
        fields = self.query(".buttons Line").results(Line)
        return {str(field.id): field.value.strip() for field in fields if field.value.strip()}


class Ask(Dialog[None]):
    """Hands the text to `accept`. If that raises, the dialog stays open with the message, and nothing typed is lost."""

    hint = "Enter accepts, Esc cancels"

    def __init__(
        self,
        heading: str,
        accept: Callable[[str], object],
        value: str = "",
        help: str = "",
        paths_from: Path | None = None,
    ) -> None:
        """`paths_from` makes the field a path, and is the folder that a relative one starts in."""
        super().__init__(heading)
        self._accept, self._help = accept, help
        self._line = PathLine(paths_from, value) if paths_from else Line(value)
        if paths_from:
            self.hint = f"Tab completes, {self.hint}"

    def body(self) -> ComposeResult:
        yield Static(plain(self._help), classes="hint")
        yield self._line
        yield Static(classes="problem")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        try:
            self.dismiss_with(self._accept(event.value.strip()))
        except Exception as error:
            self.query_one(".problem", Static).update(plain(explain(error)[0]))

    def dismiss_with(self, follow_up: object) -> None:
        """Close, and open the dialog that `accept` returned, if it did."""
        self.dismiss()
        if isinstance(follow_up, Dialog):
            self.app.push_screen(follow_up)


class Form(Dialog[None]):
    """`Ask` with several fields, each with its hint. `accept` gets those that were filled in."""

    DEFAULT_CSS = "Form .buttons Static { width: 9; }"
    hint = "Tab moves, Enter accepts, Esc cancels"

    def __init__(self, heading: str, fields: dict[str, str], accept: Callable[[dict[str, str]], object]) -> None:
        super().__init__(heading)
        self._fields, self._accept = fields, accept

    def body(self) -> ComposeResult:
        for name, hint in self._fields.items():
            yield Horizontal(Static(name), Line(placeholder=hint, id=name), classes="buttons")
        yield Static(classes="problem")

    def on_input_submitted(self, event: Input.Submitted) -> None:
        event.stop()
        try:
            self._accept(self.filled_in())
        except Exception as error:
            self.query_one(".problem", Static).update(plain(explain(error)[0]))
        else:
            self.dismiss()


class Confirm(Dialog[None]):
    BINDINGS = [Binding("y", "accept", "Yes"), Binding("n", "dismiss", "No")]
    AUTO_FOCUS = "#no"
    hint = "y or n"

    def __init__(self, heading: str, accept: Callable[[], object]) -> None:
        super().__init__(heading)
        self._accept = accept

    def body(self) -> ComposeResult:
        with Horizontal(classes="buttons"):
            yield Button("Yes", "error", id="yes", compact=True)
            yield Button("No", id="no", compact=True)

    def on_button_pressed(self, event: Button.Pressed) -> None:
        self.action_accept() if event.button.id == "yes" else self.dismiss()

    def action_accept(self) -> None:
        self.dismiss()
        try:
            self._accept()
        except Exception as error:
            self.notify(printable(explain(error)[0]), severity="error", markup=False)


def unless_replacing(path: Path, write: Callable[[], object]) -> Confirm | None:
    """Write at once, or give the question to ask first."""
    if path.exists():
        return Confirm(f"{path} exists. Replace it?", write)
    write()
    return None


class Choose(Dialog[str]):
    """Offers options, each a value and the line that shows it. Typing filters them."""

    BINDINGS = [Binding("down", "move(1)", show=False), Binding("up", "move(-1)", show=False)]
    hint = "Type to filter, Enter chooses, Esc cancels"

    def __init__(self, heading: str, options: Iterable[tuple[str, Text]]) -> None:
        super().__init__(heading)
        self._options = dict(options)

    def body(self) -> ComposeResult:
        yield Line(placeholder="filter")
        yield OptionList(compact=True)

    def on_mount(self) -> None:
        self._filter("")

    def on_input_changed(self, event: Input.Changed) -> None:
        self._filter(event.value.strip().lower())

    def _filter(self, wanted: str) -> None:
        matches = [(value, line) for value, line in self._options.items() if wanted in line.plain.lower()]
        matches.sort(key=lambda match: _closeness(match[0].lower(), match[1].plain.lower(), wanted), reverse=True)
        options = self.query_one(OptionList).clear_options().add_options(Option(line, value) for value, line in matches)
        options.highlighted = 0 if matches else None

    def action_move(self, step: int) -> None:
        options = self.query_one(OptionList)
        options.action_cursor_down() if step > 0 else options.action_cursor_up()

    def on_input_submitted(self) -> None:
        self.query_one(OptionList).action_select()

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        self.dismiss(event.option.id)


def _closeness(value: str, line: str, wanted: str) -> tuple[bool, bool, bool]:
    """Rank an exact name first, then one that starts so, then one that holds it, and last a match in the rest."""
    return wanted in (value, line.partition(" ")[0]), line.startswith(wanted), wanted in value


class Viewer(Dialog[None]):
    BINDINGS = [Binding("q,question_mark", "dismiss", show=False)]
    DEFAULT_CLASSES = "large"

    def __init__(self, heading: str, content: RenderableType) -> None:
        super().__init__(heading)
        self._content = content

    def body(self) -> ComposeResult:
        yield Picture()

    def on_mount(self) -> None:
        self.query_one(Picture).show(self._content)
