"""Where a session and its runs keep their files, and reading and writing those files."""

import os
import secrets
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from lobtui import checksums, chunks, files
from lobtui.errors import LESS_MEMORY, DamagedError, InputError, check_format
from lobtui.events import log
from lobtui.events.fold import LIVE, RunState, fold
from lobtui.events.types import Event, Queued
from lobtui.sessions import vitals
from lobtui.sessions.requests import FORMAT, Request
from lobtui.text import slug
from lobtui.workspace import Workspace

if TYPE_CHECKING:
    from lobtui.results.run import JobResult, LeakResult, PaperResult, RunResult, SweepResult

_FULL_BYTES = 2**20
_CHECKED = ("*.parquet", "study.toml", "profile.json", "signals/*.parquet", "models/*/*.safetensors")
_CHECKSUMS = "checksums.json"  # of those, once the run has its results


def new_id() -> str:
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime())}-{secrets.token_hex(2)}"


@dataclass(frozen=True)
class Annotations:
    """What the user has written on a run."""

    note: str = ""
    tags: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Run:
    folder: Path

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def session(self) -> "Session":
        return Session(self.folder.parent.parent)

    @property
    def events(self) -> Path:
        return self._own("events.jsonl")

    @property
    def study_file(self) -> Path:
        return self._own("study.toml")

    @property
    def lock(self) -> Path:
        """Held for as long as the run's worker lives."""
        return self._own("worker.lock")

    @property
    def stop_file(self) -> Path:
        return self._own("stop")

    @property
    def latest(self) -> Path:
        """A paper run's newest snapshot. Its log keeps only a few."""
        return self._own("latest.jsonl")

    @property
    def profile(self) -> Path:
        return self._verified("profile.json")

    @property
    def models(self) -> Path:
        return self._own("models")

    @property
    def signals(self) -> Path:
        return self._own("signals")

    def require_own_models(self) -> None:
        if (about := self.glance().about).is_paper:
            raise InputError(f"{self.id} is a paper run. Its models and backtest are those of run {about.parent}.")

    def last_models(self) -> Path:
        """The folder of the last fold's, which have seen the most recent data."""
        self.require_own_models()
        self.check_links()
        self.verify_study()
        folders = sorted(self.models.glob("fold*"), key=lambda folder: (len(folder.name), folder.name))
        status = self.glance().status
        if status != "finished" or not folders:
            raise InputError(f"Run {self.id} is {status}, so it has no models to use.")
        return folders[-1]

    def _own(self, name: str) -> Path:
        """The path of one of the run's files. A link is refused: in a colleague's session it could lead anywhere."""
        path = self.folder / name
        if path.is_symlink():
            raise InputError(f"{path} is a link, and a run may not reach outside its folder.")
        return path

    def check_links(self) -> None:
        for path in self.folder.rglob("*"):
            self._own(str(path.relative_to(self.folder)))

    def _checksums(self) -> dict[str, str]:
        """Runs of 0.2.0 have none."""
        return self.stored(_CHECKSUMS).get("files", {}) if self._own(_CHECKSUMS).exists() else {}

    def _verified(self, name: str) -> Path:
        path, checksum = self._own(name), self._checksums().get(name)
        if checksum and not checksums.matches(path, checksum):
            raise self._damaged(name, "it does not match its checksum" if path.exists() else "it is missing")
        return path

    def _damaged(self, name: str, how: object) -> DamagedError:
        return DamagedError(
            f"In run {self.id}, {name} is damaged: {how}. Restore the run from a backup; or run its study again, and "
            f"`lobtui remove {self.id}`."
        )

    def verify_study(self) -> None:
        """Raise unless the study and its signals are those that the run's models were fitted by."""
        for name in self._checksums():
            if name == self.study_file.name or name.startswith("signals/"):
                self._verified(name)

    def verify(self) -> int:
        """Raise unless all that has a checksum is as it was written. Returns how many files that is."""
        whole = [self.stored(name) for name in ("request.json", "results.json") if self._own(name).exists()]
        growing = [path for folder in self.folder.glob("*.chunks") for path in self.table_files(folder.stem)]
        return len([*whole, *growing, *map(self._verified, self._checksums())])

    def table(self, name: str) -> Path:
        """The file of a table, verified if the run has its results."""
        return self._verified(f"{name}.parquet")

    def has_table(self, name: str) -> bool:
        return self._own(f"{name}.parquet").is_file() or f"{name}.parquet" in self._checksums()

    def growing_table(self, name: str) -> Path:
        """The folder of chunks that a paper run adds to, until it finishes and the table becomes one file."""
        return self._own(f"{name}.chunks")

    def table_files(self, name: str) -> list[Path]:
        """The files that hold a table so far."""
        if self.has_table(name):
            return [self.table(name)]
        paths = [self._own(str(path.relative_to(self.folder))) for path, _ in chunks.listed(self.growing_table(name))]
        if not all(map(chunks.is_intact, paths)):
            raise DamagedError(f"The {name} of run {self.id} are damaged. Remove it, and start a new paper run.")
        return paths

    def log(self, event: Event) -> None:
        log.append(self.events, event, create=isinstance(event, Queued))  # a run that was deleted stays deleted

    def request(self) -> Request:
        try:
            return Request(**self.stored("request.json"))
        except TypeError:
            raise self._damaged("request.json", "it does not hold a request") from None

    def save_request(self, request: Request) -> None:
        self.store("request.json", asdict(request))

    def has_results(self) -> bool:
        return self._own("results.json").exists()

    def result(self) -> "RunResult | SweepResult | LeakResult | PaperResult":
        """Read what the run or sweep ended with."""
        from lobtui.results.run import parse  # the first paint cannot wait for pydantic

        if not self.has_results():
            raise InputError(f"Run {self.id} has no results: it is {self.state().status}.")
        stored = self.stored("results.json")
        try:
            return parse(stored)
        except (KeyError, TypeError, ValueError):
            raise self._damaged("results.json", "it does not hold a run's results") from None

    def finished_result(self) -> "RunResult":
        """Read the result of a run that finished, with the details that screens draw."""
        from lobtui.results.run import LeakResult, PaperResult, SweepResult

        self.require_own_models()
        result = self.result()
        if isinstance(result, LeakResult | PaperResult):
            raise InputError(f"Run {self.id} has no results: it is {result.status}.")
        if isinstance(result, SweepResult):
            raise InputError(f"{self.id} is a sweep. Its results are those of run {result.sweep.winner.run}.")
        return result

    def discard_result(self) -> None:
        self._own("results.json").unlink(missing_ok=True)
        self._own(_CHECKSUMS).unlink(missing_ok=True)

    def save_result(self, result: "JobResult") -> None:
        """From here on, the run's other files must not change."""
        paths = (path for pattern in _CHECKED for path in self.folder.glob(pattern))
        found = {str(path.relative_to(self.folder)): checksums.of(path) for path in paths}
        self.store(_CHECKSUMS, {"format": FORMAT, "files": found})
        self.store("results.json", result.to_json())

    def store(self, name: str, value: dict[str, Any]) -> None:
        checksums.write_json(self._own(name), value)

    def stored(self, name: str) -> dict[str, Any]:
        try:
            stored = checksums.from_json(self._own(name).read_bytes())
        except ValueError as error:
            raise self._damaged(name, error) from None
        check_format(stored.get("format"), FORMAT, f"Run {self.id}")
        return stored

    def annotations(self) -> Annotations:
        if not (path := self._own("annotations.json")).exists():
            plain = self.folder / "note.txt"  # where 0.2.0 kept the note
            return Annotations(files.read_text(plain) if plain.is_file() and not plain.is_symlink() else "")
        match self.stored(path.name):
            case {"note": str(note), "tags": list(tags)}:
                return Annotations(note, [str(tag) for tag in tags])
        raise InputError(f"{path} is damaged: it does not hold a note and tags.")

    def annotate(self, change: Callable[[Annotations], Annotations]) -> None:
        """Change the note or the tags, and keep whatever another process changes meanwhile."""
        if not self.events.exists():
            raise InputError(f"Run {self.id} has been removed.")
        with files.hold(self._own("annotations.lock")):
            self.store("annotations.json", {"format": FORMAT} | asdict(change(self.annotations())))
            (self.folder / "note.txt").unlink(missing_ok=True)

    def note(self) -> str:
        return self.annotations().note

    def save_note(self, text: str) -> None:
        self.annotate(lambda before: replace(before, note=text))

    def state(self) -> RunState:
        return Follower(self).poll()

    def glance(self) -> RunState:
        """Read the status and the headline, without reading the whole log."""
        alive = files.is_held(self.lock)  # before reading, so that a worker ending now is not taken for crashed
        return _judged(self, fold(log.ends(self.events)), alive)


def winner_of(run: Run) -> Run:
    """A sweep's winner, which has the predictions, trades and models. Any other run stands for itself."""
    if not run.glance().about.is_sweep:
        return run
    won = run.state().won
    if won is None or not run.session.run(won.run).events.exists():
        raise InputError(f"{run.id} is a sweep, and " + ("its winner's run is gone." if won else "has no winner yet."))
    return run.session.run(won.run)


def sweep_of(run: Run) -> Run | None:
    """The sweep that this run is, or that it came from."""
    about = run.glance().about
    source = run if about.is_sweep else run.session.run(about.parent or "")
    return source if source.events.exists() and source.glance().about.is_sweep else None


def _judged(run: Run, state: RunState, alive: bool) -> RunState:
    if alive or state.status not in LIVE:
        return state
    cause = ""  # either of these also keeps a worker from saying why it ended
    with suppress(OSError):
        if not os.access(run.events, os.W_OK) and run.events.exists():
            cause = ", and its folder is read-only"
        elif shutil.disk_usage(run.folder).free < _FULL_BYTES:
            cause = ", and the disk is full"
    message = f"The worker ended without a word{cause}. Resume it to go on."
    if signs := vitals.lack_of_memory(run.folder):
        message = f"{signs} {LESS_MEMORY}; or resume it when more is free."
    return replace(state, status="crashed", message=message, exit_code=1)


class Follower:
    """Folds a run's log as it grows."""

    def __init__(self, run: Run) -> None:
        self.run, self._tail, self._state = run, log.Tail(run.events), RunState()

    def poll(self) -> RunState:
        alive = files.is_held(self.run.lock)
        self._state = fold(self._tail.read(), self._state)
        if self._state.snapshot and self._state.status == "running":
            newer = [entry for entry in log.read(self.run.latest) if entry.t > self._state.last_t]
            self._state = fold(newer, self._state)
        return _judged(self.run, self._state, alive)


@dataclass(frozen=True)
class Session:
    folder: Path

    @classmethod
    def new(cls, workspace: Workspace) -> Self:
        """Name a new session. Its folder appears with its first event."""
        return cls(workspace.sessions / new_id())

    @property
    def id(self) -> str:
        return self.folder.name

    @property
    def events(self) -> Path:
        return self.folder / "events.jsonl"

    def log(self, event: Event) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        log.append(self.events, event)

    def run(self, name: str) -> Run:
        return Run(self.folder / "runs" / slug(name))

    def new_run(self) -> Run:
        run = self.run(new_id())
        run.folder.mkdir(parents=True)
        return run

    def runs(self) -> list[Run]:
        return [Run(path.parent) for path in sorted(self.folder.glob("runs/*/events.jsonl"))]
