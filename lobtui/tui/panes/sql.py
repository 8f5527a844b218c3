from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.widgets import Button, Static, Tree

from lobtui import files
from lobtui.charts import preview
from lobtui.charts.style import plain
from lobtui.data import export, queries
from lobtui.data.sql import QueryError
from lobtui.dataset.sql_features import KEY
from lobtui.errors import InputError, explain
from lobtui.events.types import Queried
from lobtui.text import counted, printable
from lobtui.tui.panes import sql_features, sql_tools
from lobtui.tui.panes.base import Pane
from lobtui.tui.places import Place, open_place, place_of
from lobtui.tui.query import Query
from lobtui.tui.session import Replay
from lobtui.tui.widgets.arrow_table import ArrowTable
from lobtui.tui.widgets.dialogs import Ask, Choose, Confirm, Viewer, unless_replacing
from lobtui.tui.widgets.editor import Editor
from lobtui.tui.widgets.picture import Picture
from lobtui.tui.widgets.titles import titled

_START = """Type a query and press ctrl+j or F5, or press ctrl+o for the library.
F3 has earlier queries, and F2 the views and their columns.
Tab completes a name. Esc leaves the editor, so that digits switch screens."""


class SqlPane(Pane):
    """DuckDB SQL over the views book, trades, runs, predictions, fills, round_trips and orders. It only reads.

    Esc moves between the editor and the result, or cancels a running query. On a row with a symbol and a time, Enter
    opens the Book there, or for bars the price. p plots the column under the cursor, as a line, a scatter and then a
    histogram, with times in the market's zone.

    If the result has symbol, date and seq, i shows how well that column predicts on the study's training rows, and f
    adds the query to the study's features.sql. F lists those queries, to edit or drop one.
    """

    BINDINGS = [
        Binding("ctrl+j,f5", "run", "Run", tooltip="the query"),  # with priority, it would overtake typed keys
        Binding("ctrl+o", "open", "Library"),
        Binding("f3", "history", "History", show=False),
        Binding("ctrl+s", "save", "Save the query", show=False),
        Binding("f2", "catalog", "Catalog", show=False),
        Binding("escape", "escape", "Editor or result; cancel", show=False),
        Binding("enter", "book", "Book", tooltip="at the row's time, or for bars the price"),
        Binding("p", "plot", "Plot"),
        Binding("i", "check", "Rank IC"),
        Binding("f", "feature", "Feature", tooltip="for the study, beside those that it has"),
        Binding("F", "features", "List or drop the study's SQL features", show=False),
        Binding("e", "export", "Export", show=False),
        Binding("y", "copy", "Copy the cell", show=False),
        Binding("greater_than_sign", "page(1)", "Next page", show=False),
        Binding("less_than_sign", "page(-1)", "Previous page", show=False),
    ]
    LIVE_ONLY = ("run", "open", "history", "save", "catalog", "export", "feature", "features", "check")
    _query: Query | None = None
    _busy, _page, _plot = False, 0, -1

    def compose(self) -> ComposeResult:
        with Horizontal():
            yield titled(Tree[str]("views"), "Views")
            with Vertical():
                yield titled(Editor("sql"), "Query")
                with Horizontal(id="query-bar"):
                    yield Button("Run", "primary", compact=True)
                    yield Static(id="query-status")
                with titled(Vertical(id="result"), "Result"):
                    yield ArrowTable()
                    yield Picture()

    def on_mount(self) -> None:
        self.query_one(Button).can_focus = self.query_one(Tree).show_root = False
        self.query_one(Tree).display = self.app.size.width >= 120 and self.app.live
        self._show(self.empty(_START))

    def on_unmount(self) -> None:
        if self._query:
            self._query.cancel()

    @property
    def editor(self) -> Editor:
        return self.query_one(Editor)

    @property
    def grid(self) -> ArrowTable:
        return self.query_one(ArrowTable)

    def applies(self, action: str) -> bool:
        table, query = self.grid.table, self._query
        is_keyed = table is not None and set(KEY) < set(map(str.lower, table.column_names))
        return {
            "plot": table is not None,
            "copy": table is not None and self.grid.display,
            "book": self.grid.has_focus and self._place() is not None,
            "export": table is not None,
            "feature": is_keyed,
            "check": is_keyed,
            "page": bool(table is not None and query and query.pages + query.has_more > 1),
        }.get(action, True)

    @property
    def _text(self) -> str:
        """The query that gave the result."""
        return self._query.text if self._query else self.editor.text

    def _place(self) -> Place | None:
        return place_of(self.grid.row or {}, self._text)

    async def on_data_table_row_selected(self) -> None:
        await self.run_action("book")

    async def action_book(self) -> None:
        if place := self._place():
            await open_place(self.app, place)

    def origins(self) -> frozenset[bool]:
        return self.app.session.origins if self.app.live else super().origins()

    def focus_main(self) -> None:
        self.editor.focus() if self.app.live else self._focus_result()

    def _focus_result(self) -> None:
        (self.grid if self.grid.display else self.query_one(Picture)).focus()

    def entered(self) -> None:
        super().entered()
        if self.app.live:
            self.background(
                "catalog", lambda: sql_tools.catalog(self.app.session.workspace, self.app.pool()), self._list_views
            )

    def _list_views(self, views: dict[str, dict[str, str]]) -> None:
        tree: Tree[str] = self.query_one(Tree).clear()
        for view, columns in views.items():
            node = tree.root.add(Text(view, "bold"), view, expand=view == next(iter(views)))
            for name, kind in columns.items():
                node.add_leaf(Text.assemble(plain(name), (f" {kind.lower()}", self.style.muted)), name)
        self.editor.words = [*views, *(name for columns in views.values() for name in columns), *sql_tools.KEYWORDS]

    def on_tree_node_selected(self, event: Tree.NodeSelected[str]) -> None:
        if event.node.data and not event.node.children:
            self.editor.insert(event.node.data)
            self.editor.focus()

    def subject(self) -> object:
        session = self.app.session
        return session.player.scene.queries[-1:] if isinstance(session, Replay) else None

    def draw(self) -> None:
        if isinstance(session := self.app.session, Replay):
            self._replay(
                next(reversed(session.player.scene.queries), Queried("", 0, error="No query has been run yet."))
            )
        elif self._plot >= 0:  # the theme may have changed
            self._draw_plot(self._plot)

    def _replay(self, query: Queried) -> None:
        self.editor.read_only = True
        self.editor.load_text(printable(query.sql))
        facts = f"{len(query.rows):,} recorded of {counted(query.total, 'row')}, {query.seconds:.2f} s"
        if query.simulated:
            facts += ", simulated data"
        if query.sealed_from:
            facts += f", sealed from {query.sealed_from}"
        self._status("" if query.error else facts)
        self._show(plain(query.error, self.style.bad) if query.error else sql_tools.recorded_table(query))

    def _status(self, text: str) -> None:
        self.set_text("#query-status", plain(text, self.style.muted))

    def _show(self, content: pa.Table | Text, focus: bool = False) -> None:
        is_table, self._plot = isinstance(content, pa.Table), -1
        self.grid.display, self.query_one(Picture).display = is_table, not is_table
        if is_table:
            self.grid.show(content, focus and self.display)
        else:
            self.grid.table = None
            self.query_one(Picture).show(content)
        self.refresh_bindings()

    async def on_button_pressed(self) -> None:
        await self.run_action("escape" if self._busy else "run")

    def action_run(self) -> None:
        self.app.require_live()
        if self._query:
            self._query.cancel()
        self._query = Query(self.app.session.workspace, self.editor.text)
        self._fetch(self._query, 0)

    def _set_busy(self, busy: bool) -> None:
        self._busy, self.query_one(Button).label = busy, "Cancel" if busy else "Run"

    def _fetch(self, query: Query, page: int) -> None:
        is_new = not query.pages

        def done(table: pa.Table) -> None:
            self._set_busy(False)
            self._page, start = page, query.starts[page]
            paged = f"rows {start + 1:,} to {start + len(table):,}; < and > turn pages"
            self._status(
                paged if query.has_more or query.pages > 1 else f"{counted(len(table), 'row')} in {query.seconds:.2f} s"
            )
            self._show(table, focus=True)
            if is_new:
                self.app.record(query.record(table, self.app.simulated))

        def failed(error: Exception) -> None:
            self._set_busy(False)
            self._status("")
            self._show(plain(explain(error)[0], self.style.bad))
            self.app.record(Queried(query.text, 0, error=explain(error)[0][:2000]))
            if isinstance(error, QueryError) and error.place:
                self.editor.move_cursor(error.place)
            if self.display:
                self.editor.focus()

        self._set_busy(True)
        self._status("running; Esc cancels")
        self.background("query", partial(query.page, page), done, failed)

    def action_page(self, step: int) -> None:
        query, page = self._query, self._page + step
        if query and not self._busy and 0 <= page < query.pages + query.has_more:
            self._fetch(query, page)

    def action_escape(self) -> None:
        if self._busy and self._query:
            self._query.cancel()
        elif self._plot >= 0 and not self.editor.has_focus:
            self._plot = len(sql_tools.PLOTS) - 1
            self.action_plot()
        else:
            self._focus_result() if self.editor.has_focus else self.editor.focus()

    def _draw_plot(self, place: int) -> None:
        table, kind = self.grid.table, sql_tools.PLOTS[place]
        assert table is not None
        zone = sql_tools.market_zone(self.app.session.workspace, table, self._text)
        rows = table.take(np.sort(self.grid.order)) if self.grid.filter else table
        plot = sql_tools.plot(self.style, rows, self.grid.column, kind, self._text, zone)
        title = f"{plot.title}, filtered by {self.grid.filter}" if self.grid.filter else plot.title
        self.query_one(Picture).show(replace(plot, title=title), fills=True)

    def action_plot(self) -> None:
        picture, following = self.query_one(Picture), self._plot + 1
        if following < len(sql_tools.PLOTS):
            self._draw_plot(following)
        self._plot = following if following < len(sql_tools.PLOTS) else -1
        self.grid.display, picture.display = self._plot < 0, self._plot >= 0
        self._focus_result()

    def _ran(self) -> tuple[Query, pa.Table]:
        self.app.require_live()
        assert self._query and self.grid.table is not None
        return self._query, self.grid.table

    def action_export(self) -> None:
        self.ask_to_export("result.csv", self._ran()[0].write)

    def action_copy(self) -> None:
        if row := self.grid.row:
            self.app.copy(str(list(row.values())[self.grid.column]))

    def action_feature(self) -> None:
        query, table = self._ran()
        new = sql_features.FeatureQuery(query.text, tuple(sql_tools.feature_columns(table)))

        def add(queries: list[sql_features.FeatureQuery]) -> None:
            queries = sql_features.with_added(queries, new)
            sql_features.give(self.app.draft, queries)
            names = ", ".join(name for each in queries for name in each.names)
            self.app.tell(f"The study now has the features {names}. F lists them, and ctrl+r launches it.")

        self._with_features(add)

    def action_features(self) -> None:
        def show(queries: list[sql_features.FeatureQuery]) -> None:
            if queries:
                self.app.push_screen(sql_features.FeatureList(self.app.draft, queries), self._load)
            else:
                self.app.tell("The study has no SQL features. Press f on a result with symbol, date and seq.")

        self._with_features(show)

    def _with_features(self, use: Callable[[list[sql_features.FeatureQuery]], None]) -> None:
        held = self.app.draft.study().features.sql
        self.background("features", partial(sql_features.described, self.app.session.workspace, held), use)

    def action_check(self) -> None:
        query, table = self._ran()
        numbers = [
            field.name for field in table.schema if export.is_number(field.type) and field.name.lower() not in KEY
        ]
        if not numbers or not set(KEY) <= set(map(str.lower, table.column_names)):
            raise InputError("This needs a result with symbol, date, seq and a column of numbers.")
        chosen, study, workspace = (
            table.column_names[self.grid.column],
            self.app.draft.study(),
            self.app.session.workspace,
        )
        name = chosen if chosen in numbers else numbers[0]
        self.background(
            "check",
            lambda: sql_tools.check_column(workspace, self.app.pool(), study, query.text, name),
            lambda found: self.app.push_screen(
                Viewer("Rank IC and forward returns", preview.column(self.style, found))
            ),
        )

    def action_catalog(self) -> None:
        tree = self.query_one(Tree)
        tree.display = not tree.display
        tree.focus() if tree.display else self.editor.focus()

    def _load(self, text: str | None) -> None:
        if text:  # as an edit, so that ctrl+z brings back what was there
            self.editor.replace(printable(text), (0, 0), self.editor.document.end)
            self.editor.move_cursor((0, 0))
            self.editor.focus()

    def action_open(self) -> None:
        named = queries.named(self.app.session.workspace)
        lines = (
            (name, Text.assemble(plain(f"{name}  "), plain(queries.summary(path), self.style.muted)))
            for name, path in named.items()
        )
        self.app.push_screen(
            Choose("Saved and bundled queries", lines),
            self.app.guarded(lambda name: self._load(name and files.read_text(named[name]))),
        )

    def action_history(self) -> None:
        earlier = [text for text in sql_tools.history(self.app.session.workspace) if text.strip()]
        self.app.push_screen(
            Choose("Earlier queries", ((text, plain(" ".join(text.split()))) for text in earlier)), self._load
        )

    def action_save(self) -> None:
        workspace, text = self.app.session.workspace, self.editor.text

        def accept(name: str) -> Confirm | None:
            path = queries.path_for(workspace, name)
            return unless_replacing(path, partial(files.write_text, path, text.rstrip() + "\n"))

        self.app.push_screen(Ask("Save the query as", accept, help="`lobtui sql NAME` then runs it"))
