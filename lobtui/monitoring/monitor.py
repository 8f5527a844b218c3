"""Follows a paper run, in memory that does not grow with time.

monitor = Monitor(Origin.of(parent, model, simulated), saved)
monitor.observe(rows, stream.push(rows), seconds_since_the_rows_came)
publisher.publish(monitor, "flowing")
"""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np
from pydantic import TypeAdapter

from lobtui.audit.verdict import DECIDING
from lobtui.errors import InputError
from lobtui.monitoring.accounts import Decided, MarkedAccount
from lobtui.monitoring.batch import Batch, Pushed, Samples
from lobtui.monitoring.delays import Delays
from lobtui.monitoring.display import Display
from lobtui.monitoring.drift import DriftWatch
from lobtui.monitoring.evidence import Evidence
from lobtui.monitoring.fills import FillTally, closing_times
from lobtui.monitoring.latency import LatencyHistogram
from lobtui.monitoring.origin import PERIODS, Origin
from lobtui.monitoring.verdict import judge
from lobtui.results.live import Compared, FeedState, Findings, LiveView
from lobtui.results.run import Verdict

if TYPE_CHECKING:
    from lobtui.streaming.update import Update

_MOST_WAITING_ROWS, _MOST_WAITING_PUSHES = 20_000, 500


@dataclass
class _State:
    events: int = 0
    ts_ns: int | None = None
    decisions: list[int] = field(default_factory=lambda: [0] * len(PERIODS))
    period: int = -1  # the latest that has been reached
    accounts: dict[str, MarkedAccount] = field(default_factory=dict)
    score_sum: float = 0.0
    score_size_sum: float = 0.0
    latency: LatencyHistogram = field(default_factory=LatencyHistogram)
    evidence: Evidence = field(default_factory=Evidence)
    drift: DriftWatch = field(default_factory=DriftWatch)
    fills: FillTally = field(default_factory=FillTally)
    display: Display = field(default_factory=Display)


class Monitor:
    def __init__(self, origin: Origin, saved: str | None = None) -> None:
        """`saved` is what `save` gave, to go on from there."""
        self._origin, self._adapter = origin, TypeAdapter(_State)
        self._waiting: list[tuple[Pushed, Update]] = []
        self._waiting_rows = 0
        self.tries = 1  # see `judge`
        self.delays = Delays()  # of the rows that it is going to observe
        try:
            self._state = self._adapter.validate_json(saved) if saved else _State()
        except ValueError:
            raise InputError("The paper run's saved monitoring is damaged.") from None

    def observe(self, rows: Pushed, update: "Update", latency_s: float | None = None) -> None:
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
        judged = judge(origin, PERIODS[state.period] if state.period >= 0 else None, state.evidence, self.tries)
        return Findings(
            events=state.events,
            decisions=dict(zip(PERIODS, state.decisions, strict=True)),
            orders=state.fills.orders,
            fills=state.fills.fills,
            net_profit=self._profit() if origin.backtest else None,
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
        return LiveView(
            feed=feed,
            model=self._origin.model,
            timezone=self._origin.timezone,
            ts_ns=state.ts_ns,
            markets=list(state.display.markets.values()),
            symbols=max(len(state.accounts), len(state.display.markets)),
            profits=state.display.profits_until(state.ts_ns, self._profit()),
            activity=state.display.activity,
            findings=findings,
        )

    def _profit(self) -> float:
        return sum(account.profit for account in self._state.accounts.values())

    def _digest(self) -> None:
        if not self._waiting:
            return
        batch, origin, state = Batch.of(self._waiting), self._origin, self._state
        self._waiting, self._waiting_rows = [], 0
        state.events += sum(len(frame) for frames in batch.rows.values() for frame in frames)
        state.display.add_rows(batch)
        state.fills.add(batch, rests=bool(origin.backtest and origin.backtest.orders))
        multiplier, decided = batch.last.form.multiplier, {}
        for symbol, samples in batch.samples.items():
            account = state.accounts.setdefault(symbol, MarkedAccount())
            decided[symbol] = account.decide(samples, batch.fills.get(symbol), multiplier)
            self._compare(symbol, samples)
        for standing in batch.last.standing:
            state.accounts.setdefault(standing.symbol, MarkedAccount()).settle(standing, multiplier)
            state.ts_ns = max(standing.ts, state.ts_ns or standing.ts)
        if decided:
            state.display.add_decisions(decided, origin.sample_ns)
            self._weigh(decided, multiplier)
        for symbol, fills in batch.fills.items():
            state.evidence.round_trips += int(np.sum(self._periods(symbol, closing_times(fills)) >= state.period))
        state.evidence.unmarked = self._profit() - sum(account.marked for account in state.accounts.values())

    def _compare(self, symbol: str, samples: Samples) -> None:
        state, scores = self._state, np.nan_to_num(samples.score)
        state.score_sum += float(scores.sum())
        state.score_size_sum += float(np.abs(scores).sum())
        if profile := self._origin.profile:
            state.drift.add(profile.ranges, profile.window, symbol, np.column_stack([samples.features, scores]))

    def _periods(self, symbol: str, ts: np.ndarray) -> np.ndarray:
        return self._origin.periods(ts, self.delays.at(symbol, ts))

    def _weigh(self, decided: dict[str, Decided], multiplier: float) -> None:
        """The evidence starts again with each period, so that a forward test rests on its own rows alone."""
        state = self._state
        periods = {symbol: self._periods(symbol, own.ts) for symbol, own in decided.items()}
        for period in np.unique(np.concatenate(list(periods.values()))).tolist():
            own = {symbol: decided[symbol].at(each == period) for symbol, each in periods.items() if period in each}
            state.decisions[period] += sum(len(each.ts) for each in own.values())
            if period > state.period:
                state.period, state.evidence = period, Evidence()
            if period == state.period:
                state.evidence.add(self._origin, own, multiplier)

    def _compared(self, accuracy: float | None) -> list[Compared]:
        origin, state, decisions = self._origin, self._state, sum(self._state.decisions)
        tally, then, profile = state.fills, origin.backtest, origin.profile
        rows = [
            ("direction accuracy", "share", accuracy, profile and profile.direction_accuracy),
            ("mean score", "score", _ratio(state.score_sum, decisions), origin.mean_score),
            ("mean size of score", "score", _ratio(state.score_size_sum, decisions), origin.mean_score_size),
        ]
        if then:
            profit = _ratio(self._profit(), tally.round_trips)
            rows += [
                (
                    "fills per 1,000 decisions",
                    "count",
                    _ratio(1e3 * tally.fills, decisions),
                    _ratio(1e3 * then.trades, origin.decisions),
                ),
                ("net per round trip", "money", profit, _ratio(then.pnl, then.round_trips)),
            ]
        if then and then.orders:
            rows += [
                ("resting size filled", "share", tally.fill_rate, then.fill_rate),
                ("mark-out at 1 s", "bp", tally.markout_bps, then.markout_bps),
            ]
        return [Compared(name=name, unit=unit, paper=paper, backtest=backtest) for name, unit, paper, backtest in rows]


def _ratio(total: float | None, count: int | None) -> float | None:
    return total / count if count and total is not None else None
