"""How far a run has come: its stages, and each network's steps."""

from rich.text import Text

from lobtui.charts import training
from lobtui.charts.style import ChartStyle, packed, plain
from lobtui.events.fold import LIVE, FitProgress, RunState

# Each stage that is shown, with the first words of those that a run logs for it.
STAGES = {
    "features": ("starting", "features"),
    "leak check": ("leak",),
    "labels": ("labels", "scaling"),
    "fit": ("fitting", "timing"),
    "predict": ("predicting",),
    "backtest": ("backtesting",),
    "verdict": ("verdict",),
}
_BAR_CELLS = 20


def strip(style: ChartStyle, state: RunState, width: int) -> list[Text]:
    """Mark each stage as done, under way or to come. A finished run lists only those that it went through."""
    done, going, stuck, ahead = "+>!." if style.glyphs == "ascii" else "✓▶!·"
    pieces = []
    for name, logged in STAGES.items():
        if state.stage.first_word in logged and state.status not in ("queued", "finished"):
            mark = going if state.status in LIVE else stuck
            pieces.append(Text(f"{mark} {name}", f"bold {style.status(state.status)}"))
        elif state.stages_reached.intersection(logged):
            pieces.append(Text.assemble((f"{done} ", style.good), name))
        elif state.status != "finished":
            pieces.append(Text(f"{ahead} {name}", style.muted))
    return packed(pieces, width)


def fit_line(style: ChartStyle, fit: FitProgress, name_width: int, chosen: bool) -> Text:
    """Show a network's steps as a bar, with the step whose weights are kept."""
    most, best = fit.about.max_steps, training.best_step(fit)
    bar = style.bar(1 if fit.done else fit.step / most, _BAR_CELLS)
    steps = f"{fit.step:,}/{most:,}" + ("" if not fit.done else ", stopped early" if fit.step < most else ", done")
    return Text.assemble(
        plain(fit.about.model.ljust(name_width) + " ", "bold" if chosen else ""),
        (bar, style.series[0]),
        (("." if style.glyphs == "ascii" else "·") * (_BAR_CELLS - len(bar)), style.muted),
        f" {steps}",
        Text.assemble(("  best step ", style.muted), f"{best.step:,}") if best else "",
        no_wrap=True,
        overflow="ellipsis",
    )
