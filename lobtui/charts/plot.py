"""Line, scatter and bar plots. This is the only module that touches plotext, whose figure is global."""

import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import plotext
from rich.color import Color
from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import Measurement
from rich.segment import Segment
from rich.style import Style
from rich.text import Text

from lobtui.charts import axes
from lobtui.charts.style import ChartStyle, packed, plain
from lobtui.metrics.thinning import extremes, thinned
from lobtui.text import printable

_FIGURE = threading.Lock()
_MARKS = "*o+x#%"  # tell series apart where colour cannot
_TO_ASCII = str.maketrans("┌┐└┘┤├┬┴┼─│▲▼", "+++++++++-|^v")
_COLOURED = re.compile(r"\x1b\[(?:38;2;([\d;]+)|0)m([^\x1b]+)")
_MAX_POINTS = 2000
_DOTS_A_ROW = {"braille": 4, "hd": 2}
_EDGE_MARK_COLUMNS = 5
Points = tuple[np.ndarray, np.ndarray]
Range = tuple[float, float]


@dataclass(frozen=True, eq=False)
class Series:
    name: str
    x: Any
    y: Any
    kind: Literal["line", "points", "bars"] = "line"
    colour: str | None = None
    mark: str | None = None


@dataclass(frozen=True, eq=False)
class Plot:
    style: ChartStyle
    title: str
    series: Sequence[Series]
    x_axis: axes.Axis = axes.numbers
    y_axis: axes.Axis = axes.numbers
    x_range: Range | None = None
    y_range: Range | None = None
    cursor: float | None = None
    scaled_to: int | None = None  # only so many of the first series set the range; the others are marked off it
    level: float | None = field(default=None, kw_only=True)  # what the series are read against, such as chance
    height: int = field(default=14, kw_only=True)  # unless the layout gives one

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(24, options.max_width)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width = options.max_width
        points = self.points(width)
        heading = packed(self._heading(points), width)[:3]
        height = (options.height or self.height) - len(heading)
        yield from heading
        if not any(len(x) for x, _ in points):
            yield Text("nothing to plot", self.style.muted)
        elif width >= 20 and height >= 5:
            with _FIGURE:
                picture = self._draw(points, width, height)
            ascii_only = self.style.glyphs == "ascii" or options.ascii_only
            yield from _segments(picture.translate(_TO_ASCII) if ascii_only else picture)

    def points(self, buckets: int) -> list[Points]:
        """Each series as it is drawn, with its extremes in so many stretches of a line."""
        return [self._visible(series, buckets) for series in self.series]

    def ranges(self, points: list[Points]) -> tuple[Range, Range]:
        """What the two axes must hold. There must be a point."""
        values = [y for _, y in points[: self.scaled_to] if len(y)] or [y for _, y in points]
        if any(series.kind == "bars" for series in self.series):
            values.append(np.zeros(1))
        if self.level is not None:
            values.append(np.array([self.level]))
        return _widened(self.x_range or _span([x for x, _ in points])), _widened(self.y_range or _span(values))

    def names(self, points: list[Points]) -> list[str]:
        """What the legend calls each series. It says which of them leave the scale."""
        if not any(len(x) for x, _ in points):
            return [series.name for series in self.series]
        low, high = padded(self.ranges(points)[1])
        return [
            f"{series.name} (off scale)" if series.name and np.any((y < low) | (y > high)) else series.name
            for series, (_, y) in zip(self.series, points, strict=True)
        ]

    def colour(self, index: int) -> str:
        return self.series[index].colour or self.style.series[index % len(self.style.series)]

    def _mark(self, index: int) -> str | None:
        several = sum(bool(series.name) for series in self.series) > 1
        needed = self.style.glyphs == "ascii" or (several and not self.style.colour)
        if needed and not self.series[index].name and several:
            return "."
        return self.series[index].mark or (_MARKS[index % len(_MARKS)] if needed else None)

    def _heading(self, points: list[Points]) -> Iterator[Text]:
        yield plain(self.title, "bold")
        for index, name in enumerate(self.names(points)):
            if name:
                yield Text.assemble((f"{self._mark(index) or '━'} ", self.colour(index)), plain(name))

    def _visible(self, series: Series, buckets: int) -> Points:
        """Keep the finite points in view, thinned. plotext raises on infinities, and is slow with many points."""
        x, y = np.asarray(series.x, np.float64), np.asarray(series.y, np.float64)
        keep = np.isfinite(x) & np.isfinite(y)
        x, y = x[keep], y[keep]
        if self.x_range and len(x):
            low, high = self.x_range
            inside = (x >= low) & (x <= high)
            edges = [[edge] if series.kind == "line" and x[0] < edge < x[-1] else [] for edge in (low, high)]
            y = np.concatenate([np.interp(edges[0], x, y), y[inside], np.interp(edges[1], x, y)])
            x = np.concatenate([edges[0], x[inside], edges[1]])
        if series.kind == "line":
            kept = extremes(y, buckets)
        elif len(x) > _MAX_POINTS:  # a sample shows where most points lie, and must not lose the outliers
            kept = np.union1d(thinned(np.arange(len(x)), _MAX_POINTS), [*extremes(x, 20), *extremes(y, 20)])
        else:
            kept = np.arange(len(x))
        return x[kept], y[kept]

    def _draw(self, points: list[Points], width: int, height: int) -> str:
        (x_range, y_range), muted = self.ranges(points), self.style.muted
        x_ticks = self.x_axis(*x_range, max(width // 12, 2))
        scale = axes.RowScale.fitted(self.y_axis, *y_range, rows=height - 1 - bool(x_ticks))

        def place(y: Any, marker: str = "") -> Any:
            """plotext spreads its range over the dots of a marker, but over whole rows for the ticks."""
            dots = _DOTS_A_ROW.get(marker, 1)
            rows = scale.row(np.asarray(y)).clip(-scale.rows, 2 * scale.rows)  # it draws every cell, even out of view
            return (((rows + 0.5) * dots - 0.5) / (scale.rows * dots - 1)).tolist()

        plotext.clear_figure()
        plotext.limit_size(False, False)
        plotext.plot_size(width, height)
        plotext.theme("clear")
        plotext.ticks_color(_rgb(muted))
        plotext.xaxes(True, False)
        plotext.yaxes(True, False)
        if self.level is not None:
            plotext.plot(list(x_range), place([self.level] * 2), marker="─", color=_rgb(muted))
        if self.cursor is not None and x_range[0] <= self.cursor <= x_range[1]:
            plotext.plot([self.cursor] * 2, [0, 1], marker="│", color=_rgb(muted))
        lines_first = sorted(range(len(points)), key=lambda i: (self.series[i].kind == "points", -i))
        for index in lines_first:  # the first series is drawn over the others
            (x, y), kind, colour = points[index], self.series[index].kind, _rgb(self.colour(index))
            if kind == "bars" and len(x):
                x, y = _columns(x, y, np.linspace(*x_range, 2 * width))
            if not len(x):
                continue
            marker = self._mark(index) or ("hd" if self.style.glyphs == "block" or kind == "bars" else "braille")
            draw = plotext.plot if kind == "line" else plotext.scatter
            floor = place(0.0, marker) if kind == "bars" else False
            draw(x.tolist(), place(y, marker), marker=marker, color=colour, fillx=floor)
            sides = off_scale((x, y), kind, scale.shown, x_range, width // _EDGE_MARK_COLUMNS)
            for edge, (places, mark) in enumerate(zip(sides, "▼▲", strict=True)):
                if len(places):
                    plotext.scatter(places.tolist(), [edge] * len(places), marker=mark, color=colour)
        plotext.xlim(*x_range)
        plotext.ylim(0, 1)
        plotext.xticks([at for at, _ in x_ticks], [printable(label) for _, label in x_ticks])
        plotext.yticks(place([at for at, _ in scale.ticks]), [printable(label) for _, label in scale.ticks])
        return str(plotext.build()).rstrip("\n")


def off_scale(points: Points, kind: str, shown: Range, x_range: Range, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Up to so many places along the axis where a series is below what is shown, and as many where it is above."""
    (x, y), grid = points, np.linspace(*x_range, most + 1)
    if kind == "line":  # it can be out of view for a long way between two points
        between = grid[(grid > x[0]) & (grid < x[-1])]
        x, y = np.append(between, x), np.append(np.interp(between, x, y), y)

    def spread_out(places: np.ndarray) -> np.ndarray:
        return places[np.unique(np.digitize(places, grid), return_index=True)[1]]

    return spread_out(x[y < shown[0]]), spread_out(x[y > shown[1]])


def _columns(x: np.ndarray, y: np.ndarray, places: np.ndarray) -> Points:
    """The height of an outline at each place. Where it is zero there is no bar, since the least one is half a row."""
    heights = np.append(np.interp(places, x, y, left=0, right=0), y)
    return np.append(places, x)[heights != 0], heights[heights != 0]


def _segments(picture: str) -> Iterator[Segment]:
    """Read plotext's colours. Rich's own reader of escape codes would add a third to the time of a plot."""
    for colour, text in _COLOURED.findall(f"\x1b[0m{picture}\n"):
        yield Segment(text, Style.parse(f"rgb({colour.replace(';', ',')})") if colour else None)


def _rgb(colour: str) -> tuple[int, ...]:
    return tuple(Color.parse(colour).get_truecolor())


def padded(span: Range) -> Range:
    """With a little room at each end."""
    margin = (span[1] - span[0]) * 0.04
    return span[0] - margin, span[1] + margin


def _span(arrays: list[np.ndarray]) -> Range:
    values = np.concatenate(arrays)
    return float(values.min()), float(values.max())


def _widened(span: Range) -> Range:
    low, high = span
    margin = abs(low) * 0.001 or 0.01
    return (low, high) if high - low > abs(low) * 1e-13 + 1e-300 else (low - margin, high + margin)


def histogram(style: ChartStyle, title: str, values: np.ndarray, bins: int = 40) -> Plot:
    values = values[np.isfinite(values)]
    counts, edges = np.histogram(values, bins if len(values) else 1)
    return Plot(style, title, [Series("", np.repeat(edges, 2)[1:-1], np.repeat(counts, 2), "bars")])
