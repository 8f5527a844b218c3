import time
from dataclasses import replace

from rich.console import Group, RenderableType
from rich.layout import Layout
from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.events import Click

from lobtui.charts import stages, training
from lobtui.charts.style import plain
from lobtui.events.fold import LIVE, FitProgress, RunState
from lobtui.sessions.folders import Run
from lobtui.tui.panes.base import ProgressPane, cycled
from lobtui.tui.widgets.picture import Picture

BYTES_PER_S = 12_000  # the most that live redraws may send
_LISTED, _FITS = 3, 3  # runs, and networks


class TrainPane(ProgressPane):
    """The selected run's stages, and its loss and accuracy as it trains, under the runs that are going or waiting.

    The upright line marks the best step on validation rows, whose weights are kept. Each seed keeps its own best.

    An agent shows its reward for each decision, what its greedy policy earns on validation rows, and its health:
    entropy should fall slowly, KL stay under about 0.02, and explained variance rise. All are means over its seeds.

    A run is a process of its own: quitting, or losing the connection, does not stop it. A stopped or crashed run
    resumes from its last checkpoint.
    """

    BINDINGS = [
        Binding("m", "model", "Model"),
        Binding("down,j", "pick(1)", "Next run"),
        Binding("up,k", "pick(-1)", "Previous run", show=False),
        Binding("x", "stop", "Stop"),
        Binding("r", "resume", "Resume"),
        Binding("enter", "results", "Results"),
    ]
    _model: str | None = None
    _quiet_until = 0.0

    def compose(self) -> ComposeResult:
        yield Picture()

    def applies(self, action: str) -> bool:
        state = self.app.state
        when = {
            "model": state is not None and len(state.fits) > 1,
            "pick": len(self.app.session.runs()) > 1,
            "results": state is not None and state.status == "finished",
        }
        return when.get(action, super().applies(action))

    def _listed(self) -> list[tuple[Run, RunState]]:
        """Every run that is going, the selected one, and the latest others."""
        runs = [
            (run, self.app.state or state) if run == self.app.selected else (run, state)
            for run, state in self.app.session.runs()
        ]
        kept = {run for run, state in runs if state.status in LIVE or run == self.app.selected}
        for run, _ in reversed(runs[-_LISTED:]):
            if len(kept) < _LISTED:
                kept.add(run)
        return [pair for pair in runs if pair[0] in kept]

    def subject(self) -> object:
        return self.app.selected, self.app.state, self.app.session.runs(), self._model

    def sync(self) -> None:
        if time.monotonic() >= self._quiet_until or not (self.app.state and self.app.state.status in LIVE):
            super().sync()

    def redraw(self) -> None:
        self._quiet_until = 0
        super().redraw()

    def _fit(self, state: RunState) -> FitProgress | None:
        return state.fits.get(self._model or "") or next(reversed(state.fits.values()), None)

    def draw(self) -> None:
        state, picture = self.app.state, self.query_one(Picture)
        if state is None:
            picture.show(self.empty("Nothing has been trained yet. Press ctrl+r to launch the current study."))
            return
        fit, lines = self._fit(state), [self._run_line(run, listed) for run, listed in self._listed()[:8]]
        facts = [f"device {state.device}"] if state.device else []
        facts += [f"{count:,} {split}" for split, count in (state.prepared.rows if state.prepared else {}).items()]
        lines.append(plain(", ".join(facts), self.style.muted))
        if state.about.is_run:
            lines += stages.strip(self.style, state, self.size.width - 2)
        lines += self._fit_lines(state, fit) if fit else []
        if state.message:
            lines.append(plain(state.message, self.style.bad))
        lines += training.vitals(self.style, fit, state.status in LIVE, self.size.width - 3) if fit else []
        height = sum(
            len(line.wrap(self.app.console, max(self.size.width - 3, 1))) for line in lines if not line.no_wrap
        )
        layout = Layout()
        layout.split_column(
            Layout(Group(*lines), size=height + sum(bool(line.no_wrap) for line in lines)),
            Layout(self._plots(state, fit)),
        )
        self._quiet_until = time.monotonic() + picture.show(layout, fills=True) / BYTES_PER_S

    def _fit_lines(self, state: RunState, chosen: FitProgress) -> list[Text]:
        """Show the chosen network's progress, under that of those before it."""
        names = list(state.fits)
        shown = names[max(names.index(chosen.about.model) - _FITS + 1, 0) :][:_FITS]
        width = max(map(len, shown))
        return [stages.fit_line(self.style, state.fits[name], width, name == chosen.about.model) for name in shown]

    def _run_line(self, run: Run, state: RunState) -> Text:
        chosen, about = run == self.app.selected, state.about
        title = f"{about.title} (dev)" if about.dev else about.title
        what = f"{'>' if chosen else ' '} {run.id[-4:]} {title}, {about.data}: "
        line = Text.assemble(
            plain(what, "bold" if chosen else ""),
            plain(training.stage(state), self.style.status(state.status)),
            no_wrap=True,
            overflow="ellipsis",
        )
        line.stylize(Style(meta={"run": run.id}))
        return line

    def _plots(self, state: RunState, fit: FitProgress | None) -> RenderableType:
        if state.about.is_sweep:
            return self.empty("This is a sweep. Press 9 for its trials.")
        if state.about.is_paper:
            return self.empty("This is a paper run. Press L to watch it.")
        if fit is None or not fit.steps:
            waiting = {"queued": "Waiting for its turn.", "running": f"{training.stage(state).capitalize()}..."}
            return self.empty(waiting.get(state.status, "This run trained no network."))
        plots, measures = Layout(), training.measures(fit)
        if training.is_agent(fit):
            rows = [Layout(), Layout()]
            for row, own in zip(rows, (measures[:2], measures[2:5]), strict=True):
                row.split_row(*(Layout(training.curve(self.style, fit, measure, named=False)) for measure in own))
            plots.split_column(*rows)
            return plots
        best = training.best_step(fit)
        panels = [
            Layout(
                replace(training.curve(self.style, fit, measure), cursor=best.step if best else None),
                ratio=3 if measure == "loss" else 2,
            )
            for measure in measures
        ]
        plots.split_column(*panels) if self.size.height >= 36 else plots.split_row(*panels)
        return plots

    def on_click(self, event: Click) -> None:
        for run, _ in self._listed():
            if run.id == event.style.meta.get("run"):
                self.app.select(run)

    def action_pick(self, step: int) -> None:
        runs = [run for run, _ in self.app.session.runs()]
        if self.app.selected in runs:
            self.app.select(cycled(runs, self.app.selected, step))
            self.redraw()

    async def action_results(self) -> None:
        await self.app.action_go("evaluate")

    def action_model(self) -> None:
        if self.app.state and (fit := self._fit(self.app.state)):
            self._model = cycled(list(self.app.state.fits), fit.about.model)
            self.redraw()
