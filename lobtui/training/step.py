"""One training step: loss, gradients and a fused update, with nothing that waits for the device."""

import copy
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from lobtui.models.base import Task
from lobtui.training.backends import Backend
from lobtui.training.devices import upload
from lobtui.training.feed import StatefulFeed
from lobtui.training.graph import Graphed
from lobtui.training.optimiser import Optimiser
from lobtui.training.scoring import scored_outputs
from lobtui.training.spec import NetworkSpec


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


class DropoutMasks:
    """Each step's masks are another slice of one long draw for each member, which stays on the device.

    They depend on the member's seed and the step alone, so neither the device, a resume nor other members change them.
    """

    OFFSETS = 2**16
    _STRIDE = 40_503  # odd, so every offset is used before any repeats; and near the golden ratio, so they spread

    def __init__(self, seeds: Sequence[int], size: int, dropout: float, device: torch.device) -> None:
        draws = np.stack([np.random.default_rng([seed, 0, 0, 1]).random(size + self.OFFSETS) for seed in seeds])
        self._size, self._factors = size, upload((draws >= dropout) * np.float32(1 / (1 - dropout)), device)

    def at(self, step: int) -> Tensor:
        offset = step * self._STRIDE % self.OFFSETS
        return self._factors[:, offset : offset + self._size]


class MemberGroup:
    """One task's members of a population, with all that their step reads and writes."""

    def __init__(self, spec: NetworkSpec, task: Task, backend: Backend) -> None:
        device, members = backend.device, spec.members
        self.spec, self.backend = spec, backend
        self.network, self.feed = spec.network(task.seed, backend).to(device), spec.feed(task, device)
        self.optimiser = Optimiser(self.network, spec.train, backend)
        weighted = spec.classify and spec.settings.class_weights
        weights = task.class_weights() if weighted else np.ones(spec.shape.outputs)
        self.class_weights = upload(weights.astype(np.float32), device).expand(members, -1)
        self.totals = torch.zeros(members, 3, device=device)  # each member's summed loss, hits and rows
        self.extras: dict[str, Tensor] = {}  # what the network takes besides the windows
        if spec.dropout:
            masks = self.extras["masks"] = torch.ones(
                members, self.feed.batch, sum(self.network.droppable), device=device
            )
            self._masks = DropoutMasks(range(task.seed, task.seed + members), masks[0].numel(), spec.dropout, device)
        if spec.stateful:
            self.extras["carried"] = self.network.initial_state(self.feed.batch)

    def written(self) -> list[Tensor]:
        """Every tensor that a step writes to."""
        carried = [self.extras["carried"]] if self.spec.stateful else []
        return [*self.network.state_dict().values(), *self.optimiser.tensors(), self.totals, *carried]

    def steps(self, done: int) -> Generator[int, None, None]:
        """Make ready for each step in turn, from the one after `done`. Yields its epoch."""
        with closing(self.feed.steps(done)) as epochs:
            for step, epoch in enumerate(epochs, done):
                if self.spec.dropout:
                    self.extras["masks"].flatten(1).copy_(self._masks.at(step))
                if isinstance(self.feed, StatefulFeed):
                    self.extras["carried"].movedim(1, -1).mul_(self.feed.continues)
                yield epoch


class Stepper:
    """Steps the groups as one network. From here on their tensors are views of its own."""

    def __init__(self, groups: Sequence[MemberGroup]) -> None:
        self._groups, self._spec = groups, groups[0].spec
        self._sizes = [group.spec.members for group in groups]
        self._network = groups[0].network
        if len(groups) > 1:
            self._network = copy.deepcopy(self._network)
            self._network.tasks = self._sizes
            networks = [self._network, *(group.network for group in groups)]
            for whole, *pieces in zip(*(each.state_dict(keep_vars=True).values() for each in networks), strict=True):
                whole.data = _pooled(pieces)
        self._network.train()
        self._parameters = [weights for weights in self._network.parameters() if weights.requires_grad]
        self._totals = _pooled([group.totals for group in groups])
        self._extras = {name: _pooled([group.extras[name] for group in groups]) for name in groups[0].extras}
        self._class_weights = torch.cat([group.class_weights for group in groups])
        scales = np.array([group.spec.settings.loss_scale for group in groups], np.float32)
        self._scales = upload(np.repeat(scales, self._sizes), self._totals.device)

    def __call__(self) -> None:
        groups, network = self._groups, self._network
        firsts = accumulate(self._sizes, initial=0)
        network.training_members = [
            first + member
            for group, first in zip(groups, firsts, strict=False)
            for member in group.network.training_members
        ]
        batches = zip(*(group.feed.current() for group in groups), strict=True)
        windows, targets, counts = (torch.cat(pieces) if len(groups) > 1 else pieces[0] for pieces in batches)
        outputs = scored_outputs(network, windows, targets.shape[2], **self._extras)
        losses, hits = row_losses(outputs, targets, self._class_weights, self._spec.train.loss)
        loss, hit, rows = (losses * counts).sum((1, 2)), (hits * counts).sum((1, 2)), counts.sum((1, 2))
        # Members share no weights, so the gradient of their sum is each one's own.
        total = ((loss / rows if self._spec.settings.reduction == "mean" else loss) * self._scales).sum()
        gradients = [each.contiguous() for each in torch.autograd.grad(total, self._parameters, materialize_grads=True)]
        shares = zip(*(each.split(self._sizes) for each in gradients), strict=True) if len(groups) > 1 else [gradients]
        for group, share in zip(groups, shares, strict=True):
            group.optimiser.update(list(share))
        self._totals += torch.stack([loss.detach(), hit, rows], dim=1)


def _pooled(pieces: Sequence[Tensor]) -> Tensor:
    """Join the tensors, and make each a view of its share of the whole."""
    whole = torch.cat([piece.data for piece in pieces])
    for piece, view in zip(pieces, whole.split([len(piece) for piece in pieces]), strict=True):
        piece.data = view
    return whole


def step_function(groups: Sequence[MemberGroup]) -> Callable[[], None]:
    """A function that steps the groups on their current batches, as a CUDA graph where their backend has one."""
    stepper = Stepper(groups)
    if not groups[0].backend.graphed:
        return stepper
    return Graphed(stepper, [tensor for group in groups for tensor in group.written()])
