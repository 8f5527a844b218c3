"""The Backtest screen's tables: a strategy's trades and its orders."""

from typing import TYPE_CHECKING

import polars as pl

from lobtui.charts import orders
from lobtui.data.local_times import local_time
from lobtui.dataset.sql_features import on_day
from lobtui.errors import InputError
from lobtui.sessions.folders import Run
from lobtui.tui.widgets.arrow_table import ArrowTable

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation


class TradeTable(ArrowTable):
    app: "Workstation"
    _listed: tuple[Run, str, str] | None = None

    def list(self, run: Run, strategy: str, view: str, timezone: str) -> None:
        """Show the Trades or the Orders of a strategy. If they are in view already, the cursor stays."""
        if self._listed != (run, strategy, view):
            self._listed = run, strategy, view
            self._rows = pl.scan_parquet(run.table("orders" if view == "Orders" else "fills"), glob=False).filter(
                strategy=strategy
            )
            self.show((orders.listing if view == "Orders" else _fills)(self._rows.collect(), timezone).to_arrow())
        self.focus()

    async def open(self) -> None:
        """Open the Book at the row under the cursor."""
        if not self.display or (row := self.row) is None:
            raise InputError("There is nothing to open.")
        symbol, date, at = row["symbol"], str(row["date"]), row.get("seq")
        if at is None:
            chosen = self._rows.filter(on_day(symbol, date), order_id=row["order_id"])
            at = chosen.select(pl.coalesce("live_ts", "sent_ts")).collect().to_numpy()[0, 0]
        await self.app.open_book(symbol, date, at)


def _fills(fills: pl.DataFrame, timezone: str) -> pl.DataFrame:
    shown = fills.select(
        "symbol",
        "date",
        local_time(timezone).dt.to_string("%H:%M:%S%.3f").alias("time"),
        pl.col("quantity", "price", "pnl", "fee", "position").round_sig_figs(7),
        "seq",
    )
    return shown.with_columns(pl.col("pnl", "fee").round(2))
