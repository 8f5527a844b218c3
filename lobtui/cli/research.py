"""Commands that start, follow and stop runs."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from lobtui import api, files, resources
from lobtui.cli.options import Data, Detach, Dev, Json, Plugins, RunName, Scheduler, Settings, WorkspaceDir
from lobtui.errors import InputError, Stopped
from lobtui.events.fold import LIVE, RunState
from lobtui.jobs import process
from lobtui.sessions.folders import Run
from lobtui.sessions.lookup import find_run
from lobtui.sessions.requests import FORMAT
from lobtui.text import printable
from lobtui.workspace import Workspace

if TYPE_CHECKING:  # the workstation's first paint may load this module, and cannot wait for pydantic
    from lobtui.results.run import JobResult


def studies(
    name: Annotated[str | None, Argument(help="Print this study as TOML.")] = None,
    copy: Annotated[bool, Option("--copy", help="Copy it into the workspace's studies/ to edit.")] = False,
    resolved: Annotated[bool, Option("--resolved", help="Print every key, with its default.")] = False,
    settings: Settings = None,
    workspace: WorkspaceDir = None,
) -> None:
    """List the studies, or print or copy one."""
    from lobtui.cli import output
    from lobtui.study import toml

    place = Workspace.locate(workspace)
    if name is None:
        if copy:
            raise InputError("--copy needs the name of a study.")
        rows = [(found, toml.summary(path)) for found, path in toml.named(place).items()]
        output.show(output.style().table(["study", "description"], rows, left=2), 160)
        return
    source = toml.locate(name, place)
    text = toml.dump(toml.load(name, settings or [], place)) if resolved or settings else files.read_text(source)
    target = place.studies / source.name
    if not copy:
        print(printable(text), end="")
    elif target.exists():
        raise InputError(f"{target} exists already. Rename or remove it first.")
    else:
        files.write_text(target, text)
        print(printable(target))


def run(
    study: Annotated[str, Argument(help="A TOML file, or the name of a study.")] = "quickstart",
    data: Data = None,
    settings: Settings = None,
    dev: Dev = False,
    detach: Detach = False,
    as_json: Json = False,
    plugins: Plugins = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Run a study: features, leak check, training, backtest and verdict."""
    from lobtui.cli import output

    lab = replace(api.open(workspace, plugins or []), on_import=output.say_imported)
    with output.import_progress() as progress:
        result = lab.run(study, settings or [], data=data or [], dev=dev, wait=False, progress=progress)
    watch(result, detach, as_json)


def attach(run: RunName = "last", as_json: Json = False, workspace: WorkspaceDir = None) -> None:
    """Follow a run to its end. Ctrl+C leaves it going."""
    watch(_find(workspace, run), False, as_json, interrupt_stops=False)


def stop(run: RunName = "last", workspace: WorkspaceDir = None) -> None:
    """Stop a run at a checkpoint."""
    from lobtui.cli import output

    found = _find(workspace, run).run
    process.stop(found)
    output.say(f"Run {found.id} is {process.follow(found).status}.")


def resume(
    run: RunName = "last",
    detach: Detach = False,
    as_json: Json = False,
    plugins: Plugins = None,
    scheduler: Scheduler = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Go on with a stopped or crashed run or sweep, from its last checkpoint."""
    from lobtui.jobs import runs

    lab = api.open(workspace, plugins or [])
    result = _find(workspace, run)
    runs.resume(lab.workspace, result.run, lab.plugins, scheduler)
    watch(result, detach, as_json)


def confirm(
    run: RunName = "last",
    data: Data = None,
    detach: Detach = False,
    as_json: Json = False,
    plugins: Plugins = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Test a run's models without training: on a --dev run's test rows, on later --data, or on a paper run's rows."""
    from lobtui.cli import output

    lab = replace(api.open(workspace, plugins or []), on_import=output.say_imported)
    watch(lab.confirm(run, data=data or [], wait=False), detach, as_json)


def reprice(
    run: RunName = "last",
    settings: Settings = None,
    detach: Detach = False,
    as_json: Json = False,
    plugins: Plugins = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Trade a run's predictions under other backtest keys, without training again."""
    watch(api.open(workspace, plugins or []).reprice(run, settings or [], wait=False), detach, as_json)


def _find(workspace: Path | None, name: str) -> api.Result:
    return api.Result(find_run(Workspace.locate(workspace), name, sweeps=True))


def _job_result(run: Run, state: RunState) -> "JobResult":
    """Read the job's stored result, or else say how far it has got."""
    from lobtui.results.run import JobResult, RecordingResult

    if run.has_results():
        return run.result()
    brief = JobResult(
        format=FORMAT, run=run.id, session=run.session.id, status=state.status, error=state.message or None
    )
    if state.about.is_recording and state.status == "finished":
        return RecordingResult.model_validate(state.headline | brief.to_json())
    return brief


def watch(result: api.Result, detach: bool, as_json: bool, interrupt_stops: bool = True) -> None:
    """Follow a job to its end unless it is detached, and print its result."""
    from lobtui.cli import output
    from lobtui.results.run import RecordingResult

    run = result.run
    if not detach:
        try:
            with output.run_progress() as show:
                if not as_json:
                    resources.preload("lobtui.charts.report")  # while the worker is still loading too
                process.follow(run, show)
        except KeyboardInterrupt:
            if not interrupt_stops:
                raise Stopped(f"Run {run.id} goes on. `lobtui stop {run.id}` stops it.") from None
            run.stop_file.touch()
            process.follow(run)
    state = run.state()
    found = _job_result(run, state)
    if as_json:
        output.show_json(found.summary())
    elif detach:
        print(run.id)
    elif isinstance(found, RecordingResult):
        print(f"Recorded {found.rows:,} rows.")
    elif state.status == "finished" or (state.about.is_paper and run.has_results()):
        from lobtui.charts.report import report

        output.show(report(output.style(), run, full=False))
    if state.status == "stopped" and not state.about.is_recording:
        raise Stopped(f"Run {run.id} stopped. `lobtui resume {run.id}` goes on from its checkpoint.")
    if state.status not in LIVE:
        process.require_success(state)


COMMANDS: dict[str, Callable[..., None]] = {
    "studies": studies,
    "run": run,
    "attach": attach,
    "stop": stop,
    "resume": resume,
    "confirm": confirm,
    "reprice": reprice,
}
