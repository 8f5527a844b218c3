"""What parent orders cost with and without the model."""

from pathlib import Path

import numpy as np
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from lobtui.charts import axes
from lobtui.charts.glossary import explained
from lobtui.charts.layout import Flow
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, number, p_value, plain
from lobtui.results.backtest import NO_SIGNAL, Tuning
from lobtui.results.execution import NEVER, PLAIN_SCHEDULES, Shortfall
from lobtui.results.models import Estimate
from lobtui.results.run import RunResult


def tables(style: ChartStyle, result: RunResult, chosen: str) -> list[RenderableType]:
    return [
        Group(shortfalls(style, result, chosen), explained(style, result, [NO_SIGNAL])),
        Flow([parts(style, result, chosen), rules(style, result), checks(style, result)], 60),
    ]


def _estimated(style: ChartStyle, found: Estimate | None) -> list[Text | str]:
    if found is None:
        return ["-", "too few blocks", "-"]
    return [
        style.signed(found.value, f"{found.value:+.3f}"),
        f"{found.low:+.3f} to {found.high:+.3f}",
        p_value(found.p),
    ]


def _rows(result: RunResult, chosen: str) -> list[tuple[Text, Shortfall]]:
    return [(plain(name, "bold" if name == chosen else ""), result.execution[name]) for name in result.strategies]


def shortfalls(style: ChartStyle, result: RunResult, chosen: str) -> Table:
    rows = [
        [name, number(own.shortfall_bps), *([""] * 3 if name.plain == NO_SIGNAL else _estimated(style, own.saving_bps))]
        for name, own in _rows(result, chosen)
    ]
    title = f"Cost of {result.execution[chosen].parents:,} parent orders against the arrival mid, bp"
    return style.table(["strategy", "shortfall", "saving", "95% interval", "p"], rows, title)


def parts(style: ChartStyle, result: RunResult, chosen: str) -> Table:
    rows = [
        [
            name,
            *(number(bps, "+.3f") for bps in (own.spread_bps, own.timing_bps, own.fees_bps)),
            f"{own.rested:.0%}",
            f"{own.beyond_depth:.1%}",
        ]
        for name, own in _rows(result, chosen)
    ]
    headings = ["strategy", "spread", "timing", "fees", "rested", "past depth"]
    return style.table(headings, rows, "Shortfall by part, bp, and how the size was filled")


def rules(style: ChartStyle, result: RunResult) -> Table:
    rows = [[name, _rule(own.tuned[-1])] for name in result.strategies if (own := result.execution[name]).tuned]
    return style.table(["strategy", "a child"], rows, "Rules, in standard deviations of the score", left=2)


def _rule(tuning: Tuning) -> str:
    if name := next((name for name, own in PLAIN_SCHEDULES.items() if own == tuning), None):
        return f"as {name}"
    steps = [f"crosses from {tuning.cross_above:g}"] if tuning.cross_above < NEVER else []
    steps += [f"waits below {min(tuning.wait_below, tuning.cross_above):g}"] if tuning.wait_below > -NEVER else []
    return ", ".join(steps + (["else rests"] if tuning.wait_below < tuning.cross_above else []))


def checks(style: ChartStyle, result: RunResult) -> Table:
    """The graded model's saving under each queue model, and over each schedule that needs no model."""
    own = result.execution[result.graded]
    found = {f"if {queue}": each for queue, each in own.saving_by_queue.items()}
    found |= {f"over {name}": each for name, each in own.saving_over.items()}
    rows = [[name, *_estimated(style, each)] for name, each in found.items()]
    return style.table(["", "saving", "95% interval", "p"], rows, f"Saving of {result.graded}, bp")


def saving_so_far(style: ChartStyle, path: Path, name: str, timezone: str) -> Plot:
    """Plot the savings summed up to each time, over the number of all parents. It ends at the mean saving."""
    import polars as pl

    parents = pl.scan_parquet(path, glob=False).select("strategy", "deadline_ts", "shortfall_bps").collect()
    own, reference = (parents.filter(strategy=each) for each in (name, NO_SIGNAL))
    saved = own.with_columns(saved=reference["shortfall_bps"] - own["shortfall_bps"])
    saved = saved.group_by("deadline_ts").agg(pl.col("saved").sum()).sort("deadline_ts")
    seconds = saved["deadline_ts"].cast(pl.Int64).to_numpy() / 1e9
    series = Series(name, seconds, np.cumsum(saved["saved"].to_numpy()) / len(own))
    return Plot(style, "How the saving builds up, bp", [series], axes.clock(timezone), level=0, height=10)
