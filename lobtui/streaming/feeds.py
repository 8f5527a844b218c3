"""The kinds of rows that a stream takes: how each is read, and what follows a symbol's."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic

import numpy as np
import polars as pl

from lobtui.data import timeseries
from lobtui.data.columns import BAR_VALUES, SNAPSHOT_VALUES
from lobtui.data.feeds.recorded_rows import RecordedRows
from lobtui.dataset.mirror import Image
from lobtui.dataset.sources.base import Resolution
from lobtui.dataset.sources.book.features import BookFeatures
from lobtui.errors import InputError
from lobtui.pipeline.plans import Plan
from lobtui.streaming import bars, features
from lobtui.streaming.books import BookFollower
from lobtui.streaming.follower import Batch, Follower, Setup
from lobtui.streaming.rows import Layout, Rows, recorded_columns, require_columns
from lobtui.study.schema import Study

_BOOK_COLUMNS = ("date", "ts", "type", "size", "price", "side", "halted", "mid", "spread")


class Feed(ABC, Generic[Batch]):
    """Making one refuses what cannot stream."""

    images: dict[str, Image]  # each feature in the mirror; empty where there is no mirror

    def named(self, rows: pl.DataFrame | Mapping[str, Any]) -> str:
        """The column that gives a row's symbol."""
        return "symbol"

    @abstractmethod
    def of_frame(self, frame: pl.DataFrame) -> Batch:
        """One symbol's rows."""

    @abstractmethod
    def of_event(self, event: Mapping[str, Any]) -> Batch: ...

    def of_recorded(self, rows: RecordedRows) -> Batch:
        return self.of_frame(rows.frame())

    @abstractmethod
    def follower(self, setup: Setup, symbol: str) -> Follower[Batch]: ...


class BookFeed(Feed[Rows]):
    def __init__(self, study: Study, plan: Plan, resolution: Resolution) -> None:
        if any(own.instrument == "normalised" for own in plan.symbols.values()):
            raise InputError("FI-2010 cannot stream: it has no times, and its prices are z-scores.")
        made = BookFeatures(study, resolution.levels, plan.tied_rows)
        self._new_features = features.maker(made)
        if made.groups != plan.groups:
            raise InputError(f"The models were fitted on {plan.groups}, and the feature groups now give {made.groups}.")
        self.images, self._levels = made.images(made.groups), made.levels
        wanted = {
            "local_time": study.data.hours or study.samples.trim_minutes or made.has_plugins,
            "order_id": any(own.traits and own.traits.has_order_ids for own in plan.symbols.values()),
        }
        read = [name for name in made.columns() if name in SNAPSHOT_VALUES]
        self._needed = (*_BOOK_COLUMNS, *read, *(name for name, is_wanted in wanted.items() if is_wanted))

    def of_frame(self, frame: pl.DataFrame) -> Rows:
        return Layout.of(tuple(frame.columns), self._needed, self._levels).of_frame(frame)

    def of_event(self, event: Mapping[str, Any]) -> Rows:
        return Layout.of(tuple(event), self._needed, self._levels).of_event(event)

    def of_recorded(self, rows: RecordedRows) -> Rows:
        return Layout.of(recorded_columns(rows), self._needed, self._levels).of_recorded(rows)

    def follower(self, setup: Setup, symbol: str) -> Follower[Rows]:
        return BookFollower(setup, symbol, self._new_features)


class BarFeed(Feed[pl.DataFrame]):
    """Bars, or a series, at the study's interval."""

    def __init__(self, study: Study, plan: Plan, resolution: Resolution) -> None:
        assert plan.bars
        self.images, self._interval, self._kept = {}, resolution.interval, bars.kept_bars(plan.groups)
        self._needed = [
            "date",
            "seq",
            "ts",
            "known_ts",
            *(name for name in BAR_VALUES if name not in plan.bars.lacking),
        ]
        self._is_series = plan.bars.kind == "series"

    def named(self, rows: pl.DataFrame | Mapping[str, Any]) -> str:
        return "name" if self._is_series and "symbol" not in rows else "symbol"

    def of_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        if self._is_series and "close" not in frame.columns:
            frame = frame.rename({"value": "close"}, strict=False)
        require_columns(frame.columns, self._needed)
        try:
            frame = timeseries.conformed(frame, "bars")
        except pl.exceptions.PolarsError as error:
            raise InputError(f"The bars do not hold what the store's do: {str(error).splitlines()[0]}") from None
        if others := set(frame["interval"].drop_nulls()) - {self._interval}:
            raise InputError(f"The model was fitted on bars of {self._interval}, and these are of {min(others)}.")
        for name in (name for name in self._needed[:4] if frame[name].has_nulls()):
            raise InputError(f"Some rows have no {name}.")
        return frame

    def of_event(self, event: Mapping[str, Any]) -> pl.DataFrame:
        columns = {name: np.array([own]) if isinstance(own, np.datetime64) else [own] for name, own in event.items()}
        return self.of_frame(pl.DataFrame(columns))

    def follower(self, setup: Setup, symbol: str) -> Follower[pl.DataFrame]:
        return bars.BarFollower(setup, symbol, self._kept)


def for_plan(study: Study, plan: Plan, resolution: Resolution) -> Feed[Any]:
    return BarFeed(study, plan, resolution) if plan.bars else BookFeed(study, plan, resolution)
