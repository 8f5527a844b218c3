"""What became of a paper run's orders, in the backtest's measures."""

from dataclasses import dataclass, field

import numpy as np

from lobtui.backtest.matching import PNL, PRICE, QUANTITY
from lobtui.backtest.orders.analysis import ADVERSE_NS
from lobtui.monitoring.arrays import Floats, no_floats
from lobtui.monitoring.batch import TS, Batch, Fills


@dataclass
class _Marks:
    """One symbol's last mid, and its resting fills that wait for their mark-out."""

    ts: int
    mid: float
    due: list[int] = field(default_factory=list)
    fills: Floats = field(default_factory=no_floats)  # quantity and price, in turn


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
        for fills in batch.fills.values():
            self.fills += len(fills.ts)
            self.round_trips += len(closing_times(fills))
        for (orders,) in batch.ended.values():
            rested = orders[~np.isnan(orders["first_ahead"])]
            self.orders, self.rested = self.orders + len(orders), self.rested + float(rested["quantity"].sum())
            self.rested_filled += float((rested["quantity"] - rested["left"]).sum())
        for symbol, rows in batch.rows.items() if rests else ():
            if len(quoted := rows.select(TS, "mid").drop_nulls().drop_nans()):
                self._mark(symbol, quoted["ts"].to_numpy(), quoted["mid"].to_numpy(), batch.fills.get(symbol))

    def _mark(self, symbol: str, ts: np.ndarray, mids: np.ndarray, fills: Fills | None) -> None:
        before = self.marks.get(symbol) or _Marks(int(ts[0]), float(mids[0]))
        ts, mids = np.append(before.ts, ts), np.append(before.mid, mids)
        due, waiting = np.array(before.due, np.int64), before.fills.reshape(-1, 2)
        if fills:
            due = np.append(due, fills.ts[fills.rested] + ADVERSE_NS)
            waiting = np.vstack([waiting, fills.rows[fills.rested][:, [QUANTITY, PRICE]]])
        ripe = due < ts[-1]
        quantity, price = waiting[ripe].T
        self.marked_profit += float(quantity @ (mids[np.searchsorted(ts, due[ripe], "right") - 1] - price))
        self.marked_value += float(np.abs(quantity) @ price)
        self.marks[symbol] = _Marks(int(ts[-1]), float(mids[-1]), due[~ripe].tolist(), waiting[~ripe].ravel())


def closing_times(fills: Fills) -> np.ndarray:
    """When each round trip ended."""
    return fills.ts[~np.isnan(fills.rows[:, PNL])]
