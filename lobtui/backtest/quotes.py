"""A stored book as the arrays that orders meet."""

import numpy as np
import polars as pl

from lobtui.backtest.market import BookTraits, Events, Market, OrderFlow
from lobtui.data.columns import Event, levels_in
from lobtui.dataset.sources.book.clocks import TRADABLE

_TS = pl.col("ts").cast(pl.Int64)
_JOINS = (pl.col("type") == Event.NEW.value) & (pl.col("order_id") > 0)
_RARE = 0.02  # of the gaps between prices
_CHANGES = [Event.NEW.value, Event.CANCEL.value, Event.DELETE.value]


def from_book(book: pl.LazyFrame) -> Market:
    levels = range(1, levels_in(book.collect_schema().names()) + 1)
    columns = book.select(_TS, pl.when(TRADABLE).then("mid").forward_fill(), TRADABLE.alias("tradable")).collect()
    ts, mid, tradable = (column.to_numpy(writable=True) for column in columns)

    def depth(kind: str) -> np.ndarray:
        frame = book.select(f"{side}_{kind}_{level}" for side in ("ask", "bid") for level in levels).collect()
        return np.ascontiguousarray(frame.to_numpy(order="fortran", writable=True).T).reshape(2, len(levels), -1)

    return Market(ts, mid, tradable, depth("px"), depth("sz"))


def order_flow(book: pl.LazyFrame, market: Market) -> OrderFlow:
    has_ids = has_order_ids(book)
    columns = book.select(
        pl.col("type").cast(pl.Int8),
        pl.col("side").fill_null(0).cast(pl.Int8),
        pl.col("price").cast(pl.Float64),
        pl.col("size").fill_null(0).cast(pl.Float64),
        pl.col("order_id").fill_null(0),
        joins=_JOINS.fill_null(False),
    )
    kinds, side, price, size, ids, joins = (column.to_numpy(writable=True) for column in columns.collect())
    events = Events(kinds, side, price, size, _joined_ns(market.ts, ids, joins))
    events = events if has_ids else without_repeated_fills(events, market.ts)
    traits = BookTraits(
        tick=tick(market),
        levels=market.price.shape[1],
        sampled=not np.isin(events.kind, _CHANGES).any(),
        has_order_ids=has_ids,
    )
    return OrderFlow(events, traits)


def without_repeated_fills(events: Events, ts: np.ndarray) -> Events:
    """A feed with no order ids shows a trade, and then its fill as a cancel, which must not move a queue again."""
    deletes, trades = events.kind == Event.DELETE.value, events.kind == Event.EXECUTION.value
    if not (np.count_nonzero(deletes) and np.count_nonzero(trades)):
        return events
    rows = pl.DataFrame({"ts": ts, "side": events.side, "price": events.price, "trades": trades})
    traded = rows.select(pl.col("trades").any().over("ts", "side", "price")).to_series().to_numpy()
    return events._replace(kind=np.where(deletes & traded, np.int8(Event.SNAPSHOT.value), events.kind))


def _joined_ns(ts: np.ndarray, ids: np.ndarray, joins: np.ndarray) -> np.ndarray:
    """For each row, the time of the latest row up to it on which its order joined the book, or -1."""
    by_id, joined_ns = np.argsort(ids, kind="stable"), np.empty(len(ts), np.int64)
    latest = by_id[np.maximum.accumulate(np.where(joins[by_id], np.arange(len(ts)), 0))]
    joined_ns[by_id] = np.where(joins[latest] & (ids[latest] == ids[by_id]), ts[latest], -1)
    return joined_ns


def add_earlier_joins(events: Events, book: pl.LazyFrame, earlier: pl.LazyFrame) -> None:
    """Fill in `joined_ns` for the orders that joined the book in its earlier rows."""
    joins = earlier.filter(_JOINS).group_by("order_id").agg(joined_ns=_TS.max())
    found = book.select("order_id").join(joins, "order_id", how="left", maintain_order="left")
    np.maximum(events.joined_ns, found.collect()["joined_ns"].fill_null(-1).to_numpy(), out=events.joined_ns)


def has_order_ids(book: pl.LazyFrame) -> bool:
    """Whether any row names an order that was seen to join. Made-up ids, one to a row, do not."""
    ids = pl.col("order_id")
    return bool(book.select(ids.filter(~_JOINS).is_in(ids.filter(_JOINS).implode()).any()).collect().item())


def tick(market: Market) -> float:
    """The least gap between prices that is not rare. A venue's own tick may depend on the price or the symbol.

    A gap counts as often as the rarer of its prices, or one stray price would let quotes step ahead of every queue.
    """
    shown = pl.Series("price", market.price[:, :2].ravel()).drop_nans().value_counts().sort("price")
    prices, counts = (column.to_numpy() for column in shown)
    gaps, weights = np.diff(prices), np.minimum(counts[:-1], counts[1:])
    if not (real := gaps > 1e-10 * np.abs(prices[1:])).any():
        return 1.0
    return float(f"{np.quantile(gaps[real], _RARE, weights=weights[real], method='inverted_cdf'):.6g}")


def snapshot_rows(book: pl.LazyFrame) -> np.ndarray | None:
    """The rows that show a sampled book. Nothing if it has its orders' events, and so shows every change."""
    types = book.select("type").collect().to_series()
    if types.is_in(_CHANGES).any():
        return None
    return (types == Event.SNAPSHOT.value).arg_true().to_numpy().astype(np.int64)
