"""What every model is given, and what it must do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeVar

import numpy as np

from lobtui import spill
from lobtui.dataset.mirror import Mirror, mirrored_targets
from lobtui.dataset.scaling import Rows, shards, take
from lobtui.metrics.thinning import thinned
from lobtui.models.stepping import HistoryStepper, Score, Stepper
from lobtui.results.models import FitFacts

if TYPE_CHECKING:
    from lobtui.models.one_step import Core

State = dict[str, np.ndarray]
Settings = TypeVar("Settings")
_BLOCK_VALUES = 2**21


@dataclass(frozen=True, eq=False)
class Inputs:
    """Everything known at decision time, one row per sample."""

    x: Rows  # scaled features
    starts: np.ndarray  # the first row of each unbroken stretch
    window: int
    outputs: int
    classify: bool
    series: Mapping[str, np.ndarray]  # unscaled, for models that read no features: the mid, a signal and so on
    book: tuple[int, int] = field(default=(0, 0), kw_only=True)  # where the columns of `raw_book` start and stop
    mirror: Mirror | None = None  # of `x`, for a model that is to treat bids and asks alike

    @property
    def classes(self) -> int | None:
        return self.outputs if self.classify else None

    def lagged(self, rows: np.ndarray, lags: int) -> Iterator[np.ndarray]:
        """The last `lags` rows of features for each of the sorted rows, flattened, a block at a time."""
        for group in shards(rows, max(_BLOCK_VALUES // (self.x.shape[1] * lags), 1)):
            spill.release()
            if lags == 1:
                yield take(self.x, group)
                continue
            first = group[0] - lags + 1
            yield self.x[first : group[-1] + 1][(group - first)[:, None] - np.arange(lags)].reshape(len(group), -1)


@dataclass(frozen=True, eq=False)
class _Mirrored:
    table: Rows
    mirror: Mirror

    @property
    def shape(self) -> tuple[int, ...]:
        return self.table.shape

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.mirror(self.table[rows])

    def at(self, rows: np.ndarray) -> np.ndarray:
        return self.mirror(take(self.table, rows))


@dataclass(frozen=True, eq=False)
class Task:
    inputs: Inputs
    y: np.ndarray  # class numbers, or scaled returns
    train: np.ndarray
    validation: np.ndarray
    seed: int

    def class_counts(self) -> np.ndarray:
        """Of the training rows."""
        pieces = (self.y[self.train[own]] for own in spill.pieces(len(self.train)))
        return np.sum([np.bincount(classes, minlength=self.inputs.outputs) for classes in pieces], axis=0)

    def class_weights(self) -> np.ndarray:
        counts = self.class_counts()
        if self.inputs.mirror:
            counts = (counts + counts[::-1]) / 2
        return len(self.train) / (self.inputs.outputs * np.maximum(counts, 1))

    def table(self, rows: np.ndarray, lags: int, most: int) -> tuple[np.ndarray, np.ndarray]:
        """Lagged features and targets for at most so many of the rows, spread over all of them.

        With a mirror, each row comes twice, once as its image, and counts twice.
        """
        mirror = self.inputs.mirror
        rows = thinned(rows, most // 2 if mirror else most)
        x, y = np.concatenate(list(self.inputs.lagged(rows, lags))), self.y[rows]
        if not mirror:
            return x, y
        images = mirror(x.reshape(len(x), lags, -1)).reshape(x.shape)
        return np.concatenate([x, images]), np.concatenate([y, mirrored_targets(y, self.inputs.classes)])


class Model(ABC, Generic[Settings]):
    reads: tuple[str, ...] = ()  # the names in `Inputs.series` that it uses, where they exist
    fits_with: tuple[str, ...] = ()  # modules that only `fit` imports. Loading them is no part of its time

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.facts = FitFacts()  # of the last fit
        self.should_stop: Callable[[], bool] = lambda: False  # a long fit asks this now and then

    def fit(self, task: Task) -> State:
        return {}

    def trains_on_gpu(self, task: Task, copies: int) -> bool:
        """Whether so many fits like this one would be given to a GPU."""
        return False

    def require(self, inputs: Inputs, rows: np.ndarray) -> None:
        """Refuse inputs that are of no use on all these rows together. `predict` may see only some of them."""

    @abstractmethod
    def predict(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """Class probabilities or scaled returns: rows × outputs, or members × rows × outputs for a population."""

    def score(self, state: State, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
        """What every user of a fitted model calls: `predict`, averaged with its image where there is a mirror."""
        return with_mirror(partial(self.predict, state), inputs, rows)

    def stepper(self, state: State, inputs: Inputs) -> Stepper:
        """What scores samples as they arrive. Of `inputs` it takes the sizes, names and mirror, and reads no rows."""
        names = set(inputs.series)
        return HistoryStepper(partial(self.score, state), inputs, [name for name in self.reads if name in names])

    def core(self, state: State, inputs: Inputs) -> "Core":
        """Its computation in torch, for a model whose settings say that it is `exportable`."""
        raise NotImplementedError


def with_mirror(predict: Score, inputs: Inputs, rows: np.ndarray) -> np.ndarray:
    """The predictions, averaged with those for the mirrored inputs if there is a mirror."""
    outputs = predict(inputs, rows)
    if not inputs.mirror:
        return outputs
    return with_image(outputs, predict(replace(inputs, x=_Mirrored(inputs.x, inputs.mirror)), rows), inputs.classify)


def with_image(outputs: np.ndarray, images: np.ndarray, classify: bool) -> np.ndarray:
    """The mean of some outputs and those for their mirror images, in which a rise is a fall."""
    return (outputs + (images[..., ::-1] if classify else -images)) / 2


def softmax(logits: np.ndarray) -> np.ndarray:
    raised = np.exp(logits - logits.max(axis=-1, keepdims=True))
    return raised / raised.sum(axis=-1, keepdims=True)
