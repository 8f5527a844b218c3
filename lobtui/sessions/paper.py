"""What a paper run keeps beside a run's usual files."""

from dataclasses import asdict, dataclass, field
from typing import ClassVar, Self

from lobtui.errors import InputError
from lobtui.sessions.folders import Run
from lobtui.sessions.lookup import all_runs
from lobtui.sessions.requests import FORMAT
from lobtui.workspace import Workspace


@dataclass(frozen=True, kw_only=True)
class _Stored:
    file: ClassVar[str]
    format: int = FORMAT

    def save(self, run: Run) -> None:
        run.store(self.file, asdict(self))

    @classmethod
    def of(cls, run: Run) -> Self:
        try:
            return cls(**run.stored(cls.file))
        except TypeError:
            raise InputError(f"{run.folder / cls.file} is damaged: it is not a paper run's.") from None


@dataclass(frozen=True)
class PaperRequest(_Stored):
    """How a paper run is fed. Its `Request` lists the stored parts, and names the run whose model trades."""

    file = "paper.json"

    model: str
    symbols: list[str]
    accounts: int  # the symbols that have rows to trade, which share the run's capital
    start_ns: int  # earlier rows only warm the features
    start_seq: int = 0  # and so do those of that time before this row
    speed: float | None = None  # times real time, or as fast as it can
    hides_sealed: bool = False
    skips_forward: bool = False  # whether it passes over stored rows from after the model was made
    live: bool = False
    interval: str = ""  # of the live feed's bars
    history_ns: int = 0  # from when they are fetched, if the store has none
    levels: int = 20  # of its book
    seconds: float | None = None  # for which it is followed, or until it is stopped
    hosts: dict[str, str] = field(default_factory=dict)  # to check against on resuming, and never to connect to


@dataclass(frozen=True)
class Checkpoint(_Stored):
    """How far a paper run has got. All that it counts is on the disk."""

    file = "checkpoint.json"

    fed: dict[str, int] = field(default_factory=dict)  # rows, by symbol
    written: dict[str, int] = field(default_factory=dict)  # rows, by table
    profit: float = 0.0
    followed_s: float = 0.0
    monitor: str | None = None


def made_ns(run: Run) -> int:
    """When a finished run's models were made. Only later rows can be a forward test."""
    return round(run.glance().last_t * 1e9)


def traded_run(workspace: Workspace, paper: Run) -> Run:
    """The run whose model a paper run trades."""
    parent = paper.request().parent
    if found := next((run for run in all_runs(workspace) if run.id == parent), None):
        return found
    raise InputError(f"Run {paper.id} traded the model of run {parent}, which is not in this workspace.")
