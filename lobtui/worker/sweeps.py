"""A sweep, from its trials to its winner's run."""

import os
from contextlib import closing
from pathlib import Path

from lobtui import files
from lobtui.data import catalog, holdout
from lobtui.errors import from_exit_code
from lobtui.events.fold import LIVE, RunState
from lobtui.events.types import Planned, Remark, Stage, Started, Won
from lobtui.jobs import process, runs, sweeps
from lobtui.jobs.workers import SCHEDULER
from lobtui.results.run import Headline, SweepResult, SweepTrials, Winner
from lobtui.sessions.folders import Run, new_id
from lobtui.sessions.trials import Trial, TrialOutcome
from lobtui.study import toml
from lobtui.study.trials import Plan
from lobtui.sweeps.coordinator import Coordinator
from lobtui.sweeps.workers import Cluster, Local, room_for
from lobtui.worker import queue, warm
from lobtui.workspace import Workspace


def sweep(workspace: Workspace, run: Run, plugin_files: list[Path]) -> Headline:
    plan = Plan(toml.parse(files.read_text(run.study_file)))
    run.log(Planned([axis.key for axis in plan.axes], plan.count, plan.search, plan.rank))
    if not run.state().won:
        for tried in run.state().trials.values():
            if plan.rank == "net" and tried.score is not None and tried.days is None:  # 0.2.0's, on another scale
                Trial.of(run, tried.number).forget_outcome()
        outcomes = _try_all(workspace, run, plan, plugin_files)
        best = run.state().leaderboard()[0]
        if best.score is None:
            raise from_exit_code(f"No trial finished. Trial {best.number}: {best.message}", outcomes[0].exit_code)
        run.log(Won(best.number, new_id()))  # before the run exists, so that no kill can make two of it
    state = run.state()
    assert state.won
    winner = run.session.run(state.won.run)
    run.log(Stage("running the winner"))
    if not winner.events.exists():
        sweeps.promote(workspace, run, state.won.number, winner, run.request().dev, plugin_files)
    elif winner.glance().status not in (*LIVE, "finished"):
        runs.resume(workspace, winner, plugin_files)

    def pass_on_stop(_: RunState) -> None:
        if run.stop_file.exists():
            winner.stop_file.touch()

    process.require_success(process.follow(winner, pass_on_stop))
    trials = SweepTrials(
        search=plan.search,
        rank=plan.rank,
        winner=Winner(trial=state.won.number, run=winner.id),
        trials=state.leaderboard(),
    )
    result = SweepResult.model_validate(winner.finished_result().summary() | {"run": run.id, "sweep": trials})
    run.save_result(result)
    return result.headline


def _try_all(workspace: Workspace, run: Run, plan: Plan, plugin_files: list[Path]) -> list[TrialOutcome]:
    scheduler, at_once = os.environ.get(SCHEDULER), plan.count if plan.search == "grid" else plan.round
    if not scheduler:  # of a book's rows, under one in ten is a sample on the usual clocks
        every = 1 if plan.study.samples.clock == "events" or "samples.clock" in plan.keys else 10
        parts = catalog.requested(workspace, run.request().parts).parts
        samples = sum(part.rows // (every if part.quality.executions else 1) for part in parts if part.kind == "book")
        at_once = min(at_once, room_for(samples, sum(part.rows for part in parts if part.kind != "book")))
    with queue.turn(workspace, run):
        run.log(Stage("starting"))
        if not scheduler:  # or every process would compile the same
            warm.for_study(plan.study, lambda *progress: run.log(Stage(*progress)))
        device = plan.study.train.device if plan.may_need_torch else "cpu"
        where = workspace.root, run.folder, plugin_files
        with closing(Cluster(scheduler) if scheduler else Local(device, at_once, where)) as workers:
            run.log(Started(workers.name))
            if day := run.request().sealed_from:
                run.log(Remark(f"{holdout.notice(day)} The trials do not read them."))
            for remark in workers.remarks:
                run.log(Remark(remark))
            return Coordinator(workspace, run, plan, workers, plugin_files).run()
