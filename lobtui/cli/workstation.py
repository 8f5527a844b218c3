"""Commands that open the workstation, live or in replay."""

import gc
import sys
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from lobtui import api
from lobtui.cli.options import Plugins, WorkspaceDir
from lobtui.errors import InputError, LobtuiError
from lobtui.jobs import workers
from lobtui.sessions import folders, lookup
from lobtui.text import counted

_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # at Python's default, it collects some 160 times before the first paint
_WORKER_PAUSE_S = 5  # so that loading the next worker takes no core from a short run


def open_workstation(
    paths: Annotated[list[Path] | None, Argument(metavar="[PATH]...", help="Data to import first.")] = None,
    plugins: Plugins = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Open the workstation. This is what `lobtui` alone does."""
    lab = api.open(workspace, plugins or [])
    if paths:
        from lobtui.cli import output

        with output.import_progress() as progress:
            lab.import_data(paths, progress)
    _need_terminal("`lobtui run` works without one.")
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    from lobtui.tui.app import Workstation
    from lobtui.tui.session import LiveSession

    with ExitStack() as until_it_ends:
        keep_worker_ready = partial(until_it_ends.enter_context, workers.kept_ready(_WORKER_PAUSE_S))
        Workstation(LiveSession(lab.workspace, lab.plugins), "data" if paths else None, keep_worker_ready).run()


def replay(
    session: Annotated[str, Argument(help="A session's folder or id, `last`, or `example`.")],
    headless: Annotated[bool, Option("--headless", help="Print the session.")] = False,
    verify: Annotated[
        bool, Option("--verify", help="Check the data's hashes, run it again, and say what differs.")
    ] = False,
    plugins: Plugins = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Play a session back, with no data, GPU or training."""
    lab = api.open(workspace, plugins or [])
    found = lookup.find_session(lab.workspace, session)
    if headless:
        from lobtui.charts.transcript import transcript
        from lobtui.cli import output

        output.show(transcript(output.style(), found))
    if verify:
        _verify(lab, found)
    if not (headless or verify):
        _need_terminal("Add --headless to print the session.")
        from lobtui.tui.app import Workstation
        from lobtui.tui.session import Replay

        Workstation(Replay(lab.workspace, found)).run()


def _need_terminal(instead: str) -> None:
    if not sys.stdin.isatty():
        raise InputError(f"The workstation needs a terminal. {instead}")


def _verify(lab: api.Lab, session: folders.Session) -> None:
    from lobtui.jobs import verify
    from lobtui.text import printable

    checked = differing = 0
    for subject, differences in verify.session(lab.workspace, session, lab.plugins):
        checked, differing = checked + 1, differing + bool(differences)
        print(printable(f"{subject}: " + (counted(len(differences), "difference") if differences else "the same")))
        for line in differences[:20]:
            print(printable(f"  {line}"))
    if differing:
        raise LobtuiError(f"{differing} of {counted(checked, 'result')} came out differently.")
    if not checked:
        raise InputError("The session has no finished run and no query to verify.")


COMMANDS: dict[str, Callable[..., None]] = {
    "open": open_workstation,
    "replay": replay,
}
