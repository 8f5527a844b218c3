"""The commands that ctrl+p lists, and those that have no key."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from rich.text import Text
from textual.app import SystemCommand

from lobtui.charts.style import GLYPHS
from lobtui.text import printable
from lobtui.tui import help, paper
from lobtui.tui.widgets.dialogs import Viewer

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation


def commands(app: "Workstation") -> Iterator[SystemCommand]:
    """List the commands that apply here and now."""
    for owner in filter(None, (app.pane, app)):
        for keys, description, action in help.keys(owner):
            yield SystemCommand(description, f"Key: {keys}", partial(app.run_action, action, owner))
    if app.live:
        yield SystemCommand("Doctor", "Check and time each training path on this machine", partial(_doctor, app))
        yield SystemCommand("Repair", "Verify every stored file, and make a lost manifest again", partial(_repair, app))
        seal = partial(app.guarded(_holdout), app)
        yield SystemCommand("Holdout", "Seal all rows from a date, or clear the seal", seal)
        yield SystemCommand("Clean", "Free the cache of features. Data and runs stay", partial(_clean, app))
    if app.live and paper.can_trade(app.state) and not (app.pane and app.pane.id == "live"):  # which has it as a key
        yield SystemCommand(
            "Paper trade", "The selected run, on stored rows, files or live", partial(app.guarded(paper.ask), app)
        )
    for glyphs in GLYPHS:
        yield SystemCommand(f"Glyphs: {glyphs}", "What charts are drawn with", partial(app.restyle, glyphs))
    yield SystemCommand("Theme", "Choose colours", app.action_change_theme)


def _holdout(app: "Workstation") -> None:
    from lobtui.tui import holdout

    app.push_screen(holdout.dialog(app.session.workspace, app.scan))


def _repair(app: "Workstation") -> None:
    def repair() -> list[str]:
        from lobtui.jobs import repairing

        return repairing.repair(app.session.workspace).lines()

    def show(lines: list[str]) -> None:
        app.scan()
        app.push_screen(Viewer("Repair", Text(printable("\n\n".join(lines)))))

    assert app.pane
    app.tell("Verifying every stored file.", 3)
    app.pane.background("repair", repair, show)


def _clean(app: "Workstation") -> None:
    from lobtui.jobs import cleaning

    def done(cleaned: cleaning.Cleaned) -> None:
        app.tell(str(cleaned), 8)
        if app.pane and app.pane.id == "data":
            app.pane.entered()  # to measure the cache again

    assert app.pane
    app.pane.background("clean", partial(cleaning.clean, app.session.workspace), done)


def _doctor(app: "Workstation") -> None:
    from lobtui.charts import doctor
    from lobtui.jobs import tasks

    assert app.pane
    app.tell("Checking each training path. This takes up to a few minutes.", 8)
    app.pane.background(
        "doctor",
        lambda: tasks.diagnose(app.session.workspace, app.while_wanted),
        lambda found: app.push_screen(Viewer("Doctor", doctor.page(app.style, found))),
    )
