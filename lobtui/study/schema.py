"""The keys of a study."""

import re
from datetime import date, datetime, time
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from lobtui.study import models as kinds
from lobtui.study.models import ModelSettings
from lobtui.study.section import ModelBase, Names, Section
from lobtui.study.sweep import Sweep
from lobtui.study.training import Train

FORMAT = 1
REFERENCE_STRATEGIES = ("oracle", "buy_and_hold", "ceiling", "horizon_ceiling")
CRYPTO_FEE_BPS = 10.0
MAX_BATCH_ROWS = 2**24  # window × batch × seeds

# Each group is a function of this name in this module of lobtui.dataset.features.
FEATURE_GROUPS = {
    "imbalance": "depth",
    "last_move": "moves",
    "spreads": "prices",
    "steps": "prices",
    "microprice": "prices",
    "sizes": "depth",
    "size_ratios": "depth",
    "depth": "depth",
    "value": "depth",
    "returns": "moves",
    "volatility": "moves",
    "trade_flow": "flow",
    "order_flow": "flow",
    "ofi": "flow",
    "raw_book": "prices",
}


def _hours(value: Any) -> Any:
    if isinstance(value, str):
        value = re.split(r"\s*(?:-|–|,|\bto\b)\s*", value.strip())
    if isinstance(value, list | tuple):
        return [re.sub(r"^(\d):", r"0\1:", item) if isinstance(item, str) else item for item in value]
    return value


def _iso_date(value: Any) -> Any:
    """pydantic would take 20120621 for a count of seconds."""
    text = str(value)
    return re.sub(r"^(\d{4})[/.]?(\d\d)[/.]?(\d\d)$", r"\1-\2-\3", text) if isinstance(value, int | str) else value


Date = Annotated[date, BeforeValidator(_iso_date)]


class Data(Section):
    symbols: Names = Field(default_factory=list)
    """The symbols to use. Empty means all."""
    start: Date | None = None
    """The first day."""
    end: Date | None = None
    """The last day."""
    hours: Annotated[tuple[time, time], BeforeValidator(_hours)] | None = None
    """The venue's local hours to sample, such as "10:00-15:30"."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError("start is after end")
        if self.hours and self.hours[0] >= self.hours[1]:
            raise ValueError("hours must run from an earlier time to a later one")
        return self


class Samples(Section):
    clock: Literal["executions", "events", "mid_changes", "time", "volume"] = "executions"
    """What makes a sample."""
    interval_ms: float = Field(1000, ge=10, le=60_000)
    """The step of the `time` clock."""
    volume: float = Field(1000, gt=0)
    """The traded size between samples of the `volume` clock."""
    tied_rows: bool = False
    """Sample every row of a timestamp, not only its last. Nobody can trade between them; for published recipes."""
    trim_minutes: float = Field(0, ge=0)
    """Leave out this long at each end of a day."""


class Features(Section):
    groups: Names = Field(default_factory=lambda: ["imbalance", "last_move"])
    """The feature groups, bundled or from a plugin."""
    window: int = Field(100, ge=1, le=10_000)
    """Samples of history that a model may read."""
    levels: int = Field(10, ge=1, le=200)
    """The most book levels that a group reads."""
    sql: str = ""
    """A query that returns `symbol, date, seq` and one column per extra feature."""
    clip: float = Field(0, ge=0, lt=0.5)
    """Clip features and return targets at this training quantile and its mirror, before scaling."""


class Label(Section):
    kind: Literal["move", "direction", "smoothed", "smoothed_past", "spread", "returns", "given"] = "move"
    """What to predict."""
    horizon: int = Field(1, ge=1, le=1_000_000)
    """How many samples ahead."""
    horizon_ms: float | None = Field(None, gt=0, le=86_400_000)
    """A horizon in time, in place of `horizon`. For `returns` it is the longest; unset, twice the mean time between
    mid changes on training rows."""
    threshold_spreads: float | None = Field(None, ge=0)
    """A smoothed move counts from this many spreads. Unset, the threshold makes a third of training rows `const`."""
    horizons: int = Field(10, ge=1, le=100)
    """How many evenly spaced horizons `returns` fits together."""

    @property
    def partly_known(self) -> bool:
        return self.kind in ("smoothed_past", "given")

    @property
    def predicts(self) -> str:
        return "returns" if self.kind == "returns" else "classes"


class Split(Section):
    kind: Literal["holdout", "rolling", "expanding"] = "holdout"
    """One test period, or a walk forward with a training period that rolls or expands."""
    test: float = Field(0.5, gt=0, lt=1)
    """The share for testing: of days where there are several, else of samples."""
    validation: float = Field(0.15, gt=0, lt=1)
    """The share of the rest for validation."""
    test_start: Annotated[datetime | time, BeforeValidator(_iso_date)] | None = None
    """The venue's date, or date and time, at which the test period starts, in place of `test`."""
    folds: int = Field(4, ge=1, le=200)
    """The steps of a walk forward, or one for each test day if those are fewer."""
    held_out: Names = Field(default_factory=list)
    """Symbols that are tested but never trained or validated on. "last" means the last in the alphabet."""
    per_symbol: bool = False
    """Also fit each model on each symbol alone, and table that against the pooled model."""


class Backtest(Section):
    enabled: bool = True
    """Whether to trade on the predictions."""
    strategy: Literal["all_in", "long_short", "threshold", "expected_move"] = "threshold"
    """How predictions become positions."""
    threshold: float | None = Field(None, ge=0)
    """The least confidence, or expected move in half spreads, to act on. Unset, tuned on validation `net`."""
    hold_ms: float | None = Field(None, ge=0, le=86_400_000)
    """The least time to hold a position under a threshold strategy. Unset, tuned on validation `net`."""
    min_probability: float = Field(0, ge=0, lt=1)
    """`all_in` and `long_short` act on the likeliest class only when its probability is above this."""
    shorts: bool = True
    """Whether short positions are allowed. `all_in` never takes them."""
    execution: Literal["aggressive", "passive"] = "aggressive"
    """Whether `net` crosses the spread, or joins the queue at the best quote."""
    latency_ms: float = Field(1, ge=0, le=3_600_000)
    """From a decision to its order, or its cancel, reaching the book."""
    capital: float = Field(10_000, gt=0)
    """Starting cash, shared equally between symbols."""
    fraction: float = Field(1, gt=0, le=10)
    """The share of equity in a position."""
    quantity: float | None = Field(None, gt=0)
    """A fixed size in shares, coins or contracts, in place of `fraction`."""
    max_position: float | None = Field(None, gt=0)
    """A limit on the size of a position."""
    fee_bps: float | None = Field(None, ge=-100, le=1000)
    """The taker's fee on traded value, on top of any per-share fee. Unset, 10 for crypto and otherwise 0."""
    maker_fee_bps: float | None = Field(None, ge=-100, le=1000)
    """The maker's fee on traded value. Unset, the taker's."""
    fee_per_share: float = 0.003
    """The taker's fee on each share."""
    maker_fee_per_share: float = -0.002
    """The maker's fee on each share. Negative is a rebate."""
    multiplier: float | None = Field(None, gt=0)
    """Currency per point of a futures contract."""
    fee_per_contract: float | None = None
    """The fee on each futures contract."""
    borrow_bps: float = Field(50, ge=0)
    """The yearly cost of a short position."""
    risk_free: float = Field(0, ge=-1, le=1)
    """The yearly rate that Sharpe and Sortino ratios subtract, such as 0.04."""
    stale_mid: bool = False
    """Also show the published convention, which trades at the previous sample's mid. It looks ahead."""

    def taker_fees(self, instrument: str) -> tuple[float, float]:
        """In basis points of value, and in currency on each unit."""
        bps = CRYPTO_FEE_BPS * (instrument == "crypto") if self.fee_bps is None else self.fee_bps
        return bps, float({"shares": self.fee_per_share, "futures": self.fee_per_contract}.get(instrument) or 0)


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
    """How many copies of each network train together. Their ensemble is scored and traded."""
    only: Names = Field(default_factory=list)
    """The models to keep. Empty means all."""
    data: Data = Field(default_factory=Data)
    samples: Samples = Field(default_factory=Samples)
    features: Features = Field(default_factory=Features)
    label: Label = Field(default_factory=Label)
    split: Split = Field(default_factory=Split)
    train: Train = Field(default_factory=Train)
    models: dict[str, ModelSettings] = Field(min_length=1)
    backtest: Backtest = Field(default_factory=Backtest)
    sweep: Sweep = Field(default_factory=dict)
    """What `lobtui sweep` tries: quoted study keys, each with its values or its range."""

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
        if self.features.window * self.train.batch * self.seeds > MAX_BATCH_ROWS:
            problems.append(f"features.window × train.batch × seeds is over the limit of {MAX_BATCH_ROWS:,}")
        if not self.features.groups and not self.features.sql:
            problems.append("features.groups: choose a group, or give features.sql")
        if self.label.horizon_ms and self.label.kind in ("direction", "smoothed", "smoothed_past", "given"):
            problems.append(f"label.horizon_ms: a `{self.label.kind}` label counts samples, so set label.horizon")
        if self.label.horizon > 1 and (self.label.horizon_ms or self.label.kind == "returns"):
            problems.append("label.horizon: this label's horizon is a time, so set only label.horizon_ms")
        if problems:
            raise ValueError("\n  ".join(problems))
        return self

    def _problems(self, name: str, model: ModelBase) -> list[str]:
        checks = {
            "a name is letters, digits, _ and -": not re.fullmatch(r"[\w-]{1,40}", name),
            "that name belongs to a reference strategy": name in REFERENCE_STRATEGIES,
            f"this kind cannot predict {self.label.predicts}": self.label.predicts not in model.predicts,
            "it reads more rows than features.window": self.features.window
            < max(getattr(model, "lags", 0), getattr(model, "smoothing", -1) + 1),
            "give exactly one of sql and file": isinstance(model, kinds.Signal) and bool(model.sql) == bool(model.file),
            "it needs a `smoothed_past` or `given` label": isinstance(model, kinds.PastMean)
            and not self.label.partly_known,
        }
        checks |= self.train.conflicts(model)
        return [f"models.{name}: {problem}" for problem, failed in checks.items() if failed]

    @property
    def kept_models(self) -> dict[str, ModelSettings]:
        kept = {name: model for name, model in self.models.items() if not self.only or name in self.only}
        if self.label.partly_known and not any(model.kind == "past_mean" for model in kept.values()):
            kept["past_mean"] = kinds.PastMean()  # the verdict is measured against it
        return kept

    @property
    def has_sql(self) -> bool:
        return bool(self.features.sql) or any(getattr(model, "sql", "") for model in self.kept_models.values())
