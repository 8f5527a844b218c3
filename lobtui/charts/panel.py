"""A long-short study's diagnostics. Returns are means for each bar, in basis points."""

from typing import Any

import numpy as np
from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from lobtui.charts import axes
from lobtui.charts.layout import Flow
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, Formats, number, p_value, plain
from lobtui.results.panel import Coefficient, MeanIc, PanelDiagnostics, PickPaths
from lobtui.results.run import RunResult


def _bps(style: ChartStyle, value: float | None) -> Text:
    return style.signed(value, number(value and value * 1e4, "+.1f"))


def _with_t(style: ChartStyle, text: Text, t: float | None) -> Text:
    return Text.assemble(text, (f" ({number(t, '+.1f')})", "bold" if abs(t or 0) >= 2 else style.muted))


def _noted(style: ChartStyle, table: Table, note: str) -> Group:
    return Group(table, plain(note, style.muted))


def timing(style: ChartStyle, diagnostics: PanelDiagnostics, shown: list[str]) -> RenderableType:
    later = "at the close" if diagnostics.decide_at else "next open"
    headings = {
        "mid": f"at {diagnostics.decide_at[:5]}" if diagnostics.decide_at else "signal's close",
        "latency": later,
        "net": "net",
    }
    rungs = [rung for rung in headings if rung in diagnostics.timing["reversal"].rungs]
    rows = [
        [
            name,
            *(_with_t(style, _bps(style, own.rungs[rung].mean), own.rungs[rung].t) for rung in rungs),
            style.signed(own.annual, number(own.annual, "+.0%")),
            number(own.sortino, "+.2f"),
            f"{own.cut_short:,}",
        ]
        for name, own in diagnostics.timing.items()
        if name in shown
    ]
    table = style.table(
        ["", *(headings[rung] for rung in rungs), "a year", "Sortino", "cut"],
        rows,
        "When is it traded? Mean bp (Newey-West t)",
    )
    return _noted(
        style, table, "Nobody can trade at the price that gave the signal. cut: picks closed at their last price."
    )


def years(style: ChartStyle, diagnostics: PanelDiagnostics, name: str) -> list[RenderableType]:
    found = diagnostics.years
    rows = [
        [
            year,
            _bps(style, found[name].mid.get(year)),
            *(_bps(style, own.net.get(year)) for own in found.values()),
        ]
        for year in found[name].net
    ]
    table = style.table(["year", f"{name} at mid", *found], rows, "Does the edge decay? Mean net bp")
    series = [
        Series(other, list(map(int, own.net)), np.multiply(list(own.net.values()), 1e4)) for other, own in found.items()
    ]
    return [table, Plot(style, "Mean net bp by year", series, axes.years, level=0)] if len(rows) > 2 else [table]


def models(style: ChartStyle, diagnostics: PanelDiagnostics) -> list[RenderableType]:
    rows = [
        [
            f"{pair.first}, {pair.second}",
            number(pair.dm_t, "+.2f"),
            p_value(pair.dm_p),
            number(pair.return_t, "+.2f"),
            f"{pair.shared:.0%}",
            number(pair.correlation, "+.2f"),
        ]
        for pair in diagnostics.pairs
    ]
    table = style.table(["pair", "DM t", "p", "return t", "same picks", "corr."], rows, "Do the models differ?")
    note = "Diebold-Mariano on errors, and t of the difference in net returns: above 0, the first is better. "
    if by_chance := diagnostics.pairs[0].by_chance:
        note += f"By chance, {by_chance:.0%} of picks would be the same."
    tests = [(name, number(own.z, "+.2f"), p_value(own.p)) for name, own in diagnostics.accuracy.items()]
    return [
        _noted(style, table, note),
        style.table(["model", "z", "p"], tests, "Better than chance? Pesaran-Timmermann"),
    ]


def factors(style: ChartStyle, diagnostics: PanelDiagnostics) -> RenderableType:
    fits = {name: fit for name, fit in diagnostics.factors.items() if fit}
    terms = dict.fromkeys(term for fit in fits.values() for term in fit.terms)

    def cell(term: str, found: Coefficient | None) -> Text:
        if found is None:
            return Text("")
        return _with_t(style, _bps(style, found.value) if term == "alpha" else Text(f"{found.value:+.2f}"), found.t)

    rows: list[list[object]] = [
        ["alpha bp" if term == "alpha" else term, *(cell(term, fit.terms.get(term)) for fit in fits.values())]
        for term in terms
    ]
    rows.append(["R²", *(number(fit.r2, ".2f") for fit in fits.values())])
    table = style.table(["", *fits], rows, "Do factors or plain reversal explain it? At the mid (t)")
    lacking = (
        "The market here is the universe's mean. Import Kenneth French's daily factors for size, value and momentum."
    )
    return table if diagnostics.factor_source == "french" else _noted(style, table, lacking)


def profile(style: ChartStyle, diagnostics: PanelDiagnostics, name: str) -> Plot:
    picks = diagnostics.profiles[name]
    universe = diagnostics.profiles["all"]
    assert isinstance(picks, PickPaths) and isinstance(universe, list)
    paths = [("long", picks.long, style.good), ("short", picks.short, style.bad), ("all", universe, style.muted)]
    series = [Series(side, np.arange(1 - len(path), 1), path, colour=colour) for side, path, colour in paths]
    return Plot(style, f"What did {name} pick? Return in the bars before", series, y_axis=axes.percents)


def by_k(style: ChartStyle, diagnostics: PanelDiagnostics, name: str) -> Table:
    rows = [
        [
            plain(row.k, "bold" if row.k == diagnostics.k else ""),
            _bps(style, row.mid),
            _with_t(style, _bps(style, row.mean), row.t),
            f"{row.deviation * 1e4:.0f}",
        ]
        for row in diagnostics.by_k[name]
    ]
    return style.table(["k", "mid", "net (t)", "standard deviation"], rows, f"What if k changes? {name}, bp")


def questions(style: ChartStyle, result: RunResult, name: str) -> list[RenderableType]:
    """Draw a long-short study's diagnostics for one strategy. Other studies have none."""
    diagnostics = result.questions
    if diagnostics is None:
        return []
    name = name if name in diagnostics.timing else result.graded
    return [
        timing(style, diagnostics, result.strategies),
        Flow(years(style, diagnostics, name), 64),
        Flow(models(style, diagnostics), 64),
        factors(style, diagnostics),
        Flow([profile(style, diagnostics, name), *([by_k(style, diagnostics, name)] if diagnostics.k else [])], 50),
    ]


def rank_ic(style: ChartStyle, result: RunResult, most: int | None) -> RenderableType | None:
    if not result.rank_ic:
        return None

    def cell(found: MeanIc | None) -> Text:
        return _with_t(style, Text(f"{found.ic:+.4f}"), found.t) if found else Text("-")

    rows = [[entry.feature, cell(entry.train), cell(getattr(entry, result.split))] for entry in result.rank_ic[:most]]
    title = "Rank IC (t)"
    if len(rows) < len(result.rank_ic):
        title += f", the best {len(rows)} of {len(result.rank_ic)} on training rows"
    return style.table(["feature", "train", result.split], rows, title)


def rank_ic_rows(result: RunResult) -> tuple[list[dict[str, Any]], Formats]:
    """The same as a list that a screen can sort, and how its numbers are written."""
    splits = ("train", result.split)
    rows: list[dict[str, Any]] = []
    for entry in result.rank_ic or ():
        rows.append({"feature": entry.feature})
        for split in splits:
            found = getattr(entry, split)
            rows[-1] |= {f"{split} IC": found and found.ic, f"{split} t": found and found.t}

    def written_t(t: float) -> Text:
        return Text(f"{t:+.1f}", "bold" if abs(t) >= 2 else "")

    formats = {f"{split} IC": lambda ic: Text(f"{ic:+.4f}") for split in splits}
    return rows, formats | {f"{split} t": written_t for split in splits}
