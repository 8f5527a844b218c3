"""One training step: loss, gradients and a fused update, with nothing that waits for the device."""

import copy
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.rmsprop import rmsprop
from torch.optim.sgd import sgd

from lobtui.models.base import Task
from lobtui.models.networks import Population
from lobtui.models.networks.lstm import Lstm
from lobtui.study.training import Train
from lobtui.training.feed import StatefulFeed
from lobtui.training.recipe import Recipe
from lobtui.training.scoring import scored_outputs

MOMENTUM = 0.9


def row_losses(outputs: Tensor, targets: Tensor, class_weights: Tensor, loss: str) -> tuple[Tensor, Tensor]:
    """The loss of each row, and whether it was classed right. Everything has the members first."""
    if targets.is_floating_point():
        errors = outputs - targets
        losses = (errors.abs() if loss == "mae" else errors.square()).mean(-1)
        return losses, torch.zeros_like(losses)
    # With the few classes outermost, every reduction runs over whole vectors of rows.
    logits = outputs.movedim(-1, 0).contiguous()
    chosen = logits.gather(0, targets[None])[0]
    hits = chosen.detach() >= logits.detach().amax(0)
    return (logits.logsumexp(0) - chosen) * class_weights.gather(1, targets.flatten(1)).view_as(targets), hits.float()


class Optimiser:
    """torch's fused updates on plain tensors. Its classes would import the compiler, which takes over a second."""

    def __init__(self, network: Population, train: Train, device: torch.device) -> None:
        learned = {name: weights for name, weights in network.named_parameters() if weights.requires_grad}
        self.parameters: list[Tensor] = list(learned.values())
        self._train, self._on_cuda = train, device.type == "cuda"
        self._penalties = [0.0 if "bias" in name else train.l2 for name in learned]
        self._first, self._second = ([torch.zeros_like(weights) for weights in self.parameters] for _ in range(2))
        self._steps = [torch.zeros((), device=device) for _ in self.parameters]
        self._rate, self._rate_on_device = 0.0, torch.zeros((), device=device)

    def tensors(self) -> list[Tensor]:
        return [*self._first, *self._second, *self._steps]

    def set_rate(self, rate: float) -> None:
        if rate != self._rate:
            self._rate = rate
            self._rate_on_device.fill_(rate)  # a captured graph reads it from there

    @torch.no_grad()
    def update(self, gradients: list[Tensor]) -> None:
        rate = self._rate_on_device if self._on_cuda else self._rate
        for penalty in set(self._penalties):
            weights, grads, first, second, steps = (
                [tensor for tensor, own in zip(tensors, self._penalties, strict=True) if own == penalty]
                for tensors in (self.parameters, gradients, self._first, self._second, self._steps)
            )
            common: dict[str, Any] = {"lr": rate, "weight_decay": penalty, "maximize": False}
            if self._train.optimiser == "adam":
                settings: dict[str, Any] = {
                    "amsgrad": False,
                    "beta1": 0.9,
                    "beta2": 0.999,
                    "eps": 1e-8,
                    "capturable": self._on_cuda,
                }
                adam(weights, grads, first, second, [], steps, fused=True, **common, **settings)
            elif self._train.optimiser == "rmsprop":
                settings = {
                    "alpha": MOMENTUM,
                    "eps": 1e-7,
                    "momentum": 0,
                    "centered": False,
                    "capturable": self._on_cuda,
                }
                rmsprop(weights, grads, second, [], [], steps, foreach=True, **common, **settings)
            else:
                sgd(weights, grads, [*first], fused=True, momentum=MOMENTUM, dampening=0, nesterov=False, **common)


class Part:
    """One task's members of a population, with all that their step reads and writes."""

    def __init__(self, recipe: Recipe, task: Task) -> None:
        settings, device, members = recipe.settings, recipe.path.device, recipe.members
        self.recipe, self._seeds = recipe, range(task.seed, task.seed + members)
        self.network, self.feed = recipe.network(task.seed), recipe.feed(task)
        self.optimiser = Optimiser(self.network, recipe.train, device)
        weighted = task.inputs.classify and settings.class_weights
        weights = task.class_weights() if weighted else np.ones(task.inputs.outputs)
        self.class_weights = torch.tensor(weights, dtype=torch.float32, device=device).expand(members, -1)
        self.totals = torch.zeros(members, 3, device=device)  # each member's summed loss, hits and rows
        self.extras: dict[str, Tensor] = {}  # what the network takes besides the windows
        if recipe.dropout:
            self.extras["masks"] = torch.ones(members, self.feed.batch, sum(self.network.droppable), device=device)
        if recipe.stateful and isinstance(self.network, Lstm):
            self.extras["carried"] = self.network.at_rest(self.feed.batch)

    def changing(self) -> list[Tensor]:
        """Every tensor that a step writes to."""
        carried = [self.extras["carried"]] if self.recipe.stateful else []
        return [*self.network.state_dict().values(), *self.optimiser.tensors(), self.totals, *carried]

    def steps(self, done: int) -> Generator[int, None, None]:
        """Make ready for each step in turn, from the one after `done`. Yields its epoch."""
        with closing(self.feed.steps(done)) as epochs:
            for step, epoch in enumerate(epochs, done):
                if self.recipe.dropout:
                    self._draw_masks(step)
                if isinstance(self.feed, StatefulFeed):
                    self.extras["carried"].mul_(self.feed.continues[:, None, None, None])
                yield epoch

    def _draw_masks(self, step: int) -> None:
        """From the member's seed and the step alone, so that neither a resume nor other members change them."""
        masks, dropout = self.extras["masks"], self.recipe.dropout
        size = masks[0].numel()
        bits = [np.random.PCG64([seed, step, 0, 1]).random_raw(-(-size // 4)) for seed in self._seeds]
        kept = np.stack(bits).view(np.uint16)[:, :size] >= round(dropout * 2**16)
        masks.copy_(torch.from_numpy(kept * np.float32(1 / (1 - dropout))).view_as(masks))


class Stepper:
    """Steps the parts as one network. From here on their tensors are views of its own."""

    def __init__(self, parts: Sequence[Part]) -> None:
        self._parts, self._recipe = parts, parts[0].recipe
        self._sizes = [part.recipe.members for part in parts]
        self._network = parts[0].network
        if len(parts) > 1:
            self._network = copy.deepcopy(self._network)
            self._network.tasks = self._sizes
            states = [each.state_dict(keep_vars=True).values() for each in (self._network, *(p.network for p in parts))]
            for whole, *pieces in zip(*states, strict=True):
                whole.data = _pooled(pieces)
        self._network.train()
        self._parameters = [weights for weights in self._network.parameters() if weights.requires_grad]
        self._totals = _pooled([part.totals for part in parts])
        self._extras = {name: _pooled([part.extras[name] for part in parts]) for name in parts[0].extras}
        self._class_weights = torch.cat([part.class_weights for part in parts])
        scales = [part.recipe.settings.loss_scale for part in parts]
        self._scales = self._totals.new_tensor(np.repeat(scales, self._sizes))

    def __call__(self) -> None:
        parts, network = self._parts, self._network
        firsts = accumulate(self._sizes, initial=0)
        network.training_members = [
            first + member
            for part, first in zip(parts, firsts, strict=False)
            for member in part.network.training_members
        ]
        batches = zip(*(part.feed.current() for part in parts), strict=True)
        windows, targets, counts = (torch.cat(pieces) if len(parts) > 1 else pieces[0] for pieces in batches)
        outputs = scored_outputs(network, windows, targets.shape[2], **self._extras)
        losses, hits = row_losses(outputs, targets, self._class_weights, self._recipe.train.loss)
        loss, hit, rows = ((values * counts).sum((1, 2)) for values in (losses, hits, 1.0))
        # Members share no weights, so the gradient of their sum is each one's own.
        total = ((loss / rows if self._recipe.settings.reduction == "mean" else loss) * self._scales).sum()
        gradients = [each.contiguous() for each in torch.autograd.grad(total, self._parameters, materialize_grads=True)]
        shares = zip(*(each.split(self._sizes) for each in gradients), strict=True) if len(parts) > 1 else [gradients]
        for part, share in zip(parts, shares, strict=True):
            part.optimiser.update(list(share))
        self._totals += torch.stack([loss.detach(), hit, rows], dim=1)


def _pooled(pieces: Sequence[Tensor]) -> Tensor:
    whole = torch.cat([piece.data for piece in pieces])
    for piece, view in zip(pieces, whole.split([len(piece) for piece in pieces]), strict=True):
        piece.data = view
    return whole


def captured(step: Callable[[], None], state: list[Tensor]) -> Callable[[], None]:
    """The step as a CUDA graph. Capture needs a few real steps first, so `state` is put back after them."""
    before = [tensor.clone() for tensor in state]
    side = torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(side):
        for _ in range(3):
            step()
    torch.cuda.current_stream().wait_stream(side)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, capture_error_mode="thread_local"):  # the feed's reader pins memory meanwhile
        step()
    for tensor, saved in zip(state, before, strict=True):
        tensor.copy_(saved)
    return graph.replay
