"""The events. Each is one line of JSON: its fields, its `kind`, the format `v` and the time `t`."""

from dataclasses import dataclass, field
from typing import Any, ClassVar

FORMAT = 1
KINDS: dict[str, type["Event"]] = {}


class Event:
    kind: ClassVar[str]

    def __init_subclass__(cls) -> None:
        cls.kind = cls.__name__.lower()
        KINDS[cls.kind] = cls

    def to_json(self) -> dict[str, Any]:
        return vars(self)

    @staticmethod
    def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
        """Translate a line that an earlier release wrote into today's fields."""
        return stored


# What a run logs.


@dataclass(frozen=True)
class Queued(Event):
    """A job's first event, which says what the job is."""

    study: str = ""  # only runs, sweeps and paper runs have one
    data: str = ""
    simulated: bool = False
    dev: bool = False
    parent: str | None = None  # the run whose models this one reuses
    job: str = "run"  # or sweep, record, paper, or one of the short tasks; the worker has a handler for each

    @property
    def is_run(self) -> bool:
        return self.job == "run"

    @property
    def is_sweep(self) -> bool:
        return self.job == "sweep"

    @property
    def is_recording(self) -> bool:
        return self.job == "record"

    @property
    def is_paper(self) -> bool:
        return self.job == "paper"

    @property
    def screen(self) -> str:
        """The screen that follows it while it goes."""
        return "sweep" if self.is_sweep else "live" if self.is_paper else "train"

    @property
    def title(self) -> str:
        """The name that lists and headings show."""
        if self.is_recording:
            return "(recording)"
        return f"{self.study} on paper" if self.is_paper else self.study

    def to_json(self) -> dict[str, Any]:
        return vars(self) | {"sweep": self.is_sweep}  # by which 0.2.0 knows a sweep

    @staticmethod
    def upgrade(stored: dict[str, Any]) -> dict[str, Any]:
        if "job" in stored:
            return stored
        if stored["study"] == "(recording)":
            return stored | {"study": "", "job": "record"}
        return stored | {"job": "sweep" if stored.get("sweep") else "run"}


@dataclass(frozen=True)
class Started(Event):
    device: str


@dataclass(frozen=True)
class Stage(Event):
    name: str
    done: int = 0
    total: int = 0

    @property
    def first_word(self) -> str:
        return self.name.partition(" ")[0]


@dataclass(frozen=True)
class Remark(Event):
    text: str


@dataclass(frozen=True)
class Prepared(Event):
    rows: dict[str, int]
    labels: dict[str, int]


@dataclass(frozen=True)
class Fitting(Event):
    model: str
    path: str
    parameters: int
    max_steps: int
    device: str = ""


@dataclass(frozen=True)
class Step(Event):
    """Training's means since the last such event, over the members of a population that are still training."""

    model: str
    step: int
    epoch: int
    loss: float
    accuracy: float | None
    rate: float
    samples_per_s: float
    gpu_bytes: int | None = None
    validation_loss: float | None = None
    validation_accuracy: float | None = None
    measures: dict[str, float] = field(default_factory=dict)  # an agent's reward, entropy, KL and so on


@dataclass(frozen=True)
class Fitted(Event):
    model: str


@dataclass(frozen=True)
class Ended(Event):
    status: str  # finished, stopped or failed
    message: str = ""
    exit_code: int = 0
    headline: dict[str, Any] = field(default_factory=dict)  # the JSON of what the job's handler returned


# What a sweep logs besides.


@dataclass(frozen=True)
class Planned(Event):
    keys: list[str]
    trials: int
    search: str
    rank: str


@dataclass(frozen=True)
class Tried(Event):
    number: int
    values: dict[str, Any]
    status: str = "running"  # then finished, pruned or failed
    score: float | None = None  # what trials are ranked by
    value: float | None = None  # the estimate that the score is the lower bound of
    model: str = ""
    seconds: float = 0  # of training
    message: str = ""
    days: float | None = None  # of validation, where the score is a net return a day. 0.2.0 did not keep them


@dataclass(frozen=True)
class Won(Event):
    number: int
    run: str


# What a paper run logs besides.


@dataclass(frozen=True)
class Snapshot(Event):
    view: dict[str, Any]  # the JSON of a `results.live.LiveView`


# What a session logs.


@dataclass(frozen=True)
class Visited(Event):
    screen: str
    run: str | None = None


@dataclass(frozen=True)
class Queried(Event):
    sql: str
    seconds: float
    columns: list[str] = field(default_factory=list)
    rows: list[list[Any]] = field(default_factory=list)  # only the first
    total: int = 0
    error: str = ""
    simulated: bool = False
    sealed_from: str | None = None  # the holdout's date at the time


@dataclass(frozen=True)
class Noted(Event):
    text: str
    run: str | None = None


@dataclass(frozen=True)
class Launched(Event):
    run: str
