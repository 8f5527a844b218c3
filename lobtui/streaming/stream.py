"""A finished run's model and strategy, on rows that are pushed to it as they come.

>>> stream = Stream.load(workspace, ModelFolder.of_run(run))
>>> update = stream.push(rows)
>>> update.predictions, update.fills, update.accounts
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Self

import polars as pl

from lobtui.backtest import costs
from lobtui.backtest.environment import AgentMarket
from lobtui.backtest.funding import Funding
from lobtui.backtest.orders.follower import FOLLOWER
from lobtui.backtest.orders.interface import OrderStrategy
from lobtui.backtest.orders.quoter import QUOTER
from lobtui.backtest.orders.slicer import SLICER
from lobtui.data import holdout
from lobtui.data.feeds.recorded_rows import RecordedRows
from lobtui.data.store import Pool
from lobtui.errors import InputError, unknown
from lobtui.pipeline import plans
from lobtui.pipeline.artifacts import Preparation
from lobtui.pipeline.plans import Plan
from lobtui.pipeline.predict import FOR_NEW_DATA
from lobtui.sessions.model_folder import ModelFolder
from lobtui.strategies import plugin
from lobtui.streaming import feeds, foresight
from lobtui.streaming.feeds import Feed
from lobtui.streaming.follower import Follower, Setup, Trading
from lobtui.streaming.foresight import Foresight
from lobtui.streaming.looks import Looks
from lobtui.streaming.rows import by_symbol, require_columns
from lobtui.streaming.scoring import Predictor
from lobtui.streaming.update import Account, Form, Sent, Update
from lobtui.study.schema import Study
from lobtui.study.streamable import require_streamable
from lobtui.workspace import Workspace

__all__ = ["Stream", "Update"]


class Stream:
    def __init__(self, setup: Setup, feed: Feed[Any]) -> None:
        self._setup, self._feed, self._is_closed = setup, feed, False
        predictor = setup.predictor
        multiplier = setup.trading.costs.multiplier if setup.trading else 1.0
        self._form = Form(predictor.name, predictor.preparation.features, predictor.nothing.predicted(), multiplier)
        self._followers: dict[str, Follower[Any]] = {}
        self._accounts: dict[str, Account] = {}
        self._open: dict[str, list[Sent]] = {}
        self.looks: Looks | None = None  # where what it shows is entered

    @classmethod
    def load(
        cls,
        workspace: Workspace,
        models: ModelFolder,
        model: str | None = None,
        *,
        trade_from_ns: int | None = None,
        trade_from_seq: int = 0,
        accounts: int | None = None,
        foresee: Pool | None = None,
    ) -> Self:
        """Load a run's last models, or an exported folder. `model` is by default the graded one.

        Rows before `trade_from_ns` are scored and not traded, as are those at that time before `trade_from_seq`.
        The run's capital is shared equally between so many `accounts`, by default one for each symbol that it traded.
        `foresee` holds stored rows that are going to be pushed. Of their days the stream then knows what a backtest
        does, such as which decision is the last, and gives exactly its fills.
        """
        study, folder = models.study(FOR_NEW_DATA), models.path
        require_streamable(study)
        if model and model not in study.kept_models:
            raise unknown("model", model, study.kept_models)
        plan = plans.of_run(workspace, models.run) if models.run else plans.load(folder)
        if accounts is not None and plan.trading:
            plan = plan.model_copy(update={"trading": plan.trading.shared_between(accounts)})
        name, preparation = model or plan.graded, Preparation.load(folder)
        feed = feeds.for_plan(study, plan, preparation.resolution)
        start = foresight.ALWAYS if trade_from_ns is None else (trade_from_ns, trade_from_seq)
        known = Foresight() if foresee is None else _foreseen(workspace, foresee, study, plan, preparation, start)
        trading = _trading(study, plan, name, known)

        def agent_market() -> AgentMarket:
            assert trading
            return AgentMarket(trading.costs, trading.plan.capital, trading.plan.allows_shorts, lambda rows: ())

        predictor = Predictor(study, name, folder, preparation, plan.groups, feed.images, agent_market)
        return cls(Setup(study, plan, predictor, trading, start, known), feed)

    @property
    def model(self) -> str:
        return self._form.model

    @property
    def features(self) -> list[str]:
        return self._form.features

    @property
    def groups(self) -> dict[str, list[str]]:
        """Each feature group's columns."""
        return self._setup.plan.groups

    @property
    def symbols(self) -> list[str]:
        """Those that the run had."""
        return list(self._setup.plan.symbols)

    @property
    def levels(self) -> int:
        """The least depth that a book must have, or 0 if it takes bars."""
        return self._setup.predictor.preparation.resolution.levels

    @property
    def interval(self) -> str:
        """Of the bars that it takes, or nothing if it takes a book."""
        return self._setup.predictor.preparation.resolution.interval

    @property
    def capital(self) -> float:
        """What each symbol's account starts with, or 0 if the run has no backtest."""
        return self._setup.trading.plan.capital if self._setup.trading else 0.0

    def push(self, rows: pl.DataFrame | Mapping[str, Any] | RecordedRows, *, complete: bool = False) -> Update:
        """Take the next rows, or one event, in the store's layout. Each symbol's must be in time order.

        A book's rows of one timestamp become known together, so those of the last wait for a later row, unless
        `complete` says that it has no more. Rows that are refused change nothing.
        """
        self._require_open()
        if isinstance(rows, pl.DataFrame):
            batches = {symbol: self._feed.of_frame(own) for symbol, own in by_symbol(rows, self._feed.named(rows))}
        elif isinstance(rows, RecordedRows):
            batches = {rows.symbol: self._feed.of_recorded(rows)}
        elif isinstance(rows, Mapping):
            require_columns(rows, [column := self._feed.named(rows)])
            batches = {rows[column]: self._feed.of_event(rows)}
        else:
            raise InputError(f"A stream takes a polars DataFrame or a dict, and not {type(rows).__name__}.")
        followers = [self._followers.get(symbol) or self._feed.follower(self._setup, symbol) for symbol in batches]
        for follower in followers:
            follower.check(batches[follower.symbol])
        update = Update(self._form)
        for follower in followers:
            self._followers[follower.symbol] = follower
            follower.push(batches[follower.symbol], complete, update)
        return self._with_standing(update, followers)

    def rehearse(self, rows: pl.DataFrame) -> None:
        """Trade these rows on a copy that is thrown away, so that no real event waits for the kernels to load."""
        Stream(replace(self._setup, start=foresight.ALWAYS), self._feed).push(rows)

    def gap(self, symbol: str) -> Update:
        """The symbol's feed broke. Its orders are cancelled, its position is kept, and its features start again.

        Bars need no such call: those that are missing show the gap.
        """
        self._require_open()
        update, followers = Update(self._form), [self._followers[symbol]] if symbol in self._followers else []
        for follower in followers:
            follower.gap(update)
        return self._with_standing(update, followers)

    def close(self) -> Update:
        """End as a backtest does: cancel every order, and close every position."""
        update, followers = Update(self._form), [] if self._is_closed else list(self._followers.values())
        self._is_closed = True
        for follower in followers:
            follower.close(update)
        return self._with_standing(update, followers)

    def _require_open(self) -> None:
        if self._is_closed:
            raise InputError("The stream is closed. Load another.")

    def _with_standing(self, update: Update, changed: list[Follower[Any]]) -> Update:
        for follower in changed:
            self._open[follower.symbol] = follower.open_orders()
            if account := follower.account():
                self._accounts[follower.symbol] = account
        if self.looks:
            self.looks.enter(update, self._is_closed)
        update.standing, update.open = list(self._accounts.values()), [s for own in self._open.values() for s in own]
        return update


def _foreseen(
    workspace: Workspace, pool: Pool, study: Study, plan: Plan, preparation: Preparation, start: foresight.Moment
) -> Foresight:
    trading = plan.trading
    schedules = {symbol: parent.schedule() for symbol, parent in trading.parents.items()} if trading else {}
    # No signal is read, and the capital is not worked out again from a split of these rows.
    backtest = study.backtest.model_copy(update={"capital": trading.capital if trading else None})
    models = {name: own for name, own in study.models.items() if own.kind != "signal"}
    study = study.model_copy(update={"backtest": backtest, "models": models})
    pool = holdout.require_visible(pool)
    return foresight.of_pool(workspace, pool, study, preparation.resolution, start, bool(trading), schedules)


def _trading(study: Study, plan: Plan, name: str, known: Foresight) -> Trading | None:
    if not plan.trading:
        return None
    terms, strategy = plan.trading.terms, study.strategy_of(name)
    *_, final = costs.ladder(study.backtest, terms, study.seed).values()
    funding = known.funding or Funding(None, terms)
    return Trading(plan.trading, final, funding, strategy, _order_strategy(study, strategy, final))


def _order_strategy(study: Study, strategy: str, final: costs.Costs) -> OrderStrategy | None:
    if strategy == "plugin":
        return plugin.compile_strategy(plugin.chosen(study.backtest.plugin))
    return {"quote": QUOTER, "schedule": SLICER}.get(strategy, FOLLOWER if final.pricing == costs.QUEUE else None)
