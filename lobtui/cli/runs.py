"""Commands that find and tidy runs."""

import sys
from collections.abc import Callable, Mapping
from typing import Annotated

import typer
from typer import Argument, Option

from lobtui.cli.options import Json, RunName, Where, WorkspaceDir
from lobtui.errors import InputError, Stopped
from lobtui.jobs import tidying
from lobtui.sessions import lookup, views, vitals
from lobtui.sessions.folders import Run
from lobtui.text import counted, printable
from lobtui.workspace import Workspace

_PIPED_WIDTH = 240


def runs(
    where: Where = "",
    sort: Annotated[
        str, Option(metavar="COLUMN", help="A column or a study key. With a minus, as in -net, the highest is first.")
    ] = "",
    as_json: Json = False,
    workspace: WorkspaceDir = None,
) -> None:
    """List the workspace's runs, oldest first, with the settings that each changed."""
    from lobtui.cli import output

    place = Workspace.locate(workspace)
    listed = tidying.find(place, where, sort)
    if as_json:
        output.show_json([row.to_json() for row in listed.values()])
    elif listed:
        _show(place, listed, tidying.sort_column(sort)[0])
        for run, row in listed.items():
            if row.status == "crashed" and (signs := vitals.lack_of_memory(run.folder)):
                output.say(f"{run.id}: {signs}")
    else:
        output.say("No run meets that condition." if where else "No runs yet. Start one with `lobtui run`.")


def _show(workspace: Workspace, listed: Mapping[Run, views.Listing], sorted_by: str = "", stderr: bool = False) -> None:
    from lobtui.charts.runs import RunList
    from lobtui.cli import output

    names = lookup.short_ids(run.id for run in lookup.all_runs(workspace))
    output.show(RunList(output.style(), list(listed.values()), names, sorted_by), _PIPED_WIDTH, stderr)


def _chosen(workspace: Workspace, names: list[str], where: str) -> list[Run]:
    if bool(names) == bool(where.strip()):
        raise InputError("Either name the runs, or choose them with --where.")
    found = tidying.named(workspace, names) if names else list(tidying.find(workspace, where))
    if not found:
        raise InputError("No run meets that condition.")
    return found


def note(
    run: RunName = "last",
    text: Annotated[list[str] | None, Argument(help='The new note. "" clears it. Without one, it is printed.')] = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Write a note on a run, or print its note."""
    from lobtui.cli import output

    (found,) = tidying.named(Workspace.locate(workspace), [run])
    if text:
        found.save_note(" ".join(text).strip())
        output.say(f"{'Wrote' if found.note() else 'Cleared'} the note on run {found.id}.")
    else:
        print(printable(found.note()))


def tag(
    words: Annotated[
        list[str], Argument(metavar="RUN[,RUN]... TAG...", help="The runs, and then the tags. With --where, only tags.")
    ],
    where: Where = "",
    remove: Annotated[bool, Option("--remove", help="Take these tags off.")] = False,
    workspace: WorkspaceDir = None,
) -> None:
    """Tag runs. `lobtui runs --where "'best' IN tags"` finds them again."""
    from lobtui.cli import output

    names, tags = ([], words) if where else (words[0].split(","), words[1:])
    chosen = _chosen(Workspace.locate(workspace), names, where)
    if not tidying.tags_in(tags):
        raise InputError("Give a tag after the run, as in `lobtui tag last best`.")
    tidying.retag(chosen, add=[] if remove else tags, remove=tags if remove else [])
    output.say(f"{'Untagged' if remove else 'Tagged'} {counted(len(chosen), 'run')}.")


def remove(
    names: Annotated[list[str] | None, Argument(metavar="[RUN]...", help="The runs or sweeps.")] = None,
    where: Where = "",
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask.")] = False,
    workspace: WorkspaceDir = None,
) -> None:
    """Remove runs, with their models and results. Their looks still count. For data, see `data --remove`."""
    from lobtui.cli import output

    place = Workspace.locate(workspace)
    chosen = _chosen(place, names or [], where)
    if not yes:
        tidying.require_removable(place, chosen)
        _show(place, {run: row for run, row in views.listings(place).items() if run in chosen}, stderr=True)
        if not sys.stdin.isatty():
            raise InputError(f"With no terminal to ask on, add --yes to remove {counted(len(chosen), 'run')}.")
        if not typer.confirm(printable(tidying.removal_question(chosen)), err=True):
            raise Stopped("Nothing was removed.")
    tidying.remove(place, chosen)
    output.say(f"Removed {counted(len(chosen), 'run')}.")


COMMANDS: dict[str, Callable[..., None]] = {"runs": runs, "note": note, "tag": tag, "remove": remove}
