"""Rebuilding a book from Databento's records of single orders, as rows that mean what LOBSTER's do.

The vendor reports a match three times over: a trade, a fill of each order, and the cancel or modify that then takes
the filled size out of the book. Here the fill takes it out, and the other two add a row only for what it left unsaid.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import polars as pl
from numba import int64, njit, types
from numba.typed import Dict

from lobtui.data.columns import EXECUTIONS, Event
from lobtui.data.quality import GAP_NS
from lobtui.data.readers.databento_records import PRICE_UNITS, Flag, has_flag
from lobtui.data.readers.level2 import PriceLevels, whole_messages

_ADD, _CANCEL, _MODIFY, _CLEAR, _TRADE, _FILL = b"ACMRTF"
_SNAPSHOT, _NEW, _PART_CANCELLED, _DELETE, _EXECUTION, _HIDDEN = range(6)  # `Event`, as the kernel's integers
_BATCH_RECORDS = 100_000
_NO_PRICE = 2**63 - 1  # as a market order has, while it waits for an auction
# A resting order's side, price, size, and the size that has been filled but that the vendor's book still holds.
_ORDER = types.UniTuple(int64, 4)
Orders = dict[int, tuple[int, int, int, int]]  # by id, in the order in which they joined their queues
# An event is a row of these. The book changes by `change` at `level`, which is not the price of a fill in an auction.
_EVENT = ("record", "type", "order_id", "size", "price", "side", "level", "change")
Events = list[tuple[int, int, int, int, int, int, int, int]]


@njit(cache=True)
def _no_orders() -> Orders:
    return Dict.empty(int64, _ORDER)


@njit(cache=True, nogil=True)
def _resting(orders: Orders) -> np.ndarray:
    out = np.empty((len(orders), len(_EVENT)), np.int64)
    for row, (order_id, (side, price, size, _)) in enumerate(orders.items()):
        out[row] = 0, _SNAPSHOT, order_id, size, price, side, price, size
    return out


@njit(cache=True, nogil=True)
def _put(orders: Orders, events: Events, row: int, order_id: int, side: int, price: int, size: int) -> None:
    """Give an order a price and a size. It keeps its place only if it stays at its price and does not grow."""
    old_side, old_price, old_size, _ = orders.get(order_id, (0, 0, 0, 0))
    if side == old_side and price == old_price and 0 < size <= old_size:
        if size < old_size:
            events.append((row, _PART_CANCELLED, order_id, old_size - size, price, side, price, size - old_size))
        orders[order_id] = side, price, size, 0
        return
    if old_size:
        events.append((row, _DELETE, order_id, old_size, old_price, old_side, old_price, -old_size))
    if old_side:
        del orders[order_id]
    if size:
        events.append((row, _NEW, order_id, size, price, side, price, size))
        orders[order_id] = side, price, size, 0


@njit(cache=True, nogil=True)
def _events(orders: Orders, trade: np.ndarray, records: np.ndarray) -> np.ndarray:
    """Apply records to the orders. `trade` is the last one's price, aggressor, and size that no fill has claimed."""
    events = [(0, 0, 0, 0, 0, 0, 0, 0) for _ in range(0)]
    filled = [order_id for order_id, order in orders.items() if order[3]]
    for row in range(len(records)):
        action, order_id, side, price, size, ends = records[row]
        if trade[2] and action != _FILL:
            events.append((row, _HIDDEN, 0, trade[2], trade[0], -trade[1], 0, 0))
            trade[2] = 0
        own_side, own_price, own_size, unreported = orders.get(order_id, (0, 0, 0, 0))
        if action in (_ADD, _MODIFY):
            _put(orders, events, row, order_id, side, price, size if side and price != _NO_PRICE else 0)
        elif action == _CANCEL and not own_side:
            if price != _NO_PRICE:
                events.append((row, _DELETE, order_id, size, price, side, 0, 0))
        elif action == _CANCEL and size < unreported:
            orders[order_id] = own_side, own_price, own_size, unreported - size
        elif action == _CANCEL:
            _put(orders, events, row, order_id, own_side, own_price, max(own_size + unreported - size, 0))
        elif action == _CLEAR:
            orders.clear()
            events.append((row, _SNAPSHOT, 0, 0, 0, 0, 0, 0))
        elif action == _TRADE:
            trade[0], trade[1], trade[2] = price, side, size
        elif action == _FILL and not (side and side == trade[1]):  # an order that moves across the spread has one too
            shown = min(size, own_size)
            if shown:
                events.append((row, _EXECUTION, order_id, shown, price, own_side, own_price, -shown))
                orders[order_id] = own_side, own_price, own_size - shown, unreported + shown
                filled.append(order_id)
            if size > shown:
                events.append((row, _HIDDEN, 0, size - shown, price, own_side or side, 0, 0))
            trade[2] = max(trade[2] - size, 0)
        if ends:
            if trade[2]:
                events.append((row, _HIDDEN, 0, trade[2], trade[0], -trade[1], 0, 0))
            trade[1] = trade[2] = 0
            while filled:  # an iceberg that refills to the size that it had needs no modify
                order_id = filled.pop(0)
                own_side, own_price, own_size, unreported = orders.get(order_id, (0, 0, 0, 0))
                if unreported:
                    _put(orders, events, row, order_id, own_side, own_price, own_size + unreported)
    out = np.empty((len(events), len(_EVENT)), np.int64)
    for row, event in enumerate(events):
        out[row] = event
    return out


class OrderBook:
    """One instrument's resting orders, which carry over from day to day."""

    def __init__(self, levels: int) -> None:
        self._orders, self._trade, self._levels = _no_orders(), np.zeros(3, np.int64), PriceLevels(levels)
        self._in_snapshot = self._crossed = self._in_auction = False
        self.last_ns = 0
        self.unknown_orders = 0  # cancelled without having been added

    def day(self, batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """Turn a day's records into its rows, which open with the orders that were already resting.

        The vendor dates a snapshot at midnight UTC, even if the market is shut. Here it takes the next record's time.
        """
        must_list, has_rows = True, False
        for records in _runs(batches):
            first = records.row(0, named=True)
            is_snapshot, ns = bool(first["flags"] & Flag.SNAPSHOT), records["ts"].to_physical()
            if (is_snapshot and not self._in_snapshot) or (first["opens_file"] and ns[0] - self.last_ns > GAP_NS):
                self._orders, self._trade[:], must_list = _no_orders(), 0, True
            if must_list and not is_snapshot:
                listed = self._listed(records["ts"][:1], has_rows)
                if listed.height and first["action"] != _CLEAR:
                    yield listed
                must_list = False
            self._in_snapshot, self.last_ns = is_snapshot, ns[-1]
            ends = records.select(has_flag(Flag.LAST) & pl.col("ts").ne_missing(pl.col("ts").shift(-1))).to_series()
            events = _events(self._orders, self._trade, _matrix(records, ends))
            if len(events) and not is_snapshot:
                has_rows = True
                yield self._rows(_frame(events), records, ends)

    def _listed(self, ts: pl.Series, replaces: bool) -> pl.DataFrame:
        """A row for each resting order, all with the whole book, so that none of them looks like order flow.

        A row with no order comes first if the list `replaces` the orders of earlier rows.
        """
        events = _frame(np.vstack([np.zeros(len(_EVENT), np.int64), _resting(self._orders)]))
        row = pl.int_range(pl.len())
        book = self._levels.apply(_updates(events, clears=row == 0, ends=row == pl.len() - 1), are_changes=True)
        self._crossed = self._in_auction = book.select(_IS_CROSSED).item()
        rows = events.slice(not replaces).select(ts.new_from_index(0, events.height - (not replaces)), *_STORED)
        return rows.with_columns(halted=self._in_auction, flagged=False).join(book, how="cross", maintain_order="left")

    def _rows(self, events: pl.DataFrame, records: pl.DataFrame, ends: pl.Series) -> pl.DataFrame:
        """Give events their times and books. From when the book crosses until it next trades, it is in an auction."""
        kind, message, of = pl.col("type"), pl.col("message"), events["record"]
        book = self._levels.apply(_updates(events, clears=kind == _SNAPSHOT, ends=pl.lit(True)), are_changes=True)
        own = records.select("ts", flagged=has_flag(Flag.MAYBE_BAD_BOOK), message=ends.cum_sum() - ends)[of]
        settled = message < message.shift(-1, fill_value=int(ends.sum()))  # a book may cross within a message
        reopens = pl.when(kind.is_in([_SNAPSHOT, *EXECUTIONS])).then(message).forward_fill() == message
        unknown = (kind == _DELETE) & (pl.col("change") == 0)
        best = pl.when(pl.col("side") > 0).then("bid_px_1").otherwise("ask_px_1")
        rows = events.hstack(own).hstack(book)
        rows = rows.with_columns(
            crossed=pl.when(settled).then(_IS_CROSSED).forward_fill().fill_null(self._crossed),
            halted=pl.when(settled & (_IS_CROSSED | reopens))
            .then(_IS_CROSSED)
            .forward_fill()
            .fill_null(self._in_auction),
            # An order that was never added shows that the best quote has been wrong, unless it lay behind it.
            flagged=pl.col("flagged") | (unknown & ((pl.col("price") - best) * pl.col("side") >= 0).fill_null(True)),
        )
        in_auction = kind.is_in(EXECUTIONS) & pl.col("crossed").shift(fill_value=self._crossed)
        self._crossed, self._in_auction = rows["crossed"][-1], rows["halted"][-1]
        self.unknown_orders += rows.select(unknown.sum()).item()
        stored = rows.select("ts", *_STORED, "halted", "flagged", in_auction=in_auction)
        crosses = pl.when("in_auction").then(Event.CROSS.value).otherwise(kind).cast(pl.Int8)
        return stored.with_columns(type=crosses).drop("in_auction").hstack(book)


_IS_CROSSED = (pl.col("bid_px_1") >= pl.col("ask_px_1")).fill_null(False)
_STORED = [
    pl.col("type").cast(pl.Int8),
    pl.when(pl.col("size") > 0).then(pl.col("order_id", "price")),
    pl.when(pl.col("size") > 0).then("size").cast(pl.Float64),
    pl.when(pl.col("side") != 0).then("side").cast(pl.Int8),
]


def _runs(batches: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Cut records into short runs of whole messages, each from one file, and all of a snapshot or all live."""
    short = (piece for batch in batches for piece in batch.iter_slices(_BATCH_RECORDS))
    snapshot = has_flag(Flag.SNAPSHOT)
    for batch in whole_messages(short):
        starts = batch.select((snapshot.ne_missing(snapshot.shift()) | pl.col("opens_file")).arg_true()).to_series()
        for start, end in pairwise([*starts, batch.height]):
            yield batch[start:end]


def _matrix(records: pl.DataFrame, ends: pl.Series) -> np.ndarray:
    price = (pl.col("price") * PRICE_UNITS).round().cast(pl.Int64).fill_null(_NO_PRICE)
    columns = records.select("action", "order_id", pl.col("side").fill_null(0), price, "size", ends=ends)
    return columns.cast(pl.Int64).to_numpy(order="c", writable=True)


def _frame(events: np.ndarray) -> pl.DataFrame:
    columns = dict(zip(_EVENT, events.T, strict=True))
    prices = np.where(columns["price"] == _NO_PRICE, np.nan, columns["price"] / PRICE_UNITS)
    return pl.DataFrame(columns | {"price": prices, "level": columns["level"] / PRICE_UNITS}, nan_to_null=True)


def _updates(events: pl.DataFrame, clears: pl.Expr, ends: pl.Expr) -> pl.DataFrame:
    return events.select("side", price="level", size="change", clears=clears, ends=ends)
