"""Testing a run's models without training again: on its own test rows, on later ones, or on a paper run's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from lobtui import files
from lobtui.data import catalog
from lobtui.data.store import Pool, shown
from lobtui.dataset import unseen
from lobtui.dataset.unseen import Fitted, Unseen
from lobtui.errors import InputError
from lobtui.events.fold import LIVE
from lobtui.jobs import runs
from lobtui.sessions.folders import Run, Session
from lobtui.sessions.paper import PaperRequest, traded_run
from lobtui.sessions.requests import Retest
from lobtui.study import toml
from lobtui.workspace import Workspace


def confirm(
    workspace: Workspace, session: Session, run: Run, plugins: Sequence[Path] = (), data: Pool | None = None
) -> Run:
    """Score the test rows with the models of a `--dev` run, or `data` with those of any. Or backtest a paper run."""
    is_paper = run.glance().about.is_paper
    if not (data or is_paper):
        if not run.request().dev:
            raise InputError(
                f"Run {run.id} has already been scored on its test rows. Confirm is for runs made with --dev, or for "
                "later rows, with --data."
            )
        return runs.repeat(workspace, session, run, plugins=plugins, dev=False)
    parent = traded_run(workspace, run) if is_paper else run
    fitted = runs.fitted(workspace, parent, plugins)
    rows = unseen.given(workspace, fitted, data) if data else _traded_rows(workspace, run)
    return _retest(workspace, session, parent, fitted, rows, PaperRequest.of(run).model if is_paper else "", plugins)


def _traded_rows(workspace: Workspace, paper: Run) -> Unseen:
    request, feed, status = paper.request(), PaperRequest.of(paper), paper.glance().status
    if status in LIVE or not paper.has_results() or not request.parts:
        raise InputError(f"Run {paper.id} is {status}. A paper run is backtested once it has traded and then ended.")
    pool, study = catalog.requested(workspace, request.parts), toml.parse(files.read_text(paper.study_file))
    if feed.hides_sealed and any(part.last_date >= (request.sealed_from or "") for part in pool.parts):
        raise InputError(f"Run {paper.id} left out sealed rows, which a backtest would read. Confirm with --data.")
    return Unseen(study, pool, feed.start_ns, feed.start_seq)


def _retest(
    workspace: Workspace,
    session: Session,
    parent: Run,
    fitted: Fitted,
    rows: Unseen,
    model: str,
    plugins: Sequence[Path],
) -> Run:
    """Start a run of one fold: the parent's last models, their training and validation rows, and these to test."""
    study, request = fitted.study, parent.request()
    if rows.start_ns < fitted.until_ns:
        raise InputError(f"A test needs rows after those that run {parent.id} was fitted on, and these begin earlier.")
    if rows.pool.store != fitted.pool.store:
        raise InputError(f"Run {parent.id} was fitted on the sample, which is kept apart from your own data.")
    if study.outside_signals:
        raise InputError("Outside predictions from a file cannot score new data.")
    result, new = parent.finished_result(), sorted(set(rows.symbols) - set(fitted.symbols))
    if new and result.strategies and study.backtest.strategy in ("quote", "schedule"):
        own = ", ".join(fitted.symbols)
        raise InputError(f"{new[0]} cannot be traded: the orders of run {parent.id} were fitted to the book of {own}.")
    earlier = [part for part in fitted.pool.parts if part.first_ts_ns < fitted.until_ns or part.kind != "book"]
    pool = replace(rows.pool, parts=shown({part.token: part for part in [*earlier, *rows.pool.parts]}.values()))
    first = request.retest or Retest(request.parts, study.data.model_dump(mode="json"), request.dev, [], 0, 0)
    retest = replace(
        first,
        symbols=rows.symbols,
        start_ns=rows.start_ns,
        start_seq=rows.start_seq,
        tunings={name: own.to_json() for name, own in result.last_tunings.items()},
        picked=first.picked or model not in ("", result.last_choice()),
    )
    request = replace(
        request,
        parts=runs.versions(pool.parts),
        dev=False,
        parent=parent.id,
        graded=model if model in study.kept_models else request.graded,
        retest=retest,
    )
    study = unseen.with_symbols(study, study.data.symbols and sorted({*fitted.symbols, *rows.symbols}))
    study = study.model_copy(update={"split": study.split.model_copy(update={"per_symbol": False})})
    copies = {f"models/fold1/{path.name}": path for path in parent.last_models().glob("*.safetensors")}
    about = replace(parent.glance().about, data=rows.describe(), simulated=pool.simulated, dev=False, parent=parent.id)
    return runs.start(workspace, session.new_run(), study, request, about, plugins, copies)
