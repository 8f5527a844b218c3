"""Which keys a study can use on some data. One that could change nothing is refused, not ignored."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from lobtui.errors import InputError
from lobtui.study import fields, toml
from lobtui.study.agents import Ppo
from lobtui.study.groups import AUTO, BAR_GROUPS, BOOK_GROUPS
from lobtui.study.models import Forest
from lobtui.study.networks import Mlp, Network
from lobtui.study.schema import Study
from lobtui.study.section import Reader

_BEST_QUOTES_ONLY = frozenset({"last_move", "returns", "volatility", "trade_flow", "path", "trades", "orders"})
_ACCOUNT_KEYS = "shorts holding capital fraction max_position borrow_bps risk_free"
_QUOTER_KEYS = "quoter half_spread inventory_skew risk_aversion risk_horizon_ms signal_weight"
_QUOTER_KEYS += " quote_levels grid_ticks requote_ticks"


@dataclass(frozen=True)
class DataKind:
    source: Literal["book", "fi2010", "bars", "series"]
    instrument: str
    quoted: bool  # whether it has a bid and an ask
    intraday: bool


def unused_keys(study: Study, data: DataKind) -> dict[str, str]:
    """The keys that cannot matter to this study on this data, each with what it is for.

    `only`, `backtest.enabled` and `data.kind = "any"` are switches, so the keys that they switch off count as used.
    """
    unused = _unused(study, data)
    if study.data.kind == "any":
        other = replace(data, source="bars" if data.source == "book" else "book", quoted=data.source != "book")
        return {key: unused[key] for key in _unused(study, other) if key in unused}
    return unused


def set_keys(studies: Sequence[Study], inherited: Study | None) -> set[str]:
    """The keys that have neither their default, nor their value in the `inherited` study, which the user adapted."""
    before = toml.flatten(inherited) if inherited else {}
    keys = (key for study in studies for key in fields.keys_of(study))
    return {key.name for key in keys if key.value not in (key.default, before.get(key.name, key.default))}


def require_used(trials: Sequence[tuple[Study, DataKind]], inherited: Study | None) -> None:
    """Refuse a key that is set, and that none of the trials uses. A run is one trial."""
    chosen = set_keys([study for study, _ in trials], inherited)
    first, *others = (unused_keys(study, data) for study, data in trials)
    refused = sorted(chosen.intersection(first, *others))
    if refused:
        lines = [f"{key} is only for {first[key]}" for key in refused]
        raise InputError("\n  ".join(["These keys would change nothing here, so leave them out:", *lines]))


Use = tuple[str, bool, str]  # some keys, whether they are used, and what they are for


def _unused(study: Study, data: DataKind) -> dict[str, str]:
    uses = [*_data_uses(study, data), *_model_uses(study), *_backtest_uses(study, data)]
    return {key: purpose for keys, used, purpose in uses if not used for key in keys.split()}


def _data_uses(study: Study, data: DataKind) -> Iterator[Use]:
    clock, groups, label, split = study.samples.clock, study.features.groups, study.label.kind, study.split
    has_own_columns = bool(study.features.sql) or not {AUTO, *BOOK_GROUPS, *BAR_GROUPS}.issuperset(groups)
    yield "data.hours", data.intraday and data.source != "fi2010", "data within a day"
    yield "data.survivorship_free", data.source == "bars" and not data.quoted, "bars"
    yield "data.interval", not study.data.decide_at, "bars that data.decide_at does not make"
    yield "samples.interval_ms", clock == "time", "the `time` clock"
    yield "samples.volume", clock == "volume", "the `volume` clock"
    yield "samples.tied_rows", clock != "time", "clocks other than `time`"
    sampling = "samples.clock samples.interval_ms samples.volume samples.tied_rows samples.trim_minutes"
    yield sampling, data.source == "book", "order books with real times"
    yield "features.levels", not _BEST_QUOTES_ONLY.issuperset(groups), "feature groups that read the depth"
    yield "features.levels", data.source in ("book", "fi2010"), "order books"
    yield "features.mirror", data.source == "book", "order books with real prices"
    yield (
        "features.signed features.unsigned",
        study.features.mirror and has_own_columns,
        "the mirror of your own columns",
    )
    yield "features.alphas features.typical_vwap", "alphas" in groups, "the `alphas` group"
    forecast = "features.forecaster features.forecast_window features.forecast_horizon features.forecast_refit"
    yield forecast, "forecast" in groups, "the `forecast` group"
    smoothed = label in ("smoothed", "smoothed_past") and data.source != "fi2010"
    yield "label.threshold_spreads", smoothed, "smoothed labels of real prices"
    yield "label.horizons", label == "returns", "the `returns` label"
    yield "label.sql", data.source != "fi2010", "data with real times"
    yield "label.horizon label.horizon_ms label.horizons", not study.label.sql, "labels other than label.sql"
    yield "label.volatility_window", study.label.barrier_units == "volatility", "barriers in units of volatility"
    barriers = "label.upper label.lower label.barrier_units label.volatility_window"
    yield barriers, label == "barrier", "the `barrier` label"
    yield "label.units", label == "values", "the `values` label"
    fixed_rows = bool(split.rows) and not split.rows_for and not split.test_start
    start_given = bool(split.test_start or split.train_days) or fixed_rows
    yield "split.test", not start_given, "splits with no test_start, train_days or rows"
    yield "split.validation", not fixed_rows, "splits with no rows"
    yield "split.folds", split.kind != "holdout" and not split.train_days, "a walk forward with no train_days"
    yield "split.test_days", bool(split.train_days), "splits with train_days"
    yield "split.rows", not split.test_start, "splits with no test_start"
    yield "split.rows_for", bool(split.rows), "splits with rows"


def _model_uses(study: Study) -> Iterator[Use]:
    models, train, classify = study.models.values(), study.train, study.label.predicts == "classes"
    networks = [model for model in models if isinstance(model, Network)]
    trained = any(isinstance(model, Network | Ppo) for model in models)
    recurrent = any(network.recurrent for network in networks)
    winsorises = study.label.kind == "returns" or any(isinstance(model, Reader) for model in models)
    yield "features.clip", winsorises, "models that read features"
    yield "features.scaling", any(isinstance(model, Reader) for model in models), "models that read features"
    yield "split.per_symbol", not all(model.baseline for model in models), "models other than baselines"
    draws = trained or study.backtest.latency_jitter > 0 or any(isinstance(model, Forest) for model in models)
    yield "seed", draws, "networks, agents, forests and latencies with jitter"
    yield "seeds train.max_epochs train.max_steps train.validate_every", trained, "networks and agents"
    yield "train.mode", recurrent, "recurrent networks"
    warms_up = any(network.recurrent and not network.reach for network in networks)
    streams = warms_up and train.mode == "stream"
    yield "train.warmup train.scoring", streams, "recurrent networks that train on streams"
    yield "train.loss", bool(networks) and not classify, "networks that predict returns or values"
    yield "train.rate", any(not network.rate for network in networks), "networks with no rate of their own"
    yield "train.batch", any(not network.batch for network in networks), "networks with no batch of their own"
    yield "train.decay_epochs", train.rate_decay < 1, "a rate that decays"
    yield "train.optimiser train.rate_decay train.decay_epochs train.l2 train.patience", bool(networks), "networks"
    yield "train.schedule", bool(networks), "networks"
    for name, model in study.models.items():
        narrowed = isinstance(model, Reader) and any(isinstance(o, Reader) and o is not model for o in models)
        yield f"models.{name}.groups", narrowed, "studies in which another model reads the other groups"
        yield f"models.{name}.class_weights", classify, "labels with classes"
        if isinstance(model, Mlp):
            yield f"models.{name}.hidden models.{name}.layers", not model.widths, "an mlp with no widths"
        if isinstance(model, Ppo):
            yield f"models.{name}.memory", model.core == "lstm", "the `lstm` core"


def _backtest_uses(study: Study, data: DataKind) -> Iterator[Use]:
    settings = study.backtest
    strategy = "agent" if all(isinstance(model, Ppo) for model in study.models.values()) else settings.strategy
    book_of_shares, passive = data.source == "book" and data.instrument == "shares", settings.rests_orders
    follows_classes = strategy in ("all_in", "long_short") and study.label.predicts == "classes"
    uses = [
        ("strategy", strategy != "agent" or settings.strategy == "all_in", "models other than agents"),
        ("k turnover", strategy == "top_k", "the `top_k` strategy"),
        ("rebalance_bars band volatility_bars neutral max_weight", strategy == "weights", "the `weights` strategy"),
        ("half_spread inventory_skew", settings.quoter == "fixed", "the `fixed` quoter"),
        ("risk_aversion", settings.quoter != "fixed", "the `avellaneda_stoikov` and `glft` quoters"),
        ("risk_horizon_ms", settings.quoter == "avellaneda_stoikov", "the `avellaneda_stoikov` quoter"),
        ("grid_ticks", settings.quote_levels > 1, "a quoter with several quote_levels"),
        (_QUOTER_KEYS, strategy == "quote", "the `quote` strategy"),
        ("slicing parent_ms children cross_above wait_below", strategy == "schedule", "the `schedule` strategy"),
        ("plugin", strategy == "plugin", "the `plugin` strategy"),
        ("execution stale_mid", not settings.sends_orders, "strategies that do not send their own orders"),
        ("threshold hold_ms", strategy in ("threshold", "expected_move"), "`threshold` and `expected_move`"),
        ("min_probability", follows_classes, "`all_in` and `long_short` on a label with classes"),
        ("shorts", settings.strategy != "all_in", "strategies other than `all_in`"),
        (
            "delisting_return",
            data.source == "bars" and data.instrument in ("shares", "crypto"),
            "bars of shares and coins",
        ),
        ("slippage_bps volume_share impact", not data.quoted, "bars with no bid and ask"),
        ("fraction", not settings.quantity, "sizes that backtest.quantity does not fix"),
        ("quantity max_position stale_mid", not settings.is_portfolio, "strategies other than `top_k` and `weights`"),
        ("maker_fee_bps queue cancel_latency_ms report_latency_ms latency_jitter", passive, "orders that rest"),
        ("fee_per_share", book_of_shares, "order books of shares"),
        ("maker_fee_per_share", book_of_shares and passive, "orders that rest on order books of shares"),
        ("multiplier fee_per_contract", data.instrument == "futures", "data that was imported as futures"),
        ("borrow_bps", settings.allows_shorts and data.instrument != "futures", "short sales of shares and coins"),
        (_ACCOUNT_KEYS, strategy != "schedule", "strategies that trade for profit, which `schedule` does not"),
        (" ".join(type(settings).model_fields.keys() - {"enabled"}), data.source in ("book", "bars"), "real prices"),
    ]
    for keys, used, purpose in uses:
        yield " ".join(f"backtest.{key}" for key in keys.split()), used, purpose
