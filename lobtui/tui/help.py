"""Help, made from each screen's docstring and bindings so that it cannot fall behind them."""

import inspect
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from rich.console import Group
from rich.table import Table
from rich.text import Text
from textual.actions import parse
from textual.binding import Binding
from textual.dom import DOMNode
from textual.keys import format_key, key_to_character

from lobtui.tui import panes

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation
    from lobtui.tui.panes.base import Pane

Row = tuple[str, str, str]  # the keys, what they do, and the action


def _declared(owner: Any) -> Iterator[Binding]:
    """The described bindings of a class or its instance, without those that Textual gives it."""
    for own in (owner if isinstance(owner, type) else type(owner)).__mro__:
        if own.__module__.startswith("lobtui."):
            yield from (binding for binding in vars(own).get("BINDINGS", ()) if binding.description)


def _row(binding: Binding, keys: list[str]) -> Row:
    spelled = (key if key in ("enter", "space", "escape", "tab", "backspace") else format_key(key) for key in keys)
    does = f"{binding.description} {binding.tooltip}".strip()
    return " ".join(spelled), does, binding.action


def all_keys(owner: Any) -> list[Row]:
    """List each binding that a screen, a widget or the app declares."""
    return [_row(binding, binding.key.split(",")) for binding in _declared(owner)]


def _applies(owner: DOMNode, binding: Binding) -> bool:
    _, action, parameters = parse(binding.action)
    return bool(owner.check_action(action, parameters))


def keys(owner: DOMNode) -> list[Row]:
    """List the bindings whose actions apply now."""
    return [_row(binding, binding.key.split(",")) for binding in _declared(owner) if _applies(owner, binding)]


def working_keys(app: "Workstation") -> Iterator[tuple[DOMNode, Row]]:
    """List the keys that would act if pressed now: not those that the focused widget takes for itself, or as text."""
    focused, taken = app.focused, set[str]()
    for owner in focused.ancestors_with_self if focused else filter(None, (app.pane, app)):
        for binding in _declared(owner):
            free = [
                key
                for key in binding.key.split(",")
                if (binding.priority or key not in taken)
                and not (focused and focused is not owner and focused.check_consume_key(key, key_to_character(key)))
            ]
            if free and _applies(owner, binding):
                taken.update(free)
                yield owner, _row(binding, free)


def page(app: "Workstation", pane: "Pane") -> Group:
    def table(rows: list[Row]) -> Table:
        grid = Table.grid(padding=(0, 2))
        grid.add_column(justify="right", style=f"bold {app.style.series[1]}", min_width=12)
        for key, description, _ in rows:
            grid.add_row(Text(key), Text(description))
        return grid

    working = list(working_keys(app))
    here = [row for owner, row in working if owner is pane] + [
        row for owner, row in working if owner not in (pane, app)
    ]
    everywhere = [row for owner, row in working if owner is app]
    screens = [row for row in everywhere if row[0] in panes.KEYS.values()]
    switching = [(" ".join(["0 to 9", *(row[0] for row in screens[10:])]), "Switch screens", "")] if screens else []
    everywhere = [*switching, ("ctrl+p", "Every command, themes and glyphs", ""), *everywhere[len(screens) :]]
    about = "\n\n".join(" ".join(paragraph.split()) for paragraph in inspect.cleandoc(pane.__doc__ or "").split("\n\n"))
    return Group(table(here), Text(f"\n{about}" if here else about), Text("\nEverywhere", "bold"), table(everywhere))
