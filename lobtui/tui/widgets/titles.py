"""Titles for the parts of a screen. A title takes one row and no columns, and shows which part has the focus."""

from typing import TypeVar

from textual.content import Content
from textual.widget import Widget

from lobtui.text import printable

Part = TypeVar("Part", bound=Widget)


def titled(part: Part, title: str) -> Part:
    """Put a rule with this title above a widget or container, or change its title. app.tcss has the look."""
    # Content, since a plain string would be read as markup.
    shown = Content(printable(title))
    if part.border_title != shown.markup:
        part.border_title = shown
    return part.add_class("titled")
