"""A run's whole report: for the terminal, or as one HTML file."""

import html
import io
import re
from collections.abc import Iterator

from rich.console import Console, Group, RenderableType
from rich.terminal_theme import TerminalTheme
from rich.text import Text

from lobtui import files
from lobtui.charts import backtest, evaluation, execution, forecast, orders, panel, sweep, training, understanding
from lobtui.charts.layout import Flow, spaced
from lobtui.charts.plot import Plot
from lobtui.charts.style import ChartStyle, plain
from lobtui.results.run import RunResult
from lobtui.sessions.folders import Run

_LATER_FOLD = re.compile(r", fold (?!1\b)")
_PAGE = """<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8"><title>TITLE</title>
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<style>{stylesheet}
body {{ color: {foreground}; background: {background}; margin: 2em; }}
pre {{ font: 14px/1.15 'DejaVu Sans Mono', Menlo, Consolas, monospace; }}</style></head>
<body><pre>{code}</pre></body></html>
"""


def report(style: ChartStyle, run: Run, full: bool = True) -> Group:
    return spaced(list(_sections(style, run, full)))


def _sections(style: ChartStyle, run: Run, full: bool) -> Iterator[RenderableType | None]:
    state = run.state()
    device = f" on {state.device}" if state.device else ""
    yield plain(f"{state.about.title}: run {run.id}, {state.status}{device}", "bold")
    if note := run.note():
        yield plain(f"Note: {note}")
    if state.about.is_sweep:
        yield from sweep.sections(style, state, full)
        if state.won and (winner := run.session.run(state.won.run)).events.exists():
            yield from _sections(style, winner, full)
        return
    fits = [fit for name, fit in state.fits.items() if fit.steps and (full or not _LATER_FOLD.search(name))]
    losses = [plot for fit in fits for plot in training.curves(style, fit)]
    result = run.result() if run.has_results() else None
    yield evaluation.verdict(style, result) if result else plain(state.message)
    if isinstance(result, RunResult):
        yield from _findings(style, run, result, losses, full)
    elif losses:
        yield Flow(losses)


def _findings(
    style: ChartStyle, run: Run, result: RunResult, losses: list[Plot], full: bool
) -> Iterator[RenderableType | None]:
    networks = [name for name, model in result.models.items() if model.layers is not None]
    shown = list(dict.fromkeys([*networks, result.graded]))
    yield evaluation.assumptions(style, result)
    yield Text("Rows: " + ", ".join(f"{count:,} {split}" for split, count in result.rows.items()))
    shares = [evaluation.class_shares(style, result.labels)] if result.details.classes else []
    yield Flow([*shares, *(evaluation.layers(style, name, result.models[name]) for name in networks)], 48)
    if losses:
        yield Flow(losses, 50)
    yield evaluation.scores(style, result)
    yield understanding.comparisons(style, result)
    for name in shown if full else [result.graded]:
        yield from understanding.decay(style, result, name, plots=full and name == shown[-1])
    if result.details.classes:
        yield from (_classifier(style, result, name, full) for name in shown if not result.models[name].is_agent)
    else:
        yield from _forecasts(style, run, result, full)
    if result.backtests:
        yield from _backtest(style, run, result, shown, full)
    if result.execution:
        yield from execution.sections(style, run, result, result.graded)
    if full or len(result.details.models[result.graded].by.get("symbol", ())) > 1:
        yield from (table for name in shown for table in evaluation.breakdowns(style, result, name))
        yield from (understanding.importance(style, result, name) for name in shown)
    yield panel.rank_ic(style, result, None if full else 10)


def _classifier(style: ChartStyle, result: RunResult, name: str, full: bool) -> Flow:
    charts = [evaluation.model_confusion(style, result, name), evaluation.roc(style, result, name)]
    if full:
        charts += [evaluation.precision_recall(style, result, name), evaluation.calibration(style, result, name)]
    return Flow(charts, 39)


def _forecasts(style: ChartStyle, run: Run, result: RunResult, full: bool) -> Iterator[RenderableType]:
    if result.forecasts_values:
        path = run.table("predictions")
        for symbol in forecast.symbols(path)[: 8 if full else 1]:
            track = forecast.read_track(path, result, result.graded, symbol)
            yield forecast.against_actual(style, result, track, max(track.actual))
    yield Flow(forecast.errors(style, result, result.graded), 50)


def _backtest(style: ChartStyle, run: Run, result: RunResult, shown: list[str], full: bool) -> Iterator[RenderableType]:
    curves, graded, timezone = backtest.read_curves(run.table("equity")), result.graded, result.details.timezone
    yield backtest.ladder(style, result)
    by_rung = {rung: curves[graded, rung] for rung in reversed(result.rungs)}
    yield backtest.equity(style, f"{graded} by rung", by_rung, timezone)
    compared = list(dict.fromkeys([graded, *shown, *backtest.references(result)]))
    titles = {result.final_rung: f"Return at {result.final_rung}"}
    if "stale_mid" in result.rungs:
        titles["stale_mid"] = "As published, looking ahead"
    for rung, title in titles.items():
        yield backtest.equity(style, title, {name: curves[name, rung] for name in compared}, timezone)
        yield backtest.summary(style, result, compared, rung)
    yield from orders.profit(style, result, graded)
    yield from orders.fills(style, result, graded)
    if result.backtests[graded][result.final_rung].orders:
        held = {name: backtest.read_positions(run, name) for name in orders.compared(result, graded)}
        yield Flow(orders.inventory(style, timezone, held), 50)
    yield from panel.questions(style, result, graded)
    if result.models[graded].is_agent:
        yield backtest.seeds(style, result)
        yield backtest.positions(style, result, backtest.read_positions(run, graded))
    if result.break_even:
        yield backtest.break_even(style, result)
    if full:
        yield Flow(backtest.sensitivity(style, result, graded))


def as_html(run: Run) -> str:
    """Make the report one page with no script. Block glyphs keep their width in any font, where braille may not."""
    style = ChartStyle(glyphs="block")
    console = Console(file=io.StringIO(), record=True, width=130, color_system="truecolor", no_color=False)
    study = (
        [plain("Study", "bold"), plain(files.read_text(run.study_file), style.muted)] if run.study_file.exists() else []
    )
    console.print(spaced([report(style, run), *study]))
    title = html.escape(f"lobtui: {run.id}").replace("{", "{{").replace("}", "}}")
    theme = TerminalTheme((0x20, 0x24, 0x2C), (0xE4, 0xE6, 0xEA), [(0xE4, 0xE6, 0xEA)] * 8)
    return console.export_html(theme=theme, code_format=_PAGE.replace("TITLE", title))
