"""What the models of a study read."""

from typing import Annotated, Any, Literal

from pydantic import (
    Field,
    field_validator,
)

from lobtui.study.section import Names, Section


class Features(Section):
    groups: Names = Field(default_factory=lambda: ["imbalance", "last_move"])
    """The feature groups, bundled or from a plugin. `auto` stands for the best that the data can give."""
    window: int = Field(100, ge=1, le=10_000)
    """Samples of history that a model may read."""
    levels: int = Field(10, ge=1, le=200)
    """The most book levels that a group reads."""
    sql: str = ""
    """A query that returns `symbol, date, seq` and one column per extra feature."""
    clip: float = Field(0, ge=0, lt=0.5)
    """Winsorise features and return targets at this training quantile and its mirror, before scaling."""
    scaling: Literal["standard", "asinh"] = "standard"
    """Z-scores of the features, or of asinh(feature / its usual size), which tames long tails."""
    mirror: bool = False
    """Also train on the book with bids and asks swapped, and average each score with its image's."""
    signed: Names = Field(default_factory=list)
    """For the mirror, your own columns that change sign when bids and asks swap. `*` matches any letters."""
    unsigned: Names = Field(default_factory=list)
    """Those that do not. Columns whose names differ only in `bid` and `ask` also swap places."""
    alphas: list[Annotated[int, Field(ge=1, le=101)]] = Field(default_factory=list)
    """The numbers of the alphas in the `alphas` group. Empty means all 101."""
    typical_vwap: bool = False
    """Where bars have no traded value, let alphas take the mean of high, low and close for VWAP."""
    forecaster: Literal["linear", "nlinear", "dlinear", "ndlinear"] = "nlinear"
    """The model behind the `forecast` group."""
    forecast_window: int = Field(48, ge=2, le=1000)
    """The bars that it reads."""
    forecast_horizon: int = Field(6, ge=1, le=1000)
    """The furthest that it looks ahead."""
    forecast_refit: int = Field(250, ge=10)
    """It is fitted again every so many bars, on all that came before."""

    @field_validator("alphas", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return value.split(",") if isinstance(value, str) else [value] if isinstance(value, int) else value
