"""A run's whole report, put together once, for the terminal or for an HTML page."""

import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime

from rich.console import Group, RenderableType
from rich.text import Text

from lobtui import files
from lobtui.charts import (
    backtest,
    evaluation,
    execution,
    forecast,
    live,
    orders,
    panel,
    sweep,
    training,
    understanding,
    waterfall,
)
from lobtui.charts.layout import Flow, Report, Section, spaced
from lobtui.charts.style import PRINTED, ChartStyle, plain
from lobtui.events.fold import RunState
from lobtui.results.run import RunResult
from lobtui.sessions.folders import Run

_LATER_FOLD = re.compile(r", fold (?!1\b)")
Items = Iterator[RenderableType | None]


def report(style: ChartStyle, run: Run, full: bool = True) -> Group:
    found = _assembled(style, run, full)
    facts = [
        plain(f"{name}: {found.facts[name]}") for name in ("Rows", "Note", "Tags", "Winner") if found.facts.get(name)
    ]
    items = [Group(plain(f"{found.title}: run {found.facts['Run']}", "bold"), *facts), *found.lead]
    for section in found.sections:
        if any(item is not None for item in section.items):
            items += [Text(section.title, "bold underline"), *section.items]
    return spaced(items)


def as_html(run: Run) -> str:
    from lobtui.charts.page.document import document  # matplotlib is slow to load

    return document(_assembled(PRINTED, run, full=True), _study_text(run))


def _study_text(run: Run) -> str:
    return files.read_text(run.study_file) if run.study_file.exists() else ""


def _assembled(style: ChartStyle, run: Run, full: bool) -> Report:
    state, annotations = run.state(), run.annotations()
    facts = {
        "Data": state.about.data,
        "Rows": "",
        "Times": "",
        "Run": f"{run.id}, {state.status}" + (f" on {state.device}" if state.device else ""),
        "Started": datetime.fromtimestamp(state.created_t, UTC).strftime("%Y-%m-%d %H:%M UTC"),
        "Note": annotations.note,
        "Tags": ", ".join(annotations.tags),
    }
    head = Report(state.about.title, _question(run), facts, state.about.simulated)
    if state.about.is_sweep:
        return _of_sweep(style, run, state, head, full)
    if state.about.is_paper:
        return replace(head, lead=list(live.sections(style, state)))
    result = run.result() if run.has_results() else None
    if isinstance(result, RunResult):
        return _of_findings(style, run, state, result, head, full)
    outcome = evaluation.verdict(style, result) if result else plain(state.message or f"It is {state.status}.")
    return replace(head, lead=[outcome, _losses(style, state, full)])


def _question(run: Run) -> str:
    """The study's description. Only that is read, since the rest may need plugins that are not loaded."""
    with suppress(tomllib.TOMLDecodeError):
        return str(tomllib.loads(_study_text(run)).get("description", ""))
    return ""


def _of_sweep(style: ChartStyle, run: Run, state: RunState, head: Report, full: bool) -> Report:
    summary, *trials = sweep.sections(style, state, full)
    if not state.won or not (winner := run.session.run(state.won.run)).events.exists():
        return replace(head, lead=[summary, *trials])
    won = _assembled(style, winner, full)
    own = {name: value for name, value in head.facts.items() if value}
    facts = won.facts | own | {"Winner": f"run {won.facts['Run']}"}
    return replace(head, facts=facts, lead=[summary, *won.lead], sections=[Section("Trials", trials), *won.sections])


def _of_findings(style: ChartStyle, run: Run, state: RunState, result: RunResult, head: Report, full: bool) -> Report:
    networks = [name for name, model in result.models.items() if model.layers is not None]
    shown = list(dict.fromkeys([*networks, result.graded]))
    lead: list[RenderableType | None] = [evaluation.verdict(style, result)]
    predictions = Section("How well it predicts", list(_predictions(style, run, result, shown, full)))
    sections = [predictions]
    if result.backtests:
        curves = backtest.read_curves(run.table("equity"))
        lead.append(_equity_and_costs(style, result, curves))
        sections += [
            Section("Trading", list(_trading(style, run, result, curves, shown))),
            Section("Latency, fees and size", list(_costs(style, result, full))),
            Section("The long-short portfolio", panel.questions(style, result, result.graded)),
        ]
    elif result.execution:
        saving = execution.saving_so_far(style, run.table("parents"), result.graded, result.details.timezone)
        lead.append(Flow([saving, waterfall.costs(style, result, result.graded)], 48))
        sections.append(Section("Execution", execution.tables(style, result, result.graded)))
    else:  # its predictions are all that it has to show
        lead, sections = [*lead, *predictions.items], []
    layers = [evaluation.layers(style, name, result.models[name]) for name in networks]
    sections += [
        Section("Where the signal is", list(_understanding(style, result, shown, full))),
        Section("Training", [_losses(style, state, full), Flow(layers, 48) if layers else None]),
        Section("What it assumes", [evaluation.assumptions(style, result)]),
    ]
    rows = ", ".join(f"{count:,} {split}" for split, count in result.rows.items())
    return replace(
        head, facts=head.facts | {"Rows": rows, "Times": result.details.timezone}, lead=lead, sections=sections
    )


def _losses(style: ChartStyle, state: RunState, full: bool) -> Flow | None:
    fits = [fit for name, fit in state.fits.items() if fit.steps and (full or not _LATER_FOLD.search(name))]
    return Flow([plot for fit in fits for plot in training.curves(style, fit)], 50) if fits else None


def _equity_and_costs(style: ChartStyle, result: RunResult, curves: backtest.Curves) -> Flow:
    compared = backtest.against_baselines(curves, result.graded, result.final_rung)
    equity = backtest.equity(style, f"Return at {result.final_rung}", compared, result.details.timezone)
    return Flow([replace(equity, scaled_to=2), waterfall.costs(style, result, result.graded)], 56)


def _predictions(style: ChartStyle, run: Run, result: RunResult, shown: list[str], full: bool) -> Items:
    yield evaluation.scores(style, result)
    yield understanding.comparisons(style, result)
    if result.details.classes:
        yield from (_classifier(style, result, name, full) for name in shown if not result.models[name].is_agent)
        yield evaluation.class_shares(style, result.labels)
        return
    yield Flow(forecast.errors(style, result, result.graded), 50)
    if result.forecasts_values:
        path = run.table("predictions")
        for symbol in forecast.symbols(path)[: 8 if full else 1]:
            track = forecast.read_track(path, result, result.graded, symbol)
            last = track.seconds[-forecast.SHOWN :]
            plot = forecast.against_actual(style, result, track, max(track.actual), (last[0], last[-1]))
            yield replace(plot, title=f"{plot.title}: the last {len(last)}")


def _classifier(style: ChartStyle, result: RunResult, name: str, full: bool) -> Flow:
    charts = [evaluation.model_confusion(style, result, name), evaluation.roc(style, result, name)]
    if full:
        charts += [evaluation.precision_recall(style, result, name), evaluation.calibration(style, result, name)]
    return Flow(charts, 39)


def _trading(style: ChartStyle, run: Run, result: RunResult, curves: backtest.Curves, shown: list[str]) -> Items:
    graded, timezone = result.graded, result.details.timezone
    models = list(dict.fromkeys([graded, *shown]))
    compared = list(dict.fromkeys([*models, *backtest.references(result)]))
    yield backtest.ladder(style, result)
    yield backtest.by_rung(style, result, curves, graded)
    yield backtest.summary(style, result, compared, result.final_rung)
    if len(models) > 1:
        own = {name: curves[name, result.final_rung] for name in models}
        yield backtest.equity(style, f"Each model at {result.final_rung}", own, timezone)
    if "stale_mid" in result.rungs:
        published = {name: curves[name, "stale_mid"] for name in compared}
        yield backtest.equity(style, "As published, looking ahead", published, timezone)
        yield backtest.summary(style, result, compared, "stale_mid")
    yield from orders.profit(style, result, graded)
    yield from orders.fills(style, result, graded)
    if result.backtests[graded][result.final_rung].orders:
        held = {name: backtest.read_positions(run, name) for name in orders.compared(result, graded)}
        yield Flow(orders.inventory(style, timezone, held), 50)
    if result.models[graded].is_agent:
        yield backtest.seeds(style, result)
        yield from backtest.positions(style, result, backtest.read_positions(run, graded))


def _costs(style: ChartStyle, result: RunResult, full: bool) -> Items:
    if result.break_even:
        yield backtest.break_even(style, result)
    if full and (curves := backtest.sensitivity(style, result, result.graded)):
        yield Flow(curves)


def _understanding(style: ChartStyle, result: RunResult, shown: list[str], full: bool) -> Items:
    for name in shown if full else [result.graded]:
        yield from understanding.decay(style, result, name, plots=full and name == shown[-1])
    if full or len(result.details.models[result.graded].by.get("symbol", ())) > 1:
        yield from (Flow(tables, 56) for name in shown if (tables := evaluation.breakdowns(style, result, name)))
        yield from (understanding.importance(style, result, name) for name in shown)
    yield panel.rank_ic(style, result, None if full else 10)
