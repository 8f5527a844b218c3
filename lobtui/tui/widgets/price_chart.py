"""The price of bars or a series around one moment, with the selected run's fills. It stands in for their book."""

from dataclasses import replace
from datetime import date
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
from rich.layout import Layout
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding

from lobtui.charts import axes, prices
from lobtui.charts.plot import Series
from lobtui.charts.style import compact, packed, plain
from lobtui.data import holdout
from lobtui.data.local_times import is_dated
from lobtui.data.store import Pool
from lobtui.errors import InputError, explain
from lobtui.tui.places import Place
from lobtui.tui.widgets.dialogs import Dialog
from lobtui.tui.widgets.picture import Picture

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation

_BARS_IN_VIEW, _STEPS = 60, 60  # at first; and how many presses cross the view


class PriceChart(Dialog[None]):
    app: "Workstation"
    BINDINGS = [
        Binding("left,h", "move(-1)", show=False),
        Binding("right,l", "move(1)", show=False),
        Binding("z", "zoom(0.5)", show=False),
        Binding("Z", "zoom(2)", show=False),
    ]
    DEFAULT_CLASSES = "large"
    hint = "Left and right move, z and Z zoom, Esc goes back"
    _prices: prices.Prices | None = None

    def __init__(self, pool: Pool, place: Place) -> None:
        super().__init__(f"Price of {place.symbol}")
        self._pool, self._place = pool, place

    def body(self) -> ComposeResult:
        yield Picture()

    def on_mount(self) -> None:
        self.run_worker(self._read, thread=True, exit_on_error=False)

    def _read(self) -> None:
        try:
            found = prices.read(holdout.require_visible(self._pool))
            self._row, self._fills = self._row_of(found), self._read_fills(found)
        except Exception as error:
            self.app.call_from_thread(self.query_one(Picture).show, plain(explain(error)[0]))
            return
        other_end = int(np.searchsorted(found.seconds, found.seconds[self._row] + self._place.lasts_ns / 1e9))
        self._centre, self._bars = (self._row + other_end) // 2, max(_BARS_IN_VIEW, 2 * abs(other_end - self._row))
        if self._place.date is None and self._place.ts_ns is None:
            self._bars = found.rows.height
        self._prices = found
        self.app.call_from_thread(self._draw)

    def _row_of(self, found: prices.Prices) -> int:
        place, rows = self._place, found.rows
        if (moment_ns := place.moment_ns(found.timezone)) is not None:
            row = max(int(rows["ts"].to_physical().search_sorted(moment_ns, "right")) - 1, 0)
            is_past = moment_ns > rows["known_ts"].to_physical()[-1]
        elif place.date:
            day = rows.with_row_index().filter(pl.col("date") >= date.fromisoformat(place.date))
            exact = day.filter(pl.col("seq") == place.seq) if place.seq is not None else day
            is_past, row = day.is_empty(), next(iter([*exact["index"][:1], *day["index"][:1]]), 0)
        else:
            is_past, row = False, rows.height - 1
        if is_past:
            seal = self._pool.seal
            raise InputError(holdout.notice(seal.date) if seal else f"The prices of {place.symbol} end before then.")
        return row

    def _read_fills(self, found: prices.Prices) -> pl.DataFrame:
        """Each with the row of its bar. They are drawn on the line, since a study adjusts prices in its own way."""
        run, state = self.app.selected, self.app.state
        if not (run and state and state.status == "finished" and run.has_table("fills")):
            return pl.DataFrame(schema={"strategy": pl.String, "row": pl.Int64, "quantity": pl.Float64})
        own = {"symbol": self._place.symbol, "strategy": self.app.model or run.result().verdict.model}
        known = pl.col("ts").is_between(found.rows["ts"][0], found.rows["known_ts"][-1])
        fills = pl.scan_parquet(run.table("fills"), glob=False).filter(known, **own).collect()
        return fills.with_columns(row=found.rows["ts"].search_sorted(fills["ts"], "right").cast(pl.Int64) - 1)

    def _draw(self) -> None:
        assert self._prices
        style, found, seconds = self.app.style, self._prices, self._prices.seconds
        first = min(max(self._centre - self._bars // 2, 0), max(len(seconds) - self._bars, 0))
        last = min(first + self._bars, len(seconds)) - 1
        in_view = self._fills.filter(pl.col("row").is_between(first, last))
        price = found.rows["price"].to_numpy()
        low, high = np.nanmin(price[first : last + 1]), np.nanmax(price[first : last + 1])
        marks = []
        # Each side has a line of its own, so that neither hides the other.
        for name, sign, level, colour in (("buy", 1, low, style.good), ("sell", -1, high, style.bad)):
            if len(rows := in_view.filter(pl.col("quantity") * sign > 0)["row"].to_numpy()):
                levels = np.full(len(rows), level - sign * (high - low) / 10)
                marks.append(Series(name, seconds[rows], levels, "points", colour, name[0].upper()))
        plot = found.plot(style, tuple(marks), (seconds[first], seconds[last]), seconds[self._row])
        readout = packed(self._readout(), max(self.query_one(Picture).size.width - 1, 20))
        layout = Layout()
        layout.split_column(
            Layout(replace(plot, title=f"{found.title}, {found.timezone}")), Layout(Text("\n").join(readout), size=2)
        )
        self.query_one(Picture).show(layout, fills=True)

    def _readout(self) -> list[Text]:
        assert self._prices
        bar = self._prices.rows.row(self._row, named=True)
        ts_ns = self._prices.rows["ts"].to_physical()[self._row]
        when = bar["date"] if is_dated(bar["interval"]) else axes.instant(ts_ns, self._prices.timezone)[:-4]
        names = [name for name in ("open", "high", "low", "close", "value") if bar.get(name) is not None]
        pieces = [plain(when, "bold"), *(Text(f"{name} {bar[name]:.7g}") for name in names)]
        if bar.get("volume") is not None:
            pieces.append(Text(f"volume {compact(bar['volume'])}"))
        for fill in self._fills.filter(row=self._row).iter_rows(named=True):
            did = f"{'bought' if fill['quantity'] > 0 else 'sold'} {compact(abs(fill['quantity']))}"
            pieces.append(plain(f"{fill['strategy']} {did} at {fill['price']:.7g}", self.app.style.series[1]))
        return pieces

    def action_move(self, step: int) -> None:
        if self._prices:
            self._row = min(max(self._row + step * max(self._bars // _STEPS, 1), 0), self._prices.rows.height - 1)
            if abs(self._row - self._centre) >= self._bars // 2:
                self._centre = self._row
            self._draw()

    def action_zoom(self, factor: float) -> None:
        if self._prices:
            self._bars, self._centre = max(min(round(self._bars * factor), self._prices.rows.height), 8), self._row
            self._draw()
