"""The shell: the tabs, the status line, the selected run, and one timer that pulls a snapshot."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

from textual.app import ComposeResult, SystemCommand
from textual.binding import Binding
from textual.containers import Container
from textual.screen import ModalScreen, Screen

from lobtui import plugins, resources
from lobtui.charts.style import ChartStyle
from lobtui.errors import InputError, explain
from lobtui.events.fold import LIVE, RunState
from lobtui.events.types import Noted, Visited
from lobtui.sessions import views
from lobtui.sessions.folders import Run
from lobtui.sessions.lookup import find_session
from lobtui.text import counted
from lobtui.tui import help, palette, panes, preferences, saving, status_bar, themes
from lobtui.tui.panes.base import Pane
from lobtui.tui.session import OpenSession, Replay
from lobtui.tui.session_app import SessionApp
from lobtui.tui.widgets.dialogs import Ask, Viewer

if TYPE_CHECKING:
    import numpy as np

    from lobtui.tui.draft import Draft

TICK_S, SCAN_S = 0.25, 2.0
RESULTS_AFTER_S = 2.0  # how long a finished curve stays before the results take its place
_REPLAY_ACTIONS = ("pause", "step", "seek", "speed", "leave_replay")


@dataclass(frozen=True)
class _Aside:
    """The user's own work, while a replay has the screens."""

    session: OpenSession
    panes: Container
    selected: Run | None
    draft: Draft


class Workstation(SessionApp):
    TITLE = "lobtui"
    CSS_PATH = "app.tcss"
    ALLOW_SELECT = False
    BINDINGS = [
        *(Binding(key, f"go('{name}')", panes.title(name), show=False) for name, key in panes.KEYS.items()),
        Binding("ctrl+r", "launch", "Launch"),  # with priority, it would overtake typed keys
        Binding("ctrl+n", "note", "Add a note to the session", show=False),
        Binding("question_mark,f1", "help", "Help"),
        Binding("ctrl+q", "quit", "Quit; runs go on", show=False, priority=True),
        Binding("space", "pause", "Pause or play", show=False, priority=True),
        Binding("left_square_bracket", "step(-1)", "One event back", show=False, priority=True),
        Binding("right_square_bracket", "step(1)", "One event on", show=False, priority=True),
        Binding("left_curly_bracket", "seek(-0.1)", "Seek back", show=False, priority=True),
        Binding("right_curly_bracket", "seek(0.1)", "Seek on", show=False, priority=True),
        Binding("plus,equals_sign", "speed(1)", "Faster", show=False, priority=True),
        Binding("minus", "speed(-1)", "Slower", show=False, priority=True),
        Binding("q", "leave_replay", "Leave the example", show=False, priority=True),
    ]

    def __init__(
        self, session: OpenSession, first: str | None = None, painted: Callable[[], object] | None = None
    ) -> None:
        """`painted` is called after the first paint."""
        super().__init__(session)
        self._first, self._painted = first, painted
        self._panes = Container(classes="panes")
        self._aside: _Aside | None = None
        self.animation_level = "none"
        self.style = ChartStyle()
        self.pane: Pane | None = None
        self.selected: Run | None = None
        self.state: RunState | None = None
        self.model: str | None = None  # the model or strategy in view
        self._scanned = self._ticked = 0.0
        self._followed: tuple[str | None, str | None] = (None, None)
        self.register_theme(themes.DARK)
        self.register_theme(themes.LIGHT)
        theme, self._glyphs = preferences.load(session.workspace)
        self.theme = theme if theme in self.available_themes else themes.DARK.name

    def compose(self) -> ComposeResult:
        yield status_bar.Tabs()
        yield self._panes
        yield status_bar.Status()

    async def on_mount(self) -> None:
        self._main = self.screen
        self.restyle(self._glyphs)
        self.theme_changed_signal.subscribe(self, lambda _: self.restyle(self.style.glyphs))
        await self._show(self._first or "home")
        self.call_after_refresh(self._begin)

    async def _begin(self) -> None:
        """Do what can wait until after the first paint."""

        async def arrive() -> None:
            runs = self.session.runs()
            going = [run for run, state in runs if state.status in LIVE]
            if runs and self.selected is None and self.live:
                self.select((going or [runs[-1][0]])[-1])
                if going and self.pane and self.pane.id == "home":
                    await self.action_go(self.watching)

        await self._main.mount(status_bar.Keys(show_command_palette=False, compact=True))
        self._main.refresh_bindings()
        self._ticked = time.monotonic()
        self.scan(arrive)
        self.set_interval(TICK_S, self.tick)
        if self._painted:
            self._painted()

    def scan(self, then: Callable[[], Any] | None = None) -> None:
        def scan() -> None:
            self.session.scan()
            if then:
                self.call_from_thread(then)

        self._scanned = time.monotonic()
        self.run_worker(scan, group="scan", thread=True, exit_on_error=False)

    async def tick(self) -> None:
        now, before = time.monotonic(), self.state
        if isinstance(self.session, Replay):
            self.session.advance(now - self._ticked)
            await self._follow(self.session)
        elif now - self._scanned > SCAN_S:
            self.scan()
        self._ticked = now
        self._poll()
        self._back_up()
        if self.live and before and self.state and before.status in LIVE and self.state.status not in LIVE:
            self.scan()
            self.set_timer(RESULTS_AFTER_S, partial(self._show_results, self.selected))

    def _poll(self) -> None:
        try:
            self.state = self.session.state(self.selected) if self.selected else None
        except Exception as error:
            self.state = RunState(status="failed", message=explain(error)[0])
        for status in self._main.query(status_bar.Status):
            self.guarded(status.sync)()
            if self.pane:
                self.pane.sync()

    async def _show_results(self, run: Run | None) -> None:
        following = self.pane and self.pane.id == "train" and self.screen is self._main
        if (
            following
            and run == self.selected
            and self.state
            and self.state.status == "finished"
            and views.headline(self.state)
        ):
            await self.action_go("evaluate")

    async def _follow(self, replay: Replay) -> None:
        """Go where the recorded session went, when it went there. In between, the viewer may look around."""
        scene = replay.player.scene
        run = next((run for run in scene.runs if run.id == scene.run), None)
        if (scene.screen, run and run.id) != self._followed:
            self._followed = (scene.screen, run.id if run else None)
            self.select(run)
            if run:
                with self.guard():
                    self.draft = self.opened(str(run.study_file))
            await self._show(scene.screen if scene.screen in panes.PANES else "home")

    async def play(self, name: str) -> None:
        """Give the screens over to a replay, until q brings back the user's own as they were."""
        replay = Replay(self.session.workspace, find_session(self.session.workspace, name))
        self._aside = _Aside(self.session, self._panes, self.selected, self.draft)
        self._panes.display, panes = False, Container(classes="panes")
        await self._main.mount(panes, after=self._panes)
        self.session, self._panes, self._followed = replay, panes, ("", None)
        self.pane = self.selected = self.state = None
        self.scan()
        await self._follow(replay)

    async def action_leave_replay(self) -> None:
        assert self._aside
        own, played, self._aside = self._aside, self._panes, None
        self.session, self._panes, self.selected, self.draft = own.session, own.panes, own.selected, own.draft
        self.pane = self.model = None
        self._poll()
        self._panes.display = True
        await self._show("home")
        await played.remove()

    # Screens and selection.

    @property
    def watching(self) -> str:
        """The screen that follows the selected run."""
        return self.state.about.screen if self.state else "train"

    async def action_go(self, name: str) -> None:
        await self._show(name)
        self.record(Visited(name, self.selected.id if self.selected else None))

    async def _show(self, name: str) -> Pane:
        if name in ("evaluate", "backtest") and self.selected and self.state and self.state.won:
            self.select(self.selected.session.run(self.state.won.run))
        container = self._panes
        pane = next((child for child in container.query_children(Pane) if child.id == name), None)
        if pane is None:
            await container.mount(pane := resources.load(panes.PANES[name])(name))
        for child in container.children:
            child.display = child is pane
        self.pane = pane
        self._main.query_one(status_bar.Tabs).sync()
        pane.entered()
        return pane

    async def open_book(self, symbol: str, date: str, at: int | np.datetime64) -> None:
        """`at` is a row's seq, or a time in UTC."""
        from lobtui.tui.places import Place, open_place

        place = Place(symbol, date, at) if isinstance(at, int) else Place(symbol, date, ts_ns=int(at.astype(int)))
        await open_place(self, place)

    def select(self, run: Run | None) -> None:
        if run != self.selected:
            self.selected, self.model = run, None
            self._poll()

    @cached_property
    def draft(self) -> Draft:
        from lobtui.tui.draft import Draft

        self.guarded(plugins.load)(self.session.plugins)
        with self.guard():
            return Draft.open("quickstart", self.session.workspace)
        return Draft.open("quickstart")  # the workspace's own has a mistake

    def opened(self, source: str) -> Draft:
        return self.draft.open(source, self.session.workspace, self.draft.dev)

    def open_study(self, source: str) -> None:
        self.offer_draft(self.opened(source))

    def offer_draft(self, draft: Draft) -> None:
        saving.unless_edited(self, partial(self.replace_draft, draft))

    def replace_draft(self, draft: Draft) -> None:
        self.draft.remove_backup()
        self.draft = draft
        self._poll()

    @property
    def own_draft(self) -> Draft | None:
        """The user's study, if it has been loaded. That of a replay is not theirs."""
        return vars(self).get("draft") if self.live else None

    def _back_up(self) -> None:
        if draft := self.own_draft:
            self.guarded(draft.back_up)(self.session.workspace.unsaved_study(self.session.stored.id))

    # Launching.

    def start(self, launch: Callable[[], Run | None]) -> None:
        """Launch a run off the main thread, and then watch it."""

        def launched() -> Run | None:
            run = launch()
            self.session.scan()
            return run

        def watch(run: Run | None) -> None:
            self.select(run or self.selected)
            self.call_next(self.action_go, self.watching)

        assert self.pane
        self.pane.background(f"launch {time.monotonic()}", launched, watch)

    def action_launch(self) -> None:
        from lobtui.tui import launching

        launching.begin(self)

    def require_run(self) -> Run:
        self.require_live()
        if self.selected is None or self.state is None:
            raise InputError("No run is selected. Press 8 to pick one.")
        return self.selected

    # Global actions.

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        in_dialog = isinstance(self.screen, ModalScreen) and action in ("launch", *_REPLAY_ACTIONS)
        return self.applies(action) and not in_dialog

    def applies(self, action: str) -> bool:
        if action == "leave_replay":
            return self._aside is not None
        return not self.live if action in _REPLAY_ACTIONS else self.live or action not in ("launch", "note")

    def action_note(self) -> None:
        self.push_screen(Ask("A note for whoever replays this session", lambda text: self.record(Noted(text))))

    def action_help(self) -> None:
        assert self.pane
        self.push_screen(Viewer(f"Help: {panes.title(str(self.pane.id))}", help.page(self, self.pane)))

    async def action_quit(self) -> None:
        if self._aside:
            await self.action_leave_replay()
        saving.unless_edited(self, self._quit)

    def _quit(self) -> None:
        if draft := self.own_draft:
            draft.kept = draft.text  # so that a last tick does not write the backup again
            draft.remove_backup()
        self.session.scan()
        going = sum(state.status in LIVE for _, state in self.session.runs()) if self.live else 0
        self.exit(
            message=f"{counted(going, 'run')} will go on. `lobtui` or `lobtui attach` shows them." if going else None
        )

    async def _replaying(self, change: Callable[[Replay], object], pause: bool = False) -> None:
        assert isinstance(self.session, Replay)
        self.session.playing &= not pause
        change(self.session)
        await self.tick()

    async def action_pause(self) -> None:
        await self._replaying(Replay.toggle)

    async def action_step(self, count: int) -> None:
        await self._replaying(lambda replay: replay.player.step(count), pause=True)

    async def action_seek(self, share: float) -> None:
        await self._replaying(lambda replay: replay.player.seek(replay.player.at_s + share * replay.player.length_s))

    async def action_speed(self, steps: int) -> None:
        await self._replaying(lambda replay: replay.change_speed(steps))

    def restyle(self, glyphs: str) -> None:
        self.style = themes.chart_style(self.current_theme, glyphs, not self.no_color)
        self.set_class(glyphs == "ascii", "ascii")
        if self.pane:
            self._main.query_one(status_bar.Tabs).sync()
            self._poll()
            self.guarded(preferences.save)(self.session.workspace, self.theme, glyphs)

    def get_system_commands(self, screen: Screen[Any]) -> Iterable[SystemCommand]:
        return palette.commands(self)
