import time
from datetime import date, datetime
from datetime import time as clock
from functools import partial
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from lobtui.charts import axes
from lobtui.charts.book import BookDay, Instant, Overlay
from lobtui.charts.own_orders import OwnOrders
from lobtui.charts.style import plain
from lobtui.data import catalog, holdout
from lobtui.data.store import Part, Pool
from lobtui.dataset.sql_features import on_day
from lobtui.errors import InputError, explain
from lobtui.sessions.folders import Run
from lobtui.tui.panes.base import Pane
from lobtui.tui.panes.drivers import show_drivers
from lobtui.tui.widgets.dialogs import Ask, Choose
from lobtui.tui.widgets.picture import Picture

_Place = tuple[str, str, int | np.datetime64]  # a symbol, a date, and a row's seq or a time in UTC
_NO_DATA = "There is no order book to show. Press 1, then i, to import one."


class BookPane(Pane):
    """The book after one event: the ladder, the tape, and the depth and mid that led up to it.

    With a finished run selected, the mid carries its model's predictions and its fills, and w shows what drove the
    latest prediction.

    Where its orders rest, the ladder marks them with <, as the next event will meet them: our size at that price, and
    the market's size ahead of our first order there. ? is a size that is not known: beyond the levels shown, or of a
    strategy other than the graded one. Two dots stand for levels that are left out to make room.
    """

    BINDINGS = [
        Binding("right,l", "step(1)", "Step"),
        Binding("left,h", "step(-1)", "Step back", show=False),
        Binding("down,j", "trade(1)", "Next trade", show=False),
        Binding("up,k", "trade(-1)", "Previous trade", show=False),
        Binding("pagedown", "leap(1)", "On by the span", show=False),
        Binding("pageup", "leap(-1)", "Back by the span", show=False),
        Binding("p", "play", "Play"),
        Binding("greater_than_sign", "speed(4)", "Faster", show=False),
        Binding("less_than_sign", "speed(0.25)", "Slower", show=False),
        Binding("g", "jump", "Go to"),
        Binding("d", "day", "Day"),
        Binding("n", "fill(1)", "Next fill"),
        Binding("N", "fill(-1)", "Previous fill", show=False),
        Binding("o", "order(1)", "Next order"),
        Binding("O", "order(-1)", "Previous order", show=False),
        Binding("w", "why", "Why"),
        Binding("z", "span(0.5)", "Zoom", show=False),
        Binding("Z", "span(2)", "Zoom out", show=False),
    ]
    _part: Part | None = None
    _day: BookDay | None = None
    _overlay: Overlay | None = None
    _wanted: _Place | None = None
    _asked_for: object = None
    _problem = "Reading the book..."
    _row, _span_s, _speed = 0, 120.0, 4.0
    _played: tuple[float, int] | None = None  # while playing: the last tick, and the market's time then

    def compose(self) -> ComposeResult:
        yield Static(classes="views")
        yield Picture()
        yield Static(id="prediction")

    def applies(self, action: str) -> bool:
        return action != "order" or bool(self._overlay and self._overlay.orders)

    def go(self, symbol: str, day: str, at: int | np.datetime64) -> None:
        self._wanted, self._asked_for, self._played = (symbol, day, at), None, None
        self.sync()

    def entered(self) -> None:
        self._played, self._asked_for = None, self._day and self._asked_for
        super().entered()

    def sync(self) -> None:
        finished = self.app.state is not None and self.app.state.status == "finished"
        run, model = self.app.selected if finished else None, self.app.model
        if (asked := (run, model, self.app.session.sealed_from)) != self._asked_for:
            self._asked_for = asked
            wanted = self._wanted or ((self._part.symbol, self._part.date, self._row) if self._part else None)
            self.background("day", partial(self._read, wanted, run, model), self._arrived, self._failed)
        if self._played and self._day:
            now, (then, at_ns) = time.monotonic(), self._played
            at_ns += round((now - then) * self._speed * 1e9)
            self._row = max(self._day.row_at(at_ns), self._row)
            self._played = (now, at_ns) if at_ns < self._day.ts[-1] else None
        super().sync()

    def _read(
        self, wanted: _Place | None, run: Run | None, model: str | None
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
        days = [(store, part) for store, part in days if not wanted or (part.symbol, part.date) == wanted[:2]]
        if not days:
            raise InputError(f"{wanted[0]} {wanted[1]} is not in this workspace's store." if wanted else _NO_DATA)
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
        at = wanted[2] if wanted else day.row_at(int(day.ts[0] + self._span_s * 1e9))
        return part, day, day.row_at(int(at.astype(np.int64))) if isinstance(at, np.datetime64) else at, overlay

    def _arrived(self, found: tuple[Part, BookDay, int, Overlay | None]) -> None:
        self._part, self._day, row, self._overlay = found
        self._row, self._wanted = min(row, len(self._day.ts) - 1), None
        self.refresh_bindings()
        self.redraw()

    def _failed(self, error: Exception) -> None:
        self._part, self._day, self._wanted, self._problem = None, None, None, explain(error)[0]
        self.redraw()

    def subject(self) -> object:
        return self._row, self._span_s, self._speed, bool(self._played)

    def draw(self) -> None:
        picture, part, day = self.query_one(Picture), self._part, self._day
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

    def action_leap(self, step: int) -> None:
        if self._day:
            row = self._day.row_at(int(self._day.ts[self._row] + step * self._span_s * 1e9))
            self._move_to(row if row != self._row else row + step)

    def action_fill(self, step: int) -> None:
        if self._overlay is None:
            raise InputError("Select a finished run of this day, on screen 8, to see its fills.")
        events = self._overlay.predictions if self._overlay.fills.is_empty() else self._overlay.fills
        self._move_among(events["seq"].to_numpy(), step)

    def action_order(self, step: int) -> None:
        if self._overlay and self._overlay.orders:
            self._move_among(self._overlay.orders.arrivals, step)

    def action_why(self) -> None:
        if self._overlay is None or self._part is None:
            raise InputError("Select a finished run of this day, on screen 8, to see what drove its predictions.")
        self._played = None
        show_drivers(self, (self._part.symbol, self._part.date, self._row), self._overlay.model)

    def action_play(self) -> None:
        self._played = None if self._played or not self._day else (time.monotonic(), int(self._day.ts[self._row]))
        self.sync()

    def action_speed(self, factor: float) -> None:
        self._speed = min(max(self._speed * factor, 1 / 64), 1024)

    def action_span(self, factor: float) -> None:
        self._span_s = min(max(self._span_s * factor, 120 / 128), 120 * 1024)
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
                self.go(parts[part_id].symbol, parts[part_id].date, 0)

        self.app.push_screen(Choose("Day", ((key, plain(f"{p.symbol} {p.date}")) for key, p in parts.items())), chosen)


def _overlay(run: Run, model: str, part: Part, day: BookDay) -> Overlay:
    def rows(table: str, **own: str) -> pl.DataFrame:
        if not run.table(table).exists():
            return pl.DataFrame(schema={"seq": pl.Int64, "quantity": pl.Float64, "price": pl.Float64})
        return pl.scan_parquet(run.table(table), glob=False).filter(on_day(part.symbol, part.date), **own).collect()

    sent = rows("orders", strategy=model)
    orders = None if sent.is_empty() else OwnOrders(sent, rows("queue_places", strategy=model), day.ts)
    predictions, fills = rows("predictions", model=model), rows("fills", strategy=model)
    return Overlay(model, predictions.sort("seq"), fills.sort("seq"), orders)
