"""The kinds of rows that a stream takes: how each is read, and what follows a symbol's."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, Generic

import polars as pl

from lobtui.data.columns import SNAPSHOT_VALUES
from lobtui.dataset.mirror import Image
from lobtui.dataset.sources.base import Resolution
from lobtui.dataset.sources.book.features import BookFeatures
from lobtui.errors import InputError
from lobtui.pipeline.plans import Plan
from lobtui.streaming import features
from lobtui.streaming.books import BookFollower
from lobtui.streaming.follower import Batch, Follower, Setup
from lobtui.streaming.rows import Layout, Rows
from lobtui.study.schema import Study

_BOOK_COLUMNS = ("date", "ts", "type", "size", "price", "side", "halted", "mid", "spread")


class Feed(ABC, Generic[Batch]):
    """Making one refuses what cannot stream."""

    images: dict[str, Image]  # each feature in the mirror; empty where there is no mirror

    @abstractmethod
    def of_frame(self, frame: pl.DataFrame) -> Batch:
        """One symbol's rows."""

    @abstractmethod
    def of_event(self, event: Mapping[str, Any]) -> Batch: ...

    @abstractmethod
    def follower(self, setup: Setup, symbol: str) -> Follower[Batch]: ...


class BookFeed(Feed[Rows]):
    def __init__(self, study: Study, plan: Plan, resolution: Resolution) -> None:
        if any(own.instrument == "normalised" for own in plan.symbols.values()):
            raise InputError("FI-2010 cannot stream: it has no times, and its prices are z-scores.")
        made = BookFeatures(study, resolution.levels, plan.tied_rows)
        if made.groups != plan.groups:
            raise InputError(f"The models were fitted on {plan.groups}, and the feature groups now give {made.groups}.")
        self.images, self._levels, self._new_features = made.images(made.groups), made.levels, features.maker(made)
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

    def follower(self, setup: Setup, symbol: str) -> Follower[Rows]:
        return BookFollower(setup, symbol, self._new_features)
