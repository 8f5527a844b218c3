"""What someone must know to feed an exported model, and to trade on its outputs."""

from typing import Any

import lobtui
from lobtui.dataset.features import meanings
from lobtui.models.one_step import OneStep
from lobtui.pipeline.shipping.saved import SavedModel
from lobtui.results.run import RunResult
from lobtui.study import toml

FORMAT = 1
_GRAPH = {
    "features": "The next sample's raw features, in the order of `features`. NaN stands for a missing value.",
    "state": "Zeros at a stretch's first sample, and afterwards the last `next_state`. Each symbol has its own.",
    "outputs": "As listed under `outputs`. They are NaN until the stretch has `window` samples.",
    "score": "The signal, which is positive for a rise. It is `score` in the run's predictions.",
    "next_state": "The `state` for the symbol's next sample.",
}
_CLOCKS = {
    "executions": "A sample is a book row by which there has been a trade since the sample before.",
    "events": "Every book row is a sample.",
    "mid_changes": "A sample is a book row whose mid differs from that of the sample before.",
    "time": "There is a sample at every multiple of {interval_ms:g} ms since 1970, on the last book row by then.",
    "volume": "A sample is a book row by which the stretch's traded size has passed another multiple of {volume:g}.",
}
_BOOK_RULES = (
    " Of rows that share a timestamp only the last counts, unless `tied_rows` is set. A halted, crossed or one-sided"
    " book is no sample. A stretch starts at an opening, and after a halt or a gap. Its first tick only starts the"
    " differences, and is not fed to the model."
)
_LABELS = {
    "move": "The sign of the price's change over the horizon.",
    "spread": "The sign of the mid's change over the horizon, if that is larger than the spread now.",
    "direction": "Whether the price is higher or lower after its next `horizon` changes.",
    "smoothed": "The mean of the next `horizon` prices against the price now, beyond a threshold.",
    "smoothed_past": "The mean of the next `horizon` prices against the mean of the last, beyond a threshold.",
    "barrier": "Whether the price touches the lower barrier first, neither within the horizon, or the upper.",
    "returns": "The mid's returns in basis points at `horizons_ms`, from the mid one latency after the decision.",
    "given": "FI-2010's own labels.",
    "values": "The changes from the last value to each of the next `horizon`, in the label's `units`.",
    "median": "Whether the return over the horizon is below the universe's median, or at or above it.",
}
_FOLLOW = "Go long if the likeliest output is the last, or a forecast is positive. Go short, or to cash, if it is the"
_HOLD = " Hold that way while its size is at least `threshold`, and otherwise be flat. Keep a position for `hold_ms`."
_STRATEGIES = {
    **dict.fromkeys(("long_short", "all_in"), f"{_FOLLOW} first or a forecast is negative. Otherwise change nothing."),
    "threshold": "The strength is `score`." + _HOLD,
    "expected_move": "The strength is the expected move over half the spread, both in basis points." + _HOLD,
}


def describe(saved: SavedModel, module: OneStep, result: RunResult) -> dict[str, Any]:
    study, fit, bars = saved.study, saved.preparation.target, saved.is_of_bars
    group_of = {column: group for group, columns in saved.groups.items() for column in columns}
    state = len(module.initial_state())
    sizes = {"features": len(saved.features), "state": state, "outputs": fit.outputs, "score": 1, "next_state": state}
    return {
        "format": FORMAT,
        "lobtui": lobtui.__version__,
        "run": result.run,
        "data": result.data,
        "simulated": result.simulated,
        "verdict": {"model": result.graded, "grade": result.verdict.grade},
        "model": {"name": saved.name, "kind": study.kept_models[saved.name].kind, "mirror": bool(saved.inputs.mirror)},
        "graph": {name: {"type": "float32", "shape": [sizes[name]], "meaning": text} for name, text in _GRAPH.items()},
        "window": study.features.window,
        "clock": _clock(saved),
        "features": [
            {"index": index, "name": name, "group": group_of[name], **meanings.of(group_of[name], name, bars)._asdict()}
            for index, name in enumerate(saved.features)
        ],
        "terms": meanings.terms(bars),
        "label": _label(saved, result),
        "outputs": saved.outputs,
        "signal": _signal(saved),
        "trading": _trading(saved, result),
        "study": toml.dump(study),
    }


def _clock(saved: SavedModel) -> dict[str, Any]:
    resolution, settings = saved.preparation.resolution, saved.study.samples.model_dump()
    if saved.is_of_bars:
        meaning = "A sample is a bar, at its close. A stretch starts at a symbol's first bar, and after a gap."
        return {"meaning": meaning, "interval": resolution.interval}
    meaning = _CLOCKS[settings["clock"]].format(**settings) + _BOOK_RULES
    hours = saved.study.data.model_dump(mode="json")["hours"]
    return {"meaning": meaning, "levels": resolution.levels, "hours": hours, **settings}


def _label(saved: SavedModel, result: RunResult) -> dict[str, Any]:
    label, fit = saved.study.label, saved.preparation.target
    found = {
        "kind": label.kind,
        "meaning": "The study's label.sql." if label.sql else _LABELS[label.kind],
        "horizon": None if result.horizons_ms or label.horizon_ms or label.sql else label.horizon,
        "horizons_ms": result.horizons_ms or None,
    }
    if fit.classes:
        return found | {"classes": fit.classes, "fitted_threshold_bps": fit.margin_bps or None}
    return found | {"units": result.details.units}


def _signal(saved: SavedModel) -> dict[str, Any]:
    fit, outputs = saved.preparation.target, saved.outputs
    if not fit.classes:
        return {"score": outputs[-1], "expected_move": f"{outputs[-1]}, in the label's units"}
    return {
        "score": f"{outputs[-1]} - {outputs[0]}",
        "expected_move": "The sum of each output times its entry in `class_moves_bps`, in basis points",
        "class_moves_bps": fit.class_moves_bps,
    }


def _trading(saved: SavedModel, result: RunResult) -> dict[str, Any] | None:
    if not (result.backtests or result.execution):
        return None
    settings, tuned = saved.study.backtest, result.last_tunings.get(saved.name)
    return {
        "strategy": settings.strategy,
        "meaning": _STRATEGIES.get(settings.strategy, "As lobtui's manual says, under the study's `backtest` keys."),
        "shorts": settings.allows_shorts,
        "tuned": tuned and tuned.to_json(),  # on the last fold's validation rows
    }
