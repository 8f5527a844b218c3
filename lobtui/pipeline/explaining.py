"""What drove one prediction: how far its score moves when each input is held at its training mean."""

from collections.abc import Iterable
from datetime import date
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from lobtui import files
from lobtui.backtest.decisions import agent_market
from lobtui.data import catalog, holdout
from lobtui.dataset.sources import loading
from lobtui.dataset.sources.base import Source
from lobtui.dataset.sql_features import on_day
from lobtui.dataset.targets import kinds
from lobtui.errors import InputError, unknown
from lobtui.models.base import Inputs
from lobtui.pipeline.artifacts import FittedModel, Preparation
from lobtui.pipeline.blending import FittedBlend
from lobtui.pipeline.excerpt import Excerpt, columns_by_group, rows_read
from lobtui.results.understanding import Driver, Explanation
from lobtui.sessions.folders import Run
from lobtui.study import toml
from lobtui.training import factory
from lobtui.workspace import Workspace

CARRIED_ROWS = 500  # of history, for a network that carries its state


def explain(workspace: Workspace, run: Run, symbol: str, day: str, seq: int, model: str | None) -> Explanation:
    """Explain the run's last prediction at or before a row of that day, by default the graded model's."""
    result, request = run.finished_result(), run.request()
    name = model or result.graded
    if name not in result.models:
        raise unknown("model", name, result.models)
    stored = _stored_prediction(run, name, symbol, day, seq)
    if (seal := catalog.seal(workspace)) and str(stored["date"]) >= seal.date:
        raise InputError(holdout.notice(seal.date))
    if chosen := result.models[name].chosen:
        name = chosen[stored["fold"] - 1]
    # The run's device may not be here.
    study = toml.parse(files.read_text(run.study_file), ["train.device=auto", "train.path=auto"])
    folder = run.models / f"fold{stored['fold']}"
    weights = FittedBlend.load(folder / f"{name}.safetensors").weights if name in study.blends else {name: 1.0}
    if opaque := [member for member in weights if member not in study.feature_models]:
        others = f" Choose {' or '.join(study.feature_models)}." if study.feature_models else ""
        raise InputError(f"{opaque[0]} does not predict from feature columns, so none can explain it.{others}")
    pool = catalog.for_run(workspace, request.parts, request.sealed_from, request.dev)
    preparation = Preparation.load(folder)
    with loading.load(workspace, pool, study, run.signals) as source:
        target = kinds.label_kind(source).target(source)
        own = (source.symbol == source.symbols.index(symbol)) & (source.ts == stored["ts"])
        row = int(np.flatnonzero(own & (source.seq == stored["seq"]))[0])

        def drivers(member: str) -> tuple[list[Driver], list[Driver]]:
            untrained = factory.create(study, member, partial(agent_market, source))
            fitted = FittedModel.load(untrained, folder / f"{member}.safetensors", target, preparation.target)
            return _drivers(source, member, fitted, preparation.inputs_for(target, member), row)

        columns, groups = (_weighed(each, weights.values()) for each in zip(*map(drivers, weights), strict=True))
    where = {"symbol": symbol, "date": str(stored["date"]), "seq": stored["seq"]}
    return Explanation(model=name, **where, score=stored["score"], columns=columns, groups=groups)


def _stored_prediction(run: Run, name: str, symbol: str, day: str, seq: int) -> dict[str, Any]:
    try:
        day = str(date.fromisoformat(day))
    except ValueError:
        raise InputError(f"{day!r} is not a date such as 2012-06-21.") from None
    rows = pl.scan_parquet(run.table("predictions"), glob=False).filter(on_day(symbol, day), model=name)
    earlier = rows.filter(pl.col("seq") <= seq).select("date", "seq", "fold", "score", pl.col("ts").cast(pl.Int64))
    last = earlier.sort("seq", "ts").tail(1).collect()
    if last.is_empty():
        raise InputError(f"Run {run.id} has no prediction for {symbol} on {day} by row {seq:,}.")
    return last.row(0, named=True)


def _drivers(
    source: Source, name: str, fitted: FittedModel, inputs: Inputs, row: int
) -> tuple[list[Driver], list[Driver]]:
    """The columns' and the groups'. An input is replaced throughout the history that the model reads."""
    study, by_group, window = source.study, columns_by_group(source, name), rows_read(source.study, name)
    history = max(window, CARRIED_ROWS) if getattr(study.kept_models[name], "carries_state", False) else window
    start = source.starts[np.searchsorted(source.starts, row, side="right") - 1]
    excerpt = Excerpt(inputs, np.array([row]), np.arange(max(start, row - history + 1), row + 1), window)
    places = {column: place for own in by_group.values() for column, place in own.items()}
    altered = [[], *([place] for place in places.values()), *(list(own.values()) for own in by_group.values())]
    outputs = excerpt.outputs(fitted, altered, np.zeros_like(excerpt.x))  # scaled, a training mean is 0
    scores = (float(fitted.target.signal(own)[0]) for own in outputs)
    whole, values = next(scores), dict(zip(source.names, source.x[row : row + 1][0].tolist(), strict=True))
    columns = [
        Driver(
            name=column,
            effect=whole - next(scores),
            value=values[column] if np.isfinite(values[column]) else None,
            scaled=excerpt.x[-1, place],
        )
        for column, place in places.items()
    ]
    groups = [Driver(name=group, effect=whole - next(scores)) for group in by_group]
    return columns, groups


def _weighed(by_model: Iterable[list[Driver]], weights: Iterable[float]) -> list[Driver]:
    """Each input's effect on a weighted mean of the models, largest first."""
    summed: dict[str, Driver] = {}
    for drivers, weight in zip(by_model, weights, strict=True):
        for driver in drivers:
            earlier = summed[driver.name].effect if driver.name in summed else 0
            summed[driver.name] = driver.model_copy(update={"effect": earlier + weight * driver.effect})
    return sorted(summed.values(), key=lambda driver: -abs(driver.effect))
