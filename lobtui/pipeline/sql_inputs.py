"""What a model's features read of other symbols. They give a value whatever is absent, so new data must be checked."""

import re
from dataclasses import dataclass, field
from typing import Self

import numpy as np
import polars as pl

from lobtui.dataset.sources.base import Source
from lobtui.dataset.sources.probes import LeakCheck
from lobtui.dataset.sql_features import KEY
from lobtui.errors import InputError
from lobtui.study.groups import ACROSS_SYMBOLS, BAR_GROUPS, BOOK_GROUPS

_UNIVERSE, _LEAST_SHARE = 10, 0.9  # from so many symbols on, others may stand in for some, and a tenth may be gone
_LATELY_NS = 7 * 86_400 * 10**9  # a symbol whose data stops earlier than this before the rest has left
_NAMED = 5  # symbols in a message
_RARELY = 0.01  # of training rows
_BLOCK_ROWS = 100_000


@dataclass(frozen=True)
class SqlInputs:
    symbols: list[str] = field(default_factory=list)  # that the queries name
    filled: list[str] = field(default_factory=list)  # the columns that were rarely missing
    peers: list[str] = field(default_factory=list)  # that some feature sums or ranks over, without naming them

    @classmethod
    def of(cls, source: Source, missing: np.ndarray, find_peers: bool) -> Self:
        """`missing` is each feature's share of missing values on the training rows. Finding peers runs the SQL."""
        study = source.study
        queries = " ".join([study.features.sql, *(getattr(model, "sql", "") for model in study.kept_models.values())])
        quoted = {text.replace("''", "'") for text in re.findall(r"'((?:[^']|'')*)'", queries)}
        shares = dict(zip(source.names, missing, strict=True))
        filled = [name for name in source.groups.get("sql", ()) if shares[name] < _RARELY]
        named = quoted & _held(source)
        return cls(sorted(named), filled, _peers(source, named) if find_peers else [])

    def require(self, source: Source) -> None:
        """Refuse data that lacks a symbol that the features read, or on which one of the SQL's columns is empty."""
        if absent := sorted(set(self.symbols) - _held(source)):
            raise InputError(f"The model's SQL reads {', '.join(absent)}, which this data lacks. Pass it too.")
        held = _like_sampled(source)
        is_enough = len(self.peers) >= _UNIVERSE and len(held) >= _LEAST_SHARE * len(self.peers)
        if (absent := sorted(set(self.peers) - held)) and not is_enough:
            raise InputError(
                f"The model's features read across {len(self.peers)} symbols, of which this data lacks "
                f"{', '.join(absent[:_NAMED])}{' and others' if absent[_NAMED:] else ''}. Pass those too."
            )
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


def _like_sampled(source: Source, lately: bool = False) -> set[str]:
    """The symbols that have the kind of data that is sampled, or only those that still have it at the end."""
    kinds = {part.kind for part in source.references.parts if part.symbol in source.symbols} - {"members", "sectors"}
    parts = [part for part in source.references.parts if part.kind in kinds]
    since_ns = max(part.last_ts_ns for part in source.pool.parts) - _LATELY_NS
    return {part.symbol for part in parts if not lately or part.last_ts_ns >= since_ns}


def _peers(source: Source, named: set[str]) -> list[str]:
    """The symbols that a row's features depend on, if they depend on any that the SQL does not name."""
    held, groups = _like_sampled(source), set(source.study.features.groups)
    may_compare = source.study.has_sql or groups & ACROSS_SYMBOLS or groups - {*BOOK_GROUPS, *BAR_GROUPS}
    if len(held) < 2 or not may_compare:
        return []
    checks = source.leak_checks(source.references)
    across = {check.key for check in checks if _reads_across(check, source.symbols, held - named)}
    if not across:
        return []
    remaining = _like_sampled(source, lately=True)
    return sorted(remaining & set(source.symbols) if across == {"features.groups"} else remaining)  # SQL sees them all


def _reads_across(check: LeakCheck, sampled: list[str], others: set[str]) -> bool:
    """Whether the values of the sampled symbol that has the most change when the others are taken away."""
    rows = check.excerpts[0]().rows
    if rows["symbol"].n_unique() < 2:
        return False
    whole = check.compute(rows).filter(pl.col("symbol").is_in(sampled))
    filled = whole.group_by("symbol").agg(count=pl.sum_horizontal(pl.exclude(KEY).is_finite()).sum())
    if filled.is_empty():
        return False
    symbol = filled.sort("count", "symbol")["symbol"][-1]
    try:
        alone = check.compute(rows.filter(~pl.col("symbol").is_in(others - {symbol})))
    except InputError:
        return True
    before, after = (own.filter(symbol=symbol).sort(KEY).drop(KEY).to_numpy() for own in (whole, alone))
    return before.shape != after.shape or not np.allclose(before, after, rtol=1e-5, atol=1e-9, equal_nan=True)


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
