"""The training loop. Each task has its own schedule, events and checkpoint, and each member its own early stopping."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path as FilePath

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from lobtui import files
from lobtui.errors import LobtuiError, Stopped
from lobtui.events.types import Event, Fitted, Fitting, Step
from lobtui.models.base import State, Task
from lobtui.training.recipe import Recipe
from lobtui.training.step import Part, Stepper, captured, row_losses

REPORT_SECONDS, CHECKPOINT_SECONDS = 0.5, 5.0
_BLOWN_UP = 1e3  # times the loss of a model that knows nothing, which is about 1


@dataclass(frozen=True)
class Watch:
    """How a fit talks to its run."""

    name: str = "model"
    report: Callable[[Event], None] = lambda event: None
    should_stop: Callable[[], bool] = lambda: False
    checkpoint: FilePath | None = None


class Fit:
    """One task's training."""

    def __init__(self, recipe: Recipe, task: Task, watch: Watch) -> None:
        started, train, members = time.monotonic(), recipe.train, recipe.members
        self.part, self.watch = Part(recipe, task), watch
        self._network, self._train, self._path = self.part.network, train, recipe.path
        self._rate, self._classify = recipe.settings.rate or train.rate, task.inputs.classify
        self._scorer, feed = recipe.scorer(task.validation), self.part.feed
        targets = torch.from_numpy(task.y[task.validation]).to(recipe.path.device)
        self._targets = (targets.long() if self._classify else targets).expand(members, *targets.shape)

        self._max_steps = min(train.max_epochs * feed.steps_per_epoch, train.max_steps or 2**62)
        self._validate_every = train.validate_every or max(10, self._scorer.rows_run // (feed.batch * recipe.scored))
        self._step, self._epoch = 0, 0
        self._best_loss, self._waited = torch.full((members,), torch.inf), torch.zeros(members, dtype=torch.int64)
        self._best = {n: torch.stack([weights] * members).cpu() for n, weights in self._network.member(0).items()}
        torch.manual_seed(task.seed)  # for a plugin's dropout
        self._restore()
        self.epochs = self.part.steps(self._step)
        self._reported = time.monotonic()
        self.seconds = self._reported - started  # its share of the population's
        watch.report(Fitting(watch.name, recipe.path.name, self._parameters(), self._max_steps))

    @property
    def done(self) -> bool:
        return self._step >= self._max_steps or not self._going()

    def best(self) -> State:
        return {name: weights.numpy() for name, weights in self._best.items()}

    def facts(self) -> dict[str, object]:
        about = {"path": self._path.name, "layers": self._network.layers(), "parameters": self._parameters()}
        return {"train_seconds": round(self.seconds, 3), "steps": self._step} | about

    def before_step(self) -> None:
        self._epoch = next(self.epochs)
        self.part.optimiser.set_rate(self._current_rate())

    def after_step(self, report_seconds: float) -> None:
        self._step += 1
        due = self._step % self._validate_every == 0 or self._step == self._max_steps
        if due or time.monotonic() - self._reported > report_seconds:
            self.watch.report(self._progress(time.monotonic() - self._reported, validate=due))
            self._reported = time.monotonic()

    def _parameters(self) -> int:
        return sum(size for _, size in self._network.layers())

    def _current_rate(self) -> float:
        return self._rate * self._train.rate_decay ** (self._epoch // self._train.decay_epochs)

    def _going(self) -> list[int]:
        return [member for member, waited in enumerate(self._waited.tolist()) if waited < self._train.patience]

    def _progress(self, seconds: float, validate: bool) -> Step:
        loss, hits, rows = self.part.totals[self._going()].sum(dim=0).tolist()
        self.part.totals.zero_()
        self._check(loss / rows, _BLOWN_UP)
        validation_loss, validation_accuracy = self._validate() if validate else (None, None)
        on_cuda = self._path.device.type == "cuda"
        return Step(
            model=self.watch.name,
            step=self._step,
            epoch=self._epoch + 1,
            loss=loss / rows,
            accuracy=hits / rows if self._classify else None,
            rate=self._current_rate(),
            samples_per_s=round(rows / seconds),
            gpu_bytes=torch.cuda.memory_reserved(self._path.device) if on_cuda else None,
            validation_loss=validation_loss,
            validation_accuracy=validation_accuracy if self._classify else None,
        )

    def _validate(self) -> tuple[float, float]:
        going = self._going()
        measured = row_losses(self._scorer(self._network), self._targets, self.part.class_weights, self._train.loss)
        loss, accuracy = (rows.mean(dim=1).cpu() for rows in measured)
        self._network.train()
        self._check(float(loss[going].mean()), math.inf)  # one outlier can make it huge
        for member in going:
            self._waited[member] += 1
            if loss[member] < self._best_loss[member]:
                self._best_loss[member], self._waited[member] = loss[member], 0
                for name, weights in self._network.member(member).items():
                    self._best[name][member] = weights.cpu()
        self._skip_stopped()
        return float(loss[going].mean()), float(accuracy[going].mean())

    def _skip_stopped(self) -> None:
        if not self._path.graphed:
            self._network.training_members = self._going()

    def _check(self, loss: float, limit: float) -> None:
        if not loss < limit:
            raise LobtuiError(
                f"The loss of {self.watch.name} diverged at step {self._step}: it reached {loss:.3g}. Lower "
                f"train.rate (now {self._rate:g}), or tame outliers with features.clip."
            )

    def _checkpointed(self, step: Tensor) -> dict[str, Tensor]:
        tensors = [*self.part.changing(), *self._best.values(), step, self._best_loss, self._waited]
        return {str(i): tensor for i, tensor in enumerate(tensors)}

    def save(self) -> None:
        if self.watch.checkpoint:
            tensors = {name: each.cpu().clone() for name, each in self._checkpointed(torch.tensor(self._step)).items()}
            with files.replacing(self.watch.checkpoint) as scratch:
                scratch.write_bytes(save(tensors | {"random": torch.get_rng_state()}))

    def _restore(self) -> None:
        if not self.watch.checkpoint or not self.watch.checkpoint.exists():
            return
        step = torch.tensor(0)
        saved, tensors = load_file(self.watch.checkpoint), self._checkpointed(step)
        # One in another layout is passed over: training from the start gives the same weights.
        if all(name in saved and saved[name].numel() == tensor.numel() for name, tensor in tensors.items()):
            for name, tensor in tensors.items():
                tensor.copy_(saved[name].view(tensor.shape))
            self.part.totals.zero_()
            torch.set_rng_state(saved["random"])
            self._step = int(step)
            self._skip_stopped()


def train(fits: list[Fit]) -> Iterator[tuple[Fit, State | LobtuiError]]:
    """Step the fits together, and yield each as it ends, with its members' best weights or its error."""
    failed: dict[Fit, LobtuiError] = {}
    with ExitStack() as stack:
        for fit in fits:
            stack.enter_context(closing(fit.epochs))
        saved = time.monotonic()
        while fits:
            take_step: Callable[[], None] | None = None
            started = time.monotonic()
            while not (ended := [fit for fit in fits if fit.done or fit in failed]):
                for fit in fits:
                    fit.before_step()
                take_step = take_step or _stepper([fit.part for fit in fits])
                take_step()
                for fit in fits:
                    try:
                        fit.after_step(REPORT_SECONDS * math.sqrt(len(fits)))
                    except LobtuiError as error:
                        failed[fit] = error
                stopping = any(fit.watch.should_stop() for fit in fits)
                if stopping or time.monotonic() - saved > CHECKPOINT_SECONDS:
                    for fit in set(fits) - failed.keys():
                        fit.save()
                    saved = time.monotonic()
                if stopping:
                    raise Stopped("Stopped.")
            for fit in fits:
                fit.seconds += (time.monotonic() - started) / len(fits)
            for fit in ended:
                fit.watch.report(Fitted(fit.watch.name))
                yield fit, failed.get(fit) or fit.best()
            fits = [fit for fit in fits if fit not in ended]


def _stepper(parts: list[Part]) -> Callable[[], None]:
    stepper = Stepper(parts)
    if not parts[0].recipe.path.graphed:
        return stepper
    return captured(stepper, [tensor for part in parts for tensor in part.changing()])
