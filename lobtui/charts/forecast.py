"""Forecasts against what happened, and their errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.text import Text

from lobtui.charts import axes
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, Readout, significant
from lobtui.results.models import ForecastErrors
from lobtui.results.run import RunResult

SHOWN = 120  # forecasts at a time. With many more, any forecast hides the series


@dataclass(frozen=True, eq=False)
class Track:
    """One model's forecasts of one symbol."""

    symbol: str
    seconds: np.ndarray  # when each was made
    value: np.ndarray  # the series then, which is also the forecast of `repeat`
    predicted: dict[int, np.ndarray]  # by horizon
    actual: dict[int, np.ndarray]


def symbols(path: Path) -> list[str]:
    import polars as pl

    return pl.scan_parquet(path, glob=False).select(pl.col("symbol").unique().sort()).collect().to_series().to_list()


def read_track(path: Path, result: RunResult, model: str, symbol: str) -> Track:
    import polars as pl

    scan = pl.scan_parquet(path, glob=False).filter(model=model, split=result.details.split, symbol=symbol)
    rows = scan.sort("ts").collect()
    horizons = [int(name.removeprefix("actual_")) for name in rows.columns if name.startswith("actual_")]
    predicted, actual = ({h: rows[f"{kind}_{h}"].to_numpy() for h in horizons} for kind in ("predicted", "actual"))
    return Track(symbol, rows["ts"].cast(pl.Int64).to_numpy() / 1e9, rows["value"].to_numpy(), predicted, actual)


def against_actual(
    style: ChartStyle,
    result: RunResult,
    track: Track,
    horizon: int,
    span: tuple[float, float] | None = None,
    cursor: float | None = None,
) -> Plot:
    """Plot forecast and actual values, and `repeat`, since any forecast near the last value looks good alone."""
    lines = {"forecast": track.predicted[horizon], "actual": track.actual[horizon], "repeat": track.value}
    series = [
        Series(name, track.seconds, y, colour=style.muted if name == "repeat" else None) for name, y in lines.items()
    ]
    title = f"{track.symbol}, {horizon} ahead, by the time of the forecast"
    return Plot(style, title, series, axes.clock(result.details.timezone), x_range=span, cursor=cursor)


def readout(style: ChartStyle, result: RunResult, track: Track, horizon: int, cursor: float) -> Readout:
    row = int(np.abs(track.seconds - cursor).argmin())
    predicted, actual = track.predicted[horizon][row], track.actual[horizon][row]
    pieces = [Text(axes.instant(int(track.seconds[row] * 1e9), result.details.timezone)[:16], style.muted)]
    for name, value in (("now", track.value[row]), ("forecast", predicted), ("actual", actual)):
        written = significant(value, 6) if np.isfinite(value) else "-"
        pieces.append(Text.assemble((f"{name} ", style.muted), (written, "bold")))
    if np.isfinite(actual):
        pieces.append(Text(f"error {significant(predicted - actual, 3, '+')}", style.muted))
    return Readout(pieces)


def _by_horizon(
    style: ChartStyle, result: RunResult, title: str, values: Mapping[str, Sequence[float | None]], y: axes.Axis
) -> Plot:
    count, times = len(next(iter(values.values()))), list(result.horizons_ms.values())
    kind = "line" if count > 1 else "points"
    series = [Series(name, np.arange(1, count + 1), np.array(own, float), kind) for name, own in values.items()]  # type: ignore[arg-type]
    if len(times) != 1:
        return Plot(style, f"{title} by horizon", series, axes.whole_numbers, y, level=0)
    labels = ["", *(f"{ms:,.3g}" if ms < 100 else f"{ms:,.0f}" for ms in times[0])]
    return Plot(style, f"{title} by horizon in ms", series, axes.named(labels), y, level=0)


def skill_by_horizon(style: ChartStyle, result: RunResult) -> Plot:
    values = {name: model.scores(result.split).r2_by_horizon or [] for name, model in result.models.items()}
    return _by_horizon(style, result, "Out-of-sample R²", values, axes.percents)


def error_by_horizon(style: ChartStyle, result: RunResult) -> Plot:
    values = {name: model.errors.rmse_by_horizon for name, model in result.details.models.items() if model.errors}
    return _by_horizon(style, result, f"RMSE in {result.details.units}", values, axes.numbers)


def _error_histogram(style: ChartStyle, result: RunResult, name: str, found: ForecastErrors) -> Plot:
    bias = result.models[name].scores(result.split).bias or 0.0
    edges = np.linspace(-found.reach, found.reach, len(found.histogram) + 1)
    bars = Series("", np.repeat(edges, 2)[1:-1], np.repeat(found.histogram, 2), "bars")
    title = f"{name} errors: bias {significant(bias, 2, '+')} {result.details.units}"
    return Plot(style, title, [bars], y_axis=axes.percents, cursor=bias)


def errors(style: ChartStyle, result: RunResult, name: str) -> list[Plot]:
    """Plot a model's errors. With one horizon, the table of scores says all that a curve over horizons would."""
    found = result.details.models[name].errors
    if found is None:  # a run that was stored without them
        return [skill_by_horizon(style, result)]
    histogram = _error_histogram(style, result, name, found)
    if len(found.rmse_by_horizon) == 1:
        return [histogram]
    return [skill_by_horizon(style, result), error_by_horizon(style, result), histogram]
