"""Starting a paper run: a finished run's model, traded event by event. It never sends a real order."""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from pathlib import Path

from lobtui import files
from lobtui.data import catalog, holdout, intervals
from lobtui.data.feeds import DEPTHS, INTERVALS, Record
from lobtui.data.store import Pool
from lobtui.dataset import selection, unseen
from lobtui.dataset.unseen import Fitted, Unseen
from lobtui.errors import InputError, unknown
from lobtui.events.types import Queued
from lobtui.jobs import feeds, runs
from lobtui.sessions.folders import Run, Session
from lobtui.sessions.paper import PaperRequest, made_ns, traded_run
from lobtui.study import streamable, toml
from lobtui.workspace import Workspace

# Where stored rows are played with no speed given, so that they can be watched.
BOOK_SPEED, BARS_A_SECOND = 20.0, 10


def start(
    workspace: Workspace,
    session: Session,
    parent: Run,
    model: str | None = None,
    *,
    data: Pool | None = None,
    speed: float | None = None,
    live: bool = False,
    seconds: float | None = None,
    plugins: Sequence[Path] = (),
) -> Run:
    """Trade `data`, or Binance's stream, or else the stored rows after those that the model was fitted on.

    A paper run stands for the run whose model it traded.
    """
    check_options(data is not None, speed, live, seconds)
    if parent.glance().about.is_paper:
        parent, model = traded_run(workspace, parent), model or PaperRequest.of(parent).model
    fitted = runs.fitted(workspace, parent, plugins)
    result = parent.finished_result()
    if model and model not in result.models:
        raise unknown("model", model, result.models)
    model = result.last_choice(model)
    streamable.require_streamable(fitted.study)
    if live:
        rows, feed = _live(fitted, model, seconds)
        feeds.require_live_feed(workspace, feed)
        what, pool = selection.describe(rows.sampled, feed.interval, ["live"]), replace(rows.pool, parts=[])
    else:
        rows, hides = _stored(workspace, parent, fitted, data)
        streamable.require_fitted(fitted.study, bool(result.strategies), rows.symbols, fitted.symbols)
        speed = speed or (math.inf if data else _watchable(rows))
        skips = bool(data) and unseen.skips_since(made_ns(parent), fitted, rows, catalog.available(workspace))
        feed = PaperRequest(
            model,
            rows.symbols,
            len(rows.traded_symbols),
            rows.start_ns,
            rows.start_seq,
            speed=None if speed == math.inf else speed,
            hides_sealed=hides,
            skips_forward=skips,
        )
        what, pool = (replace(rows, pool=holdout.visible(rows.pool)) if hides else rows).describe(), rows.pool
    run = session.new_run()
    feed.save(run)
    request = replace(runs.new_request(pool, False, plugins), parent=parent.id)
    about = Queued(rows.study.name, what, rows.sampled.simulated, parent=parent.id, job="paper")
    return runs.start(workspace, run, rows.study, request, about, plugins, {})


def repeat(workspace: Workspace, session: Session, paper: Run, plugins: Sequence[Path] = ()) -> Run:
    """Trade exactly the stored rows that a paper run did, as fast as it can."""
    runs.check_repeatable(workspace, paper, plugins)
    run, study = session.new_run(), toml.parse(files.read_text(paper.study_file))
    replace(PaperRequest.of(paper), speed=None).save(run)
    return runs.start(workspace, run, study, paper.request(), paper.glance().about, plugins, {})


def check_options(has_data: bool, speed: float | None, live: bool, seconds: float | None) -> None:
    if live and (has_data or speed is not None):
        raise InputError("--live follows the market in its own time, so it takes neither --data nor --speed.")
    if seconds is not None and not live:
        raise InputError("--seconds is for --live. Stored rows are traded to their end.")
    if speed is not None and not speed > 0:
        raise InputError("--speed must be above zero. 1 is real time, and inf is as fast as it can.")


def _watchable(rows: Unseen) -> float:
    interval = selection.interval(rows.sampled, rows.study.data)
    return BARS_A_SECOND * intervals.length_ns(interval) / 1e9 if interval else BOOK_SPEED


def _stored(workspace: Workspace, parent: Run, fitted: Fitted, data: Pool | None) -> tuple[Unseen, bool]:
    """The rows, and whether the sealed ones are left out. They are, unless the run was itself tested on them."""
    request = parent.request()
    rows = unseen.given(workspace, fitted, data) if data else unseen.later(fitted, catalog.available(workspace))
    is_its_own = rows and rows.start_ns < fitted.until_ns and fitted.saw_any(rows.sampled.parts)
    if request.dev and (is_its_own or not data):
        raise InputError(
            f"Run {parent.id} was made with --dev, and paper trading would spend its test rows. "
            "Confirm it first, or give later --data or --live."
        )
    if rows is None:
        raise InputError("The store has no rows after those that the model was fitted on. Give --data or --live.")
    seal = rows.pool.seal
    hides = bool(seal and (request.dev or request.sealed_from != seal.date))
    if seal and hides and rows.first_date >= seal.date:
        raise InputError(
            f"{holdout.notice(seal.date)} There are no others to trade, and only a run that was tested on the "
            "holdout may trade it."
        )
    return rows, hides


def _live(fitted: Fitted, model: str, seconds: float | None) -> tuple[Unseen, PaperRequest]:
    parts, study = fitted.parts, fitted.study
    if other := next((part for part in parts if part.simulated or part.instrument != "crypto"), None):
        raise InputError(f"--live follows Binance, where {other.symbol} is not traded. Play stored rows instead.")
    interval = selection.interval(replace(fitted.pool, parts=parts), study.data)
    if interval and (parts[0].kind != "bars" or study.data.decide_at or interval not in INTERVALS):
        raise InputError(f"--live takes Binance's own bars, at {', '.join(INTERVALS)}. This study makes others.")
    levels = max(min(study.features.levels, *(part.levels for part in parts)), DEPTHS[-1])
    job, start_ns = Record(fitted.symbols, levels, seconds), time.time_ns()
    feed = PaperRequest(
        model,
        job.symbols,
        len(job.symbols),
        start_ns,
        live=True,
        interval=interval,
        history_ns=min(part.first_ts_ns for part in parts),
        levels=levels,
        seconds=seconds,
        hosts=job.hosts,
    )
    # Its rows are counted from the run's first day, whatever earlier ones are fetched before it is resumed.
    first_day = study.data.start or date.fromisoformat(min(part.date for part in parts))
    study = study.model_copy(update={"data": study.data.model_copy(update={"start": first_day})})
    return Unseen(unseen.with_symbols(study, job.symbols), fitted.pool, start_ns), feed
