"""One instant of a book: its ladder and tape, and the depth and mid that led up to it."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from rich.console import Console, ConsoleOptions, RenderResult
from rich.layout import Layout
from rich.segment import Segment
from rich.text import Text

from lobtui.charts import axes
from lobtui.charts.own_orders import OwnOrders, Resting
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, compact, duration, plain
from lobtui.data.columns import EXECUTIONS, levels_in

_SIDE_WIDTH, _OURS_WIDTH = 30, 11
_Y_AXIS = re.compile("[│┤└|+]")


@dataclass(frozen=True, eq=False)
class BookDay:
    rows: pl.DataFrame
    timezone: str

    @cached_property
    def ts(self) -> np.ndarray:
        return self.rows["ts"].cast(pl.Int64).to_numpy()

    @cached_property
    def executions(self) -> np.ndarray:
        return self.rows["type"].is_in(EXECUTIONS).arg_true().to_numpy()

    @cached_property
    def levels(self) -> range:
        return range(1, levels_in(self.rows.columns) + 1)

    @cached_property
    def tick(self) -> float:
        prices = np.unique(self.depth(np.linspace(0, len(self.ts) - 1, 500).astype(int), "px"))
        steps = np.diff(prices[np.isfinite(prices)])
        return float(f"{steps.min():.6g}") if len(steps) else 0.01

    def price(self, value: float) -> str:
        return f"{value:.{min(len(np.format_float_positional(self.tick, trim='-').partition('.')[2]), 10)}f}"

    def depth(self, rows: np.ndarray, kind: str) -> np.ndarray:
        """Side (ask, bid) × level × row."""
        columns = [f"{side}_{kind}_{level}" for side in ("ask", "bid") for level in self.levels]
        values = self.rows[rows][columns].to_numpy().T if columns else np.empty(0)
        return values.reshape(2, len(self.levels), len(rows))

    def row_at(self, ts_ns: int) -> int:
        return max(int(np.searchsorted(self.ts, ts_ns, side="right")) - 1, 0)


@dataclass(frozen=True, eq=False)
class Overlay:
    """One model's predictions, fills and orders on the day, by `seq`."""

    model: str
    predictions: pl.DataFrame
    fills: pl.DataFrame
    orders: OwnOrders | None = None


@dataclass(frozen=True, eq=False)
class Instant:
    style: ChartStyle
    day: BookDay
    row: int
    span_s: float
    overlay: Overlay | None = None

    @property
    def start_ns(self) -> int:
        return max(int(self.day.ts[self.row] - self.span_s * 1e9), int(self.day.ts[0]))

    @property
    def end_ns(self) -> int:
        """The right edge of the charts. Until a whole span has passed, it lies ahead."""
        whole_span = min(int(self.start_ns + self.span_s * 1e9), int(self.day.ts[-1]))
        return max(whole_span, int(self.day.ts[self.row]), self.start_ns + 10**6)

    @property
    def orders(self) -> OwnOrders | None:
        return self.overlay.orders if self.overlay else None

    def __rich__(self) -> Layout:
        side, main, whole = Layout(size=_SIDE_WIDTH + (_OURS_WIDTH if self.orders else 0)), Layout(), Layout()
        if self.orders:
            side.split_column(Layout(_Ladder(self), ratio=3), Layout(_OrderLog(self, self.orders)), Layout(_Tape(self)))
        else:
            side.split_column(Layout(_Ladder(self), ratio=3), Layout(_Tape(self), ratio=2))
        main.split_column(Layout(_HeatMap(self), ratio=2), Layout(_Mid(self), ratio=3 if self.overlay else 2))
        whole.split_row(side, Layout(Text(" "), size=1), main)
        return whole

    def prediction(self) -> Text:
        if not self.overlay:
            return Text()
        if self.overlay.predictions.is_empty():
            return plain(f"{self.overlay.model} made no prediction on this day", self.style.muted)
        earlier = self.overlay.predictions.filter(pl.col("seq") <= self.row)
        if earlier.is_empty():
            return plain(f"{self.overlay.model}: no prediction yet; n goes to the first", self.style.muted)
        last = earlier.row(-1, named=True)
        outcome = f", and it was {last['label']}" if last["label"] else ""
        said = last["predicted"] or f"{last['score']:+.2f} bp"
        score = self.style.signed(last["score"], f"{last['score']:+.2f}")  # a whole line in red would read as wrong
        return Text.assemble(plain(f"{self.overlay.model} said {said} (score "), score, plain(f"){outcome}"))


class _Lane(NamedTuple):
    name: str
    mark: str
    colour: str
    rows: pl.DataFrame  # predictions or fills


@dataclass(frozen=True)
class _Mid:
    """The mid, and under it a line for each direction of predictions and of fills, so that none hides another."""

    at: Instant

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        at, day, height = self.at, self.at.day, options.height or 14
        first, span = day.row_at(at.start_ns), (at.start_ns / 1e9, at.end_ns / 1e9)
        lanes = self._lanes(first)
        shown = slice(first, at.row + 1)
        series = [Series("", day.ts[shown] / 1e9, day.rows["mid"][shown].to_numpy())]
        fills = [lane for lane in lanes if "price" in lane.rows]
        if sum(lane.rows.height for lane in fills) <= options.max_width // 5:  # more would bury the line
            for lane in fills:
                seconds = day.ts[lane.rows["seq"].to_numpy()] / 1e9
                series.append(Series("", seconds, lane.rows["price"].to_numpy(), "points", lane.colour, lane.mark))
        plot = Plot(at.style, "Mid", series, axes.clock(day.timezone), x_range=span)
        lines = console.render_lines(plot, options.update(height=max(height - len(lanes), 1)))
        for line in lines:
            yield from [*line, Segment.line()]
        texts = ("".join(segment.text for segment in line) for line in lines[1:])
        margin = 1 + next((found.start() for text in texts if (found := _Y_AXIS.search(text))), 4)
        edges = _cell_edges(*span, max(options.max_width - margin, 2))
        counts = [np.histogram(day.ts[lane.rows["seq"].to_numpy()] / 1e9, edges)[0] for lane in lanes]
        for k, lane in enumerate(lanes):
            text = Text(f"{lane.name:>{margin - 1}} "[:margin], at.style.muted, no_wrap=True)
            for own, opposite in zip(counts[k], counts[k ^ 1], strict=True):
                text.append(lane.mark if own else " ", at.style.muted if 0 < own < opposite else lane.colour)
            yield text

    def _lanes(self, first: int) -> list[_Lane]:
        """They come in pairs of opposites, of whatever the model did on this day."""
        overlay, style, lanes = self.at.overlay, self.at.style, []
        recent = pl.col("seq").is_between(first, self.at.row)
        if overlay and not overlay.predictions.is_empty():
            up, down = "^v" if style.glyphs == "ascii" else "▲▼"
            rows = overlay.predictions.filter(recent, pl.col("predicted").ne_missing("const"))
            lanes.append(_Lane("up", up, style.good, rows.filter(pl.col("score") > 0)))
            lanes.append(_Lane("down", down, style.bad, rows.filter(pl.col("score") < 0)))
        if overlay and not overlay.fills.is_empty():
            rows = overlay.fills.filter(recent)
            lanes.append(_Lane("buy", "B", style.series[2], rows.filter(pl.col("quantity") > 0)))
            lanes.append(_Lane("sell", "S", style.series[1], rows.filter(pl.col("quantity") < 0)))
        return lanes


def _cell_edges(low: float, high: float, cells: int) -> np.ndarray:
    """Where a plot's columns meet. The range runs from the middle of its first to the middle of its last."""
    half = (high - low) / (cells - 1) / 2
    return np.linspace(low - half, high + half, cells + 1)


class _Level(NamedTuple):
    price: float  # NaN where the level is empty
    size: float  # the market's
    ours: Resting | None = None
    after_gap: bool = False  # levels between it and the line before are left out


@dataclass(frozen=True)
class _Ladder:
    at: Instant

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        day, style, orders = self.at.day, self.at.style, self.at.orders
        count = max(((options.height or 12) - 2) // 2, 1)
        resting = orders.resting(self.at.row) if orders else []
        asks, bids = (_nearest(self._levels(side, resting), count) for side in range(2))
        largest = np.nanmax([level.size for level in asks + bids], initial=1e-12)

        def line(level: _Level, name: str, colour: str) -> Text:
            if np.isnan(level.price):
                return Text(f"{name} {'empty':>9}", style.muted)
            text = Text.assemble(
                (".. " if level.after_gap else name, colour),
                f" {day.price(level.price):>9} {compact(level.size) if level.size else '':>7} ",
                (style.bar(np.nan_to_num(level.size) / largest, 4 if orders else 8), colour),
                no_wrap=True,
            )
            if level.ours:
                size, ahead = (
                    "?" if np.isnan(value) else compact(value) for value in (level.ours.size, level.ours.ahead)
                )
                text.pad_right(26 - len(text))
                text.append(f"{'< ' + size:>8}{ahead:>7}", f"bold {style.series[0]}")
            return text

        now = day.rows.row(self.at.row, named=True)
        yield Text(f"{'':<4}{'price':>9} {'size':>7}" + (f"{'ours':>13}{'ahead':>7}" if orders else ""), style.muted)
        if orders:  # ours add lines, and the spread should not move as they come and go
            yield from [Text()] * (count - len(asks))
        yield from (line(level, "ask", style.bad) for level in reversed(asks))
        between = "no quotes" if now["spread"] is None else f"spread {day.price(now['spread'])}"
        yield Text("    HALTED", style.warn) if now["halted"] else Text(f"    {between}", style.muted)
        yield from (line(level, "bid", style.good) for level in bids)

    def _levels(self, side: int, resting: list[Resting]) -> list[_Level]:
        """The market's levels and our own prices on one side, from the best, and then the empty levels."""
        day, direction = self.at.day, (-1, 1)[side]
        prices, sizes = (day.depth(np.array([self.at.row]), kind)[side, :, 0] for kind in ("px", "sz"))
        shown = np.isfinite(prices)
        levels = {f"{price:.10g}": _Level(price, size) for price, size in zip(prices[shown], sizes[shown], strict=True)}
        for own in resting:
            if own.side == direction:
                key = f"{own.price:.10g}"
                levels[key] = levels.get(key, _Level(own.price, 0.0))._replace(ours=own)
        empty = [_Level(np.nan, np.nan)] * int(np.sum(~shown))
        return sorted(levels.values(), key=lambda level: -direction * level.price) + empty


def _nearest(levels: list[_Level], count: int) -> list[_Level]:
    """As many levels as fit: the market's best, then those with our orders, and then the next best."""
    best = next((k for k, level in enumerate(levels) if level.size), 0)
    kept = sorted(sorted(range(len(levels)), key=lambda k: (k != best, levels[k].ours is None))[:count])
    return [levels[k]._replace(after_gap=k > 0 and k - 1 not in kept) for k in kept]


@dataclass(frozen=True)
class _OrderLog:
    at: Instant
    orders: OwnOrders

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        day, style = self.at.day, self.at.style
        events = self.orders.latest(self.at.row, (options.height or 5) - 1)
        yield Text.assemble(("Our orders", "bold"), ("  up to the next event" if events else "  none yet", style.muted))
        for event in events:
            word, colour = ("buy", style.good) if event.side > 0 else ("sell", style.bad)
            price = "market" if event.price is None else day.price(event.price)
            yield Text.assemble(
                (axes.instant(event.ts_ns, day.timezone, "%H:%M:%S")[:8], style.muted),
                (f" {word:<4}", colour),
                f" {price:>8} {compact(event.quantity):>6} ",
                (event.what, "bold" if event.row == self.at.row else style.muted),
                no_wrap=True,
            )


@dataclass(frozen=True)
class _Tape:
    at: Instant

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        day, style = self.at.day, self.at.style
        rows = day.executions[: np.searchsorted(day.executions, self.at.row, side="right")][::-1][: options.height or 8]
        yield Text.assemble(("Tape", "bold"), ("" if len(rows) else "  no trades yet", style.muted))
        for row, (side, price, size) in zip(rows, day.rows[rows][["side", "price", "size"]].iter_rows(), strict=True):
            word, colour = {-1: ("buy", style.good), 1: ("sell", style.bad)}.get(side, ("?", style.muted))
            clock = axes.instant(int(day.ts[row]), day.timezone, "%H:%M:%S")[:8]
            written = max(day.price(price), f"{price:.10g}", key=len)  # a hidden order may trade between ticks
            yield Text.assemble(
                (clock, style.muted), (f" {word:<4}", colour), f" {written:>8} {compact(size):>6}", no_wrap=True
            )


@dataclass(frozen=True)
class _HeatMap:
    at: Instant

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        day, style, height = self.at.day, self.at.style, max((options.height or 12) - 1, 1)
        margin = len(day.price(day.rows["mid"][self.at.row] or 0)) + 1
        times = self.at.start_ns + np.linspace(
            0, self.at.end_ns - self.at.start_ns, max(options.max_width - margin, 1)
        ).astype(np.int64)
        times = times[times <= day.ts[self.at.row]]
        rows = np.clip(np.searchsorted(day.ts, times, side="right") - 1, 0, self.at.row)
        prices, sizes = (day.depth(rows, kind)[:, : height // 2 + 1] for kind in ("px", "sz"))
        yield Text.assemble(
            ("Depth", "bold"), (f"  last {_length(self.at.span_s)}; denser is larger", style.muted), no_wrap=True
        )
        if not np.isfinite(prices).any():
            return
        # As many ticks to a line as keep the best quotes, and a little beyond them, in view.
        near = prices[:, :3] if np.isfinite(prices[:, :3]).any() else prices
        low, high = np.nanmin(near), np.nanmax(near)
        step = day.tick * np.ceil(((high - low) / day.tick + 1) / height - 1e-6)
        top = high + (height - 1 - round((high - low) / step)) // 2 * step
        grid = np.zeros((2, height, len(rows)))
        lines = np.floor((top - prices) / step + 1e-6)
        side, level, column = np.nonzero((lines >= 0) & (lines < height))
        np.add.at(grid, (side, lines[side, level, column].astype(int), column), sizes[side, level, column])
        shades = " .:*#" if style.glyphs == "ascii" else " ░▒▓█"
        weight = np.ceil(
            np.minimum(grid.sum(axis=0) / (np.quantile(grid[grid > 0], 0.95) if grid.any() else 1), 1) * 4
        ).astype(int)
        for k in range(height):
            line = Text.assemble((f"{day.price(top - k * step):>{margin - 1}} ", style.muted), no_wrap=True)
            asks = grid[0, k] > grid[1, k]
            for run in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(asks)) + 1):
                line.append("".join(shades[w] for w in weight[k, run]), style.bad if asks[run[0]] else style.good)
            yield line


def _length(seconds: float) -> str:
    return f"{seconds:.3g} s" if seconds <= 120 else duration(seconds)
