"""Launching runs: new ones, those that reuse another's models, and those that were cut short."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from lobtui import files
from lobtui.data import catalog
from lobtui.data.store import Part, Pool, Seal, shown
from lobtui.dataset import automatic, markets, selection, unseen
from lobtui.dataset.unseen import Fitted
from lobtui.errors import InputError
from lobtui.events.types import Launched, Queued
from lobtui.jobs import feeds, process
from lobtui.sessions.folders import Run, Session
from lobtui.sessions.paper import PaperRequest
from lobtui.sessions.requests import Request
from lobtui.study import applicability, footprint, toml
from lobtui.study.models import Signal
from lobtui.study.schema import Study
from lobtui.workspace import Workspace


def launch(
    workspace: Workspace,
    session: Session,
    study: Study,
    pool: Pool,
    dev: bool = False,
    plugins: Sequence[Path] = (),
    settings: Sequence[str] = (),
) -> Run:
    """Start a new run. Its study may read files outside the workspace only if the user typed them in `settings`."""
    pool, sampled = selection.needed(pool, study), checked_samples(workspace, study, pool, dev)
    for name in study.kept_models:
        footprint.require_possible(study, name)
    signals = signal_files(workspace, study, settings)
    asked, study = study, automatic.resolved(study, pool)
    request = replace(new_request(pool, dev, plugins), settled=automatic.changes(asked, study))
    about = Queued(study.name, selection.describe_selected(sampled, study.data), sampled.simulated, dev)
    return start(workspace, session.new_run(), study, request, about, plugins, signals)


def checked_samples(workspace: Workspace, study: Study, pool: Pool, dev: bool) -> Pool:
    """The parts that the study samples. Raises if it cannot be run on them."""
    sampled = selection.sampled(pool, study.data)
    markets.require_one(workspace, sampled, study.data)
    applicability.require_used([(study, selection.data_kind(sampled, study.data))], toml.bundled(study.name))
    selection.require_both_sides(sampled, study.data, pool.seal, dev)
    return sampled


def new_request(pool: Pool, dev: bool, plugins: Sequence[Path]) -> Request:
    names = [path.name for path in plugins]
    return Request(versions(pool.parts), dev, plugins=names, sealed_from=pool.seal.date if pool.seal else None)


def versions(parts: Iterable[Part]) -> list[dict[str, str]]:
    return [{name: getattr(part, name) for name in ("id", "symbol", "date", "origin")} for part in parts]


def signal_files(workspace: Workspace, study: Study, settings: Sequence[str]) -> dict[str, Path]:
    found = {}
    for name, model in study.kept_models.items():
        if isinstance(model, Signal) and model.file:
            typed = any(s.startswith(f"models.{name}") and model.file in s for s in settings)
            path = (Path(model.file).expanduser() if typed else workspace.root / model.file).resolve()
            if not typed and not path.is_relative_to(workspace.root):
                raise InputError(
                    f"models.{name}.file lies outside the workspace, where a study may not reach by itself. "
                    f"Move it in, or name it with --set models.{name}.file=PATH."
                )
            if not path.is_file():
                raise InputError(f"models.{name}.file: {path} does not exist.")
            found[f"signals/{name}.parquet"] = path
    return found


def start(
    workspace: Workspace,
    run: Run,
    study: Study,
    request: Request,
    about: Queued,
    plugins: Sequence[Path],
    copies: dict[str, Path],
    scheduler: str | None = None,
) -> Run:
    files.write_text(run.study_file, toml.dump(study))
    run.save_request(request)
    for name, source in copies.items():
        with files.replacing(run.folder / name) as draft:
            shutil.copyfile(source, draft)
    run.session.log(Launched(run.id))
    process.spawn(workspace, run, about, plugins, scheduler)
    return run


def check_repeatable(workspace: Workspace, run: Run, plugins: Sequence[Path]) -> None:
    about = run.glance().about
    if about.is_recording:
        raise InputError("A recording is not resumed. `lobtui record` goes on with the same day.")
    if not (about.is_run or about.is_sweep or about.is_paper):  # a colleague's log could name any job
        raise InputError(f"{run.id} is neither a run nor a sweep, so it cannot be started again.")
    request = run.request()
    if request.plugins and not plugins:
        raise InputError(f"Run {run.id} used {', '.join(request.plugins)}. Pass it again with --plugin.")
    run.check_links()
    if about.is_paper and (feed := PaperRequest.of(run)).live:
        feeds.require_live_feed(workspace, feed)
    else:
        catalog.requested(workspace, request.parts)


def _require_finished(workspace: Workspace, run: Run, plugins: Sequence[Path]) -> None:
    state = run.glance()
    if state.about.is_paper:
        raise InputError(f"{run.id} is a paper run. `lobtui confirm {run.id}` backtests its rows, as a run.")
    if state.status != "finished":
        raise InputError(f"Run {run.id} is {state.status}. This needs a finished run.")
    run.verify_study()
    check_repeatable(workspace, run, plugins)


def fitted(workspace: Workspace, run: Run, plugins: Sequence[Path]) -> Fitted:
    """What a run was fitted on, if its models can be used again."""
    _require_finished(workspace, run, plugins)
    return unseen.fitted(workspace, run, toml.parse(files.read_text(run.study_file)))


def repeat(
    workspace: Workspace,
    session: Session,
    parent: Run,
    settings: Sequence[str] = (),
    plugins: Sequence[Path] = (),
    dev: bool | None = None,
    reuse_models: bool = True,
) -> Run:
    """Start a new run on exactly the parent's data."""
    state, request = parent.glance(), parent.request()
    _require_finished(workspace, parent, plugins)
    text = files.read_text(parent.study_file)
    study, before = toml.parse(text, settings), toml.parse(text)
    pool, about = catalog.requested(workspace, request.parts), state.about
    sampled, dev = selection.sampled(pool, study.data), request.dev if dev is None else dev
    seal = Seal(request.sealed_from) if request.sealed_from else None
    if seal and not dev and not request.retest and not selection.has_sealed_rows(sampled, study.data, seal):
        pool = _with_later_rows(pool, seal)
        sampled = selection.sampled(pool, study.data)
        selection.require_both_sides(sampled, study.data, seal, dev)
        request = replace(request, parts=versions(pool.parts))
        about = replace(about, data=selection.describe_selected(sampled, study.data))
    applicability.require_used([(study, selection.data_kind(sampled, study.data))], before)
    kept = [*parent.signals.glob("*.parquet"), *(parent.models.glob("*/*.safetensors") if reuse_models else ())]
    copies = {str(path.relative_to(parent.folder)): path for path in kept}
    tuned = _tunings(parent) if settings and study.backtest.strategy == before.backtest.strategy else []
    names = list(dict.fromkeys([*request.plugins, *(path.name for path in plugins)]))
    request = replace(request, dev=dev, parent=parent.id, tuned=tuned, plugins=names)
    if settings and request.retest:  # other terms are tuned for anew
        request = replace(request, retest=replace(request.retest, tunings={}))
    about = replace(about, dev=dev, parent=parent.id)
    return start(workspace, session.new_run(), study, request, about, plugins, copies)


def _with_later_rows(pool: Pool, seal: Seal) -> Pool:
    """Add the sealed rows of the same symbols that were imported or recorded after the run."""
    held, ids = {(part.kind, part.symbol, part.interval) for part in pool.parts}, {part.id for part in pool.parts}
    later = [
        part
        for part in pool.store.parts()
        if part.last_date >= seal.date and part.id not in ids and (part.kind, part.symbol, part.interval) in held
    ]
    return replace(pool, parts=shown([*pool.parts, *later]))


def _tunings(run: Run) -> list[dict[str, float]]:
    result = run.finished_result()
    return [tuning.to_json() for tuning in result.details.models[result.graded].tuned or ()]


def reprice(
    workspace: Workspace, session: Session, parent: Run, settings: Sequence[str], plugins: Sequence[Path] = ()
) -> Run:
    """Trade a finished run's predictions under other terms, or by another strategy, even if it had no backtest."""
    for setting in settings:
        if not setting.strip().startswith("backtest."):
            raise InputError(f"Only backtest keys can change without training again, and {setting!r} is not one.")
    return repeat(workspace, session, parent, ["backtest.enabled=true", *settings], plugins)


def resume(workspace: Workspace, run: Run, plugins: Sequence[Path] = (), scheduler: str | None = None) -> None:
    state = run.glance()
    if state.status not in ("stopped", "crashed", "failed"):
        raise InputError(f"Run {run.id} is {state.status}, so there is nothing to resume.")
    if scheduler and not state.about.is_sweep:
        raise InputError(f"Run {run.id} is not a sweep, so it cannot use --scheduler.")
    check_repeatable(workspace, run, plugins)
    process.spawn(workspace, run, state.about, plugins, scheduler)
