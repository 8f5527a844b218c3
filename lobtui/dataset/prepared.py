"""A study's samples, labels and purged folds, made together."""

import copy
from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lobtui import spill
from lobtui.dataset import purging
from lobtui.dataset.sources.base import Fold, Source
from lobtui.dataset.targets.base import Target
from lobtui.dataset.targets.forecast_targets import Changes
from lobtui.dataset.targets.kinds import label_kind
from lobtui.dataset.targets.labels import Labels
from lobtui.study.schema import Study


@dataclass(frozen=True, eq=False)
class Dataset:
    source: Source
    target: Target
    labels: Labels
    periods: list[Fold]  # before purging, with held-out symbols still in
    held_out: list[str]

    @property
    def study(self) -> Study:
        return self.source.study

    @cached_property
    def folds(self) -> list[Fold]:
        return [self.purged(period, self.held_out) for period in self.periods]

    def purged(self, period: Fold, unseen: list[str]) -> Fold:
        return purging.purge(self.source, period, self.labels.known_ns, self.labels.known_row, unseen)

    @cached_property
    def horizon_samples(self) -> float:
        """How many samples a label spans, on average."""
        train = self.folds[0].train
        spans = (self.labels.known_row[train[own]] - train[own] for own in spill.pieces(len(train)))
        return max(sum(int(own.sum()) for own in spans) / len(train), 1.0)

    @property
    def independent_samples(self) -> int:
        return round(len(self.folds[0].train) / self.horizon_samples)

    def first_values(self) -> np.ndarray | Changes:
        """What every sample's label is, under the first fold's threshold."""
        return self.target.values(self.labels, self.labels.fit_margin(self.folds[0].train))

    def row_counts(self) -> dict[str, int]:
        tested = sum(spill.count(lambda own: self.labels.known_row[own] >= 0, fold.test) for fold in self.folds)
        return {"train": len(self.folds[0].train), "validation": len(self.folds[0].validation), "test": tested}

    def class_counts(self, dev: bool) -> dict[str, int]:
        """Over all labelled rows, or under `dev` only those before the test period."""
        first = self.folds[0]
        values, counts = self.first_values(), Counter[str]()
        for rows in (first.train, first.validation) if dev else (self.labels.labelled_rows(),):
            for own in spill.pieces(len(rows)):
                counts.update(self.target.class_counts(values, rows[own]))
        return dict(counts)

    def with_study(self, study: Study) -> "Dataset":
        """The same dataset, for a study that differs only in its models. It shares all that has been computed."""
        twin, source = copy.copy(self), self.source.with_study(study)
        vars(twin).update(source=source, target=label_kind(source).target(source))
        return twin


def prepare(source: Source) -> Dataset:
    kind, periods = label_kind(source), source.periods()
    held_out = purging.held_out(source)
    return Dataset(source, kind.target(source), kind.measure(source, periods[0]), periods, held_out)
