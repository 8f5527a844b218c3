"""Every key of a study either changes the result or is refused, for each kind of data and strategy."""

import json
from datetime import date

import pytest

from lobtui.data.simulate import Market, timed, write_days
from lobtui.errors import InputError
from lobtui.study import fields, toml
from tests.helpers import as_settings

# These name the study, or say where to compute it, which by design changes no result.
NOT_SETTINGS = {"name", "description", "train.device", "train.path"}
# These matter only where bars stop or a universe is in doubt, and are tested there.
NOT_SETTINGS |= {"backtest.delisting_return", "data.survivorship_free"}
NEVER_TRADED = ("series", "backtest.enabled")  # a run says so in its remarks
# Two values for each key, so that one differs from the study's own.
VALUES = {
    "seed": [1], "seeds": [2], "only": ["model"],
    "data.kind": ["bars", "book"], "data.symbols": ["SIMA", "SIM01,SIM02,SIM03,SIM04"], "data.start": ["START"],
    "data.end": ["END"], "data.hours": ["09:31-15:00"], "data.interval": ["2d"], "data.decide_at": ["15:00"],
    "samples.clock": ["mid_changes"], "samples.interval_ms": [700], "samples.volume": [300],
    "samples.tied_rows": [True], "samples.trim_minutes": [0.5],
    "features.groups": ["volatility"], "features.window": [9], "features.levels": [1], "features.sql": ["SQL"],
    "features.clip": [0.2], "features.alphas": ["101"], "features.typical_vwap": [True],
    "features.forecaster": ["linear"], "features.forecast_window": [9], "features.forecast_horizon": [2],
    "features.forecast_refit": [90], "features.scaling": ["asinh"], "features.mirror": [True],
    "features.signed": ["extra"], "features.unsigned": ["extra"],
    "label.kind": ["spread"], "label.horizon": [2], "label.horizon_ms": [3000], "label.threshold_spreads": [0.3],
    "label.horizons": [2], "label.units": ["raw"], "label.sql": ["LABEL"], "label.upper": [0.7], "label.lower": [0.7],
    "label.barrier_units": ["bps"], "label.volatility_window": [12],
    "split.kind": ["expanding", "rolling"], "split.test": [0.4], "split.validation": [0.6],
    "split.test_start": ["END"], "split.folds": [2], "split.train_days": [22], "split.test_days": [9],
    "split.rows": ["150,40,40"], "split.rows_for": ["other"], "split.held_out": ["last"], "split.per_symbol": [True],
    "train.mode": ["window"], "train.warmup": [0.6], "train.optimiser": ["sgd"], "train.loss": ["mae"],
    "train.rate": [0.02], "train.rate_decay": [0.1], "train.decay_epochs": [2], "train.l2": [0.5], "train.batch": [3],
    "train.schedule": ["one_cycle"], "train.scoring": ["stretches"], "models.model.skip": [True],
    "train.max_epochs": [1], "train.max_steps": [3], "train.validate_every": [70], "train.patience": [1],
    "backtest.enabled": [False, True], "backtest.strategy": ["long_short", "threshold"], "backtest.k": [1],
    "backtest.turnover": ["flat"], "backtest.threshold": [0.011], "backtest.hold_ms": [7e8],
    "backtest.cancel_latency_ms": [5000], "backtest.report_latency_ms": [5000], "backtest.latency_jitter": [3],
    "backtest.queue": ["optimistic"], "backtest.quoter": ["glft", "fixed"], "backtest.half_spread": [1.5],
    "backtest.inventory_skew": [3], "backtest.risk_aversion": [5], "backtest.risk_horizon_ms": [1e6],
    "backtest.signal_weight": [50], "backtest.quote_levels": [3], "backtest.grid_ticks": [2],
    "backtest.requote_ticks": [3], "backtest.plugin": ["mine"],
    "backtest.slicing": ["volume"], "backtest.parent_ms": [7000], "backtest.children": [2],
    "backtest.cross_above": [0.3], "backtest.wait_below": [0.2],
    "backtest.min_probability": [0.99], "backtest.shorts": [False], "backtest.execution": ["passive", "aggressive"],
    "backtest.latency_ms": [1e8], "backtest.slippage_bps": [7], "backtest.capital": [777_777],
    "backtest.fraction": [0.3], "backtest.quantity": [3], "backtest.max_position": [2], "backtest.fee_bps": [3],
    "backtest.maker_fee_bps": [3], "backtest.fee_per_share": [0.1], "backtest.maker_fee_per_share": [0.1],
    "backtest.multiplier": [3], "backtest.fee_per_contract": [0.5], "backtest.borrow_bps": [9000],
    "backtest.holding": [5], "backtest.volume_share": [1e-6], "backtest.impact": [9],
    "backtest.rebalance_bars": [7], "backtest.band": [0.37], "backtest.volatility_bars": [5],
    "backtest.neutral": [True], "backtest.max_weight": [0.05],
    "backtest.risk_free": [0.5], "backtest.stale_mid": [True],
    "models.model.groups": ["last_move"], "models.model.class_weights": [False], "models.model.rate": [0.03],
    "models.model.batch": [5], "models.model.reduction": ["sum"], "models.model.loss_scale": [50],
    "models.model.hidden": [32], "models.model.layers": [3], "models.model.dense": [3], "models.model.dropout": [0.3],
    "models.model.batch_norm": [True], "models.model.lags": [2], "models.model.max_rows": [100],
    "models.model.penalty": [999], "models.model.magnitudes": [False],
}  # fmt: skip
BASE = """
[features]
groups = ["last_move", "returns"]
window = 4
[models.model]
kind = "logistic"
"""
BARS, TOP_K = {"data.kind": "bars"}, {"data.kind": "bars", "backtest.strategy": "top_k", "backtest.k": 2}
FUTURES = {"backtest.multiplier": 2, "backtest.fee_per_contract": 0.1}
LSTM = {"models.model.kind": "lstm", "models.model.hidden": 4, "train.max_steps": 40, "train.validate_every": 2}
LSTM |= {
    "train.batch": 64,
    "train.rate_decay": 0.9,
    "train.decay_epochs": 1,
    "train.rate": 0.3,
    "backtest.enabled": False,
}
FORECAST = {"label.kind": "values", "models.model.kind": "ridge", "backtest.strategy": "expected_move"}
AGENT = {
    "models.model.kind": "ppo",
    "models.model.steps": 2048,
    "models.model.environments": 4,
    "models.model.horizon": 16,
}
QUOTE = {"backtest.strategy": "quote", "backtest.signal_weight": 1, "backtest.quote_levels": 2, "data.symbols": "SIMA"}
QUOTE_KEYS = tuple(f"backtest.{key}" for key in ("quot", "half", "inv", "signal", "grid", "requote", "shorts", "exec"))
SCHEDULE = {
    "backtest.strategy": "schedule",
    "backtest.parent_ms": 50_000,
    "backtest.cross_above": 1,
    "data.symbols": "SIMA",
}
SCHEDULE_KEYS = tuple(f"backtest.{key}" for key in ("sli", "par", "chi", "cross", "wait", "quan", "cap", "hold", "max"))
FORMULA = {"backtest.quoter": "avellaneda_stoikov", "backtest.risk_aversion": 0.01}
DATA_KEYS = ("data.", "samples.", "features.", "label.", "split.")
# A run's time follows its days and symbols, of which only the keys of data and splits need many.
BOOK_DAYS = {"book": (["SIMA", "SIMB"], 8), "short book": (["SIMA"], 3)}
CASES = {
    "book": ("book", {}, DATA_KEYS),
    "book on a time clock": ("short book", {"samples.clock": "time", "label.kind": "smoothed"}, ("samples.", "label.")),
    "book, returns": ("short book", FORECAST | {"label.kind": "returns"}, ("label.", "models.", "backtest.min")),
    "bars": ("coins", BARS, (*DATA_KEYS, "models.", "train.", "seed")),
    "bars, barrier": ("coins", BARS | {"label.kind": "barrier", "label.horizon": 4}, ("label.",)),
    "walk forward": (
        "panel",
        BARS | {"split.kind": "rolling", "split.train_days": 100, "split.test_days": 100},
        ("split.",),
    ),
    "series": ("series", {"data.kind": "series"} | FORECAST | {"backtest.strategy": None}, ("label.", "backtest.")),
    "lstm": ("coins", BARS | LSTM, ("models.", "train.", "seed")),
    "book, threshold": ("short book", {}, ("backtest.",)),
    "book, schedule": ("book", SCHEDULE, SCHEDULE_KEYS),
    "book, quoting": ("book", QUOTE | {"backtest.half_spread": 1, "backtest.inventory_skew": 0.1}, QUOTE_KEYS),
    "book, quoting by a formula": ("book", QUOTE | FORMULA, ("backtest.risk_a", "backtest.risk_h", "backtest.half")),
    "book, passive": (
        "short book",
        {"backtest.strategy": "long_short", "backtest.execution": "passive"},
        ("backtest.",),
    ),
    "bars, all_in": ("coins", BARS | {"backtest.strategy": "all_in"}, ("backtest.",)),
    "bars, expected_move": ("coins", BARS | FORECAST, ("backtest.",)),
    "bars, agent": ("coins", BARS | AGENT, ("backtest.", "train.", "seed")),
    "top_k": ("panel", TOP_K, ("backtest.",)),
    "weights": ("panel", BARS | {"backtest.strategy": "weights"}, ("backtest.",)),
    "futures, top_k": ("futures", TOP_K | FUTURES, ("backtest.",)),
}


def store(lab, folder, kind):
    """Import simulated data, and return the values that depend on it."""
    if kind in BOOK_DAYS:
        symbols, days = BOOK_DAYS[kind]
        write_days(folder, Market("planted", minutes=2, levels=3, seed=2), symbols, date(2024, 1, 2), days)
    elif kind == "coins":
        timed.write_klines(folder, ["SIMA", "SIMB"], days=16)
    elif kind == "series":
        timed.write_rate(folder, days=600)
    else:
        timed.write_panel(folder, 6, days=300)
    parts = lab.import_data(folder, instrument="futures" if kind == "futures" else None)
    first, last = (date.fromisoformat(day).toordinal() for day in (parts[0].date, max(p.last_date for p in parts)))
    view = "book" if kind in BOOK_DAYS else "bars"
    dates = {"START": date.fromordinal(first + 1), "END": date.fromordinal(last - 1)}
    label = f"lead(seq % 3 - 1) OVER w AS label, lead({'ts' if view == 'book' else 'known_ts'}) OVER w AS known_ts"
    dates["LABEL"] = f"SELECT symbol, date, seq, {label} FROM {view} WINDOW w AS (PARTITION BY symbol ORDER BY ts, seq)"
    return dates | {"SQL": f"SELECT symbol, date, seq, seq % 7 AS extra FROM {view}"}


def outcome(result):
    found = result.run.finished_result().to_json()
    for model in found["models"].values():
        del model["train_seconds"]
    return json.dumps([found.get(key) for key in ("models", "backtests", "execution", "details", "rows", "break_even")])


@pytest.mark.parametrize("case", CASES)
def test_every_key_changes_the_result_or_is_refused(lab, tmp_path, case):
    kind, settings, sections = CASES[case]
    special = store(lab, tmp_path / "data", kind)
    (path := tmp_path / "own.toml").write_text(BASE)
    before, ignored, changed = outcome(lab.run(path, settings)), [], 0
    for key in fields.keys_of(toml.load(str(path), as_settings(settings))):
        if key.name.startswith(sections) and key.name not in NOT_SETTINGS and (kind, key.name) != NEVER_TRADED:
            value = next(value for value in VALUES[key.name] if value != key.value)
            try:
                after = outcome(lab.run(path, settings | {key.name: special.get(value, value)}))
            except InputError:
                continue
            changed += after != before
            ignored += [key.name] if after == before else []
    assert not ignored and changed


def test_every_key_has_a_value_to_try():
    names = {key.name for key in fields.keys_of(toml.parse(BASE))}
    assert names - NOT_SETTINGS <= VALUES.keys()


def test_the_refusal_names_each_key_and_what_it_is_for(lab, panel):
    with pytest.raises(InputError, match=r"backtest\.max_position is only for .*\n.*backtest\.quantity is only for"):
        lab.run("long-short", {"backtest.quantity": 5, "backtest.max_position": 9}, data=panel)
    assert not lab.runs()


def test_keys_that_a_bundled_study_or_an_earlier_run_brought_along_may_stay(lab, day):
    run = lab.run("markov", {"backtest.strategy": "threshold", "samples.clock": "executions"}, data=day, dev=True)
    assert lab.reprice(run, {"backtest.fee_bps": 1}).status == "finished"
    with pytest.raises(InputError, match=r"backtest\.k is only for"):
        lab.reprice(run, {"backtest.k": 3})


def test_a_sweep_refuses_only_a_key_that_none_of_its_trials_uses(lab, day):
    swept = {"only": "logistic", 'sweep."backtest.strategy"': ["threshold", "long_short"]}
    with pytest.raises(InputError, match=r"backtest\.k is only for"):
        lab.sweep("imbalance", swept | {'sweep."backtest.k"': [2, 3]}, data=day)
    assert lab.sweep("imbalance", swept | {"backtest.hold_ms": 5}, data=day, dev=True).status == "finished"
