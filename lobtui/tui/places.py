"""From a row of any table to the market at that moment: the Book, or for bars and series a chart of the price."""

import re
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

import numpy as np

from lobtui.charts import axes
from lobtui.data import catalog
from lobtui.data.store import Part, Pool
from lobtui.errors import InputError
from lobtui.sessions.lookup import find_run

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation

_DATE, _CLOCK = r"\d{4}-\d\d-\d\d", r"\d\d:\d\d:\d\d(?:\.\d+)?"
_TIMES = ("ts", "live_ts", "sent_ts")  # the first of these that a row has is its time


@dataclass(frozen=True)
class Place:
    """A symbol at a moment. With only a date, it is near the start of that day."""

    symbol: str
    date: str | None = None  # the venue's
    seq: int | None = None
    ts_ns: int | None = None
    clock: str | None = None  # the venue's time of day
    interval: str = ""  # if the row is known to be a bar's
    lasts_ns: int = 0  # to the other end of a round trip, which a chart of bars keeps in view
    run: str | None = None  # whose row it is
    model: str | None = None

    def moment_ns(self, timezone: str) -> int | None:
        if self.ts_ns is not None or not (self.date and self.clock):
            return self.ts_ns
        whole, _, fraction = self.clock.partition(".")
        local = datetime.fromisoformat(f"{self.date} {whole}").replace(tzinfo=ZoneInfo(timezone))
        return int(local.timestamp()) * 10**9 + int(fraction.ljust(9, "0"))

    def among(self, days: Iterable[Part]) -> list[Part]:
        """The days of a book that it may lie on."""
        own, ts_ns = [day for day in days if day.symbol == self.symbol], self.ts_ns
        if self.date or ts_ns is None:
            return [day for day in own if day.date == self.date]
        # A session may start on the evening before its date, and a rounded time may lie just outside it.
        holding = [day for day in own if day.first_ts_ns <= ts_ns <= day.last_ts_ns]
        return holding or [day for day in own if axes.instant(ts_ns, day.timezone).startswith(day.date)]


def holds_utc(column: str, query: str) -> bool:
    """Whether a result's timestamps that state no zone are UTC, as all stored ones are, and not the venue's."""
    is_stored_name = column.lower().split("_")[-1] == "ts" and "local" not in column.lower()
    return is_stored_name or not re.search(r"local_time|time\s*zone", query, re.IGNORECASE)


def place_of(row: Mapping[str, Any], query: str = "") -> Place | None:
    """Find the symbol and the moment in a row whose times are text. `query` is the SQL that gave it."""
    given = {name.lower(): value for name, value in row.items() if value is not None}
    texts = {name: value for name, value in given.items() if isinstance(value, str)}
    if not (symbol := texts.get("symbol") or texts.get("name")):
        return None

    def first(pattern: str, *preferred: str) -> tuple[str, tuple[str, ...]] | None:
        found = ((name, re.fullmatch(pattern, texts.get(name, ""))) for name in (*preferred, *texts))
        return next(((name, match.groups()) for name, match in found if match), None)

    date, clock = first(f"({_DATE})", "date"), first(f"({_CLOCK})", "local_time")
    place = Place(
        symbol,
        date=date[1][0] if date else None,
        seq=given["seq"] if isinstance(given.get("seq"), int) else None,
        clock=clock[1][0] if clock else None,
        interval=texts.get("interval", ""),
        run=texts.get("run"),
        model=texts.get("strategy") or texts.get("model"),
    )
    if stamp := first(f"({_DATE}) ({_CLOCK})(Z?)", *_TIMES):
        name, (day, time, zone) = stamp
        if zone or holds_utc(name, query):
            place = replace(place, ts_ns=int(np.datetime64(f"{day}T{time}", "ns").astype(np.int64)))
        else:
            place = replace(place, date=day, clock=time)
        if place.date != texts.get("date") and place.ts_ns is not None:  # some other date, such as an exit's
            place = replace(place, date=None)
    return place if place.date or place.ts_ns is not None else None


async def open_place(app: "Workstation", place: Place, on_return: Callable[[], Any] | None = None) -> None:
    """Show the market there, with the trades of the row's run. Esc comes back, and then calls `on_return`."""
    from lobtui.tui.panes.book import BookPane
    from lobtui.tui.widgets.price_chart import PriceChart

    workspace, origin, focused = app.session.workspace, app.pane, app.focused
    if place.run:
        with suppress(InputError):  # a column of that name may hold anything
            app.select(find_run(workspace, place.run))
            app.model = place.model
    held = _holding_of(app, place)
    if held.parts:
        app.push_screen(PriceChart(held, place), lambda _: on_return() if on_return else None)
        return

    async def back() -> None:
        await app.action_go(str(origin and origin.id))
        if focused and focused.is_attached and focused.display:
            focused.focus()
        if on_return:
            on_return()

    await app.action_go("book")
    assert isinstance(app.pane, BookPane)
    app.pane.go(place, None if origin is app.pane else back)


def _holding_of(app: "Workstation", place: Place) -> Pool:
    """The bars or the series that a place lies in. There are none if it lies in a book."""
    workspace = app.session.workspace
    pool = catalog.current(workspace) or Pool(catalog.own_store(workspace), [])
    timed = [part for part in pool.parts if part.symbol == place.symbol and part.interval]
    if not timed or (not place.interval and place.among(pool.of("book").parts)):
        return replace(pool, parts=[])
    # A study may have resampled them to an interval that is not stored.
    chosen = max(timed, key=lambda part: (part.interval == place.interval, part.rows))
    return replace(pool, parts=[part for part in timed if (part.kind, part.interval) == (chosen.kind, chosen.interval)])
