"""What the Live screen draws of the market and the account: a fixed number of points, however long the run."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from lobtui.backtest.matching import PRICE, QUANTITY
from lobtui.backtest.orders.interface import NEVER
from lobtui.backtest.orders.state import FILLED, STATUSES
from lobtui.data.columns import levels_in
from lobtui.monitoring.accounts import Decided
from lobtui.monitoring.batch import TS, Batch, Pushed
from lobtui.results.live import Activity, MarketView

SYMBOLS, LEVELS, BARS, RECENT, PROFITS, FILLS, UNFILLED = 3, 10, 20, 80, 120, 12, 2  # the most of each
_LEAST_STEP_NS = 10**9


@dataclass
class Display:
    markets: dict[str, MarketView] = field(default_factory=dict)
    profits: list[tuple[float, float]] = field(default_factory=list)
    profit_step_s: float = 1.0  # which doubles whenever there are too many
    activity: list[Activity] = field(default_factory=list)

    def add_rows(self, batch: Batch) -> None:
        for symbol in [symbol for symbol in batch.rows if symbol not in self.markets][: SYMBOLS - len(self.markets)]:
            self.markets[symbol] = MarketView(symbol=symbol, asks=[], bids=[], bars=[], resting=[], recent=[])
        positions = {account.symbol: account.position for account in batch.last.standing}
        for symbol, market in self.markets.items():
            now: dict[str, object] = {"position": positions.get(symbol, 0.0), "resting": _resting(batch, symbol)}
            pushed = batch.rows.get(symbol, [])
            if bars := [rows for rows in pushed[-BARS:] if isinstance(rows, pl.DataFrame) and "ask_px_1" not in rows]:
                now["bars"] = [*market.bars, *(bar for rows in bars for bar in _bars(rows))][-BARS:]
            elif pushed:
                now |= _book(pushed[-1])
            self.markets[symbol] = market.model_copy(update=now)
        latest = sorted((each for each in _activity(batch) if each[1] in self.markets), key=lambda each: each[0])
        every = self.activity + [Activity(**dict(zip(Activity.model_fields, each, strict=True))) for each in latest]
        # A quoter cancels far more than it fills, and that must not push the fills out.
        unfilled = [each for each in every if each.what != "filled"][-UNFILLED:]
        fills = [each for each in every if each.what == "filled"][-FILLS:]
        self.activity = sorted(fills + unfilled, key=lambda each: each.ts_ns)

    def add_decisions(self, decided: dict[str, Decided], sample_ns: int) -> None:
        for symbol in decided.keys() & self.markets.keys():
            own, market = decided[symbol], self.markets[symbol]
            points = np.nan_to_num(np.column_stack([own.ts / 1e9, own.mid, own.score, own.position]))
            points = np.vstack([*market.recent[-1:], points])
            new = _last_of_each(points, max(sample_ns / 2, _LEAST_STEP_NS) / 1e9)[-RECENT:]
            self.markets[symbol] = market.model_copy(update={"recent": [*market.recent[:-1], *_short(new)][-RECENT:]})
        seconds = np.concatenate([own.ts for own in decided.values()]) / 1e9
        order = np.argsort(seconds, kind="stable")
        last_s, before = self.profits[-1] if self.profits else (seconds[order[0]], 0.0)
        profits = before + np.concatenate([own.profit for own in decided.values()])[order].cumsum()
        points = np.vstack([self.profits or [(last_s, 0.0)], np.column_stack([seconds[order].clip(last_s), profits])])
        while len(kept := _last_of_each(points[1:], self.profit_step_s)) >= PROFITS:
            self.profit_step_s *= 2
        self.profits = [(round(t, 3), profit) for t, profit in [points[0].tolist(), *kept.tolist()]]

    def profits_until(self, ts_ns: int | None, profit: float) -> list[tuple[float, float]]:
        """The curve, and last the profit now, which may have changed since the last decision."""
        if not self.profits or ts_ns is None:
            return []
        return [(t, round(own, 4)) for t, own in [*self.profits, (max(ts_ns / 1e9, self.profits[-1][0]), profit)]]


def _last_of_each(points: np.ndarray, step_s: float) -> np.ndarray:
    """The last point in each step of time."""
    steps = points[:, 0] // step_s
    return points[np.append(steps[1:] != steps[:-1], True)]


def _short(points: np.ndarray) -> list[tuple[float, ...]]:
    return [(round(t, 3), float(f"{mid:.10g}"), float(f"{score:.3g}"), held) for t, mid, score, held in points.tolist()]


def _book(rows: Pushed) -> dict[str, list[tuple[float, float]]]:
    last = rows.row(-1, named=True) if isinstance(rows, pl.DataFrame) else rows.last_row()
    levels = range(1, min(levels_in(last), LEVELS) + 1)
    sides = {side: [(last[f"{side}_px_{k}"], last[f"{side}_sz_{k}"]) for k in levels] for side in ("ask", "bid")}
    return {f"{side}s": [(px, size) for px, size in own if (size or 0) > 0] for side, own in sides.items()}


def _bars(rows: pl.DataFrame) -> list[tuple[float, ...]]:
    prices = [pl.coalesce(name, "close").alias(name) for name in ("open", "high", "low", "close")]
    return rows.tail(BARS).select(TS / 1e9, *prices).drop_nulls().drop_nans().rows()


def _resting(batch: Batch, symbol: str) -> list[tuple[float, float]]:
    orders = batch.open[symbol].records[:LEVELS] if symbol in batch.open else ()
    return [(float(own["price"]), float(own["side"] * own["left"])) for own in orders if np.isfinite(own["price"])]


def _activity(batch: Batch) -> Iterator[tuple[int, str, str, float, float | None]]:
    """The latest fills, and orders that ended unfilled, in the fields of `Activity`."""
    for symbol, fills in batch.fills.items():
        for ts, fill in zip(fills.ts[-FILLS:].tolist(), fills.rows[-FILLS:].tolist(), strict=True):
            yield ts, symbol, "filled", fill[QUANTITY], fill[PRICE]
    for symbol, (orders,) in batch.ended.items():
        for own in orders[orders["status"] != FILLED][-UNFILLED:]:
            price = float(own["price"]) if np.isfinite(own["price"]) else None
            ts = own["sent_ns"] if own["end_ns"] == NEVER else own["end_ns"]
            yield int(ts), symbol, STATUSES[own["status"]], float(own["side"] * own["left"]), price
