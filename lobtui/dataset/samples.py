"""Every sample of a study, by date and then symbol. Features stay on disk, and are read a range at a time."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from lobtui import files
from lobtui.data.store import Part, Pool
from lobtui.dataset import day, extra, selection
from lobtui.dataset.day import PREFIX, Recipe
from lobtui.dataset.extra import Extra
from lobtui.errors import InputError
from lobtui.study.schema import Study
from lobtui.workspace import Workspace

Progress = Callable[[int, int], None]


class Matrix:
    """The features of all days as one float32 table, without loading them."""

    def __init__(self, days: list[list[Path]], offsets: np.ndarray, width: int) -> None:
        self._days, self._offsets = days, offsets
        self.shape = (int(offsets[-1]), width)

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shape[0])
        out = np.empty((stop - start, self.shape[1]), np.float32)
        first_day = int(np.searchsorted(self._offsets, start, side="right")) - 1
        for index in range(first_day, int(np.searchsorted(self._offsets, stop))):
            low, high = max(start, self._offsets[index]), min(stop, self._offsets[index + 1])
            scans = [pl.scan_ipc(path, glob=False).select(f"^{PREFIX}.*$") for path in self._days[index]]
            pieces = [scan.slice(int(low - self._offsets[index]), int(high - low)).collect() for scan in scans]
            out[low - start : high - start] = np.hstack([piece.to_numpy() for piece in pieces if piece.width])
        return out


@dataclass(frozen=True, eq=False)
class Samples:
    pool: Pool
    recipe: Recipe
    offsets: np.ndarray  # where each of books.parts starts, and the last one ends
    starts: np.ndarray  # the first sample of each unbroken stretch
    seq: np.ndarray
    ts: np.ndarray
    mid: np.ndarray
    before: np.ndarray  # the mid one tick of the clock earlier
    spread: np.ndarray
    imbalance: np.ndarray
    x: Matrix
    groups: dict[str, list[str]]
    signals: dict[str, np.ndarray]

    def __len__(self) -> int:
        return len(self.seq)

    @property
    def names(self) -> list[str]:
        return [name for columns in self.groups.values() for name in columns]

    @cached_property
    def symbols(self) -> list[str]:
        return sorted({part.symbol for part in self.pool.parts})

    @cached_property
    def dates(self) -> list[str]:
        return sorted({part.date for part in self.pool.parts})

    @cached_property
    def symbol(self) -> np.ndarray:
        """Each sample's index in `symbols`."""
        return self._spread_out(np.searchsorted(self.symbols, [part.symbol for part in self.pool.parts]))

    @cached_property
    def day(self) -> np.ndarray:
        """Each sample's index in `dates`."""
        return self._spread_out(np.searchsorted(self.dates, [part.date for part in self.pool.parts]))

    def _spread_out(self, per_part: np.ndarray) -> np.ndarray:
        return np.repeat(per_part.astype(np.int32), np.diff(self.offsets))

    def stretches(self) -> Iterator[tuple[Part, slice]]:
        for start, stop in zip(self.starts, [*self.starts[1:], len(self)], strict=True):
            yield self.pool.parts[np.searchsorted(self.offsets, start, side="right") - 1], slice(start, stop)

    def by_part(self, rows: np.ndarray) -> Iterator[tuple[Part, slice]]:
        """For sorted rows, each day that has some, and their positions in `rows`."""
        edges = np.searchsorted(rows, self.offsets)
        for part, start, stop in zip(self.pool.parts, edges, edges[1:], strict=False):
            if stop > start:
                yield part, slice(start, stop)

    def with_window(self) -> np.ndarray:
        """The samples that have a whole window behind them."""
        window = self.recipe.study.features.window
        spans = [np.arange(rows.start + window - 1, rows.stop) for _, rows in self.stretches()]
        if not any(map(len, spans)):
            longest = max((rows.stop - rows.start for _, rows in self.stretches()), default=0)
            raise too_few(f"the longest unbroken stretch has {longest:,} samples, and features.window is {window}")
        return np.concatenate(spans)

    def keys(self, rows: np.ndarray) -> pl.DataFrame:
        return pl.DataFrame(
            {
                "symbol": pl.Series(self.symbols).gather(self.symbol[rows]),
                "date": pl.Series(self.dates).str.to_date().gather(self.day[rows]),
                "seq": self.seq[rows],
                "ts": pl.Series(self.ts[rows]).cast(pl.Datetime("ns")),
            }
        )


def too_few(cause: str) -> InputError:
    return InputError(f"Too few rows: {cause}. Use more data, a shorter features.window or a faster samples.clock.")


@contextmanager
def load(
    workspace: Workspace,
    pool: Pool,
    study: Study,
    signals: Path | None = None,
    progress: Progress = lambda done, total: None,
    levels: int | None = None,
) -> Iterator[Samples]:
    """The study's samples from the pool, whose features can be read for as long as the context lasts."""
    books = selection.sampled(pool, study.data)
    recipe = day.recipe(study, books, levels)
    with files.scratch(workspace.cache / "scratch") as scratch:
        extras = extra.gather(workspace, selection.in_dates(pool, study.data), study, signals, scratch)
        yield _build(books, recipe, workspace.cache, extras, scratch, progress)


def _build(
    books: Pool, recipe: Recipe, cache: Path, extras: Mapping[str, Extra], scratch: Path, progress: Progress
) -> Samples:
    added = extras.get("features.sql")
    groups = recipe.groups | ({"sql": added.names} if added else {})
    if added and (shared := set(added.names) & set(recipe.names)):
        raise InputError(f"features.sql: {min(shared)!r} is already the name of a feature. Call it something else.")
    index, days = [], []
    signals: dict[str, list[np.ndarray]] = {key: [] for key in extras if key.startswith("models.")}
    for done, part in enumerate(books.parts):
        progress(done, len(books.parts))
        paths = [recipe.cached(books, part, cache)]
        index.append(pl.scan_ipc(paths[0], glob=False).select(pl.exclude(f"^{PREFIX}.*$")).collect())
        seq = index[-1]["seq"].to_numpy()
        if added:
            paths.append(scratch / f"{part.id}.arrow")
            schema = [f"{PREFIX}{i}" for i in range(len(added.names))]
            pl.DataFrame(added.at(part, seq), schema, orient="row").write_ipc(paths[1])
        for key, values in signals.items():
            values.append(extras[key].at(part, seq)[:, 0])
        days.append(paths)
    offsets = np.cumsum([0, *map(len, index)])
    columns = {column.name: column.to_numpy() for column in pl.concat(index)}
    if not offsets[-1]:
        raise too_few("the clock gives no samples in these hours")
    return Samples(
        pool=books,
        recipe=recipe,
        offsets=offsets,
        starts=np.flatnonzero(columns.pop("first")),
        imbalance=columns.pop("balance"),
        x=Matrix(days, offsets, sum(map(len, groups.values()))),
        groups=groups,
        signals={key.split(".")[1]: np.concatenate(values) for key, values in signals.items()},
        **columns,
    )
