"""The training loop. Each task has its own schedule, events and checkpoint, and each member its own early stopping."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing

import torch
from torch import Tensor

from lobtui.errors import LobtuiError
from lobtui.events.types import Fitted, Fitting, Step
from lobtui.models.base import State, Task
from lobtui.results.models import FitFacts
from lobtui.training import devices, progress
from lobtui.training.backends import Backend
from lobtui.training.progress import Callbacks, Checkpointer
from lobtui.training.spec import NetworkSpec
from lobtui.training.step import MemberGroup, step_function
from lobtui.training.validation import Validator

_BLOWN_UP = 1e3  # times the loss of a model that knows nothing, which is about 1
_VALIDATIONS_IN_A_CYCLE = 5
_CLIMB = 0.1  # of a cycle


def one_cycle(done: int, steps: int) -> float:
    """The share of the highest rate for the next step: a straight climb, and then a straight fall."""
    return min((done + 1) / math.ceil(_CLIMB * steps), (steps - done) / (steps - math.ceil(_CLIMB * steps) + 1))


class Fit:
    """One task's training."""

    def __init__(self, spec: NetworkSpec, task: Task, backend: Backend, callbacks: Callbacks) -> None:
        started = time.monotonic()
        self.group, self.callbacks = MemberGroup(spec, task, backend), callbacks
        self.validator = Validator(self.group, task)
        self._spec, self._backend, self._network = spec, backend, self.group.network
        self._rate = spec.settings.rate or spec.train.rate
        self._max_steps = spec.max_steps(self.group.feed.steps_per_epoch)
        rows_per_step = self.group.feed.batch * spec.scored
        # A cycle's best weights come near its end, so little is lost by validating seldom.
        seldom = math.ceil(self._max_steps / _VALIDATIONS_IN_A_CYCLE) if spec.train.schedule == "one_cycle" else 0
        affordable = self.validator.scorer.rows_run // rows_per_step
        self._validate_every = spec.train.validate_every or max(10, affordable, seldom)
        self._step, self._epoch = 0, 0
        self._training = list(range(spec.members))  # the members that have not stopped early
        torch.manual_seed(task.seed)  # for a plugin's dropout
        self._restore()
        self.epochs = self.group.steps(self._step)
        self._reported = time.monotonic()
        self.seconds = self._reported - started  # its share of the population's
        device = devices.describe(backend.device)
        callbacks.report(Fitting(callbacks.name, backend.path, self._network.size(), self._max_steps, device))

    @property
    def done(self) -> bool:
        return self._step >= self._max_steps or not self._training

    def best(self) -> State:
        return {name: weights.cpu().numpy() for name, weights in self.validator.best.items()}

    def facts(self) -> FitFacts:
        return FitFacts(
            train_seconds=round(self.seconds, 3),
            steps=self._step,
            path=self._backend.path,
            device=str(self._backend.device),
            layers=self._network.layers(),
            parameters=self._network.size(),
        )

    def before_step(self) -> None:
        self._epoch = next(self.epochs)
        self.group.optimiser.set_rate(self._current_rate())

    def after_step(self, report_seconds: float) -> None:
        self._step += 1
        validate = self._step % self._validate_every == 0 or self._step == self._max_steps
        if validate or time.monotonic() - self._reported > report_seconds:
            self.callbacks.report(self._progress(validate))
            self._reported = time.monotonic()

    def _current_rate(self) -> float:
        train = self._spec.train
        cycle = one_cycle(self._step, self._max_steps) if train.schedule == "one_cycle" else 1
        return self._rate * cycle * train.rate_decay ** (self._epoch // train.decay_epochs)

    def _progress(self, validate: bool) -> Step:
        if validate:
            self.validator()
        readout = torch.cat([self.group.totals, self.validator.latest], dim=1).cpu()  # the one wait for the device
        self.group.totals.zero_()
        loss, hits, rows = readout[self._training, :3].sum(dim=0).tolist()
        validation_loss, validation_accuracy = readout[self._training, 3:5].mean(dim=0).tolist()
        self._require_below(loss / rows, _BLOWN_UP)
        if validate:
            self._require_below(validation_loss, math.inf)  # one outlier can make it huge
            self._stop_members(waited=readout[:, 5])
        classify = self._spec.classify
        return Step(
            model=self.callbacks.name,
            step=self._step,
            epoch=self._epoch + 1,
            loss=loss / rows,
            accuracy=hits / rows if classify else None,
            rate=self._current_rate(),
            samples_per_s=round(rows / (time.monotonic() - self._reported)),
            gpu_bytes=devices.reserved_bytes(self._backend.device),
            validation_loss=validation_loss if validate else None,
            validation_accuracy=validation_accuracy if validate and classify else None,
        )

    def _stop_members(self, waited: Tensor) -> None:
        self._training = [member for member, count in enumerate(waited.tolist()) if count < self._spec.train.patience]
        if not self._backend.graphed:  # a graph computes every member, whatever it is told
            self._network.training_members = self._training

    def _require_below(self, loss: float, limit: float) -> None:
        if not loss < limit:
            raise progress.diverged(self.callbacks.name, self._step, loss, "train.rate", self._rate)

    def _checkpointed(self, step: Tensor) -> dict[str, Tensor]:
        validator = self.validator
        return progress.numbered(
            [*self.group.written(), *validator.best.values(), step, validator.best_loss, validator.waited]
        )

    def save(self) -> None:
        self.callbacks.save_checkpoint(self._checkpointed(torch.tensor(self._step)) | {"random": torch.get_rng_state()})

    def _restore(self) -> None:
        step = torch.tensor(0)
        saved, tensors = self.callbacks.load_checkpoint(), self._checkpointed(step)
        # One in another layout is passed over: training from the start gives the same weights.
        if all(name in saved and saved[name].numel() == tensor.numel() for name, tensor in tensors.items()):
            for name, tensor in tensors.items():
                tensor.copy_(saved[name].view(tensor.shape))
            self.group.totals.zero_()
            torch.set_rng_state(saved["random"])
            self._step = int(step)
            self._stop_members(self.validator.waited.cpu())


def train(fits: list[Fit]) -> Iterator[tuple[Fit, State | LobtuiError]]:
    """Step the fits together, and yield each as it ends, with its members' best weights or its error."""
    running, failed = list(fits), dict[Fit, LobtuiError]()
    graphed = fits[0].group.backend.graphed

    def save() -> None:
        for fit in set(running) - failed.keys():
            fit.save()

    checkpointer = Checkpointer(lambda: any(fit.callbacks.should_stop() for fit in running), save)
    take_step: Callable[[], None] | None = None
    stepped = len(fits)  # how many fits `take_step` computes
    with ExitStack() as stack:
        for fit in fits:
            stack.enter_context(closing(fit.epochs))
            stack.enter_context(closing(fit.validator))
        while running:
            started = time.monotonic()
            while not (ended := [fit for fit in running if fit.done or fit in failed]):
                for fit in running:
                    fit.before_step()
                take_step = take_step or _pool(running)
                take_step()
                for fit in running:
                    try:
                        fit.after_step(progress.REPORT_SECONDS * math.sqrt(len(running)))
                    except LobtuiError as error:
                        failed[fit] = error
                checkpointer.after_step()
            for fit in running:
                fit.seconds += (time.monotonic() - started) / len(running)
            for fit in ended:
                fit.callbacks.report(Fitted(fit.callbacks.name))
                yield fit, failed.get(fit) or fit.best()
                running.remove(fit)
            # Capturing costs hundreds of steps, so a graph goes on computing ended fits until they are half of it.
            if not graphed or 2 * len(running) <= stepped:
                take_step, stepped = None, len(running)
                for fit in fits:  # a graph that died after the next was captured could take its cuBLAS workspace
                    fit.validator.close()


def _pool(fits: list[Fit]) -> Callable[[], None]:
    """Join the fits into one population, and return its step."""
    take_step = step_function([fit.group for fit in fits])
    if fits[0].group.backend.graphed:
        memory_pool = None
        for fit in fits:
            memory_pool = fit.validator.capture(memory_pool)
    return take_step
