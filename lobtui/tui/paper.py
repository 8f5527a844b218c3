"""Starting a paper run of the selected run."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from rich.text import Text

from lobtui.errors import InputError
from lobtui.events.fold import RunState
from lobtui.sessions.folders import Run, winner_of
from lobtui.tui.widgets.dialogs import Choose, Form

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation

_FEEDS = {
    "stored": ("Stored rows", "those after the ones that the model was fitted on"),
    "files": ("Files", "a file or folder, as `lobtui import` reads it"),
    "live": ("Live", "Binance's public stream, until you stop it"),
}
_SPEED = "times real time; inf is as fast as it can"


def can_trade(state: RunState | None) -> bool:
    """A paper run stands for the run whose model it traded, and a sweep for its winner."""
    return state is not None and (state.about.is_paper or (state.status == "finished" and not state.about.is_recording))


def ask(app: "Workstation") -> None:
    run = winner_of(app.require_run())

    def chosen(feed: str | None) -> None:
        if feed == "live":
            _start(app, run, {}, live=True)
        elif feed == "stored":
            app.push_screen(
                Form("Play the stored rows", {"speed": f"{_SPEED}; or leave it"}, partial(_start, app, run))
            )
        elif feed:
            app.push_screen(Form("Play files", {"path": "a file or folder", "speed": _SPEED}, files))

    def files(fields: dict[str, str]) -> None:
        if "path" not in fields:
            raise InputError("Give the path of a file or folder.")
        _start(app, run, fields)

    options = [(feed, Text.assemble(f"{name:<13}", (what, app.style.muted))) for feed, (name, what) in _FEEDS.items()]
    app.push_screen(Choose(f"Trade run {run.id} on paper, fed by", options), app.guarded(chosen))


def _start(app: "Workstation", run: Run, fields: dict[str, str], live: bool = False) -> None:
    from lobtui.data import catalog
    from lobtui.data.options import ImportOptions
    from lobtui.jobs import paper

    try:
        speed = float(fields["speed"]) if "speed" in fields else None
    except ValueError:
        speed = 0
    if speed is not None and not speed > 0:
        raise InputError("The speed must be a number above zero. 1 is real time.")
    session, path = app.session, Path(fields["path"]).expanduser() if "path" in fields else None
    if path and not path.exists():
        raise InputError(f"{path} does not exist.")

    def launch() -> Run:
        imported = app.import_job([path], ImportOptions(), lambda text: None) if path else None
        data = catalog.versions(session.workspace, imported.ids) if imported else None
        return paper.start(
            session.workspace, session.stored, run, data=data, speed=speed, live=live, plugins=session.plugins
        )

    app.tell("Importing the files..." if path else "Starting...", 2)
    app.start(launch)
