from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, get_args

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from lobtui import files
from lobtui.charts import runs as run_list
from lobtui.charts.style import plain
from lobtui.errors import InputError
from lobtui.events.fold import RunState
from lobtui.events.types import Noted
from lobtui.jobs import tidying
from lobtui.sessions import views
from lobtui.sessions.folders import Run, winner_of
from lobtui.sessions.lookup import short_ids
from lobtui.sessions.views import Listing
from lobtui.text import counted
from lobtui.tui.panes.base import Pane
from lobtui.tui.widgets.dialogs import Ask, Choose, Confirm, Viewer
from lobtui.tui.widgets.item_table import ItemTable
from lobtui.tui.widgets.picture import Picture
from lobtui.tui.widgets.titles import titled

_WIDE = 130
_BESIDE = 13  # columns for the run's name, the gaps, the scroll bar and the sign that there is more
_NAMED = 12  # runs, in the question before they are removed
_CHANGING = ("tag", "note", "remove")


class RunsPane(Pane):
    """Every run in the workspace, from this and other sessions and from the command line.

    `changed` has the settings that differ from the study of that name, and Settings has a column for each key on which
    the runs differ. Mark runs to compare, combine, tag or remove them together. A removed run still counts as a look.
    """

    VIEWS = ("Results", "Settings")
    BINDINGS = [
        Binding("enter", "open", "Open", show=False),
        Binding("m,space", "mark", "Mark"),
        Binding("M", "mark_all", "Mark all that are shown, or none", show=False),
        Binding("c", "compare", "Compare"),
        Binding("t", "tag", "Tag"),
        Binding("a", "note", "Note"),
        Binding("x", "remove", "Remove"),
        Binding("w", "where", "Choose runs by SQL", show=False),
        Binding("v", "view(1)", "Results or Settings", show=False),
        Binding("b", "combine", "Combine", show=False),
        Binding("e", "export", "HTML report", show=False),
        Binding("u", "use", "Use its study", show=False),
        Binding("y", "copy", "Copy its id", show=False),
        Binding("escape", "clear", "Clear the marks, and then the SQL", show=False),
    ]

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self._asked: object = None  # the runs that were last sent to be listed
        self._all: dict[Run, Listing] | None = None
        self._listed: dict[Run, Listing] = {}  # those that meet `_where`, newest first
        self._states: dict[Run, RunState] = {}
        self._names: dict[str, str] = {}
        self._where, self._marked = "", list[Run]()
        self._cells: dict[Run, tuple[object, dict[str, Text]]] = {}

    def compose(self) -> ComposeResult:
        yield Static(classes="views")
        yield titled(ItemTable[Run](), "Runs")
        yield titled(Picture(), "About")

    @property
    def rows(self) -> ItemTable[Run]:
        return self.query_one(ItemTable)

    def origins(self) -> frozenset[bool]:
        return frozenset(state.about.simulated for _, state in self.app.session.runs())

    def focus_main(self) -> None:
        self.rows.focus()

    def applies(self, action: str) -> bool:
        if action == "clear":
            return bool(self._marked or self._where)
        if action in ("where", "view"):
            return bool(self._all)
        if action in _CHANGING and not self.app.live:
            return False
        if action in ("compare", "combine"):
            return len({*self._marked, self.rows.current} - {None}) > 1
        return self.rows.current is not None

    # Listing.

    def entered(self) -> None:
        self._asked = None  # another process may have written a tag or a note
        super().entered()

    def sync(self) -> None:
        if (runs := self.app.session.runs()) != self._asked:
            self._asked = runs
            self.background("list", partial(self._read, runs, self._where), self._arrived, self._failed)
        super().sync()

    def _read(self, runs: Sequence[tuple[Run, RunState]], where: str) -> tuple[dict[Run, Listing], list[Run]]:
        listed = views.listings(self.app.session.workspace, runs, use_cache=self.app.live)
        return listed, list(tidying.matching(listed, where) if where and listed else listed)

    def _arrived(self, found: tuple[dict[Run, Listing], list[Run]]) -> None:
        self._all, kept = found
        self._listed = {run: self._all[run] for run in reversed(kept)}
        self._states, self._names = dict(self.app.session.runs()), short_ids(run.id for run in self._all)
        self._marked = [run for run in self._marked if run in self._all]
        self.redraw()

    def _failed(self, error: Exception) -> None:
        self.app.complain(error)
        if self._where:  # it may name a key that only a removed run had
            self._where = ""
            self._reload()

    def _reload(self) -> None:
        self._asked = None
        self.sync()

    def subject(self) -> object:
        return list(self._marked)

    def draw(self) -> None:
        listings = list(self._listed.values())
        headings, cells, values = (self._results if self.view == "Results" else self._settings)(listings)
        marked = set(self._marked)
        names = [plain(("* " if run in marked else "  ") + self._names[run.id]) for run in self._listed]
        for name, run in zip(names, self._listed, strict=True):
            name.style = f"bold {self.style.series[1]}" if run in marked else ""
        rows = [[name, *(own[heading] for heading in headings)] for name, own in zip(names, cells, strict=True)]
        values["run"] = [row.run for row in listings]
        words = [run_list.keywords(row) for row in listings]
        self.rows.fill(["run", *headings], list(self._listed), rows, values, words)
        count = "" if self._all is None else counted(len(self._all), "run")
        hint = plain("m marks runs, and c compares them" if len(listings) > 1 else "", self.style.muted)
        self.show_views(
            plain(f"{len(listings):,} of {count}" if self._where else count, "bold"),
            plain(f"{len(marked):,} marked", self.style.series[1]) if marked else hint,
        )
        titled(self.rows, f"Runs where {self._where}" if self._where else "Runs")
        self._describe()

    def _result_cells(self) -> list[dict[str, Text]]:
        """Each listed run's cells. They are kept, since every mark draws the table again."""
        for run, row in self._listed.items():
            drawn_for = (row, self.style, self.size.width)
            if run not in self._cells or self._cells[run][0] != drawn_for:
                self._cells[run] = drawn_for, run_list.screen_cells(self.style, row, self.size.width < _WIDE)
        return [self._cells[run][1] for run in self._listed]

    def _results(self, listings: list[Listing]) -> tuple[list[str], list[dict[str, Text]], dict[str, Any]]:
        cells = self._result_cells()
        order = ["study", "status", "data", "model", "AUC", "net", "daily Sharpe", "tags", "changed", "note", "created"]
        if self.size.width < _WIDE and cells:
            ahead, cells = run_list.narrowed(cells, self.size.width - _BESIDE)
            order = list(dict.fromkeys([*ahead, *order]))
        values = {
            "AUC": [row.direction_auc for row in listings],
            "net": [row.net for row in listings],
            "daily Sharpe": [row.daily_sharpe for row in listings],
        }
        return run_list.filled(cells, order), cells, values

    def _settings(self, listings: list[Listing]) -> tuple[list[str], list[dict[str, Text]], dict[str, Any]]:
        keys = run_list.short_keys(views.differing(listings), taken=["run", "study", "AUC", "net"])
        cells = [
            own | {name: plain(run_list.setting_of(row, key)) for key, name in keys.items()}
            for row, own in zip(listings, self._result_cells(), strict=True)
        ]
        return ["study", *run_list.filled(cells, ["AUC", "net"]), *keys.values()], cells, self._results(listings)[2]

    def on_data_table_row_highlighted(self) -> None:
        self._describe()

    def _describe(self) -> None:
        run, about = self.rows.current, self.query_one(Picture)
        titled(about, f"Run {run.id}" if run else "About")
        if run in self._listed:
            about.show(run_list.about(self.style, self._listed[run], self._states.get(run, RunState()).message))
        elif self._all is None:
            about.show(Group())
        else:
            none = "No run matches. Esc shows all." if self._all else "No runs here. Press ctrl+r to launch a study."
            about.show(plain(none, self.style.muted))
        self.refresh_bindings()

    def action_where(self) -> None:
        def accept(text: str) -> None:
            if text and self._all:
                tidying.matching(self._all, text)  # so that a mistake keeps the dialog open
            self._where = text
            self._reload()

        hint = "Columns of the `runs` view, and study keys: label.horizon = 5 AND 'best' IN tags"
        self.app.push_screen(Ask("Show the runs where", accept, self._where, hint))

    # Marks.

    def _chosen(self) -> Run:
        if self.rows.current is None:
            raise InputError("There is no run here yet. Press ctrl+r to launch one.")
        return self.rows.current

    def action_mark(self) -> None:
        run = self._chosen()
        if run in self._marked:
            self._marked.remove(run)
        else:
            self._marked.append(run)
        self.sync()
        self.rows.action_cursor_down()

    def action_mark_all(self) -> None:
        shown = self.rows.items
        self._marked = [] if set(shown) == set(self._marked) else shown
        self.sync()

    def action_clear(self) -> None:
        if self._marked:
            self._marked = []
        else:
            self._where = ""
        self._reload()

    def _to_change(self) -> list[Run]:
        """The marked runs that pass the filter, or else the one under the cursor. A hidden run is never changed."""
        marked = set(self._marked)
        return [run for run in self.rows.items if run in marked] or [self._chosen()]

    def _several(self, verb: str) -> list[Run]:
        """The marked runs, or the one mark and the run under the cursor. A sweep stands for its winner."""
        marked = self._marked if len(self._marked) > 1 else [*self._marked, self._chosen()]
        runs = list(dict.fromkeys(winner_of(run) for run in marked if run.events.exists()))
        if len(runs) < 2:
            raise InputError(f"Mark two different runs with m, then {verb} them.")
        return runs

    # What is done with runs.

    async def on_data_table_row_selected(self) -> None:
        await self.run_action("open")

    async def action_open(self) -> None:
        self.app.select(self._chosen())
        results = self.app.state and self.app.state.status == "finished" and self.app.state.about.is_run
        await self.app.action_go("evaluate" if results else self.app.watching)

    def action_combine(self) -> None:
        from lobtui.charts.combination import combination
        from lobtui.sessions.combination import Method, combine

        strategies = [(run, None) for run in self._several("combine")]

        def chosen(method: Any) -> None:
            if method:
                self.background(
                    "combine",
                    lambda: combination(self.style, combine(strategies, fit=None if method == "equal" else method)),
                    lambda page: self.app.push_screen(Viewer("Combination", page)),
                )

        self.app.push_screen(Choose("Weights", [(name, Text(name)) for name in ("equal", *get_args(Method))]), chosen)

    def action_compare(self) -> None:
        from lobtui.charts.comparison import FEW, comparison

        runs = self._several("compare")
        if len(runs) > FEW:
            self.app.tell(f"Comparing {len(runs):,} runs...", 2)
        self.background(
            "compare",
            partial(comparison, self.style, [(run, None) for run in runs]),
            lambda page: self.app.push_screen(Viewer("Comparison", page)),
        )

    def action_tag(self) -> None:
        runs = self._to_change()
        shared = set.intersection(*(set(run.annotations().tags) for run in runs))

        def accept(text: str) -> None:
            tidying.retag(runs, add=[text], remove=shared - set(tidying.tags_in([text])))
            self._reload()

        heading = f"Tags on run {runs[0].id}" if len(runs) == 1 else f"Tags on {len(runs):,} marked runs"
        self.app.push_screen(Ask(heading, accept, " ".join(sorted(shared)), "Words, with spaces between"))

    def action_note(self) -> None:
        run = self._chosen()

        def accept(text: str) -> None:
            run.save_note(text)
            self.app.record(Noted(text, run.id))
            self._reload()

        self.app.push_screen(Ask(f"Note on run {run.id}", accept, run.note()))

    def action_remove(self) -> None:
        runs, session = self._to_change(), self.app.session
        tidying.require_removable(session.workspace, runs)

        def remove() -> None:
            tidying.remove(session.workspace, runs)
            session.scan()

        def removed(_: None) -> None:
            if self.app.selected in runs:
                self.app.select(next((run for run, _ in reversed(session.runs())), None))
            self.app.tell(f"Removed {counted(len(runs), 'run')}.", 2)
            self._reload()

        question = tidying.removal_question(runs)
        if len(runs) > 1:
            names = " ".join(self._names[run.id] for run in runs[:_NAMED])
            question += f"\n{names}" + (f" and {len(runs) - _NAMED:,} more" if len(runs) > _NAMED else "")
        self.app.push_screen(Confirm(question, lambda: self.background("remove", remove, removed)))

    def action_export(self) -> None:
        from lobtui.charts.report import as_html

        run = self._chosen()

        def write(path: Path) -> None:
            files.write_text(path, as_html(run))

        self.ask_to_export(f"{run.id}.html", write, "One self-contained page, to send to a colleague")

    async def action_use(self) -> None:
        self.app.open_study(str(self._chosen().study_file))
        await self.app.action_go("study")

    def action_copy(self) -> None:
        self.app.copy(self._chosen().id)
