"""What a run found about each of its models."""

from typing import Literal

from lobtui.results.backtest import SensitivityCurves, Tuning
from lobtui.results.base import JsonModel

Split = Literal["validation", "test"]


class FitFacts(JsonModel):
    """How a model was fitted. These are stored with its weights."""

    train_seconds: float = 0
    steps: int = 0
    path: str | None = None  # of a network's training
    device: str | None = None
    layers: list[tuple[str, int]] | None = None  # each with its number of parameters
    parameters: int | None = None
    penalty: float | None = None  # that a forecaster chose
    weights: dict[str, float] | None = None  # that a blend gives each model
    seed_order: list[int] | None = None  # an agent's seeds, best on validation first
    validation_returns: list[float] | None = None  # in that order

    @property
    def device_type(self) -> str:
        return (self.device or "cpu").partition(":")[0]


class Estimate(JsonModel):
    """A statistic with its 95% bootstrap interval."""

    value: float
    low: float
    high: float
    p: float  # one-sided, that the true value is no more than the null


class Scores(JsonModel):
    """How well a model predicts one split. Classes and returns each have their own scores."""

    direction_auc: float | None = None
    accuracy: float | None = None
    auc: float | None = None
    f1: float | None = None
    mcc: float | None = None
    confusion: list[list[int]] | None = None
    mse: float | None = None
    mae: float | None = None
    bias: float | None = None
    r2: float | None = None
    r2_by_horizon: list[float | None] | None = None
    net: float | None = None  # an agent's return


class SeedScores(JsonModel):
    """One score of each member of a population."""

    mean: float
    deviation: float  # the standard deviation
    values: list[float]


class ModelResult(FitFacts):
    validation: Scores
    test: Scores | None = None  # a dev run has none
    skill: Estimate | None
    constant: bool = False  # it predicts the same for every row
    chosen: list[str] | None = None  # the model of each fold, where this one is stitched from several
    seeds: dict[Split, dict[str, SeedScores]] | None = None
    net_by_seed: list[float] | None = None  # an agent's, best on validation first

    @property
    def is_agent(self) -> bool:
        return self.net_by_seed is not None

    def scores(self, split: Split) -> Scores:
        return self.test if split == "test" and self.test else self.validation


class ClassCurves(JsonModel):
    """One class against the rest: ROC and precision-recall on a grid, and calibration by decile."""

    auc: float
    roc: list[float]
    precision: list[float]
    predicted: list[float]
    observed: list[float]


class ForecastErrors(JsonModel):
    rmse_by_horizon: list[float]
    histogram: list[float]  # shares, over all horizons
    reach: float  # the histogram runs from minus this to this


class ThresholdCounts(JsonModel):
    threshold: float
    counts: list[list[int]]  # for each true class, the rows predicted down, not predicted, and predicted up


class GroupScores(JsonModel):
    """A row of a breakdown. Exactly one of its first six fields names the group."""

    period: str | None = None
    regime: str | None = None
    symbol: str | None = None
    day: str | None = None
    month: str | None = None
    year: str | None = None
    rows: int
    direction_auc: float | None
    accuracy: float | None = None
    r2: float | None = None
    net: float | None = None
    held_out: bool = False
    direction_auc_alone: float | None = None  # of a model that was fitted on this symbol alone
    accuracy_alone: float | None = None
    r2_alone: float | None = None


class ModelDetails(JsonModel):
    """What screens and reports draw for one model."""

    curves: dict[str, ClassCurves] = {}
    errors: ForecastErrors | None = None
    thresholds: list[ThresholdCounts]  # on validation rows
    by: dict[str, list[GroupScores]]
    sensitivity: SensitivityCurves | None = None
    by_queue: dict[str, float] | None = None  # where orders rest: the net return under each queue model
    tuned: list[Tuning] | None = None  # for each fold
    importance: dict[str, float]  # the validation score that is lost with each feature group
    column_importance: dict[str, float] = {}
