"""Showing what drove a prediction. A worker finds out, since that takes the model's libraries."""

from lobtui.charts.understanding import explanation
from lobtui.jobs import tasks
from lobtui.tui.panes.base import Pane
from lobtui.tui.widgets.dialogs import Viewer


def show_drivers(pane: Pane, row: tuple[str, str, int], model: str) -> None:
    """For the selected run's last prediction at or before a row, which is a symbol, a date and a seq."""
    app, run = pane.app, pane.app.require_run()
    app.tell(f"Asking {model} why...", 4)
    pane.background(
        "drivers",
        lambda: tasks.explain(app.session.workspace, run, row, model, app.session.plugins, app.while_wanted),
        lambda found: app.push_screen(Viewer("What drove this prediction", explanation(pane.style, found))),
    )
