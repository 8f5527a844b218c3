"""Early stopping: scoring the validation rows, and keeping each member's best weights, all on the device."""

import numpy as np
import torch
from torch import Tensor

from lobtui.models.base import Task
from lobtui.training.devices import upload
from lobtui.training.graph import Graphed
from lobtui.training.step import MemberGroup, row_losses


class Validator:
    def __init__(self, group: MemberGroup, task: Task) -> None:
        spec, device = group.spec, group.backend.device
        self._group, self.scorer = group, spec.loss_scorer(task.inputs, task.validation, device)
        targets = upload(task.y[task.validation].astype(np.int64 if spec.classify else np.float32), device)
        self._targets = targets.expand(spec.members, *targets.shape)
        self.best = {name: weights.clone() for name, weights in group.network.stacked().items()}
        self.best_loss = torch.full((spec.members,), torch.inf, device=device)
        self.waited = torch.zeros(spec.members, dtype=torch.int64, device=device)  # validations since the best
        self.latest = torch.zeros(spec.members, 3, device=device)  # each member's loss, accuracy and `waited`
        self._graph: Graphed | None = None

    def capture(self, pool: object = None) -> object:
        """Replay validation as a CUDA graph from now on, and return its memory pool.

        Capture again whenever the weights move. Validation rows that come in shards cannot be captured.
        """
        if not self.scorer.resident:
            return pool
        self._graph = Graphed(self._validate, [*self.best.values(), self.best_loss, self.waited], pool)
        return self._graph.pool

    def close(self) -> None:
        """Let go of the graph, which refers back to this and would keep its memory until a garbage collection."""
        self._graph = None

    def __call__(self) -> None:
        (self._graph or self._validate)()

    @torch.no_grad()
    def _validate(self) -> None:
        network, train = self._group.network, self._group.spec.train
        losses, hits = row_losses(self.scorer(network), self._targets, self._group.class_weights, train.loss)
        network.train()
        loss, training = losses.mean(dim=1), self.waited < train.patience
        improved = training & (loss < self.best_loss)
        _keep(self.best_loss, loss, improved)
        self.waited.add_(training).mul_(~improved)
        for name, weights in network.stacked().items():
            _keep(self.best[name], weights, improved)
        torch.stack([loss, hits.mean(dim=1), self.waited.float()], dim=1, out=self.latest)


def _keep(best: Tensor, latest: Tensor, improved: Tensor) -> None:
    torch.where(improved.view(-1, *[1] * (best.dim() - 1)), latest, best, out=best)
