"""What a backtest knows of a day before it ends. A stream has it only for stored rows that it is told of."""

from dataclasses import dataclass, field, replace

import numpy as np

from lobtui.backtest.decisions import Decisions
from lobtui.backtest.execution import BarExecution, Execution, for_source
from lobtui.backtest.funding import Funding
from lobtui.backtest.market import BookTraits
from lobtui.backtest.schedules import Schedule
from lobtui.data.closures import Closures
from lobtui.data.store import Part, Pool
from lobtui.dataset.sources import loading
from lobtui.dataset.sources.base import Resolution, Source
from lobtui.pipeline import plans
from lobtui.study.schema import Study
from lobtui.workspace import Workspace

Moment = tuple[int, int]  # the time of a decision, and the seq of its row
ALWAYS, NEVER = (-(2**62), 0), (2**62, 0)
ALL_DAYS = -1  # for bars, whose days run on


@dataclass(frozen=True)
class Day:
    """One symbol's day of a book, or all its bars."""

    last_ns: int
    closures: Closures
    traits: BookTraits | None = None
    last_decision: Moment = NEVER
    closes: bool = False  # whether the position is closed at that decision
    parent_starts_ns: list[int] | None = None
    stretch_starts: list[int] | None = None  # of bars, by seq. Other symbols' bars may show that one is missing
    delistings: list[int] = field(default_factory=list)  # of bars, by seq


@dataclass(frozen=True)
class Foresight:
    days: dict[tuple[str, int], Day] = field(default_factory=dict)  # by symbol, and day from 1970
    funding: Funding | None = None


def position(ts: np.ndarray, seq: np.ndarray, moment: Moment, side: str) -> int:
    """Where a moment falls among decisions, as `searchsorted` would say."""
    if not len(ts) or ts[-1] < moment[0]:
        return len(ts)
    if ts[0] > moment[0]:
        return 0
    tied = seq < moment[1] if side == "left" else seq <= moment[1]
    return int(np.count_nonzero((ts < moment[0]) | ((ts == moment[0]) & tied)))


def of_pool(
    workspace: Workspace,
    pool: Pool,
    study: Study,
    resolution: Resolution,
    start: Moment,
    trades: bool,
    schedules: dict[str, Schedule],
) -> Foresight:
    """Of a backtest on all of the pool's samples from `start` on."""
    with loading.load(workspace, pool, study, resolution=resolution) as source:
        execution = for_source(source) if trades else None
        days = {_key(source, part): _untraded(source, index, execution) for index, part in enumerate(source.pool.parts)}
        rows = source.decisions()
        rows = rows[(source.ts[rows] > start[0]) | ((source.ts[rows] == start[0]) & (source.seq[rows] >= start[1]))]
        if not (execution and len(rows)):
            return Foresight(days)
        period, rests_orders = Decisions(execution, rows), study.backtest.rests_orders
        for part, own in period.parts:
            key, last, schedule = _key(source, part), rows[own.stop - 1], schedules.get(part.symbol)
            runs_on = period.neighbours[part.id].after and not schedule
            days[key] = replace(
                days[key],
                traits=None if resolution.interval else plans.book_traits(source.pool, part, rests_orders),
                last_decision=NEVER if runs_on else (int(source.ts[last]), int(source.seq[last])),
                closes=bool(period.closes[own.stop - 1]),
                parent_starts_ns=schedule.starts(rows[own], period.ts[own]).tolist() if schedule else None,
            )
        return Foresight(days, execution.funding)


def _untraded(source: Source, index: int, execution: Execution | None) -> Day:
    """What is known of a part, whatever is decided in it."""
    part, (first, stop) = source.pool.parts[index], source.offsets[index : index + 2]
    day = Day(part.last_ts_ns, part.closures, last_decision=ALWAYS)
    if not source.resolution.interval:
        return day
    starts = source.starts[(source.starts >= first) & (source.starts < stop)]
    ends = source.seq[first:stop][execution.bars.delisted[first:stop]] if isinstance(execution, BarExecution) else ()
    return replace(day, stretch_starts=source.seq[starts].tolist(), delistings=list(ends))


def _key(source: Source, part: Part) -> tuple[str, int]:
    return part.symbol, ALL_DAYS if source.resolution.interval else int(np.datetime64(part.date).astype(np.int64))
