"""Where a profit on a book came from, and what became of the orders that made it."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from rich.console import Console, ConsoleOptions, RenderableType, RenderResult
from rich.style import Style
from rich.table import Table
from rich.text import Text

from lobtui.charts import axes
from lobtui.charts.backtest import Curve, PositionHistory
from lobtui.charts.layout import Flow
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, compact, number
from lobtui.charts.waterfall import amount
from lobtui.data.local_times import local_time
from lobtui.results.backtest import NO_SIGNAL, Performance, QueuePlace
from lobtui.results.run import RunResult

_BAR_WIDTH, _INVENTORY_STEPS = 20, 1000
_TOTALS = ("before rebates", "profit")


def compared(result: RunResult, strategy: str) -> dict[str, Performance]:
    """A strategy at the last rung, and then the same strategy without a model, if the run has that."""
    names = [strategy, NO_SIGNAL] if strategy in result.models and NO_SIGNAL in result.backtests else [strategy]
    return {name: result.backtests[name][result.final_rung] for name in names}


def profit(style: ChartStyle, result: RunResult, strategy: str) -> list[RenderableType]:
    """The profit by part, and the return under each queue model: as much of them as the run has."""
    parts = {name: _parts(own) for name, own in compared(result, strategy).items() if own.pnl_parts}
    by_queue = {name: model.by_queue for name, model in result.details.models.items() if model.by_queue}
    shown: list[RenderableType] = [_ProfitByPart(style, result.final_rung, parts)] if parts else []
    if rows := [
        [name, *map(style.percent, returns.values())] for name, returns in by_queue.items() if name in result.strategies
    ]:
        shown.append(style.table(["", *next(iter(by_queue.values()))], rows, "Net return under each queue model"))
    return shown


def _parts(performance: Performance) -> dict[str, float]:
    parts, rebates = performance.pnl_parts, performance.rebates or 0.0
    assert parts and performance.pnl is not None
    return {
        "spread": parts.spread,
        "adverse selection": parts.adverse_selection,
        "inventory": parts.inventory,
        "fees": parts.fees - rebates,
        "before rebates": performance.pnl - rebates,
        "rebates": rebates,
        "profit": performance.pnl,
    }


@dataclass(frozen=True)
class _ProfitByPart:
    """Its bars share one scale, and take the width that the numbers leave."""

    style: ChartStyle
    rung: str
    parts: dict[str, dict[str, float]]  # by strategy

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        spare = options.max_width - console.measure(self._table(0), options=options.update_width(1000)).maximum
        yield self._table(min(max(spare // len(self.parts) - 3, 0) // 2, _BAR_WIDTH))

    def _table(self, reach: int) -> Table:
        style, names = self.style, list(self.parts)
        largest = max(abs(value) for own in self.parts.values() for value in own.values()) or 1.0

        def written(value: float) -> Text:
            return style.signed(value, amount(value, largest))

        headings = ["", *(heading for name in names for heading in ([name, ""] if reach else [name]))]
        table = style.table(
            [*headings, "difference"] if len(names) > 1 else headings, [], f"Profit by part at {self.rung}, in currency"
        )
        for part in self.parts[names[0]]:
            values, row = [own[part] for own in self.parts.values()], [Text(part)]
            for value in values:
                row += [written(value), _signed_bar(style, value / largest, reach)] if reach else [written(value)]
            row += [written(values[0] - without) for without in values[1:]]
            table.add_row(*row, style="bold" if part in _TOTALS else None)
        return table


def _signed_bar(style: ChartStyle, share: float, reach: int) -> Text:
    """A bar to the left of its axis for a loss, and to the right for a gain."""
    block, axis = "#|" if style.glyphs == "ascii" else "■│"
    cells, colour = block * round(abs(share) * reach), style.good if share > 0 else style.bad
    left, right = ("", cells) if share > 0 else (cells, "")
    pieces = (left.rjust(reach), (axis, style.muted), right.ljust(reach))
    span = sorted((0.5, 0.5 + share / 2))
    return Text.assemble(*pieces, style=Style(color=colour, meta={"bar": span}), justify="left")


def fills(style: ChartStyle, result: RunResult, strategy: str, height: int = 12) -> list[RenderableType]:
    """What resting fills were worth later, and how likely an order was to fill. Nothing if no order rested."""
    stats = {name: own.orders for name, own in compared(result, strategy).items() if own.orders}
    shown: list[RenderableType] = []
    if markouts := {name: dict(own.markouts_bps) for name, own in stats.items() if own.markouts_bps}:
        counts = {name: own.trades for name, own in compared(result, strategy).items()}
        shown.append(_markouts(style, markouts, counts, height))
    highest = max((place.fill_rate for own in stats.values() for place in own.by_place), default=0) or 1.0
    if places := [_by_place(style, name, own.by_place, highest) for name, own in stats.items() if own.by_place]:
        shown.append(Flow(places, 37))
    return shown


def _markouts(style: ChartStyle, markouts: dict[str, dict[float, float]], fills: dict[str, int], height: int) -> Flow:
    delays = list(next(iter(markouts.values())))
    labels = [f"{ms:g} ms" if ms < 1000 else f"{ms / 1000:g} s" for ms in delays]
    series = [Series(name, range(len(delays)), list(own.values())) for name, own in markouts.items()]
    plot = Plot(style, "Mark-out", series, axes.named(labels), axes.bps, level=0, height=height)
    rows = [
        [label, *(style.signed(own[ms], number(own[ms], "+.3f")) for own in markouts.values())]
        for ms, label in zip(delays, labels, strict=True)
    ]
    rows.append(["fills", *(f"{fills[name]:,}" for name in markouts)])
    return Flow([plot, style.table(["after", *markouts], rows, "Mid against a resting fill, bp")], 37)


def _by_place(style: ChartStyle, name: str, places: list[QueuePlace], highest: float) -> Table:
    def ahead(most: float | None) -> str:
        return "not shown" if most is None else f"up to {compact(most)}" if most else "none"

    rows = [
        [
            ahead(place.most_ahead),
            f"{place.orders:,}",
            f"{place.fill_rate:.2%}",
            style.bar_cell(place.fill_rate / highest, 5, style.series[0]),
        ]
        for place in places
    ]
    table = style.table(["size ahead", "orders", "filled", ""], rows, f"Fill rate by place: {name}")
    table.columns[-1].justify = "left"
    return table


def inventory(
    style: ChartStyle,
    timezone: str,
    histories: dict[str, PositionHistory],
    span: tuple[float, float] | None = None,
    cursor: float | None = None,
) -> list[Plot]:
    """Plot each strategy's position in one symbol, all on one scale. Lines this busy would hide each other."""
    largest = max(np.abs(history.held[1]).max(initial=0) for history in histories.values()) or 1.0
    return [
        Plot(
            style,
            f"{history.symbol}: inventory, in units held",
            [Series(name, *_steps(history, span), colour=colour)],
            axes.clock(timezone),
            x_range=span,
            y_range=(-largest, largest),
            cursor=cursor,
            height=11,
        )
        for (name, history), colour in zip(histories.items(), style.series, strict=False)
    ]


def _steps(history: PositionHistory, span: tuple[float, float] | None) -> Curve:
    """The least and the most that was held in each of many equal times, so that a brief position still shows."""
    seconds, held = history.held
    every = np.append(history.price[0], seconds)
    first, last = span or (every.min(), every.max())
    edges = np.linspace(first, last, _INVENTORY_STEPS + 1)
    least, most = history.held_at(edges), history.held_at(edges)
    inside = (seconds > edges[0]) & (seconds <= edges[-1])
    steps = np.searchsorted(edges, seconds[inside])
    np.minimum.at(least, steps, held[inside])
    np.maximum.at(most, steps, held[inside])
    return edges.repeat(3), np.column_stack([least, most, history.held_at(edges)]).ravel()


def listing(orders: pl.DataFrame, timezone: str) -> pl.DataFrame:
    """Stored orders as a screen lists them. A symbol or a date that all share goes last, to leave room."""
    varying = [key for key in ("symbol", "date") if orders[key].n_unique() > 1]
    return orders.select(
        *varying,
        local_time(timezone, "sent_ts").dt.to_string("%H:%M:%S%.3f").alias("sent"),
        pl.when(pl.col("side") > 0).then(pl.lit("buy")).otherwise(pl.lit("sell")).alias("side"),
        "price",
        pl.col("quantity").round_sig_figs(7).alias("size"),
        pl.col("filled", "ahead").round_sig_figs(7),
        "status",
        ((pl.col("end_ts") - pl.col("live_ts")).dt.total_microseconds() / 1e6).round(3).alias("live_s"),
        "kind",
        "order_id",
        *(key for key in ("symbol", "date") if key not in varying),
    )
