"""A fitted model, or a blend of several, that scores each symbol's samples as they come."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, cast

import numpy as np

from lobtui.backtest.environment import AgentMarket
from lobtui.dataset.mirror import Image, Mirror
from lobtui.dataset.sources.base import Source
from lobtui.dataset.targets import kinds
from lobtui.dataset.targets.base import Columns, Target
from lobtui.errors import InputError
from lobtui.models import blend
from lobtui.models.stepping import Stepper
from lobtui.pipeline.artifacts import FittedModel, Preparation
from lobtui.pipeline.blending import FittedBlend
from lobtui.streaming.update import NO_KEYS, Keys, Predicted
from lobtui.study.schema import Study
from lobtui.training import factory


class Samples(NamedTuple):
    """One symbol's next samples, of one unbroken stretch. The fields are those of a `Source`."""

    keys: Keys
    x: np.ndarray
    mid: np.ndarray
    before: np.ndarray
    spread: np.ndarray  # that an order is taken to meet
    imbalance: np.ndarray | None = None  # of a book
    factor: np.ndarray | None = None  # of bars: what the quoted price was multiplied by

    def at(self, places: slice) -> "Samples":
        symbol, day, seq, ts = self.keys
        keys = Keys(symbol, day if isinstance(day, int) else day[places], seq[places], ts[places])
        return Samples(keys, *(None if own is None else own[places] for own in self[1:]))  # type: ignore[arg-type]


@dataclass(frozen=True, eq=False)
class _Recent:
    """As much of a `Source` as targets and `Preparation` read, over a few samples."""

    study: Study
    groups: dict[str, list[str]]
    images: dict[str, Image]
    samples: Samples
    signals: dict[str, np.ndarray] = field(default_factory=dict)
    starts = np.zeros(1, np.int64)
    names = Source.names
    require_positive = Source.require_positive

    @property
    def x(self) -> np.ndarray:
        return self.samples.x

    @property
    def mid(self) -> np.ndarray:
        return self.samples.mid

    @property
    def symbols(self) -> list[str]:
        return [self.samples.keys.symbol]

    @property
    def symbol(self) -> np.ndarray:
        return np.zeros(len(self.mid), np.int64)

    def series(self) -> dict[str, np.ndarray]:
        own = self.samples
        return {"mid": own.mid, "before": own.before} | ({} if own.imbalance is None else {"imbalance": own.imbalance})

    def mirror(self, names: list[str]) -> Mirror | None:
        return Mirror.of(names, self.images) if self.images else None

    def adjustment(self, rows: np.ndarray) -> np.ndarray:
        return np.ones(len(rows)) if self.samples.factor is None else self.samples.factor[rows]


class Scored(NamedTuple):
    samples: Samples
    outputs: np.ndarray
    target: Target
    preparation: Preparation

    @property
    def signal(self) -> np.ndarray:
        return self.target.signal(self.outputs).astype(np.float64)

    @property
    def expected_bps(self) -> np.ndarray:
        rows = np.arange(len(self.outputs))
        return self.target.expected_bps(self.outputs, rows, self.preparation.target).astype(np.float64)

    def predicted(self) -> Predicted:
        return Predicted(self.samples.keys, self.samples.x, self._columns, self.samples.mid, self.signal)

    def _columns(self) -> Columns:
        return self.target.columns(self.outputs, np.arange(len(self.outputs)), self.preparation.target)


class Predictor:
    """What all symbols share: the scaler and the weights."""

    def __init__(
        self,
        study: Study,
        name: str,
        folder: Path,
        preparation: Preparation,
        groups: dict[str, list[str]],
        images: dict[str, Image],
        agent_market: Callable[[], AgentMarket],
    ) -> None:
        self.study, self.name, self.preparation, self.is_agent = study, name, preparation, name in study.agents
        self._recent, fit = partial(_Recent, study, groups, images), preparation.target
        blended = FittedBlend.load(folder / f"{name}.safetensors").weights if name in study.blends else {}
        self.weights = np.array([*blended.values()])
        none, x = np.zeros(0), np.zeros((0, len(preparation.features)), np.float32)
        keys = NO_KEYS._replace(symbol=next(iter(fit.norms), ""))
        empty = Samples(keys, x, none, none, none, imbalance=None if preparation.resolution.interval else none)
        target = self.target(empty)
        self.nothing = Scored(
            empty, np.zeros((0, 3 if self.is_agent else fit.outputs), np.float32), target, preparation
        )
        self._members = []
        for member in blended or [name]:
            model = factory.create(study, member, agent_market)
            if outside := {"signal", "known_part"}.intersection(model.reads):
                what = "a query or a file" if "signal" in outside else "its label"
                raise InputError(f"The model {member} cannot stream: its predictions come from {what}.")
            fitted = FittedModel.load(model, folder / f"{member}.safetensors", target, fit)
            self._members.append((fitted, preparation.inputs_for(target, member)))

    def target(self, samples: Samples) -> Target:
        source = cast(Source, self._recent(samples))
        return kinds.of_model(kinds.label_kind(source).target(source), self.name)

    def scorer(self) -> "Scorer":
        members = [(fitted.model.stepper(fitted.state, inputs), inputs.x) for fitted, inputs in self._members]
        return Scorer(self, [(stepper, partial(_scaled, x)) for stepper, x in members])


def _scaled(chosen: Any, x: np.ndarray) -> np.ndarray:
    return chosen.scaler(x[:, chosen.columns])


class Scorer:
    """One symbol's."""

    def __init__(self, predictor: Predictor, members: list[tuple[Stepper, Callable[[np.ndarray], np.ndarray]]]) -> None:
        self._predictor, self._members = predictor, members
        self.restart()

    def restart(self) -> None:
        """The next sample starts a stretch."""
        self.waiting = self._predictor.study.features.window - 1  # samples, before one has a whole window
        for stepper, _ in self._members:
            stepper.restart()

    def start_day(self, flat: bool) -> None:
        for stepper, _ in self._members:
            stepper.start_day(flat)

    def score(self, samples: Samples, traded: bool) -> Scored | None:
        """The predictions for those of the samples that have a whole window.

        An agent predicts its own next position, so it predicts nothing for samples that are not `traded`.
        """
        predictor, count = self._predictor, len(samples.mid)
        target, fit = predictor.target(samples), predictor.preparation.target
        series = target.source.series() | {name: made() for name, made in target.series(fit).items()}
        skipped, self.waiting = min(self.waiting, count), max(self.waiting - count, 0)
        if predictor.is_agent and not traded:
            for stepper, scaled in self._members:
                stepper.skip(scaled(samples.x), series)
            return None
        found = [stepper.step(scaled(samples.x), series)[:, skipped:] for stepper, scaled in self._members]
        if skipped == count:
            return None
        each = [target.ensemble(target.unscaled(members, fit)) for members in found]
        outputs = blend.mixed(predictor.weights, np.stack(each)) if len(predictor.weights) else each[0]
        if skipped:
            samples = samples.at(slice(skipped, None))
            target = predictor.target(samples)
        return Scored(samples, outputs, target, predictor.preparation)
