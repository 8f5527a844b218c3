"""What every source of samples provides.

Samples come in parts, each of one symbol and in time order. A book has a part for each day and symbol, by date and then
symbol, or by symbol and then date if any day runs on across midnight. Bars have one for each symbol. Features may stay
on disk, and are read a range at a time. So may any array with a value for each sample: see `spill`.
"""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import date, datetime, time
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, NamedTuple, Self
from zoneinfo import ZoneInfo

import duckdb
import numpy as np
import polars as pl

from lobtui import spill
from lobtui.data.facts import Facts
from lobtui.data.store import Part, Pool, Seal
from lobtui.dataset import scaling, selection
from lobtui.dataset.mirror import Mirror
from lobtui.dataset.scaling import Rows, Scaler
from lobtui.dataset.sources.probes import LeakCheck, Read
from lobtui.errors import InputError
from lobtui.metrics.grouping import equal_shares, tally_at
from lobtui.results.panel import RankIc
from lobtui.study.schema import Study
from lobtui.workspace import Workspace

MIN_DAYS = 20  # with so many, the bootstrap draws whole days
MAX_BLOCKS, BLOCK_HORIZONS, MIN_BLOCK_ROWS = 40, 20, 30
Spans = dict[str, list[int]]  # by "SYMBOL DATE", or a simulated part's id: the first and last time


class Resolution(NamedTuple):
    """How finely a model saw its data. New data must be sampled the same way."""

    levels: int = 0  # of a book
    interval: str = ""  # of bars


class PricePath(NamedTuple):
    """Every step of a part's price, sampled or not. A book's step is one mid, so its four prices are the same."""

    ts: np.ndarray  # at which each step is known
    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray


@dataclass(frozen=True, eq=False)
class Fold:
    """Sorted sample numbers."""

    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray

    def where(self, keep: np.ndarray) -> "Fold":
        return Fold(*(spill.where(lambda own: keep[own], rows) for rows in (self.train, self.validation, self.test)))


@dataclass(frozen=True, eq=False)
class Source(ABC):
    """A study's samples: one row for each decision, in unbroken stretches."""

    most_tabled_symbols: ClassVar[float] = np.inf  # in a breakdown of the scores
    most_tabled_days: ClassVar[float] = np.inf

    study: Study
    pool: Pool  # the parts that are sampled
    references: Pool  # what else the run reads, such as membership and funding rates
    facts: Facts
    resolution: Resolution
    offsets: np.ndarray  # where each of pool.parts starts, and the last one ends
    starts: np.ndarray  # the first sample of each unbroken stretch
    seq: np.ndarray
    ts: np.ndarray  # of the decision
    mid: np.ndarray
    before: np.ndarray  # the mid one tick of the clock earlier
    spread: np.ndarray
    x: Rows
    groups: dict[str, list[str]]  # each feature group's columns
    signals: dict[str, np.ndarray]  # the values of each `signal` model
    remarks: list[str]
    connect: Callable[[], duckdb.DuckDBPyConnection]  # opens the views that the study's SQL may read
    given_periods: list[Fold] | None  # in place of the study's split

    @property
    @abstractmethod
    def dates(self) -> list[str]: ...

    @property
    @abstractmethod
    def day(self) -> np.ndarray:
        """Each sample's index in `dates`."""

    @abstractmethod
    def split_periods(self) -> list[Fold]:
        """The folds that the study's split makes."""

    @abstractmethod
    def leak_checks(self, readable: Pool) -> Iterator[LeakCheck]:
        """How to probe each computation of features. `readable` is all that the run reads."""

    @abstractmethod
    def query_check(self, readable: Pool, key: str, query: str, read: Read) -> LeakCheck:
        """How to probe one query."""

    @abstractmethod
    def price_paths(self, until_ns: np.ndarray) -> Iterator[tuple[slice, PricePath]]:
        """The samples of each part that has any, and its prices, which run on to each sample's time if they can."""

    @abstractmethod
    def blocks(self, rows: np.ndarray, horizon_samples: float) -> np.ndarray:
        """Number the rows by bootstrap block. Blocks are long enough to be nearly independent."""

    @abstractmethod
    def spans(self, rows: np.ndarray) -> Spans:
        """The times that scoring these rows looks at. Simulated data that shares a name is not the same data."""

    @abstractmethod
    def feature_widths(self, study: Study, readable: Pool, workspace: Workspace) -> dict[str, int]:
        """The number of columns in each of another study's feature groups, without computing them."""

    @abstractmethod
    def last_known(self, name: str, values: pl.DataFrame, rows: np.ndarray) -> np.ndarray:
        """For these samples, the latest of some values that are keyed by symbol, date and seq."""

    def periods(self) -> list[Fold]:
        """The folds, before purging."""
        return self.given_periods or self.split_periods()

    def series(self) -> dict[str, np.ndarray]:
        """What baselines may read besides the features."""
        return {"mid": self.mid, "before": self.before}

    def following(self, part: Part) -> Part | None:
        """The part that this one runs into with no break, which is then the next in `pool.parts`."""
        return None

    def run_end(self, row: int) -> int:
        """Where the samples end of a sample's part, or of the last that it runs into."""
        index = int(np.searchsorted(self.offsets, row, side="right"))
        while self.following(self.pool.parts[index - 1]):
            index += 1
        return int(self.offsets[index])

    def stretch_starts(self) -> np.ndarray:
        """For each sample, the first sample of its unbroken stretch."""
        return _repeated(self.starts, np.diff(self.starts, append=len(self)))

    @property
    def untradable(self) -> str:
        """Why there can be no backtest, if there cannot."""
        return ""

    def mirror(self, names: list[str]) -> Mirror | None:
        """The mirror of these features, where the study asks for one and there is one."""
        return None

    def fit_scaler(self, train: np.ndarray) -> tuple[Scaler, np.ndarray]:
        """The study's scaler, and each feature's share of missing values on these rows."""
        settings = self.study.features
        return scaling.fit(self.x, train, settings.clip, settings.scaling == "asinh", self.mirror(self.names))

    @property
    def traded_spread(self) -> np.ndarray:
        """The spread that an order from each sample is taken to meet."""
        return self.spread

    def adjustment(self, rows: np.ndarray) -> np.ndarray:
        """What the quoted price was multiplied by, for dividends and splits."""
        return np.ones(len(rows))

    def survivorship(self) -> str:
        """Why the symbols may lack those that failed, if they may."""
        return ""

    def rank_ic(self, moves: Any, splits: dict[str, np.ndarray], overlap: int) -> list[RankIc] | None:
        """How well each feature alone orders the symbols' moves, where symbols are compared with each other."""
        return None

    def unscored_symbols(self, rows: np.ndarray) -> list[str]:
        """The symbols that should have some of these rows, and have none."""
        return np.compress(self.rows_by_symbol(rows) == 0, self.symbols).tolist()

    def __len__(self) -> int:
        return len(self.seq)

    @property
    def names(self) -> list[str]:
        return [name for columns in self.groups.values() for name in columns]

    @property
    def timezone(self) -> str:
        return self.pool.parts[0].timezone

    @cached_property
    def symbols(self) -> list[str]:
        return sorted({part.symbol for part in self.pool.parts})

    @cached_property
    def symbol(self) -> np.ndarray:
        """Each sample's index in `symbols`."""
        return self._per_sample(np.searchsorted(self.symbols, [part.symbol for part in self.pool.parts]))

    def _per_sample(self, per_part: np.ndarray) -> np.ndarray:
        return _repeated(per_part.astype(np.int32), np.diff(self.offsets))

    def stretches(self) -> Iterator[tuple[Part, slice]]:
        for start, stop in zip(self.starts, [*self.starts[1:], len(self)], strict=True):
            yield self.pool.parts[np.searchsorted(self.offsets, start, side="right") - 1], slice(start, stop)

    def parts(self) -> Iterator[tuple[Part, slice]]:
        """Each part that has samples, and its samples."""
        for part, (start, stop) in zip(self.pool.parts, pairwise(self.offsets.tolist()), strict=True):
            if stop > start:
                spill.release()
                yield part, slice(start, stop)

    def by_part(self, rows: np.ndarray) -> Iterator[tuple[Part, slice]]:
        """For sorted rows, each part that has some, and their positions in `rows`."""
        edges = np.searchsorted(rows, self.offsets)
        for part, start, stop in zip(self.pool.parts, edges, edges[1:], strict=False):
            if stop > start:
                yield part, slice(start, stop)

    def rows_by_symbol(self, rows: np.ndarray) -> np.ndarray:
        """How many of these rows each of `symbols` has."""
        return tally_at(self.symbol, rows, len(self.symbols))

    def days_of(self, rows: np.ndarray) -> np.ndarray:
        """The places in `dates` of the days that have some of these rows."""
        return np.flatnonzero(tally_at(self.day, rows, len(self.dates)))

    def with_window(self) -> np.ndarray:
        """The samples that have a whole window behind them."""
        window = self.study.features.window
        spans = [
            (rows.start + window - 1, rows.stop) for _, rows in self.stretches() if rows.stop - rows.start >= window
        ]
        if not spans:
            longest = max((rows.stop - rows.start for _, rows in self.stretches()), default=0)
            raise too_few(f"the longest unbroken stretch has {longest:,} samples, and features.window is {window}")
        return spill.joined(
            np.arange(start + own.start, start + own.stop)
            for start, stop in spans
            for own in spill.pieces(stop - start)
        )

    def decisions(self) -> np.ndarray:
        """The samples that may be scored and traded on. Nothing follows those of the last time."""
        rows = self.with_window()
        return rows[self.seq[rows] < self.seq.max()]

    def require_positive(self, needs: str) -> None:
        if spill.count(lambda mid: mid <= 0, self.mid):
            symbol = self.symbols[self.symbol[np.argmax(self.mid <= 0)]]
            raise InputError(f"{needs} needs prices above zero, and {symbol} has some that are not.")

    def keys(self, rows: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "symbol": pl.Series(self.symbols).gather(self.symbol[rows]),
                "date": pl.Series(self.dates).str.to_date().gather(self.day[rows]),
                "seq": self.seq[rows],
                "ts": pl.Series(self.ts[rows]).cast(pl.Datetime("ns")),
            }
        )

    def with_study(self, study: Study) -> Self:
        """The same samples, for a study that differs only in its models. It shares all that has been computed."""
        twin = copy.copy(self)
        vars(twin)["study"] = study
        return twin

    @property
    def seal(self) -> Seal | None:
        return self.pool.seal

    def sealed(self, day: str) -> np.ndarray:
        """Which samples a holdout from this day would seal."""
        return self.day >= np.searchsorted(self.dates, day)

    @property
    def test_is_hidden(self) -> bool:
        """Whether the test period is sealed and left out. There is then one fold, with no test rows."""
        return bool(self.seal and self.seal.hidden)

    def count_unsealed(self, samples: np.ndarray) -> int:
        """How many of these samples, which are in time order, come before the holdout."""
        assert self.seal
        count = int(np.argmax(np.append(self.sealed(self.seal.date)[samples], True)))
        return self.checked_unsealed(count, len(samples))

    def checked_unsealed(self, count: int, total: int) -> int:
        """So many of the places where periods may be cut come before the holdout. Refuses too few, or all."""
        assert self.seal
        if count < 2:
            raise selection.nothing_before(self.seal)
        if count == total and not self.seal.hidden:
            raise selection.nothing_sealed(self.seal)
        return count

    def test_start(self) -> datetime | None:
        """The moment that `split.test_start` names. A holdout takes its place."""
        if self.seal:
            return self.at_venue(datetime.fromisoformat(self.seal.date))
        start = self.study.split.test_start
        if isinstance(start, time):
            if len(self.dates) > 1:
                raise InputError("split.test_start needs a date, since the data has several days.")
            start = datetime.combine(date.fromisoformat(self.dates[0]), start)
        return start and self.at_venue(start)

    def at_venue(self, moment: datetime) -> datetime:
        zone = ZoneInfo(self.timezone)
        return moment.astimezone(zone) if moment.tzinfo else moment.replace(tzinfo=zone)

    def _blocks(self, rows: np.ndarray, horizon_samples: float, per_symbol: float, overlap_rows: float) -> np.ndarray:
        """Blocks of whole days, or with few days of equal shares. A day's labels reach `overlap_rows` into the next."""
        days = self.days_of(rows)
        if len(days) < MIN_DAYS:
            count = per_symbol // max(BLOCK_HORIZONS * horizon_samples, MIN_BLOCK_ROWS)
            return equal_shares(spill.take(self.ts, rows), int(np.clip(count, 1, MAX_BLOCKS)))
        overlap_days = overlap_rows * len(days) / per_symbol
        length = max(np.clip(len(days) / MIN_DAYS, 2 * overlap_days, BLOCK_HORIZONS * overlap_days), 1)
        of_day = np.zeros(len(self.dates), np.int32)
        of_day[days] = np.arange(len(days)) * max(int(len(days) / length), 1) // len(days)
        return spill.rowwise(lambda own: of_day[self.day[own]], rows)

    def shortfall(self, rows: np.ndarray, horizon_samples: float, blocks: int) -> float:
        """How many times as long a period would hold so many blocks: of equal shares, or of whole days."""
        per_symbol, days = self.rows_by_symbol(rows).max(), len(self.days_of(rows))
        as_shares = blocks * max(BLOCK_HORIZONS * horizon_samples, MIN_BLOCK_ROWS) / per_symbol
        return float(min(as_shares, max(MIN_DAYS / days, blocks * 2 * horizon_samples / per_symbol)))


def _repeated(values: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """As `np.repeat`."""
    return spill.joined(
        np.full(own.stop - own.start, value)
        for value, count in zip(values, counts, strict=True)
        for own in spill.pieces(count)
    )


def too_few(cause: str) -> InputError:
    return InputError(f"Too few rows: {cause}. Use more data, a shorter features.window or horizon, or faster samples.")


def share_of(count: int, share: float) -> int:
    """Rounded down, but not for an error of rounding: 0.3 × 10 is a hair under 3."""
    return int(share * count + 1e-9)


def epoch_ns(moment: datetime) -> int:
    return round(moment.timestamp() * 1e6) * 1000
