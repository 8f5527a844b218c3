"""Every sample of a study. Features stay on disk, and are read a range at a time.

Samples come in parts, each of one symbol and in time order. A book has a part for each day and symbol, by date and then
symbol. Bars have one for each symbol.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import duckdb
import numpy as np
import polars as pl

from lobtui import files
from lobtui.data import sql
from lobtui.data.store import Part, Pool
from lobtui.dataset import day, extra, selection
from lobtui.dataset.bars import history, queries
from lobtui.dataset.bars import recipe as bar_recipe
from lobtui.dataset.bars.history import History
from lobtui.dataset.bars.recipe import BarRecipe
from lobtui.dataset.day import PREFIX, Recipe
from lobtui.dataset.extra import Extra
from lobtui.dataset.scaling import Rows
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
    recipe: Recipe | BarRecipe
    offsets: np.ndarray  # where each of pool.parts starts, and the last one ends
    starts: np.ndarray  # the first sample of each unbroken stretch
    seq: np.ndarray
    ts: np.ndarray
    mid: np.ndarray
    before: np.ndarray  # the mid one tick of the clock earlier
    spread: np.ndarray
    imbalance: np.ndarray
    x: Rows
    groups: dict[str, list[str]]
    signals: dict[str, np.ndarray]
    bars: pl.DataFrame | None = None  # a row for each sample, unless they are a book's

    def __len__(self) -> int:
        return len(self.seq)

    @property
    def names(self) -> list[str]:
        return [name for columns in self.groups.values() for name in columns]

    @cached_property
    def symbols(self) -> list[str]:
        return sorted({part.symbol for part in self.pool.parts})

    @property
    def history(self) -> History | None:
        return self.recipe.history if isinstance(self.recipe, BarRecipe) else None

    @cached_property
    def dates(self) -> list[str]:
        if self.bars is not None:
            return self.bars["date"].unique().sort().cast(pl.String).to_list()
        return sorted({part.date for part in self.pool.parts})

    @cached_property
    def symbol(self) -> np.ndarray:
        """Each sample's index in `symbols`."""
        return self._spread_out(np.searchsorted(self.symbols, [part.symbol for part in self.pool.parts]))

    @cached_property
    def day(self) -> np.ndarray:
        """Each sample's index in `dates`."""
        if self.bars is not None:
            return self.bars["date"].rank("dense").cast(pl.Int32).to_numpy() - 1
        return self._spread_out(np.searchsorted(self.dates, [part.date for part in self.pool.parts]))

    def _spread_out(self, per_part: np.ndarray) -> np.ndarray:
        return np.repeat(per_part.astype(np.int32), np.diff(self.offsets))

    def stretches(self) -> Iterator[tuple[Part, slice]]:
        for start, stop in zip(self.starts, [*self.starts[1:], len(self)], strict=True):
            yield self.pool.parts[np.searchsorted(self.offsets, start, side="right") - 1], slice(start, stop)

    def by_part(self, rows: np.ndarray) -> Iterator[tuple[Part, slice]]:
        """For sorted rows, each part that has some, and their positions in `rows`."""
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

    def adjustment(self, rows: np.ndarray) -> np.ndarray:
        """What the quoted price was multiplied by, for dividends and splits."""
        return np.ones(len(rows)) if self.bars is None else self.bars["factor"].to_numpy()[rows]

    def require_positive(self, needs: str) -> None:
        if (self.mid <= 0).any():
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


def too_few(cause: str) -> InputError:
    return InputError(f"Too few rows: {cause}. Use more data, a shorter features.window or horizon, or faster samples.")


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
    own = selection.sampled(pool, study.data)
    with files.scratch(workspace.cache / "scratch") as scratch:
        if selection.interval(own, study.data):
            yield _from_bars(pool, own, study, workspace.cache, signals, scratch)
            return
        recipe, readable = day.recipe(study, own, levels), selection.readable(pool, study.data, bars=False)
        # One thread, as in the leak check: with more, ties and rounding differ from run to run.
        connect = partial(sql.connect, workspace, readable, threads=1)
        extras = extra.gather(connect, extra.queries(study, "book"), study, signals, scratch)
        yield _from_books(own, recipe, workspace.cache, extras, scratch, progress)


def _groups(recipe: Recipe | BarRecipe, added: Extra | None) -> dict[str, list[str]]:
    if added and (shared := set(added.names) & set(recipe.names)):
        raise InputError(f"features.sql: {min(shared)!r} is already the name of a feature. Call it something else.")
    return recipe.groups | ({"sql": added.names} if added else {})


def _from_bars(pool: Pool, own: Pool, study: Study, cache: Path, signals: Path | None, scratch: Path) -> Samples:
    past = history.load(pool, own, study.data, study.is_panel)
    recipe, bars = bar_recipe.recipe(study, past), past.prepared(past.stored)

    def connect() -> duckdb.DuckDBPyConnection:
        return queries.connect(queries.stacked(past, selection.readable(pool, study.data, bars=True)))

    def at_bars(values: Extra) -> np.ndarray:
        return queries.last_known(values.key, pl.read_parquet(values.path, glob=False), bars)

    extras = extra.gather(connect, extra.queries(study, past.view), study, signals, scratch)
    added = extras.pop("features.sql", None)
    x = recipe.cached(bars, [part.id for part in selection.needed(pool, study).parts], cache)
    slipped = pl.col("close").abs() * 2 * study.backtest.slippage_bps / 1e4
    columns = bars.select(
        "seq",
        ts=pl.col("known_ts").cast(pl.Int64),
        mid="close",
        before=pl.col("close").shift().over("stretch").fill_null(pl.col("close")),
        spread=(pl.col("ask") - pl.col("bid")).fill_null(slipped).cast(pl.Float32),
    )
    return Samples(
        pool=Pool(own.store, past.parts),
        recipe=recipe,
        offsets=np.cumsum([0, *(part.rows for part in past.parts)]),
        starts=bars["stretch"].arg_unique().to_numpy().astype(np.int64),
        imbalance=np.zeros(bars.height, np.float32),
        x=np.hstack([x, at_bars(added)]) if added else x,
        groups=_groups(recipe, added),
        signals={key.split(".")[1]: at_bars(values)[:, 0] for key, values in extras.items()},
        bars=bars,
        **{column.name: column.to_numpy(writable=True) for column in columns},
    )


def _from_books(
    pool: Pool, recipe: Recipe, cache: Path, extras: Mapping[str, Extra], scratch: Path, progress: Progress
) -> Samples:
    added = extras.get("features.sql")
    groups = _groups(recipe, added)
    index, days = [], []
    signals: dict[str, list[np.ndarray]] = {key: [] for key in extras if key.startswith("models.")}
    for done, part in enumerate(pool.parts):
        progress(done, len(pool.parts))
        paths = [recipe.cached(pool, part, cache)]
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
        pool=pool,
        recipe=recipe,
        offsets=offsets,
        starts=np.flatnonzero(columns.pop("first")),
        imbalance=columns.pop("balance"),
        x=Matrix(days, offsets, sum(map(len, groups.values()))),
        groups=groups,
        signals={key.split(".")[1]: np.concatenate(values) for key, values in signals.items()},
        bars=None,
        **columns,
    )
