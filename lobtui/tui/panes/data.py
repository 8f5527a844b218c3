from functools import partial
from pathlib import Path
from typing import Any

from rich.console import Group
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import DataTable, Static

from lobtui.charts import axes, listings
from lobtui.charts.look import plain
from lobtui.data import catalog
from lobtui.data.options import ImportOptions, parse_columns
from lobtui.data.store import Part, Pool, Store, shown
from lobtui.errors import InputError, explain
from lobtui.text import counted, slug
from lobtui.tui.panes.base import Pane
from lobtui.tui.widgets.dialogs import Ask, Confirm, PickData
from lobtui.tui.widgets.picture import Picture
from lobtui.tui.widgets.rows import Rows


class DataPane(Pane):
    """Every day in the store, with what its import counted. No row was dropped for any of it.

    Where a day was imported twice, both copies are kept, and the views show the longer, deeper or newer one.
    """

    BINDINGS = [
        Binding("i", "import", "Import"),
        Binding("enter", "open", "Open in Book"),
        Binding("e", "export", "Export"),
        Binding("x", "remove", "Remove"),
        Binding("slash", "filter", "Filter"),
    ]
    _filter = ""
    _message = Text()

    def compose(self) -> ComposeResult:
        yield Static(classes="views")
        yield Rows[Part]()
        yield Picture(can_focus=False)

    @property
    def rows(self) -> Rows[Part]:
        return self.query_one(Rows)

    def focus_main(self) -> None:
        self.rows.focus()

    def entered(self) -> None:
        super().entered()
        self.ensure_data()

    def subject(self) -> object:
        workspace = self.app.sitting.workspace
        manifests = (store(workspace).root / "manifest.json" for store in (catalog.own_store, catalog.sample_store))
        return [path.exists() and path.stat().st_mtime_ns for path in manifests], self._filter, self._message

    def _store(self) -> Store | None:
        books = catalog.current(self.app.sitting.workspace)
        return books.store if books else None

    def draw(self) -> None:
        store = self._store()
        stored = store.parts() if store else []
        visible = {part.id for part in shown(stored)}
        parts = [part for part in stored if self._filter.lower() in f"{part.symbol} {part.date} {part.source}".lower()]
        parts.sort(key=lambda part: (part.symbol, part.date))
        cells = [
            [
                *map(plain, (part.symbol, part.date, part.source)),
                *(Text(f"{count:,}", justify="right") for count in (part.levels, part.rows, part.quality.executions)),
                Text("simulated " * part.simulated + "hidden" * (part.id not in visible), self.look.warn),
            ]
            for part in parts
        ]
        self.rows.fill(["symbol", "date", "source", "levels", "rows", "trades", ""], parts, list(cells))
        total = f"{counted(len(parts), 'day')}, {counted(sum(part.rows for part in parts), 'row')}"
        self.show_views(plain(total + f", matching {self._filter!r}" * bool(self._filter), "bold"), self._message)
        self._show_quality()

    def on_data_table_row_highlighted(self) -> None:
        self._show_quality()

    def _show_quality(self) -> None:
        picture, part = self.query_one(Picture), self.rows.current
        if part is None:
            picture.show(self.empty("No days here. Press i to import a file, a folder or an archive."))
            return
        first, last = (axes.instant(ts, part.timezone, "%H:%M:%S") for ts in (part.first_ts_ns, part.last_ts_ns))
        origin = plain(f"{part.origin}\n{first} to {last} {part.timezone}, {part.instrument}", self.look.muted)
        picture.show(Group(origin, listings.quality(self.look, part)))

    def _say(self, text: str) -> None:
        self._message = plain(text, self.look.series[1])
        self.sync()

    def action_import(self) -> None:
        self.app.require_live()
        self.app.push_screen(PickData("Import market data"), self.app.guarded(self._import))

    def _import(self, picked: tuple[Path, dict[str, str]] | None) -> None:
        if picked is None:
            return
        path, typed = picked
        columns = parse_columns(filter(None, typed.get("columns", "").split(",")))
        options = ImportOptions(typed.get("symbol"), typed.get("date"), typed.get("timezone"), columns=columns)

        def done(found: dict[str, Any]) -> None:
            others = f"; passed over {counted(found['passed_over'], 'other file')}" * bool(found["passed_over"])
            self._say(f"Imported {counted(len(found['ids']), 'day')}, {found['new']} new{others}")

        def failed(error: Exception) -> None:
            self._say("The import failed, and the store is as it was")
            self.app.show_text("The import failed", explain(error)[0])

        self._say(f"Importing {path.name}")
        self.background(f"import {path}", partial(self.app.import_job, [path], options, self._say), done, failed)

    def _chosen(self) -> tuple[Store, Part]:
        store, part = self._store(), self.rows.current
        if store is None or part is None:
            raise InputError("There is no day here yet. Press i to import one.")
        return store, part

    async def on_data_table_row_selected(self, event: DataTable.RowSelected) -> None:
        await self.run_action("open")

    async def action_open(self) -> None:
        part = self._chosen()[1]
        await self.app.open_book(part.symbol, part.date, 0)

    def action_export(self) -> None:
        from lobtui.pipeline import exports

        store, part = self._chosen()
        write = partial(exports.dataset, self.app.sitting.workspace, Pool(store, [part]))
        self.ask_to_export(f"{slug(part.symbol)}_{part.date}.parquet", write)

    def action_remove(self) -> None:
        self.app.require_live()
        store, part = self._chosen()
        if store != catalog.own_store(self.app.sitting.workspace):
            raise InputError("This is the bundled sample. It steps aside when you import data of your own.")
        question = f"Remove {part.symbol} {part.date} from the store? The files that it came from are not touched."
        self.app.push_screen(Confirm(question, partial(store.remove, [part])))

    def action_filter(self) -> None:
        self.app.push_screen(Ask("Filter by symbol, date or source", partial(setattr, self, "_filter"), self._filter))
