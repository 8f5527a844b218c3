"""How large and how long parent orders are, and when each of their children is due."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from lobtui.backtest import matching, quotes
from lobtui.data.columns import EXECUTIONS
from lobtui.data.local_times import local_time
from lobtui.data.quality import GAP_NS
from lobtui.dataset.sources.book.clocks import TRADABLE

CHILD_SHARE = 0.1  # of the usual size at the best quote: so little that the market might indeed not react
CHILD_MOVES, CHILD_SNAPSHOTS = 5, 5  # a child lasts for about so many moves of the mid, and at least so many snapshots
CHILD_MS = (100, 200, 500, 1000, 2000, 5000, 10_000, 15_000, 30_000, 60_000)
LEAST_PARENTS = 20  # of each side in the validation period
_MINUTES, _MINUTE_NS = 1440, 60 * 10**9
_VOLUME_FLOOR = 0.01  # of the mean minute's, so that children's deadlines differ where nothing was traded
_TS = pl.col("ts").cast(pl.Int64)


@dataclass(frozen=True, eq=False)
class Schedule:
    """One symbol's parent orders. Children are equal in size, as far as lots allow."""

    quantity: float
    lot: float
    parent_ns: int
    children: int
    volumes: np.ndarray | None = None  # in each minute of the local day, to slice by volume
    timezone: str = "UTC"

    def left(self) -> np.ndarray:
        """What is left of a parent at its start, and at each child's deadline."""
        shares = np.arange(self.children, -1, -1) / self.children
        return np.array([matching.rounded(self.quantity * share, self.lot) for share in shares])

    def times(self, start_ns: int) -> np.ndarray:
        """A parent's start, and each child's deadline: after equal times, or equal shares of the usual volume."""
        shares = np.linspace(0, 1, self.children + 1)
        offsets_ns = shares * self.parent_ns
        if self.volumes is not None:
            clock = pl.DataFrame({"ts": [start_ns]}).cast(pl.Datetime("ns")).select(local_time(self.timezone).dt.time())
            minutes_ns = np.arange(2 * _MINUTES + 1) * _MINUTE_NS - clock.to_series().cast(pl.Int64).item()
            traded = np.append(0, np.tile(self.volumes, 2).cumsum())  # of two days, since a parent may pass midnight
            first, last = np.interp([0, self.parent_ns], minutes_ns, traded)
            offsets_ns[1:-1] = np.interp(first + shares[1:-1] * (last - first), traded, minutes_ns)
        return start_ns + np.rint(offsets_ns).astype(np.int64)

    def starts(self, rows: np.ndarray, ts: np.ndarray) -> np.ndarray:
        """When each parent starts, among one day's decisions. They follow each other, and none spans a break."""
        first_ns, last_ns = unbroken_spans(rows, ts)
        spans = zip(first_ns, (last_ns - first_ns) // self.parent_ns, strict=True)
        return np.concatenate([first + np.arange(count) * self.parent_ns for first, count in spans])


def unbroken_spans(rows: np.ndarray, ts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first and last times of each run of one day's samples that has no gap, such as a lunch break or a halt."""
    breaks = np.flatnonzero((np.diff(rows) > 1) | (np.diff(ts) > GAP_NS))
    return ts[np.append(0, breaks + 1)], ts[np.append(breaks, -1)]


def usual_child_size(books: Sequence[pl.LazyFrame], lot: float) -> float:
    at_best = pl.concat([book.filter(TRADABLE).select((pl.col("bid_sz_1") + pl.col("ask_sz_1")) / 2) for book in books])
    size = float(f"{CHILD_SHARE * at_best.median().collect().item():.2g}")
    return max(matching.rounded(size, lot), lot)


def usual_child_ms(books: Mapping[str, Sequence[pl.LazyFrame]], longest_ms: float) -> float:
    """A round time, from the pace of each symbol's books. It is at most `longest_ms`, if any is."""
    wanted_ms = np.median([_paced_child_ns(own) for own in books.values()]) / 1e6
    enough = next((ms for ms in CHILD_MS if ms >= wanted_ms), CHILD_MS[-1])
    return max((ms for ms in CHILD_MS if ms <= min(enough, longest_ms)), default=CHILD_MS[0])


def _paced_child_ns(books: Sequence[pl.LazyFrame]) -> float:
    open_ns = moves = snapshot_ns = 0.0
    for book in books:
        rows = book.filter(TRADABLE).select(_TS, "mid").unique("ts", keep="last", maintain_order=True).collect()
        waits_ns = np.diff(rows["ts"].to_numpy())
        open_ns += waits_ns[waits_ns <= GAP_NS].sum()
        moves += np.count_nonzero(np.diff(rows["mid"].to_numpy()))
        if len(waits_ns) and quotes.snapshot_rows(book) is not None:
            snapshot_ns = float(np.median(waits_ns))
    return max(CHILD_MOVES * open_ns / max(moves, 1), CHILD_SNAPSHOTS * snapshot_ns)


def volume_curve(books: Sequence[pl.LazyFrame]) -> np.ndarray | None:
    """The mean size traded in each minute of the local day, or nothing if the books do not show it.

    A minute that no book covers gets the mean of the others.
    """
    traded, days = np.zeros(_MINUTES), np.zeros(_MINUTES)
    for book in books:
        minute = pl.col("local_time").cast(pl.Int64) // _MINUTE_NS
        minutes, sizes = book.select(minute, _size_traded(book).fill_nan(0).fill_null(0).clip(0)).collect()
        traded += np.bincount(minutes.to_numpy(), sizes.to_numpy(), _MINUTES)
        days[minutes.unique().to_numpy()] += 1
    if not traded.any():
        return None
    mean = np.mean(traded[days > 0] / days[days > 0])
    return np.divide(traded, days, out=np.full(_MINUTES, mean), where=days > 0).clip(_VOLUME_FLOOR * mean)


def _size_traded(book: pl.LazyFrame) -> pl.Expr:
    """From the trades, or from what a feed of snapshots says was traded since the last."""
    executed, columns = pl.col("type").is_in(EXECUTIONS), book.collect_schema().names()
    size: pl.Expr = pl.when(executed).then("size")
    if not book.select(executed.any()).collect().item():
        if "volume" in columns:
            size = pl.col("volume")
        elif "turnover" in columns:
            size = pl.when(TRADABLE).then(pl.col("turnover") / pl.col("mid"))
    return size.cast(pl.Float64).alias("traded")
