"""The trials that a study's `[sweep]` table asks for, and the study of each."""

import json
import math
import random
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import Any, TypeVar

from pydantic import ValidationError

from lobtui.errors import InputError
from lobtui.study import toml
from lobtui.study.models import Signal
from lobtui.study.networks import Network
from lobtui.study.schema import Study
from lobtui.study.section import Reader, Section
from lobtui.study.sweep import MAX_TRIALS, Range, Rank, Search

DEFAULT_TRIALS = 32
Values = dict[str, Any]
Table = TypeVar("Table", bound=Section)
_FIXED = ("format", "name", "description", "sweep", "train.device")
_PARTNERS = 30  # how many combinations a value may fail in before it is taken for a mistake


@dataclass(frozen=True)
class Axis:
    key: str  # several, between commas, move together
    values: list[Any] | None  # None for a range that can only be sampled
    range: Range | None = None
    whole: bool = False

    @property
    def examples(self) -> list[Any]:
        return [self.range.low, self.range.high] if self.range and not self.values else self.values or []


@dataclass(frozen=True)
class Plan:
    study: Study

    @cached_property
    def options(self) -> Search:
        return _table(Search, {k: v for k, v in self.study.sweep.items() if k in Search.model_fields}, "sweep")

    @cached_property
    def axes(self) -> list[Axis]:
        axes = [self._axis(key, given) for key, given in self.study.sweep.items() if key not in Search.model_fields]
        if not axes:
            raise InputError(
                f"The study {self.study.name} has nothing to sweep. Give it a [sweep] table, or pass such as "
                "--set sweep.train.rate=0.003,0.01"
            )
        return axes

    @cached_property
    def keys(self) -> list[str]:
        return [key for axis in self.axes for key in _split(axis.key)]

    @cached_property
    def combinations(self) -> float:
        return math.prod(len(axis.values) if axis.values else math.inf for axis in self.axes)

    @cached_property
    def search(self) -> str:
        """The search to use. A budget that covers the whole grid has nothing to choose."""
        asked, budget = self.options.search, self.options.trials
        if self.combinations <= (budget or (DEFAULT_TRIALS if asked == "optuna" else 0)):
            return "grid"
        return asked or ("optuna" if budget or self.combinations == math.inf else "grid")

    @property
    def count(self) -> int:
        return int(self.combinations) if self.search == "grid" else self.options.trials or DEFAULT_TRIALS

    @property
    def round(self) -> int:
        """How many trials are chosen at once. It does not depend on the machine, so neither do the trials."""
        return self.options.round or max(8, self.count // 8)

    @cached_property
    def rank(self) -> Rank:
        sections = {key.partition(".")[0] for key in self.keys}
        if self.options.rank:
            return self.options.rank
        if "backtest" in sections or self.study.agents:
            return "saving" if self.study.backtest.strategy == "schedule" else "net"
        if sections & {"data", "samples", "label", "split"}:  # other rows or another question
            return "direction_auc_low"
        return "direction_auc" if self.study.label.predicts == "classes" else "r2"

    @cached_property
    def shares_models(self) -> bool:
        """Whether the trials differ only in how they trade. An agent learns from its costs, so it cannot be shared."""
        return all(key.startswith("backtest.") for key in self.keys) and not self.study.agents

    @cached_property
    def may_need_torch(self) -> bool:
        chooses_models = any(re.fullmatch(r"only|models(\.[^.]+(\.kind)?)?", key) for key in self.keys)
        return self.study.needs_torch or chooses_models

    def grid(self, axes: list[Axis] | None = None) -> Iterator[Values]:
        axes = self.axes if axes is None else axes
        for point in product(*(axis.examples for axis in axes)):
            yield {axis.key: value for axis, value in zip(axes, point, strict=True)}

    def trial(self, values: Values) -> Study:
        return toml.parse(self._text, settings(values), self.study.name)

    def ranked(self, trial: Study) -> list[str]:
        """The models that most of the swept keys can change. Any other would give many trials the same score."""
        changes = {name: sum(_changes(key.split("."), name, trial) for key in self.keys) for name in trial.kept_models}
        aimed = {key.split(".")[1] for key in self.keys if key.startswith("models.")}
        names = [name for name, count in changes.items() if name in aimed or count == max(changes.values())]
        names = list(dict.fromkeys([*names, *(member for name in names for member in trial.members_of(name))]))
        return [name for name in names if name in trial.agents] or names

    def check(self, usable: Callable[[Study], object] = lambda study: None) -> None:
        """Raise for every value that works in no trial. One that only clashes with some others fails those trials."""
        if self.search == "grid" and self.combinations > (most := self.options.trials or MAX_TRIALS):
            size = "too large to list" if self.combinations == math.inf else f"{self.combinations:,} trials"
            raise InputError(
                f"The sweep's grid is {size}, and the limit is {most:,}. Give ranges a count, or search with Optuna "
                "under a budget, sweep.trials."
            )
        if len(set(self.keys)) < len(self.keys):
            raise InputError(f"sweep: {max(self.keys, key=self.keys.count)} is swept twice.")
        chance, good, mistakes = random.Random(0), set[tuple[str, int]](), dict[str, None]()
        for axis in self.axes:
            for index in (i for i in range(len(axis.examples)) if (axis.key, i) not in good):
                for _ in range(_PARTNERS if len(self.axes) > 1 else 1):
                    places = {other.key: chance.randrange(len(other.examples)) for other in self.axes}
                    places[axis.key] = index
                    try:
                        usable(self._checked({other.key: other.examples[places[other.key]] for other in self.axes}))
                    except InputError as error:
                        problem = str(error).partition("has mistakes:\n")[2] or str(error)
                    else:
                        good |= places.items()
                        break
                else:
                    mistakes |= dict.fromkeys(map(str.strip, problem.splitlines()))
                if len(mistakes) >= 10:
                    break
        if mistakes:
            raise InputError("\n  ".join([f"The sweep of {self.study.name} has mistakes:", *mistakes]))

    def _checked(self, values: Values) -> Study:
        trial = self.trial(values)
        for key in self.keys:
            if not any(_changes(key.split("."), name, trial) for name in trial.kept_models):
                raise InputError(f"{key} changes none of the models that are kept: {', '.join(trial.kept_models)}")
        if self.rank == "net" and not trial.backtest.enabled:
            raise InputError("These trials are ranked by net return, which needs backtest.enabled")
        saves = trial.backtest.enabled and trial.backtest.strategy == "schedule"
        if self.rank == ("net" if saves else "saving"):
            raise InputError('A `schedule` is ranked by "saving", and other backtests by "net". Sweep them apart')
        if self.rank == "r2" and trial.label.predicts == "classes":
            raise InputError("sweep.rank: r2 needs a label of returns or values")
        if self.rank != "net" and trial.agents:
            raise InputError('sweep.rank: an agent has no label to be scored on, so set rank = "net"')
        return trial

    @cached_property
    def _text(self) -> str:
        return toml.dump_changes(self.study.model_copy(update={"sweep": {}}))

    def _axis(self, key: str, given: Any) -> Axis:
        for own in _split(key):
            if not is_sweepable(own):
                raise InputError(f"sweep: {own} is the same for the whole sweep, so it cannot be swept.")
            if "." not in own and own not in Study.model_fields:
                options = ", ".join(Search.model_fields)
                raise InputError(f"sweep.{own}: no such key. Give a study's key in full, or one of: {options}")
        if isinstance(given, dict):
            span = _table(Range, given, f"sweep.{key}")
            whole = all(isinstance(end, int) for end in (span.low, span.high, span.step or 1)) and self._counts(key)
            return Axis(key, span.values(whole), span, whole)
        values = list({repr(value): value for value in (given if isinstance(given, list) else [given])}.values())
        if not values:
            raise InputError(f"sweep.{key}: it has no values.")
        return Axis(key, values)

    def _counts(self, key: str) -> bool:
        """Whether the key takes only whole numbers, so that 0 to 1 is not taken for two values of a share."""
        try:
            self.trial({key: 1.5})
        except InputError as error:
            return "integer" in str(error)
        return False


def is_sweepable(key: str) -> bool:
    return not (key.partition(".")[0] in _FIXED or key in _FIXED or key.endswith(".file"))


def settings(values: Values) -> list[str]:
    """A trial's values as `--set` takes them."""
    found = []
    for joined, value in values.items():
        keys = _split(joined)
        each = value if len(keys) > 1 and isinstance(value, list) else [value] * len(keys)
        if len(each) != len(keys):
            raise InputError(f"sweep.{joined}: {value} must have one value for each of these keys")
        found += [f"{key}={_written(own)}" for key, own in zip(keys, each, strict=True)]
    return found


def _written(value: Any) -> str:
    return "" if value == "" else json.dumps(value, ensure_ascii=False, default=str)


def _split(key: str) -> list[str]:
    return [own.strip() for own in key.split(",")]


def _changes(path: list[str], name: str, trial: Study) -> bool:
    model = trial.kept_models[name]
    if path[0] == "models":
        return path[1:2] == [name]
    if path[0] == "train" or path[0] == "seeds":
        return isinstance(model, Network) or name in trial.agents
    fixed = [other for other, own in trial.kept_models.items() if own.baseline and not isinstance(own, Reader)]
    return name not in fixed or len(fixed) == len(trial.kept_models)


def data_of(study: Study) -> str:
    """Make a key that is equal for studies with the same samples, labels and splits."""
    signals = {name: model for name, model in study.kept_models.items() if isinstance(model, Signal)}
    own = study.model_dump_json(exclude={"seed", "seeds", "only", "train", "models", "backtest"})
    return own + repr([signals, study.backtest.slippage_bps, backtest_in_training(study)])


def backtest_in_training(study: Study) -> list[object]:
    """What a study's `backtest` keys decide of its rows and labels."""
    label, backtest = study.label, study.backtest
    in_spreads = label.kind == "spread" or label.threshold_spreads is not None
    return [study.is_panel, label.kind == "returns" and backtest.latency_ms, in_spreads and backtest.slippage_bps]


def _table(kind: type[Table], given: dict[str, Any], place: str) -> Table:
    try:
        return kind.model_validate(given)
    except ValidationError as error:
        raise InputError(f"The sweep has mistakes:\n  {toml.mistakes(error, kind, place)}") from None
