"""The theme and glyphs that a user last chose in a workspace."""

import os

from lobtui import files
from lobtui.errors import InputError
from lobtui.workspace import Workspace

_DEFAULTS = ("lobtui-dark", "braille")


def load(workspace: Workspace) -> tuple[str, str]:
    """The environment comes first."""
    try:
        theme, glyphs = files.read_json(workspace.cache / "preferences.json")
    except (OSError, InputError, ValueError, TypeError):
        theme, glyphs = _DEFAULTS
    return os.environ.get("LOBTUI_THEME", theme), os.environ.get("LOBTUI_GLYPHS", glyphs)


def save(workspace: Workspace, theme: str, glyphs: str) -> None:
    if (theme, glyphs) != load(workspace):
        files.write_json(workspace.cache / "preferences.json", [theme, glyphs])
