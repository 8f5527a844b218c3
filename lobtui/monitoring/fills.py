"""What became of a paper run's orders, in the backtest's measures."""

from bisect import bisect_left
from dataclasses import dataclass, field

import numpy as np

from lobtui.backtest.matching import PNL, PRICE, QUANTITY
from lobtui.backtest.orders.analysis import ADVERSE_NS
from lobtui.monitoring.batch import Batch, Fills, Pushed, times_and_mids


@dataclass
class _Marks:
    """One symbol's last mid, and its resting fills that wait for their mark-out."""

    mid: float = 0.0
    due: list[int] = field(default_factory=list)
    fills: list[list[float]] = field(default_factory=list)  # quantity and price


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
        for own in batch.fills.values():
            self.fills += len(own.ts)
            self.round_trips += len(closing_times(own))
        for (orders,) in batch.ended.values():
            rested = orders[~np.isnan(orders["first_ahead"])]
            self.orders, self.rested = self.orders + len(orders), self.rested + float(rested["quantity"].sum())
            self.rested_filled += float((rested["quantity"] - rested["left"]).sum())
        for account in batch.last.standing if rests else ():
            marks = self.marks.setdefault(account.symbol, _Marks())
            if fills := batch.fills.get(account.symbol):
                marks.due += (fills.ts[fills.rested] + ADVERSE_NS).tolist()
                marks.fills += fills.rows[fills.rested][:, [QUANTITY, PRICE]].tolist()
            if ripe := bisect_left(marks.due, account.ts):
                self._mark(marks, ripe, batch.rows.get(account.symbol, []))
            marks.mid = account.mid if np.isfinite(account.mid) else marks.mid

    def _mark(self, marks: _Marks, count: int, pushed: list[Pushed]) -> None:
        """Mark the first fills that wait, each at the last mid by its time."""
        none = np.zeros(0, np.int64), np.zeros(0)
        ts, mids = map(np.concatenate, zip(none, *map(times_and_mids, pushed), strict=True))
        quoted = np.isfinite(mids)
        later = np.append(marks.mid, mids[quoted])[np.searchsorted(ts[quoted], marks.due[:count], "right")]
        quantity, price = np.transpose(marks.fills[:count])
        self.marked_profit += float(quantity @ (later - price))
        self.marked_value += float(np.abs(quantity) @ price)
        del marks.due[:count], marks.fills[:count]


def closing_times(fills: Fills) -> np.ndarray:
    """When each round trip ended."""
    return fills.ts[~np.isnan(fills.rows[:, PNL])]
