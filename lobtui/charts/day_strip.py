"""A whole day of a book in a few lines: its mid, the hours, and a cursor."""

from dataclasses import dataclass

import numpy as np
from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from lobtui.charts import axes
from lobtui.charts.book import BookDay
from lobtui.charts.style import ChartStyle


def column_times(day: BookDay, width: int) -> np.ndarray:
    """The times at which the strip's columns start, and the last one ends."""
    return day.ts[0] + np.linspace(0, day.ts[-1] - day.ts[0], width + 1).astype(np.int64)


@dataclass(frozen=True)
class DayStrip:
    """It fills its height. The columns from `start_ns` to the cursor, which the charts below show, stand out."""

    style: ChartStyle
    day: BookDay
    start_ns: int
    cursor_ns: int

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        width, height, style = options.max_width, max((options.height or 2) - 1, 1), self.style
        edges = column_times(self.day, width)
        first, cursor = (np.searchsorted(edges, [self.start_ns, self.cursor_ns], "right") - 1).clip(0, width - 1)
        steps = " ___--~~^" if style.glyphs == "ascii" else " ▁▂▃▄▅▆▇█"
        eighths = self._eighths(edges, height)
        for line in reversed(range(height)):
            text = Text("".join(steps[k] for k in (eighths - 8 * line).clip(0, 8)), style.muted, no_wrap=True)
            text.stylize(style.series[0], first, cursor)
            text.stylize(style.series[1], cursor, cursor + 1)
            yield text
        yield self._hours(width, cursor)

    def _eighths(self, edges: np.ndarray, height: int) -> np.ndarray:
        """The height of each column's last mid. It is 0 where there are no quotes, as over a lunch break."""
        rows = np.searchsorted(self.day.ts, edges, "right") - 1
        mids = self.day.rows["mid"].gather(rows[1:]).to_numpy()
        quoted = np.isfinite(mids) & (np.diff(np.append(-1, rows[1:])) > 0)
        if not quoted.any():
            return np.zeros(len(mids), int)
        low, high = mids[quoted].min(), mids[quoted].max()
        shares = (np.where(quoted, mids, low) - low) / (high - low or 1)
        return np.where(quoted, 1 + np.rint(shares * (8 * height - 1)), 0).astype(int)

    def _hours(self, width: int, cursor: int) -> Text:
        rule, mark = "-^" if self.style.glyphs == "ascii" else "─▲"
        cells, (low, high) = [rule] * width, self.day.ts[[0, -1]] / 1e9
        for at, label in axes.clock(self.day.timezone)(low, high, max(width // 9, 2)) if high > low else ():
            left = int((at - low) / (high - low) * width)
            if left + len(label) <= width and not left <= cursor < left + len(label):
                cells[left : left + len(label)] = label
        cells[cursor] = mark
        text = Text("".join(cells), self.style.muted, no_wrap=True)
        text.stylize(f"bold {self.style.series[1]}", cursor, cursor + 1)
        return text
