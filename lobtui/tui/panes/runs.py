from functools import partial
from pathlib import Path
from typing import Any, get_args

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Input, Static

from lobtui import files
from lobtui.charts import listings
from lobtui.charts.style import number, plain
from lobtui.errors import InputError
from lobtui.events.fold import RunState
from lobtui.events.types import Noted
from lobtui.sessions import views
from lobtui.sessions.folders import Run, winner_of
from lobtui.text import counted
from lobtui.tui.panes.base import Pane
from lobtui.tui.widgets.dialogs import Ask, Choose, Confirm, Line, Viewer
from lobtui.tui.widgets.item_table import ItemTable

_ORDERS = ("created", "daily_sharpe", "net", "direction_auc", "study", "grade")
_WIDE = 120


class RunsPane(Pane):
    """Every run in the workspace, from this and other sessions and from the command line.

    Mark two or more to compare their curves and see where their studies differ, or to combine their strategies.
    """

    BINDINGS = [
        Binding("enter", "open", "Open"),
        Binding("m,space", "mark", "Mark"),
        Binding("c", "compare", "Compare"),
        Binding("b", "combine", "Combine"),
        Binding("s", "sort", "Sort"),
        Binding("slash", "filter", "Filter"),
        Binding("a", "annotate", "Annotate"),
        Binding("e", "export", "HTML report", show=False),
        Binding("u", "use", "Use its study", show=False),
        Binding("y", "copy", "Copy its id", show=False),
        Binding("x", "delete", "Delete", show=False),
        Binding("escape", "leave_filter", "Clear the filter", show=False),
    ]

    def __init__(self, id: str) -> None:
        super().__init__(id)
        self._order, self._marked = 0, list[Run]()
        self._listings: dict[Run, tuple[RunState, views.Listing]] = {}

    def compose(self) -> ComposeResult:
        yield Static(classes="views")
        yield Line(placeholder="filter: any words of a run's study, data, status, grade or note")
        yield ItemTable[Run]()
        yield Static(id="about-run")

    @property
    def rows(self) -> ItemTable[Run]:
        return self.query_one(ItemTable)

    def focus_main(self) -> None:
        self.rows.focus()

    def subject(self) -> object:
        return (self.app.session.runs(), self.query_one(Line).value, self._order, list(self._marked))

    def _listing(self, run: Run, state: RunState) -> views.Listing:
        if run not in self._listings or self._listings[run][0] is not state:
            self._listings[run] = state, views.listing(run, state)
        return self._listings[run][1]

    def draw(self) -> None:
        key, words = _ORDERS[self._order], self.query_one(Line).value.lower().split()
        listed = {run: self._listing(run, state) for run, state in reversed(self.app.session.runs())}
        kept = [
            run
            for run, row in listed.items()
            if all(word in " ".join(map(str, vars(row).values())).lower() for word in words)
        ]
        ranked = sorted(
            (run for run in kept if getattr(listed[run], key) is not None),
            key=lambda run: getattr(listed[run], key),
            reverse=key not in ("study", "grade"),
        )
        ranked += [run for run in kept if getattr(listed[run], key) is None]
        headings = [
            "run",
            "study",
            "status",
            "grade",
            "dir. AUC",
            "net",
            "daily Sharpe",
            "data",
            "created (UTC)",
            "note",
        ]
        count = len(headings) if self.size.width >= _WIDE else 6
        self.rows.fill(headings[:count], ranked, [self._cells(run, listed[run])[:count] for run in ranked])
        marked = Text(f"{len(self._marked)} marked" if self._marked else "", self.style.series[1])
        self.show_views(
            Text(counted(len(ranked), "run"), "bold"), Text(f"by {key.replace('_', ' ')}", self.style.muted), marked
        )
        self._describe()

    def _cells(self, run: Run, row: views.Listing) -> list[Text]:
        _, study, status, grade, data, auc, net = listings.run_cells(self.style, row)
        name = plain(("* " if run in self._marked else "  ") + run.id[-11:])
        return [
            name,
            study,
            status,
            grade,
            auc,
            net,
            Text(number(row.daily_sharpe, "+.2f")),
            data,
            Text(row.created),
            plain(row.note),
        ]

    def on_data_table_row_highlighted(self) -> None:
        self._describe()

    def _describe(self) -> None:
        text = "No runs here. Press ctrl+r to launch the current study."
        if (run := self.rows.current) is not None:
            state, row = self._listings[run]
            data = f"{row.data} (simulated)" if row.simulated else row.data
            text = f"{run.id}  {data}\n{row.note or state.message}"
        self.set_text("#about-run", plain(text, self.style.muted))

    def _chosen(self) -> Run:
        if self.rows.current is None:
            raise InputError("There is no run here yet. Press ctrl+r to launch one.")
        return self.rows.current

    async def on_data_table_row_selected(self) -> None:
        await self.run_action("open")

    async def action_open(self) -> None:
        self.app.select(self._chosen())
        results = self.app.state and self.app.state.status == "finished" and not self.app.state.about.is_sweep
        await self.app.action_go("evaluate" if results else self.app.watching)

    def action_mark(self) -> None:
        run = self._chosen()
        self._marked.remove(run) if run in self._marked else self._marked.append(run)
        self.sync()
        self.rows.action_cursor_down()

    def _several(self, verb: str) -> list[Run]:
        marked = self._marked if len(self._marked) > 1 else [*self._marked, self._chosen()]
        runs = list(dict.fromkeys(winner_of(run) for run in marked if run.events.exists()))
        if len(runs) < 2:
            raise InputError(f"Mark runs with m, then {verb} them.")
        return runs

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
        from lobtui.charts.comparison import comparison

        runs = self._several("compare")
        self.background(
            "compare",
            partial(comparison, self.style, [(run, None) for run in runs]),
            lambda page: self.app.push_screen(Viewer("Comparison", page)),
        )

    def action_sort(self) -> None:
        self._order = (self._order + 1) % len(_ORDERS)
        self.sync()

    def action_filter(self) -> None:
        self.query_one(Line).add_class("open").focus()

    def on_input_changed(self, event: Input.Changed) -> None:
        self.sync()

    def on_input_submitted(self) -> None:
        self.focus_main()

    def action_leave_filter(self) -> None:
        self.query_one(Line).remove_class("open").clear()
        self.focus_main()

    def action_annotate(self) -> None:
        self.app.require_live()
        run = self._chosen()

        def accept(text: str) -> None:
            run.save_note(text)
            self.app.record(Noted(text, run.id))
            self._listings.pop(run, None)
            self.redraw()

        self.app.push_screen(Ask(f"Note on run {run.id}", accept, run.note()))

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

    def action_delete(self) -> None:
        from lobtui.jobs import runs

        self.app.require_live()
        run = self._chosen()

        def delete() -> None:
            runs.delete(run)
            self.app.session.scan()

        self.app.push_screen(
            Confirm(f"Delete run {run.id}, with its models and results? It still counts as a look.", delete)
        )
