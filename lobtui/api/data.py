"""The part of `Lab` that imports, seals and queries data."""

from __future__ import annotations

import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

from lobtui.api.arguments import Paths, as_names, as_paths
from lobtui.api.result import Result
from lobtui.errors import InputError
from lobtui.events.fold import RunState
from lobtui.sessions.folders import Session
from lobtui.workspace import Workspace

if TYPE_CHECKING:  # the heavy imports wait until they are needed, since the command line starts here too
    from datetime import date

    import polars as pl

    from lobtui.data.holdout import Holdout
    from lobtui.data.recovery import Repair
    from lobtui.data.staging import Progress
    from lobtui.data.store import Kind, Part, Pool
    from lobtui.jobs.cleaning import Cleaned
    from lobtui.results.imports import ImportReport


@dataclass(frozen=True)
class DataLab:
    """A workspace's data, and the session that this object's runs belong to."""

    workspace: Workspace
    plugins: list[Path]
    on_import: Callable[[ImportReport], None] | None = None  # told how a run's `data` was read, when it is new

    def __post_init__(self) -> None:
        for path in self.plugins:
            if not path.is_file():
                raise InputError(f"The plugin {path} does not exist.")

    @cached_property
    def session(self) -> Session:
        return Session.new(self.workspace)

    def import_data(self, paths: Paths, progress: Progress | None = None, **options: Any) -> list[Part]:
        """Import files. `options` are those of `lobtui import`: symbol, venue, timezone, columns and so on."""
        from lobtui.data import catalog
        from lobtui.data.importer import import_paths
        from lobtui.data.options import ImportOptions

        return import_paths(
            catalog.own_store(self.workspace), as_paths(paths), ImportOptions(**options), progress
        ).parts

    def preview_import(self, paths: Paths, **options: Any) -> ImportReport:
        """Say how files would be read, with their first rows, and store nothing."""
        from lobtui.data import catalog, importer
        from lobtui.data.options import ImportOptions

        return importer.dry_run(catalog.own_store(self.workspace), as_paths(paths), ImportOptions(**options))[1]

    def state(self, symbols: Sequence[str] = (), **facts: Any) -> list[Part]:
        """State the venue, prices, stamp or timezone of stored symbols, by default all, without importing again."""
        from lobtui.data import catalog, restating
        from lobtui.data.holdings import parts_of_symbol
        from lobtui.data.statement import Statement

        stored = catalog.own_store(self.workspace).parts()
        parts = [part for name in as_names(symbols) for part in parts_of_symbol(stored, name)] if symbols else stored
        return restating.state(self.workspace, parts, Statement(**facts))

    def pool(self, data: Paths = (), progress: Progress | None = None) -> Pool:
        """Exactly the data in these paths, imported; or with none, all that the workspace has."""
        from lobtui.data import catalog
        from lobtui.data.options import ImportOptions
        from lobtui.jobs import tasks

        def show(state: RunState) -> None:
            if progress and state.stage.done:
                progress(state.stage.name, state.stage.done)

        if not data and (ready := catalog.current(self.workspace)):
            return ready
        # In a worker, so that the memory of parsing is not held while the run goes on.
        imported = tasks.import_paths(self.workspace, as_paths(data), ImportOptions(), show)
        if imported.new and self.on_import:
            self.on_import(imported)
        return catalog.versions(self.workspace, imported.ids) if data else catalog.available(self.workspace)

    def fetch(self, symbols: Sequence[str] = (), **options: Any) -> list[dict[str, Any]]:
        """Download bars or series, and report on each. `options`: source, interval, start, end, base_url, timeout_s."""
        from lobtui.data import catalog
        from lobtui.data.feeds import Fetch
        from lobtui.data.feeds.fetch import fetch

        report = fetch(catalog.own_store(self.workspace), Fetch(as_names(symbols), **options))
        return [symbol.to_json() for symbol in report.symbols]

    def record(self, symbols: Sequence[str], **options: Any) -> Result:
        """Starts a recording, and returns at once. `options` are levels, seconds and base_url."""
        from lobtui.data.feeds import Record
        from lobtui.jobs import feeds

        return Result(feeds.record(self.workspace, self.session, Record(as_names(symbols), **options)))

    def holdout(self, date: date | str | None = None, *, clear: bool = False) -> Holdout:
        """Seal all rows from a date on, or clear the seal. Returns its `date` and all its `changes`."""
        from lobtui.data import holdout

        return holdout.update(self.workspace, date, clear)

    def repair(self) -> Repair:
        """Verify every stored file, and make a lost manifest again. Its `damaged` has a message for each fault."""
        from lobtui.jobs import repairing

        return repairing.repair(self.workspace)

    def clean(self, dry_run: bool = False) -> Cleaned:
        """Free the cache of features, and what killed processes left. Returns the bytes, as `freed_bytes`."""
        from lobtui.jobs import cleaning

        return cleaning.clean(self.workspace, dry_run)

    def _say_sealed(self) -> None:
        from lobtui.data import holdout

        if day := self.holdout().date:
            logging.getLogger("lobtui").warning(holdout.notice(day))

    def resample(self, interval: str, symbols: Sequence[str] = (), kind: Kind | None = None) -> pl.DataFrame:
        import polars as pl

        from lobtui.data import extracts, sql

        self._say_sealed()
        bars = extracts.resampled(self.pool(), interval, as_names(symbols), kind)
        return pl.DataFrame(sql.whole(bars, "Take longer bars, or write them with `lobtui resample --output FILE`"))

    def sql(self, query: str) -> pl.DataFrame:
        """Run a query: SQL text, a file, or the name of a saved query."""
        import polars as pl

        from lobtui.data import export, queries, sql
        from lobtui.pipeline.query import connect

        text = queries.resolve(self.workspace, query)
        if sql.mentions(text, sql.DATA_VIEWS):
            self._say_sealed()
        with connect(self.workspace, text) as connection:
            table = sql.answer(connection, text, sql.whole)
        table = table.rename_columns(export.unique_names(table.column_names))
        return cast(pl.DataFrame, pl.from_arrow(table, rechunk=False))  # or it would be held twice
