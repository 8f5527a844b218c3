"""The commands that check the workspace, and free its cache."""

from collections.abc import Callable
from typing import Annotated

from typer import Option

from lobtui.cli.options import Json, WorkspaceDir
from lobtui.errors import LobtuiError
from lobtui.text import counted, printable
from lobtui.workspace import Workspace


def repair(workspace: WorkspaceDir = None) -> None:
    """Verify every stored file, and make the manifest again if it is lost."""
    from lobtui.jobs import repairing

    found = repairing.repair(Workspace.locate(workspace))
    print(printable("\n".join(found.lines())))
    if found.damaged:
        raise LobtuiError(f"{counted(len(found.damaged), 'file')} cannot be read.")


def clean(
    dry_run: Annotated[bool, Option("--dry-run", help="Say what would be freed, and delete nothing.")] = False,
    as_json: Json = False,
    workspace: WorkspaceDir = None,
) -> None:
    """Free the cache of features, and what killed processes left. Data, runs and what live runs use all stay."""
    from lobtui.cli import output
    from lobtui.jobs import cleaning

    cleaned = cleaning.clean(Workspace.locate(workspace), dry_run)
    if as_json:
        output.show_json(cleaned.to_json())
    else:
        print(cleaned)


COMMANDS: dict[str, Callable[..., None]] = {"repair": repair, "clean": clean}
