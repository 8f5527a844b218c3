"""Bars, and series that have only a close, as sources of samples."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self

import duckdb
import numpy as np
import polars as pl

from lobtui.cache import FeatureCache
from lobtui.data import facts, holdout
from lobtui.data.store import Pool
from lobtui.dataset import selection, sql_features
from lobtui.dataset.sources.bars import periods, probes, queries, rank_ic, spreads
from lobtui.dataset.sources.bars.features import BarFeatures
from lobtui.dataset.sources.bars.history import History
from lobtui.dataset.sources.bars.history import load as load_history
from lobtui.dataset.sources.base import Fold, PricePath, Resolution, Source, Spans
from lobtui.dataset.sources.probes import LeakCheck, Read
from lobtui.errors import InputError
from lobtui.results.panel import RankIc
from lobtui.study.schema import Study
from lobtui.workspace import Workspace

LEAST_SLIPPAGE_BPS = 1.0


def sample_columns(bars: pl.DataFrame, study: Study) -> dict[str, Any]:
    """The arrays that a `Source` has for each of these prepared bars."""
    slippage_bps = LEAST_SLIPPAGE_BPS if study.backtest.slippage_bps is None else study.backtest.slippage_bps
    slipped = pl.col("close").abs() * 2 * slippage_bps / 1e4
    columns = bars.select(
        "seq",
        ts=pl.col("known_ts").cast(pl.Int64),
        mid="close",
        before=pl.col("close").shift().over("stretch").fill_null(pl.col("close")),
        spread=(pl.col("ask") - pl.col("bid")).fill_null(slipped).cast(pl.Float32),
    )
    return {column.name: column.to_numpy(writable=True) for column in columns}


@dataclass(frozen=True, eq=False)
class BarSource(Source):
    most_tabled_symbols, most_tabled_days = 30, 62

    features: BarFeatures
    bars: pl.DataFrame  # a row for each sample

    @classmethod
    def load(
        cls,
        workspace: Workspace,
        pool: Pool,
        own: Pool,
        study: Study,
        signals: Path | None,
        scratch: Path,
        cache: FeatureCache,
    ) -> Self:
        """Sample the bars of `own`. The study's SQL may read all of `pool`."""
        history = load_history(pool, own, study.data, study.is_panel)
        features, bars = BarFeatures.of(study, history), history.prepared(history.stored)
        connect, asked = partial(_connect, history, pool, study), sql_features.queries(study, history.view)
        keyed = sql_features.gather(connect, asked, study, signals, scratch)
        values = {key: queries.last_known(key, each.whole(), bars) for key, each in keyed.items()}
        needed = selection.needed(pool, study).parts
        others = [part for part in needed if part.kind != "bars" or part.interval == history.interval]  # as SQL sees
        added = values.pop("features.sql", np.empty((bars.height, 0), np.float32))
        x = features.table(bars, [part.id for part in needed], cache, added)
        return cls(
            study=study,
            pool=Pool(own.store, history.parts),
            references=pool,
            facts=facts.of(workspace, own.parts, own.parts + others, study.has_sql or study.is_panel),
            resolution=Resolution(interval=history.interval),
            offsets=np.cumsum([0, *(part.rows for part in history.parts)]),
            starts=bars["stretch"].arg_unique().to_numpy().astype(np.int64),
            x=x,
            groups=sql_features.with_sql_group(features.groups, keyed.get("features.sql")),
            signals={key.split(".")[1]: signal[:, 0] for key, signal in values.items()},
            remarks=history.remarks + features.remarks,
            connect=connect,
            given_periods=None,
            features=features,
            bars=bars,
            **sample_columns(bars, study),
        )

    @property
    def history(self) -> History:
        return self.features.history

    @cached_property
    def dates(self) -> list[str]:
        return self.bars["date"].unique().sort().cast(pl.String).to_list()

    @cached_property
    def day(self) -> np.ndarray:
        return self.bars["date"].rank("dense").cast(pl.Int32).to_numpy() - 1

    def split_periods(self) -> list[Fold]:
        return periods.periods(self)

    def sealed(self, day: str) -> np.ndarray:
        return self.bars.select(holdout.is_sealed(self.resolution.interval, day)).to_series().to_numpy()

    def eligible(self, last_training_seq: int) -> np.ndarray:
        """Which samples are of the index's members on the last training day. Without membership data, all."""
        if self.history.members is None:
            return np.ones(len(self), bool)
        members = self.symbol[(self.seq == last_training_seq) & self.bars["member"].to_numpy()]
        if not len(members):
            raise InputError(
                "The membership data lists none of the symbols at the start of a test period. Set data.start."
            )
        return np.isin(self.symbol, members)

    def universe(self, fold: Fold, scored: np.ndarray) -> np.ndarray:
        """Every sample that could be picked from the first of these rows to the last, with a whole window or not."""
        within = (self.seq >= self.seq[scored].min()) & (self.seq <= self.seq[scored].max())
        return np.flatnonzero(within & self.eligible(self.seq[fold.test].min(initial=self.seq.max())))

    def leak_checks(self, readable: Pool) -> Iterator[LeakCheck]:
        return probes.leak_checks(self.study, self.features, readable)

    def query_check(self, readable: Pool, key: str, query: str, read: Read) -> LeakCheck:
        return probes.query_check(self.features, readable, key, query, read)

    def price_paths(self, until_ns: np.ndarray) -> Iterator[tuple[slice, PricePath]]:
        """A bar with no open is taken to open at the close before, and one with no high or low to have only closed."""
        prices = self.bars.select(
            pl.coalesce("open", pl.Series(self.before)),
            high=pl.max_horizontal("open", "high", "close"),
            low=pl.min_horizontal("open", "low", "close"),
        ).to_numpy()
        for _, rows in self.parts():
            opens, highs, lows = prices[rows].T
            yield rows, PricePath(self.ts[rows], opens, highs, lows, self.mid[rows])

    def blocks(self, rows: np.ndarray, horizon_samples: float) -> np.ndarray:
        """A label runs on across days, so a block must be several times as long."""
        return self._blocks(rows, horizon_samples, np.bincount(self.symbol[rows]).max(), horizon_samples - 1)

    def spans(self, rows: np.ndarray) -> Spans:
        by_symbol = {part.symbol: self.ts[rows[positions][[0, -1]]].tolist() for part, positions in self.by_part(rows)}
        return {
            piece.token if piece.simulated else f"{piece.symbol} ": by_symbol[piece.symbol]
            for piece in self.history.pieces
            if piece.symbol in by_symbol
        }

    def feature_widths(self, study: Study, readable: Pool, workspace: Workspace) -> dict[str, int]:
        widths = {group: len(names) for group, names in BarFeatures.of(study, self.history).groups.items()}
        return widths | sql_features.width(partial(_connect, self.history, readable, study), study)

    def last_known(self, name: str, values: pl.DataFrame, rows: np.ndarray) -> np.ndarray:
        return queries.last_known(name, values, self.bars)[rows]

    @cached_property
    def traded_spread(self) -> np.ndarray:
        """The quoted or the stated spread. With neither, the least that the tick and the earlier bars allow."""
        if self.study.backtest.slippage_bps is not None or "bid" not in self.history.lacking():
            return self.spread
        ticks = [spreads.tick(self.facts.venues[symbol], symbol) for symbol in self.symbols]
        return np.maximum(self.spread, spreads.least(self.bars, self.offsets, np.array(ticks)[self.symbol]))

    def adjustment(self, rows: np.ndarray) -> np.ndarray:
        return self.bars["factor"].to_numpy()[rows]

    def survivorship(self) -> str:
        return "" if self.study.data.survivorship_free else self.history.survivorship

    def rank_ic(self, moves: Any, splits: dict[str, np.ndarray], overlap: int) -> list[RankIc] | None:
        return rank_ic.table(self, moves, splits, overlap) if self.study.is_panel else None

    def unscored_symbols(self, rows: np.ndarray) -> list[str]:
        """In a panel, stocks come and go as a matter of course."""
        return [] if self.study.is_panel else super().unscored_symbols(rows)


class SeriesSource(BarSource):
    untradable = "A series is not a price that can be traded, so there is no backtest."


def _connect(history: History, readable: Pool, study: Study) -> duckdb.DuckDBPyConnection:
    return queries.connect(queries.stacked(history, selection.readable(readable, study.data, bars=True)))
