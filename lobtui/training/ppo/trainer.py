"""PPO, top to bottom: play, estimate advantages, improve, validate. Seeds train side by side and share nothing.

Every draw depends only on a seed and the number of the update, so a resumed run ends on the same weights.
"""

import math
import time

import numpy as np
import torch
from safetensors.torch import load_file, save_file
from torch import Tensor

from lobtui import files
from lobtui.backtest.environment import Environment, Shelf, Venue
from lobtui.errors import LobtuiError, Stopped
from lobtui.events.types import Fitted, Fitting, Step
from lobtui.models.base import Task
from lobtui.study.training import Train
from lobtui.training.loop import CHECKPOINT_SECONDS, REPORT_SECONDS, Watch
from lobtui.training.paths import Path
from lobtui.training.ppo import acting, objective
from lobtui.training.ppo.policy import Policy
from lobtui.training.step import Optimiser

VALIDATIONS = 25  # unless they would take longer than training
TAPE_VISITS = 3  # how often each tape is read, when the days do not fit in memory together


class Trainer:
    def __init__(self, policy: Policy, train: Train, task: Task, venue: Venue, path: Path, watch: Watch) -> None:
        self._policy, self._task, self._path, self._watch = policy, task, path, watch
        settings = self._settings = policy.settings
        members = self._members = len(policy.weights)
        self._training, self._validation = (
            Shelf(venue, rows, task.inputs.x, policy.lags) for rows in (task.train, task.validation)
        )
        self.unit = self._training[len(self._training) - 1].usual_move()
        self._objective = objective.fused if path.name == "fused" else objective.plain
        self._values = objective.fused_values if path.name == "fused" else objective.plain_values
        self._optimiser = Optimiser(policy, Train(optimiser="adam", l2=0), path.device)
        self._optimiser.set_rate(settings.rate)

        # A step, as `train.max_steps` counts them, is the optimiser's. An epoch is as many decisions as there are rows.
        self._decisions, self._steps = settings.environments * settings.horizon, settings.epochs * settings.minibatches
        updates = math.ceil(min(settings.steps, train.max_epochs * len(task.train)) / self._decisions)
        self.max_steps = min(updates * self._steps, train.max_steps or 2**62)
        self._updates = math.ceil(self.max_steps / self._steps)
        usual = max(self._updates / VALIDATIONS, len(task.validation) / self._decisions)
        self._validate_every = math.ceil(train.validate_every / self._steps if train.validate_every else usual)

        self._tape = -1
        self._memory = policy.blank(settings.environments)
        self._scale = torch.zeros(members, 1, 1, device=path.device)
        self.best, self.best_return = policy.weights.detach().cpu().clone(), torch.full((members,), -torch.inf).double()

    def run(self) -> None:
        watch, parameters = self._watch, self._policy.weights.shape[1]
        watch.report(Fitting(watch.name, self._path.name, parameters, self.max_steps))
        lately: list[dict[str, float]] = []
        first = self._restore()
        reported = saved = time.monotonic()
        for update in range(first, self._updates):
            self._turn_to(update)
            randoms = [np.random.default_rng([self._task.seed + m, update]) for m in range(self._members)]
            played, measures = self._play(randoms)
            steps = min(self._steps, self.max_steps - update * self._steps)
            lately.append(measures | self._improve(played, randoms, steps))
            done = update + 1
            due = done % self._validate_every == 0 or done == self._updates
            if due or time.monotonic() - reported > REPORT_SECONDS:
                watch.report(self._progress(done, lately, time.monotonic() - reported, due))
                reported, lately = time.monotonic(), []
            stopping = watch.should_stop()
            if stopping or time.monotonic() - saved > CHECKPOINT_SECONDS:
                self._save(done)
                saved = time.monotonic()
            if stopping:
                raise Stopped("Stopped.")
        watch.report(Fitted(watch.name))

    @torch.no_grad()
    def _play(self, randoms: list[np.random.Generator]) -> tuple[list[Tensor], dict[str, float]]:
        """`horizon` steps of every episode. One that ends on the way waits, and its spare steps have no weight."""
        policy, settings, world = self._policy, self._settings, self._world
        shape, tape = (self._members, settings.environments, settings.horizon), world.tape

        def tensor(array: np.ndarray, dtype: type = np.float32) -> Tensor:
            return torch.from_numpy(array.astype(dtype, copy=False)).to(self._path.device).unflatten(0, shape[:2])

        over = world.over
        for member, which in enumerate(map(np.flatnonzero, over.reshape(shape[:2]))):
            world.start(which + member * shape[1], *tape.draw(randoms[member], len(which), settings.episode))
        memory = self._memory * tensor(~over)[..., None]
        decisions = world.ahead(settings.horizon + 1)
        lags = tensor(tape.first_lag[decisions], np.int64)
        read, remembered = policy.read(self._x, lags[..., :-1], memory)
        self._memory.copy_(remembered)
        mid, luck = tape.mid[decisions[:, :-1]].reshape(shape), np.stack([r.random(shape[1:]) for r in randoms])
        stances = world.stances.reshape(*shape[:2], -1).copy()
        acted = acting.act(policy, read, mid, luck, self.unit, tape.venue.shorts, stances)
        actions, logs = (each.reshape(-1, settings.horizon) for each in acted[:2])
        outcome = world.step(actions)
        seen, rewards, steps = tensor(outcome.seen), tensor(outcome.rewards), tensor(outcome.steps)[..., None]

        # Generalised advantage estimation. Only ruin is terminal: any other last state is bootstrapped by its value.
        read = torch.cat([read, policy.read(self._x, lags[..., -1:], remembered)[0]], 2)
        times = torch.arange(settings.horizon + 1, device=steps.device)
        values = self._values(policy, torch.cat([read, seen], -1).flatten(1, 2)).view(*shape[:2], -1)
        values *= times < steps + tensor(~outcome.ruined)[..., None]
        live = times[:-1] < steps
        share = live / live.sum((1, 2), keepdim=True)

        def mean(each: Tensor) -> Tensor:
            return (each * share).sum((1, 2), keepdim=True)

        def variance(each: Tensor) -> Tensor:
            return mean((each - mean(each)).square())

        # Rewards are tiny. The first that a seed meets set the scale on which its values are about 1.
        usual = (mean(rewards.square()) / max(1 - settings.discount**2, 1 / settings.episode)).sqrt()
        self._scale.copy_(self._scale.where(self._scale > 0, usual))
        scaled = rewards / self._scale.clamp(min=1e-12)
        surprises = (scaled + settings.discount * values[..., 1:] - values[..., :-1]) * live
        gaps = (times[:-1, None] - times[:-1]).clamp(min=0)
        advantages = surprises @ ((settings.discount * settings.gae) ** gaps).tril()
        returns = advantages + values[..., :-1]
        explained = 1 - variance(advantages) / variance(returns).clamp(min=1e-12)
        advantages = (advantages - mean(advantages)) / (variance(advantages).sqrt() + 1e-8)

        records = torch.stack([tensor(actions), tensor(logs), advantages, returns, share * settings.minibatches], -1)
        measures = {"reward": mean(rewards), "explained_variance": explained, "turnover": mean(seen[..., 1:, 2].abs())}
        numbers = {name: float(each.mean()) for name, each in measures.items()}
        return [lags[..., :-1], memory, seen[:, :, :-1], records], numbers | {"decisions": float(steps.sum())}

    def _improve(self, played: list[Tensor], randoms: list[np.random.Generator], steps: int) -> dict[str, float]:
        """Minibatches are whole episodes, so that a core's memory can be trained through them."""
        policy, settings, count = self._policy, self._settings, self._settings.environments
        orders = [np.concatenate([r.permutation(count) for _ in range(settings.epochs)]) for r in randoms]
        order = torch.from_numpy(np.stack(orders) + count * np.arange(self._members)[:, None]).to(self._path.device)
        played = [each.flatten(0, 1) for each in played]
        totals = torch.zeros(self._members, len(objective.MEASURES), device=self._path.device)
        for batch in order.chunk(self._steps, 1)[:steps]:
            lags, memory, seen, records = (
                each.index_select(0, batch.flatten()).unflatten(0, batch.shape) for each in played
            )
            inputs = torch.cat([policy.read(self._x, lags, memory)[0], seen], -1)
            measures = self._objective(policy, inputs.flatten(1, 2), records.flatten(1, 2))
            (gradient,) = torch.autograd.grad(measures[:, 0].sum(), policy.weights)
            excess = (gradient.norm(dim=1, keepdim=True) / settings.gradient_norm).clamp(min=1)
            self._optimiser.update([gradient / excess])
            totals += measures.detach()
        return dict(zip(objective.MEASURES, (totals.mean(0) / steps).tolist(), strict=True))

    def _validate(self) -> float:
        """Keeps each member's best weights, by what its greedy policy earns: each day's net profit, over capital."""
        everyone, earned = np.arange(self._members), torch.zeros(self._members, dtype=torch.float64)
        for index in range(len(self._validation)):
            tape = self._validation[index]
            world = Environment(tape, self._members, self.unit)
            for day, ends in enumerate(zip(tape.edges[:-1], tape.edges[1:] - 1, strict=True)):
                world.start(everyone, *(np.full(self._members, end) for end in ends))
                world.step(acting.greedy(self._policy, tape, day, self.unit, world.stances[:, None].copy())[0][:, 0])
                earned += torch.from_numpy(world.worth / tape.venue.capital - 1) / len(self._validation.symbols)
        better = earned >= self.best_return  # of equals, the one that has learned more
        self.best[better], self.best_return[better] = self._policy.weights.detach().cpu()[better], earned[better]
        return float(earned.mean())

    def _turn_to(self, update: int) -> None:
        """Tapes take equal turns, in an order that the seed shuffles."""
        tapes = len(self._training)
        lap, turn = divmod(update * min(tapes * TAPE_VISITS, self._updates) // self._updates, tapes)
        index = int(np.random.default_rng([self._task.seed, lap]).permutation(tapes)[turn])
        if index != self._tape:
            self._tape, tape = index, self._training[index]
            self._world = Environment(tape, self._members * self._settings.environments, self.unit)
            self._x = torch.from_numpy(tape.x).to(self._path.device)

    def _progress(self, done: int, lately: list[dict[str, float]], seconds: float, validate: bool) -> Step:
        step, device = min(done * self._steps, self.max_steps), self._path.device
        measures = {name: sum(each[name] for each in lately) / len(lately) for name in lately[0]}
        if not (math.isfinite(sum(measures.values())) and self._policy.weights.isfinite().all()):
            raise LobtuiError(
                f"{self._watch.name} diverged at step {step}. Lower its rate (now {self._settings.rate:g}), or tame "
                "outliers with features.clip."
            )
        return Step(
            model=self._watch.name,
            step=step,
            epoch=math.ceil(done * self._decisions / len(self._task.train)),
            loss=measures.pop("loss"),
            accuracy=None,
            rate=self._settings.rate,
            samples_per_s=round(measures.pop("decisions") * len(lately) / seconds),
            gpu_bytes=torch.cuda.memory_reserved(device) if device.type == "cuda" else None,
            measures=measures | ({"validation_return": self._validate()} if validate else {}),
        )

    def _checkpointed(self) -> dict[str, Tensor]:
        tensors = [self._policy.weights.detach(), *self._optimiser.tensors(), self._memory, self._scale]
        tensors += [self.best, self.best_return, *map(torch.from_numpy, self._world.arrays())]
        return {str(i): tensor for i, tensor in enumerate(tensors)}

    def _save(self, done: int) -> None:
        if self._watch.checkpoint:
            tensors = {name: tensor.cpu().clone() for name, tensor in self._checkpointed().items()}
            with files.replacing(self._watch.checkpoint) as scratch:
                save_file(tensors | {"updates": torch.tensor(done)}, scratch)

    def _restore(self) -> int:
        """The number of updates already made."""
        if not (self._watch.checkpoint and self._watch.checkpoint.exists()):
            return 0
        saved = load_file(self._watch.checkpoint)
        self._turn_to(int(saved["updates"]) - 1)
        for name, tensor in self._checkpointed().items():
            tensor.copy_(saved[name])
        return int(saved["updates"])
