"""The ladder, equity curves and break-even charts."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from lobtui.charts import axes
from lobtui.charts.glossary import explained, starred
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, compact, number, plain, significant
from lobtui.errors import InputError
from lobtui.results.backtest import LOOKS_AHEAD, NO_SIGNAL, ReturnCurve, round_trip_bps
from lobtui.results.run import RunResult
from lobtui.sessions.folders import Run
from lobtui.text import milliseconds, percent

Curve = tuple[np.ndarray, np.ndarray]  # seconds since the epoch, and the return so far
Curves = dict[tuple[str, str], Curve]  # by strategy and rung
_POSITION_STEPS = 70
# Each metric's title, the factor that it is shown with, and its format. With no format, it has three digits.
_SUMMARY = {
    "round_trip_bps": ("profit a round trip, bp", 1, "+,.2f"),
    "annual_sharpe": ("Sharpe, annual", 1, "+.2f"),
    "daily_sharpe": ("Sharpe, per day", 1, "+.2f"),
    "max_drawdown": ("max drawdown", 1, ".2%"),
    "trades": ("fills", 1, ","),
    "round_trips": ("round trips", 1, ","),
    "hit_rate": ("hit rate", 1, ".1%"),
    "cut_short": ("picks whose prices stopped", 1, ","),
    "fill_rate": ("fill rate", 1, ".2%"),
    "markout_bps": ("mark-out at 1 s, bp", 1, "+.2f"),
    "average_return": ("return per step, bp", 1e4, ""),
    "volatility": ("volatility per step, bp", 1e4, ""),
    "sharpe": ("Sharpe, per step", 1, "+.4f"),
    "sortino": ("Sortino, per step", 1, "+.4f"),
    "average_turnover": ("average turnover", 1, ".4f"),
    "max_turnover": ("max turnover", 1, ".2f"),
    "average_buy_cost": ("average buy cost", 1, ",.4f"),
    "average_sell_cost": ("average sell cost", 1, ",.4f"),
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


def ladder(style: ChartStyle, result: RunResult, chosen: str | None = None) -> Group:
    def label(strategy: str) -> Text:
        if strategy == (chosen or result.graded):
            return plain(starred(strategy), "bold")
        return plain(starred(strategy), style.muted if strategy in LOOKS_AHEAD else "")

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
    table = style.table(["strategy", *map(starred, result.rungs), count], rows, "Total return by rung (* looks ahead)")
    return Group(table, explained(style, result, [*finals, *result.rungs]))


def summary(style: ChartStyle, result: RunResult, strategies: list[str], rung: str) -> Table:
    performances = [result.backtests[strategy][rung] for strategy in strategies]
    rows = [["total return", *(percent(own.total_return) for own in performances)]]
    for metric, (title, factor, form) in _SUMMARY.items():
        values = [value and value * factor for own in performances for value in [getattr(own, metric)]]
        if any(value is not None for value in values):
            rows.append([title, *(number(value, form) if form else significant(value) for value in values)])
    return style.table(["", *map(starred, strategies)], rows, f"Summary at {starred(rung)}")


def equity(
    style: ChartStyle,
    title: str,
    curves: dict[str, Curve],
    timezone: str,
    span: tuple[float, float] | None = None,
    cursor: float | None = None,
    height: int = 14,
) -> Plot:
    series = [Series(starred(name), seconds, returns) for name, (seconds, returns) in curves.items()]
    return Plot(style, title, series, axes.clock(timezone), axes.percents, span, cursor=cursor, height=height)


def by_rung(style: ChartStyle, result: RunResult, curves: Curves, strategy: str, height: int = 14) -> Plot:
    own = {rung: curves[strategy, rung] for rung in reversed(result.rungs)}
    return equity(style, f"{starred(strategy)} by rung", own, result.details.timezone, height=height)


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
    fills = pl.scan_parquet(run.table("fills"), glob=False).filter(strategy=strategy, symbol=symbol)
    changes = fills.select("ts", "position").collect()
    price, held = (
        (rows["ts"].cast(pl.Int64).to_numpy() / 1e9, rows[column].to_numpy())
        for rows, column in ((prices.filter(symbol=symbol), "price"), (changes, "position"))
    )
    return PositionHistory(symbol, price, held)


def positions(
    style: ChartStyle,
    result: RunResult,
    history: PositionHistory,
    span: tuple[float, float] | None = None,
    cursor: float | None = None,
) -> list[Plot]:
    """Plot the price, and the share of each stretch of time that was spent long and short.

    Marking the price itself would let one side hide the other, wherever both fall in one column.
    """
    first, last = span or (history.price[0][0], history.price[0][-1])
    edges, changed = np.linspace(first, last, _POSITION_STEPS + 1), history.held[0]
    times = np.union1d(edges, changed[(changed > first) & (changed < last)])
    stretches, signs = np.digitize(times[:-1], edges) - 1, np.sign(history.held_at(times[:-1]))
    sides = []
    for name, sign, colour in (("long", 1, style.good), ("short", -1, style.bad)):
        seconds = np.bincount(stretches, np.diff(times) * (signs == sign), _POSITION_STEPS)
        shares = seconds / (edges[1] - edges[0] or 1)
        heights = np.repeat(sign * shares, 2)
        sides.append(Series(f"{name} {shares.mean():.0%}", np.repeat(edges, 2)[1:-1], heights, "bars", colour))
    plot = partial(Plot, style, x_axis=axes.clock(result.details.timezone), x_range=(first, last), cursor=cursor)
    return [
        plot(f"{history.symbol}: price", [Series("", *history.price)]),
        plot("Share of the time held", sides, y_axis=axes.percents, y_range=(-1, 1), height=10),
    ]


def sensitivity(style: ChartStyle, result: RunResult, name: str, height: int = 11) -> list[RenderableType]:
    """Plot return against latency, fee and size. A reference strategy has no such curves."""
    details = result.details.models.get(name)
    if details is None or details.sensitivity is None:
        return []
    curves = details.sensitivity

    def evenly_spaced(title: str, lines: dict[str, ReturnCurve], unit: float = 1, y: axes.Axis = axes.percents) -> Plot:
        settings = [setting for setting, _ in next(iter(lines.values()))]
        series = [Series(label, range(len(settings)), [y for _, y in curve]) for label, curve in lines.items()]
        axis = axes.named([compact(setting / unit) for setting in settings])
        return Plot(style, title, series, axis, y, level=0, height=height)

    latency = {"net": curves.latency_ms, "mid": curves.latency_ms_at_mid}
    fees, returns = zip(*curves.fee_bps, strict=True)
    by_fee = Plot(style, "Net by fee, bp", [Series("", fees, returns)], y_axis=axes.percents, level=0, height=height)
    if result.details.interval:
        plots = [evenly_spaced("Return by latency, bars", latency, curves.latency_ms[1][0]), by_fee]
    else:
        plots = [evenly_spaced("Return by latency, ms", latency), by_fee]
    if curves.capital is None:
        return [*plots]
    if curves.traded_by_capital is None:
        return [*plots, evenly_spaced("Net by capital (unfilled orders flatter it)", {"": curves.capital})]
    # The return on capital shrinks towards zero as orders go unfilled, which would make a loss seem to improve.
    per_trip, rows = [], []
    for (capital, net), (_, traded) in zip(curves.capital, curves.traded_by_capital, strict=True):
        bps = round_trip_bps(net * capital, traded) if traded else None
        per_trip.append((capital, np.nan if bps is None else bps))
        rows.append([compact(capital), f"{significant(traded / capital)}×", percent(net), number(bps, "+,.2f")])
    return [
        *plots,
        evenly_spaced("Net a round trip, by capital", {"": per_trip}, y=axes.bps),
        style.table(["capital", "traded", "net", "bp a trip"], rows, "What the market fills", left=0),
    ]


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
    return milliseconds(value) if value is not None and key.endswith("_ms") else significant(value, 4)
