"""Where the screens get their runs: from the workspace as it is now, or from a session being replayed."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from lobtui.errors import InputError
from lobtui.events.fold import LIVE, RunState
from lobtui.events.types import Event
from lobtui.sessions import lookup
from lobtui.sessions.folders import Follower, Run, Session
from lobtui.sessions.timeline import Player
from lobtui.workspace import Workspace

if TYPE_CHECKING:
    from lobtui.data.store import Pool

SPEEDS = (0.25, 0.5, 1, 2, 4, 8, 16)


class OpenSession(ABC):
    """The session that the screens show."""

    workspace: Workspace
    stored: Session  # its folder and log
    plugins: Sequence[Path] = ()
    sealed_from: str | None = None  # the holdout's date, as of the last scan
    held: "Pool | None" = None  # the data, as last read. None while the sample has yet to be unpacked
    origins: frozenset[bool] = frozenset()  # whether its parts are simulated
    has_own_data = False
    unsaved: Sequence[Path] = ()  # the edited studies that other sessions left
    _stamp: object = None

    def hold(self, pool: "Pool | None") -> None:
        if pool is not None and pool == self.held:  # screens compare it at every tick, which is quick by identity
            return
        self.origins = frozenset(part.simulated for part in pool.parts) if pool else frozenset([True])
        self.held, self.has_own_data = pool, pool is not None and pool.store.root == self.workspace.store

    @abstractmethod
    def runs(self) -> list[tuple[Run, RunState]]:
        """List the runs, oldest first, with the status and headline of each."""

    @abstractmethod
    def state(self, run: Run) -> RunState | None:
        """The run's whole state, or None if it is not there."""

    def scan(self) -> None:
        """Look for changes to the data and the runs. It may be called from any thread."""
        from lobtui.data import catalog

        with suppress(InputError, OSError):  # whatever reads the store reports it
            stores = catalog.own_store(self.workspace), catalog.sample_store(self.workspace)
            stamp = [store.stamp() for store in stores], self.sealed_from
            if stamp != self._stamp or self.held is None:
                self.hold(catalog.current(self.workspace))
                self._stamp = stamp

    def record(self, event: Event) -> None:  # noqa: B027
        pass


class LiveSession(OpenSession):
    def __init__(self, workspace: Workspace, plugins: Sequence[Path] = ()) -> None:
        self.workspace, self.plugins, self.stored = workspace, plugins, Session.new(workspace)
        self._listed: dict[Run, tuple[int, RunState]] = {}
        self._runs: list[tuple[Run, RunState]] = []
        self._follower: Follower | None = None
        self.has_own_data = (workspace.store / "manifest.json").exists()  # a guess, for the first paint

    def runs(self) -> list[tuple[Run, RunState]]:
        return self._runs

    def scan(self) -> None:
        """Look for new and changed runs. One that has ended is read again only if its log grows."""
        from lobtui.data import holdout

        with suppress(InputError):  # whatever reads the store reports it
            self.sealed_from = holdout.read(self.workspace).date
        super().scan()
        own = self.workspace.unsaved_study(self.stored.id)
        self.unsaved = [path for path in self.workspace.unsaved_studies() if path != own]
        listed = {}
        for run, size in lookup.log_sizes(self.workspace).items():
            known = self._listed.get(run)
            if known and known[0] == size and known[1].status not in LIVE:
                listed[run] = known
            elif found := lookup.glances([run]):
                listed[run] = size, found[0][1]
        if listed != self._listed:
            self._listed = listed
            self._runs = sorted(
                ((run, state) for run, (_, state) in listed.items()), key=lambda pair: pair[1].created_t
            )

    def state(self, run: Run) -> RunState | None:
        if self._follower is None or self._follower.run != run:
            self._follower = Follower(run)
        return self._follower.poll() if run.events.exists() else None

    def record(self, event: Event) -> None:
        self.stored.log(event)


class Replay(OpenSession):
    def __init__(self, workspace: Workspace, session: Session) -> None:
        self.workspace, self.stored, self.player = workspace, session, Player(session)
        self.playing, self.speed = True, 1.0

    def runs(self) -> list[tuple[Run, RunState]]:
        return list(self.player.scene.runs.items())

    def state(self, run: Run) -> RunState | None:
        return self.player.scene.runs.get(run)

    def advance(self, seconds: float) -> None:
        if self.playing:
            self.player.seek(self.player.at_s + seconds * self.speed)
            self.playing = self.player.at_s < self.player.length_s

    def toggle(self) -> None:
        if self.player.at_s >= self.player.length_s:
            self.player.seek(0)
        self.playing = not self.playing

    def change_speed(self, steps: int) -> None:
        self.speed = SPEEDS[min(max(SPEEDS.index(self.speed) + steps, 0), len(SPEEDS) - 1)]
