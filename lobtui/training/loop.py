"""The training loop, with early stopping for each member, and checkpoints."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path as FilePath

import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from lobtui import files
from lobtui.errors import LobtuiError, Stopped
from lobtui.events.types import Event, Fitted, Fitting, Step
from lobtui.models.base import State, Task
from lobtui.models.networks import Population
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training.feed import Feed
from lobtui.training.paths import Path
from lobtui.training.scoring import Scorer
from lobtui.training.step import Objective, Optimiser, Stepper, captured

REPORT_SECONDS, CHECKPOINT_SECONDS = 0.5, 5.0
_BLOWN_UP = 1e3  # times the loss of a model that knows nothing, which is about 1


@dataclass(frozen=True)
class Watch:
    """How a fit talks to its run."""

    name: str = "model"
    report: Callable[[Event], None] = lambda event: None
    should_stop: Callable[[], bool] = lambda: False
    checkpoint: FilePath | None = None


class Trainer:
    def __init__(
        self,
        network: Population,
        settings: kinds.Network,
        train: Train,
        task: Task,
        scored: int,
        path: Path,
        watch: Watch,
    ) -> None:
        self._network, self._train, self._path, self._watch = network, train, path, watch
        self._rate, self._classify = settings.rate or train.rate, task.inputs.classify
        device, members = path.device, len(network.training_members)
        self._feed = Feed(task, range(task.seed, task.seed + members), train.batch, scored, device)
        self._scorer = Scorer(task.inputs, task.validation, scored, members, device)
        targets = torch.from_numpy(task.y[task.validation]).to(device)
        self._targets = (targets.long() if self._classify else targets).expand(members, *targets.shape)
        self._objective, self._optimiser = Objective(task, settings, device), Optimiser(network, train, device)
        self._totals = torch.zeros(3, members, device=device)
        self._stepper = Stepper(network, self._feed, self._objective, self._optimiser, settings, self._totals)

        self._max_steps = min(train.max_epochs * self._feed.steps_per_epoch, train.max_steps or 2**62)
        self._validate_every = train.validate_every or max(10, len(task.validation) // (self._feed.batch * scored))
        self._step = torch.zeros((), dtype=torch.int64)
        self._best_loss, self._waited = torch.full((members,), torch.inf), torch.zeros(members, dtype=torch.int64)
        self._best = {name: torch.stack([weights] * members).cpu() for name, weights in network.member(0).items()}

    def run(self) -> tuple[State, int]:
        """Each member's best weights, and the steps taken."""
        watch, train = self._watch, self._train
        self._restore()
        parameters = sum(size for _, size in self._network.layers())
        watch.report(Fitting(watch.name, self._path.name, parameters, self._max_steps))
        step, take_step = int(self._step), None
        reported = saved = time.monotonic()
        with closing(self._feed.steps(step)) as epochs:
            while step < self._max_steps and self._going():
                epoch = next(epochs)
                rate = self._rate * train.rate_decay ** (epoch // train.decay_epochs)
                self._optimiser.set_rate(rate)
                if take_step is None:
                    self._network.train()
                    take_step = captured(self._stepper, self._changing()) if self._path.graphed else self._stepper
                take_step()
                step += 1
                due = step % self._validate_every == 0 or step == self._max_steps
                if due or time.monotonic() - reported > REPORT_SECONDS:
                    watch.report(self._progress(step, epoch, rate, time.monotonic() - reported, validate=due))
                    reported = time.monotonic()
                stopping = watch.should_stop()
                if stopping or time.monotonic() - saved > CHECKPOINT_SECONDS:
                    self._save(step)
                    saved = time.monotonic()
                if stopping:
                    raise Stopped("Stopped.")
        watch.report(Fitted(watch.name))
        return {name: weights.numpy() for name, weights in self._best.items()}, step

    def _going(self) -> list[int]:
        return [member for member, waited in enumerate(self._waited.tolist()) if waited < self._train.patience]

    def _progress(self, step: int, epoch: int, rate: float, seconds: float, validate: bool) -> Step:
        loss, hits, rows = self._totals[:, self._going()].sum(dim=1).tolist()
        self._totals.zero_()
        self._check(loss / rows, step, _BLOWN_UP)
        validation_loss, validation_accuracy = self._validate(step) if validate else (None, None)
        on_cuda = self._path.device.type == "cuda"
        return Step(
            model=self._watch.name,
            step=step,
            epoch=epoch + 1,
            loss=loss / rows,
            accuracy=hits / rows if self._classify else None,
            rate=rate,
            samples_per_s=round(rows / seconds),
            gpu_bytes=torch.cuda.memory_reserved(self._path.device) if on_cuda else None,
            validation_loss=validation_loss,
            validation_accuracy=validation_accuracy if self._classify else None,
        )

    def _validate(self, step: int) -> tuple[float, float]:
        going = self._going()
        loss, accuracy = (
            rows.mean(dim=1).cpu() for rows in self._objective(self._scorer(self._network), self._targets)
        )
        self._network.train()
        self._check(float(loss[going].mean()), step, math.inf)  # one outlier can make it huge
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

    def _check(self, loss: float, step: int, limit: float) -> None:
        if not loss < limit:
            raise LobtuiError(
                f"The loss of {self._watch.name} diverged at step {step}: it reached {loss:.3g}. Lower train.rate "
                f"(now {self._rate:g}), or tame outliers with features.clip."
            )

    def _changing(self) -> list[Tensor]:
        """Every tensor that a step writes to."""
        return [*self._network.state_dict().values(), *self._optimiser.tensors(), self._totals]

    def _checkpointed(self) -> dict[str, Tensor]:
        tensors = [*self._changing(), *self._best.values(), self._step, self._best_loss, self._waited]
        return {str(i): tensor for i, tensor in enumerate(tensors)}

    def _save(self, step: int) -> None:
        if self._watch.checkpoint:
            self._step.fill_(step)
            tensors = {name: tensor.cpu().clone() for name, tensor in self._checkpointed().items()}
            with files.replacing(self._watch.checkpoint) as scratch:
                save_file(tensors | {"random": torch.get_rng_state()}, scratch)

    def _restore(self) -> None:
        if self._watch.checkpoint and self._watch.checkpoint.exists():
            saved = load_file(self._watch.checkpoint)
            for name, tensor in self._checkpointed().items():
                tensor.copy_(saved[name])
            torch.set_rng_state(saved["random"])
            self._skip_stopped()
