"""From what a signal earns to what is left of it, one cost at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import NamedTuple

from rich.console import Console, ConsoleOptions, RenderResult
from rich.measure import Measurement
from rich.text import Text

from lobtui.charts.style import ChartStyle, plain, significant
from lobtui.results.backtest import Performance
from lobtui.results.run import RunResult
from lobtui.text import percent

_WIDEST_BAR = 48


class Step(NamedTuple):
    name: str
    start: float
    end: float
    is_total: bool = False  # it stands on zero, where a change floats


@dataclass(frozen=True)
class Waterfall:
    style: ChartStyle
    title: str
    steps: Sequence[Step]
    write: Callable[[float], str]
    note: str = ""
    of_costs: bool = False  # so that a rise is bad

    def label(self, step: Step) -> str:
        return self.write(step.end - step.start)

    def colour(self, step: Step) -> str:
        if step.is_total:
            return self.style.series[0]
        return self.style.bad if (step.end > step.start) == self.of_costs else self.style.good

    def __rich_measure__(self, console: Console, options: ConsoleOptions) -> Measurement:
        return Measurement(24, options.max_width)

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        names, labels = max(len(step.name) for step in self.steps), max(len(self.label(step)) for step in self.steps)
        width = min(options.max_width - names - labels - 5, _WIDEST_BAR)
        levels = [0, *(step.end for step in self.steps)]
        block, axis = "#|" if self.style.glyphs == "ascii" else "■│"

        def cell(level: float) -> int:
            return round((level - min(levels)) / (max(levels) - min(levels) or 1) * width)

        yield plain(self.title, "bold")
        for step in self.steps:
            first, last = sorted((cell(step.start), cell(step.end)))
            bar = Text(" " * first + block * (last - first) + " " * (width - last), self.colour(step))
            written = f"{step.name:<{names}}  {self.label(step):>{labels}}  "
            zero = cell(0)
            yield Text.assemble(
                (written, "bold" if step.is_total else ""), bar[:zero], (axis, self.style.muted), bar[zero:]
            )
        if self.note:
            yield plain(self.note, self.style.muted)


def costs(style: ChartStyle, result: RunResult, strategy: str) -> Waterfall:
    """A schedule's shortfall by part, a profit by part where orders rest, and otherwise the ladder."""
    if result.execution:
        own = result.execution[strategy]
        parts = {"spread": own.spread_bps, "timing": own.timing_bps, "fees": own.fees_bps}
        title = f"Shortfall of {strategy} by part, bp"
        return Waterfall(style, title, _summed(parts, "shortfall"), "{:+.3f}".format, of_costs=True)
    ladder = result.backtests[strategy]
    final = ladder[result.final_rung]
    if final.orders and final.pnl_parts:
        parts = {name.replace("_", " "): value for name, value in final.pnl_parts}
        write = partial(amount, largest=max(map(abs, parts.values())))
        return Waterfall(style, f"Profit of {strategy} by part, in currency", _summed(parts, "profit"), write)
    steps = _down_the_ladder(ladder, "impact, fees" if result.details.interval else "depth, fees")
    trips = ladder["mid"].round_trips, final.round_trips
    note = (
        f"The trades differ: {trips[0]:,} round trips at the mid, {trips[1]:,} in the end."
        if len(set(trips)) > 1
        else ""
    )
    return Waterfall(style, f"What costs take from {strategy}", steps, percent, note)


def amount(value: float, largest: float) -> str:
    """In currency, among others up to the largest. A coin's hundredths may be too coarse for all of them."""
    return f"{value:+,.2f}" if value and largest >= 1 else significant(value, 3, "+")


def _summed(parts: dict[str, float], total: str) -> list[Step]:
    steps, level = [], 0.0
    for name, value in parts.items():
        steps.append(Step(name, level, level + value))
        level += value
    return [*steps, Step(total, 0, level, True)]


def _down_the_ladder(ladder: dict[str, Performance], last_cost: str) -> list[Step]:
    returns = {rung: own.total_return for rung, own in ladder.items()}
    first, *_, last = returns
    costs = {"mid": "look-ahead", "net": last_cost}
    totals = {"stale_mid": "as published", "mid": "at the mid", "spread": "before fees"}
    return [
        Step(totals[first], 0, returns[first], True),
        *(Step(costs.get(rung, rung), returns[above], returns[rung]) for above, rung in pairwise(returns)),
        Step(totals.get(last, last), 0, returns[last], True),
    ]
