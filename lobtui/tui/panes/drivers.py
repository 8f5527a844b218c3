"""Showing what drove a prediction. A worker finds out, since that takes the model's libraries."""

from lobtui.charts.understanding import explanation
from lobtui.jobs import tasks
from lobtui.results.understanding import Explanation
from lobtui.tui.panes.base import Pane
from lobtui.tui.widgets.dialogs import Viewer


def show_drivers(pane: Pane, row: tuple[str, str, int], model: str) -> None:
    """For the selected run's last prediction at or before a row, which is a symbol, a date and a seq."""
    app, run = pane.app, pane.app.require_run()
    app.tell(f"Asking {model} why...", 4)

    def show(found: Explanation) -> None:
        app.clear_notifications()  # that one would cover the answer
        app.push_screen(Viewer("What drove this prediction", explanation(pane.style, found)))

    pane.background(
        "drivers",
        lambda: tasks.explain(app.session.workspace, run, row, model, app.session.plugins, app.while_wanted),
        show,
    )
