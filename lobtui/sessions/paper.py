"""What a paper run keeps beside a run's usual files."""

from dataclasses import asdict, dataclass, field
from typing import Self

from lobtui.errors import InputError
from lobtui.sessions.folders import FORMAT, Run


@dataclass(frozen=True)
class PaperRequest:
    """How a paper run is fed. Its `Request` lists the stored parts, and names the run whose model trades."""

    model: str
    symbols: list[str]
    start_ns: int = 0  # earlier rows only warm the features
    speed: float | None = None  # times real time, or as fast as it can
    live: bool = False
    seconds: float | None = None  # for which a live feed is followed, or until it is stopped
    hosts: list[str | None] = field(default_factory=list)  # to check against on resuming, and never to connect to
    format: int = FORMAT

    def save(self, run: Run) -> None:
        run.store("paper.json", asdict(self))

    @classmethod
    def of(cls, run: Run) -> Self:
        try:
            return cls(**run.stored("paper.json"))
        except TypeError:
            raise InputError(f"{run.folder / 'paper.json'} is damaged: it does not hold a paper run's feed.") from None
