"""What a worker can be asked to do. Each handler's answer goes into the job's last event."""

import traceback
from contextlib import suppress
from pathlib import Path

from pydantic_core import to_jsonable_python

from lobtui import files, plugins, resources
from lobtui.errors import LeakError, LobtuiError, Stopped, explain
from lobtui.events.types import Ended, Stage
from lobtui.machine import Diagnosis
from lobtui.results.imports import ImportReport
from lobtui.results.run import Headline
from lobtui.results.tasks import ExportedModel
from lobtui.results.understanding import Explanation
from lobtui.sessions import vitals
from lobtui.sessions.folders import Run
from lobtui.worker import libraries, queue, warm
from lobtui.workspace import Workspace


def research(workspace: Workspace, run: Run, plugin_files: list[Path]) -> Headline:
    with queue.turn(workspace, run):
        run.log(Stage("starting"))
        libraries.load(*libraries.PIPELINE)
        from lobtui.pipeline.context import RunContext
        from lobtui.pipeline.run import execute
        from lobtui.study import toml

        plugins.load(plugin_files)
        study = toml.parse(files.read_text(run.study_file))
        context = RunContext(workspace, run, study, run.request().dev, plugin_files)
        warm.for_study(study, context.stage)
        if study.needs_torch:
            libraries.load(*libraries.TORCH)
        return execute(context).headline


def import_data(workspace: Workspace, job: Run, paths: list[Path]) -> ImportReport:
    from lobtui.data import catalog, importer
    from lobtui.data.options import ImportOptions

    def progress(what: str, rows: int) -> None:
        if job.stop_file.exists():
            raise Stopped("The import was stopped.")
        job.log(Stage(what, rows))

    if not paths:
        catalog.sample(workspace)
        return ImportReport()
    asked, store = files.read_json(job.folder / "options.json"), catalog.own_store(workspace)
    options = ImportOptions(**asked["options"])
    if asked["dry_run"]:
        return importer.dry_run(store, paths, options, progress)[1]
    return importer.import_paths(store, paths, options, progress).report(store)


def count_parameters(workspace: Workspace, job: Run, plugin_files: list[Path]) -> dict[str, int]:
    from lobtui.models import networks
    from lobtui.study import footprint, toml
    from lobtui.study import networks as kinds

    plugins.load(plugin_files)
    study, shape = toml.parse(files.read_text(job.study_file)), files.read_json(job.folder / "options.json")

    for name, features in shape["features"].items():
        footprint.require_possible(study, name, features)

    def shape_of(name: str, settings: kinds.Network) -> networks.Shape:
        window = getattr(settings, "lags", shape["window"])
        return networks.Shape(shape["features"][name], window, shape["outputs"], tuple(shape["book"][name]))

    return {
        name: networks.build(settings, shape_of(name, settings), [0]).size()
        for name, settings in study.kept_models.items()
        if isinstance(settings, kinds.Network)
    }


def explain_prediction(workspace: Workspace, job: Run, plugin_files: list[Path]) -> Explanation:
    from lobtui.pipeline import explaining

    plugins.load(plugin_files)
    asked = files.read_json(job.folder / "options.json")
    symbol, day, seq = asked["row"]
    return explaining.explain(workspace, Run(Path(asked["folder"])), symbol, day, seq, asked["model"])


def export_onnx(workspace: Workspace, job: Run, plugin_files: list[Path]) -> ExportedModel:
    from lobtui.pipeline.shipping import onnx_file

    plugins.load(plugin_files)
    asked = files.read_json(job.folder / "options.json")
    return onnx_file.write(workspace, Run(Path(asked["folder"])), asked["model"], Path(asked["path"]))


def diagnose(workspace: Workspace, job: Run, paths: list[Path]) -> Diagnosis:
    from lobtui.training import doctor

    return doctor.diagnose(lambda what: job.log(Stage(what)), job.stop_file.exists)


HANDLERS = {
    "doctor": f"{__name__}:diagnose",
    "run": f"{__name__}:research",
    "import": f"{__name__}:import_data",
    "parameters": f"{__name__}:count_parameters",
    "explain": f"{__name__}:explain_prediction",
    "onnx": f"{__name__}:export_onnx",
    "fetch": "lobtui.worker.feeds:fetch",
    "record": "lobtui.worker.feeds:record",
    "paper": "lobtui.worker.paper:trade",
    "sweep": "lobtui.worker.sweeps:sweep",
}


def perform(job: str, workspace: Workspace, run: Run, paths: list[Path]) -> Ended:
    """Do the job, and log how it ended."""
    try:
        with vitals.watched(run.folder):
            answer = resources.load(HANDLERS[job])(workspace, run, paths)
        ended = Ended("finished", headline=to_jsonable_python(answer))
    except Exception as error:
        if not isinstance(error, LobtuiError):
            traceback.print_exc()  # into worker.log, for a bug report
        blamed = next(filter(None, (plugins.blame(error, path) for path in paths)), error)
        status = "stopped" if isinstance(error, Stopped) else "failed"
        message, exit_code = explain(blamed)
        headline = Headline(grade="leak").to_json() if isinstance(error, LeakError) else {}
        if job == "paper" and status == "stopped" and run.has_results():  # which is how a live run usually ends
            headline = run.result().headline.to_json()
        ended = Ended(status, message, exit_code, headline)
    with suppress(FileNotFoundError):  # the run was deleted
        run.log(ended)
    return ended
