"""Launching a sweep, and making one of its trials an ordinary run."""

import math
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lobtui import files
from lobtui.data import catalog
from lobtui.data.store import Pool, Seal
from lobtui.dataset import automatic, markets, selection
from lobtui.errors import InputError
from lobtui.events.types import Queued
from lobtui.jobs import runs
from lobtui.sessions.folders import Run, Session
from lobtui.sessions.trials import Trial
from lobtui.study import applicability, toml
from lobtui.study.applicability import DataKind
from lobtui.study.data import Data
from lobtui.study.schema import Study
from lobtui.study.sweep import MAX_TRIALS
from lobtui.study.trials import Plan
from lobtui.workspace import Workspace


def launch(
    workspace: Workspace,
    session: Session,
    study: Study,
    pool: Pool,
    dev: bool = False,
    plugins: Sequence[Path] = (),
    settings: Sequence[str] = (),
    scheduler: str | None = None,
) -> Run:
    plan, needed, sampled, chosen = Plan(study), set[str](), set[str](), dict[object, DataKind]()
    checked: list[tuple[Study, DataKind]] = []

    def note_data(trial: Study) -> None:
        if (key := (trial.data.model_dump_json(), trial.has_sql)) not in chosen:
            needed.update(part.id for part in selection.needed(pool, trial).parts)
            own = selection.sampled(pool, trial.data)
            markets.require_one(workspace, own, trial.data)
            sampled.update(part.id for part in own.parts)
            chosen[key] = selection.data_kind(own, trial.data)
        checked.append((trial, chosen[key]))

    plan.check(note_data)
    applicability.require_used(checked, toml.bundled(study.name))
    selecting = [axis for axis in plan.axes if "data." in axis.key or axis.key.endswith(("sql", "only"))]
    if math.prod(len(axis.examples) for axis in selecting) > MAX_TRIALS:
        needed = {part.id for part in pool.parts}
    else:
        for values in plan.grid(selecting):
            with suppress(InputError):  # its trials will fail, and say why
                note_data(plan.trial({axis.key: axis.examples[0] for axis in plan.axes} | values))
    own = Pool(pool.store, [part for part in pool.parts if part.id in sampled])
    selection.require_both_sides(own, Data() if selecting else study.data, pool.seal, dev)
    request = runs.new_request(replace(pool, parts=[part for part in pool.parts if part.id in needed]), dev, plugins)
    data = selection.describe_selected(own, Data() if selecting else study.data)
    about = Queued(study.name, data, own.simulated, dev, job="sweep")
    signals = runs.signal_files(
        workspace, study.model_copy(update={"only": []}) if "only" in plan.keys else study, settings
    )
    return runs.start(workspace, session.new_run(), study, request, about, plugins, signals, scheduler)


def promote(workspace: Workspace, sweep: Run, number: int, run: Run, dev: bool, plugins: Sequence[Path]) -> Run:
    """Start `run` with the trial's study and models. It fits what the trial did not need."""
    runs.check_repeatable(workspace, sweep, plugins)
    state, trial = sweep.state(), Trial.of(sweep, number)
    if state.trials[number].status != "finished":
        raise InputError(f"Trial {number} is {state.trials[number].status}. This needs a finished trial.")
    asked = Plan(toml.parse(files.read_text(sweep.study_file))).trial(state.trials[number].values)
    pool, day = catalog.requested(workspace, sweep.request().parts), sweep.request().sealed_from
    study = automatic.resolved(asked, replace(pool, seal=Seal(day) if day else None))
    outcomes = filter(None, (Trial.of(sweep, other).outcome() for other in state.trials))
    spent = sorted({tuple(outcome.span) for outcome in outcomes if outcome.span})
    parts, own = runs.versions(selection.needed(pool, study).parts), selection.sampled(pool, study.data)
    request = replace(sweep.request(), parts=parts, dev=dev, parent=sweep.id, settled=automatic.changes(asked, study))
    request = replace(request, tried=len(state.trials), spent=list(map(list, spent)), graded=state.trials[number].model)
    about = Queued(
        f"{study.name} #{number}", selection.describe_selected(own, study.data), own.simulated, dev, sweep.id
    )
    copies = {str(path.relative_to(trial.folder)): path for path in trial.models.glob("*/*.safetensors")}
    copies |= {f"signals/{path.name}": path for path in sweep.signals.glob("*.parquet")}
    return runs.start(workspace, run, study, request, about, plugins, copies)
