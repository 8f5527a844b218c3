"""What a worker does: trials on the same data, from one loading of it, with their networks as populations.

It may be asked twice. A trial's lock and its outcome see to it that each is finished once.
"""

import hashlib
import os
import shutil
import threading
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

from lobtui import files, memory, plugins
from lobtui.audit import validation_overlap
from lobtui.data import catalog
from lobtui.data.store import Pool
from lobtui.dataset import automatic, selection
from lobtui.dataset.prepared import Dataset
from lobtui.errors import InputError, LobtuiError, Stopped, explain, is_out_of_memory
from lobtui.events.types import Event, Queued, Started, Step, Tried
from lobtui.machine import Device
from lobtui.pipeline import looks
from lobtui.pipeline.context import RunContext
from lobtui.pipeline.fitting import FoldFitter, fit_together
from lobtui.pipeline.preparing import prepare
from lobtui.sessions.folders import Follower, Run
from lobtui.sessions.trials import Trial, TrialOutcome
from lobtui.study import toml
from lobtui.study.schema import Study
from lobtui.study.trials import Plan, Values, backtest_in_training, data_of
from lobtui.sweeps import ranking
from lobtui.sweeps.coordinator import MAX_GROUP
from lobtui.training import factory
from lobtui.workspace import Workspace

_ONE_AT_A_TIME = threading.Lock()  # torch's generator and thread count belong to the whole process
_CHECKED: set[tuple[Path, str]] = set()  # the sweeps and data in which this process has found no leak
Rivals = list[list[float]]  # the validation losses of earlier trials


class Pruned(LobtuiError):
    pass


@dataclass(frozen=True)
class _Watched(Trial):
    """Judges its own validation losses as it logs them."""

    rivals: Rivals = field(default_factory=list, compare=False)

    @cached_property
    def _follower(self) -> Follower:
        return Follower(self)

    def losses(self) -> list[float]:
        steps = [step for fit in self._follower.poll().fits.values() for step in fit.steps]
        return list(accumulate((step.validation_loss for step in steps if step.validation_loss is not None), min))

    def log(self, event: Event) -> None:
        super().log(event)
        if self.rivals and isinstance(event, Step) and event.validation_loss is not None:
            from lobtui.sweeps.search import hopeless

            if hopeless(self.losses(), self.rivals):
                raise Pruned(f"At step {event.step:,} its validation loss was above the median of earlier trials'.")


@dataclass(kw_only=True)
class _Context(RunContext):
    sweep: Run

    def should_stop(self) -> bool:
        return self.sweep.stop_file.exists() or not files.is_held(self.sweep.lock)


def survey_gpus(device: str) -> list[Device]:
    """Asked through this module, so that a worker has loaded the pipeline by the time that it answers."""
    if device == "cpu":
        return []
    from lobtui.training import devices

    return devices.started(device)


def trains_on_gpu(root: Path, folder: Path, plugin_files: list[Path]) -> bool:
    """Whether `auto` would give a GPU any model of a group of trials like the sweep's first."""
    plugins.load(plugin_files)
    return _Group(Workspace(root), Run(folder), plugin_files).trains_on_gpu()


def attempt(
    root: Path, folder: Path, wanted: list[tuple[Tried, Rivals]], plugin_files: list[Path], device: str | None
) -> None:
    sweep = Run(folder)
    if not sweep.study_file.exists():
        raise LobtuiError(f"The worker on {os.uname().nodename} cannot see {folder}. Workers must share the workspace.")
    with _ONE_AT_A_TIME, ExitStack() as held:
        plugins.load(plugin_files)
        group = _Group(Workspace(root), sweep, plugin_files, device)
        for tried, rivals in sorted(wanted, key=lambda pair: pair[0].number):
            trial = _Watched(Trial.of(sweep, tried.number).folder, rivals)
            held.enter_context(files.hold(trial.lock))
            if not trial.outcome():
                group.add(trial, tried)
        group.run(held)


def _ends_sweep(error: Exception) -> bool:
    """A stop or a full disk is no fault of the trials, so they stay to be done."""
    return isinstance(error, Stopped | OSError) and not is_out_of_memory(error)


def _copy_missing(source: Path, target: Path) -> None:
    for path in source.glob("*/*.safetensors"):
        if not (copy := target / path.relative_to(source)).exists():
            with files.replacing(copy) as draft:
                shutil.copyfile(path, draft)


class _Group:
    def __init__(self, workspace: Workspace, sweep: Run, plugin_files: list[Path], device: str | None = None) -> None:
        self._workspace, self._sweep, self._plugins, self._device = workspace, sweep, plugin_files, device
        self._plan = Plan(toml.parse(files.read_text(sweep.study_file)))
        self._left: dict[int, tuple[_Context, _Watched, Tried]] = {}
        self._span: list[int] | None = None

    def add(self, trial: _Watched, tried: Tried) -> None:
        self._left[tried.number] = self._context(trial, tried.values), trial, tried

    def _context(self, run: Run, values: Values) -> _Context:
        study = self._plan.trial(values)
        with suppress(InputError):  # loading the data will say so, and end this trial alone
            study = automatic.resolved(study, self._pool)
        train = study.train.model_copy(update={"device": self._device or study.train.device})
        study = study.model_copy(update={"only": self._plan.ranked(study), "train": train})
        return _Context(self._workspace, run, study, True, self._plugins, sweep=self._sweep)

    def trains_on_gpu(self) -> bool:
        with ExitStack() as held:
            run = Run(held.enter_context(files.scratch(self._workspace.scratch)))
            run.log(Queued("scout"))
            try:
                context = self._context(run, {axis.key: axis.examples[0] for axis in self._plan.axes})
                fitter = FoldFitter(context, self._load(context.study, held), 0)
                return any(
                    fitter.create(name, name, fitter.path(name)).trains_on_gpu(fitter.task(name), self._copies)
                    for name in context.study.kept_models
                    if name not in context.study.blends
                )
            except InputError:  # that trial will say so itself, and the others choose for themselves
                return True

    @property
    def _copies(self) -> int:
        return 1 if self._plan.shares_models else min(self._plan.count, MAX_GROUP)

    def run(self, held: ExitStack) -> None:
        fitters: dict[int, FoldFitter] = {}
        if not self._left:
            return
        for context, _, _ in self._left.values():
            context.run.log(Queued(context.study.name, dev=True))
            context.stage("features")
        with self._failing(*self._left):
            shared = self._load(next(iter(self._left.values()))[0].study, held)
        for number, (context, _, _) in list(self._left.items()):
            with self._failing(number):
                context.run.log(Started(factory.device_name(context.study.train.device)))
                fitters[number] = FoldFitter(context, shared.with_study(context.study), 0)
                looks.record_validation(context, fitters[number].dataset, self._sweep.signals)
        if memory.share() < memory.limit():  # a fit that needs more than this process's share waits to go alone
            fits_share = all(fitter.needed_bytes <= memory.share() for fitter in fitters.values())
            held.enter_context(files.hold(self._sweep.folder / "memory.lock", shared=fits_share))
        try:
            if not self._plan.shares_models:
                fit_together(list(fitters.values()), repeats=self._plan.count)
        except Exception as error:  # such as a network that cannot be built. Each goes on alone, to find whose it was
            if _ends_sweep(error):
                raise
            traceback.print_exc()
        for number in list(fitters):
            with self._failing(number):
                fitter = fitters.pop(number)
                if self._plan.shares_models:
                    self._fit_once(fitter)
                names = [name for name in fitter.study.kept_models if name in fitter.study.only]
                (score, value), model = ranking.best(fitter, names, self._plan.rank)
                seconds = round(sum(facts.train_seconds for facts in fitter.facts.values()), 3)
                days = ranking.validation_days(fitter.dataset) if self._plan.rank == "net" else None
                self._end(number, status="finished", score=score, value=value, model=model, seconds=seconds, days=days)

    def _fit_once(self, fitter: FoldFitter) -> None:
        """The first trial to come here, in any worker, fits the models. The others wait, and copy them."""
        key = hashlib.sha256(repr(backtest_in_training(fitter.study)).encode()).hexdigest()[:12]
        shared, own = self._sweep.models / key, fitter.context.run.models
        with files.hold(shared / "lock"):
            _copy_missing(shared, own)
            fit_together([fitter])
            _ = fitter.models
            _copy_missing(own, shared)

    @cached_property
    def _pool(self) -> Pool:
        request = self._sweep.request()
        return catalog.for_run(self._workspace, request.parts, request.sealed_from, dev=True)

    def _load(self, study: Study, held: ExitStack) -> Dataset:
        pool = selection.needed(self._pool, study)
        key = self._sweep.folder, data_of(study)
        preparing = prepare(self._workspace, pool, study, self._sweep.signals, check_leaks=key not in _CHECKED)
        dataset = held.enter_context(preparing)
        _CHECKED.add(key)
        self._span = validation_overlap.validation_span(dataset)
        return dataset

    @contextmanager
    def _failing(self, *numbers: int) -> Iterator[None]:
        """An error here ends these trials, unless it ends the sweep."""
        try:
            yield
        except Exception as error:
            if _ends_sweep(error):
                raise
            if not isinstance(error, LobtuiError):
                traceback.print_exc()
            message, exit_code = explain(next(filter(None, (plugins.blame(error, p) for p in self._plugins)), error))
            for number in numbers:
                self._end(
                    number, exit_code, status="pruned" if isinstance(error, Pruned) else "failed", message=message
                )

    def _end(self, number: int, exit_code: int = 0, **result: Any) -> None:
        _, trial, tried = self._left.pop(number)
        trial.save_outcome(TrialOutcome(replace(tried, **result), self._span, trial.losses(), exit_code))
        for checkpoint in trial.models.glob("*/*.checkpoint"):
            checkpoint.unlink()
