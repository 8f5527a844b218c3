"""The ladder, equity curves and break-even charts."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from lobtui.charts import axes
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, compact, number, plain
from lobtui.errors import InputError
from lobtui.results.backtest import LOOKS_AHEAD, NO_SIGNAL, ReturnCurve
from lobtui.results.run import RunResult
from lobtui.sessions.folders import Run
from lobtui.text import milliseconds, percent

Curve = tuple[np.ndarray, np.ndarray]  # seconds since the epoch, and the return so far
Curves = dict[tuple[str, str], Curve]  # by strategy and rung
_POSITION_POINTS = 1200
_SUMMARY = {
    "total_return": ("total return", "+.2%"),
    "average_return": ("average return", "+.2e"),
    "volatility": ("volatility", ".2e"),
    "sharpe": ("Sharpe, per step", "+.4f"),
    "sortino": ("Sortino, per step", "+.4f"),
    "daily_sharpe": ("Sharpe, per day", "+.2f"),
    "max_drawdown": ("max drawdown", ".2%"),
    "trades": ("fills", ","),
    "round_trips": ("round trips", ","),
    "hit_rate": ("hit rate", ".1%"),
    "average_turnover": ("average turnover", ".4f"),
    "max_turnover": ("max turnover", ".2f"),
    "average_buy_cost": ("average buy cost", ".4f"),
    "average_sell_cost": ("average sell cost", ".4f"),
    "cut_short": ("picks whose prices stopped", ","),
    "fill_rate": ("fill rate", ".2%"),
    "markout_bps": ("mark-out at 1 s, bp", "+.2f"),
}


def read_curves(path: Path) -> Curves:
    import polars as pl

    try:
        rows = pl.read_parquet(path, glob=False)
    except (OSError, pl.exceptions.PolarsError) as error:
        raise InputError(f"{path} cannot be read: {error}") from None
    return {
        (str(strategy), str(rung)): (curve["ts"].cast(pl.Int64).to_numpy() / 1e9, curve["total_return"].to_numpy())
        for (strategy, rung), curve in rows.group_by("strategy", "rung", maintain_order=True)
    }


def _starred(name: str) -> str:
    return f"{name}*" if name in LOOKS_AHEAD else name


def ladder(style: ChartStyle, result: RunResult, chosen: str | None = None) -> Table:
    def label(strategy: str) -> Text:
        if strategy == (chosen or result.graded):
            return plain(_starred(strategy), "bold")
        return plain(_starred(strategy), style.muted if strategy in LOOKS_AHEAD else "")

    finals = {strategy: result.backtests[strategy][result.final_rung] for strategy in result.strategies}
    rows = [
        [
            label(strategy),
            *(style.percent(result.backtests[strategy][rung].total_return) for rung in result.rungs),
            f"{final.trades if final.round_trips is None else final.round_trips:,}",
        ]
        for strategy, final in finals.items()
    ]
    count = "trades" if finals[result.graded].round_trips is None else "round trips"
    return style.table(["strategy", *map(_starred, result.rungs), count], rows, "Total return by rung (* looks ahead)")


def summary(style: ChartStyle, result: RunResult, strategies: list[str], rung: str) -> Table:
    rows = []
    for metric, (title, form) in _SUMMARY.items():
        values = [getattr(result.backtests[strategy][rung], metric) for strategy in strategies]
        if any(value is not None for value in values):
            rows.append(
                [title, *(percent(value) if metric == "total_return" else number(value, form) for value in values)]
            )
    return style.table(["", *map(_starred, strategies)], rows, f"Summary at {_starred(rung)}")


def equity(
    style: ChartStyle,
    title: str,
    curves: dict[str, Curve],
    timezone: str,
    span: tuple[float, float] | None = None,
    cursor: float | None = None,
    height: int = 14,
) -> Plot:
    series = [Series(_starred(name), seconds, returns) for name, (seconds, returns) in curves.items()]
    return Plot(style, title, series, axes.clock(timezone), axes.percents, span, cursor=cursor, height=height)


def drawdown(curve: Curve) -> Curve:
    seconds, returns = curve
    return seconds, (1 + returns) / np.maximum.accumulate(np.maximum(1 + returns, 1)) - 1


def against_baselines(curves: Curves, strategy: str, rung: str) -> dict[str, Curve]:
    simple = next(name for name in (NO_SIGNAL, "reversal", "last_move") if (name, rung) in curves)
    return {name: curves[name, rung] for name in dict.fromkeys([strategy, "buy_and_hold", simple])}


def references(result: RunResult) -> list[str]:
    """Name the references that a strategy is tabled beside. An oracle on bars would dwarf it."""
    if result.questions:
        return ["reversal", "buy_and_hold"]
    if NO_SIGNAL in result.backtests:
        return [NO_SIGNAL, "buy_and_hold"]
    return ["last_move" if result.details.interval else "oracle", "buy_and_hold"]


def seeds(style: ChartStyle, result: RunResult) -> Table:
    rows = [
        [name, style.percent(model.validation.net), *map(style.percent, model.net_by_seed)]
        for name, model in result.models.items()
        if model.net_by_seed
    ]
    others = [f"{place}" for place in range(2, len(rows[0]) - 1)]
    title = f"Net return on {result.details.split} rows, by seed from best on validation"
    return style.table(["agent", "validation", "traded", *others], rows, title)


@dataclass(frozen=True, eq=False)
class PositionHistory:
    """A symbol's price, and a strategy's position in it."""

    symbol: str
    price: Curve
    held: Curve

    def held_at(self, seconds: np.ndarray | float) -> np.ndarray:
        return np.append(0, self.held[1])[np.searchsorted(self.held[0], seconds, side="right")]


def read_positions(run: Run, strategy: str, symbol: str | None = None) -> PositionHistory:
    import polars as pl

    prices = pl.read_parquet(run.table("prices"), glob=False)
    symbol = symbol or prices["symbol"][0]
    fills = pl.scan_parquet(run.table("fills"), glob=False).filter(strategy=strategy, symbol=symbol).collect()
    price, held = (
        (rows["ts"].cast(pl.Int64).to_numpy() / 1e9, rows[column].to_numpy())
        for rows, column in ((prices.filter(symbol=symbol), "price"), (fills, "position"))
    )
    return PositionHistory(symbol, price, held)


def positions(
    style: ChartStyle,
    result: RunResult,
    history: PositionHistory,
    span: tuple[float, float] | None = None,
    cursor: float | None = None,
) -> Plot:
    """Plot the price, marked by the position that was held at each moment."""
    price = history.price
    first, last = span or (price[0][0], price[0][-1])
    seconds = np.linspace(first, last, _POSITION_POINTS)
    signs = np.sign(history.held_at(seconds))
    sides = {"long": (1, style.good, "^"), "short": (-1, style.bad, "v"), "flat": (0, style.muted, ".")}
    plain_marks = style.glyphs == "ascii" or not style.colour
    series = [
        Series(
            f"{name} {np.mean(signs == sign):.0%}",
            at,
            np.interp(at, *price),
            "points",
            colour,
            mark if plain_marks else None,
        )
        for name, (sign, colour, mark) in sides.items()
        for at in [seconds[signs == sign]]
    ]
    clock = axes.clock(result.details.timezone)
    return Plot(style, f"{history.symbol}: price, by position", series, clock, x_range=span, cursor=cursor)


def sensitivity(style: ChartStyle, result: RunResult, name: str, height: int = 11) -> list[RenderableType]:
    """Plot return against latency, fee and size. A reference strategy has no such curves."""
    details = result.details.models.get(name)
    if details is None or details.sensitivity is None:
        return []
    curves = details.sensitivity

    def evenly_spaced(title: str, lines: dict[str, ReturnCurve], unit: float = 1) -> Plot:
        settings = [setting for setting, _ in next(iter(lines.values()))]
        series = [Series(label, range(len(settings)), [y for _, y in curve]) for label, curve in lines.items()]
        axis = axes.named([compact(setting / unit) for setting in settings])
        return Plot(style, title, series, axis, axes.percents, height=height)

    latency = {"net": curves.latency_ms, "mid": curves.latency_ms_at_mid}
    fees, returns = zip(*curves.fee_bps, strict=True)
    by_fee = Plot(style, "Net by fee, bp", [Series("", fees, returns)], y_axis=axes.percents, height=height)
    if curves.capital is None:
        bar_ms = curves.latency_ms[1][0]
        return [evenly_spaced("Return by latency, bars", latency, bar_ms), by_fee]
    by_capital = evenly_spaced("Net by capital (order size)", {"": curves.capital})
    return [evenly_spaced("Return by latency, ms", latency), by_fee, by_capital]


def break_even(style: ChartStyle, result: RunResult) -> Table:
    rows, chosen = [], {name: model.tuned[-1].to_json() for name, model in result.details.models.items() if model.tuned}
    keys = list(dict.fromkeys(key for tuning in chosen.values() for key in tuning))
    for name, found in result.break_even.items():
        if name not in result.strategies:
            continue
        latency = Text("never pays", style.muted)
        if found.latency_ms is not None:
            latency = Text(milliseconds(float(f"{found.latency_ms:.4g}")))
        settings = [_setting(key, chosen.get(name, {}).get(key)) for key in keys]
        rows.append([name, latency, number(found.fee_bps, "+.2f") + " bp", *settings])
    headings = ["model", "latency", "fee", *(key.removesuffix("_ms").replace("_", " ") for key in keys)]
    return style.table(headings, rows, "Break-even, and what validation chose" if keys else "Break-even")


def _setting(key: str, value: float | None) -> str:
    return milliseconds(value) if value is not None and key.endswith("_ms") else number(value, ".4g")
