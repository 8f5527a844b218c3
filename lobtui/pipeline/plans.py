"""What a finished run settled beside its models: all that it takes to trade new rows with none of its data at hand."""

from collections.abc import Mapping
from datetime import datetime
from pathlib import Path
from typing import Any, Self
from zoneinfo import ZoneInfo

import numpy as np
from pydantic import ValidationError

from lobtui import files, resources
from lobtui.backtest import quotes
from lobtui.backtest.execution import BarExecution, Execution, for_source
from lobtui.backtest.market import BookTraits
from lobtui.backtest.schedules import Schedule
from lobtui.data import catalog, closures
from lobtui.data.closures import Closures
from lobtui.data.intervals import DAY_NS
from lobtui.data.store import Part, Pool
from lobtui.dataset.prepared import Dataset
from lobtui.dataset.sources.bars import spreads, stretches
from lobtui.dataset.sources.bars.history import STRAY_CLOSE
from lobtui.dataset.sources.bars.source import BarSource
from lobtui.dataset.sources.base import Source
from lobtui.dataset.sources.book.source import BookSource
from lobtui.errors import InputError, check_format
from lobtui.pipeline.preparing import prepare
from lobtui.results.backtest import Tuning
from lobtui.results.base import JsonModel
from lobtui.results.run import RunResult
from lobtui.sessions.folders import Run
from lobtui.strategies import STRATEGIES
from lobtui.strategies.order_driven import OrderDriven
from lobtui.strategies.schedule import Scheduled
from lobtui.study import toml
from lobtui.venues.terms import Terms
from lobtui.workspace import Workspace

FORMAT = 1
FILE = "plan.json"


class SymbolPlan(JsonModel):
    """What the run's data showed of a symbol."""

    timezone: str
    instrument: str
    closures: Closures
    close_ns: int = DAY_NS  # the usual time of a book's last row, after the venue's midnight
    traits: BookTraits | None = None  # of the last day's book
    tick: float = 0.0  # of bars, or 0 if the venue does not say
    has_volume: bool = False  # of bars
    has_stray_closes: bool = False  # of bars whose closes are on another scale than their range, and are kept


class BarPlan(JsonModel):
    kind: str  # of the stored parts that the bars came from
    lacking: list[str]
    a_day: float  # the usual number of bars


class ParentPlan(JsonModel):
    """A `Schedule`, as it is stored."""

    quantity: float
    lot: float
    parent_ns: int
    children: int
    volumes: list[float] | None
    timezone: str

    @classmethod
    def of(cls, schedule: Schedule) -> Self:
        volumes = None if schedule.volumes is None else schedule.volumes.tolist()
        return cls.model_validate(vars(schedule) | {"volumes": volumes})

    def schedule(self) -> Schedule:
        volumes = None if self.volumes is None else np.array(self.volumes)
        return Schedule(**self.model_dump(exclude={"volumes"}), volumes=volumes)


class TradingPlan(JsonModel):
    terms: Terms
    capital: float  # of each symbol's account
    credit: float  # what an account can lose beyond that
    allows_shorts: bool
    closes_days: bool
    tunings: dict[str, Tuning]  # by model, from the last fold
    parameters: dict[str, dict[str, dict[str, float]]]  # of an order strategy, by model and symbol
    parents: dict[str, ParentPlan]  # by symbol

    def shared_between(self, accounts: int) -> Self:
        if accounts < 1:
            raise InputError("A stream needs at least one account.")
        whole = self.capital + self.credit
        return self.model_copy(update={"capital": whole / accounts, "credit": whole - whole / accounts})


class Plan(JsonModel):
    format: int
    graded: str
    groups: dict[str, list[str]]  # each feature group's columns
    tied_rows: bool
    symbols: dict[str, SymbolPlan]
    bars: BarPlan | None
    trading: TradingPlan | None  # None if the run has no backtest

    def of_symbol(self, symbol: str) -> SymbolPlan:
        """A symbol that the run never saw is taken to be like its first."""
        return self.symbols.get(symbol) or next(iter(self.symbols.values()))


def save(plan: Plan, folder: Path) -> None:
    files.write_json(folder / FILE, plan.model_dump(mode="json"))


def load(folder: Path) -> Plan:
    if not (folder / FILE).exists():
        raise InputError(
            f"{folder} has no {FILE}, with the tuning and the venue's terms that a stream needs. Export the run again, "
            "where its data and plugins are at hand."
        )
    stored = files.read_json(folder / FILE)
    try:
        check_format(stored["format"], FORMAT, str(folder / FILE))
        return Plan.model_validate(stored)
    except (KeyError, TypeError, ValidationError):
        raise InputError(f"{folder / FILE} is damaged. Export the run again.") from None


def of_run(workspace: Workspace, run: Run) -> Plan:
    """It is made from the run's data, which must still be in the store."""
    result, request = run.finished_result(), run.request()
    study = toml.parse(files.read_text(run.study_file))
    pool = catalog.for_run(workspace, request.parts, request.sealed_from, request.dev)
    with prepare(workspace, pool, study, run.signals, check_leaks=False, request=request) as dataset:
        source = dataset.source
        execution = for_source(source) if result.strategies else None
        return Plan(
            format=FORMAT,
            graded=result.last_choice(),
            groups=source.groups,
            tied_rows=isinstance(source, BookSource) and source.features.tied_rows,
            symbols={symbol: _symbol(source, symbol, execution) for symbol in source.symbols},
            bars=_bars(source) if isinstance(source, BarSource) else None,
            trading=execution and _trading(dataset, execution, result),
        )


def book_traits(pool: Pool, part: Part, rests_orders: bool) -> BookTraits:
    """Orders that only cross need no tick and no order ids, which take long to find."""
    book = pool.scan(part)
    if rests_orders:
        return quotes.order_flow(book, quotes.from_book(book)).traits
    return BookTraits(0.0, part.levels, quotes.snapshot_rows(book) is not None, False)


def _symbol(source: Source, symbol: str, execution: Execution | None) -> SymbolPlan:
    stored = source.history.pieces if isinstance(source, BarSource) else source.pool.parts
    parts = [part for part in stored if part.symbol == symbol]
    own: dict[str, Any] = {}
    if isinstance(source, BarSource):
        first, stop = source.offsets[source.symbols.index(symbol) :][:2]
        own["has_stray_closes"] = source.history.stored[first:stop].select(STRAY_CLOSE.any()).item()
    if isinstance(execution, BarExecution):
        own["tick"] = spreads.tick(source.facts.venues[symbol], symbol)
        own["has_volume"] = execution.bars.has_volume[source.symbols.index(symbol)].item()
    elif execution:
        own["traits"] = book_traits(source.pool, parts[-1], source.study.backtest.rests_orders)
    if parts[-1].kind == "book" and parts[-1].instrument != "crypto":
        own["close_ns"] = sorted(map(_last_local_ns, parts))[len(parts) // 2]
    shut = closures.united(part.closures for part in parts)
    return SymbolPlan(timezone=parts[-1].timezone, instrument=parts[-1].instrument, closures=shut, **own)


def _last_local_ns(part: Part) -> int:
    offset = datetime.fromtimestamp(part.last_ts_ns // 10**9, ZoneInfo(part.timezone)).utcoffset()
    return (part.last_ts_ns + round(offset.total_seconds() if offset else 0) * 10**9) % DAY_NS


def _bars(source: BarSource) -> BarPlan:
    history = source.history
    return BarPlan(kind=history.pieces[0].kind, lacking=sorted(history.lacking()), a_day=stretches.a_day(source.bars))


def _trading(dataset: Dataset, execution: Execution, result: RunResult) -> TradingPlan:
    study, source, tunings = dataset.study, dataset.source, result.last_tunings
    scored = dataset.folds[0].validation if result.dev else np.concatenate([fold.test for fold in dataset.folds])
    capital = execution.capital / len(np.unique(source.symbol[scored]))
    strategy = resources.load(STRATEGIES[study.backtest.strategy])(dataset, execution)
    parameters: dict[str, dict[str, Mapping[str, float]]] = {}
    if isinstance(strategy, OrderDriven):
        fold = 1 if result.dev else len(dataset.folds)
        for name, tuning in tunings.items():
            parameters[name] = {symbol: strategy.parameters(tuning, fold, symbol) for symbol in source.symbols}
    schedules = strategy.schedules if isinstance(strategy, Scheduled) else {}
    return TradingPlan(
        terms=execution.terms,
        capital=capital,
        credit=execution.capital - capital,
        allows_shorts=execution.allows_shorts,
        closes_days=execution.closes_days,
        tunings=tunings,
        parameters=parameters,
        parents={symbol: ParentPlan.of(schedule) for symbol, schedule in schedules.items()},
    )
