"""A run in progress: its stage, and each network's curves."""

from rich.console import Group, RenderableType
from rich.text import Text

from lobtui.charts import axes
from lobtui.charts.look import Look, compact, duration, number, packed, plain
from lobtui.charts.plot import Plot, Series
from lobtui.events.fold import LIVE, Fit, RunState


def curve(look: Look, fit: Fit, measure: str = "loss") -> Plot:
    """`measure` is loss or accuracy."""
    series = []
    for name, field in (("validation", f"validation_{measure}"), ("training", measure)):
        steps = [step for step in fit.steps if getattr(step, field) is not None]
        series.append(Series(name, [step.step for step in steps], [getattr(step, field) for step in steps]))
    y_axis = axes.percents if measure == "accuracy" else axes.numbers
    return Plot(look, f"{fit.about.model}: {measure} by step", series, y_axis=y_axis, x_range=(0, max(fit.step, 10)))


def stage(state: RunState) -> str:
    if state.status != "running":
        return state.status
    return state.stage.name + (f" {state.stage.done}/{state.stage.total}" if state.stage.total > 1 else "")


def vitals(look: Look, fit: Fit, live: bool, width: int) -> list[Text]:
    last = fit.steps[-1] if fit.steps else None
    best = min((step.validation_loss for step in fit.steps if step.validation_loss is not None), default=None)
    facts = {"step": f"{fit.step:,}/{fit.about.max_steps:,}"}
    if last:
        facts |= {"epoch": str(last.epoch), "loss": number(last.loss), "best validation": number(best)}
        facts |= {"rate": f"{last.rate:.2g}", "samples/s": compact(last.samples_per_s)}
        facts |= {"GPU memory": f"{last.gpu_bytes / 2**30:.1f} GiB"} if last.gpu_bytes else {}
    facts |= {"left, at most": duration(fit.seconds_left)} if live and not fit.done else {}
    facts |= {"path": fit.about.path, "parameters": f"{fit.about.parameters:,}"}
    return packed((Text.assemble((f"{name} ", look.muted), plain(value)) for name, value in facts.items()), width)


def progress_bars(look: Look, state: RunState) -> RenderableType:
    lines = [Text.assemble(plain(state.about.study, "bold"), plain(f" on {state.device or '...'}: {stage(state)}"))]
    for name, fit in list(state.fits.items())[-6:]:
        bar = look.bar(1 if fit.done else fit.step / fit.about.max_steps, 24)
        loss = number(fit.steps[-1].loss if fit.steps else None)
        left = "done" if fit.done else f"at most {duration(fit.seconds_left)} left" if state.status in LIVE else ""
        lines.append(
            Text.assemble(plain(f"{name:<14} "), (f"{bar:<24}", look.series[0]), f" {fit.step:>6,} loss {loss}  {left}")
        )
    return Group(*lines)
