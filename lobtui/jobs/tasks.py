"""Short jobs in a worker, for callers that must not block or load heavy libraries. They log as runs do."""

import secrets
import shutil
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import TypeVar

from pydantic import TypeAdapter

from lobtui import files
from lobtui.data.feeds import Fetch
from lobtui.data.options import ImportOptions
from lobtui.events.fold import RunState
from lobtui.events.types import Queued
from lobtui.jobs import process
from lobtui.machine import Diagnosis
from lobtui.results.imports import ImportReport
from lobtui.results.tasks import ExportedModel, FetchReport
from lobtui.results.understanding import Explanation
from lobtui.sessions.folders import Run
from lobtui.study import toml
from lobtui.study.schema import Study
from lobtui.workspace import Workspace

Show = Callable[[RunState], None]
Answer = TypeVar("Answer")


def _perform(
    task: str,
    answer_type: type[Answer],
    workspace: Workspace,
    show: Show,
    *,
    paths: Sequence[Path] = (),
    options: object = None,
    study: Study | None = None,
) -> Answer:
    """Do a task in a worker, wait for it, and return its answer."""
    for left in (workspace.cache / "tasks").glob("*"):  # by screens that stopped waiting
        with suppress(OSError):
            if time.time() - left.stat().st_mtime > 60 and not files.is_held(Run(left).lock):
                shutil.rmtree(left)
    job = Run(workspace.cache / "tasks" / secrets.token_hex(6))
    files.write_json(job.folder / "options.json", options)
    if study:
        files.write_text(job.study_file, toml.dump(study))
    process.spawn(workspace, job, Queued(job=task), paths)
    try:
        state = process.follow(job, show)
    except KeyboardInterrupt:
        job.stop_file.touch()
        raise
    shutil.rmtree(job.folder, ignore_errors=True)
    return TypeAdapter(answer_type).validate_python(process.require_success(state).headline)


def import_paths(
    workspace: Workspace, paths: Sequence[Path], options: ImportOptions, show: Show, dry_run: bool = False
) -> ImportReport:
    """Import these paths, or with none, unpack the sample."""
    asked = {"options": asdict(options), "dry_run": dry_run}
    return _perform("import", ImportReport, workspace, show, paths=paths, options=asked)


def fetch(workspace: Workspace, job: Fetch, show: Show) -> FetchReport:
    return _perform("fetch", FetchReport, workspace, show, options=asdict(job))


def diagnose(workspace: Workspace, show: Show) -> Diagnosis:
    return _perform("doctor", Diagnosis, workspace, show)


def explain(
    workspace: Workspace, run: Run, row: tuple[str, str, int], model: str, plugins: Sequence[Path], show: Show
) -> Explanation:
    """`row` is a symbol, a date and a seq."""
    options = {"folder": str(run.folder), "row": row, "model": model}
    return _perform("explain", Explanation, workspace, show, paths=plugins, options=options)


def export_onnx(
    workspace: Workspace, run: Run, model: str | None, path: Path, plugins: Sequence[Path], show: Show
) -> ExportedModel:
    options = {"folder": str(run.folder), "model": model, "path": str(path.absolute())}
    return _perform("onnx", ExportedModel, workspace, show, paths=plugins, options=options)


def count_parameters(
    workspace: Workspace, study: Study, shape: dict[str, int], plugins: Sequence[Path], show: Show
) -> dict[str, int]:
    return _perform("parameters", dict[str, int], workspace, show, paths=plugins, options=shape, study=study)
