"""The keys of a study."""

import re
from collections.abc import Collection, Mapping
from datetime import date, datetime, time
from functools import reduce
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PositiveInt,
    SerializationInfo,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
    model_validator,
)

from lobtui.study import models as kinds
from lobtui.study.agents import Ppo
from lobtui.study.groups import AUTO, BAR_GROUPS, BOOK_GROUPS
from lobtui.study.models import ModelSettings
from lobtui.study.networks import Network
from lobtui.study.section import ModelBase, Names, Reader, Section, split_commas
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
AUTO_KEYS = r"samples\.clock|label\.horizon|train\.(max_steps|l2|rate)|models\.[^.]+\.(hidden|dense|dropout)"
REFERENCE_STRATEGIES = ("oracle", "buy_and_hold", "ceiling", "horizon_ceiling")
_LEARNERS = (Network, kinds.Tabular, kinds.Forecaster, kinds.Markov)  # what a blend weighs, unless it names others
_YEAR_MS = 366 * 86_400_000
MAX_FORECAST_SPAN = 5000  # the products of every two of its rows are held in memory
MAX_BATCH_ROWS = 2**24  # window × batch × seeds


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
    kind: Literal["book", "bars", "series", "any"] = "book"
    """What to sample. `bars` and `series` take the other where there is none, and else an order book made into bars.
    `any` takes bars, or else a book as it is, with the feature groups that suit it."""
    symbols: Names = Field(default_factory=list)
    """The symbols to use. Empty means all."""
    start: Date | None = None
    """The first day."""
    end: Date | None = None
    """The last day."""
    hours: Annotated[tuple[time, time], BeforeValidator(_hours)] | None = None
    """The venue's local hours to sample, such as "10:00-15:30"."""

    interval: str = ""
    """The length of a bar, such as "1h". Finer data is resampled. Unset, the longest series', or 1s on a book."""
    decide_at: time | None = None
    """Make daily bars from intraday ones, and decide at this local time, to trade at that day's close."""
    survivorship_free: bool = False
    """State that the symbols were not chosen with hindsight: those that later failed are among them."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.start and self.end and self.start > self.end:
            raise ValueError("start is after end")
        if self.hours and self.hours[0] >= self.hours[1]:
            raise ValueError("hours must run from an earlier time to a later one")
        return self


class Sampling(Section):
    clock: Literal["executions", "events", "mid_changes", "time", "volume"] = "executions"
    """What makes a sample. `auto` takes executions where the data has enough, and else every event or snapshot."""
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
    """The feature groups, bundled or from a plugin. `auto` stands for the best that the data can give."""
    window: int = Field(100, ge=1, le=10_000)
    """Samples of history that a model may read."""
    levels: int = Field(10, ge=1, le=200)
    """The most book levels that a group reads."""
    sql: str = ""
    """A query that returns `symbol, date, seq` and one column per extra feature."""
    clip: float = Field(0, ge=0, lt=0.5)
    """Winsorise features and return targets at this training quantile and its mirror, before scaling."""
    scaling: Literal["standard", "asinh"] = "standard"
    """Z-scores of the features, or of asinh(feature / its usual size), which tames long tails."""
    mirror: bool = False
    """Also train on the book with bids and asks swapped, and average each score with its image's."""
    signed: Names = Field(default_factory=list)
    """For the mirror, your own columns that change sign when bids and asks swap. `*` matches any letters."""
    unsigned: Names = Field(default_factory=list)
    """Those that do not. Columns whose names differ only in `bid` and `ask` also swap places."""
    alphas: list[Annotated[int, Field(ge=1, le=101)]] = Field(default_factory=list)
    """The numbers of the alphas in the `alphas` group. Empty means all 101."""
    typical_vwap: bool = False
    """Where bars have no traded value, let alphas take the mean of high, low and close for VWAP."""
    forecaster: Literal["linear", "nlinear", "dlinear", "ndlinear"] = "nlinear"
    """The model behind the `forecast` group."""
    forecast_window: int = Field(48, ge=2, le=1000)
    """The bars that it reads."""
    forecast_horizon: int = Field(6, ge=1, le=1000)
    """The furthest that it looks ahead."""
    forecast_refit: int = Field(250, ge=10)
    """It is fitted again every so many bars, on all that came before."""

    @field_validator("alphas", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> Any:
        return value.split(",") if isinstance(value, str) else [value] if isinstance(value, int) else value


class Label(Section):
    kind: Literal[
        "move", "direction", "smoothed", "smoothed_past", "spread", "barrier", "returns", "given", "values", "median"
    ] = "move"
    """What to predict."""
    sql: str = ""
    """Your own label: a query that returns `symbol, date, seq`, a `label`, and the `known_ts` at which it is known. Its
    sign is the class under `move` and `direction`, and under `returns` it is a return in basis points."""
    horizon: int = Field(1, ge=1, le=1_000_000)
    """How many samples ahead. `auto` takes 1, or 10 where every row of a book without trades is a sample."""
    horizon_ms: float | None = Field(None, gt=0, le=86_400_000)
    """A horizon in time, in place of `horizon`. For `returns` it is the longest; unset, twice the mean time between
    mid changes on training rows."""
    threshold_spreads: float | None = Field(None, ge=0)
    """A smoothed move counts from this many spreads. Unset, the threshold makes a third of training rows `const`."""
    horizons: int = Field(10, ge=1, le=100)
    """How many evenly spaced horizons `returns` fits together."""
    units: Literal["deviations", "log_bps", "rate_bps", "raw"] = "deviations"
    """What `values` measures errors in: each series' training standard deviation, basis points of a price or of a
    rate in percent, or the series' own units."""
    upper: float = Field(1, gt=0, le=100_000)
    """How far above the price a `barrier` label's upper barrier lies."""
    lower: float | None = Field(None, gt=0, le=100_000)
    """How far below it the lower barrier lies. Unset, as far as the upper."""
    barrier_units: Literal["volatility", "bps"] = "volatility"
    """What those count: trailing standard deviations of a move over the horizon, or basis points."""
    volatility_window: int = Field(100, ge=10, le=1_000_000)
    """The samples over which that deviation is measured."""

    @property
    def barriers(self) -> tuple[float, float]:
        return self.upper, self.lower or self.upper

    @property
    def is_antisymmetric(self) -> bool:
        """Whether it is known that turning every price move over turns the label over."""
        return not self.sql and (self.kind != "barrier" or self.lower in (None, self.upper))

    @property
    def partly_known(self) -> bool:
        return self.kind in ("smoothed_past", "given")

    @property
    def predicts(self) -> str:
        return "returns" if self.kind in ("returns", "values") else "classes"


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
    train_days: int | None = Field(None, ge=10)
    """On bars, the days of the first training period, validation included, in place of `test` and `folds`."""
    test_days: int = Field(250, ge=1)
    """With `train_days`, the days of each test period. A shorter last one is kept."""
    rows: Annotated[tuple[PositiveInt, PositiveInt, PositiveInt], BeforeValidator(split_commas)] | None = None
    """On bars and series, the rows for training, validation and testing. Later rows are left out."""
    rows_for: Names = Field(default_factory=list)
    """If given, `rows` holds only for files whose names start with one of these."""
    held_out: Names = Field(default_factory=list)
    """Symbols that are tested but never trained or validated on. "last" means the last in the alphabet."""
    per_symbol: bool = False
    """Also fit each model that is not a baseline on each symbol alone, and table that against the pooled model."""


class Backtest(Section):
    enabled: bool = True
    """Whether to trade on the predictions."""
    strategy: Literal[
        "all_in", "long_short", "threshold", "expected_move", "top_k", "weights", "quote", "schedule", "plugin"
    ] = "threshold"
    """How predictions become positions, or orders."""
    k: int = Field(10, ge=1, le=5000)
    """`top_k` buys this many of the highest scores, and sells short as many of the lowest."""
    turnover: Literal["real", "flat"] = "real"
    """Whether `top_k` pays for what changes, or for closing and opening every position at each step."""
    rebalance_bars: int | None = Field(None, ge=1, le=1_000_000)
    """`weights` trades once in so many bars. Unset, tuned on validation `net`."""
    band: float | None = Field(None, ge=0, le=100)
    """How far `weights` lets a position lie from its target, in equal shares of the capital. Unset, tuned likewise."""
    volatility_bars: int = Field(50, ge=2, le=100_000)
    """`weights` divides each score by the volatility of this many bars."""
    neutral: bool | None = None
    """Whether `weights` holds as much short as long. Unset, only with the `median` label."""
    max_weight: float | None = Field(None, gt=0, le=1)
    """The largest target that `weights` gives one symbol. Unset, four equal shares."""
    quoter: Literal["fixed", "avellaneda_stoikov", "glft"] = "fixed"
    """What sets the width and the skew of `quote`. `glft` is Guéant, Lehalle and Fernandez-Tapia's formula."""
    half_spread: float | None = Field(None, gt=0, le=1000)
    """The `fixed` quoter's distance from its fair price, in the training rows' median half spreads. Unset, tuned."""
    inventory_skew: float | None = Field(None, ge=0, le=1000)
    """How far its fair price falls for each order's worth of position, in the same unit. Unset, tuned."""
    risk_aversion: float | None = Field(None, ge=1e-6, le=1000)
    """The other quoters' γ, times the median half spread. Unset, tuned."""
    risk_horizon_ms: float = Field(10_000, gt=0, le=86_400_000)
    """The time that `avellaneda_stoikov` always takes to be left."""
    signal_weight: float | None = Field(None, ge=0, le=1000)
    """How many times the model's expected move a quoter adds to its fair price. Unset, tuned."""
    quote_levels: int = Field(1, ge=1, le=50)
    """The orders that a quoter keeps on each side."""
    grid_ticks: int = Field(1, ge=1, le=10_000)
    """The distance between them."""
    requote_ticks: int = Field(1, ge=1, le=10_000)
    """A quoter gives up an order's place in the queue only to move it at least this far."""
    slicing: Literal["time", "volume"] = "time"
    """Whether `schedule` gives each child an equal time, or an equal share of the training days' volume."""
    parent_ms: float | None = Field(None, ge=100, le=86_400_000)
    """The time from a parent order's arrival to its deadline. Unset, from the pace of the training rows."""
    children: int = Field(5, ge=1, le=1000)
    """How many child orders a parent is cut into."""
    cross_above: float | None = Field(None, ge=-10, le=10)
    """A child crosses once the price is likely to run away by so many standard deviations of the score. 10 is never.
    Unset, tuned."""
    wait_below: float | None = Field(None, ge=-10, le=10)
    """Below this, it waits off the book, and between the two it rests. -10 is never. Unset, tuned."""
    plugin: str = ""
    """Which of the plugins' strategies `plugin` runs, if they have several."""
    threshold: float | None = Field(None, ge=0)
    """The least confidence, or expected move in half spreads, to act on. Unset, tuned on validation `net`."""
    hold_ms: float | None = Field(None, ge=0, le=_YEAR_MS)
    """The least time to hold a position under a threshold strategy. Unset, tuned on validation `net`."""
    min_probability: float = Field(0, ge=0, lt=1)
    """`all_in` and `long_short` act on the likeliest class only when its probability is above this."""
    shorts: bool = True
    """Whether to sell short, where the venue allows it. `all_in` never does."""
    holding: float | None = Field(None, gt=0)
    """Where the venue forbids shorts or same-day resale: shares of each symbol that are held already, and may be sold
    and bought back. Only what the trading adds is counted."""
    execution: Literal["aggressive", "passive"] = "aggressive"
    """Whether `net` crosses the spread, or joins the queue at the best quote."""
    latency_ms: float = Field(1, ge=0, le=_YEAR_MS)
    """From a decision to its order reaching the book. On bars, an order meets the next open, or a later
    one if this is over a tenth of a bar."""
    cancel_latency_ms: float | None = Field(None, ge=0, le=_YEAR_MS)
    """From a decision to its cancel reaching the book. Unset, `latency_ms`."""
    report_latency_ms: float | None = Field(None, ge=0, le=_YEAR_MS)
    """From a fill, or an order's end, to the strategy's hearing of it. Unset, `latency_ms`."""
    latency_jitter: float = Field(0, ge=0, le=3)
    """Where orders rest, draw each latency from a lognormal distribution with its stated median, and this standard
    deviation of its logarithm."""
    queue: Literal["auto", "exact", "cautious", "optimistic"] = "auto"
    """When a resting order reaches the front of its queue. `auto` is `exact` where there are order ids, and else
    `cautious`."""
    slippage_bps: float | None = Field(None, ge=0, le=1000)
    """On bars that have no bid and ask, what each trade loses to the spread. Unset, half a tick, or half the spread
    that earlier bars show, or 1, whichever is most."""
    volume_share: float = Field(0.1, gt=0, le=1)
    """The most that an order may take of a bar's volume."""
    impact: float = Field(0.7, ge=0, le=100)
    """On bars, an order's price moves by this, times a bar's volatility, times the root of its share of the volume."""
    delisting_return: float | None = Field(None, ge=-1, le=10)
    """What a position returns from the last close of a symbol whose bars stop. Unset, a long loses 30%, and a short
    gains nothing."""
    capital: float | None = Field(None, gt=0)
    """Starting cash, shared equally between symbols. Unset, 10,000, or the next power of ten that buys four lots."""
    fraction: float = Field(1, gt=0, le=10)
    """The share of equity in a position."""
    quantity: float | None = Field(None, gt=0)
    """A fixed size in shares, coins or contracts, in place of `fraction`. For a quoter, the size of each order, and for
    `schedule`, of each parent."""
    max_position: float | None = Field(None, gt=0)
    """A limit on the size of a position."""
    fee_bps: float | None = Field(None, ge=-100, le=1000)
    """The taker's fee on traded value, on top of any per-share fee. Unset, the venue's."""
    maker_fee_bps: float | None = Field(None, ge=-100, le=1000)
    """The maker's fee on traded value. Unset, `fee_bps` if that is set, and else the venue's."""
    fee_per_share: float | None = None
    """The taker's fee on each share, on an order book. Unset, the venue's."""
    maker_fee_per_share: float | None = None
    """The maker's fee on each share. Negative is a rebate. Unset, the venue's."""
    multiplier: float | None = Field(None, gt=0)
    """Currency per point of a futures contract. Unset, the venue's."""
    fee_per_contract: float | None = None
    """The fee on each futures contract. Unset, the venue's."""
    borrow_bps: float | None = Field(None, ge=0)
    """The yearly cost of a short position. Unset, the venue's."""
    risk_free: float = Field(0, ge=-1, le=1)
    """The yearly rate that Sharpe and Sortino ratios subtract, such as 0.04."""
    stale_mid: bool = False
    """Also show the published convention, which trades at the previous sample's mid. It looks ahead."""

    @property
    def is_portfolio(self) -> bool:
        """Whether the symbols share one account, which holds a weight of each."""
        return self.strategy in ("top_k", "weights")

    @property
    def sends_orders(self) -> bool:
        """Whether the strategy chooses its own orders, and not positions."""
        return self.strategy in ("quote", "schedule", "plugin")

    @property
    def rests_orders(self) -> bool:
        """Whether the order simulator is needed."""
        return self.sends_orders or self.execution == "passive"

    @property
    def allows_shorts(self) -> bool:
        return self.shorts and self.strategy != "all_in"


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
    """How many copies of each network train together. Their ensemble is scored and traded."""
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
        for *parents, leaf in (key.split(".") for key in self.auto):
            if parents[0] not in (info.exclude or ()):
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
