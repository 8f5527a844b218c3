"""A table whose rows are ticked with Space, and a dialog around one."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.events import Click
from textual.message import Message
from textual.widgets import Static

from lobtui.charts.style import plain
from lobtui.errors import explain
from lobtui.tui.widgets.dialogs import Dialog
from lobtui.tui.widgets.item_table import ItemTable


class Checklist(ItemTable[str]):
    """Each row is a name, with a few words on it."""

    BINDINGS = [Binding("space", "tick", "Tick"), Binding("a", "tick_all", "Tick all that are listed, or none")]

    @dataclass
    class Changed(Message):
        ticked: list[str]

    def __init__(self, rows: Mapping[str, Sequence[str]], ticked: Iterable[str]) -> None:
        super().__init__(show_header=False)
        self._about, self._ticked = rows, set(ticked)

    @property
    def ticked(self) -> list[str]:
        return [name for name in self._about if name in self._ticked]

    def on_mount(self) -> None:
        self._show()

    def _show(self) -> None:
        cells = [self._row(name, about) for name, about in self._about.items()]
        self.fill([str(k) for k in range(len(cells[0]) if cells else 0)], list(self._about), cells)

    def _row(self, name: str, about: Sequence[str]) -> list[Text]:
        on = name in self._ticked
        return [plain(f"[{'x' if on else ' '}] {name}", "bold" if on else ""), *(plain(text, "dim") for text in about)]

    def _turn(self, names: set[str]) -> None:
        self._ticked = self._ticked - names if names <= self._ticked else self._ticked | names
        self._show()
        self.post_message(self.Changed(self.ticked))

    def action_tick(self) -> None:
        if self.current is not None:
            self._turn({self.current})

    def action_tick_all(self) -> None:
        self._turn(set(self.items))

    def on_click(self, event: Click) -> None:
        self.call_later(self.action_tick)  # once the table has moved its cursor to the row

    def action_select(self) -> None:
        """Leave Enter to the dialog."""

    def applies(self, action: str) -> bool:
        return action != "select" and super().applies(action)


class ChooseSeveral(Dialog[None]):
    """Hands the ticked names to `accept`. If that raises, the dialog stays open with the message."""

    BINDINGS = [Binding("enter", "accept", show=False)]
    hint = "Space ticks, a all, / filters, Enter accepts, Esc cancels"

    def __init__(
        self,
        heading: str,
        rows: Mapping[str, Sequence[str]],
        ticked: Iterable[str],
        accept: Callable[[list[str]], object],
    ) -> None:
        super().__init__(heading)
        self._list, self._accept = Checklist(rows, ticked), accept
        self._list.styles.height = min(len(rows) + 1, 16)

    def body(self) -> ComposeResult:
        yield self._list
        yield Static(classes="problem")

    def action_accept(self) -> None:
        try:
            self._accept(self._list.ticked)
        except Exception as error:
            self.query_one(".problem", Static).update(plain(explain(error)[0]))
        else:
            self.dismiss()
