"""A list of samples, each of which opens the market at its moment."""

from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow as pa
from textual.app import ComposeResult

from lobtui.tui.places import open_place, place_of
from lobtui.tui.widgets.arrow_table import ArrowTable
from lobtui.tui.widgets.dialogs import Dialog

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation

_NAME = "samples"


class SampleList(Dialog[None]):
    """The table has `symbol`, `date`, `seq` and a time. `interval` is that of its bars, if it is of bars."""

    app: "Workstation"
    DEFAULT_CLASSES = "large"
    hint = "Enter opens that moment, s sorts, / filters, Esc closes"

    def __init__(self, heading: str, table: pa.Table, interval: str) -> None:
        super().__init__(heading)
        self._table, self._interval = table, interval

    def body(self) -> ComposeResult:
        yield ArrowTable()

    def on_mount(self) -> None:
        self.query_one(ArrowTable).show(self._table, focus=True)

    async def on_data_table_row_selected(self) -> None:
        app, place = self.app, place_of(self.query_one(ArrowTable).row or {})
        if place is None:
            return
        if not app.is_screen_installed(self):  # an installed screen keeps its order and cursor while it is away
            if app.is_screen_installed(_NAME):
                earlier = app.get_screen(_NAME)
                app.uninstall_screen(_NAME)
                earlier.remove()
            app.install_screen(self, _NAME)
        # A bar's time is its close, which is also the next one's open, so its seq alone says which it is.
        place = replace(place, interval=self._interval, clock=None if self._interval else place.clock)
        app.pop_screen()
        app.call_next(open_place, app, place, lambda: app.push_screen(self))
