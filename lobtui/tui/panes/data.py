from functools import partial
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from lobtui.charts import holding as closer
from lobtui.charts import imports, listings
from lobtui.charts.style import plain
from lobtui.data import catalog, facts, feeds
from lobtui.data.holdings import Holding, holdings, parts_of_symbol
from lobtui.data.options import ImportOptions
from lobtui.data.statement import Statement
from lobtui.data.store import Part, Pool, Store, shown
from lobtui.errors import InputError, explain
from lobtui.events.fold import RunState
from lobtui.results.imports import ImportReport
from lobtui.results.tasks import FetchReport
from lobtui.text import counted, slug
from lobtui.tui.panes.base import Pane
from lobtui.tui.widgets.dialogs import Ask, Confirm, Form, Viewer
from lobtui.tui.widgets.importing import PickData, ReviewImport
from lobtui.tui.widgets.item_table import ItemTable
from lobtui.tui.widgets.picture import Picture

_FETCH = {
    "symbols": "default: 13 coins against USDT",
    "source": "binance or fred; default: binance",
    "interval": "default: 1h",
    "start": "YYYY-MM-DD; default: as early as there is",
    "end": "YYYY-MM-DD; default: now",
}
_FACTS = {
    "venue": "such as XNYS, XSHG, XCME or binance",
    "prices": "adjusted or raw, for splits and dividends",
    "stamp": "open or close: the end of a bar that its time marks",
    "timezone": "of the file's times; default: the venue's",
    "symbols": "names, or all for those listed; default: this one",
}
_RECORD = {"symbols": "such as BTCUSDT", "levels": "up to 100; default: 20", "seconds": "default: until stopped"}


class DataPane(Pane):
    """All that the store holds, with what its import counted: days of a book, bars, series, members and sectors.

    Import shows how it reads the files, with their first rows, and takes corrections before it stores them.
    Where a book's day was imported twice, both copies are kept, and the views show the longer, deeper or newer one.
    Pieces of a symbol's bars are united. Fetch downloads what the store lacks, from Binance or FRED. Record adds
    Binance's live book to the store, and is watched and stopped as a run is. Venue states where a symbol trades,
    whether its prices are adjusted and how its times are written. A venue with a question mark is a guess.
    """

    BINDINGS = [
        Binding("i", "import", "Import"),
        Binding("f", "fetch", "Fetch"),
        Binding("r", "record", "Record"),
        Binding("enter", "open", "Open in Book", show=False),
        Binding("e", "export", "Export"),
        Binding("v", "state", "Venue"),
        Binding("x", "remove", "Remove"),
        Binding("slash", "filter", "Filter"),
    ]
    _filter = ""
    _message = Text()
    _store: Store | None = None
    _held: dict[str, Holding] = {}
    _pictured: object = None

    def compose(self) -> ComposeResult:
        yield Static(classes="views")
        yield ItemTable[str]()
        yield Picture(can_focus=False)

    @property
    def rows(self) -> ItemTable[str]:
        return self.query_one(ItemTable)

    def focus_main(self) -> None:
        self.rows.focus()

    def entered(self) -> None:
        super().entered()
        self.ensure_data()

    def subject(self) -> object:
        stores = (store(self.app.session.workspace) for store in (catalog.own_store, catalog.sample_store))
        return [store.stamp() for store in stores], self._filter, self._message

    def draw(self) -> None:
        pool = catalog.current(self.app.session.workspace)
        self._store = pool.store if pool else None
        stored = pool.store.parts() if pool else []
        visible, words = {part.id for part in shown(stored)}, self._filter.lower().split()
        self._held, cells = {}, []
        for held in holdings(stored):
            part, dates = held.parts[-1], " to ".join(dict.fromkeys(held.dates))
            kind = f"book L{part.levels}" if held.kind == "book" else f"{held.interval} {held.kind}".strip()
            if all(word in f"{held.symbol} {kind} {dates} {part.source}".lower() for word in words):
                self._held[held.key] = held
                symbol, rows = plain(held.symbol), Text(f"{held.rows:,}", justify="right")
                symbol.truncate(16, overflow="ellipsis")
                source = Text("simulated", self.style.warn) if held.simulated else plain(part.source)
                if part.id not in visible:
                    source.append(" hidden", self.style.warn)
                if pool and pool.seal and held.kind not in ("members", "sectors") and held.dates[1] >= pool.seal.date:
                    source.append(" sealed" if held.dates[0] >= pool.seal.date else " part sealed", self.style.warn)
                cells.append([symbol, plain(kind), plain(dates), rows, source, self._venue(held)])
        self.rows.fill(["symbol", "kind", "dates", "rows", "source", "venue"], list(self._held), list(cells))
        total = listings.tally(list(self._held.values()))
        heading = plain(f"{total}, matching {self._filter!r}" if words else total, "bold")
        self.show_views(*filter(None, [self._message, heading]))
        self._show_closer()

    def _venue(self, held: Holding) -> Text:
        if held.kind not in ("book", "bars") or held.parts[-1].instrument == "normalised":
            return Text()
        name, source = facts.venue(held.parts[-1])
        return plain(f"{name}?", self.style.warn) if source == "guess" else plain(name)

    def on_data_table_row_highlighted(self) -> None:
        self._show_closer()

    def _show_closer(self) -> None:
        picture, held = self.query_one(Picture), self._held.get(self.rows.current or "")
        seal = catalog.seal(self.app.session.workspace)
        if self._pictured == (held, self.style, seal):
            return
        self._pictured = pictured = held, self.style, seal

        def arrived(content: Any) -> None:
            if self._pictured is pictured:
                picture.show(content, fills=bool(held and held.interval))

        if held is None or self._store is None:
            arrived(self.empty("Nothing here. Press i to import a file, a folder or an archive, or f to fetch bars."))
        elif held.kind == "book":
            arrived(closer.day(self.style, held))
        else:
            self.background("closer", partial(closer.contents, self.style, self._store, held, seal), arrived)

    def _say(self, text: str) -> None:
        self._message = plain(text, self.style.series[1])
        self.sync()

    def _failed(self, what: str, left: str, error: Exception) -> None:
        self._say(f"The {what} failed, and {left}")
        self.app.show_text(f"The {what} failed", explain(error)[0])

    def action_import(self) -> None:
        self.app.require_live()
        self.app.push_screen(PickData("Import market data"), self.app.guarded(self._review))

    def _review(self, path: Path | None) -> None:
        if path:
            review = ReviewImport(path, self.style, partial(self.app.import_job, [path], dry_run=True))
            self.app.push_screen(review, self.app.guarded(partial(self._import, path, review)))

    def _import(self, path: Path, review: ReviewImport, options: ImportOptions | None) -> None:
        if options is None:
            return

        def done(found: ImportReport) -> None:
            others = f"; passed over {counted(len(found.passed_over), 'other file')}" if found.passed_over else ""
            what = "day" if all(group.kind == "book" for group in found.groups) else "piece"
            self._say(f"Imported {counted(len(found.ids), what)}, {found.new} new{others}")
            if not review.was_shown(options):
                self.app.push_screen(Viewer(f"Imported {path.name}", imports.report(self.style, found)))

        self._say(f"Importing {path.name}")
        work = partial(self.app.import_job, [path], options, partial(self.app.call_from_thread, self._say))
        self.background(f"import {path}", work, done, partial(self._failed, "import", "the store is as it was"))

    def action_fetch(self) -> None:
        self.app.require_live()
        self.app.push_screen(Form("Fetch bars or series", _FETCH, self._fetch))

    def _fetch(self, typed: dict[str, Any]) -> None:
        from lobtui.jobs import tasks

        job = feeds.Fetch(feeds.split(typed.pop("symbols", "")), typed.pop("source", "binance").lower(), **typed)

        def show(state: RunState) -> None:
            self.app.while_wanted(state)
            if (stage := state.stage).total:
                self.app.call_from_thread(self._say, f"Fetching {stage.done + 1} of {stage.total}, {stage.name}")

        def done(report: FetchReport) -> None:
            self._say(f"Fetched {counted(sum(row.new_rows for row in report.symbols), 'new row')}")
            if any(row.error or row.notes for row in report.symbols):
                self.app.show_text("What was fetched", listings.fetched(report))

        self._say("Fetching")
        work = partial(tasks.fetch, self.app.session.workspace, job, show)
        self.background(f"fetch {job}", work, done, partial(self._failed, "fetch", "what came is kept"))

    def action_record(self) -> None:
        self.app.require_live()
        self.app.push_screen(Form("Record Binance's live book", _RECORD, self._record))

    def _record(self, typed: dict[str, str]) -> None:
        from lobtui.jobs.feeds import record

        if not all(typed.get(name, "0").isdecimal() for name in ("levels", "seconds")):
            raise InputError("The levels and the seconds must be whole numbers.")
        seconds = int(typed["seconds"]) if "seconds" in typed else None
        job = feeds.Record(feeds.split(typed.get("symbols", "")), int(typed.get("levels", 20)), seconds)
        self.app.select(record(self.app.session.workspace, self.app.session.stored, job))
        self._say("Recording; press 5 to watch or stop it")

    def _chosen(self) -> tuple[Store, Holding]:
        held = self._held.get(self.rows.current or "")
        if self._store is None or held is None:
            raise InputError("There is nothing here yet. Press i to import data.")
        return self._store, held

    async def on_data_table_row_selected(self) -> None:
        await self.run_action("open")

    async def action_open(self) -> None:
        held = self._chosen()[1]
        if held.kind == "book":
            await self.app.open_book(held.symbol, held.dates[0], 0)
        else:
            self.app.tell(f"Only a book opens on the Book screen. Press 2 to query the view {held.kind}.")

    def action_export(self) -> None:
        from lobtui.data import extracts

        store, held = self._chosen()
        workspace = self.app.session.workspace
        write = partial(extracts.write, workspace, Pool(store, list(held.parts), catalog.seal(workspace)))
        self.ask_to_export(f"{slug(held.symbol)}_{_which(held)}.parquet", write)

    def _own_chosen(self) -> tuple[Store, Holding]:
        self.app.require_live()
        store, held = self._chosen()
        if store != catalog.own_store(self.app.session.workspace):
            raise InputError("This is the bundled sample. It steps aside when you import data of your own.")
        return store, held

    def action_state(self) -> None:
        store, held = self._own_chosen()
        self.app.push_screen(Form(f"State facts about {held.symbol}", _FACTS, partial(self._state, store, held)))

    def _state(self, store: Store, held: Holding, typed: dict[str, Any]) -> None:
        from lobtui.data import restating
        from lobtui.venues import profiles

        workspace, names, stored = self.app.session.workspace, typed.pop("symbols", ""), store.parts()
        if names == "all":
            parts = [part for listed in self._held.values() for part in listed.parts]
        else:
            parts = [
                part
                for name in names.replace(",", " ").split() or [held.symbol]
                for part in parts_of_symbol(stored, name)
            ]
        statement = Statement(**typed)
        if statement.venue:
            profiles.named(statement.venue, workspace)  # so that a mistake is shown in the form

        def done(stated: list[Part]) -> None:
            self._say(f"Stated the facts of {counted(len({part.symbol for part in stated}), 'symbol')}")

        self._say("Stating")
        work = partial(restating.state, workspace, parts, statement)
        self.background("state", work, done, partial(self._failed, "statement", "the store is as it was"))

    def action_remove(self) -> None:
        store, held = self._own_chosen()
        lost = "It was recorded, so there is no other copy." if held.recorded else "Its source files are not touched."
        question = f"Remove {held.symbol} {_which(held)} from the store? {lost}"
        self.app.push_screen(Confirm(question, partial(store.remove, list(held.parts))))

    def action_filter(self) -> None:
        accept = partial(setattr, self, "_filter")
        self.app.push_screen(Ask("Filter by symbol, kind, date or source", accept, self._filter))


def _which(held: Holding) -> str:
    return held.dates[0] if held.kind == "book" else held.interval or held.kind
