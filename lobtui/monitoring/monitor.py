"""Follows a paper run, in memory that does not grow with time.

monitor = Monitor(Origin.of(parent, model, simulated), saved)
monitor.observe(rows, stream.push(rows), seconds_since_the_rows_came)
publisher.publish(monitor, "flowing")
"""

from dataclasses import dataclass, field

import numpy as np
import polars as pl
from pydantic import TypeAdapter

from lobtui.audit.verdict import DECIDING
from lobtui.errors import InputError
from lobtui.monitoring.batch import TS, Batch, Update, by_symbol
from lobtui.monitoring.display import Display
from lobtui.monitoring.drift import DriftWatch
from lobtui.monitoring.evidence import Decided, Evidence
from lobtui.monitoring.fills import FillTally
from lobtui.monitoring.latency import LatencyHistogram
from lobtui.monitoring.origin import PERIODS, Origin
from lobtui.monitoring.verdict import judge
from lobtui.results.live import Compared, FeedState, Findings, LiveView
from lobtui.results.run import Verdict

_MOST_WAITING_ROWS, _MOST_WAITING_PUSHES = 20_000, 500


@dataclass
class _State:
    events: int = 0
    ts_ns: int | None = None
    decisions: list[int] = field(default_factory=lambda: [0] * len(PERIODS))
    period: int = -1  # the latest that has been reached
    profits: dict[str, float] = field(default_factory=dict)  # by symbol
    score_sums: tuple[float, float] = (0.0, 0.0)  # with and without their signs
    latency: LatencyHistogram = field(default_factory=LatencyHistogram)
    evidence: Evidence = field(default_factory=Evidence)
    drift: DriftWatch = field(default_factory=DriftWatch)
    fills: FillTally = field(default_factory=FillTally)
    display: Display = field(default_factory=Display)


class Monitor:
    def __init__(self, origin: Origin, saved: str | None = None) -> None:
        """`saved` is what `save` gave, to go on from there."""
        self._origin, self._adapter = origin, TypeAdapter(_State)
        self._waiting: list[tuple[pl.DataFrame, Update]] = []
        self._waiting_rows = 0
        try:
            self._state = self._adapter.validate_json(saved) if saved else _State()
        except ValueError:
            raise InputError("The paper run's saved monitoring is damaged.") from None

    def observe(self, rows: pl.DataFrame, update: Update, latency_s: float | None = None) -> None:
        """Take in one push. It only waits in a list, so that the next event is not held up."""
        if latency_s is not None and len(rows):
            self._state.latency.add(latency_s, len(rows))
        self._waiting.append((rows, update))
        self._waiting_rows += len(rows)
        if self._waiting_rows >= _MOST_WAITING_ROWS or len(self._waiting) >= _MOST_WAITING_PUSHES:
            self._digest()

    def save(self) -> str:
        self._digest()
        return self._adapter.dump_json(self._state).decode()

    def findings(self) -> Findings:
        self._digest()
        origin, state = self._origin, self._state
        judged = judge(origin, PERIODS[state.period] if state.period >= 0 else None, state.evidence)
        return Findings(
            events=state.events,
            decisions=dict(zip(PERIODS, state.decisions, strict=True)),
            orders=state.fills.orders,
            fills=state.fills.fills,
            net_profit=sum(state.profits.values()) if origin.backtest else None,
            latency=state.latency.summary(),
            compared=self._compared(judged.direction_accuracy.value if judged.direction_accuracy else None),
            drift=state.drift.summary(origin.profile.window) if origin.profile else None,
            verdict=judged,
        )

    def verdict(self) -> Verdict:
        """The verdict as a run's result holds it. Rows that are no new evidence cannot tell."""
        judged = self.findings().verdict
        grade, deciding = judged.grade or "inconclusive", min(len(judged.reasons), DECIDING)
        return Verdict(model=self._origin.model, grade=grade, reasons=judged.reasons, deciding=deciding)

    def view(self, feed: FeedState) -> LiveView:
        findings, state = self.findings(), self._state
        if feed == "disconnected":
            state.display.clear_resting()
        return LiveView(
            feed=feed,
            model=self._origin.model,
            timezone=self._origin.timezone,
            ts_ns=state.ts_ns,
            markets=list(state.display.markets.values()),
            symbols=max(len(state.profits), len(state.display.markets)),
            profits=state.display.profits,
            activity=state.display.activity,
            findings=findings,
        )

    def _digest(self) -> None:
        if not self._waiting:
            return
        batch, origin, state = Batch.of(self._waiting), self._origin, self._state
        self._waiting, self._waiting_rows = [], 0
        if len(batch.rows):
            state.events += len(batch.rows)
            state.ts_ns = max(batch.rows.select(TS.max()).item(), state.ts_ns or 0)
        state.display.add_rows(batch)
        state.fills.add(batch, rests=bool(origin.backtest and origin.backtest.orders))
        decisions = batch.decisions.with_row_index()
        periods = np.maximum(origin.periods(decisions["ts"].to_numpy()), state.period)
        for period in np.unique(periods).tolist():
            if period > state.period:
                state.period, state.evidence = period, Evidence()
            self._add_decisions(decisions.filter(periods == period), batch.features)
        closed = batch.fills.drop_nulls("pnl").select(TS)["ts"].to_numpy()
        state.evidence.round_trips += int(np.sum(origin.periods(closed) >= state.period))

    def _add_decisions(self, decisions: pl.DataFrame, features: np.ndarray) -> None:
        origin, state, decided = self._origin, self._state, {}
        for symbol, own in by_symbol(decisions):
            ts, mid, score, position, net = (own[name].to_numpy() for name in (*Decided._fields[:4], "net_profit"))
            decided[symbol] = Decided(ts, mid, score, position, np.diff(net, prepend=state.profits.get(symbol, 0.0)))
            state.profits[symbol] = float(net[-1])
            if profile := origin.profile:
                values = np.column_stack([features[own["index"].to_numpy()], score])
                state.drift.add(profile.ranges, profile.window, symbol, values)
        scores = np.nan_to_num(decisions["score"].to_numpy()).astype(np.float64)
        state.score_sums = (state.score_sums[0] + scores.sum(), state.score_sums[1] + np.abs(scores).sum())
        state.decisions[state.period] += len(decisions)
        state.evidence.add(origin, decided)
        state.display.add_decisions(decided, origin.sample_ns)

    def _compared(self, accuracy: float | None) -> list[Compared]:
        origin, state, decisions = self._origin, self._state, sum(self._state.decisions)
        tally, then, profile = state.fills, origin.backtest, origin.profile
        rows = [
            ("direction accuracy", "share", accuracy, profile and profile.direction_accuracy),
            ("mean score", "score", _ratio(state.score_sums[0], decisions), origin.mean_score),
            ("mean size of score", "score", _ratio(state.score_sums[1], decisions), origin.mean_score_size),
        ]
        if then:
            profit = _ratio(sum(state.profits.values()), tally.round_trips)
            rows += [
                (
                    "fills a 1,000 decisions",
                    "count",
                    _ratio(1e3 * tally.fills, decisions),
                    _ratio(1e3 * then.trades, origin.decisions),
                ),
                ("net a round trip", "money", profit, _ratio(then.pnl, then.round_trips)),
            ]
        if then and then.orders:
            rows += [
                ("resting size filled", "share", tally.fill_rate, then.fill_rate),
                ("mark-out at 1 s", "bp", tally.markout_bps, then.markout_bps),
            ]
        return [Compared(name=name, unit=unit, paper=paper, backtest=backtest) for name, unit, paper, backtest in rows]


def _ratio(total: float | None, count: int | None) -> float | None:
    return total / count if count and total is not None else None
