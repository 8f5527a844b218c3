"""Scoring samples as they arrive. A model makes its own `Stepper`, with `Model.stepper`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from lobtui.models.base import Inputs

Series = Mapping[str, np.ndarray]
Score = Callable[["Inputs", np.ndarray], np.ndarray]


class Stepper(ABC):
    """Scores one symbol's unbroken stretch of samples, a few at a time, as `Model.score` scores the whole of it."""

    series: tuple[str, ...] = ()  # the unscaled series that `step` must be given

    @abstractmethod
    def step(self, x: np.ndarray, series: Series | None = None) -> np.ndarray:
        """Members × rows × outputs for the next samples, which are rows × scaled features in float32.

        The first `window` − 1 samples of a stretch have no whole window, and their outputs are NaN.
        """

    @abstractmethod
    def reset(self) -> None:
        """Forget all samples, so that the next one starts a stretch."""

    # The rest differ only for an agent, whose memory lasts for a day of trading, and whose position may last longer.

    def restart(self) -> None:
        """The next sample starts another stretch of the same symbol."""
        self.reset()

    def start_day(self, flat: bool) -> None:  # noqa: B027
        """The next sample is of another day. `flat` says that no position was carried into it."""

    def skip(self, x: np.ndarray, series: Series | None = None) -> None:
        """Take samples that are not traded on."""
        self.step(x, series)


class HistoryStepper(Stepper):
    """Keeps the last window of samples, and scores the new ones behind it."""

    def __init__(
        self, score: Score, inputs: "Inputs", series: Sequence[str] = (), members: int = 1, stride: int = 1
    ) -> None:
        """Samples are forgotten `stride` at a time, for a score that counts them from the stretch's start."""
        self._score, self._members, self._stride, self.series = score, members, stride, tuple(series)
        nothing = np.empty((0, inputs.x.shape[1]), np.float32)
        self._empty = replace(inputs, x=nothing, starts=np.zeros(1, int), series={name: np.empty(0) for name in series})
        self.reset()

    def reset(self) -> None:
        self._x, self._series = self._empty.x[:], self._empty.series

    def step(self, x: np.ndarray, series: Series | None = None) -> np.ndarray:
        window, held = self._empty.window, np.concatenate([self._x, x])
        held_series = {name: np.concatenate([kept, (series or {})[name]]) for name, kept in self._series.items()}
        rows = np.arange(max(len(self._x), window - 1), len(held))
        outputs = np.full((self._members, len(x), self._empty.outputs), np.nan, np.float32)
        if len(rows):
            outputs[:, -len(rows) :] = self._score(replace(self._empty, x=held, series=held_series), rows)
        forgotten = max(len(held) - window + 1, 0) // self._stride * self._stride
        self._x, self._series = held[forgotten:], {name: values[forgotten:] for name, values in held_series.items()}
        return outputs
