"""Fetching and recording, in a worker."""

import time
from pathlib import Path

from lobtui import files
from lobtui.data import catalog
from lobtui.data.feeds import Fetch, Record
from lobtui.errors import Stopped
from lobtui.events.types import Remark, Stage
from lobtui.results.run import RecordingResult
from lobtui.results.tasks import FetchReport
from lobtui.sessions.folders import Run
from lobtui.sessions.requests import FORMAT
from lobtui.text import counted
from lobtui.workspace import Workspace

_LOG_SECONDS = 10  # a recording may go on for weeks


def fetch(workspace: Workspace, job: Run, paths: list[Path]) -> FetchReport:
    from lobtui.data.feeds import fetch as fetching

    def progress(what: str, done: int, total: int) -> None:
        if job.stop_file.exists():
            raise Stopped("The fetch was stopped.")
        job.log(Stage(what, done, total))

    asked = Fetch(**files.read_json(job.folder / "options.json"))
    return fetching.fetch(catalog.own_store(workspace), asked, progress)


def record(workspace: Workspace, run: Run, paths: list[Path]) -> RecordingResult:
    from lobtui.data.feeds import record as recording

    job, began_s, logged_s, said = Record(**files.read_json(run.folder / "options.json")), time.monotonic(), 0.0, set()

    def progress(rows: int) -> None:
        nonlocal logged_s
        if (seconds := time.monotonic() - began_s) >= logged_s + min(logged_s / 4, _LOG_SECONDS):
            logged_s = seconds
            run.log(Stage(f"recording, {counted(rows, 'row')}", int(seconds), int(job.seconds or 0)))

    def remark(text: str) -> None:
        if text not in said:
            said.add(text)
            run.log(Remark(text))

    def stopped() -> bool:
        return run.stop_file.exists() or not run.folder.exists()

    run.log(Stage("connecting"))
    rows = recording.record(catalog.own_store(workspace), job, recording.RecorderCallbacks(stopped, progress, remark))
    if stopped():
        raise Stopped(f"Recorded {counted(rows, 'row')}.")
    return RecordingResult(format=FORMAT, run=run.id, session=run.session.id, status="finished", rows=rows)
