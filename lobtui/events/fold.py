"""The one pure fold from a run's events to its state. Live screens, replay and reports all read this."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

from lobtui.events import types as events
from lobtui.events.log import Entry

LIVE = ("queued", "running")


@dataclass(frozen=True)
class FitProgress:
    """One network's training."""

    about: events.Fitting
    steps: tuple[events.Step, ...] = ()
    seconds_per_step: float | None = None
    last_t: float = 0
    done: bool = False

    @property
    def step(self) -> int:
        return self.steps[-1].step if self.steps else 0

    @property
    def seconds_left(self) -> float | None:
        """The time until the last step. Early stopping may end it sooner."""
        if self.done or self.seconds_per_step is None:
            return None
        return (self.about.max_steps - self.step) * self.seconds_per_step


@dataclass(frozen=True)
class RunState:
    about: events.Queued = field(default_factory=lambda: events.Queued(""))
    status: str = "queued"
    created_t: float = 0
    last_t: float = 0
    device: str = ""
    stage: events.Stage = field(default_factory=lambda: events.Stage("starting"))
    stages_reached: frozenset[str] = frozenset()  # the first word of each of a run's stages so far
    remarks: tuple[str, ...] = ()
    prepared: events.Prepared | None = None
    fits: dict[str, FitProgress] = field(default_factory=dict)
    message: str = ""
    exit_code: int = 0
    headline: dict[str, Any] = field(default_factory=dict)  # as it was logged; `views.headline` gives a run's its type
    plan: events.Planned | None = None
    trials: dict[int, events.Tried] = field(default_factory=dict)
    won: events.Won | None = None
    snapshot: events.Snapshot | None = None  # the latest, of a paper run

    def leaderboard(self) -> list[events.Tried]:
        """Rank the trials, best first. Of equal scores, the earlier trial wins."""
        return sorted(self.trials.values(), key=lambda trial: (trial.score is None, -(trial.score or 0), trial.number))


def fold(entries: Iterable[Entry], state: RunState | None = None) -> RunState:
    return reduce(apply, entries, state or RunState())


def apply(state: RunState, entry: Entry) -> RunState:
    t, event = entry
    state = replace(state, created_t=state.created_t or t, last_t=t)
    match event:
        case events.Queued():
            return replace(state, about=event, status="queued", message="", exit_code=0)
        case events.Ended(status, message, exit_code, headline):
            return replace(state, status=status, message=message, exit_code=exit_code, headline=headline)
    state = replace(state, status="running")
    match event:
        case events.Started(device):
            return replace(state, device=device)
        case events.Stage() if state.about.is_run:
            return replace(state, stage=event, stages_reached=state.stages_reached | {event.first_word})
        case events.Stage():
            return replace(state, stage=event)
        case events.Remark(text) if text not in state.remarks:
            return replace(state, remarks=(*state.remarks, text))
        case events.Prepared():
            return replace(state, prepared=event)
        case events.Planned():
            return replace(state, plan=event)
        case events.Tried(number):
            return replace(state, trials=state.trials | {number: event})
        case events.Won():
            return replace(state, won=event)
        case events.Snapshot():
            return replace(state, snapshot=event)
        case events.Fitting(model):
            steps = state.fits[model].steps if model in state.fits else ()
            return _with_fit(replace(state, device=event.device or state.device), FitProgress(event, steps))
        case events.Step(model) if model in state.fits:
            return _with_fit(state, _stepped(state.fits[model], event, t))
        case events.Fitted(model) if model in state.fits:
            return _with_fit(state, replace(state.fits[model], done=True))
    return state


def _with_fit(state: RunState, fit: FitProgress) -> RunState:
    return replace(state, fits=state.fits | {fit.about.model: fit})


def _stepped(fit: FitProgress, step: events.Step, t: float) -> FitProgress:
    if step.step <= fit.step:  # resumed from a checkpoint, so these steps are done again
        return FitProgress(fit.about, (*(earlier for earlier in fit.steps if earlier.step < step.step), step), None, t)
    pace = (t - fit.last_t) / (step.step - fit.step) if fit.last_t else None
    if pace is not None and fit.seconds_per_step is not None:
        pace = 0.8 * fit.seconds_per_step + 0.2 * pace
    return FitProgress(fit.about, (*fit.steps, step), pace, t)
