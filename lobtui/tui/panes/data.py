from functools import partial
from pathlib import Path
from typing import Any

from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from lobtui import cache
from lobtui.charts import holding as closer
from lobtui.charts import imports, listings
from lobtui.charts.style import plain
from lobtui.data import catalog, facts, feeds
from lobtui.data.holdings import Holding, by_symbol, holdings, parts_of_symbol
from lobtui.data.options import ImportOptions
from lobtui.data.statement import Statement
from lobtui.data.store import Part, Pool, Store, shown
from lobtui.errors import InputError, explain
from lobtui.events.fold import RunState
from lobtui.results.imports import ImportReport
from lobtui.results.tasks import FetchReport
from lobtui.text import counted, slug
from lobtui.tui.panes.base import Pane
from lobtui.tui.places import Place, open_place
from lobtui.tui.widgets.dialogs import Confirm, Form, Viewer
from lobtui.tui.widgets.importing import PickData, ReviewImport
from lobtui.tui.widgets.item_table import ItemTable
from lobtui.tui.widgets.picture import Picture
from lobtui.tui.widgets.titles import titled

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

    A book's days are listed under their symbol. Enter opens a symbol's days, a day's book, or the price of bars.

    Import shows how it reads the files, with their first rows, and takes corrections before it stores them.
    Where a book's day was imported twice, both copies are kept, and the views show the longer, deeper or newer one.
    Pieces of a symbol's bars are united. Fetch downloads what the store lacks, from Binance or FRED. Record adds
    Binance's live book to the store, and is watched and stopped as a run is. Venue states where a symbol trades,
    whether its prices are adjusted and how its times are written. A venue with a question mark is a guess.
    """

    BINDINGS = [
        Binding("enter", "open", "Open"),
        Binding("escape", "back", "Back", tooltip="to all symbols"),
        Binding("i", "import", "Import"),
        Binding("f", "fetch", "Fetch"),
        Binding("r", "record", "Record", show=False),
        Binding("e", "export", "Export", show=False),
        Binding("v", "state", "Venue"),
        Binding("x", "remove", "Remove", show=False),
    ]
    LIVE_ONLY = ("import", "fetch", "record", "state", "remove")
    _symbol: str | None = None  # whose days are listed
    _message = Text()
    _cached = ""  # how large the cache of features is
    _store: Store | None = None
    _held: dict[str, Holding] = {}
    _pictured: object = None

    def compose(self) -> ComposeResult:
        yield Static(classes="views")
        yield titled(ItemTable[str](id="symbols"), "Symbols")
        yield ItemTable[str](id="days")
        yield Picture(can_focus=False)

    @property
    def rows(self) -> ItemTable[str]:
        """The table in view."""
        return self.query_one("#days" if self._symbol else "#symbols", ItemTable)

    def origins(self) -> frozenset[bool]:
        return self.app.session.origins

    def focus_main(self) -> None:
        self.rows.focus()

    def applies(self, action: str) -> bool:
        is_chosen = bool(self._held)
        on_a_row = dict.fromkeys(("open", "export", "state", "remove"), is_chosen)
        return (on_a_row | {"back": self._symbol is not None}).get(action, True)

    def entered(self) -> None:
        super().entered()
        self.ensure_data()
        if self.app.live:
            self.background("cache", partial(cache.summary, self.app.session.workspace), self._show_cached)

    def _show_cached(self, summary: str) -> None:
        self._cached = summary
        self.sync()

    def subject(self) -> object:
        stores = (store(self.app.session.workspace) for store in (catalog.own_store, catalog.sample_store))
        return [store.stamp() for store in stores], self._symbol, self._message, self._cached

    def draw(self) -> None:
        pool = catalog.current(self.app.session.workspace)
        self._store = pool.store if pool else None
        stored = pool.store.parts() if pool else []
        everything = holdings(stored)
        days = [held for held in everything if held.kind == "book" and held.symbol == self._symbol]
        self._symbol = self._symbol if days else None
        self._held = {held.key: held for held in days or by_symbol(everything)}
        visible, seal = {part.id for part in shown(stored)}, pool and pool.seal
        cells = [self._cells(held, visible, seal.date if seal else None) for held in self._held.values()]
        self.rows.fill(["symbol", "kind", "dates", "rows", "source", "venue"], list(self._held), cells)
        if not self.rows.display or self.query_one("#days").display != bool(days):
            for table in self.query(ItemTable):
                table.display = table is self.rows
            self.focus_main()
        if days:
            titled(self.rows, f"Days of {self._symbol}")
        cached = plain("" if days or self._message else self._cached, self.style.muted)
        self.show_views(*filter(None, [self._message, plain(listings.tally(days or everything), "bold"), cached]))
        self.refresh_bindings()
        self._show_closer()

    def _cells(self, held: Holding, visible: set[str], sealed_from: str | None) -> list[Text]:
        part, (first, last) = held.parts[-1], held.dates
        levels = "-".join(map(str, dict.fromkeys(end(each.levels for each in held.parts) for end in (min, max))))
        days = len({each.date for each in held.parts})
        book = f"{days:,} days L{levels}" if days > 1 else f"book L{levels}"
        kind = book if held.kind == "book" else f"{held.interval} {held.kind}".strip()
        symbol = plain(held.symbol)
        symbol.truncate(16, overflow="ellipsis")
        source = Text("simulated", self.style.warn) if held.simulated else plain(part.source)
        if not any(each.id in visible for each in held.parts):
            source.append(" hidden", self.style.warn)
        if sealed_from and held.kind not in ("members", "sectors") and last >= sealed_from:
            source.append(" sealed" if first >= sealed_from else " part sealed", self.style.warn)
        dates = plain(" to ".join(dict.fromkeys(held.dates)))
        return [symbol, plain(kind), dates, Text(f"{held.rows:,}"), source, self._venue(held)]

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
                picture.show(content, fills=bool(held and (held.interval or held.kind == "book")))

        titled(picture, f"{held.symbol} {_which(held)}" if held else "")
        if self._held and held is None:
            arrived(self.empty("Nothing matches the filter. Esc clears it."))
        elif held is None or self._store is None:
            arrived(self.empty("Nothing here. Press i to import a file, a folder or an archive, or f to fetch bars."))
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
            raise InputError("No row matches the filter. Esc clears it.")
        return self._store, held

    async def on_data_table_row_selected(self) -> None:
        await self.run_action("open")

    async def action_open(self) -> None:
        held = self._chosen()[1]
        if held.interval:
            await open_place(self.app, Place(held.symbol, interval=held.interval))
        elif held.kind != "book":
            self.app.tell(f"A list has no prices. Press 2 to query the view {held.kind}.")
        elif len(held.parts) == 1:
            await open_place(self.app, Place(held.symbol, held.dates[0]))
        else:
            self._symbol = held.symbol
            self.rows.reset()
            self.sync()

    def action_back(self) -> None:
        self._symbol = None
        self.sync()

    def action_export(self) -> None:
        from lobtui.data import extracts

        store, held = self._chosen()
        workspace = self.app.session.workspace
        write = partial(extracts.write, workspace, Pool(store, shown(list(held.parts)), catalog.seal(workspace)))
        self.ask_to_export(f"{slug(held.symbol)}_{_which(held).replace(' ', '_')}.parquet", write)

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
            parts = [part for key in self.rows.items for part in self._held[key].parts]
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
        days = len({part.date for part in held.parts}) if held.kind == "book" else 0
        what = f"all {days:,} days of {held.symbol}" if days > 1 else f"{held.symbol} {_which(held)}"
        question = f"Remove {what} from the store? {lost}"
        self.app.push_screen(Confirm(question, partial(store.remove, list(held.parts))))


def _which(held: Holding) -> str:
    return " to ".join(dict.fromkeys(held.dates)) if held.kind == "book" else held.interval or held.kind
