"""Starting a paper run: a finished run's model, traded event by event. It never sends a real order."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lobtui import files
from lobtui.data.store import Pool
from lobtui.errors import InputError, unknown
from lobtui.events.types import Queued
from lobtui.jobs import runs
from lobtui.sessions.folders import Run, Session
from lobtui.sessions.paper import PaperRequest
from lobtui.study import toml
from lobtui.workspace import Workspace


def start(
    workspace: Workspace,
    session: Session,
    parent: Run,
    model: str | None = None,
    *,
    data: Pool | None = None,
    speed: float | None = None,
    plugins: Sequence[Path] = (),
) -> Run:
    """Trade `data`, or with none the stored rows after those that the model was fitted on."""
    from lobtui.data import catalog
    from lobtui.dataset import selection, unseen

    result, study = parent.finished_result(), toml.parse(files.read_text(parent.study_file))
    if model and model not in result.models:
        raise unknown("model", model, result.models)
    if speed is not None and not speed > 0:
        raise InputError("The speed must be above zero.")
    fitted = unseen.fitted(workspace, parent, study)
    study = unseen.for_other_rows(study, [] if data else sorted({part.symbol for part in fitted.parts}))
    pool = unseen.from_time(selection.needed(data or catalog.available(workspace), study), fitted.until_ns)
    sampled = selection.sampled(pool, study.data)
    run, symbols = session.new_run(), sorted({part.symbol for part in sampled.parts})
    PaperRequest(model or result.graded, symbols, fitted.until_ns, speed).save(run)
    what = selection.describe_selected(sampled, study.data)
    about = Queued(study.name, what, sampled.simulated, parent=parent.id, job="paper")
    request = replace(runs.new_request(pool, False, plugins), parent=parent.id)
    return runs.start(workspace, run, study, request, about, plugins, {})
