"""Values that are worth sweeping a key over."""

from collections.abc import Sequence
from typing import Any

from lobtui.errors import InputError
from lobtui.study.fields import Key
from lobtui.study.groups import AUTO
from lobtui.study.schema import Study
from lobtui.study.trials import Plan

# By a key's full name, or by its last part. These have a usual scale, or are often unset, zero or automatic.
_USUAL: dict[str, Sequence[float]] = {
    "seed": (0, 1, 2),
    "seeds": (1, 4, 8),
    "label.horizon": (1, 2, 5, 10, 20),
    "label.horizon_ms": (100, 1000, 10_000),
    "label.threshold_spreads": (0.25, 0.5, 1),
    "label.lower": (0.5, 1, 2),
    "features.levels": (1, 3, 5, 10),
    "features.clip": (0, 0.001, 0.01),
    "samples.trim_minutes": (0, 5, 30),
    "train.rate": (0.001, 0.003, 0.01),
    "train.l2": (0, 0.001, 0.1),
    "train.max_steps": (100, 300, 1000),
    "train.rate_decay": (0.5, 0.9, 1),
    "backtest.latency_ms": (0, 1, 10, 100),
    "backtest.cancel_latency_ms": (0, 1, 10, 100),
    "backtest.report_latency_ms": (0, 1, 10, 100),
    "backtest.latency_jitter": (0, 0.5, 1),
    "backtest.fee_bps": (0, 1, 2, 5),
    "backtest.maker_fee_bps": (-0.5, 0, 1, 2),
    "backtest.fee_per_share": (0, 0.001, 0.003),
    "backtest.maker_fee_per_share": (-0.002, 0, 0.001),
    "backtest.fee_per_contract": (0.5, 1, 2),
    "backtest.slippage_bps": (0, 1, 2, 5),
    "backtest.borrow_bps": (0, 50, 300),
    "backtest.threshold": (0, 0.1, 0.2, 0.4),
    "backtest.hold_ms": (0, 1000, 10_000),
    "backtest.min_probability": (0, 0.5, 0.6, 0.7),
    "backtest.capital": (10_000, 100_000, 1_000_000),
    "backtest.half_spread": (0.5, 1, 2, 4),
    "backtest.inventory_skew": (0, 0.25, 1),
    "backtest.signal_weight": (0, 1, 2),
    "backtest.risk_aversion": (0.01, 0.1, 1),
    "backtest.rebalance_bars": (1, 5, 20),
    "backtest.band": (0, 0.5, 1),
    "dropout": (0, 0.1, 0.3),
    "layers": (1, 2, 3),
    "penalty": (0.1, 1, 10, 100),
}
_IF_UNSET: dict[str, Sequence[float]] = {
    "hidden": (16, 32, 64),
    "dense": (16, 32, 64),
    "rate": (0.001, 0.003, 0.01),
    "batch": (16, 32, 64),
}


def values(study: Study, key: Key) -> list[Any]:
    """Suggest values that the study would accept. There are none for a key such as a date."""
    leaf, now = key.name.rpartition(".")[2], key.value
    if key.choices:
        tried: Sequence[Any] = [choice for choice in key.choices if choice != AUTO]
    elif isinstance(now, list):
        tried = now or (list(study.models) if key.name == "only" else [])
    elif usual := _USUAL.get(key.name) or _USUAL.get(leaf):
        tried = sorted({*usual, *([now] if isinstance(now, int | float) else [])})
    elif isinstance(now, int | float) and now:
        tried = sorted({now // 2 if isinstance(now, int) else now / 2, now, now * 2})
    else:
        tried = _IF_UNSET.get(leaf, ())
    return [value for value in tried if _accepts(study, key.name, value)]


def _accepts(study: Study, key: str, value: Any) -> bool:
    try:
        Plan(study).trial({key: value})
    except InputError:
        return False
    return True
