"""Starting a paper run of the selected run."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from lobtui.errors import InputError
from lobtui.events.fold import RunState
from lobtui.sessions.folders import Run, winner_of
from lobtui.tui.widgets.dialogs import Ask, Choose

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation

_FEEDS = {
    "stored": ("Stored rows", "those after the ones that the model was fitted on"),
    "files": ("Files", "a file or folder, as `lobtui import` reads it"),
    "live": ("Live", "Binance's public stream, until you stop it"),
}
_SPEED = "Times real time, or inf for as fast as it can. Left empty, {default}. Trading rows counts as a look at them."


def can_trade(state: RunState | None) -> bool:
    """A paper run stands for the run whose model it traded, and a sweep for its winner."""
    return state is not None and (state.about.is_paper or (state.status == "finished" and not state.about.is_recording))


def ask(app: "Workstation") -> None:
    run = winner_of(app.require_run())

    def chosen(feed: str | None) -> None:
        if feed == "live":
            _start(app, run, live=True)
        elif feed == "stored":
            app.push_screen(at_speed(None))
        elif feed:
            app.push_screen(Ask("The file or folder to trade", from_files, paths_from=Path.cwd()))

    def from_files(text: str) -> Ask:
        if not text or not (path := Path(text).expanduser()).exists():
            raise InputError(f"{text} does not exist." if text else "Give the path of a file or folder.")
        return at_speed(path)

    def at_speed(path: Path | None) -> Ask:
        about = _SPEED.format(default="it is inf" if path else "a speed to watch")
        return Ask("At what speed?", lambda text: _start(app, run, path, _speed(text)), help=about)

    options = [(feed, Text.assemble(f"{name:<13}", (what, app.style.muted))) for feed, (name, what) in _FEEDS.items()]
    app.push_screen(Choose(f"Trade run {run.id} on paper, fed by", options), app.guarded(chosen))


def _speed(text: str) -> float | None:
    if not text:
        return None
    with suppress(ValueError):
        if (speed := float(text)) > 0:
            return speed
    raise InputError("The speed must be a number above zero. 1 is real time.")


def _start(
    app: "Workstation", run: Run, path: Path | None = None, speed: float | None = None, live: bool = False
) -> None:
    from lobtui.data import catalog
    from lobtui.data.options import ImportOptions
    from lobtui.jobs import paper

    session = app.session

    def launch() -> Run:
        imported = app.import_job([path], ImportOptions(), lambda text: None) if path else None
        data = catalog.versions(session.workspace, imported.ids) if imported else None
        return paper.start(
            session.workspace, session.stored, run, data=data, speed=speed, live=live, plugins=session.plugins
        )

    app.tell("Importing the files..." if path else "Starting...", 2)
    app.start(launch)
