"""The part of `Lab` that starts and finds runs, and uses their models."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from lobtui import plugins as registry
from lobtui import resources
from lobtui.api.arguments import Paths, Settings, as_names, as_paths, as_settings
from lobtui.api.data import DataLab
from lobtui.api.result import Result
from lobtui.errors import InputError
from lobtui.jobs import tidying, workers
from lobtui.sessions import folders, lookup
from lobtui.sessions.folders import Run

if TYPE_CHECKING:  # the heavy imports wait until they are needed, since the command line starts here too
    from datetime import date

    import polars as pl

    from lobtui.data.frames import Frame
    from lobtui.data.staging import Progress
    from lobtui.data.store import Pool
    from lobtui.gym import TradingEnv
    from lobtui.models.one_step import OneStep
    from lobtui.pipeline.shipping import Format
    from lobtui.sessions.combination import Combination, Method
    from lobtui.sessions.model_folder import ModelFolder
    from lobtui.streaming.stream import Stream


NamedRun = Result | str | Mapping[str, Any]
Runs = NamedRun | Sequence[NamedRun]


@dataclass(frozen=True)
class Lab(DataLab):
    """A workspace: its data, its runs and their models."""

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

        typed = as_settings(settings)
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

        typed = as_settings(settings)
        loaded = toml.load(str(study), typed, self.workspace)
        trials.Plan(loaded).check()  # before any import
        pool = self.pool(data, progress)
        run = sweeps.launch(self.workspace, self.session, loaded, pool, dev, self.plugins, typed, scheduler)
        return _result(run, wait)

    def ready_worker(self) -> AbstractContextManager[None]:
        """Within this `with` block, the worker of each run loads its libraries during the run before."""
        return workers.kept_ready()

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
        return _result(runs.reprice(self.workspace, self.session, parent, as_settings(settings), self.plugins), wait)

    def result(self, run: Result | str = "last") -> Result:
        """Find a run. A sweep stands for its winner."""
        return Result(folders.winner_of(run.run) if isinstance(run, Result) else lookup.find_run(self.workspace, run))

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
        loaded = toml.load(str(study), as_settings(settings), self.workspace)
        if lags > loaded.features.window:
            raise InputError(f"lags may be at most features.window, which is {loaded.features.window}.")
        self._say_sealed()
        return gym.from_study(self.workspace, self.pool(data), loaded, split, lags, episode)

    def _saved(self, source: Result | Path | str) -> tuple[ModelFolder, str | None]:
        """Find a folder of exported models, or a Result, "RUN" or "RUN:MODEL"."""
        from lobtui.sessions.model_folder import ModelFolder

        if not isinstance(source, Result) and (folder := ModelFolder.exported(Path(source).expanduser())):
            return folder, None
        run, named = self.run_and_model(source if isinstance(source, Result) else str(source))
        return ModelFolder.of_run(run), named

    def stream(self, source: Result | Path | str = "last", model: str | None = None, **options: Any) -> Stream:
        """A run's or an exported folder's model and strategy, to push rows to. `options` are `Stream.load`'s."""
        found, named = self._saved(source)
        registry.load(self.plugins)
        from lobtui.audit import ledger
        from lobtui.pipeline.looks import shown_again
        from lobtui.streaming.looks import Looks
        from lobtui.streaming.stream import Stream

        ledger.require_writable(self.workspace)
        stream = Stream.load(self.workspace, found, model or named, **options)
        stream.looks = Looks(self.workspace, shown_again(found, [stream.model], stream.groups, self.plugins))
        return stream

    def predict(
        self, model: Result | Path | str, data: Paths | Frame = (), only: Sequence[str] = (), **options: Any
    ) -> pl.DataFrame:
        """Score files, or a polars or pandas DataFrame, with a run's models or with those that were exported.

        A DataFrame is read as a file with its columns would be, under the `options` of `import_data`, and is not kept.
        """
        import polars as pl

        from lobtui.audit import ledger
        from lobtui.data import frames
        from lobtui.data.options import ImportOptions

        self._say_sealed()
        if not isinstance(data, frames.Frame):
            if options:
                raise InputError(f"{', '.join(options)} is for a DataFrame. Give it to import_data with the files.")
            return pl.concat(self.predictions_by_model(model, data, only))
        ledger.require_writable(self.workspace)
        with frames.as_pool(self.workspace, data, ImportOptions(**options)) as pool:
            return pl.concat(self.predictions_by_model(model, pool, only))

    def export_model(self, model: Result | str, path: Path | str, format: Format | None = None) -> list[Path]:
        """Write "RUN" or "RUN:MODEL" to a file in .onnx, or all of a run's models to a folder. Returns the files."""
        from lobtui.pipeline import shipping

        registry.load(self.plugins)
        return shipping.export(self.workspace, *self.run_and_model(model), as_paths(path)[0], format)

    def torch_module(self, source: Result | Path | str = "last", model: str | None = None) -> OneStep:
        """A model of a run or of an exported folder, as a `torch.nn.Module` that takes one sample's raw features."""
        from lobtui.pipeline.shipping.saved import SavedModel

        registry.load(self.plugins)
        found, named = self._saved(source)
        return SavedModel.load(found, model or named).module()

    def predictions_by_model(
        self, model: Result | Path | str, data: Paths | Pool, only: Sequence[str]
    ) -> Iterator[pl.DataFrame]:
        from lobtui.audit import ledger
        from lobtui.data.store import Pool

        found, named = self._saved(model)
        ledger.require_writable(self.workspace)
        pool = data if isinstance(data, Pool) else self.pool(data)
        registry.load(self.plugins)
        resources.preload("lobtui.pipeline.predict")
        from lobtui.pipeline.predict import predict

        return predict(self.workspace, found, pool, as_names(only) or ([named] if named else []), self.plugins)


def _result(run: Run, wait: bool) -> Result:
    return Result(run).wait() if wait else Result(run)
