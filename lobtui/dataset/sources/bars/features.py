"""The features of a study's bars, cached by content so that they are computed once."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

import numpy as np
import polars as pl

from lobtui import checksums, files
from lobtui.dataset import features
from lobtui.dataset.features.bars import Bars
from lobtui.dataset.sources.bars.history import History
from lobtui.errors import InputError
from lobtui.study.schema import Study

_BLOCK_ROWS = 2**16


def columns_of(bars: Bars, group: str) -> pl.DataFrame:
    made = features.group(group, bars=True)(bars)
    columns = [(c.over("stretch") if isinstance(c, pl.Expr) else c).alias(name) for name, c in made.items()]
    try:
        return bars.frame.lazy().select(columns).cast(pl.Float32, strict=False).collect(engine="in-memory")
    except pl.exceptions.PolarsError as error:
        raise InputError(
            f"features.groups, {group}: {str(error).splitlines()[0]}. A feature needs one number per bar."
        ) from None


@dataclass(frozen=True, eq=False)
class BarFeatures:
    study: Study
    history: History
    groups: dict[str, list[str]] = field(default_factory=dict)  # each one's columns
    remarks: list[str] = field(default_factory=list)

    @property
    def names(self) -> list[str]:
        return [name for columns in self.groups.values() for name in columns]

    def _context(self, frame: pl.DataFrame) -> Bars:
        return Bars(frame, self.study.features, self.history.lacking(), self.history.is_series)

    def compute(self, frame: pl.DataFrame, group: str) -> pl.DataFrame:
        """One group's columns for prepared rows."""
        return columns_of(self._context(frame), group)

    def cached(self, frame: pl.DataFrame, source_ids: list[str], cache: Path) -> np.ndarray:
        """Bars × features, mapped from a file that is made if it is not there."""
        study = self.study
        settings = [study.data.model_dump(mode="json"), study.features.model_dump(exclude={"window", "clip", "sql"})]
        key = features.cache_key([settings, study.is_panel, self.groups, source_ids], self.groups, bars=True)
        path = cache / "features" / f"{key}.npy"
        if not self.names:
            return np.empty((frame.height, 0), np.float32)
        if not checksums.is_cached(path):
            with checksums.caching(path) as scratch:
                table = np.lib.format.open_memmap(scratch, "w+", np.float32, (frame.height, len(self.names)))
                files.reserve(scratch)
                start = 0
                for group, names in self.groups.items():
                    for row, block in enumerate(self.compute(frame, group).iter_slices(_BLOCK_ROWS)):
                        table[row * _BLOCK_ROWS :][: block.height, start : start + len(names)] = block.to_numpy()
                    start += len(names)
                table.flush()
        return np.asarray(np.load(path, "r"))

    @classmethod
    def of(cls, study: Study, history: History) -> Self:
        """Tries each group on a few rows, to learn its columns and what it needs."""
        made = cls(study, history)
        context = made._context(history.prepared(history.stored.head(3)))
        for name in features.chosen(study, bars=True):
            columns = features.group(name, bars=True)(context)
            reads = {
                root for column in columns.values() if isinstance(column, pl.Expr) for root in column.meta.root_names()
            }
            if needs := " and ".join(sorted(reads & context.lacking)):
                made.remarks.append(f"The feature group {name} is left out: it needs {needs}, which the data lacks.")
            elif columns:
                made.groups[name] = list(columns)
        made.remarks.extend(context.remarks)
        if not made.groups and not study.features.sql:
            raise InputError(" ".join(["features.groups: none can be made from this data.", *made.remarks]))
        features.require_distinct(made.names)
        return made
