"""The workstation's hold on its session: the data, imports into it, and the record of what was done."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from textual.worker import get_current_worker

from lobtui.errors import InputError, Stopped, explain
from lobtui.events.fold import RunState
from lobtui.events.types import Event
from lobtui.tui.messages import MessagingApp
from lobtui.tui.session import OpenSession, Replay

if TYPE_CHECKING:
    from lobtui.data.options import ImportOptions
    from lobtui.data.store import Pool
    from lobtui.results.imports import ImportReport


class SessionApp(MessagingApp):
    """`pool`, `import_job` and `while_wanted` are for worker threads."""

    def __init__(self, session: OpenSession) -> None:
        super().__init__()
        self.session = session
        self._can_record = True

    @property
    def live(self) -> bool:
        return not isinstance(self.session, Replay)

    @property
    def simulated(self) -> bool:
        """Whether any of the workspace's data was, when last read."""
        return True in self.session.origins

    def require_live(self) -> None:
        if not self.live:
            raise InputError("This is a replay, which changes nothing.")

    def record(self, event: Event) -> None:
        try:
            self.session.record(event)
        except OSError as error:
            if self._can_record:
                self.complain(InputError(f"This session cannot be recorded. {explain(error)[0]}"))
            self._can_record = False

    def pool(self) -> Pool:
        from lobtui.data import catalog
        from lobtui.data.options import ImportOptions

        if catalog.current(self.session.workspace) is None:
            self.import_job([], ImportOptions(), lambda text: None)
        pool = catalog.available(self.session.workspace)
        self.session.hold(pool)
        return pool

    def import_job(
        self, paths: Sequence[Path], options: ImportOptions, say: Callable[[str], None], dry_run: bool = False
    ) -> ImportReport:
        from lobtui.jobs import tasks

        def show(state: RunState) -> None:
            self.while_wanted(state)
            if state.stage.done:
                say(f"Reading {state.stage.name}: {state.stage.done:,} rows")

        report = tasks.import_paths(self.session.workspace, paths, options, show, dry_run)
        self.session.scan()
        return report

    def while_wanted(self, state: RunState) -> None:
        if get_current_worker().is_cancelled:
            raise Stopped("No longer wanted.")
