"""What a model's SQL found when it was trained. SQL gives NULL for what is absent, so new data must be checked."""

import re
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from lobtui.dataset.sources.base import Source
from lobtui.errors import InputError

_RARELY = 0.01  # of training rows
_BLOCK_ROWS = 100_000


@dataclass(frozen=True)
class SqlInputs:
    symbols: list[str] = field(default_factory=list)  # that the queries name
    filled: list[str] = field(default_factory=list)  # the columns that were rarely missing

    @classmethod
    def of(cls, source: Source, missing: np.ndarray) -> Self:
        """`missing` is each feature's share of missing values on the training rows."""
        study = source.study
        queries = " ".join([study.features.sql, *(getattr(model, "sql", "") for model in study.kept_models.values())])
        quoted = {text.replace("''", "'") for text in re.findall(r"'((?:[^']|'')*)'", queries)}
        shares = dict(zip(source.names, missing, strict=True))
        filled = [name for name in source.groups.get("sql", ()) if shares[name] < _RARELY]
        return cls(sorted(quoted & _held(source)), filled)

    def require(self, source: Source) -> None:
        """Refuse data that lacks a symbol that the SQL names, or on which one of its columns is empty."""
        if absent := sorted(set(self.symbols) - _held(source)):
            raise InputError(f"The model's SQL reads {', '.join(absent)}, which this data lacks. Pass it too.")
        if "sql" not in source.groups:
            return
        names, anywhere = source.groups["sql"], np.zeros(len(source.groups["sql"]), bool)
        for part, start, stop in zip(source.pool.parts, source.offsets, source.offsets[1:], strict=False):
            present = _present(source, start, stop)[-len(names) :]
            anywhere |= present
            empty = [name for name in np.compress(~present, names) if name in self.filled]
            if empty and stop - start >= source.study.features.window:
                raise _no_value(empty[0], f"{part.symbol} {part.date}")
        if not anywhere.all():
            raise _no_value(names[np.argmin(anywhere)], "this data")


def _held(source: Source) -> set[str]:
    return {part.symbol for part in source.references.parts}


def _present(source: Source, start: int, stop: int) -> np.ndarray:
    """Whether each feature has a value on any of these rows."""
    present = np.zeros(source.x.shape[1], bool)
    for first in range(start, stop, _BLOCK_ROWS):
        present |= np.isfinite(source.x[first : min(first + _BLOCK_ROWS, stop)]).any(axis=0)
    return present


def _no_value(name: str, where: str) -> InputError:
    return InputError(
        f"The feature {name!r} has no value on {where}, and the model was trained with it. "
        "Pass all that features.sql reads, such as other symbols."
    )
