"""A study as a whole: its sections, the checks between them, and its earlier formats."""

import re
from collections.abc import Collection, Mapping
from functools import reduce
from typing import Any, Self

from pydantic import (
    Field,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from lobtui.study import models as kinds
from lobtui.study.agents import Ppo
from lobtui.study.backtest import Backtest
from lobtui.study.data import Data, Sampling, Split
from lobtui.study.features import Features
from lobtui.study.groups import AUTO, BAR_GROUPS, BOOK_GROUPS
from lobtui.study.label import Label
from lobtui.study.models import ModelSettings
from lobtui.study.networks import Network
from lobtui.study.section import ModelBase, Names, Reader, Section
from lobtui.study.sweep import Sweep
from lobtui.study.training import Train

FORMAT = 2
# Format 1 wrote these out as if they had been chosen. Now the venue and the data settle them.
_FORMAT_1_DEFAULTS = {
    "slippage_bps": 1,
    "capital": 10_000,
    "fee_per_share": 0.003,
    "maker_fee_per_share": -0.002,
    "borrow_bps": 50,
}
AUTO_KEYS = r"seeds|samples\.clock|label\.horizon|train\.(max_steps|l2|rate)|models\.[^.]+\.(hidden|dense|dropout)"
REFERENCE_STRATEGIES = ("oracle", "buy_and_hold", "ceiling", "horizon_ceiling")
_LEARNERS = (Network, kinds.Tabular, kinds.Forecaster, kinds.Markov)  # what a blend weighs, unless it names others
MAX_FORECAST_SPAN = 5000  # the products of every two of its rows are held in memory
MAX_BATCH_ROWS = 2**24  # window × batch × seeds


def upgraded(tables: dict[str, Any]) -> dict[str, Any]:
    """A study's tables in today's format."""
    backtest, train = tables.get("backtest", {}), tables.get("train", {})
    if tables.get("format") != 1 or not isinstance(backtest, dict) or not isinstance(train, dict):
        return tables
    chosen = {key: value for key, value in backtest.items() if (key, value) not in _FORMAT_1_DEFAULTS.items()}
    return tables | {"format": FORMAT, "backtest": chosen, "train": {"scoring": "stretches"} | train}


class Study(Section):
    format: int = Field(FORMAT, ge=1, le=FORMAT)
    """The version of this layout."""
    name: str = "study"
    """The name that runs are listed under."""
    description: str = ""
    """What the study is for."""
    seed: int = Field(0, ge=0, lt=2**31)
    """The first random seed."""
    seeds: int = Field(1, ge=1, le=256)
    """How many copies of each network train together. Their ensemble is scored and traded. `auto` takes two for
    many training rows."""
    only: Names = Field(default_factory=list)
    """The models to keep. Empty means all."""
    data: Data = Field(default_factory=Data)
    samples: Sampling = Field(default_factory=Sampling)
    features: Features = Field(default_factory=Features)
    label: Label = Field(default_factory=Label)
    split: Split = Field(default_factory=Split)
    train: Train = Field(default_factory=Train)
    models: dict[str, ModelSettings] = Field(min_length=1)
    backtest: Backtest = Field(default_factory=Backtest)
    sweep: Sweep = Field(default_factory=dict)
    """What `lobtui sweep` tries: quoted study keys, each with its values or its range."""
    auto: list[str] = Field(default_factory=list, exclude=True)
    """The keys that were given as "auto". Each has its default until `dataset.automatic` settles it."""

    @model_validator(mode="before")
    @classmethod
    def _auto_keys(cls, tables: Any) -> Any:
        found: list[str] = []

        def without_auto(table: dict[str, Any], prefix: str) -> dict[str, Any]:
            kept = {}
            for key, value in table.items():
                if isinstance(value, str) and value.lower() == AUTO and re.fullmatch(AUTO_KEYS, prefix + key):
                    found.append(prefix + key)
                else:
                    kept[key] = without_auto(value, f"{prefix}{key}.") if isinstance(value, dict) else value
            return kept

        return without_auto(tables, "") | {"auto": sorted(found)} if isinstance(tables, dict) else tables

    @model_serializer(mode="wrap")
    def _with_auto_keys(self, serialise: SerializerFunctionWrapHandler, info: SerializationInfo) -> dict[str, Any]:
        tables: dict[str, Any] = serialise(self)
        for key in self.auto:
            *parents, leaf = key.split(".")
            if key.partition(".")[0] not in (info.exclude or ()):
                reduce(lambda table, name: table.setdefault(name, {}), parents, tables)[leaf] = AUTO
        return tables

    @field_validator("models", mode="before")
    @classmethod
    def _kind_from_name(cls, models: Any) -> Any:
        if not isinstance(models, dict):
            return models
        return {name: {"kind": name} | table if isinstance(table, dict) else table for name, table in models.items()}

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        problems = [problem for name, model in self.kept_models.items() for problem in self._problems(name, model)]
        problems += [
            f"only: there is no model {name!r}. Choose from: {', '.join(self.models)}"
            for name in self.only
            if name not in self.models
        ]
        if (
            self.features.window * max(map(self.train.batch_of, self.kept_models.values()), default=1) * self.seeds
            > MAX_BATCH_ROWS
        ):
            problems.append(f"features.window × train.batch × seeds is over the limit of {MAX_BATCH_ROWS:,}")
        problems += [
            f"{key}: no such key"
            for key in self.auto
            if key.startswith("models.") and not hasattr(self.models[key.split(".")[1]], key.split(".")[2])
        ]
        if not self.features.groups and not self.features.sql:
            problems.append("features.groups: choose a group, or give features.sql")
        if self.label.horizon_ms and self.label.kind in ("direction", "smoothed", "smoothed_past", "given", "values"):
            problems.append(f"label.horizon_ms: a `{self.label.kind}` label counts samples, so set label.horizon")
        if self.label.horizon > 1 and (self.label.horizon_ms or self.label.kind == "returns"):
            problems.append("label.horizon: this label's horizon is a time, so set only label.horizon_ms")
        if self.label.sql and self.label.kind not in ("move", "direction", "returns"):
            problems.append("label.sql: set label.kind to move for three classes, direction for two, or returns")
        if self.label.kind == "values" and self.label.horizon + self.features.window > MAX_FORECAST_SPAN:
            problems.append(f"label.horizon + features.window is over the limit of {MAX_FORECAST_SPAN:,} for `values`")
        if self.split.train_days and (self.split.rows or self.split.test_start):
            problems.append("split.train_days sets where testing starts, so leave out split.rows and split.test_start")
        if problems:
            raise ValueError("\n  ".join(problems))
        return self

    def _problems(self, name: str, model: ModelBase) -> list[str]:
        checks = {
            "a name is letters, digits, _ and -": not re.fullmatch(r"[\w-]{1,40}", name),
            "that name belongs to a reference strategy": name in REFERENCE_STRATEGIES
            or (name == "reversal" and self.is_panel)
            or (name == "no_signal" and self.backtest.sends_orders)
            or (name in ("always_rest", "always_cross", "always_wait") and self.backtest.strategy == "schedule")
            or (name == "stay_flat" and bool(self.agents)),
            f"this kind cannot predict {self.label.predicts}": self.label.predicts not in model.predicts,
            "it reads more rows than features.window": self.features.window
            < max(getattr(model, "lags", 0), getattr(model, "smoothing", -1) + 1, getattr(model, "reach", 0) or 0),
            "give exactly one of sql and file": isinstance(model, kinds.Signal) and bool(model.sql) == bool(model.file),
            "it needs a `values` label": isinstance(model, kinds.Forecaster) and self.label.kind != "values",
            "an agent trades for itself, so it needs a backtest that is not `top_k` or `weights`": isinstance(
                model, Ppo
            )
            and (not self.backtest.enabled or self.backtest.is_portfolio),
            "an agent trades for profit, so it cannot work a `schedule`": isinstance(model, Ppo)
            and self.backtest.strategy == "schedule",
            "its groups must be feature groups, or `sql`": not set(getattr(model, "groups", ()))
            <= {*self.features.groups, *BOOK_GROUPS, *BAR_GROUPS, "sql"},
            "it needs a `smoothed_past` or `given` label": isinstance(model, kinds.PastMean)
            and not self.label.partly_known,
        }
        if isinstance(model, kinds.Blend):
            members = self.members_of(name)
            checks["a blend needs two models or more"] = len(members) < 2
            for member in members:
                checks[f"there is no model {member!r}"] = member not in self.models
                other = self.models.get(member)
                checks[f"{member} is an agent, a blend or a file, which cannot be blended"] = bool(
                    isinstance(other, Ppo | kinds.Blend) or getattr(other, "file", "")
                )
        checks |= self.train.conflicts(model)
        return [f"models.{name}: {problem}" for problem, failed in checks.items() if failed]

    @property
    def kept_models(self) -> dict[str, ModelSettings]:
        chosen = {member for name in self.only for member in (name, *self.members_of(name))}
        kept = {name: model for name, model in self.models.items() if not self.only or name in chosen}
        if self.label.partly_known and not any(model.kind == "past_mean" for model in kept.values()):
            kept["past_mean"] = kinds.PastMean()  # the verdict is measured against it
        return kept

    def members_of(self, name: str) -> list[str]:
        """The models that a blend weighs. Any other model has none."""
        blend = self.models.get(name)
        if not isinstance(blend, kinds.Blend):
            return []
        learners = [name for name, model in self.models.items() if isinstance(model, _LEARNERS)]
        return list(dict.fromkeys(blend.models)) or [name for name in learners if name in self.only] or learners

    @property
    def blends(self) -> dict[str, kinds.Blend]:
        return {name: model for name, model in self.kept_models.items() if isinstance(model, kinds.Blend)}

    def groups_of(self, name: str, made: Collection[str]) -> list[str]:
        """Which of the groups a model reads. One that no model would read goes to all, so that choosing it counts."""
        readers = [model.groups or made for model in self.models.values() if isinstance(model, Reader)]
        own = getattr(self.kept_models[name], "groups", None) or made
        return [group for group in made if group in own or not any(group in read for read in readers)] or list(made)

    def book_columns(self, name: str, widths: Mapping[str, int]) -> tuple[int, int]:
        """Where `raw_book` starts and stops among the columns that a model reads. `widths` has each group's."""
        groups = self.groups_of(name, widths)
        if "raw_book" not in groups:
            return 0, 0
        start = sum(widths[group] for group in groups[: groups.index("raw_book")])
        return start, start + widths["raw_book"]

    @property
    def is_panel(self) -> bool:
        """Whether symbols are compared with each other, so that it matters which belong to the universe."""
        return self.label.kind == "median" or self.backtest.is_portfolio

    @property
    def agents(self) -> list[str]:
        return [name for name, model in self.kept_models.items() if isinstance(model, Ppo)]

    @property
    def networks(self) -> list[str]:
        return [name for name, model in self.kept_models.items() if isinstance(model, Network)]

    @property
    def needs_torch(self) -> bool:
        return any(model.needs_torch for model in self.kept_models.values())

    @property
    def feature_models(self) -> list[str]:
        """The models that predict the label from the study's features."""
        return [name for name, model in self.kept_models.items() if isinstance(model, Network | kinds.Tabular)]

    @property
    def outside_signals(self) -> list[str]:
        """The models whose predictions come from a file."""
        return [name for name, model in self.kept_models.items() if isinstance(model, kinds.Signal) and model.file]

    @property
    def known_part_model(self) -> str | None:
        """The model that predicts only what is known of the label in advance."""
        return next((name for name, model in self.kept_models.items() if isinstance(model, kinds.PastMean)), None)

    def strategy_of(self, name: str) -> str:
        return "agent" if name in self.agents else self.backtest.strategy

    @property
    def has_sql(self) -> bool:
        return any(getattr(table, "sql", "") for table in (self.features, self.label, *self.kept_models.values()))
