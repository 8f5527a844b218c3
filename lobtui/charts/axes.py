"""Where an axis has its ticks, and what they say."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any, Self
from zoneinfo import ZoneInfo

from lobtui.charts.style import compact

Ticks = Sequence[tuple[float, str]]
Axis = Callable[[float, float, int], Ticks]  # from the range, and the most ticks that fit
_CLOCK_STEPS = (0.001, 0.01, 0.1, 1, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21_600, 43_200)
_DAY = 86_400
_MONTH = 30.44 * _DAY
_FEW_ROWS = 8
_MONTH_STEPS = (1, 2, 3, 6, 12, 24, 60, 120, 240, 600)


def _multiples(low: float, high: float, step: float) -> list[float]:
    return [k * step for k in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def _round_step(low: float, high: float, most: int) -> float:
    power = 10.0 ** math.floor(math.log10((high - low) / most))
    steps = [power * factor for factor in (1, 2, 5, 10, 20)]
    fitting = next(i for i, step in enumerate(steps) if len(_multiples(low, high, step)) <= most)
    return steps[fitting - 1] if fitting and len(_multiples(low, high, steps[fitting])) < 2 else steps[fitting]


def numbers(low: float, high: float, most: int, suffix: str = "", factor: float = 1) -> Ticks:
    step = _round_step(low * factor, high * factor, most)
    decimals = max(0, -math.floor(math.log10(step)))
    values = [value + 0.0 for value in _multiples(low * factor, high * factor, step)]
    labels = [f"{value:.3g}" if decimals > 8 else f"{value:,.{decimals}f}" for value in values]
    if step >= 5000 and max(map(abs, values), default=0) < 100 * step:  # three digits then tell them apart
        labels = list(map(compact, values))
    return [(value / factor, label + suffix) for value, label in zip(values, labels, strict=True)]


def whole_numbers(low: float, high: float, most: int) -> Ticks:
    return [(place, f"{place:,.0f}") for place in _multiples(low, high, max(_round_step(low, high, most), 1))]


def years(low: float, high: float, most: int) -> Ticks:
    return [(place, label.replace(",", "")) for place, label in whole_numbers(low, high, most)]


def percents(low: float, high: float, most: int) -> Ticks:
    return numbers(low, high, most, "%", 100)


def bps(low: float, high: float, most: int) -> Ticks:
    return numbers(low, high, most, " bp")


def named(labels: list[str]) -> Axis:
    """Make an axis that names the points at 0, 1, 2, ..."""
    return lambda low, high, most: list(enumerate(labels))[:: -(-len(labels) // (most + 2))]


def clock(timezone: str) -> Axis:
    """Make an axis of local times, for seconds since the epoch."""
    zone = ZoneInfo(timezone)

    def ticks(low: float, high: float, most: int) -> Ticks:
        needed = (high - low) / most
        if high - low > 3 * _MONTH and needed > _MONTH / 2:
            return _months(low, high, needed, zone)
        offset = (datetime.fromtimestamp(low, zone).utcoffset() or timedelta()).total_seconds()
        wide = needed * 1.3 if high - low > _DAY else needed  # a date with a time takes more room
        step = next((step for step in _CLOCK_STEPS if step >= wide), math.ceil(needed / _DAY) * _DAY)
        if step >= _DAY:  # read at noon, so that a change of the clocks does not name the day before
            midnights = [value - offset for value in _multiples(low + offset, high + offset, step)]
            return [(at, datetime.fromtimestamp(at + _DAY / 2, zone).strftime("%b %d")) for at in midnights]
        form = "%b %d %H:%M" if high - low > _DAY else "%M:%S.%f" if step < 1 else "%H:%M:%S" if step < 60 else "%H:%M"
        places = [value - offset for value in _multiples(low + offset, high + offset, step)] or [low]
        return [
            (place, datetime.fromtimestamp(place, zone).strftime(form)[: 9 if step < 1 else None]) for place in places
        ]

    return ticks


def _months(low: float, high: float, needed: float, zone: ZoneInfo) -> Ticks:
    step = next((step for step in _MONTH_STEPS if step * _MONTH >= needed), _MONTH_STEPS[-1])
    first, last = (12 * at.year + at.month - 1 for at in (datetime.fromtimestamp(end, zone) for end in (low, high)))
    starts = [
        datetime(month // 12, month % 12 + 1, 1, tzinfo=zone) for month in range(first, last + 1) if not month % step
    ]
    form = "%Y" if step >= 12 else "%b %Y"
    return [(start.timestamp(), start.strftime(form)) for start in starts if start.timestamp() >= low]


def _between_round_steps(ticks: Ticks) -> list[Ticks]:
    """Every third of some fine ticks, and every fifth, counted from zero."""
    if len(ticks) < 2:
        return []
    first = round(ticks[0][0] / (ticks[1][0] - ticks[0][0]))
    return [ticks[-first % every :: every] for every in (3, 5)]


@dataclass(frozen=True)
class RowScale:
    """A vertical axis on a terminal, where a tick can only stand in the middle of a row."""

    rows: int
    bottom: float  # the value in the middle of the lowest row
    per_row: float
    ticks: Ticks

    @classmethod
    def fitted(cls, axis: Axis, low: float, high: float, rows: int) -> Self:
        """The tightest scale that holds the range, and has its ticks a whole number of rows apart."""
        offered = [axis(low, high, most) for most in sorted({2, 3, 4, 6, max(rows // 2, 2)})]
        if rows <= _FEW_ROWS:  # round steps alone could leave half of them empty
            offered += _between_round_steps(axis(low, high, 3 * rows))
        scales = [scale for ticks in offered if (scale := cls._through(ticks, low, high, rows))]
        if not scales:
            return cls(rows, low, (high - low) / (rows - 1), offered[0])
        enough = max(rows // 4, 3)  # ticks; to be nearer that many is worth some of the height
        return min(scales, key=lambda own: own.per_row * (1 + 0.6 * max(1 - len(own.ticks) / enough, 0)))

    @classmethod
    def _through(cls, ticks: Ticks, low: float, high: float, rows: int) -> Self | None:
        if len(ticks) < 2:
            return None
        first, step = ticks[0][0], ticks[1][0] - ticks[0][0]
        for apart in range(rows - 1, int(rows > _FEW_ROWS), -1):
            per_row = step / apart
            lowest, highest = (math.floor((end - first) / per_row + 0.5) for end in (low, high))
            if (spare := rows - 1 - (highest - lowest)) >= 0:
                return cls(rows, first + (lowest - spare // 2) * per_row, per_row, ticks)
        return None

    def row(self, values: Any) -> Any:
        return (values - self.bottom) / self.per_row

    @property
    def shown(self) -> tuple[float, float]:
        return self.bottom - self.per_row / 2, self.bottom + (self.rows - 0.5) * self.per_row


def instant(ts_ns: int, timezone: str, form: str = "%Y-%m-%d %H:%M:%S") -> str:
    return f"{datetime.fromtimestamp(ts_ns // 10**9, ZoneInfo(timezone)).strftime(form)}.{ts_ns % 10**9 // 10**6:03}"
