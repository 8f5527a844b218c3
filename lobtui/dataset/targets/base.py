"""What every target provides, and the records that it works on."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

import numpy as np
import polars as pl

from lobtui import spill
from lobtui.dataset.scaling import Scaler
from lobtui.dataset.sources.base import Source
from lobtui.dataset.targets.forecast_targets import Changes, Norms
from lobtui.dataset.targets.labels import Labels
from lobtui.metrics import scores
from lobtui.results.models import ClassCurves, Estimate, ForecastErrors, Scores, SeedScores, ThresholdCounts

Columns = dict[str, pl.Series | np.ndarray]
_RUN_ROWS = 2**21
_SEED_SCORES = ("accuracy", "auc", "direction_auc", "mse")


@dataclass(frozen=True, eq=False)
class TargetFit:
    """What a target learned from one fold's training rows."""

    classes: list[str]
    margin_bps: float = 0.0  # the fitted threshold of a smoothed label
    class_moves_bps: list[float] = field(default_factory=list)  # the mean move of each class
    scaler: Scaler | None = None  # of returns
    norms: Norms = field(default_factory=dict)  # of a series' values

    @property
    def outputs(self) -> int:
        return len(self.scaler.mean) if self.scaler else len(self.classes)


@dataclass(frozen=True, eq=False)
class Truth:
    """What happened after some rows."""

    values: np.ndarray  # class numbers, or rows × horizons of moves
    labelled: np.ndarray
    signs: np.ndarray  # of the move, and 0 where there is no label

    def __getitem__(self, rows: np.ndarray | slice) -> "Truth":
        arrays = self.values, self.labelled, self.signs
        return Truth(*(own[rows] if isinstance(rows, slice) else spill.take(own, rows) for own in arrays))

    def known(self, *arrays: np.ndarray) -> list[np.ndarray]:
        """Each array's rows that have a label."""
        return [spill.compress(self.labelled, array) for array in arrays]


class Skill(NamedTuple):
    """A model's skill, as the verdict tests it."""

    measure: str
    reference: str  # what it must beat
    null: float  # the measure's value with no skill
    estimate: Estimate | None
    value: float | None = None  # known even where no interval can be formed
    decides: bool = True  # if not, only profit shows skill, and the estimate says whether the data could tell

    @property
    def is_clear(self) -> bool:
        return self.decides and self.estimate is not None and self.estimate.low > self.null


References = dict[str, np.ndarray]  # outputs that a model must beat, by what they are called


class Target(ABC):
    """A model's outputs are rows × outputs: probabilities, or moves in the label's units."""

    classify: ClassVar[bool]
    classes: tuple[str, ...] = ()
    units = "bp"  # of errors

    def __init__(self, source: Source) -> None:
        self.source = source

    # What is fitted.

    @abstractmethod
    def values(self, labels: Labels, margin_bps: float) -> np.ndarray | Changes:
        """What to predict for every sample."""

    @abstractmethod
    def fit(self, labels: Labels, train: np.ndarray) -> TargetFit: ...

    def scaled(self, values: np.ndarray | Changes, fit: TargetFit) -> Any:
        """The values as a model trains on them."""
        return values

    def unscaled(self, members: np.ndarray, fit: TargetFit) -> np.ndarray:
        """A model's raw outputs in the label's units."""
        return members

    def series(self, fit: TargetFit) -> dict[str, Callable[[], np.ndarray]]:
        """What models may read besides the source's own series, each computed if it is asked for."""
        return {}

    # What predictions mean.

    def ensemble(self, members: np.ndarray) -> np.ndarray:
        return members[0] if len(members) == 1 else spill.rowwise(lambda *own: np.mean(own, axis=0), *members)

    def runs(self, rows: np.ndarray) -> list[np.ndarray]:
        """The rows, in runs of whole stretches. A network that carries its state reads each stretch only once."""
        firsts = np.searchsorted(rows, self.source.starts)
        cuts = firsts[np.flatnonzero(np.diff(firsts // _RUN_ROWS)) + 1]
        return np.split(rows, cuts[cuts < len(rows)])

    def batches(self, rows: np.ndarray, fit: TargetFit) -> list[np.ndarray]:
        """The rows, in batches whose outputs fit in memory."""
        return self.runs(rows)

    @abstractmethod
    def signal(self, outputs: np.ndarray) -> np.ndarray:
        """A signed score, which is positive for a rise."""

    @abstractmethod
    def direction(self, outputs: np.ndarray, min_probability: float = 0) -> np.ndarray:
        """-1, 0 or 1: the way that each prediction points."""

    @abstractmethod
    def expected_bps(self, outputs: np.ndarray, rows: np.ndarray, fit: TargetFit) -> np.ndarray:
        """The expected move over the longest horizon."""

    # How good they are.

    @abstractmethod
    def truth(self, values: np.ndarray) -> Truth: ...

    @abstractmethod
    def scores(self, truth: Truth, outputs: np.ndarray, net: float | None = None) -> Scores:
        """All the scores. `net` is what trading these rows returned, where that is known."""

    @abstractmethod
    def main_scores(self, truth: Truth, outputs: np.ndarray) -> Scores:
        """The two scores that are quick enough to compute for many groups of rows."""

    @abstractmethod
    def merit(self, scores: Scores) -> float:
        """What models are ranked by."""

    @abstractmethod
    def losses(self, truth: Truth, outputs: np.ndarray) -> np.ndarray:
        """Each labelled row's error, for tests that compare two models."""

    @abstractmethod
    def skill(
        self, truth: Truth, outputs: np.ndarray, blocks: np.ndarray, against: np.ndarray | None = None
    ) -> Estimate | None:
        """The main score with its interval, or its lead over another model's outputs."""

    def references(self, labels: Labels, train: np.ndarray, rows: np.ndarray) -> References:
        """Guesses for these rows that need no model, only the training rows. Each broadcasts over the outputs."""
        return {}

    @abstractmethod
    def graded_skill(self, truth: Truth, outputs: np.ndarray, blocks: np.ndarray, references: References) -> Skill:
        """It has skill only if it beats every reference."""

    def lead(self, truth: Truth, outputs: np.ndarray, blocks: np.ndarray, baseline: np.ndarray) -> Estimate | None:
        """By how much a model beats a baseline, where they can be compared."""
        return self.skill(truth, outputs, blocks, baseline)

    def only_class(self, outputs: np.ndarray) -> str:
        """The class that it predicts on every row, if there is one."""
        return ""

    def seed_scores(self, truth: Truth, members: np.ndarray) -> dict[str, SeedScores] | None:
        """The mean and standard deviation of the members' own scores, where there are several."""
        if len(members) < 2:
            return None
        each = [self.scores(truth, outputs) for outputs in members]
        columns = {name: [getattr(own, name) for own in each] for name in _SEED_SCORES}
        return {
            name: SeedScores(mean=np.mean(values), deviation=np.std(values, ddof=1), values=values)
            for name, values in columns.items()
            if values[0] is not None
        }

    def curves(self, truth: Truth, outputs: np.ndarray) -> dict[str, ClassCurves]:
        return {}

    def errors(self, truth: Truth, outputs: np.ndarray) -> ForecastErrors | None:
        return None

    def thresholds(self, truth: Truth, outputs: np.ndarray) -> list[ThresholdCounts]:
        """What rising thresholds on the signal would have predicted, against the sign of the move."""
        signs, signal = truth.known(truth.signs, self.signal(outputs))
        return scores.threshold_table(signs + 1, 3, signal)

    def _direction_auc(self, truth: Truth, outputs: np.ndarray) -> float | None:
        return scores.direction_auc(truth.signs, self.signal(outputs))

    # How they are stored.

    @abstractmethod
    def columns(self, outputs: np.ndarray, rows: np.ndarray, fit: TargetFit, every_horizon: bool = False) -> Columns:
        """A model's columns of the `predictions` table."""

    def truth_columns(self, truth: Truth, rows: np.ndarray, labels: Labels) -> Columns:
        """The columns of that table that say what happened."""
        return {"label": no_class(len(rows)), "move_bps": pl.Series(labels.moves[rows, -1], nan_to_null=True)}

    @abstractmethod
    def label_columns(self, values: np.ndarray) -> Columns:
        """The columns of exported features that hold the label."""

    def class_counts(self, values: np.ndarray | Changes, rows: np.ndarray) -> dict[str, int]:
        return {}


def no_class(count: int) -> pl.Series:
    return pl.Series(dtype=pl.String).clear(count)


def weakest(skills: list[Skill]) -> Skill:
    """One that is clearly worse than its reference, else one with no interval, else the one with the lowest bound."""

    def order(skill: Skill) -> tuple[bool, float]:
        estimate = skill.estimate
        return (estimate.high >= skill.null, estimate.low) if estimate else (True, -np.inf)

    return min(skills, key=order)


def or_worst(score: float | None) -> float:
    return -np.inf if score is None else score
