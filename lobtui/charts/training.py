"""A run in progress: its stage, and each network's curves."""

from rich.console import Group, RenderableType
from rich.text import Text

from lobtui.charts import axes
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, compact, duration, number, packed, plain
from lobtui.events.fold import LIVE, FitProgress, RunState
from lobtui.events.types import Step

# An agent's measures: each one's title, the factor that it is shown with, and its format.
_AGENT = {
    "reward": ("reward, bps", 1e4, "+.3f"),
    "validation_return": ("validation return", 1, "+.2%"),
    "entropy": ("entropy", 1, ".3f"),
    "kl": ("KL", 1, ".4f"),
    "explained_variance": ("explained variance", 1, ".2f"),
    "clip_fraction": ("clipped", 1, ".1%"),
}


def is_agent(fit: FitProgress) -> bool:
    return bool(fit.steps) and "reward" in fit.steps[-1].measures


def measures(fit: FitProgress) -> list[str]:
    """List what can be plotted, the most telling first."""
    if is_agent(fit):
        return list(_AGENT)
    return ["loss"] if fit.steps[-1].accuracy is None else ["loss", "accuracy"]


def curves(style: ChartStyle, fit: FitProgress) -> list[Plot]:
    """Plot what a report shows: a network's loss, or an agent's health."""
    return [curve(style, fit, measure) for measure in measures(fit)[: 5 if is_agent(fit) else 1]]


def curve(style: ChartStyle, fit: FitProgress, measure: str = "loss", named: bool = True) -> Plot:
    if measure in _AGENT:
        title, factor, form = _AGENT[measure]
        steps = [step for step in fit.steps if measure in step.measures]
        line = Series("", [step.step for step in steps], [step.measures[measure] * factor for step in steps])
        title = f"{fit.about.model}: {title}" if named else title
        y_axis = axes.percents if "%" in form else axes.numbers
        level = 0 if "+" in form else None  # a return is read against zero, or rounding would pass for a trend
        return Plot(style, title, [line], y_axis=y_axis, x_range=(0, max(fit.step, 10)), level=level, height=10)
    series = []
    for name, field in (("validation", f"validation_{measure}"), ("training", measure)):
        steps = [step for step in fit.steps if getattr(step, field) is not None]
        series.append(Series(name, [step.step for step in steps], [getattr(step, field) for step in steps]))
    y_axis = axes.percents if measure == "accuracy" else axes.numbers
    return Plot(style, f"{fit.about.model}: {measure} by step", series, y_axis=y_axis, x_range=(0, max(fit.step, 10)))


def stage(state: RunState) -> str:
    if state.status != "running":
        return state.status
    return state.stage.name + (f" {state.stage.done}/{state.stage.total}" if state.stage.total > 1 else "")


def best_step(fit: FitProgress) -> Step | None:
    """Find the step that did best on validation rows, in the mean over seeds."""
    if is_agent(fit):  # of equals, the later one is kept
        scored = [step for step in reversed(fit.steps) if "validation_return" in step.measures]
        return max(scored, key=lambda step: step.measures["validation_return"], default=None)
    scored = [step for step in fit.steps if step.validation_loss is not None]
    return min(scored, key=lambda step: step.validation_loss or 0, default=None)


def vitals(style: ChartStyle, fit: FitProgress, live: bool, width: int) -> list[Text]:
    last = fit.steps[-1] if fit.steps else None
    best, facts = best_step(fit), {}
    if last and is_agent(fit):
        facts = {"agent": fit.about.model} | _latest(last, "reward", "entropy", "kl", "explained_variance")
        facts |= {"best validation": number(best.measures["validation_return"] if best else None, "+.2%")}
    elif last:
        facts = {"epoch": str(last.epoch), "loss": number(last.loss)}
        facts |= {"best validation": number(best.validation_loss if best else None)}
    if last:
        facts |= {"rate": f"{last.rate:.2g}", "samples/s": compact(last.samples_per_s)}
        facts |= {"GPU memory": f"{last.gpu_bytes / 2**30:.1f} GiB"} if last.gpu_bytes else {}
    facts |= {"left, at most": duration(fit.seconds_left)} if live and not fit.done else {}
    facts |= {"path": fit.about.path, "parameters": f"{fit.about.parameters:,}"}
    return packed((Text.assemble((f"{name} ", style.muted), plain(value)) for name, value in facts.items()), width)


def _latest(step: Step, *names: str) -> dict[str, str]:
    shown = {name: number(step.measures[name] * _AGENT[name][1], _AGENT[name][2]) for name in names}
    return {_AGENT[name][0].split(",")[0]: f"{text} bps" if name == "reward" else text for name, text in shown.items()}


def progress_bars(style: ChartStyle, state: RunState) -> RenderableType:
    lines = [Text.assemble(plain(state.about.title, "bold"), plain(f" on {state.device or '...'}: {stage(state)}"))]
    for name, fit in list(state.fits.items())[-6:]:
        bar = style.bar(1 if fit.done else fit.step / fit.about.max_steps, 18)
        loss = {"loss": number(fit.steps[-1].loss if fit.steps else None)}
        score = " ".join(*(_latest(fit.steps[-1], "reward") if is_agent(fit) else loss).items())
        left = "done" if fit.done else f"at most {duration(fit.seconds_left)} left" if state.status in LIVE else ""
        lines.append(
            Text.assemble(plain(f"{name:<14} "), (f"{bar:<18}", style.series[0]), f" {fit.step:>6,} {score}  {left}")
        )
        if is_agent(fit) and not fit.done:
            health = _latest(fit.steps[-1], "entropy", "kl", "explained_variance")
            lines.append(plain(" " * 15 + "  ".join(f"{name} {text}" for name, text in health.items()), style.muted))
    return Group(*lines)
