"""A session's events and its runs' events, merged in time. Replay is a fold over a prefix of them."""

from bisect import bisect_right
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from lobtui.events import log
from lobtui.events import types as events
from lobtui.events.fold import RunState, apply
from lobtui.sessions.folders import Run, Session

MAX_PAUSE_S = 2.0  # a replay skips longer silences


class Moment(NamedTuple):
    at_s: float  # into the replay
    entry: log.Entry
    run: Run | None  # None for the session's own events


@dataclass(frozen=True)
class Scene:
    """What the screens show at one point of a replay."""

    screen: str | None = None
    run: str | None = None
    queries: tuple[events.Queried, ...] = ()
    notes: tuple[events.Noted, ...] = ()
    runs: dict[Run, RunState] = field(default_factory=dict)


def moments(session: Session) -> list[Moment]:
    entries: list[tuple[log.Entry, Run | None]] = [(_today(session, entry), None) for entry in log.read(session.events)]
    entries += [(entry, run) for run in session.runs() for entry in log.read(run.events)]
    entries.sort(key=lambda pair: pair[0].t)
    found, at_s = [], 0.0
    for (entry, run), (before, _) in zip(entries, entries[:1] + entries, strict=False):
        at_s += min(entry.t - before.t, MAX_PAUSE_S)
        found.append(Moment(at_s, entry, run))
    return found


def _today(session: Session, entry: log.Entry) -> log.Entry:
    """A note takes the place of the launch of a run that is no longer there."""
    match entry.event:
        case events.Launched(run) if not (session.run(run).folder / "events.jsonl").exists():
            return log.Entry(entry.t, events.Noted(f"Run {run} was launched here, and has since been removed."))
    return entry


def _advanced(scene: Scene, moment: Moment, visits: bool) -> Scene:
    event = moment.entry.event
    if moment.run:
        scene = replace(
            scene, runs=scene.runs | {moment.run: apply(scene.runs.get(moment.run, RunState()), moment.entry)}
        )
        if visits:
            return scene
        # A headless session visited no screens, so the replay follows its run.
        finished = isinstance(event, events.Ended) and event.status == "finished"
        screen = scene.runs[moment.run].about.screen
        return replace(scene, screen="evaluate" if finished and screen == "train" else screen, run=moment.run.id)
    match event:
        case events.Visited(screen, run):
            return replace(scene, screen=screen, run=run or scene.run)
        case events.Queried():
            return replace(scene, queries=(*scene.queries, event))
        case events.Noted():
            return replace(scene, notes=(*scene.notes, event))
    return scene


class Player:
    """A position in a session's timeline, and the scene there."""

    def __init__(self, session: Session) -> None:
        self.session, self.moments = session, moments(session)
        self._times = [moment.at_s for moment in self.moments]
        self._visits = any(isinstance(moment.entry.event, events.Visited) for moment in self.moments)
        self.length_s = self._times[-1] if self._times else 0.0
        self.position, self.at_s, self.scene = 0, 0.0, Scene()

    def seek(self, at_s: float) -> None:
        at_s = min(max(at_s, 0), self.length_s)
        self._go(bisect_right(self._times, at_s))
        self.at_s = at_s

    def step(self, count: int) -> None:
        self._go(min(max(self.position + count, 0), len(self.moments)))
        self.at_s = self._times[self.position - 1] if self.position else 0.0

    def _go(self, position: int) -> None:
        if position < self.position:
            self.position, self.scene = 0, Scene()
        for moment in self.moments[self.position : position]:
            self.scene = _advanced(self.scene, moment, self._visits)
        self.position = position
