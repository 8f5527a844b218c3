"""What the models of a study predict."""

from typing import Literal

from pydantic import (
    Field,
)

from lobtui.study.section import Section


class Label(Section):
    kind: Literal[
        "move", "direction", "smoothed", "smoothed_past", "spread", "barrier", "returns", "given", "values", "median"
    ] = "move"
    """What to predict."""
    sql: str = ""
    """Your own label: a query that returns `symbol, date, seq`, a `label`, and the `known_ts` at which it is known. Its
    sign is the class under `move` and `direction`, and under `returns` it is a return in basis points."""
    horizon: int = Field(1, ge=1, le=1_000_000)
    """How many samples ahead. `auto` takes 1, or 10 where every row of a book without trades is a sample."""
    horizon_ms: float | None = Field(None, gt=0, le=86_400_000)
    """A horizon in time, in place of `horizon`. For `returns` it is the longest; unset, twice the mean time between
    mid changes on training rows."""
    threshold_spreads: float | None = Field(None, ge=0)
    """A smoothed move counts from this many spreads. Unset, the threshold makes a third of training rows `const`."""
    horizons: int = Field(10, ge=1, le=100)
    """How many evenly spaced horizons `returns` fits together."""
    units: Literal["deviations", "log_bps", "rate_bps", "raw"] = "deviations"
    """What `values` measures errors in: each series' training standard deviation, basis points of a price or of a
    rate in percent, or the series' own units."""
    upper: float = Field(1, gt=0, le=100_000)
    """How far above the price a `barrier` label's upper barrier lies."""
    lower: float | None = Field(None, gt=0, le=100_000)
    """How far below it the lower barrier lies. Unset, as far as the upper."""
    barrier_units: Literal["volatility", "bps"] = "volatility"
    """What those count: trailing standard deviations of a move over the horizon, or basis points."""
    volatility_window: int = Field(100, ge=10, le=1_000_000)
    """The samples over which that deviation is measured."""

    @property
    def barriers(self) -> tuple[float, float]:
        return self.upper, self.lower or self.upper

    @property
    def is_antisymmetric(self) -> bool:
        """Whether it is known that turning every price move over turns the label over."""
        return not self.sql and (self.kind != "barrier" or self.lower in (None, self.upper))

    @property
    def partly_known(self) -> bool:
        return self.kind in ("smoothed_past", "given")

    @property
    def predicts(self) -> str:
        return "returns" if self.kind in ("returns", "values") else "classes"
