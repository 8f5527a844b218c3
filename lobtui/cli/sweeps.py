"""The command for sweeps."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from typer import Argument

from lobtui import api
from lobtui.cli.options import Data, Detach, Dev, Json, Plugins, Scheduler, Settings, WorkspaceDir
from lobtui.cli.research import watch


def sweep(
    study: Annotated[str, Argument(help="A TOML file, or the name of a study.")] = "quickstart",
    data: Data = None,
    settings: Settings = None,
    dev: Dev = False,
    detach: Detach = False,
    as_json: Json = False,
    plugins: Plugins = None,
    scheduler: Scheduler = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Try the values in a study's [sweep] table on validation rows, and run the winner."""
    from lobtui.cli import output

    lab = replace(api.open(workspace, plugins or []), on_import=output.say_imported)
    with output.import_progress() as progress:
        result = lab.sweep(
            study, settings or [], data=data or [], dev=dev, scheduler=scheduler, wait=False, progress=progress
        )
    watch(result, detach, as_json)


COMMANDS: dict[str, Callable[..., None]] = {"sweep": sweep}
