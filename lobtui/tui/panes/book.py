import time
from collections.abc import Awaitable, Callable
from datetime import date, datetime
from datetime import time as clock
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.events import Click
from textual.widgets import Static

from lobtui.charts import axes
from lobtui.charts.book import BookDay, Instant, Overlay
from lobtui.charts.day_strip import DayStrip, column_times
from lobtui.charts.own_orders import OwnOrders
from lobtui.charts.style import plain
from lobtui.data import catalog, holdout
from lobtui.data.store import Part, Pool
from lobtui.dataset.sql_features import on_day
from lobtui.errors import InputError, explain
from lobtui.sessions.folders import Run
from lobtui.tui.panes.base import Pane
from lobtui.tui.panes.drivers import show_drivers
from lobtui.tui.places import Place
from lobtui.tui.widgets.dialogs import Ask, Choose
from lobtui.tui.widgets.picture import Picture

_LEAPS = 50  # to cross the day
_NO_DATA = "There is no order book to show. Press 1, then i, to import one."


class BookPane(Pane):
    """The book after one event: the ladder, the tape, and the depth and mid that led up to it.

    The strip on top is the whole day's mid, with a cursor. A click on it goes there.

    With a finished run selected, lines under the mid mark its model's predictions and its fills. A grey mark
    is outnumbered by the opposite ones at that time. w shows what drove the latest prediction.

    Where its orders rest, the ladder marks them with <, as the next event will meet them: our size at that price, and
    the market's size ahead of our first order there. ? is a size that is not known: beyond the levels shown, or of a
    strategy other than the graded one. Two dots stand for levels that are left out to make room.
    """

    BINDINGS = [
        Binding("escape", "back", "Back", tooltip="to where the Book was opened from"),
        Binding("right,l", "step(1)", "Step"),
        Binding("left,h", "step(-1)", "Step back", show=False),
        Binding("down,j", "trade(1)", "Next trade", show=False),
        Binding("up,k", "trade(-1)", "Previous trade", show=False),
        Binding("pagedown", "leap(1)", "On by the span", show=False),
        Binding("pageup", "leap(-1)", "Back by the span", show=False),
        Binding("full_stop,shift+right", "cross(1)", "Later", tooltip="in the day, by a fiftieth of it"),
        Binding("comma,shift+left", "cross(-1)", "Earlier in the day", show=False),
        Binding("home", f"cross(-{_LEAPS})", "The day's start", show=False),
        Binding("end", f"cross({_LEAPS})", "The day's end", show=False),
        Binding("p", "play", "Play"),
        Binding("greater_than_sign", "speed(4)", "Faster", show=False),
        Binding("less_than_sign", "speed(0.25)", "Slower", show=False),
        Binding("g", "jump", "Go to"),
        Binding("d", "day", "Choose a day", show=False),
        Binding("n", "fill(1)", "Fill", tooltip="that comes next"),
        Binding("N", "fill(-1)", "Previous fill", show=False),
        Binding("o", "order(1)", "Order", tooltip="that comes next"),
        Binding("O", "order(-1)", "Previous order", show=False),
        Binding("w", "why", "Why"),
        Binding("z", "span(0.5)", "Zoom in", show=False),
        Binding("Z", "span(2)", "Zoom out", show=False),
    ]
    LIVE_ONLY = ("why",)
    _part: Part | None = None
    _day: BookDay | None = None
    _overlay: Overlay | None = None
    _wanted: Place | None = None
    _back: Callable[[], Awaitable[None]] | None = None
    _asked_for: object = None
    _problem = "Reading the book..."
    _row, _span_s, _speed = 0, 120.0, 4.0
    _played: tuple[float, int] | None = None  # while playing: the last tick, and the market's time then

    def compose(self) -> ComposeResult:
        yield Static(classes="views")
        yield Picture(id="day-strip", can_focus=False)
        yield Picture(id="instant")
        yield Static(id="prediction")

    def focus_main(self) -> None:
        self.query_one("#instant").focus()

    def applies(self, action: str) -> bool:
        own = {
            "back": self._back is not None,
            "day": True,
            "order": bool(self._overlay and self._overlay.orders),
            "fill": self._overlay is not None,
            "why": self._overlay is not None,
        }
        return own.get(action, self._day is not None)

    def go(self, place: Place, back: Callable[[], Awaitable[None]] | None = None) -> None:
        """Show a place. `back` is what Esc then does, if it is not what it did."""
        self._wanted, self._asked_for, self._played, self._back = place, None, None, back or self._back
        self.refresh_bindings()
        self.sync()

    async def action_back(self) -> None:
        assert self._back
        await self._back()

    def origins(self) -> frozenset[bool]:
        return frozenset([self._part.simulated] if self._part else [])

    def entered(self) -> None:
        self._played, self._back, self._asked_for = None, None, self._day and self._asked_for
        super().entered()

    def sync(self) -> None:
        finished = self.app.state is not None and self.app.state.status == "finished"
        run, model = self.app.selected if finished else None, self.app.model
        if (asked := (run, model, self.app.session.sealed_from)) != self._asked_for:
            self._asked_for = asked
            wanted = self._wanted or (Place(self._part.symbol, self._part.date, self._row) if self._part else None)
            self.background("day", partial(self._read, wanted, run, model), self._arrived, self._failed)
        if self._played and self._day:
            now, (then, at_ns) = time.monotonic(), self._played
            at_ns += round((now - then) * self._speed * 1e9)
            self._row = max(self._day.row_at(at_ns), self._row)
            self._played = (now, at_ns) if at_ns < self._day.ts[-1] else None
        super().sync()

    def _read(
        self, wanted: Place | None, run: Run | None, model: str | None
    ) -> tuple[Part, BookDay, int, Overlay | None]:
        workspace = self.app.session.workspace
        books = self.app.pool() if self.app.live else catalog.current(workspace)
        ids = run.request().part_ids if run else []
        stores = [catalog.own_store(workspace), catalog.sample_store(workspace)]
        # The run's own version of a day comes first, since its rows are numbered in that one.
        days = [
            (store, part) for store in stores for part in store.versions() if part.id in ids and part.kind == "book"
        ]
        others = books.of("book").parts if books else []
        if not self.app.live and not wanted:  # a replay shows no day that its session did not use
            requests = (own.request() for own in self.app.session.stored.runs() if own.has_results())
            used = {(about["symbol"], about["date"]) for request in requests for about in request.parts}
            others = [part for part in others if (part.symbol, part.date) in used]
        days += [(books.store, part) for part in others] if books else []
        if wanted:
            own = {part.id for part in wanted.among(part for _, part in days)}
            days = [(store, part) for store, part in days if part.id in own]
        if not days:
            raise InputError(f"This workspace has no book of {wanted.symbol} on that day." if wanted else _NO_DATA)
        if seal := catalog.seal(workspace):
            days = [(store, part) for store, part in days if part.date < seal.date]
            if not days:
                raise InputError(f"{holdout.notice(seal.date)} Press d to choose an earlier day.")
        (store, part), overlay = days[0], None
        day = (
            self._day
            if self._day and part == self._part
            else BookDay(Pool(store, [part]).scan(part).collect(), part.timezone)
        )
        if run and part.id in ids:
            overlay = _overlay(run, model or run.result().verdict.model or "", part, day)
        return part, day, _row_of(wanted or Place(part.symbol), day, self._span_s), overlay

    def _arrived(self, found: tuple[Part, BookDay, int, Overlay | None]) -> None:
        self._part, self._day, row, self._overlay = found
        self._row, self._wanted = min(row, len(self._day.ts) - 1), None
        self.refresh_bindings()
        self.redraw()

    def _failed(self, error: Exception) -> None:
        self._part, self._day, self._overlay, self._wanted = None, None, None, None
        self._problem = explain(error)[0]
        self.refresh_bindings()
        self.redraw()

    def subject(self) -> object:
        return self._row, self._span_s, self._speed, bool(self._played)

    def draw(self) -> None:
        picture, part, day = self.query_one("#instant", Picture), self._part, self._day
        strip = self.query_one("#day-strip", Picture)
        strip.display, strip.styles.height = day is not None, 2 + self.size.height // 36 * 2
        if part is None or day is None:
            self.show_views()
            self.set_text("#prediction", Text())
            picture.show(self.empty(self._problem))
            return
        instant = Instant(self.style, day, self._row, self._span_s, self._overlay)
        mode = "simulated" if part.simulated else ""
        self.show_views(
            plain(f"{part.symbol} {axes.instant(int(day.ts[self._row]), part.timezone)}", "bold"),
            Text(f"seq {self._row:,} of {part.rows:,}", self.style.muted),
            Text(f"playing ×{self._speed:g}" if self._played else mode, self.style.warn),
        )
        strip.show(DayStrip(self.style, day, instant.start_ns, int(day.ts[self._row])), fills=True)
        picture.show(instant, fills=True)
        self.set_text("#prediction", instant.prediction())

    def _move_to(self, row: int) -> None:
        if self._day:
            self._row, self._played = int(np.clip(row, 0, len(self._day.ts) - 1)), None
            self.sync()

    def _move_among(self, rows: np.ndarray, step: int) -> None:
        found = rows[rows > self._row][:1] if step > 0 else rows[rows < self._row][-1:]
        self._move_to(found[0] if len(found) else self._row)

    def action_step(self, step: int) -> None:
        self._move_to(self._row + step)

    def action_trade(self, step: int) -> None:
        if self._day:
            self._move_among(self._day.executions, step)

    def _move_by(self, step: int, length_ns: float) -> None:
        """By so many lengths of time, and by at least a row."""
        assert self._day
        row = self._day.row_at(int(self._day.ts[self._row]) + round(step * length_ns))
        self._move_to(row if row != self._row else row + step)

    def action_leap(self, step: int) -> None:
        self._move_by(step, self._span_s * 1e9)

    def action_cross(self, steps: int) -> None:
        assert self._day
        self._move_by(steps, (self._day.ts[-1] - self._day.ts[0]) / _LEAPS)

    def on_click(self, event: Click) -> None:
        strip = self.query_one("#day-strip", Picture)
        if self._day and event.widget is strip:
            edges = column_times(self._day, strip.scrollable_content_region.width)
            column = min(event.screen_x - strip.region.x, len(edges) - 2)
            self._move_to(self._day.row_at(int(edges[column + 1]) - 1))

    def action_fill(self, step: int) -> None:
        assert self._overlay
        events = self._overlay.predictions if self._overlay.fills.is_empty() else self._overlay.fills
        self._move_among(events["seq"].to_numpy(), step)

    def action_order(self, step: int) -> None:
        if self._overlay and self._overlay.orders:
            self._move_among(self._overlay.orders.arrivals, step)

    def action_why(self) -> None:
        assert self._overlay and self._part
        self._played = None
        show_drivers(self, (self._part.symbol, self._part.date, self._row), self._overlay.model)

    def action_play(self) -> None:
        self._played = None if self._played or not self._day else (time.monotonic(), int(self._day.ts[self._row]))
        self.sync()

    def action_speed(self, factor: float) -> None:
        self._speed = min(max(self._speed * factor, 1 / 64), 1024)

    def action_span(self, factor: float) -> None:
        assert self._day
        if factor < 1 or self._span_s * 1e9 < self._day.ts[-1] - self._day.ts[0]:
            self._span_s = max(self._span_s * factor, 120 / 128)
        self.sync()

    def action_jump(self) -> None:
        def accept(text: str) -> None:
            if self._day is None or self._part is None:
                raise InputError(_NO_DATA)
            try:
                when = clock.fromisoformat(text if text[1:2] != ":" else f"0{text}")
            except ValueError:
                raise InputError("Give the venue's time as 10:30, 10:30:15 or 10:30:15.250.") from None
            moment = datetime.combine(date.fromisoformat(self._part.date), when, ZoneInfo(self._part.timezone))
            self._move_to(self._day.row_at(round(moment.timestamp() * 1e6) * 1000))

        self.app.push_screen(Ask("Go to a time", accept, help="The venue's time, such as 10:30:15"))

    def action_day(self) -> None:
        books = catalog.current(self.app.session.workspace)
        parts = {part.id: part for part in (holdout.visible(books.of("book")).parts if books else ())}

        def chosen(part_id: str | None) -> None:
            if part_id:
                self.go(Place(parts[part_id].symbol, parts[part_id].date))

        self.app.push_screen(Choose("Day", ((key, plain(f"{p.symbol} {p.date}")) for key, p in parts.items())), chosen)


def _row_of(place: Place, day: BookDay, span_s: float) -> int:
    """A place's seq settles ties of time. One that disagrees with its time is not of this book, but of bars."""
    moment_ns = place.moment_ns(day.timezone)
    seq = place.seq if place.seq is not None and 0 <= place.seq < len(day.ts) else None
    if moment_ns is None:
        return day.row_at(int(day.ts[0] + span_s * 1e9)) if seq is None else seq
    row = day.row_at(moment_ns)
    # The venue's times in SQL are cut to microseconds.
    return seq if seq is not None and day.ts[row] <= day.ts[seq] < max(moment_ns, day.ts[0]) + 1000 else row


def _overlay(run: Run, model: str, part: Part, day: BookDay) -> Overlay:
    def rows(table: str, **own: str) -> pl.DataFrame:
        if not run.has_table(table):
            return pl.DataFrame(schema={"seq": pl.Int64, "quantity": pl.Float64, "price": pl.Float64})
        return pl.scan_parquet(run.table(table), glob=False).filter(on_day(part.symbol, part.date), **own).collect()

    sent = rows("orders", strategy=model)
    orders = None if sent.is_empty() else OwnOrders(sent, rows("queue_places", strategy=model), day.ts)
    predictions, fills = rows("predictions", model=model), rows("fills", strategy=model)
    return Overlay(model, predictions.sort("seq"), fills.sort("seq"), orders)
