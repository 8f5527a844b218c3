"""Following one symbol's bars. Each push prepares the recent bars again, as a run prepares all of them."""

from collections.abc import Iterable
from itertools import pairwise

import numpy as np
import polars as pl

from lobtui.backtest import bar_market, engine, matching
from lobtui.backtest.market import BarDay, bars_missed
from lobtui.backtest.matching import ROW, STEP
from lobtui.data import intervals
from lobtui.data.local_times import local_time
from lobtui.dataset.features.bars import Bars
from lobtui.dataset.sources.bars import history, spreads, stretches
from lobtui.dataset.sources.bars.features import columns_of
from lobtui.dataset.sources.bars.source import sample_columns
from lobtui.errors import InputError
from lobtui.streaming import features
from lobtui.streaming.follower import Follower, Setup
from lobtui.streaming.foresight import ALL_DAYS, Day
from lobtui.streaming.scoring import Samples
from lobtui.streaming.update import Account, Filled, Keys, Update
from lobtui.study.groups import BAR_GROUPS

# The longest span of a bundled group is 300 bars. By this many, TA-Lib's averages have forgotten where they started,
# and the estimate of the spread has all its blocks.
KEPT_BARS = 2000
_REFUSED = dict.fromkeys(
    ("cross_return", "alphas"), "it compares symbols, and a stream cannot know which have yet to come"
)
_REFUSED["forecast"] = "its model is fitted on all earlier bars"


def kept_bars(groups: Iterable[str]) -> int:
    """How many bars these feature groups need. One that cannot stream is refused."""
    for name in (name for name in groups if name in _REFUSED):
        raise InputError(f"The feature group {name} cannot stream: {_REFUSED[name]}.")
    return max([KEPT_BARS, *(features.look_back(name, bars=True) + 1 for name in groups if name not in BAR_GROUPS)])


class BarFollower(Follower[pl.DataFrame]):
    def __init__(self, setup: Setup, symbol: str, kept: int) -> None:
        super().__init__(setup, symbol)
        assert setup.plan.bars
        self._plan, self._length_ns = (
            setup.plan.bars,
            intervals.length_ns(setup.predictor.preparation.resolution.interval),
        )
        self._missed = bars_missed(setup.trading.costs.latency_ns, self._length_ns) if setup.trading else 0
        self._kept, self._day = (
            kept + self._missed,
            setup.foresight.days.get((symbol, ALL_DAYS), Day(0, self._known.closures)),
        )
        self._stored = self._bars = pl.DataFrame()  # the recent bars as they were taken, and prepared
        self._spread = np.zeros(0)  # that an order from each of those meets
        self._pushed_ns: int | None = None
        self._scale: float | None = None  # of adjusted closes
        self._finest: float | None = None  # the least change of the closes that have been dropped
        self._waiting, self._targets = np.zeros(0, np.int64), np.zeros(0, np.int8)  # decisions, by their bar
        self._stops = False  # whether the last of them is the last of all

    def check(self, rows: pl.DataFrame) -> None:
        ts = rows["ts"].to_physical().to_numpy()
        ts = ts if self._pushed_ns is None else np.append(self._pushed_ns, ts)
        if len(wrong := (ts[1:] <= ts[:-1]).nonzero()[0]):
            raise self._out_of_order(ts[wrong[0]], ts[wrong[0] + 1])
        if self._setup.trading and (rows["close"] <= 0).any():
            raise InputError(f"Trading needs prices above zero, and {self.symbol} has some that are not.")

    def push(self, rows: pl.DataFrame, complete: bool, update: Update) -> None:
        self._pushed_ns = rows["ts"].to_physical()[-1]
        if (new := self._cleaned(rows)).is_empty():
            return
        self._drop_old()
        first, self._stored = self._stored.height, pl.concat([self._stored, new]) if self._stored.height else new
        self._bars = history.adjusted(self._numbered(self._stored)).with_columns(member=True)
        samples, stretch = self._samples(), self._bars["stretch"].to_numpy()
        starts = np.diff(stretch, prepend=-1).nonzero()[0]
        for start, stop in pairwise([first, *starts[starts > first], len(stretch)]):
            if start in starts:
                self._scorer.restart()
            if decided := self._decide(samples.at(slice(start, stop)), self._day, update):
                self._waiting = np.append(self._waiting, np.arange(start, stop)[decided.places])
                self._targets, self._stops = np.append(self._targets, decided.values), decided.stops
        self._trade(False, update)

    def gap(self, update: Update) -> None:
        """The bars that are missing show it."""

    def close(self, update: Update) -> None:
        """The last bar's decision becomes one to close, at that bar's close."""
        last = self._bars.height - 1
        if self._account[matching.POSITION] and not self._stops and last not in self._waiting:
            self._waiting, self._targets = np.append(self._waiting, last), np.append(self._targets, np.int8(0))
        self._stops = True
        self._trade(True, update)
        if self._rule:
            self._rule.flatten()

    def account(self) -> Account | None:
        if self._bars.is_empty():
            return None
        return self._valued(self._bars["known_ts"].to_physical()[-1], self._bars["close"][-1])

    def _cleaned(self, rows: pl.DataFrame) -> pl.DataFrame:
        """As a run reads them: in the study's hours, with no stray prices, and adjusted from the first close on."""
        rows = rows.with_columns(history.SOUND_OPEN, symbol=pl.lit(self.symbol))
        rows = rows.with_columns(local_time=local_time(self._known.timezone).dt.time())
        rows = rows.filter(pl.col("close").is_not_null(), ~history.STRAY_CLOSE | self._known.has_stray_closes)
        if (hours := self._setup.study.data.hours) and self._length_ns < intervals.DAY_NS:
            rows = rows.filter(pl.col("local_time").is_between(*hours, closed="left"))
        self._scale = self._scale or rows.select(history.FORWARD_SCALE).item()
        return rows.with_columns(pl.col("adj_close") * (self._scale or 1.0))

    def _drop_old(self) -> None:
        """Whole blocks go, so that those of the spread's estimate stay where they are."""
        if dropped := max(self._stored.height - self._kept, 0) // spreads.BLOCK_BARS * spreads.BLOCK_BARS:
            change = self._bars.head(dropped + 1).select(spreads.CHANGE.min()).item()
            self._finest = min(filter(None, (self._finest, change)), default=None)
            self._stored, self._waiting = self._stored.slice(dropped).rechunk(), self._waiting - dropped

    def _numbered(self, stored: pl.DataFrame) -> pl.DataFrame:
        if self._day.stretch_starts is not None:
            return stored.with_columns(stretch=pl.col("seq").is_in(self._day.stretch_starts).cum_sum())
        crypto = [self.symbol] if self._known.instrument == "crypto" else []
        return stretches.numbered(stored, self._length_ns, crypto, False, self._known.closures, self._plan.a_day)

    def _samples(self) -> Samples:
        bars, study, lacking = self._bars, self._setup.study, frozenset(self._plan.lacking)
        context, own = Bars(bars, study.features, lacking, self._plan.kind == "series"), sample_columns(bars, study)
        x = np.hstack([columns_of(context, group).to_numpy() for group in self._setup.plan.groups])
        self._spread = own["spread"]
        if self._setup.trading and study.backtest.slippage_bps is None and "bid" in lacking:
            ends, ticks = np.array([0, bars.height]), np.full(bars.height, self._known.tick)
            self._spread = np.maximum(self._spread, spreads.least(bars, ends, ticks, self._finest))
        keys = Keys(self.symbol, bars["date"].to_physical().to_numpy(), own["seq"], own["ts"])
        return Samples(keys, x, own["mid"], own["before"], self._spread, factor=bars["factor"].to_numpy())

    def _trade(self, is_over: bool, update: Update) -> None:
        """Trade the decisions whose orders meet a bar that has come, or if it `is_over`, all of them."""
        trading, bars = self._setup.trading, self._bars
        if not (trading and len(self._waiting)):
            return
        relative = pl.Series(self._spread) / pl.col("close")
        priced = bars.with_columns(has_volume=self._known.has_volume, spread=relative)
        priced, seq = bar_market.with_fills(priced, self._plan.kind == "book"), bars["seq"].to_numpy()
        market = bar_market.as_market(
            priced, self._setup.study.backtest, trading.plan.terms, np.isin(seq, self._day.delistings)
        )
        market = market._replace(funding=trading.funding.sums(self.symbol, market.ts))
        rows = 2 * self._waiting + 1
        day = BarDay(market, rows, market.ts[rows], market.mid[rows], False, length_ns=self._length_ns)
        arrivals = day.arrivals(trading.costs.latency_ns)
        is_known = is_over | (self._waiting + 1 + self._missed < bars.height) | market.delisted[arrivals]
        count = int(np.append(is_known, False).argmin())
        targets, closes = self._targets[:count], self._stops and count == len(rows)
        self._waiting, self._targets = self._waiting[count:], self._targets[count:]
        taken, equity, fills = np.zeros((2, 2, 3)), np.empty(count), np.empty((count + 1, matching.FILL_WIDTH))
        state = trading.costs, self._account, taken, equity, fills
        if filled := engine.aggressive(market, arrivals, day.ts, day.stale_mid, targets, closes, *state):
            steps, met = fills[:filled, [STEP, ROW]].astype(np.int64).T
            times = np.maximum(market.ts[met], day.ts[steps] + trading.costs.latency_ns)
            keys = Keys(self.symbol, bars["date"].to_physical().to_numpy()[met // 2], seq[met // 2], times)
            update.filled.append(Filled(keys, fills[:filled]))
