"""What the Live screen draws of the market and the account: a fixed number of points, however long the run."""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

from lobtui.data.columns import levels_in
from lobtui.monitoring.batch import TS, Batch, by_symbol
from lobtui.monitoring.evidence import Decided
from lobtui.results.live import Activity, MarketView

SYMBOLS, LEVELS, RECENT, PROFITS, ACTIVITY = 3, 10, 80, 120, 12  # the most of each
_LEAST_STEP_NS = 10**9


@dataclass
class Display:
    markets: dict[str, MarketView] = field(default_factory=dict)
    profits: list[tuple[float, float]] = field(default_factory=list)
    profit_step_s: float = 1.0  # which doubles whenever there are too many
    activity: list[Activity] = field(default_factory=list)

    def add_rows(self, batch: Batch) -> None:
        for symbol, rows in by_symbol(batch.rows):
            if symbol not in self.markets and len(self.markets) < SYMBOLS:
                self.markets[symbol] = MarketView(symbol=symbol, asks=[], bids=[], bars=[], resting=[], recent=[])
            if market := self.markets.get(symbol):
                quotes = (
                    _book(rows) if levels_in(rows.columns) else {"bars": (market.bars + _bars(rows))[-LEVELS * 2 :]}
                )
                self.markets[symbol] = market.model_copy(update=quotes)
        for symbol, market in self.markets.items():
            own = batch.resting.filter(symbol=symbol).drop_nulls("price")
            resting = own.select("price", pl.col("side") * (pl.col("quantity") - pl.col("filled"))).head(LEVELS).rows()
            self.markets[symbol] = market.model_copy(update={"resting": resting})
        self.activity = sorted(self.activity + _activity(batch), key=lambda each: each.ts_ns)[-ACTIVITY:]

    def clear_resting(self) -> None:
        self.markets = {symbol: own.model_copy(update={"resting": []}) for symbol, own in self.markets.items()}

    def add_decisions(self, decided: dict[str, Decided], sample_ns: int) -> None:
        for symbol in decided.keys() & self.markets.keys():
            own, market = decided[symbol], self.markets[symbol]
            points = np.nan_to_num(np.column_stack([own.ts / 1e9, own.mid, own.score, own.position]))
            points = np.vstack([np.reshape(market.recent, (-1, 4)), points])
            recent = _last_of_each(points, max(sample_ns / 2, _LEAST_STEP_NS) / 1e9)[-RECENT:]
            self.markets[symbol] = market.model_copy(update={"recent": _short(recent)})
        seconds = np.concatenate([own.ts for own in decided.values()]) / 1e9
        order = np.argsort(seconds, kind="stable")
        last_s, before = self.profits[-1] if self.profits else (seconds[order[0]], 0.0)
        profits = before + np.concatenate([own.profit for own in decided.values()])[order].cumsum()
        new = np.column_stack([seconds[order].clip(last_s), profits])
        points = np.vstack([self.profits or [(last_s, 0.0)], new])
        while len(kept := _last_of_each(points[1:], self.profit_step_s)) >= PROFITS:
            self.profit_step_s *= 2
        self.profits = [(round(t, 3), profit) for t, profit in [points[0].tolist(), *kept.tolist()]]


def _last_of_each(points: np.ndarray, step_s: float) -> np.ndarray:
    """The last point in each step of time."""
    steps = points[:, 0] // step_s
    return points[np.append(steps[1:] != steps[:-1], True)]


def _short(points: np.ndarray) -> list[tuple[float, ...]]:
    return [(round(t, 3), float(f"{mid:.10g}"), float(f"{score:.3g}"), held) for t, mid, score, held in points.tolist()]


def _book(rows: pl.DataFrame) -> dict[str, list[tuple[float, float]]]:
    last, levels = rows.row(-1, named=True), range(1, min(levels_in(rows.columns), LEVELS) + 1)
    sides = {side: [(last[f"{side}_px_{k}"], last[f"{side}_sz_{k}"]) for k in levels] for side in ("ask", "bid")}
    return {f"{side}s": [(px, size) for px, size in own if px is not None and size] for side, own in sides.items()}


def _bars(rows: pl.DataFrame) -> list[tuple[float, ...]]:
    prices = [pl.coalesce(name, "close").alias(name) for name in ("open", "high", "low", "close")]
    return rows.tail(LEVELS * 2).select(TS / 1e9, *prices).drop_nulls().drop_nans().rows()


def _activity(batch: Batch) -> list[Activity]:
    fills = batch.fills.tail(ACTIVITY).select("symbol", "quantity", "price", ts_ns=TS, what=pl.lit("filled"))
    found = [Activity(**row) for row in fills.iter_rows(named=True)]
    if len(batch.orders):
        unfilled = batch.orders.filter(pl.col("status") != "filled").tail(ACTIVITY)
        orders = unfilled.select(
            "symbol",
            "price",
            quantity=pl.col("side") * (pl.col("quantity") - pl.col("filled")),
            ts_ns=pl.coalesce("end_ts", "sent_ts").cast(pl.Int64),
            what="status",
        )
        found += [Activity(**row) for row in orders.iter_rows(named=True)]
    return found
