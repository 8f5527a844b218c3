import time
from itertools import permutations

from rich.console import RenderableType
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from lobtui.charts import training
from lobtui.charts.layout import Flow
from lobtui.charts.style import plain
from lobtui.charts.sweep import Board
from lobtui.errors import InputError
from lobtui.events.fold import LIVE
from lobtui.events.types import Tried
from lobtui.sessions.folders import Run, new_id
from lobtui.tui.panes.base import ProgressPane, cycled
from lobtui.tui.widgets.dialogs import Viewer
from lobtui.tui.widgets.item_table import ItemTable
from lobtui.tui.widgets.picture import Picture
from lobtui.tui.widgets.titles import titled

LISTED = 200  # of the best trials, while it goes
REDRAW_SECONDS = 1.0  # while it goes, since a new leader moves every row


class SweepPane(ProgressPane):
    """A sweep's trials as they finish, ranked on validation rows. Only the winner is scored on test rows.

    To start one, press w on a key of the Study screen, or write a [sweep] table, and press ctrl+r. Any finished trial
    can become a dev run, which has every table and chart and leaves the test rows untouched.
    """

    VIEWS = ("Leaderboard", "Keys", "Heat map")
    BINDINGS = [
        Binding("enter", "open", "Open the trial", show=False),
        Binding("v", "view(1)", "View"),
        Binding("V", "view(-1)", "Previous view", show=False),
        Binding("p", "pair", "Pair"),
        Binding("w", "winner", "Winner"),
        Binding("d", "develop", "Make the trial a dev run", show=False),
        Binding("n", "next", "Next sweep", show=False),
        Binding("x", "stop", "Stop"),
        Binding("r", "resume", "Resume"),
    ]
    _pair = 0
    _seen: object = None
    _quiet_until = 0.0

    def compose(self) -> ComposeResult:
        yield Static(classes="views")
        yield titled(ItemTable[int](), "Trials")
        yield titled(Picture(), "Sweep")
        yield Static(id="about-run")

    @property
    def rows(self) -> ItemTable[int]:
        return self.query_one(ItemTable)

    @property
    def board(self) -> Board | None:
        state = self.app.state
        return Board(self.style, state) if state and state.about.is_sweep else None

    def _sweeps(self) -> list[Run]:
        return [run for run, state in self.app.session.runs() if state.about.is_sweep]

    def applies(self, action: str) -> bool:
        if (board := self.board) is None:
            return False
        state, live, tried = board.state, self.app.live, self._current(board)
        going, ended = state.status in LIVE, state.status == "finished"
        when = {
            "open": tried is not None,
            "develop": live and tried is not None and tried.status == "finished",
            "pair": self.view == "Heat map" and len(board.keys) > 1,
            "next": len(self._sweeps()) > 1,
            "stop": live and going,
            "resume": live and not going and not ended,
            "winner": ended,
        }
        return when.get(action, True)

    def _current(self, board: Board) -> Tried | None:
        """The trial under the cursor, while the leaderboard is in view."""
        return board.state.trials.get(self.rows.current or 0) if self.rows.display else None

    def entered(self) -> None:
        """Shows the sweep that the selected run came from, or else the latest."""
        if not self.board and (sweeps := self._sweeps()):
            parent = self.app.state and self.app.state.about.parent
            self.app.select(next((run for run in sweeps if run.id == parent), sweeps[-1]))
        super().entered()

    def focus_main(self) -> None:
        (self.rows if self.rows.display else self.query_one(Picture)).focus()

    def subject(self) -> object:
        going = self.app.state is not None and self.app.state.status in LIVE
        if not going or time.monotonic() >= self._quiet_until:
            self._seen, self._quiet_until = self.app.state, time.monotonic() + REDRAW_SECONDS
        return self.app.selected, self._seen, self._pair

    def draw(self) -> None:
        board, picture, listed = self.board, self.query_one(Picture), self.rows.display
        self.rows.display = bool(board and board.state.trials) and self.view == "Leaderboard"
        picture.display = not self.rows.display
        self.show_views(board.summary() if board else plain(""))
        if board and self.rows.display:
            ranked = board.state.leaderboard()
            if board.state.status in LIVE:
                ranked = ranked[:LISTED] + [tried for tried in ranked[LISTED:] if tried.status == "running"]
            on_top = self.rows.cursor_row == 0
            figures = [board.figures(tried) for tried in ranked]
            values = {heading: [own[heading][0] for own in figures] for heading in figures[0]}
            self.rows.fill(board.headings(), [tried.number for tried in ranked], list(map(board.cells, ranked)), values)
            if on_top:
                self.rows.move_cursor(row=0)
        else:
            picture.show(self._picture(board))
        title = f"{board.state.about.title} on {board.state.about.data}" if board else "Sweep"
        titled(self.rows, title)
        titled(picture, title)
        self._describe()
        if listed != self.rows.display:
            self.focus_main()

    def _picture(self, board: Board | None) -> RenderableType:
        if board is None:
            return self.empty(
                "No sweep is selected. On screen 4, press w on a key, and then ctrl+r. Or write a table there:\n\n"
                '[sweep]\n"models.lstm.hidden" = [16, 32, 64]\n"train.rate" = [0.003, 0.01, 0.03]'
            )
        if not board.scored:
            return self.empty("No trial has a score yet.")
        width, height = self.size.width - 2, self.size.height - 4
        if self.view == "Keys":
            lines = -(-len(board.keys) // max((width + 2) // 38, 1))
            return Flow([board.against(key, max((height + 2) // lines - 2, 8)) for key in board.keys], 36)
        if not (pairs := list(permutations(board.keys, 2))):
            return self.empty("A heat map needs two swept keys.")
        return board.heat_map(*pairs[self._pair % len(pairs)], max(height - 3, 2), max(width // 11 - 1, 2))

    def on_data_table_row_highlighted(self) -> None:
        self._describe()

    def _describe(self) -> None:
        text = plain("")
        if board := self.board:
            state, tried = board.state, self._current(board)
            now = state.message or (state.status != "finished" and training.stage(state).capitalize())
            text = plain((tried and tried.message) or now or "Press w for the winner's verdict.", self.style.muted)
            text = board.ranking().append("\n").append(text)
        self.set_text("#about-run", text)
        self.refresh_bindings()

    def _chosen(self) -> tuple[Run, Board, Tried]:
        board = self.board
        if not (board and self.app.selected and (tried := self._current(board))):
            raise InputError("Pick a trial on the leaderboard first.")
        return self.app.selected, board, tried

    async def on_data_table_row_selected(self) -> None:
        await self.run_action("open")

    def action_open(self) -> None:
        sweep, board, tried = self._chosen()
        self.app.push_screen(Viewer(f"Trial {tried.number}", board.trial(sweep, tried)))

    def action_develop(self) -> None:
        from lobtui.jobs import sweeps

        self.app.require_live()
        (sweep, _, tried), session = self._chosen(), self.app.session
        run = sweep.session.run(new_id())
        self.app.start(lambda: sweeps.promote(session.workspace, sweep, tried.number, run, True, session.plugins))

    async def action_winner(self) -> None:
        await self.app.action_go("evaluate")

    def action_pair(self) -> None:
        self._pair += 1
        self.sync()

    def action_next(self) -> None:
        if self.app.selected in (sweeps := self._sweeps()):
            self._quiet_until = 0
            self.app.select(cycled(sweeps, self.app.selected))
