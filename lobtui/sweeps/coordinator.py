"""Handing out a sweep's trials, and logging how each ends. Only this writes the sweep's log."""

import math
import time
from collections import Counter
from concurrent.futures import FIRST_COMPLETED, CancelledError, Future, wait
from dataclasses import replace
from functools import cache
from pathlib import Path

from lobtui import files
from lobtui.errors import LESS_MEMORY, InputError, LobtuiError, Stopped
from lobtui.events.types import Stage, Tried
from lobtui.sessions import vitals
from lobtui.sessions.folders import Run
from lobtui.sessions.trials import Trial, TrialOutcome
from lobtui.study.networks import UNSHAPING, Network
from lobtui.study.schema import Study
from lobtui.study.trials import Plan, Values, data_of
from lobtui.sweeps.workers import SCHEDULER_LOST, Workers
from lobtui.workspace import Workspace

MAX_GROUP, MAX_RIVALS = 32, 50
LOSSES_ALONE = 3  # a trial that ends its worker this often, with no other beside it, has failed
POLL_SECONDS = 0.2


class Coordinator:
    def __init__(self, workspace: Workspace, sweep: Run, plan: Plan, workers: Workers, plugins: list[Path]) -> None:
        self._workspace, self._sweep, self._plan, self._workers, self._plugins = (
            workspace,
            sweep,
            plan,
            workers,
            plugins,
        )
        self._logged, self._stage = dict(sweep.state().trials), Stage("")
        self._studies: dict[int, Study] = {}
        self._loss_of = cache(self._loss_of_trial)
        self._outcomes: dict[int, TrialOutcome] = {}

    def run(self) -> list[TrialOutcome]:
        """Every trial's outcome. A resumed sweep chooses the same trials again, and finds most of them done."""
        plan = self._plan
        if plan.search == "grid":
            self._round(list(plan.grid()))
        while len(self._outcomes) < plan.count:
            from lobtui.sweeps.search import suggest

            earlier = [outcome.tried for _, outcome in sorted(self._outcomes.items())]
            count = min(plan.round, plan.count - len(earlier))
            # What was chosen before stands, even if another release of Optuna would choose otherwise.
            numbers = range(len(earlier) + 1, len(earlier) + count + 1)
            chosen = [self._logged[number].values for number in numbers if number in self._logged]
            if len(chosen) < count:
                chosen += [values for values in suggest(plan, earlier, count) if values not in chosen]
            if not chosen:
                break
            self._round(chosen[:count])
        return [outcome for _, outcome in sorted(self._outcomes.items())]

    def _round(self, chosen: list[Values]) -> None:
        earlier, waiting = dict(self._outcomes), []
        for number, values in enumerate(chosen, len(earlier) + 1):
            tried = Tried(number, values)
            try:
                self._studies[number] = self._plan.trial(values)
            except InputError as error:
                self._fail(tried, " ".join(str(error).split()), error.exit_code)
            if not self._collect(number):
                waiting.append(tried)
        kinds = {tried.number: _kind(self._studies[tried.number]) for tried in waiting}
        waiting.sort(key=lambda tried: kinds[tried.number])
        going: dict[Future[None], list[Tried]] = {}
        losses: Counter[int] = Counter()
        kills: dict[int, object] = {}  # the system's count, when each trial was last handed out
        while waiting or going:
            self._heed_stop(going)
            workers = self._workers.count()
            while waiting and len(going) < workers:
                # Groups shrink towards the end, so that the workers finish together.
                size = min(math.ceil(len(waiting) / (2 * workers - 1)), MAX_GROUP)
                size = 1 if waiting[0].number in losses else size
                group = [tried for tried in waiting[:size] if kinds[tried.number][0] == kinds[waiting[0].number][0]]
                going[self._submit(group, earlier)], waiting = group, waiting[len(group) :]
                kills[group[0].number] = vitals.kills()
            self._say(Stage("trials" if workers else "waiting for workers", len(self._outcomes), self._plan.count))
            time.sleep(0 if going else POLL_SECONDS)
            ended = wait(going, POLL_SECONDS, FIRST_COMPLETED).done
            for future, group in list(going.items()):
                left = [tried for tried in group if not self._collect(tried.number)]
                if future in ended and self._was_lost(future, going):
                    losses.update({tried.number: len(group) == 1 for tried in left})
                    for tried in left:
                        if losses[tried.number] >= LOSSES_ALONE:
                            self._fail(tried, _lost(kills[tried.number] != vitals.kills()), 1)
                    waiting = [tried for tried in left if not self._collect(tried.number)] + waiting
                if future in ended:
                    del going[future]

    def _submit(self, group: list[Tried], earlier: dict[int, TrialOutcome]) -> Future[None]:
        for tried in group:
            self._log(tried)
        wanted = [(tried, self._rivals(tried.number, earlier)) for tried in group]
        arguments = (self._workspace.root, self._sweep.folder, wanted, self._plugins, self._workers.device)
        return self._workers.submit("lobtui.sweeps.group:attempt", *arguments)

    def _rivals(self, number: int, earlier: dict[int, TrialOutcome]) -> list[list[float]]:
        """The losses of the latest finished trials whose loss means the same."""
        own = self._loss_of(number) if self._plan.options.prune else None
        finished = (other for other, outcome in earlier.items() if outcome.tried.status == "finished")
        return [earlier[n].losses for n in finished if own and earlier[n].losses and self._loss_of(n) == own][
            -MAX_RIVALS:
        ]

    def _loss_of_trial(self, number: int) -> object:
        study = self._studies[number]
        model, *others = (study.kept_models[name] for name in self._plan.ranked(study))
        if others or not isinstance(model, Network):
            return None
        return data_of(study), model.class_weights, study.train.loss, study.train.validate_every

    def _was_lost(self, future: Future[None], going: dict[Future[None], list[Tried]]) -> bool:
        try:
            future.result()
        except self._workers.lost:
            return True
        except CancelledError:
            raise LobtuiError(SCHEDULER_LOST) from None
        except Stopped:
            self._heed_stop(going)
            raise LobtuiError("A worker cannot see the sweep's lock. The file system must support flock.") from None
        return False

    def _heed_stop(self, going: dict[Future[None], list[Tried]]) -> None:
        if self._sweep.stop_file.exists() or not self._sweep.events.exists():
            for number in (tried.number for group in going.values() for tried in group):
                while files.is_held(Trial.of(self._sweep, number).lock):  # until it has saved its checkpoint
                    time.sleep(0.02)
                self._collect(number)
            raise Stopped("Stopped.")

    def _fail(self, tried: Tried, message: str, exit_code: int) -> None:
        outcome = TrialOutcome(replace(tried, status="failed", message=message), exit_code=exit_code)
        Trial.of(self._sweep, tried.number).save_outcome(outcome)

    def _collect(self, number: int) -> bool:
        """Whether the trial has ended."""
        if number not in self._outcomes and (outcome := Trial.of(self._sweep, number).outcome()):
            self._outcomes[number] = outcome
            self._log(outcome.tried)
        return number in self._outcomes

    def _log(self, tried: Tried) -> None:
        if self._logged.get(tried.number) != tried:
            self._logged[tried.number] = tried
            self._sweep.log(tried)

    def _say(self, stage: Stage) -> None:
        if stage != self._stage:
            self._stage = stage
            self._sweep.log(stage)


def _lost(system_killed: bool) -> str:
    if system_killed:
        return f"Its worker died each time, the last as the system killed a process for lack of memory. {LESS_MEMORY}."
    return "Its worker died each time. It may need more memory than there is."


def _kind(study: Study) -> tuple[str, str]:
    """Trials in this order have their data, and then the shape of their networks, in common with their neighbours."""
    shapes = [model.model_dump(exclude=UNSHAPING) for model in study.kept_models.values()]
    return data_of(study), repr([shapes, study.train.mode, study.train.batch, study.train.warmup, study.train.loss])
