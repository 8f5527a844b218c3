"""A sweep's trials. Each has a folder like a run's, and has ended once its outcome is there."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from lobtui.errors import DamagedError
from lobtui.events.types import Tried
from lobtui.sessions.folders import Run
from lobtui.sessions.requests import FORMAT


@dataclass(frozen=True)
class TrialOutcome:
    tried: Tried
    span: list[int] | None = None  # of time, in which it validated
    losses: list[float] = field(default_factory=list)  # the lowest so far, at each validation
    exit_code: int = 0


@dataclass(frozen=True)
class Trial(Run):
    @classmethod
    def of(cls, sweep: Run, number: int) -> Self:
        return cls(sweep._own("trials") / str(int(number)))

    @property
    def sweep(self) -> Run:
        return Run(self.folder.parent.parent)

    @property
    def signals(self) -> Path:
        return self.sweep.signals

    def outcome(self) -> TrialOutcome | None:
        try:
            stored = self.stored("outcome.json")
        except (FileNotFoundError, DamagedError):  # then it is scored again
            return None
        return TrialOutcome(Tried(**stored["tried"]), stored["span"], stored["losses"], stored["exit_code"])

    def forget_outcome(self) -> None:
        """Have the trial scored again, with the models that it has."""
        self._own("outcome.json").unlink(missing_ok=True)

    def save_outcome(self, outcome: TrialOutcome) -> None:
        self.store("outcome.json", {"format": FORMAT} | asdict(outcome))
