"""The `[sweep]` table: how to search, and study keys with their values or ranges."""

import math
from collections.abc import Iterator
from datetime import date, time
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from lobtui.study.section import Section

MAX_TRIALS = 2000
Rank = Literal["direction_auc", "r2", "direction_auc_low", "net", "saving"]
_ENDS = {"min": "low", "from": "low", "max": "high", "to": "high"}


class Search(Section):
    search: Literal["grid", "optuna"] | None = None
    trials: int | None = Field(None, ge=1, le=MAX_TRIALS)
    round: int | None = Field(None, ge=1)
    prune: bool = True
    rank: Rank | None = None


class Range(Section):
    low: int | float
    high: int | float
    log: bool = False
    step: int | float | None = Field(None, gt=0)
    count: int | None = Field(None, ge=2, le=MAX_TRIALS)

    @model_validator(mode="after")
    def _sound(self) -> Self:
        problems = {
            "low must be below high": self.low >= self.high,
            "a log range must lie above 0": self.log and self.low <= 0,
            "step cannot go with count or log": self.step and (self.count or self.log),
        }
        if found := [problem for problem, holds in problems.items() if holds]:
            raise ValueError(found[0])
        return self

    def values(self, whole: bool) -> list[Any] | None:
        """List the range's values, or give None if they are too many."""
        low, high, step = self.low, self.high, self.step or (whole and not self.log)
        if self.count:
            shares = [k / (self.count - 1) for k in range(self.count)]
            points = [low * (high / low) ** share if self.log else low + (high - low) * share for share in shares]
        elif step and (high - low) / step < MAX_TRIALS:
            points = [low + k * step for k in range(math.floor((high - low) / step + 1e-9) + 1)]
        else:
            return None
        return list(dict.fromkeys(round(point) if whole else float(f"{point:.12g}") for point in points))


def entries(table: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Flatten a sweep's table, in which TOML takes a key that was left unquoted for tables within tables."""
    for key, value in table.items():
        if not isinstance(value, dict):
            yield prefix + key, value
        elif value.keys() & {*Range.model_fields, *_ENDS}:
            yield prefix + key, {_ENDS.get(name, name): end for name, end in value.items()}
        else:
            yield from entries(value, f"{prefix}{key}.")


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {key: _plain(own) for key, own in value.items()}
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError(f"{value} is not a finite number")
    return value.isoformat() if isinstance(value, date | time) else value


Sweep = Annotated[dict[str, Any], AfterValidator(lambda table: {k: _plain(v) for k, v in entries(table)})]
