"""What the stages of one run share."""

import time
from dataclasses import dataclass, field
from pathlib import Path

from lobtui import spill
from lobtui.errors import Stopped
from lobtui.events.types import Event, Remark, Stage
from lobtui.sessions.folders import Run
from lobtui.study.schema import Study
from lobtui.workspace import Workspace


@dataclass
class RunContext:
    workspace: Workspace
    run: Run
    study: Study
    dev: bool
    plugins: list[Path]
    remarks: list[str] = field(default_factory=list)
    _last_stage: tuple[str, float] = ("", 0.0)

    def should_stop(self) -> bool:
        return self.run.stop_file.exists() or not self.run.events.exists()

    def stage(self, name: str, done: int = 0, total: int = 0) -> None:
        """Report progress. This is also where a stop takes effect."""
        if self.should_stop():
            raise Stopped("Stopped.")
        spill.release()
        if name != self._last_stage[0] or time.monotonic() - self._last_stage[1] > 0.5:
            self._last_stage = name, time.monotonic()
            self.run.log(Stage(name, done, total))

    def report(self, event: Event) -> None:
        if isinstance(event, Remark):
            self.remark(event.text)
        else:
            self.run.log(event)

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)
            self.run.log(Remark(text))
