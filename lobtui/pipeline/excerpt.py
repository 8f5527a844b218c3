"""A few samples with their history, held in memory, so that a model can score many altered copies of them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from lobtui.dataset.scaling import take
from lobtui.dataset.sources.base import Source
from lobtui.models.base import Inputs
from lobtui.pipeline.artifacts import FittedModel
from lobtui.study.schema import Study

_BATCH_VALUES = 2**23  # of the copies that are scored in one call


def rows_read(study: Study, name: str) -> int:
    """How many samples a model needs to score the last of them."""
    return getattr(study.kept_models[name], "lags", study.features.window)


def columns_by_group(source: Source, name: str) -> dict[str, dict[str, int]]:
    """The groups that a model reads, with the place of each column in its inputs."""
    groups = source.study.groups_of(name, source.groups)
    places = iter(range(len(source.names)))
    return {group: {column: next(places) for column in source.groups[group]} for group in groups}


class Excerpt:
    def __init__(self, inputs: Inputs, rows: np.ndarray, held: np.ndarray, window: int) -> None:
        """`held` has the sorted `rows`, and at least a whole `window` for each."""
        self.x, self._rows = take(inputs.x, held), np.searchsorted(held, rows)
        self._starts = np.flatnonzero((np.diff(held, prepend=-2) > 1) | np.isin(held, inputs.starts))
        self._inputs = replace(inputs, window=window, series={})

    def outputs(self, model: FittedModel, altered: Sequence[list[int]], values: np.ndarray) -> Iterator[np.ndarray]:
        """For each list of columns, the model's outputs when those columns are taken from `values`."""
        batch = max(_BATCH_VALUES // self.x.size, 1)
        for first in range(0, len(altered), batch):
            lists = altered[first : first + batch]
            copies, offsets = np.tile(self.x, (len(lists), 1, 1)), np.arange(len(lists))[:, None] * len(self.x)
            for copy, columns in zip(copies, lists, strict=True):
                copy[:, columns] = values[:, columns]
            inputs = replace(
                self._inputs, x=copies.reshape(-1, self.x.shape[1]), starts=(offsets + self._starts).ravel()
            )
            yield from np.split(model.predict(inputs, (offsets + self._rows).ravel()).outputs, len(lists))
