"""Runs side by side, from two to a few dozen."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.table import Table
from rich.text import Text

from lobtui.charts import axes, backtest, runs, training, understanding
from lobtui.charts.layout import Flow, spaced
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, number, plain
from lobtui.events.fold import RunState
from lobtui.results.models import Estimate
from lobtui.results.run import RunResult
from lobtui.results.understanding import Pairing
from lobtui.sessions import lookup, settings, views
from lobtui.sessions.folders import Run
from lobtui.sessions.pairing import Contender, against_first, is_testable
from lobtui.text import counted

FEW = 4  # up to so many runs, each has a column of settings and a test of its own
CURVES = 5  # more cannot be told apart
_INTERVAL_WIDTH = 21


@dataclass(frozen=True)
class _Entry:
    run: Run
    name: str  # the end of its id
    state: RunState
    listing: views.Listing
    result: RunResult | None  # if it finished

    @property
    def r2(self) -> float | None:
        return self.result.models[self.result.graded].scores(self.result.split).r2 if self.result else None

    def sort_key(self) -> list[float]:
        """Order by daily Sharpe, net, R² and AUC. Validation rows flatter a dev run, so those come last."""
        row = self.listing
        figures = (row.daily_sharpe, row.net, row.saving_bps, self.r2, row.direction_auc)
        return [row.dev, *(float("inf") if figure is None else -figure for figure in figures)]


def _read(run: Run, name: str) -> _Entry:
    state = run.state()
    listing = replace(views.listing(run, state), settings=settings.of_run(run))
    return _Entry(run, name, state, listing, run.finished_result() if is_testable(run) else None)


def comparison(style: ChartStyle, contenders: Sequence[Contender]) -> Group:
    """Rank runs, show how their studies differ, test each against the first, and draw the curves of the best."""
    names = lookup.short_ids(run.id for run, _ in contenders)
    given = [_read(run, names[run.id]) for run in dict.fromkeys(run for run, _ in contenders)]
    entries = sorted(given, key=_Entry.sort_key)
    scored = {(e.listing.data, e.listing.dev, e.result.rows[e.result.split]) for e in entries if e.result}
    caution = Text("These runs scored different rows, so they are not like for like.", style.warn)
    pairings, plots = against_first(contenders), [*_returns(style, entries), *_losses(style, entries)]
    tests = [understanding.pairing(style, found) for found in pairings]
    return spaced(
        [
            caution if len(scored) > 1 else None,
            _Ranking(style, entries),
            *(tests if len(tests) < FEW else [_paired(style, pairings, names)]),
            Flow(plots, 60) if plots else None,
        ]
    )


@dataclass(frozen=True)
class _Ranking:
    """A row for each run, and the settings that differ. What all have in common is said once, above them."""

    style: ChartStyle
    entries: list[_Entry]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        style, width, listings = self.style, options.max_width, [entry.listing for entry in self.entries]
        whole = [runs.cells(style, listing) for listing in listings]
        shared = [name for name in ("study", "data", "model") if len({row[name].plain for row in whole}) == 1]
        in_common = "".join(f", {whole[0][name].plain}" for name in runs.filled(whole, shared))
        yield plain(f"{counted(len(listings), 'run')}, best first{in_common}", "bold")

        rows = [
            runs.cells(style, entry.listing, short=width < 120)
            | {"run": plain(entry.name), "R²": plain(number(entry.r2, "+.2%"))}
            for entry in self.entries
        ]
        words = [name for name in ("run", "study", "data", "model", "status") if name not in shared]
        figures = runs.filled(rows, ["AUC", "net", "daily Sharpe", "R²"])
        differing = {key: [runs.setting_of(listing, key) for listing in listings] for key in views.differing(listings)}
        keys = runs.short_keys(differing, taken=rows[0])
        for place, row in enumerate(rows):
            row |= {name: plain(differing[key][place], style.series[0]) for key, name in keys.items()}
        headings = [*words, *keys.values(), *figures]
        beside = len(rows) > FEW and runs.table_width(runs.widths(rows, headings)) <= width
        if not beside:
            headings = list(runs.squeeze(rows, [*words, *figures], width))
        left = sum(name in words for name in headings)
        yield style.table(headings, ([row[name] for name in headings] for row in rows), left=left)
        if not differing:
            yield Text("\nThe studies are the same.")
        elif not beside:
            yield Text()
            yield _differences(style, [entry.name for entry in self.entries], differing, width)


def _differences(style: ChartStyle, names: list[str], differing: dict[str, list[str]], width: int) -> Table:
    """Table each key's value in each run: with a column for each of a few runs, and otherwise a row for each."""
    title, short = "Where the studies differ", runs.short_keys(differing)
    if len(names) <= FEW:
        return style.table(["key", *names], ([key, *own] for key, own in differing.items()), title, len(names) + 1)
    headings, grid = ["run", *short.values()], list(zip(names, *differing.values(), strict=True))
    if sum(max(map(len, column)) + 2 for column in zip(headings, *grid, strict=True)) <= width:
        return style.table(headings, grid, title)
    # The keys are too many for columns, so each one's commonest value is said once.
    usual = {
        key: Counter(value for value in own if value != "-").most_common(1)[0][0] for key, own in differing.items()
    }
    rows = []
    for place, name in enumerate(names):
        other = {key: own[place] for key, own in differing.items() if own[place] not in (usual[key], "-")}
        rows.append([name, " ".join(f"{short[key]}={value}" for key, value in other.items()) or "-"])
    most = plain(" ".join(f"{short[key]}={value}" for key, value in usual.items()), style.muted)
    return style.table(["run", "settings, where not as in most"], [["most", most], *rows], title, left=2)


def _paired(style: ChartStyle, pairings: list[Pairing], names: dict[str, str]) -> Group:
    """A row for each test, with its interval drawn on a scale that they share."""
    tested = [(found, found.tests[0].difference) for found in pairings if found.tests]
    tested.sort(key=lambda pair: -pair[1].value if pair[1] else float("inf"))
    estimates = [estimate for _, estimate in tested if estimate]
    reach = max((abs(end) for estimate in estimates for end in (estimate.low, estimate.high)), default=0) or 1
    rows = [
        [
            names[found.run] + "*" * (len(found.tests) > 1),
            f"{found.rows:,}",
            *understanding.difference_cells(style, estimate)[:2],
            _interval(style, estimate, reach),
        ]
        for found, estimate in tested
    ]
    first = f"{names[pairings[0].against_run]} {pairings[0].against_model}"
    notes = []
    if any(len(found.tests) > 1 for found in pairings):
        notes.append(f"* has other labels. Those of {first} are used, which favours it.")
    if len(estimates) > 1:
        notes.append(f"Between equals, 1 interval in 20 misses zero by luck. Here are {len(estimates)}.")
    if any(found.tests and found.split == "validation" for found in pairings):
        notes.append("Where either is a dev run, the rows are those of validation.")
    if apart := [names[found.run] for found in pairings if not found.tests]:
        notes.append(f"These share no scored row with it: {' '.join(apart)}.")
    title = plain(f"Direction AUC against {first}, paired on shared rows", "bold")
    table = style.table(["run", "rows", "difference", "95% interval", "worse     0    better"], rows)
    table.columns[-1].justify = "left"
    return Group(title, *([table] if rows else []), *(plain(note, style.muted) for note in notes))


def _interval(style: ChartStyle, estimate: Estimate | None, reach: float) -> Text:
    zero, line, point = "|-o" if style.glyphs == "ascii" else "│─●"
    marks, middle = [" "] * _INTERVAL_WIDTH, _INTERVAL_WIDTH // 2
    marks[middle] = zero
    if estimate:
        low, value, high = (
            middle + round(middle * max(min(at / reach, 1), -1)) for at in (estimate.low, estimate.value, estimate.high)
        )
        marks[low : high + 1] = [zero if place == middle else line for place in range(low, high + 1)]
        marks[value] = point
    if estimate and (estimate.low > 0 or estimate.high < 0):
        return style.signed(estimate.value, "".join(marks))
    return Text("".join(marks), style.muted)


def _returns(style: ChartStyle, entries: list[_Entry]) -> list[Plot]:
    """Draw the best runs' net returns: by the clock if their periods are alike, or else each over its own period."""
    traded = [(entry, entry.result) for entry in entries if entry.result and entry.result.backtests]
    if not traded:
        return []
    title = "Net return" if len(traded) <= CURVES else f"Net return of the best {CURVES} of {len(traded)}"
    traded = traded[:CURVES]
    curves = [backtest.read_curves(e.run.table("equity"))[result.graded, result.final_rung] for e, result in traded]
    times = np.concatenate([seconds for seconds, _ in curves])
    if 2 * min(np.ptp(seconds) for seconds, _ in curves) >= np.ptp(times):
        named = {f"{entry.name} {result.graded}": curve for (entry, result), curve in zip(traded, curves, strict=True)}
        return [backtest.equity(style, title, named, traded[0][1].details.timezone)]
    series = [
        Series(f"{entry.name} {_period(seconds, result)}", (seconds - seconds[0]) / (np.ptp(seconds) or 1), returns)
        for (entry, result), (seconds, returns) in zip(traded, curves, strict=True)
    ]
    return [Plot(style, f"{title}, by share of each run's own period", series, axes.percents, axes.percents, height=16)]


def _period(seconds: np.ndarray, result: RunResult) -> str:
    first, last = (datetime.fromtimestamp(at, ZoneInfo(result.details.timezone)) for at in seconds[[0, -1]])
    if first.date() == last.date():
        return f"{first:%Y-%m-%d %H:%M}-{last:%H:%M}"
    return f"{first:%Y-%m-%d} to {last:%Y-%m-%d}"


def _losses(style: ChartStyle, entries: list[_Entry]) -> list[Plot]:
    series = []
    for entry in entries:
        networks = [fit for fit in entry.state.fits.values() if not training.is_agent(fit)]
        for fit in networks[:2]:
            series.append(replace(training.curve(style, fit).series[0], name=f"{entry.name} {fit.about.model}"))
    title = "Validation loss" if len(series) <= CURVES else f"Validation loss of the first {CURVES} of {len(series)}"
    return [Plot(style, title, series[:CURVES])] if series else []
