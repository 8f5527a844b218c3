"""What explains a model: how it compares with others, how its signal decays, and what drove one prediction."""

from typing import Literal

from lobtui.results.base import JsonModel
from lobtui.results.models import Estimate, Split


class Comparison(JsonModel):
    """A paired test of one model against the baseline that was best on validation rows."""

    against: str
    difference: Estimate | None  # in direction AUC, or R² against that baseline. None with too few blocks


class DecayPoint(JsonModel):
    at: float  # the delay or the horizon
    direction_auc: float | None
    bps: float | None  # the mean move the way that the score points. None where prices cannot be traded
    strongest_bps: float | None  # the same, on the tenth of the rows with the largest scores


class ModelDecay(JsonModel):
    by_delay: list[DecayPoint]
    by_horizon: list[DecayPoint]


class Decay(JsonModel):
    unit: Literal["ms", "samples", "bars"]
    spread_bps: float | None
    models: dict[str, ModelDecay]


class PairedAuc(JsonModel):
    """Two runs' direction AUCs on the same rows and labels."""

    labels_of: str  # a run
    auc: float | None
    against_auc: float | None
    difference: Estimate | None


class Pairing(JsonModel):
    """One run's model against another's, on the rows that both scored."""

    run: str
    model: str
    against_run: str
    against_model: str
    split: Split
    rows: int  # that both have, with a label
    tests: list[PairedAuc]  # one for each run's labels where they differ, and none with no shared rows
    notes: list[str]  # where they are not like for like


class Driver(JsonModel):
    name: str  # of a column or a group
    effect: float  # the score, less what it would be with this input at its training mean
    value: float | None = None  # of a column, if it has one
    scaled: float | None = None  # as the model reads it: standard deviations from the training mean


class Explanation(JsonModel):
    """What moved one row's score, largest effect first."""

    model: str
    symbol: str
    date: str
    seq: int
    score: float
    columns: list[Driver]
    groups: list[Driver]
