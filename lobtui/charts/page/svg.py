"""Charts as SVG to put in a page. This is the only module that touches matplotlib."""

import io
import re
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import matplotlib.style
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from rich.cells import cell_len

from lobtui.charts.plot import Plot, Points, off_scale, padded
from lobtui.charts.style import ChartStyle
from lobtui.charts.waterfall import Waterfall
from lobtui.text import printable

_SETTINGS = threading.Lock()  # matplotlib's are global
_FONT, _LETTER, _MARGIN = 11, 6.6, 10  # sizes are in the page's pixels
_FEW = 15  # points
_RULE = "#e3e6ea"


def plot(chart: Plot, points: list[Points], width: int, height: int) -> str:
    x_range, y_range = chart.ranges(points)
    shown = padded(y_range)
    y_ticks = chart.y_axis(*shown, max(height // 32, 3))
    left = _MARGIN + _LETTER * max((cell_len(label) for _, label in y_ticks), default=0)
    x_ticks = chart.x_axis(*x_range, width // 80)
    right = _LETTER * max((cell_len(label) for _, label in x_ticks), default=0) / 2
    with _axes(chart.style, width, height, max(left, right), max(right, _MARGIN)) as axes:
        for index, (series, (x, y)) in enumerate(zip(chart.series, points, strict=True)):
            if not len(x):
                continue
            colour, order = chart.colour(index), 3 - index / len(points)  # the first series is drawn over the others
            if series.kind == "bars":
                axes.fill_between(x, y, color=colour, linewidth=0, zorder=order)
            elif series.kind == "points" or len(x) == 1:
                axes.plot(x, y, "o", color=colour, markersize=6 if len(x) <= _FEW else 2.5, zorder=order, clip_on=False)
            else:
                dots = "." if len(x) <= _FEW else ""  # where it was measured
                axes.plot(x, y, color=colour, marker=dots, linewidth=1.2 if index else 1.8, zorder=order)
            sides = off_scale((x, y), series.kind, shown, x_range, width // 30)
            for places, edge, mark in zip(sides, shown, "v^", strict=True):
                if len(places):
                    axes.plot(places, np.full(len(places), edge), mark, color=colour, markersize=5, clip_on=False)
        if chart.level is not None:
            axes.axhline(chart.level, color=chart.style.muted, linewidth=1)
        if chart.cursor is not None:
            axes.axvline(chart.cursor, color=chart.style.muted, linewidth=1, zorder=4)
        axes.set_xticks([at for at, _ in x_ticks], [printable(label) for _, label in x_ticks])
        axes.set_yticks([at for at, _ in y_ticks], [printable(label) for _, label in y_ticks])
        axes.set(xlim=x_range, ylim=shown)
        axes.grid(axis="y", color=_RULE)
        return _written(axes)


def waterfall(chart: Waterfall, width: int, height: int) -> str:
    steps, places = chart.steps, range(len(chart.steps))
    levels = [0, *(step.end for step in steps)]
    room = (max(levels) - min(levels)) or 1
    with _axes(chart.style, width, height, _MARGIN, _MARGIN, bottom=36) as axes:
        changes, starts = [step.end - step.start for step in steps], [step.start for step in steps]
        axes.bar(places, changes, 0.66, starts, color=list(map(chart.colour, steps)), zorder=2)
        axes.hlines(levels[1:-1], places[:-1], places[1:], color=chart.style.muted, linewidth=0.7, zorder=1)
        axes.axhline(0, color=chart.style.muted, linewidth=1)
        for place, step in enumerate(steps):
            top = max(step.start, step.end) + room * 0.03
            axes.text(place, top, chart.label(step), ha="center", weight="bold" if step.is_total else "normal")
        axes.set_xticks(places, ["\n".join(step.name.rsplit(" ", 1)) for step in steps])
        axes.set(yticks=[], ylim=(min(levels) - room * 0.04, max(levels) + room * 0.14))
        return _written(axes)


@contextmanager
def _axes(style: ChartStyle, width: int, height: int, left: float, right: float, bottom: float = 24) -> Iterator[Axes]:
    """Empty axes, under settings of their own: the user's matplotlibrc has no say, and `$` starts no formula."""
    settings = {
        "svg.fonttype": "none",  # text stays text, so the browser finds a font for any script
        "svg.hashsalt": "lobtui",
        "text.parse_math": False,
        "font.size": _FONT,
        "axes.edgecolor": style.muted,
        "axes.axisbelow": True,
        "xtick.color": style.muted,
        "ytick.color": style.muted,
        "ytick.left": False,
    } | {f"axes.spines.{side}": False for side in ("left", "top", "right")}
    with _SETTINGS, matplotlib.style.context(["default", settings]), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        figure = Figure((width / 72, height / 72))
        yield figure.add_axes((left / width, bottom / height, 1 - (left + right) / width, 1 - (bottom + 6) / height))


def _written(axes: Axes) -> str:
    """The `svg` element alone, without what only a file of its own needs, and with shorter coordinates."""
    file = io.StringIO()
    axes.figure.figure.savefig(file, format="svg", transparent=True)
    text = file.getvalue()
    box = re.search(r'viewBox="[^"]*"', text)
    assert box
    body = text[text.index("</defs>") + len("</defs>") :]
    body = re.sub(r'<g id="[^"]*"', "<g", body).replace("<use xlink:href", "<use href")
    body = re.sub(r'(?<=<path d=")[^"]*', lambda path: re.sub(r"(\.\d)\d+|\s+(?=[ML])", r"\1", path[0]), body)
    body = re.sub(r"font-family: 'DejaVu[^;\"]*;? ?", "", body)
    return f'<svg role="img" {box[0]}>' + re.sub(r">\s+<", "><", body)
