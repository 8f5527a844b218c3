"""The Backtest screen's tables: a strategy's round trips, its fills and its orders."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import polars as pl
import pyarrow as pa
from rich.text import Text
from textual.binding import Binding

from lobtui.backtest import round_trips
from lobtui.charts import orders
from lobtui.charts.style import ChartStyle, duration
from lobtui.data.local_times import is_dated, local_time
from lobtui.errors import InputError
from lobtui.results.run import RunResult
from lobtui.sessions.folders import Run
from lobtui.text import counted
from lobtui.tui.panes.base import Pane
from lobtui.tui.places import open_place, place_of
from lobtui.tui.widgets.arrow_table import ArrowTable, Formats
from lobtui.tui.widgets.titles import titled

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation

_OF_THE_EXIT = ("exit", "exit px")
_DAY_S = 86_400
_AMOUNTS = {"size", "quantity", "position", "filled", "ahead", "price", "entry px", "exit px", "live_s"}


@dataclass(frozen=True)
class _Listing:
    run: Run
    strategy: str
    table: str  # round_trips, fills or orders
    style: ChartStyle


class TradeTable(ArrowTable):
    app: "Workstation"
    BINDINGS = [
        Binding("w", "worst", "Worst", tooltip="first; again, the best first"),
        Binding("f", "fills", "List each fill, or round trips again", show=False),
    ]
    _listing: _Listing | None = None
    _result: RunResult
    _wants_fills = False
    _title = ""

    @property
    def name_of_rows(self) -> str:
        """The run's table that is in view."""
        return self._listing.table if self._listing else "fills"

    def list(self, run: Run, result: RunResult, strategy: str, view: str) -> None:
        """Show the Trades or the Orders of a strategy. If they are in view already, the cursor stays."""
        table = "orders" if view == "Orders" else "fills" if self._wants_fills or result.execution else "round_trips"
        self._result = result
        self._load(_Listing(run, strategy, table, self.app.style))
        titled(self, self._title).focus()

    def _load(self, listing: _Listing) -> None:
        if listing == self._listing:
            return
        keep_order = self._listing is not None and (self._listing.run, self._listing.table) == (
            listing.run,
            listing.table,
        )
        self._listing, result = listing, self._result

        def arrived(found: tuple[pl.DataFrame, str]) -> None:
            rows, self._title = found
            hidden = [name for name in rows.columns if name.startswith("_")]
            formats = _formats(listing.style, rows)
            titled(self, self._title).show(rows.to_arrow(), formats=formats, hidden=hidden, keep_order=keep_order)
            self.refresh_bindings()

        def failed(error: Exception) -> None:
            self._listing, self._title = None, "The trades cannot be read"
            titled(self, self._title).show(pa.table({}))
            self.app.complain(error)

        self.table, self._title = None, "Reading..."  # with no table, Enter cannot open a row of the strategy before
        titled(self, self._title).query_ancestor(Pane).background(
            "trades", partial(_read, listing, result), arrived, failed
        )

    def applies(self, action: str) -> bool:
        if action == "fills":
            return self._listing is not None and self._listing.table != "orders" and not self._result.execution
        return "bp" in self.headings if action == "worst" else super().applies(action)

    def action_worst(self) -> None:
        column = self.headings.index("pnl")
        self.sort_by(column, descending=self.sort == (column, False))

    def action_fills(self) -> None:
        assert self._listing
        self._wants_fills = not self._wants_fills
        self._load(replace(self._listing, table="fills" if self._wants_fills else "round_trips"))

    async def open(self) -> None:
        """Open the market at the row under the cursor: at a round trip's entry, or in its exit's columns at that."""
        if not self.display or (row := self.row) is None:
            raise InputError("There is nothing to open.")
        end = "exit_" if self.headings[self.column] in _OF_THE_EXIT and row["_exit_ts"] else ""
        keys = {key: row.get(f"_{end}{key}") for key in ("date", "seq", "ts")}
        place = place_of(keys | {"symbol": row["_symbol"], "interval": self._result.details.interval})
        assert place
        held_ns = round((row.get("held") or 0) * 1e9)
        await open_place(self.app, replace(place, lasts_ns=-held_ns if end else held_ns))


def _read(listing: _Listing, result: RunResult) -> tuple[pl.DataFrame, str]:
    """The rows to show, with the keys of their places in columns that start with _, and a title."""
    details = result.details
    if listing.table == "round_trips":
        rows = round_trips.read(listing.run, listing.strategy)
        shown, title = _round_trips(rows, details.timezone, details.interval), _tally(rows)
    else:
        rows = pl.scan_parquet(listing.run.table(listing.table), glob=False).filter(strategy=listing.strategy).collect()
        title = counted(rows.height, listing.table[:-1])
        if listing.table == "orders":
            shown, rows = (
                orders.listing(rows, details.timezone),
                rows.with_columns(ts=pl.coalesce("live_ts", "sent_ts")),
            )
        else:
            shown = _fills(rows, details.timezone, details.interval)
    keys = rows.select(pl.col("^(symbol|(exit_)?(date|seq|ts))$").name.prefix("_"))
    symbols = rows["symbol"].unique().to_list()
    if listing.table != "orders" and len(symbols) == 1:
        shown, title = shown.drop("symbol"), f"{symbols[0]}: {title}"
    city = details.timezone.split("/")[-1].replace("_", " ")
    return shown.hstack(keys), f"{title}; {city}{' time' * (city != 'UTC')}"


def _tally(trips: pl.DataFrame) -> str:
    profits = trips["pnl"].drop_nulls()
    if profits.is_empty():
        return counted(trips.height, "round trip")
    won = (profits > 1e-9).sum() / len(profits)
    return f"{counted(trips.height, 'round trip')}, {won:.0%} won, {profits.sum():+,.2f} net"


def _when(rows: pl.DataFrame, column: str, timezone: str, interval: str, seconds: str = ":%S") -> pl.Expr:
    """Local times, with their dates unless all are of one day of a book."""
    if interval:
        form = "%Y-%m-%d" if is_dated(interval) else "%Y-%m-%d %H:%M" + seconds * interval.endswith("s")
    else:
        form = "%Y-%m-%d " * (rows["date"].n_unique() > 1) + "%H:%M" + seconds
    return local_time(timezone, column).dt.to_string(form)


def _round_trips(trips: pl.DataFrame, timezone: str, interval: str) -> pl.DataFrame:
    return trips.select(
        "symbol",
        _when(trips, "ts", timezone, interval).alias("entry"),
        pl.when(pl.col("side") > 0).then(pl.lit("long")).otherwise(pl.lit("short")).alias("side"),
        pl.col("held_s").alias("held"),
        pl.col("bps").alias("bp"),
        "pnl",
        pl.col("quantity").alias("size"),
        _when(trips, "exit_ts", timezone, interval).alias("exit"),
        pl.col("entry_price").alias("entry px"),
        pl.col("exit_price").alias("exit px"),
        "fills",
        "fee",
    )


def _fills(fills: pl.DataFrame, timezone: str, interval: str) -> pl.DataFrame:
    time = _when(fills, "ts", timezone, interval, ":%S%.3f").alias("time")
    return fills.select("symbol", time, "quantity", "price", "pnl", "fee", "position", "seq")


def _formats(style: ChartStyle, rows: pl.DataFrame) -> Formats:
    formats: dict[str, Callable[[float], Text]] = {
        "held": lambda seconds: Text(_time_held(seconds)),
        "bp": lambda bps: style.signed(bps, f"{bps:+,.1f}"),
        "pnl": lambda pnl: style.signed(pnl, f"{pnl:+,.2f}"),
        "fee": lambda fee: Text(f"{fee:,.2f}"),
    }
    for column in _AMOUNTS.intersection(rows.columns):
        formats[column] = partial(_amount, _decimals(rows[column].drop_nulls().to_numpy()))
    return formats


def _decimals(values: np.ndarray) -> int:
    """As many as a column's values have, up to six figures of its smaller ones. With one count, its digits line up."""
    sizes = np.abs(values[values != 0])
    if not len(sizes):
        return 0
    most = int(np.clip(5 - np.floor(np.log10(np.quantile(sizes, 0.25))), 0, 10))
    return next((k for k in range(most) if np.allclose(sizes, sizes.round(k), rtol=1e-7, atol=0)), most)


def _amount(decimals: int, value: float) -> Text:
    return Text(f"{value:,.{decimals}f}" if round(value, decimals) or not value else f"{value:.1e}")


def _time_held(seconds: float) -> str:
    if seconds >= 2 * _DAY_S:
        return f"{seconds / _DAY_S:,.0f}d"
    return f"{seconds * 1e3:.0f}ms" if seconds < 1 else f"{seconds:.1f}s" if seconds < 59.95 else duration(seconds)
