"""A strategy's orders on one day, indexed by the rows of the book."""

from typing import NamedTuple

import numpy as np
import polars as pl


class Resting(NamedTuple):
    """Our orders at one price. A size that is not known is NaN."""

    side: int
    price: float
    size: float
    ahead: float  # of the first of them


class OrderEvent(NamedTuple):
    row: int
    ts_ns: int
    side: int
    price: float | None
    quantity: float
    what: str  # "placed", or the status that the order ended with


class OwnOrders:
    """What happens between two rows counts with the earlier, so a row has the orders that the next one will meet."""

    def __init__(self, orders: pl.DataFrame, places: pl.DataFrame, ts: np.ndarray) -> None:
        """From the day's rows of a run's `orders` and `queue_places`, and the times of the book's rows."""

        def row_at(column: str) -> pl.Expr:
            times = orders[column].cast(pl.Int64).fill_null(ts[-1]).to_numpy()
            return pl.lit(pl.Series(np.searchsorted(ts, times, side="right") - 1))

        orders = orders.with_columns(arrival_ts=pl.coalesce("live_ts", "sent_ts")).sort("order_id")
        orders = orders.with_columns(
            start=row_at("arrival_ts"),
            first_fill=row_at("first_fill_ts"),
            end=pl.when(pl.col("end_ts").is_null()).then(len(ts)).otherwise(row_at("end_ts")),
        )
        if places.is_empty():
            places = _first_places(orders)
        # Rows can share a time, so only its places say which of them filled an order.
        filled = places.filter(left=0).select("order_id", filled_at="seq")
        orders = orders.join(filled, on="order_id", how="left", maintain_order="left")
        self._orders = orders.with_columns(end=pl.coalesce("filled_at", "end"))
        self._start, self._end = (self._orders[name].to_numpy() for name in ("start", "end"))
        places = places.sort("order_id", maintain_order=True)
        self._place_order, self._place_row = places["order_id"].to_numpy(), places["seq"].to_numpy()
        self._left, self._ahead = (places[name].cast(pl.Float64).to_numpy() for name in ("left", "ahead"))
        self._events = _events(self._orders)

    @property
    def arrivals(self) -> np.ndarray:
        """The rows after which an order arrived, in order."""
        return np.sort(self._start)

    def resting(self, row: int) -> list[Resting]:
        found: dict[tuple[int, float], Resting] = {}
        live = self._orders[np.flatnonzero((self._start <= row) & (row < self._end))].sort("arrival_ts", "order_id")
        for order_id, side, price in live.select("order_id", "side", "price").iter_rows():
            first, last = np.searchsorted(self._place_order, [order_id, order_id + 1])
            place = first + np.searchsorted(self._place_row[first:last], row, side="right") - 1
            if place >= first:
                before = found.get((side, price), Resting(side, price, 0.0, float(self._ahead[place])))
                found[side, price] = before._replace(size=before.size + float(self._left[place]))
        return list(found.values())

    def latest(self, row: int, count: int) -> list[OrderEvent]:
        """The last arrivals and ends up to a row, newest first."""
        stop = int(self._events["row"].search_sorted(row, side="right"))
        return [OrderEvent(*event) for event in self._events[max(stop - count, 0) : stop].reverse().iter_rows()]


def _first_places(orders: pl.DataFrame) -> pl.DataFrame:
    """Without stored places, all that is known is an order's size until its first fill."""
    rested = orders.filter(pl.col("kind") != "crossing", pl.col("status") != "refused")
    unknown = pl.lit(None, pl.Float64)
    touched = rested.filter(pl.col("first_fill_ts").is_not_null())
    return pl.concat(
        [
            rested.select("order_id", seq="start", ahead=unknown, left="quantity"),
            touched.select("order_id", seq="first_fill", ahead=unknown, left=unknown),
        ]
    )


def _events(orders: pl.DataFrame) -> pl.DataFrame:
    def of(own: pl.DataFrame, row: str, ts: str, what: pl.Expr) -> pl.DataFrame:
        when = pl.col(row).cast(pl.Int64).alias("row"), pl.col(ts).cast(pl.Int64).alias("ts_ns")
        return own.select(*when, "side", "price", "quantity", what=what)

    placed = of(orders.filter(pl.col("status") != "refused"), "start", "arrival_ts", pl.lit("placed"))
    ended = of(orders.filter(pl.col("end_ts").is_not_null()), "end", "end_ts", pl.col("status"))
    return pl.concat([placed, ended]).sort("row", "ts_ns", maintain_order=True)
