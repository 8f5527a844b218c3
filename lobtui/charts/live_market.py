"""A paper run's market and account, as they are now."""

from dataclasses import dataclass

import numpy as np
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from lobtui.charts import axes
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, compact
from lobtui.results.live import LiveView, MarketView

_OURS_WIDTH = 8


def _prices(values: list[float], digits: int = 8) -> list[str]:
    """With as many decimals as any of them needs, up to so many digits in all."""
    decimals = max(
        (len(np.format_float_positional(v, digits, fractional=False).partition(".")[2]) for v in values), default=0
    )
    return [f"{value:.{decimals}f}" for value in values]


@dataclass(frozen=True)
class Quotes:
    """The book with our resting orders, or the latest bars."""

    style: ChartStyle
    view: LiveView
    market: MarketView

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        height = options.height or 11
        yield from (
            self._bars(height - 1, options.max_width) if self.market.bars else self._book(height - 1, options.max_width)
        )

    def _book(self, height: int, width: int) -> RenderResult:
        style, market = self.style, self.market
        asks, bids = (self._side(levels, side, height // 2) for levels, side in ((market.asks, -1), (market.bids, 1)))
        if not asks + bids:
            yield Text("no quotes", style.muted)
            return
        levels = [("ask", style.bad, *level) for level in reversed(asks)] + [
            ("bid", style.good, *level) for level in bids
        ]
        prices, largest = _prices([level[2] for level in levels]), max(level[3] for level in levels) or 1
        digits = max(5, *map(len, prices))
        yield Text(f"    {'price':>{digits}} {'size':>7}" + ("    ours" if market.resting else ""), style.muted)
        yield from [Text()] * (height // 2 - len(asks))
        for (name, colour, _, size, ours), price in zip(levels, prices, strict=True):
            line = Text.assemble((name, colour), f" {price:>{digits}} {compact(size) if size else '':>7}", no_wrap=True)
            if market.resting:
                line.append(f"{'< ' + compact(ours) if ours else '':>{_OURS_WIDTH}}", f"bold {style.series[0]}")
            yield line.append(f" {style.bar(size / largest, max(width - len(line) - 1, 0))}", colour)

    def _side(self, quotes: list[tuple[float, float]], side: int, count: int) -> list[tuple[float, float, float]]:
        """Price, size and our size, best first. Our prices are kept before the market's deeper ones."""
        sizes = {float(f"{price:.10g}"): size for price, size in quotes}
        ours: dict[float, float] = {}
        for price, quantity in self.market.resting:
            if quantity * side > 0:
                key = float(f"{price:.10g}")
                ours[key] = ours.get(key, 0) + abs(quantity)
        kept = list(dict.fromkeys([*list(sizes)[:1], *ours, *sizes]))[:count]
        return [(price, sizes.get(price, 0), ours.get(price, 0)) for price in sorted(kept, reverse=side > 0)]

    def _bars(self, height: int, width: int) -> RenderResult:
        bars = self.market.bars[::-1][:height]
        daily = len(bars) > 1 and bars[0][0] - bars[1][0] >= 86_000
        cells = np.reshape(_prices([price for bar in bars for price in bar[1:]]), (-1, 4))
        digits, form = max(5, *map(len, cells.flat)) + 1, "%Y-%m-%d" if daily else "%m-%d %H:%M"
        count = min(max((width - 11) // digits, 1), 4)
        names = ("open", "high", "low", "close")[-count:]
        yield Text(" " * 11 + "".join(f"{name:>{digits}}" for name in names), self.style.muted)
        for (seconds, first, _, _, last), prices in zip(bars, cells, strict=True):
            time = axes.instant(round(seconds * 1e9), self.view.timezone, form)[:-4]
            shown = "".join(f"{price:>{digits}}" for price in prices[-count:])
            yield Text.assemble((f"{time:<11}", self.style.muted), self.style.signed(last - first, shown))


def activity(style: ChartStyle, view: LiveView, market: MarketView) -> list[Text]:
    """Our latest fills in one market, and orders that ended unfilled, newest first."""
    lines, latest = [], [each for each in reversed(view.activity) if each.symbol == market.symbol]
    for each, price in zip(latest, _prices([each.price or 0 for each in latest], digits=7), strict=True):
        filled, buys = each.what == "filled", each.quantity > 0
        word = ("bought" if buys else "sold") if filled else ("buy" if buys else "sell")
        old = (view.ts_ns or 0) - each.ts_ns >= 86_400e9
        clock = axes.instant(each.ts_ns, view.timezone, "%b %d  " if old else "%H:%M:%S")[:8]
        what = f" {compact(abs(each.quantity))} at {'market' if each.price is None else price}"
        line = Text.assemble((clock, style.muted), (f" {word}", style.good if buys else style.bad), what)
        lines.append(line if filled else line.append(f" {each.what}", style.muted))
    nothing = "the run has no backtest" if view.findings.net_profit is None else "none lately"
    return lines or [Text(nothing, style.muted)]


def _recent(style: ChartStyle, view: LiveView, title: str, series: list[Series], level: float | None = None) -> Plot:
    return Plot(style, title, series, axes.clock(view.timezone), level=level)


def mid(style: ChartStyle, view: LiveView, market: MarketView) -> Plot:
    seconds, mids, _, _ = np.reshape(market.recent, (-1, 4)).T
    series = [Series("", seconds, mids)]
    fills = [each for each in view.activity if each.what == "filled" and each.symbol == market.symbol]
    for name, side, mark, colour in (("buy", 1, "B", style.series[2]), ("sell", -1, "S", style.series[1])):
        own = [f for f in fills if f.quantity * side > 0 and len(seconds) and f.ts_ns / 1e9 >= seconds[0]]
        series.append(Series(name, [f.ts_ns / 1e9 for f in own], [f.price for f in own], "points", colour, mark))
    return _recent(style, view, "Close" if market.bars else "Mid", series)


def score(style: ChartStyle, view: LiveView, market: MarketView) -> Plot:
    seconds, _, scores, _ = np.reshape(market.recent, (-1, 4)).T
    return _recent(style, view, "Score", [Series("", seconds, scores, colour=style.series[3])], level=0)


def position(style: ChartStyle, view: LiveView, market: MarketView) -> Plot:
    seconds, _, _, held = np.reshape(market.recent, (-1, 4)).T
    steps = Series("", np.repeat(seconds, 2)[:-1], np.repeat(held, 2)[1:], colour=style.series[2])
    return _recent(style, view, "Position", [steps], level=0)


def profit(style: ChartStyle, view: LiveView) -> Plot:
    seconds, profits = np.reshape(view.profits, (-1, 2)).T
    return _recent(style, view, "Net profit since the start", [Series("", seconds, profits)], level=0)
