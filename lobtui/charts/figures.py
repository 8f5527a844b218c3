"""The few figures that a run is judged by, and why its model was the one graded."""

from collections.abc import Sequence
from dataclasses import dataclass

from rich.console import Console, ConsoleOptions, RenderResult
from rich.text import Text

from lobtui.charts.style import ChartStyle, number, significant
from lobtui.results.backtest import NO_SIGNAL, Performance
from lobtui.results.models import ModelResult
from lobtui.results.run import RunSummary

Figure = tuple[str, Text]  # a name, and its value as written


@dataclass(frozen=True)
class Figures:
    """Values under their names, in as few rows as fit."""

    style: ChartStyle
    figures: Sequence[Figure]

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        widths = [max(len(name), value.cell_len) for name, value in self.figures]
        gap = min(max((options.max_width - sum(widths)) // len(widths), 2), 5)
        names, values = Text(style=self.style.muted), Text(style="bold")
        for (name, value), width in zip(self.figures, widths, strict=True):
            if names and names.cell_len + width > options.max_width:
                yield from (names, values)
                names, values = names.blank_copy(), values.blank_copy()
            room = min(width + gap, options.max_width - names.cell_len)
            names.append(name.ljust(room))
            values.append(value).append(" " * (room - value.cell_len))
        yield from (names, values)


def key_figures(style: ChartStyle, result: RunSummary) -> Figures:
    """The graded model's: what it earned or saved, if it traded, and how well it predicted."""
    if result.execution:
        return Figures(style, _of_schedule(style, result) + _of_predictions(result)[:1])
    if not result.backtests:
        return Figures(style, _of_predictions(result))
    ladder = result.backtests[result.graded]
    final = ladder[result.final_rung]
    earned, *others = _of_performance(style, final, result.final_rung)
    beside = []
    if NO_SIGNAL in result.backtests:
        beside = [("no signal", style.percent(result.backtests[NO_SIGNAL][result.final_rung].total_return))]
    elif final.fill_rate is None and final.round_trips == ladder["mid"].round_trips:  # so both are of the same trades
        beside = [("at mid", style.percent(ladder["mid"].total_return))]
    return Figures(style, [earned, *beside, *others, *_of_predictions(result)[:1]])


def trading_figures(style: ChartStyle, performance: Performance, rung: str) -> Figures:
    hit_rate = ("hit rate", Text(number(performance.hit_rate, ".0%")))
    return Figures(style, [*_of_performance(style, performance, rung), hit_rate])


def _of_performance(style: ChartStyle, own: Performance, rung: str) -> list[Figure]:
    figures = [("net" if rung == "net" else f"at {rung}", style.percent(own.total_return))]
    if (bps := own.round_trip_bps) is not None:
        figures.append(("per trip", style.signed(bps, f"{bps:+,.2f} bp")))
    counted = ("fills", own.trades) if own.round_trips is None else ("round trips", own.round_trips)
    return [*figures, _sharpe(style, own), ("drawdown", Text(f"{own.max_drawdown:.2%}")), _count(*counted)]


def _sharpe(style: ChartStyle, own: Performance) -> Figure:
    if own.annual_sharpe is not None:
        return "annual Sharpe", style.signed(own.annual_sharpe, f"{own.annual_sharpe:+.2f}")
    if own.daily_sharpe is not None:  # a run of 0.2.0
        return "daily Sharpe", style.signed(own.daily_sharpe, f"{own.daily_sharpe:+.2f}")
    return "annual Sharpe", Text("needs 2 days" if own.trades else "-", f"not bold {style.muted}")


def _count(name: str, count: int) -> Figure:
    return name, Text(f"{count:,}")


def _of_schedule(style: ChartStyle, result: RunSummary) -> list[Figure]:
    own = result.execution[result.graded]
    return [
        ("saving", style.bps(result.saving_bps(result.graded))),
        ("shortfall", Text(f"{own.shortfall_bps:.3f} bp")),
        ("with no signal", Text(f"{result.execution[NO_SIGNAL].shortfall_bps:.3f} bp")),
        _count("parent orders", own.parents),
    ]


def _of_predictions(result: RunSummary) -> list[Figure]:
    """The score that the verdict tests comes first."""
    model = result.models[result.graded]
    scores = model.scores(result.split)
    if scores.r2 is None:
        name, value, form = "dir. AUC", scores.direction_auc, ".3f"
        others = {"accuracy": number(scores.accuracy, ".1%"), "macro F1": number(scores.f1)}
    else:
        name, value, form = "R²", scores.r2, "+.2%"
        others = {"MAE": significant(scores.mae, 4), "dir. AUC": number(scores.direction_auc)}
    interval = f"{model.skill.low:{form}} to {model.skill.high:{form}}" if model.skill else "-"
    written = {name: number(value, form), "95% interval": interval} | others
    rows = _count(f"{result.split} rows", result.rows[result.split])
    return [*((name, Text(text)) for name, text in written.items()), rows]


def why_graded(result: RunSummary) -> str:
    return f"{result.graded} is graded because {_reason(result)}."


def _reason(result: RunSummary) -> str:
    graded = result.models[result.graded]
    if result.picked:
        return "it was picked for paper trading"
    if result.verdict.tried:
        return "the sweep ranked it first on validation rows"
    if graded.chosen:
        return "it joins the models that each fold's validation rows chose"
    rivals = {
        name: model
        for name, model in result.models.items()
        if name != result.graded and model.is_agent == graded.is_agent and not model.constant
    }
    if not rivals:
        return "it is the only agent" if graded.is_agent else "there was no other to choose"
    measure, own, form = _merit(graded)
    merits = {name: merit for name, model in rivals.items() if (merit := _merit(model)[1]) is not None}
    runner_up = max(merits, key=merits.__getitem__, default=None)
    if own is None or runner_up is None or merits[runner_up] > own:  # as in 0.2.0, which left baselines out
        return "validation rows chose it"
    return f"it had the best {measure} on validation rows: {own:{form}} to {runner_up}'s {merits[runner_up]:{form}}"


def _merit(model: ModelResult) -> tuple[str, float | None, str]:
    """What validation rows rank such a model by: its name, value and format."""
    scores = model.validation
    if model.is_agent:
        return "net return", scores.net, "+.2%"
    return ("dir. AUC", scores.direction_auc, ".4f") if scores.r2 is None else ("R²", scores.r2, "+.2%")
