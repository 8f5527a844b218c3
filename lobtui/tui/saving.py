"""Saving the current study, and asking before its edits are dropped."""

from collections.abc import Callable
from textwrap import shorten
from typing import TYPE_CHECKING

from textual.binding import Binding

from lobtui.text import slug
from lobtui.tui.widgets.dialogs import Ask, Confirm, unless_replacing

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation


def ask_for_name(app: "Workstation", then: Callable[[], object] = lambda: None) -> Ask:
    draft = app.draft

    def accept(name: str) -> Confirm | None:
        path = app.session.workspace.studies / f"{slug(name.removesuffix('.toml'))}.toml"

        def save() -> None:
            draft.save(path)
            app.replace_draft(app.opened(path.stem))
            app.tell(f"Saved {path}")
            then()

        return unless_replacing(path, save)

    return Ask("Save the study as", accept, f"my-{draft.study().name}".replace("my-my-", "my-"))


class DropEdits(Confirm):
    app: "Workstation"
    BINDINGS = [Binding("s", "save", "Save")]
    hint = "y drops them, s saves them first, n goes back"

    def __init__(self, name: str, edits: str, then: Callable[[], object]) -> None:
        super().__init__(f"{name} has edits that are not saved: {shorten(edits, 200)}. Drop them?", then)

    def action_save(self) -> None:
        dialog = ask_for_name(self.app, self._accept)
        self.dismiss()
        self.app.push_screen(dialog)


def unless_edited(app: "Workstation", go_on: Callable[[], object]) -> None:
    """Go on at once, or ask first if that would drop edits."""
    draft = app.own_draft
    if draft is None or not draft.edited:
        go_on()
    elif not any(isinstance(screen, DropEdits) for screen in app.screen_stack):
        app.push_screen(DropEdits(draft.base.name, draft.edits(), go_on))
