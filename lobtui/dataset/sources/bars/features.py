"""The features of a study's bars, of which each group is computed once, and then read from the cache."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl
import xxhash

from lobtui import spill
from lobtui.cache import FeatureCache
from lobtui.dataset import features
from lobtui.dataset.features.bars import Bars
from lobtui.dataset.sources.bars.history import History
from lobtui.errors import InputError
from lobtui.study.groups import BAR_GROUPS
from lobtui.study.schema import Study

# The keys under `features` that change no group's values.
_NOT_IN_KEY = {"groups", "window", "sql", "clip", "scaling", "mirror", "signed", "unsigned"}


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

    def table(self, frame: pl.DataFrame, source_ids: list[str], cache: FeatureCache, added: np.ndarray) -> np.ndarray:
        """Bars × the columns of every group, and then those of `added`."""
        study = self.study
        settings = [study.data.model_dump(mode="json"), study.features.model_dump(exclude=_NOT_IN_KEY), study.is_panel]
        keys = {
            group: features.cache_key([settings, names, group]) if group in BAR_GROUPS else cache.own_key()
            for group, names in self.groups.items()
        }
        cache.claim(keys.values())
        name = xxhash.xxh3_128_hexdigest(repr([source_ids, self.history.closures]).encode())
        groups = [self._values(frame, group, cache, key, name) for group, key in keys.items()]
        return spill.rowwise(lambda *own: np.hstack(own, dtype=np.float32), *groups, added)

    def _values(self, frame: pl.DataFrame, group: str, cache: FeatureCache, key: str, name: str) -> np.ndarray:
        shape = frame.height, len(self.groups[group])
        if cache.verified_size(key, name) is not None and (found := cache.mapped(key, name, shape)) is not None:
            return found
        values = self.compute(frame, group).to_numpy(order="c")
        cache.write(key, name, values)
        found = cache.mapped(key, name, shape)  # so that no more than one group is in memory
        return values if found is None else found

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
