"""The command that checks the workspace."""

from collections.abc import Callable

from lobtui.cli.options import WorkspaceDir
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


COMMANDS: dict[str, Callable[..., None]] = {"repair": repair}
