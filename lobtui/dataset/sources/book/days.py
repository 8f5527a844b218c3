"""The samples and features of a book's days. Each group of each day is computed once, and read from the cache."""

from collections.abc import Iterator
from dataclasses import astuple
from itertools import pairwise

import numpy as np

from lobtui.cache import FeatureCache
from lobtui.data.store import Part, Pool
from lobtui.dataset.sources.book import midnight
from lobtui.dataset.sources.book.features import INDEX, BookFeatures, Ticks
from lobtui.dataset.sources.book.midnight import Day, Tail
from lobtui.study.groups import BOOK_GROUPS


class CachedDays:
    def __init__(self, made: BookFeatures, pool: Pool, cache: FeatureCache) -> None:
        self._made, self._pool, self._cache = made, pool, cache
        self.widths = {group: len(names) for group, names in made.groups.items() if names}
        self._index_key = made.key()
        self._keys = {group: made.key(group) if group in BOOK_GROUPS else cache.own_key() for group in self.widths}
        self._look_back = midnight.look_back(made)
        self._columns: dict[tuple[str, ...], list[str]] = {}  # that some groups read
        self._remade: tuple[str, dict[str, np.ndarray]] = "", {}  # the last day that was lost, by its name
        cache.claim([self._index_key, *self._keys.values()])

    def load(self, run: list[Part]) -> Iterator[tuple[Day, np.ndarray]]:
        """Each of some days that run into each other, with the `INDEX` of its samples. What is missing is computed."""
        tail = Tail(0, 0.0)
        for place in range(len(run)):
            day = Day.of(run, place, tail)
            index, tail = self._loaded(day, runs_on=place < len(run) - 1)
            yield day, index

    def _loaded(self, day: Day, runs_on: bool) -> tuple[np.ndarray, Tail]:
        cache, key, tail_name = self._cache, self._index_key, f"{day.name}.tail-{self._look_back}"
        index, missing = cache.read(key, day.name, INDEX), self._missing(day)
        tail = cache.read(key, tail_name, np.dtype(np.float64)) if runs_on else np.zeros(2)
        if index is None or tail is None or missing:
            book = day.read(self._pool, self._columns_of(missing))
            segments = self._made.segments(book, day.part, day.traded)
            if index is None:
                index = self._made.index(segments)[day.own_samples(segments)]
                cache.write(key, day.name, index)
            if tail is None:
                tail = np.array(astuple(midnight.tail_of(self._made, book, day, self._look_back)), np.float64)
                cache.write(key, tail_name, tail)
            for group in missing:
                self._computed(day, segments, group)
        return index, Tail(int(tail[0]), float(tail[1]))

    def values(self, day: Day, group: str, samples: int) -> np.ndarray:
        """Samples × the group's columns. If its file has gone since `load`, the day is computed again."""
        found = self._cache.mapped(self._keys[group], day.name, (samples, self.widths[group]))
        return self._made_again(day, group) if found is None else found

    def _made_again(self, day: Day, group: str) -> np.ndarray:
        """With the day's other lost groups. They stay in memory, in case the cache goes on being deleted."""
        name, held = self._remade
        if name != day.name or group not in held:
            held = held.copy() if name == day.name else {}
            lost = [own for own in dict.fromkeys([group, *self._missing(day)]) if own not in held]
            segments = self._made.segments(day.read(self._pool, self._columns_of(lost)), day.part, day.traded)
            held |= {own: self._computed(day, segments, own) for own in lost}
            self._remade = day.name, held
        return held[group]

    def _missing(self, day: Day) -> list[str]:
        return [group for group, key in self._keys.items() if self._cache.verified_size(key, day.name) is None]

    def _columns_of(self, groups: list[str]) -> list[str]:
        if (key := tuple(groups)) not in self._columns:
            self._columns[key] = self._made.only(groups).columns()
        return self._columns[key]

    def _computed(self, day: Day, segments: list[Ticks], group: str) -> np.ndarray:
        values = self._made.values(segments, group)[day.own_samples(segments)]
        self._cache.write(self._keys[group], day.name, values)
        return values


class Matrix:
    """The features of all days as one float32 table, without loading them. `added` has its last columns."""

    def __init__(self, cached: CachedDays, days: list[Day], offsets: np.ndarray, added: np.ndarray) -> None:
        self._cached, self._days, self._offsets, self._added = cached, days, offsets, added
        self._edges = np.cumsum([0, *cached.widths.values()]).tolist()
        self.shape = (int(offsets[-1]), self._edges[-1] + added.shape[1])

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.at(np.arange(*rows.indices(self.shape[0])))

    def at(self, rows: np.ndarray) -> np.ndarray:
        """Sorted rows."""
        out, offsets = np.empty((len(rows), self.shape[1]), np.float32), self._offsets
        out[:, self._edges[-1] :] = self._added[rows]
        start = 0
        while start < len(rows):
            place = int(np.searchsorted(offsets, rows[start], side="right")) - 1
            stop, samples = int(np.searchsorted(rows, offsets[place + 1])), int(offsets[place + 1] - offsets[place])
            own = rows[start:stop] - offsets[place]
            is_unbroken = (np.diff(own) == 1).all()
            for group, (low, high) in zip(self._cached.widths, pairwise(self._edges), strict=True):
                values = self._cached.values(self._days[place], group, samples)
                out[start:stop, low:high] = values[own[0] : own[-1] + 1] if is_unbroken else values.take(own, axis=0)
            start = stop
        return out
