"""lobtui from Python.

>>> from lobtui import api
>>> lab = api.open(".")
>>> lab.sql("SELECT symbol, avg(spread) FROM book GROUP BY ALL")
>>> result = lab.run("quickstart", {"label.horizon": 5}, dev=True)
>>> result.verdict["grade"], result.predictions()
"""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from lobtui import plugins as registry
from lobtui.errors import InputError
from lobtui.events.fold import RunState
from lobtui.jobs import process, tidying
from lobtui.plugins import feature, network, strategy
from lobtui.sessions import folders
from lobtui.sessions.folders import Run, Session
from lobtui.workspace import Workspace

if TYPE_CHECKING:  # the heavy imports wait until they are needed, since the command line starts here too
    from datetime import date

    import polars as pl

    from lobtui.data.frames import Frame
    from lobtui.data.holdout import Holdout
    from lobtui.data.staging import Progress
    from lobtui.data.store import Kind, Part, Pool
    from lobtui.gym import TradingEnv
    from lobtui.models.one_step import OneStep
    from lobtui.pipeline.shipping import Format
    from lobtui.results.imports import ImportReport
    from lobtui.sessions.combination import Combination, Method
    from lobtui.streaming.stream import Stream

__all__ = ["Lab", "Result", "feature", "network", "open", "strategy"]
Paths = Sequence[Path | str] | Path | str
Settings = Mapping[str, Any] | Sequence[str]


def open(workspace: Path | str | None = None, plugins: Paths = ()) -> Lab:
    """The workspace in this folder, or in $LOBTUI_WORKSPACE, or in the current one."""
    return Lab(Workspace.locate(workspace), _paths(plugins))


def _paths(paths: Paths) -> list[Path]:
    return [Path(path).expanduser() for path in ([paths] if isinstance(paths, Path | str) else paths)]


def _names(names: Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _settings(settings: Settings) -> list[str]:
    from lobtui.study.toml import as_setting

    return (
        [f"{key}={as_setting(value)}" for key, value in settings.items()]
        if isinstance(settings, Mapping)
        else list(settings)
    )


@dataclass(frozen=True)
class Result:
    """A run, which may still be going."""

    run: Run

    @property
    def id(self) -> str:
        return self.run.id

    @property
    def status(self) -> str:
        return self.run.glance().status

    def stop(self) -> None:
        process.stop(self.run)

    def wait(self) -> Result:
        """Wait for the run to end, and raise its error if it ends with one."""
        process.require_success(process.follow(self.run))
        return self

    @property
    def summary(self) -> dict[str, Any]:
        """What `lobtui run --json` prints."""
        return self.run.result().summary()

    @property
    def verdict(self) -> dict[str, Any]:
        return self.run.result().verdict.to_json()

    def predictions(self) -> pl.DataFrame:
        return self._table("predictions")

    def trades(self) -> pl.DataFrame:
        return self._table("fills")

    def round_trips(self) -> pl.DataFrame:
        """Each strategy's fills, gathered from holding nothing to holding nothing again."""
        from lobtui.backtest import round_trips

        return round_trips.read(folders.winner_of(self.run))

    def orders(self) -> pl.DataFrame:
        """Every order, where the study's orders may rest."""
        return self._table("orders")

    def parents(self) -> pl.DataFrame:
        """Each parent order of a `schedule`, and what it cost under each strategy."""
        return self._table("parents")

    def equity(self) -> pl.DataFrame:
        """Each strategy's return so far at each rung, thinned to its highs and lows."""
        return self._table("equity")

    def _table(self, name: str) -> pl.DataFrame:
        import polars as pl

        if not (paths := folders.winner_of(self.run).table_files(name)):
            raise InputError(f"Run {self.id} is {self.status}, and has no {name}.")
        return pl.read_parquet(paths, glob=False, hive_partitioning=False)


NamedRun = Result | str | Mapping[str, Any]
Runs = NamedRun | Sequence[NamedRun]


@dataclass(frozen=True)
class Lab:
    """A workspace, and the session that this object's runs belong to."""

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

        return import_paths(catalog.own_store(self.workspace), _paths(paths), ImportOptions(**options), progress).parts

    def preview_import(self, paths: Paths, **options: Any) -> ImportReport:
        """Say how files would be read, with their first rows, and store nothing."""
        from lobtui.data import catalog, importer
        from lobtui.data.options import ImportOptions

        return importer.dry_run(catalog.own_store(self.workspace), _paths(paths), ImportOptions(**options))[1]

    def state(self, symbols: Sequence[str] = (), **facts: Any) -> list[Part]:
        """State the venue, prices, stamp or timezone of stored symbols, by default all, without importing again."""
        from lobtui.data import catalog, restating
        from lobtui.data.holdings import parts_of_symbol
        from lobtui.data.statement import Statement

        stored = catalog.own_store(self.workspace).parts()
        parts = [part for name in _names(symbols) for part in parts_of_symbol(stored, name)] if symbols else stored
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
        imported = tasks.import_paths(self.workspace, _paths(data), ImportOptions(), show)
        if imported.new and self.on_import:
            self.on_import(imported)
        return catalog.versions(self.workspace, imported.ids) if data else catalog.available(self.workspace)

    def fetch(self, symbols: Sequence[str] = (), **options: Any) -> list[dict[str, Any]]:
        """Download bars or series, and report on each. `options`: source, interval, start, end, base_url, timeout_s."""
        from lobtui.data import catalog
        from lobtui.data.feeds import Fetch
        from lobtui.data.feeds.fetch import fetch

        report = fetch(catalog.own_store(self.workspace), Fetch(_names(symbols), **options))
        return [symbol.to_json() for symbol in report.symbols]

    def record(self, symbols: Sequence[str], **options: Any) -> Result:
        """Starts a recording, and returns at once. `options` are levels, seconds and base_url."""
        from lobtui.data.feeds import Record
        from lobtui.jobs import feeds

        return Result(feeds.record(self.workspace, self.session, Record(_names(symbols), **options)))

    def holdout(self, date: date | str | None = None, *, clear: bool = False) -> Holdout:
        """Seal all rows from a date on, or clear the seal. Returns its `date` and all its `changes`."""
        from lobtui.data import holdout

        return holdout.update(self.workspace, date, clear)

    def _say_sealed(self) -> None:
        from lobtui.data import holdout

        if day := self.holdout().date:
            logging.getLogger("lobtui").warning(holdout.notice(day))

    def resample(self, interval: str, symbols: Sequence[str] = (), kind: Kind | None = None) -> pl.DataFrame:
        import polars as pl

        from lobtui.data import extracts

        self._say_sealed()
        return pl.DataFrame(extracts.resampled(self.pool(), interval, _names(symbols), kind).read_all())

    def sql(self, query: str) -> pl.DataFrame:
        """Run a query: SQL text, a file, or the name of a saved query."""
        import polars as pl

        from lobtui.data import export, queries, sql
        from lobtui.pipeline.query import connect

        text = queries.resolve(self.workspace, query)
        if sql.mentions(text, sql.DATA_VIEWS):
            self._say_sealed()
        with connect(self.workspace, text) as connection:
            table = sql.answer(connection, text, lambda rows: rows.to_arrow_table())
        return pl.DataFrame(table.rename_columns(export.unique_names(table.column_names)))

    def run(
        self,
        study: Path | str = "quickstart",
        settings: Settings = (),
        *,
        data: Paths = (),
        dev: bool = False,
        wait: bool = True,
        progress: Progress | None = None,
    ) -> Result:
        from lobtui.jobs import runs
        from lobtui.study import toml

        typed = _settings(settings)
        loaded = toml.load(str(study), typed, self.workspace)
        pool = self.pool(data, progress)
        return _result(runs.launch(self.workspace, self.session, loaded, pool, dev, self.plugins, typed), wait)

    def sweep(
        self,
        study: Path | str = "quickstart",
        settings: Settings = (),
        *,
        data: Paths = (),
        dev: bool = False,
        scheduler: str | None = None,
        wait: bool = True,
        progress: Progress | None = None,
    ) -> Result:
        """Run a sweep. Its summary is the winner's, with the trials under `sweep`; `lab.result` gives the winner."""
        from lobtui.jobs import sweeps
        from lobtui.study import toml, trials

        typed = _settings(settings)
        loaded = toml.load(str(study), typed, self.workspace)
        trials.Plan(loaded).check()  # before any import
        pool = self.pool(data, progress)
        run = sweeps.launch(self.workspace, self.session, loaded, pool, dev, self.plugins, typed, scheduler)
        return _result(run, wait)

    def confirm(self, run: Result | str, *, data: Paths = (), wait: bool = True) -> Result:
        """Test a run's models without training: on a dev run's test rows, on later `data`, or on a paper run's rows."""
        from lobtui.jobs.confirming import confirm

        found, pool = self.result(run).run, self.pool(data) if data else None
        return _result(confirm(self.workspace, self.session, found, self.plugins, pool), wait)

    def paper(
        self,
        run: Result | str = "last",
        *,
        data: Paths = (),
        speed: float | None = None,
        live: bool = False,
        seconds: float | None = None,
        wait: bool | None = None,
        progress: Progress | None = None,
    ) -> Result:
        """Trade a Result, "RUN" or "RUN:MODEL" on paper. By default this waits, unless the run would never end."""
        from lobtui.jobs import paper

        paper.check_options(bool(data), speed, live, seconds)  # before any import
        start = partial(paper.start, self.workspace, self.session, *self.run_and_model(run), plugins=self.plugins)
        started = start(data=self.pool(data, progress) if data else None, speed=speed, live=live, seconds=seconds)
        return _result(started, not (live and seconds is None) if wait is None else wait)

    def reprice(self, run: Result | str, settings: Settings, *, wait: bool = True) -> Result:
        from lobtui.jobs import runs

        parent = self.result(run).run
        return _result(runs.reprice(self.workspace, self.session, parent, _settings(settings), self.plugins), wait)

    def result(self, run: Result | str = "last") -> Result:
        """Find a run. A sweep stands for its winner."""
        return Result(folders.winner_of(run.run) if isinstance(run, Result) else folders.find_run(self.workspace, run))

    def runs(self, where: str = "", sort: str = "") -> list[dict[str, Any]]:
        """List runs, oldest first. `where` is SQL over the `runs` view, and `sort` a column, or "-column" for down."""
        return [row.to_json() for row in tidying.find(self.workspace, where, sort).values()]

    def note(self, run: Result | str, text: str) -> None:
        """Replace a run's note."""
        self._named(run)[0].save_note(text)

    def tag(self, runs: Runs, *tags: str, remove: bool = False) -> None:
        """Put tags on one run or several, or take them off."""
        tidying.retag(self._named(runs), add=() if remove else tags, remove=tags if remove else ())

    def remove(self, runs: Runs) -> None:
        """Remove runs for good, without asking. Their looks stay counted. If one must stay, none is removed."""
        tidying.remove(self.workspace, self._named(runs))

    def _named(self, runs: Runs) -> list[Run]:
        """Find runs by name, as Results or as rows of `runs()`. A sweep stands for itself."""
        items = [runs] if isinstance(runs, Result | str | Mapping) else runs
        names = [item["run"] if isinstance(item, Mapping) else item for item in items]
        return tidying.named(self.workspace, [name.id if isinstance(name, Result) else name for name in names])

    def combine(
        self,
        strategies: Sequence[Result | str],
        weights: Sequence[float] = (),
        fit: Method | None = None,
        lookback: int = 250,
    ) -> Combination:
        """Combine finished runs, each a Result, "RUN" or "RUN:STRATEGY", into one portfolio."""
        from lobtui.sessions.combination import combine

        return combine([self.run_and_model(item) for item in strategies], weights, fit, lookback)

    def run_and_model(self, item: Result | str) -> tuple[Run, str | None]:
        """Find a Result, "RUN" or "RUN:NAME"."""
        run, _, name = (item if isinstance(item, str) else item.id).partition(":")
        return self.result(run).run, name or None

    def compare(self, first: Result | str, second: Result | str) -> dict[str, Any]:
        """Test whether the second predicts better than the first, on the rows that they share.

        Each is a Result, "RUN" or "RUN:MODEL".
        """
        from lobtui.sessions.pairing import pair

        return pair(self.run_and_model(second), self.run_and_model(first)).to_json()

    def explain(
        self, run: Result | str, symbol: str, date: date | str, seq: int, model: str | None = None
    ) -> dict[str, Any]:
        """The columns and groups that moved the run's last prediction at or before a row, largest effect first."""
        found = self.result(run).run
        registry.load(self.plugins)
        from lobtui.pipeline.explaining import explain

        return explain(self.workspace, found, symbol, str(date), seq, model).to_json()

    def environment(
        self,
        study: Path | str = "ppo",
        settings: Settings = (),
        *,
        data: Paths = (),
        split: Literal["train", "validation"] = "train",
        lags: int = 1,
        episode: int = 512,
    ) -> TradingEnv:
        """A Gymnasium environment with the study's features, scaled by its training rows, and its trading terms."""
        from lobtui import gym
        from lobtui.study import toml

        registry.load(self.plugins)
        loaded = toml.load(str(study), _settings(settings), self.workspace)
        if lags > loaded.features.window:
            raise InputError(f"lags may be at most features.window, which is {loaded.features.window}.")
        self._say_sealed()
        return gym.from_study(self.workspace, self.pool(data), loaded, split, lags, episode)

    def stream(self, source: Result | Path | str = "last", model: str | None = None, **options: Any) -> Stream:
        """A run's or an exported folder's model and strategy, to push rows to. `options` are `Stream.load`'s."""
        exported = not isinstance(source, Result) and Path(source).is_dir()
        found = (
            Path(str(source)) if exported else self.result(source if isinstance(source, Result) else str(source)).run
        )
        registry.load(self.plugins)
        from lobtui.streaming.stream import Stream

        return Stream.load(self.workspace, found, model, **options)

    def predict(
        self, model: Result | Path | str, data: Paths | Frame = (), only: Sequence[str] = (), **options: Any
    ) -> pl.DataFrame:
        """Score files, or a polars or pandas DataFrame, with a run's models or with those that were exported.

        A DataFrame is read as a file with its columns would be, under the `options` of `import_data`, and is not kept.
        """
        import polars as pl

        from lobtui.data import frames
        from lobtui.data.options import ImportOptions

        self._say_sealed()
        if not isinstance(data, frames.Frame):
            if options:
                raise InputError(f"{', '.join(options)} is for a DataFrame. Give it to import_data with the files.")
            return pl.concat(self.predictions_by_model(model, data, only))
        with frames.as_pool(self.workspace, data, ImportOptions(**options)) as pool:
            return pl.concat(self.predictions_by_model(model, pool, only))

    def export_model(self, model: Result | str, path: Path | str, format: Format | None = None) -> list[Path]:
        """Write "RUN" or "RUN:MODEL" to a file in .onnx, or all of a run's models to a folder. Returns the files."""
        from lobtui.pipeline import shipping

        registry.load(self.plugins)
        return shipping.export(self.workspace, *self.run_and_model(model), _paths(path)[0], format)

    def torch_module(self, source: Result | Path | str = "last", model: str | None = None) -> OneStep:
        """A model of a run or of an exported folder, as a `torch.nn.Module` that takes one sample's raw features."""
        from lobtui.pipeline.shipping.saved import SavedModel

        registry.load(self.plugins)
        if not isinstance(source, Result) and (Path(source) / "study.toml").exists():
            return SavedModel.load(Path(source) / "study.toml", Path(source), model).module()
        run, named = self.run_and_model(source if isinstance(source, Result) else str(source))
        return SavedModel.of_run(run, model or named).module()

    def predictions_by_model(
        self, model: Result | Path | str, data: Paths | Pool, only: Sequence[str]
    ) -> Iterator[pl.DataFrame]:
        from lobtui.data.store import Pool

        if not isinstance(model, Result) and (Path(model) / "study.toml").exists():
            study_file, folder = Path(model) / "study.toml", Path(model)
        else:
            run = self.result(model if isinstance(model, Result) else str(model)).run
            study_file, folder = run.study_file, run.last_models()
        pool = data if isinstance(data, Pool) else self.pool(data)
        registry.load(self.plugins)
        from lobtui.pipeline.predict import predict

        return predict(self.workspace, study_file, folder, pool, list(only))


def _result(run: Run, wait: bool) -> Result:
    return Result(run).wait() if wait else Result(run)
