"""How the workstation talks to its user: notices, pages of text, and faults shown as messages."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from textual.actions import SkipAction
from textual.app import App

from lobtui.charts.style import plain
from lobtui.errors import explain
from lobtui.text import printable
from lobtui.tui.widgets.dialogs import Viewer


class MessagingApp(App[None]):
    @contextmanager
    def guard(self) -> Iterator[None]:
        """Show any fault in an action or a drawing as a message, so that it does not bring the app down."""
        try:
            yield
        except SkipAction:
            raise
        except Exception as error:
            self.complain(error)

    def guarded(self, function: Callable[..., Any]) -> Callable[..., None]:
        def call(*arguments: Any) -> None:
            with self.guard():
                function(*arguments)

        return call

    async def run_action(self, *arguments: Any, **options: Any) -> bool:
        with self.guard():
            return await super().run_action(*arguments, **options)
        return True

    def complain(self, error: Exception) -> None:
        message = printable(explain(error)[0])
        if all(message != shown.message for shown in self._notifications):
            self.notify(message, severity="error", markup=False, timeout=8)

    def tell(self, message: str, seconds: float = 4) -> None:
        self.notify(printable(message), markup=False, timeout=seconds)

    def show_text(self, heading: str, text: str) -> None:
        self.push_screen(Viewer(heading, plain(text)))

    def copy(self, text: str) -> None:
        self.copy_to_clipboard(text)
        self.tell("Copied.", 1.5)
