"""What became of a paper run's orders, in the backtest's measures."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from lobtui.monitoring.arrays import Floats
from lobtui.monitoring.batch import TS, Batch, by_symbol

_MARKOUT_NS = 10**9


@dataclass
class _Marks:
    """One symbol's last mid, and its resting fills that wait for their mark-out."""

    ts: int
    mid: float
    due: list[int] = field(default_factory=list)
    fills: Floats = field(default_factory=lambda: np.zeros(0))  # quantity and price, in turn


@dataclass
class FillTally:
    orders: int = 0
    fills: int = 0
    round_trips: int = 0
    rested: float = 0.0  # the size of the orders that joined a queue
    rested_filled: float = 0.0
    marked_profit: float = 0.0
    marked_value: float = 0.0
    marks: dict[str, _Marks] = field(default_factory=dict)

    @property
    def fill_rate(self) -> float | None:
        return self.rested_filled / self.rested if self.rested else None

    @property
    def markout_bps(self) -> float | None:
        return 1e4 * self.marked_profit / self.marked_value if self.marked_value else None

    def add(self, batch: Batch, rests: bool) -> None:
        self.orders, self.fills = self.orders + len(batch.orders), self.fills + len(batch.fills)
        self.round_trips += batch.fills["pnl"].count()
        if not rests:
            return
        rested = batch.orders.filter(pl.col("kind") != "crossing", pl.col("status") != "refused")
        self.rested += float(rested["quantity"].sum())
        self.rested_filled += float(rested["filled"].sum())
        for symbol, rows in by_symbol(batch.rows.select("symbol", TS, "mid").drop_nulls()):
            self._mark(symbol, rows["ts"].to_numpy(), rows["mid"].to_numpy(), batch.fills.filter(symbol=symbol))

    def _mark(self, symbol: str, ts: np.ndarray, mids: np.ndarray, fills: pl.DataFrame) -> None:
        before = self.marks.get(symbol) or _Marks(int(ts[0]), float(mids[0]))
        ts, mids = np.append(before.ts, ts), np.append(before.mid, mids)
        times, new = fills.select(TS)["ts"].to_numpy(), fills.select("quantity", "price").to_numpy()
        # A fill that rested was on the near side of the mid before it.
        rested = new[:, 0] * (mids[(np.searchsorted(ts, times) - 1).clip(0)] - new[:, 1]) > 0
        due = np.append(np.array(before.due, np.int64), times[rested] + _MARKOUT_NS)
        waiting, ripe = np.vstack([before.fills.reshape(-1, 2), new[rested]]), due < ts[-1]
        quantity, price = waiting[ripe].T
        self.marked_profit += float(quantity @ (mids[np.searchsorted(ts, due[ripe], "right") - 1] - price))
        self.marked_value += float(np.abs(quantity) @ price)
        self.marks[symbol] = _Marks(int(ts[-1]), float(mids[-1]), due[~ripe].tolist(), waiting[~ripe].ravel())
