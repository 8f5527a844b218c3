"""An order book as a source of samples."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from datetime import datetime, time
from functools import cached_property, partial
from itertools import chain, pairwise
from pathlib import Path
from typing import ClassVar, Self

import numpy as np
import polars as pl

from lobtui import spill
from lobtui.cache import FeatureCache
from lobtui.data import facts, sql
from lobtui.data.store import Part, Pool
from lobtui.dataset import contents, selection, sql_features
from lobtui.dataset.mirror import Image, Mirror
from lobtui.dataset.sources.base import Fold, PricePath, Resolution, Source, Spans, epoch_ns, share_of, too_few
from lobtui.dataset.sources.book import clocks, midnight, probes
from lobtui.dataset.sources.book.days import CachedDays, Matrix
from lobtui.dataset.sources.book.features import AS_BARS, BookFeatures
from lobtui.dataset.sources.probes import LeakCheck, Read
from lobtui.errors import InputError
from lobtui.study.schema import Study
from lobtui.workspace import Workspace


@dataclass(frozen=True, eq=False)
class BookSource(Source):
    features_type: ClassVar[type[BookFeatures]] = BookFeatures
    has_day_marks: ClassVar[bool] = True  # whether each part is one true day

    features: BookFeatures
    imbalance: np.ndarray
    images: dict[str, Image]  # each feature in the mirror; empty where there is no mirror
    later: dict[str, Part]  # by the id of each day that runs on across midnight, the next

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
        progress: Callable[[int, int], None],
        levels: int | None,
    ) -> Self:
        """Sample the days of `own`. The study's SQL may read all of `pool`."""
        features, later = cls.features_type.of(study, own, levels), midnight.following(study, own.parts)
        if later:  # a stretch's samples must lie together
            own = replace(own, parts=sorted(own.parts, key=lambda part: (part.symbol, part.date)))
        # One thread, as in the leak check: with more, ties and rounding differ from run to run.
        connect = partial(sql.connect, workspace, selection.readable(pool, study.data, bars=False), threads=1)
        keyed = sql_features.gather(connect, sql_features.queries(study, "book"), study, signals, scratch)
        added = keyed.pop("features.sql", None)
        groups = sql_features.with_sql_group(features.groups, added)
        cached, days, starts = CachedDays(features, own, cache), [], []
        loaded = chain.from_iterable(map(cached.load, midnight.runs(own.parts, later)))
        columns = {name: spill.Pile() for name in ("seq", "ts", "mid", "before", "spread", "imbalance")}
        values, added_values = {key: spill.Pile() for key in keyed}, spill.Pile()
        # `early` is how many of each day's samples are on a row of the day before.
        offsets, early = np.zeros((2, len(own.parts) + 1), np.int64)
        for done, part in enumerate(own.parts):
            progress(done, len(own.parts))
            day, index = next(loaded)
            days.append(day)
            starts.append(offsets[done] + np.flatnonzero(index["first"]))
            offsets[done + 1], early[done] = offsets[done] + len(index), np.sum(index["ts"] < part.first_ts_ns)
            for name, pile in columns.items():
                pile.add(index[name])
            seq = index["seq"].copy()
            pieces = [(own.parts[done - 1], seq[: early[done]])] if early[done] else []
            for piece in [*pieces, (part, seq[early[done] :])]:
                added_values.add(added.at(*piece) if added else np.empty((len(piece[1]), 0), np.float32))
                for key, signal in keyed.items():
                    values[key].add(signal.at(*piece)[:, 0])
        if not offsets[-1]:
            raise too_few("the clock gives no samples in these hours")
        return cls(
            study=study,
            pool=own,
            references=pool,
            facts=facts.of(workspace, own.parts, selection.needed(pool, study).parts, study.has_sql),
            resolution=Resolution(levels=features.levels),
            offsets=offsets + early,
            starts=np.concatenate(starts),
            x=Matrix(cached, days, offsets, added_values.whole()),
            groups=groups,
            signals={key.split(".")[1]: pile.whole() for key, pile in values.items()},
            remarks=features.remarks(groups),
            connect=connect,
            given_periods=None,
            images=features.images(groups),
            features=features,
            later=later,
            **{name: pile.whole() for name, pile in columns.items()},
        )

    @cached_property
    def dates(self) -> list[str]:
        return sorted({part.date for part in self.pool.parts})

    @cached_property
    def day(self) -> np.ndarray:
        return self._per_sample(np.searchsorted(self.dates, [part.date for part in self.pool.parts]))

    def series(self) -> dict[str, np.ndarray]:
        return super().series() | {"imbalance": self.imbalance}

    @cached_property
    def untradable(self) -> str:
        sizeless = contents.lacking(self.pool).get("sizes")
        return f"{sizeless.symbol} has quotes with no sizes, so there is no backtest. {AS_BARS}" if sizeless else ""

    def mirror(self, names: list[str]) -> Mirror | None:
        return Mirror.of(names, self.images) if self.images else None

    def following(self, part: Part) -> Part | None:
        return self.later.get(part.id)

    def mids(self, part: Part, until_ns: int = 0) -> tuple[np.ndarray, np.ndarray]:
        """The time and mid of every row of a day that can be traded on, sampled or not.

        If the book runs on, so do they, through the day that reaches `until_ns`.
        """
        days = [part]
        while days[-1].last_ts_ns < until_ns and (later := self.following(days[-1])):
            days.append(later)
        columns = pl.col("ts").cast(pl.Int64), "mid"
        book = pl.concat(self.pool.scan(day).filter(clocks.TRADABLE).select(*columns) for day in days).collect()
        return book["ts"].to_numpy(), book["mid"].to_numpy()

    def decisions(self) -> np.ndarray:
        """Nothing follows a day's last sample, unless the day runs on."""
        rows, ends = self.with_window(), [not self.following(part) for part in self.pool.parts]
        last = self.offsets[1:][ends] - 1
        return spill.where(lambda own: ~np.isin(own, last), rows)

    def split_periods(self) -> list[Fold]:
        """Every symbol is cut at the same dates, or at the same instants."""
        split = self.study.split
        if split.train_days or split.rows:
            raise InputError(
                "split.train_days and split.rows are for bars and series. On a book, set split.test_start."
            )
        rows = self.decisions()
        if len(rows) < 3:
            raise too_few(f"only {len(rows)} samples have a whole window")
        days = np.unique(np.searchsorted(self.dates, [part.date for part, _ in self.by_part(rows)]))
        start = self.test_start()
        midnights = [self.at_venue(datetime.fromisoformat(self.dates[day])) for day in days]
        if start is None and len(days) > 1:
            start = midnights[min(max(len(days) - share_of(len(days), split.test), 2), len(days) - 1)]
        # Validation is whole days too, where two come before the test.
        if start and start.time() == time() and len(days) > 1 and start > midnights[1] and self.has_day_marks:
            place, marks, first = spill.take(self.day, rows), days, bisect_left(midnights, start)
        else:
            # One symbol's samples can be cut between tied times; several symbols share only the clock.
            place = marks = rows
            if len(self.symbols) > 1:
                place = spill.take(self.ts, rows)
                marks = spill.ordered(place[own] for own in spill.pieces(len(rows)))
            first = min(max(len(rows) - share_of(len(rows), split.test), 2), len(rows) - 1)
            first = spill.count(lambda own: self.ts[own] < epoch_ns(start), rows) if start else first
        if self.seal:
            first = self._marks_before_seal(rows, place, marks)
        elif not 2 <= first < len(marks):
            raise InputError(
                f"split.test_start leaves nothing to {'test' if first == len(marks) else 'train and validate'} on. "
                f"The data runs from {self.dates[0]} to {self.dates[-1]}."
            )
        folds = 1 if split.kind == "holdout" or self.test_is_hidden else min(split.folds, len(marks) - first)
        validation = max(share_of(first, split.validation), 1)
        cuts = np.linspace(first, len(marks), folds + 1).astype(int)

        def between(low: int, high: int) -> np.ndarray:
            least, beyond = (marks[mark] if mark < len(marks) else marks[-1] + 1 for mark in (low, high))
            return spill.where(lambda _, own: (own >= least) & (own < beyond), rows, place)

        return [
            Fold(
                between(low - first if split.kind == "rolling" else 0, low - validation),
                between(low - validation, low),
                between(low, high),
            )
            for low, high in pairwise(cuts)
        ]

    def _marks_before_seal(self, rows: np.ndarray, place: np.ndarray, marks: np.ndarray) -> int:
        assert self.seal
        first_day = np.searchsorted(self.dates, self.seal.date)
        sealed = spill.where(lambda _, own: self.day[own] >= first_day, place, rows)
        return self.checked_unsealed(
            int(np.searchsorted(marks, sealed.min())) if len(sealed) else len(marks), len(marks)
        )

    def leak_checks(self, readable: Pool) -> Iterator[LeakCheck]:
        return probes.leak_checks(self, readable)

    def query_check(self, readable: Pool, key: str, query: str, read: Read) -> LeakCheck:
        return probes.query_check(self, readable, key, query, read)

    def price_paths(self, until_ns: np.ndarray) -> Iterator[tuple[slice, PricePath]]:
        for part, rows in self.parts():
            ts, mid = self.mids(part, until_ns[rows].max())
            settled = np.append(ts[1:] != ts[:-1], True)  # nobody can trade between the rows of one instant
            yield rows, PricePath(ts[settled], *[mid[settled]] * 4)

    def blocks(self, rows: np.ndarray, horizon_samples: float) -> np.ndarray:
        per_symbol = len(rows) / np.count_nonzero(self.rows_by_symbol(rows))
        return self._blocks(rows, horizon_samples, per_symbol, overlap_rows=horizon_samples if self.later else 0)

    def spans(self, rows: np.ndarray) -> Spans:
        return {
            part.id if part.simulated else f"{part.symbol} {part.date}": self.ts[rows[positions][[0, -1]]].tolist()
            for part, positions in self.by_part(rows)
        }

    def feature_widths(self, study: Study, readable: Pool, workspace: Workspace) -> dict[str, int]:
        widths = {group: len(names) for group, names in self.features_type.of(study, self.pool).groups.items()}
        connect = partial(sql.connect, workspace, selection.readable(readable, study.data, bars=False))
        return widths | sql_features.width(connect, study)

    def last_known(self, name: str, values: pl.DataFrame, rows: np.ndarray) -> np.ndarray:
        samples = [(part, self.seq[rows[positions]]) for part, positions in self.by_part(rows)]
        return sql_features.last_known(name, values, samples)
