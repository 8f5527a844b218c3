"""What the screens that show a finished run share."""

from collections.abc import Container
from typing import ClassVar

from textual.app import ComposeResult
from textual.widgets import Static

from lobtui.charts.style import plain
from lobtui.errors import explain
from lobtui.results.run import RunResult
from lobtui.sessions.folders import Run
from lobtui.tui.panes.base import Pane
from lobtui.tui.widgets.picture import Picture
from lobtui.tui.widgets.titles import titled


class FinishedPane(Pane):
    LIVE_ONLY = ("confirm", "reprice")

    TITLES: ClassVar[dict[str, str]]  # what each view answers

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self._result: RunResult | None = None
        self.run: Run | None = None  # whose result is loaded

    @property
    def result(self) -> RunResult:
        """The loaded run's result. There is one whenever `run` is set."""
        assert self._result
        return self._result

    def compose(self) -> ComposeResult:
        yield Static(classes="views")
        yield Picture()

    @property
    def picture(self) -> Picture:
        return self.query_one(Picture)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.run is not None and super().check_action(action, parameters)

    def switch(self, view: str) -> None:
        self.picture.scroll_home(animate=False, immediate=True)
        super().switch(view)

    def subject(self) -> object:
        return self.app.selected, self.app.state and self.app.state.status

    def chosen_among(self, names: Container[str]) -> str:
        """The model or strategy in view if it is one of these, and otherwise the graded one."""
        return self.app.model if self.app.model and self.app.model in names else self.result.graded

    def loaded(self) -> None:
        """Prepare to draw another run, whose result has just been read."""

    def draw_results(self) -> None:
        raise NotImplementedError

    def draw(self) -> None:
        run, state = self.app.selected, self.app.state
        if run is None or state is None:
            self.show_nothing("No run is selected. Press ctrl+r to launch the current study, or 8 to pick a run.")
        elif state.status != "finished":
            self.show_nothing(f"Run {run.id} is {state.status}. {state.message or 'Press 5 to watch it.'}")
        else:
            try:
                if run != self.run:
                    self._result, self.run = run.finished_result(), run
                    self.view = self.view if self.view in self.views else self.views[0]
                    self.loaded()
                    self.refresh_bindings()
                titled(self.picture, self.TITLES.get(self.view, self.view))
                self.draw_results()
            except Exception as error:
                self.show_nothing(f"The results of run {run.id} cannot be shown. {explain(error)[0]}")

    def show_nothing(self, why: str) -> None:
        self.run, self._result, self.picture.display = None, None, True
        self.view = self.view if self.view in self.views else self.views[0]
        self.show_views(plain(""))
        titled(self.picture, "Nothing to show")
        self.picture.show(self.empty(why))
