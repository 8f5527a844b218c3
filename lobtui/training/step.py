"""One training step: loss, gradients and a fused update, with nothing that waits for the device."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from lobtui.models.base import Task
from lobtui.models.networks import Population
from lobtui.study import networks as kinds
from lobtui.study.training import Train
from lobtui.training.feed import Feed
from lobtui.training.scoring import scored_outputs

MOMENTUM = 0.9


class Objective:
    def __init__(self, task: Task, settings: kinds.Network, device: torch.device) -> None:
        self._classify = task.inputs.classify
        weighted = self._classify and settings.class_weights
        self._weights = torch.tensor(task.class_weights(), dtype=torch.float32, device=device) if weighted else None

    def __call__(self, outputs: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """The loss of each row, and whether it was classed right."""
        if not self._classify:
            losses = (outputs - targets).square().mean(-1)
            return losses, torch.zeros_like(losses)
        # With the few classes outermost, every reduction runs over whole vectors of rows.
        logits = outputs.movedim(-1, 0).contiguous()
        chosen = logits.gather(0, targets[None])[0]
        losses = logits.logsumexp(0) - chosen
        hits = chosen.detach() >= logits.detach().amax(0)
        return losses if self._weights is None else losses * self._weights[targets], hits.float()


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
            common: dict[str, Any] = {"fused": True, "lr": rate, "weight_decay": penalty, "maximize": False}
            if self._train.optimiser == "adam":
                settings: dict[str, Any] = {
                    "amsgrad": False,
                    "beta1": 0.9,
                    "beta2": 0.999,
                    "eps": 1e-8,
                    "capturable": self._on_cuda,
                }
                adam(weights, grads, first, second, [], steps, **common, **settings)
            else:
                sgd(weights, grads, [*first], momentum=MOMENTUM, dampening=0, nesterov=False, **common)


class Stepper:
    def __init__(
        self,
        network: Population,
        feed: Feed,
        objective: Objective,
        optimiser: Optimiser,
        settings: kinds.Network,
        totals: Tensor,
    ) -> None:
        """`totals` gathers each member's summed loss, hits and rows."""
        self._network, self._feed, self._objective = network, feed, objective
        self._optimiser, self._settings, self._totals = optimiser, settings, totals

    def __call__(self) -> None:
        windows, targets, counts = self._feed.current()
        losses, hits = self._objective(scored_outputs(self._network, windows, targets.shape[2]), targets)
        loss, hit, rows = ((values * counts).sum((1, 2)) for values in (losses, hits, 1.0))
        # Members share no weights, so the gradient of their sum is each one's own.
        total = (loss / rows if self._settings.reduction == "mean" else loss).sum() * self._settings.loss_scale
        parameters = self._optimiser.parameters
        gradients = torch.autograd.grad(total, parameters, materialize_grads=True)
        self._optimiser.update([gradient.contiguous() for gradient in gradients])
        self._totals += torch.stack([loss.detach(), hit, rows])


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
