"""The command that trades a finished run on paper."""

from collections.abc import Callable
from dataclasses import replace
from typing import Annotated

from typer import Argument, Option

from lobtui.cli.options import Data, Detach, Json, Plugins, WorkspaceDir


def paper(
    run: Annotated[str, Argument(metavar="RUN[:MODEL]", help="A finished run. Default: its graded model.")] = "last",
    data: Data = None,
    speed: Annotated[
        float | None,
        Option(metavar="X", help="Times real time, or inf. Default: inf with --data, or else a speed to watch at."),
    ] = None,
    live: Annotated[bool, Option("--live", help="Follow Binance's stream, and record it.")] = False,
    seconds: Annotated[float | None, Option(help="With --live, end after so long. Default: when stopped.")] = None,
    detach: Detach = False,
    as_json: Json = False,
    plugins: Plugins = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Trade a finished run's model on paper, event by event. No real order is ever sent."""
    from lobtui import api
    from lobtui.cli import output
    from lobtui.cli.research import watch

    lab = replace(api.open(workspace, plugins or []), on_import=output.say_imported)
    with output.import_progress() as progress:
        result = lab.paper(run, data=data or [], speed=speed, live=live, seconds=seconds, wait=False, progress=progress)
    watch(result, detach, as_json)


COMMANDS: dict[str, Callable[..., None]] = {"paper": paper}
