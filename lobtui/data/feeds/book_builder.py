"""Binance's stream messages for one symbol, turned into rows of a book."""

from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

from lobtui.data.columns import Event
from lobtui.data.feeds.full_book import Change, FullBook, Level, Side, level

_NONE = float("nan")
_KEPT_CHANGES = 600  # a minute's, to bring a snapshot up to date
_FEW_LEVELS = 300  # left of a snapshot, at which another is asked for
_SPARE_LEVELS = 50  # that move up when a best quote passes others


class Row(NamedTuple):
    ts_ns: int
    type: Event
    size: float  # NaN unless it is a trade, as are the price and the side
    price: float
    side: float  # the resting order's
    asks: Side
    bids: Side
    halted: bool = False  # the depth is unknown
    sent_ns: int = 0  # the exchange's own time of a trade


def gap(ts_ns: int) -> Row:
    """The row that says that messages were missed."""
    return Row(ts_ns, Event.HALT, _NONE, _NONE, _NONE, [], [], halted=True)


class BookBuilder:
    """Builds a book's rows from stream messages, and gives each to `emit`.

    Depth comes ten times a second, and the best quote at each change. Their update ids say which is newer. Depth is
    either the best levels, or changes to the whole book, which need a snapshot to start from. A message that is not as
    documented raises KeyError, TypeError or ValueError, to no effect.
    """

    def __init__(self, levels: int, emit: Callable[[Row], None]) -> None:
        self._levels, self._emit = levels, emit
        self._trades: deque[tuple[int | None, int]] = deque(maxlen=1000)
        self.cut()

    def cut(self) -> None:
        """Forget the book, since messages were missed."""
        self._asks: Side = []
        self._bids: Side = []
        self._book: FullBook | None = None
        self._changes: deque[Change] = deque(maxlen=_KEPT_CHANGES)
        self._depth_id = self._quote_id = -1
        self._after_gap, self._has_depth = True, False

    @property
    def wants_snapshot(self) -> bool:
        """Whether there are changes but no book, or the price has moved through most of the last snapshot's levels."""
        return bool(self._changes) and not (self._book and self._book.knows(_FEW_LEVELS))

    def take_snapshot(self, ts_ns: int, snapshot: dict[str, Any]) -> None:
        """Start from a REST snapshot, unless it is older than the changes that have come."""
        book = FullBook(snapshot)
        if self._changes and all(map(book.apply, self._changes)):
            self._book = book
            self._show(ts_ns, book)

    def take(self, ts_ns: int, channel: str, data: dict[str, Any]) -> None:
        if channel == "trade":
            self._trade(ts_ns, data)
        elif channel == "bookTicker":
            ask, bid, update = level(data["a"], data["A"]), level(data["b"], data["B"]), int(data["u"])
            if update > self._quote_id and update >= self._depth_id:
                self._quote_id = update
                self._quote(ask, bid)
                self._row(ts_ns)
        elif channel == "depth":
            self._change(ts_ns, Change.of(data))
        else:
            self._show(ts_ns, FullBook(data))

    def _trade(self, ts_ns: int, data: dict[str, Any]) -> None:
        (price, size), key, side = level(data["p"], data["q"]), (data.get("t"), int(data["T"])), 1 if data["m"] else -1
        if "t" not in data or key not in self._trades:
            self._trades.append(key)
            self._row(ts_ns, Event.EXECUTION, size, price, side, sent_ns=key[1] * 10**6)

    def _change(self, ts_ns: int, change: Change) -> None:
        if self._book and not self._book.apply(change):
            self.cut()
        self._changes.append(change)
        if self._book:
            self._show(ts_ns, self._book)

    def _show(self, ts_ns: int, book: FullBook) -> None:
        """Take the levels of a book that is newer than the last, under the best quote if that is newer still."""
        if book.update_id < self._depth_id:
            return
        best = [side[0] if side else (0.0, 0.0) for side in (self._asks, self._bids)]
        self._asks, self._bids = (side.best(self._levels + _SPARE_LEVELS) for side in (book.asks, book.bids))
        self._depth_id, self._has_depth = book.update_id, book.knows(self._levels)
        if self._depth_id < self._quote_id:
            self._quote(*best)
        self._row(ts_ns)

    def _quote(self, ask: Level, bid: Level) -> None:
        """Apply a new best quote, which removes the levels at or inside it. A size of 0 is an empty side."""
        kept = self._levels + _SPARE_LEVELS
        self._asks = [ask, *(own for own in self._asks if own[0] > ask[0])][:kept] if ask[1] else []
        self._bids = [bid, *(own for own in self._bids if own[0] < bid[0])][:kept] if bid[1] else []

    def _row(
        self,
        ts_ns: int,
        kind: Event = Event.SNAPSHOT,
        size: float = _NONE,
        price: float = _NONE,
        side: float = _NONE,
        sent_ns: int = 0,
    ) -> None:
        if self._after_gap:
            self._emit(gap(ts_ns))
            self._after_gap = False
        asks, bids = self._asks[: self._levels], self._bids[: self._levels]
        self._emit(Row(ts_ns, kind, size, price, side, asks, bids, not self._has_depth, sent_ns))
