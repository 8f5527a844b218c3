"""The diagnostics of a long-short study. Returns are means for each step, which is a day on daily bars."""

from typing import Literal

from lobtui.results.base import JsonModel


class MeanReturn(JsonModel):
    mean: float
    t: float | None  # Newey-West


class Timing(JsonModel):
    rungs: dict[str, MeanReturn]
    annual: float | None
    sortino: float | None
    cut_short: int


class YearlyReturns(JsonModel):
    mid: dict[str, float]
    net: dict[str, float]


class DirectionTest(JsonModel):
    """Pesaran and Timmermann's."""

    z: float | None
    p: float | None


class PairComparison(JsonModel):
    first: str
    second: str
    dm_t: float | None  # Diebold-Mariano; above 0, the first has the smaller errors
    dm_p: float | None
    return_t: float | None
    shared: float  # the share of picks that they have in common
    by_chance: float | None  # under `top_k`
    correlation: float | None


class Coefficient(JsonModel):
    value: float
    t: float | None


class FactorRegression(JsonModel):
    terms: dict[str, Coefficient]
    r2: float | None
    steps: int


class PickPaths(JsonModel):
    """The mean cumulative return of the picks, over the bars before they were picked."""

    long: list[float]
    short: list[float]


class ReturnsAtK(MeanReturn):
    k: int
    mid: float
    deviation: float  # the standard deviation of the net returns


class PanelDiagnostics(JsonModel):
    k: int | None  # under `top_k`, as is `by_k`
    decide_at: str | None
    timing: dict[str, Timing]
    years: dict[str, YearlyReturns]
    accuracy: dict[str, DirectionTest]
    pairs: list[PairComparison]
    factors: dict[str, FactorRegression | None]
    factor_source: Literal["french", "universe"]
    profiles: dict[str, PickPaths | list[float]]  # under "all", the path of the whole universe
    by_k: dict[str, list[ReturnsAtK]]


class MeanIc(JsonModel):
    ic: float
    t: float


class RankIc(JsonModel):
    """A feature's mean Spearman correlation with the next return, on training rows and on the scored split."""

    feature: str
    train: MeanIc | None
    validation: MeanIc | None = None
    test: MeanIc | None = None
