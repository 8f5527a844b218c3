"""A study's samples, labels and purged folds, made together."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lobtui.dataset import bar_splits, labels, splits
from lobtui.dataset.labels import Outcomes
from lobtui.dataset.samples import Samples
from lobtui.dataset.splits import Fold
from lobtui.study.schema import Study


@dataclass(frozen=True, eq=False)
class Dataset:
    samples: Samples
    outcomes: Outcomes
    periods: list[Fold]  # before purging, with held-out symbols still in
    held_out: list[str]

    @property
    def study(self) -> Study:
        return self.samples.recipe.study

    @cached_property
    def folds(self) -> list[Fold]:
        return [self.purged(period, self.held_out) for period in self.periods]

    def purged(self, period: Fold, unseen: list[str]) -> Fold:
        return splits.purge(self.samples, period, self.outcomes.known_ns, self.outcomes.known_row, unseen)

    @cached_property
    def horizon_samples(self) -> float:
        """How many samples a label spans, on average."""
        train = self.folds[0].train
        return max(float(np.mean(self.outcomes.known_row[train] - train)), 1.0)

    def row_counts(self) -> dict[str, int]:
        tested = sum(int(self.outcomes.labelled[fold.test].sum()) for fold in self.folds)
        return {"train": len(self.folds[0].train), "validation": len(self.folds[0].validation), "test": tested}

    def label_counts(self, dev: bool) -> dict[str, int]:
        """Over all labelled rows, or under `dev` only those before the test period."""
        classes, first = self.outcomes.classes, self.folds[0]
        if not classes:
            return {}
        targets = self.outcomes.targets(self.outcomes.fit_margin(first.train))[:]
        targets = targets[np.concatenate([first.train, first.validation])] if dev else targets[targets >= 0]
        return dict(zip(classes, np.bincount(targets, minlength=len(classes)).tolist(), strict=True))


def prepare(samples: Samples) -> Dataset:
    study = samples.recipe.study
    periods = (splits.periods if samples.bars is None else bar_splits.periods)(samples, study.split)
    held_out = splits.held_out(samples, study.split)
    outcomes = labels.outcomes(samples, study.label, periods[0], study.backtest.latency_ms)
    return Dataset(samples, outcomes, periods, held_out)
