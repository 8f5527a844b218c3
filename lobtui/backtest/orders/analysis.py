"""Where the profit on a book came from, and what became of the orders."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lobtui.backtest.market import MarketDay
from lobtui.backtest.matching import FEE, MARK, PRICE, QUANTITY, STEP
from lobtui.backtest.orders.state import REFUSED, RESTED
from lobtui.results.backtest import OrderStats, PnlParts, QueuePlace

ADVERSE_NS = 10**9  # after a fill, the mid's move counts as adverse selection for this long, and then as inventory
MARKOUTS_MS = (1, 10, 100, 1000, 10_000, 60_000)
_PLACE_GROUPS = 4


def _mids_after(day: MarketDay, times: np.ndarray, wait_ns: int) -> np.ndarray:
    """The mid a while after each fill, but not past the last decision: later rows may be test rows."""
    last_ns = day.next_day.last_decision_ns if day.next_day else day.ts[-1]
    ts = np.minimum(times + wait_ns, np.maximum(times, last_ns))
    return day.market.mid[np.searchsorted(day.market.ts, ts, side="right") - 1]


class Attribution:
    """Splits a profit into its parts, a day at a time."""

    def __init__(self, multiplier: float) -> None:
        self._multiplier = multiplier
        self._spread = self._adverse_selection = self._trading_cash = self.rebates = 0.0

    def add(self, day: MarketDay, times: np.ndarray, fills: np.ndarray) -> None:
        quantity = fills[:, QUANTITY] * self._multiplier
        self._spread += float(quantity @ (fills[:, MARK] - fills[:, PRICE]))
        self._adverse_selection += float(quantity @ (_mids_after(day, times, ADVERSE_NS) - fills[:, MARK]))
        self._trading_cash -= float(quantity @ fills[:, PRICE])
        self.rebates -= float(fills[:, FEE].clip(max=0).sum())

    def parts(self, pnl: float, cash_gained: float) -> PnlParts:
        """Whatever changed the cash, other than the prices of the fills, was a fee: borrowing and funding too."""
        fees = cash_gained - self._trading_cash
        inventory = pnl - self._spread - self._adverse_selection - fees
        return PnlParts(spread=self._spread, adverse_selection=self._adverse_selection, inventory=inventory, fees=fees)


class OrderHistory:
    """Gathers the orders of each day, and what their resting fills were worth later."""

    def __init__(self) -> None:
        self.days: list[tuple[int, np.ndarray]] = []  # the place of each day's first decision, and its orders
        self._open: dict[str, list[tuple[np.ndarray, int]]] = {}  # by symbol, where its open orders are kept
        self._profits, self._value = np.zeros(len(MARKOUTS_MS)), 0.0
        self._resting_fills: list[tuple[np.ndarray, np.ndarray, np.ndarray]] = []  # decision, mark-out, value

    def add(
        self,
        day: MarketDay,
        first: int,
        orders: np.ndarray,
        times: np.ndarray,
        fills: np.ndarray,
        still_open: Sequence[int] = (),
    ) -> None:
        """Keep each order with the day that sent it. `orders` starts with those `still_open` the day before."""
        kept = self._open.get(day.symbol, [])
        for (of_day, place), order in zip(kept, orders, strict=False):
            of_day[place] = order
        sent = orders[len(kept) :].copy()
        self.days.append((first, sent))
        self._open[day.symbol] = [kept[n] if n < len(kept) else (sent, n - len(kept)) for n in still_open]
        rested = fills[:, RESTED] > 0
        times, quantity, price = times[rested], fills[rested, QUANTITY], fills[rested, PRICE]
        self._profits += [quantity @ (_mids_after(day, times, ms * 10**6) - price) for ms in MARKOUTS_MS]
        self._value += float(np.abs(quantity) @ price)
        markouts = 1e4 * quantity * (_mids_after(day, times, ADVERSE_NS) - price)
        self._resting_fills.append((first + fills[rested, STEP].astype(np.int64), markouts, np.abs(quantity) * price))

    def markouts_by_block(self, blocks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each block of decisions: its resting fills' mark-outs at a second, in bp times value, and their value."""
        decisions, markouts, values = map(np.concatenate, zip(*self._resting_fills, strict=True))
        count = blocks.max() + 1
        return np.bincount(blocks[decisions], markouts, count), np.bincount(blocks[decisions], values, count)

    def _column(self, name: str) -> np.ndarray:
        return np.concatenate([orders[name] for _, orders in self.days])

    def _rested(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Of the orders that joined a queue: the size ahead then, their own size, and how much of it was filled."""
        ahead, quantity, left = (self._column(name) for name in ("first_ahead", "quantity", "left"))
        rested = ~np.isnan(ahead)
        return ahead[rested], quantity[rested], (quantity - left)[rested]

    def fill_rate(self) -> float | None:
        _, quantity, filled = self._rested()
        return float(filled.sum() / quantity.sum()) if len(quantity) else None

    def stats(self) -> OrderStats:
        status = self._column("status")
        markouts = zip(MARKOUTS_MS, self._profits / self._value * 1e4, strict=True) if self._value else ()
        return OrderStats(
            sent=len(status),
            refused=int(np.sum(status == REFUSED)),
            markouts_bps=[(ms, float(bps)) for ms, bps in markouts],
            by_place=_by_place(*self._rested()),
        )


def _by_place(ahead: np.ndarray, quantity: np.ndarray, filled: np.ndarray) -> list[QueuePlace]:
    """Orders at the front of their queue, then quarters of the others, and last those beyond the levels shown."""
    behind = ahead[(ahead > 0) & np.isfinite(ahead)]
    quarters = np.quantile(behind, np.linspace(0, 1, _PLACE_GROUPS + 1)[1:], method="lower") if len(behind) else []
    places = []
    for least, most in pairwise(np.unique([-1, 0, *quarters, np.inf])):
        if (own := (ahead > least) & (ahead <= most)).any():
            fill_rate, most_ahead = float(filled[own].sum() / quantity[own].sum()), float(most)
            places.append(
                QueuePlace(most_ahead=most_ahead if most < np.inf else None, orders=int(own.sum()), fill_rate=fill_rate)
            )
    return places
