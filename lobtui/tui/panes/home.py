from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.style import Style
from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.events import Click

from lobtui.charts.style import plain
from lobtui.events.fold import LIVE, RunState
from lobtui.sessions import views
from lobtui.sessions.folders import Run
from lobtui.tui.panes.base import Pane, cycled
from lobtui.tui.status_bar import outcome
from lobtui.tui.widgets.picture import Picture

_OTHER_ROWS, _MOST_RUNS = 15, 12  # what the page takes without its runs, and how many it lists where there is room


class HomePane(Pane):
    """What to do next, and the latest runs. The example is a recorded session on simulated data."""

    BINDINGS = [
        Binding("enter", "open", "Open the run"),
        Binding("down,j", "pick(1)", "Next run", show=False),
        Binding("up,k", "pick(-1)", "Previous run", show=False),
        Binding("i", "import", "Import"),
        Binding("e", "example", "Example"),
    ]
    LIVE_ONLY = ("import", "example")

    def compose(self) -> ComposeResult:
        yield Picture()

    def on_mount(self) -> None:
        self.sync()  # or the first frame would be empty

    def applies(self, action: str) -> bool:
        return {"open": self.app.state is not None, "pick": len(self._recent) > 1}.get(action, True)

    def origins(self) -> frozenset[bool]:
        return frozenset()  # the page labels its data and each of its runs

    @property
    def _recent(self) -> list[tuple[Run, RunState]]:
        return self.app.session.runs()[: -min(max(self.size.height - _OTHER_ROWS, 3), _MOST_RUNS) - 1 : -1]

    def entered(self) -> None:
        """Keep the page as it was drawn. It is checked when the screen gets its size back."""
        self.focus_main()

    def subject(self) -> object:
        session = self.app.session
        runs = [(run, state.status) for run, state in self._recent]
        return runs, self.app.selected, self.app.state and self.app.state.status, session.held, session.unsaved

    def draw(self) -> None:
        style = self.style
        page: list[RenderableType] = [
            Text.assemble(("lobtui", f"bold {style.series[0]}"), "  Is this edge real, and could I trade it?"),
            plain(f"Workspace: {self.app.session.workspace.root}", style.muted),
            self._data(),
            Text("\nNext", "bold"),
            self._steps(),
        ]
        if self._recent:
            page += [Text.assemble(("\nRecent runs", "bold"), (" (screen 8 has them all)", style.muted)), self._runs()]
        self.query_one(Picture).show(Group(*page), fills=True)

    def _data(self) -> Text:
        session, style = self.app.session, self.style
        if not self.app.live:
            return Text("This is a replay, which changes nothing.", style.muted)
        if not session.has_own_data:
            return Text("Nothing is imported yet, so the bundled sample stands in. It is simulated.", style.muted)
        if session.held is None:
            return Text()
        from lobtui.data.facts import some

        names = some({part.symbol + " (simulated)" * part.simulated for part in session.held.parts})
        return plain(f"Data: {names}", style.muted)

    def _steps(self) -> Table:
        steps = Table.grid(padding=(0, 2))
        steps.add_column(justify="right", style=f"bold {self.style.series[1]}", min_width=6, no_wrap=True)
        steps.add_column(no_wrap=True)
        for key, text in self._suggested() if self.app.live else ():
            steps.add_row(key, plain(text))
        steps.add_row("?", "Help for the screen you are on; ctrl+p lists every command")
        return steps

    def _suggested(self) -> Iterator[tuple[str, str]]:
        session, state = self.app.session, self.app.state
        if session.unsaved:
            yield "4 o", f"Recover your edits from {session.unsaved[-1].stem}"
        if state is None:
            yield "ctrl+r", "Train an LSTM, backtest it, and get a verdict"
            yield "i", "Import your order books, bars or series"
            yield "1 2 3", "Look at the data: list it, query it, or watch a book"
            yield "4", "Choose the data, horizon, models and costs"
        else:
            yield self._for_run(state)
            yield "4", "Change the horizon, models or costs, or sweep a key"
            yield "ctrl+r", "Launch the study"
            yield "i", "Import your order books, bars or series"
        yield "e", "Watch an example session, from a query to a verdict"

    def _for_run(self, state: RunState) -> tuple[str, str]:
        name = f"{self.app.selected.id[-4:]} {state.about.title}" if self.app.selected else ""
        if state.status in LIVE:
            return "enter", f"Watch {name}, which is {state.status}"
        if state.status != "finished":
            return "enter", f"See where {name} {state.status}, and resume it"
        if state.about.dev and state.about.is_run:
            return "enter", f"Read {name}, and confirm it on test rows once you are done trying"
        return "enter", f"Read the result of {name}"

    def _runs(self) -> Table:
        table = Table.grid(padding=(0, 2))
        for _ in range(4):
            table.add_column(no_wrap=True)
        for run, state in self._recent:
            chosen, about = run == self.app.selected, state.about
            title = about.title + " sweep" * about.is_sweep + " (dev)" * about.dev
            headline = views.headline(state)
            table.add_row(
                plain(f"{'>' if chosen else ' '} {run.id[-4:]} {title}"[:32]),
                outcome(self.style, state),
                self.style.percent(headline.net) if headline and headline.net is not None else "",
                plain(("simulated " * about.simulated + about.data)[: max(self.size.width - 52, 12)], self.style.muted),
                style=Style(bold=chosen, meta={"run": run.id}),
            )
        return table

    async def on_click(self, event: Click) -> None:  # type: ignore[override]
        for run, _ in self._recent:
            if run.id == event.style.meta.get("run"):
                self.app.select(run)
                await self.run_action("open")

    def action_pick(self, step: int) -> None:
        runs = [run for run, _ in self._recent]
        self.app.select(cycled(runs, self.app.selected, step) if self.app.selected in runs else runs[0])

    async def action_open(self) -> None:
        state = self.app.state
        graded = state is not None and state.about.is_run and state.status == "finished"
        await self.app.action_go("evaluate" if graded else self.app.watching)

    async def action_import(self) -> None:
        await self.app.action_go("data")
        await self.app.run_action("import", self.app.pane)

    async def action_example(self) -> None:
        await self.app.play("example")
