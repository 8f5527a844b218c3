"""What all of a stream's symbols share, and the part of following a symbol that books and bars have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from lobtui.backtest import matching
from lobtui.backtest.costs import Costs
from lobtui.backtest.funding import Funding
from lobtui.backtest.orders.interface import OrderStrategy
from lobtui.errors import InputError
from lobtui.pipeline.plans import Plan, TradingPlan
from lobtui.results.backtest import Tuning
from lobtui.streaming import foresight
from lobtui.streaming.foresight import Foresight, Moment
from lobtui.streaming.rules import RULES, Rule
from lobtui.streaming.scoring import Predictor, Samples, Scored
from lobtui.streaming.update import Account, Sent, Update
from lobtui.study.schema import Study
from lobtui.study.streamable import require_fitted

Batch = TypeVar("Batch")  # of one symbol's rows


@dataclass(frozen=True, eq=False)
class Trading:
    plan: TradingPlan
    costs: Costs  # of the ladder's last rung
    funding: Funding
    strategy: str
    order_strategy: OrderStrategy | None  # None if it only crosses the spread


@dataclass(frozen=True, eq=False)
class Setup:
    study: Study
    plan: Plan
    predictor: Predictor
    trading: Trading | None
    start: Moment  # of trading
    foresight: Foresight


class Decided(NamedTuple):
    """The samples of a batch that are traded on."""

    places: slice
    scored: Scored
    values: np.ndarray  # the rule's
    stops: bool  # whether the last is the foreseen last decision


class Follower(ABC, Generic[Batch]):
    """Scores and trades one symbol."""

    def __init__(self, setup: Setup, symbol: str) -> None:
        require_fitted(setup.study, bool(setup.trading), [symbol], setup.plan.symbols)
        self._setup, self.symbol, self._known = setup, symbol, setup.plan.of_symbol(symbol)
        self._scorer = setup.predictor.scorer()
        self._rule: Rule | None = None
        self._account = matching.new_account(0.0)
        if trading := setup.trading:
            tuning = trading.plan.tunings.get(setup.predictor.name, Tuning())
            self._rule = RULES[trading.strategy](setup.study.backtest, tuning, trading.plan.allows_shorts)
            self._account = matching.new_account(trading.plan.capital, trading.plan.credit)

    @abstractmethod
    def check(self, rows: Batch) -> None:
        """Refuse rows that cannot follow those so far. It changes nothing."""

    @abstractmethod
    def push(self, rows: Batch, complete: bool, update: Update) -> None: ...

    @abstractmethod
    def gap(self, update: Update) -> None: ...

    @abstractmethod
    def close(self, update: Update) -> None: ...

    @abstractmethod
    def account(self) -> Account | None:
        """As it stands at the last row, if there has been one."""

    def open_orders(self) -> list[Sent]:
        return []

    def _valued(self, ts_ns: int, mid: float) -> Account:
        trading, position, profit = self._setup.trading, float(self._account[matching.POSITION]), 0.0
        if trading:
            profit = float(self._account[matching.CASH]) - trading.plan.capital
            profit += position and position * mid * trading.costs.multiplier
        return Account(self.symbol, ts_ns, mid, position, profit, self._rule.held if self._rule else None)

    def _decide(self, samples: Samples, day: foresight.Day, update: Update) -> Decided | None:
        """Score the next samples of a stretch, and apply the strategy's rule to those that are traded."""
        decided = None
        for places, traded in self._split(samples, day):
            own = samples if places.stop - places.start == len(samples.mid) else samples.at(places)
            if scored := self._scorer.score(own, traded):
                update.predicted.append(scored.predicted())
                if traded and self._rule:
                    stops = (own.keys.ts[-1], own.keys.seq[-1]) == day.last_decision
                    places = slice(places.stop - len(scored.outputs), places.stop)
                    decided = Decided(places, scored, self._rule(scored, stops and day.closes), bool(stops))
        return decided

    def _split(self, samples: Samples, day: foresight.Day) -> Iterator[tuple[slice, bool]]:
        """The samples before trading starts, those that are traded, and those after the last decision."""
        _, _, seq, ts = samples.keys
        first = foresight.position(ts, seq, self._setup.start, "left")
        stop = max(foresight.position(ts, seq, day.last_decision, "right"), first)
        for low, high, traded in ((0, first, False), (first, stop, True), (stop, len(ts), False)):
            if high > low:
                yield slice(low, high), traded

    def _out_of_order(self, earlier_ns: int, later_ns: int) -> InputError:
        earlier, later = (np.datetime64(int(own), "ns") for own in (earlier_ns, later_ns))
        return InputError(f"The rows of {self.symbol} are out of order: one of {later} UTC follows one of {earlier}.")
