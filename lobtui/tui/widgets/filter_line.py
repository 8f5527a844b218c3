"""The line under a table that shows its filter, and takes the keys while one is typed."""

from dataclasses import dataclass

from rich.text import Text
from textual.events import Key

from lobtui.charts.style import plain
from lobtui.text import counted


@dataclass
class FilterLine:
    text: str = ""
    typing: bool = False

    @property
    def is_shown(self) -> bool:
        return self.typing or bool(self.text)

    def take(self, event: Key) -> bool:
        """Edit the text by a key, or end the typing. Returns whether the key was one for it."""
        if event.key == "enter":
            self.typing = False
        elif event.key in ("backspace", "ctrl+u"):
            self.text = self.text[:-1] if event.key == "backspace" else ""
        elif event.is_printable:
            self.text += str(event.character)
        else:
            return False
        return True

    def drawn(self, kept: int | None, count: int, example: str) -> Text:
        """`kept` is how many of `count` rows pass, if that is known before Enter. `example` names a column."""
        if self.typing and not self.text:
            state = f"words, or a comparison such as {''.join(example.split())}>0"
        elif kept is None:
            state = "Enter applies it, Esc clears" if self.typing else "working..."
        else:
            state = f"{kept:,} of {counted(count, 'row')}; {'Enter keeps, ' * self.typing}Esc clears"
        typed = plain(f"/{self.text}" if self.is_shown else "", "bold")
        return Text.assemble(typed, (" " * self.typing, "reverse"), "  ", plain(state))
