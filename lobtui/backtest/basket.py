"""Long the k highest scores and short the k lowest, each side with all the capital, chosen anew at every bar."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import polars as pl

from lobtui.backtest import engine, quotes
from lobtui.backtest.market import bars_missed
from lobtui.backtest.summary import Summary
from lobtui.backtest.terms import DEPTH, IMMEDIATE, QUOTE, Terms
from lobtui.dataset.samples import Samples

REVERSAL_BARS = 5


@dataclass(frozen=True, eq=False)
class Picks:
    rows: np.ndarray  # sorted samples
    weights: np.ndarray


@dataclass(frozen=True, eq=False)
class Holding:
    """What holding each sample for one step would bring."""

    returns: np.ndarray
    entry: np.ndarray  # the price paid, NaN where there is none
    entry_row: np.ndarray
    exit_row: np.ndarray
    entry_ns: np.ndarray
    exit_ns: np.ndarray
    cut_short: np.ndarray  # its prices stopped, so it was closed at the last


class Panel:
    """The steps from the first of some samples to the last, and every sample in between."""

    def __init__(self, samples: Samples, rows: np.ndarray, universe: np.ndarray) -> None:
        assert samples.bars is not None and samples.history is not None
        self.samples, self.rows, self.universe = samples, rows, universe
        self._bars, self._length_ns = samples.bars, samples.history.length_ns
        slots = np.unique(samples.seq)
        self.step = np.searchsorted(slots, samples.seq) - np.searchsorted(slots, samples.seq[rows].min())
        self.steps = int(self.step[rows].max()) + 1
        self.bars_left = len(slots) - int(np.searchsorted(slots, samples.seq[rows].max())) - 1
        lengths = np.diff(samples.starts, append=len(samples))
        self.first, self.last = np.repeat(samples.starts, lengths), np.repeat(samples.starts + lengths - 1, lengths)
        self._holdings: dict[int, Holding] = {}

    def past_return(self, rows: np.ndarray, bars: int) -> np.ndarray:
        mid = self.samples.mid
        return np.where(rows - bars >= self.first[rows], mid[rows] / mid[np.maximum(rows - bars, 0)] - 1, np.nan)

    def ranked(self, rows: np.ndarray, score: np.ndarray) -> "Ranking":
        rows, score = rows[np.isfinite(score)], score[np.isfinite(score)]
        order = np.lexsort((score, self.step[rows]))
        rows, score, step = rows[order], score[order], self.step[rows[order]]
        new = np.append(True, (step[1:] != step[:-1]) | (score[1:] != score[:-1]))[: len(rows)]
        tie, starts = new.cumsum() - 1, np.flatnonzero(new)
        counts = np.bincount(step, minlength=self.steps)
        below, tied = starts[tie] - (counts.cumsum() - counts)[step], np.diff(starts, append=len(rows))[tie]
        return Ranking(rows, below, tied, counts[step])

    def everything(self) -> Picks:
        return Picks(self.universe, 1 / np.bincount(self.step[self.universe])[self.step[self.universe]])

    def _wait(self, latency_ns: int) -> int:
        return 0 if latency_ns == IMMEDIATE else 1 + bars_missed(latency_ns, self._length_ns)

    def holding(self, latency_ns: int) -> Holding:
        """From close to close, or from the fill that the order meets to the one after it."""
        wait = self._wait(latency_ns)
        if wait not in self._holdings:
            close, close_ns, rows = self.samples.mid, self.samples.ts, np.arange(len(self.samples))
            price, ns = (c.to_numpy() for c in quotes.fill_prices(self._bars)) if wait else (close, close_ns)
            bought, sold = np.minimum(rows + wait, self.last), np.minimum(rows + wait + 1, self.last)
            filled, whole = rows + wait <= self.last, rows + wait < self.last
            returns = np.where(filled, np.where(whole, price[sold], close[sold]) / price[bought] - 1, 0)
            exit_ns = np.where(whole, ns[sold], close_ns[sold])
            self._holdings[wait] = Holding(
                returns, np.where(filled, price[bought], np.nan), bought, sold, ns[bought], exit_ns, ~whole
            )
        return self._holdings[wait]

    def steps_held(self, latency_ns: int) -> int:
        """The data ends before the last late orders could be closed."""
        wait = self._wait(latency_ns)
        return max(min(self.steps, self.steps + self.bars_left - wait - 1), 1)


@dataclass(frozen=True, eq=False)
class Ranking:
    rows: np.ndarray
    below: np.ndarray  # how many score lower at the same step
    tied: np.ndarray
    among: np.ndarray

    def picks(self, k: int, shorts: bool = True) -> Picks:
        """Equal scores share a place, so that the alphabet never decides. With few symbols each side takes half."""
        side = np.minimum(k, self.among // 2)
        long = np.clip(side - (self.among - self.below - self.tied), 0, self.tied)
        weights = (long - shorts * np.clip(side - self.below, 0, self.tied)) / self.tied / np.maximum(side, 1)
        order = np.flatnonzero(weights)[np.argsort(self.rows[weights != 0])]
        return Picks(self.rows[order], weights[order])


class Basket:
    """Picks under one set of terms. It answers as a `Tracked` portfolio does."""

    def __init__(
        self, panel: Panel, picks: Picks, terms: Terms, capital: float, flat: bool = False, risk_free: float = 0.0
    ) -> None:
        self.terms, self.capital, self._panel, self._risk_free = terms, capital, panel, risk_free
        held, samples, self.steps = panel.holding(terms.latency_ns), panel.samples, panel.steps_held(terms.latency_ns)
        rows, weights = (values[panel.step[picks.rows] < self.steps] for values in (picks.rows, picks.weights))
        self.cut_short = int(held.cut_short[rows].sum())
        rows, weights = rows[~np.isnan(held.entry[rows])], weights[~np.isnan(held.entry[rows])] * terms.fraction
        self._held, self._rows, self._step, moves = held, rows, panel.step[rows], held.returns[rows]

        # A pick that is picked again trades only what its weight has drifted by. Any other is opened and closed.
        gross = np.bincount(self._step, weights * moves, self.steps)
        drifted = weights * (1 + moves) / np.maximum(1 + gross[self._step], 1e-9)
        kept = np.append(np.diff(rows) == 1, False)[: len(rows)] & ~held.cut_short[rows] & (not flat)
        self._opened = weights - np.roll(drifted * kept, 1)
        self._closed = -(weights if flat else weights * (1 + moves)) * ~kept
        self._weights, self._slip = weights, samples.spread[rows] / samples.mid[rows] / 2 * (terms.pricing >= QUOTE)
        rate = self._slip + terms.fee_rate * (terms.pricing >= DEPTH)
        borrowed = -weights.clip(max=0) * terms.borrow_per_ns * (held.exit_ns[rows] - held.entry_ns[rows])
        self._shares = weights * moves - (np.abs(self._opened) + np.abs(self._closed)) * rate - borrowed
        self.returns = np.bincount(self._step, self._shares, self.steps).clip(-1)
        self._equity = capital * np.cumprod(np.append(1, 1 + self.returns))

    @property
    def total_return(self) -> float:
        return float(self._equity[-1] / self.capital - 1)

    @cached_property
    def curve(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Each step's equity stands at the time when it was realised."""
        panel, ts = self._panel, np.zeros(self._panel.steps + 1, np.int64)
        np.maximum.at(ts, panel.step[panel.rows] + 1, self._held.exit_ns[panel.rows])
        ts[0] = self._held.entry_ns[panel.rows].min()
        return [(np.maximum.accumulate(ts[: self.steps + 1]), self._equity)]

    @property
    def profits(self) -> list[np.ndarray]:
        """For each of the panel's rows. Those of other picks go to a row of their step."""
        panel, stand_in = self._panel, np.zeros(self._panel.steps, np.int64)
        stand_in[panel.step[panel.rows]] = np.arange(len(panel.rows))
        places = np.searchsorted(panel.rows, self._rows).clip(max=len(panel.rows) - 1)
        places = np.where(panel.rows[places] == self._rows, places, stand_in[self._step])
        return [np.bincount(places, self._shares * self._equity[self._step], len(panel.rows))]

    @cached_property
    def fills(self) -> list[tuple[np.ndarray, np.ndarray]]:
        held, rows, equity = self._held, self._rows, self._equity[self._step]
        marks = np.concatenate([held.entry[rows], held.entry[rows] * (1 + held.returns[rows])])
        quantity = np.concatenate([self._opened * equity, self._closed * equity]) / marks
        table = np.full((len(marks), 8), np.nan)
        table[:, engine.STEP], table[:, engine.ROW] = (
            np.tile(self._step, 2),
            np.append(held.entry_row[rows], held.exit_row[rows]),
        )
        table[:, engine.QUANTITY], table[:, engine.MARK] = quantity, marks
        table[:, engine.PRICE] = marks * (1 + np.sign(quantity) * np.tile(self._slip, 2))
        table[:, engine.FEE] = np.abs(quantity) * marks * self.terms.fee_rate * (self.terms.pricing >= DEPTH)
        table[:, engine.HELD] = np.append(self._weights * equity / held.entry[rows], np.zeros(len(rows)))
        table[: len(rows), engine.PNL] = self._shares * equity  # of the step that this fill opens
        times = np.concatenate([held.entry_ns[rows], held.exit_ns[rows]])
        order = np.flatnonzero(quantity)[np.argsort(times[quantity != 0], kind="stable")]
        return [(times[order], table[order])]

    def metrics(self) -> dict[str, Any]:
        (ts, equity), fills, summary = self.curve[0], self.fills[0][1], Summary(self.capital, self._risk_free)
        summary.add_days(ts, equity, _day_ends(self._panel, self.steps) + 1)
        summary.add_fills(fills, equity[fills[:, engine.STEP].astype(np.int64)], 1.0)
        turnover = np.bincount(self._step, np.abs(self._opened) + np.abs(self._closed), self.steps) / 2
        return summary.metrics() | {  # rebalancing a pick that is kept is no new bet, so it does not count as a trade
            "trades": 2 * int(np.sum((self._closed != 0) | (self._weights * np.roll(self._weights, -1) < 0))),
            "max_turnover": float(turnover.max()),
            "exposure": float(self._weights.sum() / self.steps),
            "cut_short": self.cut_short,
        }


def _day_ends(panel: Panel, steps: int) -> np.ndarray:
    rows = panel.rows[panel.step[panel.rows] < steps]
    last = pl.DataFrame({"day": panel.samples.day[rows], "step": panel.step[rows]}).group_by("day").max()
    return np.unique(np.append(last["step"], steps - 1))
