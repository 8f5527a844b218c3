"""The command that checks the store."""

from collections.abc import Callable

from lobtui.cli.options import WorkspaceDir
from lobtui.errors import LobtuiError
from lobtui.text import counted, printable
from lobtui.workspace import Workspace


def repair(workspace: WorkspaceDir = None) -> None:
    """Verify every stored file, and make the manifest again if it is lost."""
    from lobtui.data import catalog, recovery

    found = recovery.repair(catalog.own_store(Workspace.locate(workspace)))
    lines = [f"Recovered {part.title} ({part.kind})." for part in found.recovered]
    for line in [*lines, *([recovery.LOST] if lines else []), *found.damaged]:
        print(printable(line))
    if found.damaged:
        raise LobtuiError(f"{counted(len(found.damaged), 'file')} cannot be read.")
    print(f"Verified {counted(found.checked, 'file')}.")


COMMANDS: dict[str, Callable[..., None]] = {"repair": repair}
