"""What every screen has: a line of views, a way to work off the main thread, and a way to fail without falling."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from rich.style import Style
from rich.text import Text
from textual.containers import Vertical
from textual.events import Click
from textual.widgets import Static
from textual.worker import get_current_worker

from lobtui.charts.style import ChartStyle, plain
from lobtui.errors import InputError
from lobtui.events.fold import LIVE
from lobtui.text import printable
from lobtui.tui import help
from lobtui.tui.widgets.dialogs import Ask, Confirm, unless_replacing
from lobtui.tui.widgets.picture import Picture

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation

Value = TypeVar("Value")


def cycled(items: Sequence[Value], current: Value, step: int = 1) -> Value:
    return items[(items.index(current) + step) % len(items)]


def _around(views: tuple[str, ...], current: str, width: int) -> tuple[str, ...]:
    """The views nearest the current one that fit a line, with room to mark each end that is cut."""
    first, last = 0, len(views)
    while last - first > 1:
        if sum(len(view) + 2 for view in views[first:last]) + 4 * (first > 0) + 4 * (last < len(views)) <= width:
            break
        if current in views[(first + last) // 2 : last]:
            first += 1
        else:
            last -= 1
    return views[first:last]


class Pane(Vertical):
    """A screen draws when its `subject` changes. Its docstring is its help."""

    app: "Workstation"
    VIEWS: ClassVar[tuple[str, ...]] = ()
    LIVE_ONLY: ClassVar[tuple[str, ...]] = ()  # the actions that a replay lacks

    def __init__(self, id: str) -> None:
        super().__init__(id=id)
        self.view = self.VIEWS[0] if self.VIEWS else ""
        self._drawn: object = object()
        self._offered: list[help.Row] = []

    @property
    def style(self) -> ChartStyle:
        return self.app.style

    @property
    def views(self) -> tuple[str, ...]:
        """The views that apply now."""
        return self.VIEWS

    def subject(self) -> object:
        """Whatever the picture depends on, other than the view, the theme and the size."""
        return None

    def draw(self) -> None:
        raise NotImplementedError

    def applies(self, action: str) -> bool:
        return True

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return (self.app.live or action not in self.LIVE_ONLY) and self.applies(action)

    def origins(self) -> frozenset[bool]:
        """Whether what the screen shows is simulated. It holds both answers for a mixture, and none for nothing."""
        return frozenset([self.app.state.about.simulated] if self.app.state else [])

    def entered(self) -> None:
        """The screen has come into view."""
        self.redraw()
        self.focus_main()

    def focus_main(self) -> None:
        self.query_one(Picture).focus()

    def sync(self) -> None:
        with self.app.guard():
            now = (self.subject(), self.view, self.style, self.size, self.app.session.sealed_from)
            if now != self._drawn:
                self._drawn = now
                self.draw()
            if (offered := help.keys(self)) != self._offered:
                self._offered = offered
                self.refresh_bindings()

    def on_resize(self) -> None:
        if self is self.app.pane:
            self.sync()

    def redraw(self) -> None:
        self._drawn = object()
        self.sync()

    def show_views(self, *notes: Text) -> None:
        line, after = Text(no_wrap=True, overflow="ellipsis"), Text("  ").join(notes)
        shown = _around(self.views, self.view, self.size.width - after.cell_len)
        more = Text("..  ", self.style.muted)
        line.append(more if shown[:1] != self.views[:1] else "")
        for view in shown:
            style = (
                Style(bold=True, underline=True, color=self.style.series[0])
                if view == self.view
                else Style(color=self.style.muted)
            )
            line.append(view, style + Style(meta={"view": view})).append("  ")
        line.append(more if shown[-1:] != self.views[-1:] else "")
        self.set_text(".views", line.append(after))

    def set_text(self, selector: str, text: Text) -> None:
        label = self.query_one(selector, Static)
        if label.content != text or getattr(label.content, "style", None) != text.style:  # equality ignores the style
            label.update(text, layout=not label.styles.height or label.styles.height.is_auto)

    def on_click(self, event: Click) -> None:
        if view := event.style.meta.get("view"):
            self.switch(view)

    def action_view(self, step: int) -> None:
        self.switch(cycled(self.views, self.view, step))

    def switch(self, view: str) -> None:
        self.view = view
        self.sync()
        self.focus_main()
        self.refresh_bindings()

    def background(
        self,
        group: str,
        work: Callable[[], Value],
        done: Callable[[Value], object],
        failed: Callable[[Exception], object] | None = None,
    ) -> None:
        """Run `work` in a thread. A later call for the same group drops this one's answer."""
        app = self.app

        def job() -> None:
            deliver: Callable[[], object]
            try:
                deliver = partial(done, work())
            except Exception as error:
                deliver = partial(failed or app.complain, error)
            if not get_current_worker().is_cancelled:
                app.call_from_thread(app.guarded(deliver))

        self.run_worker(job, group=group, thread=True, exclusive=True, exit_on_error=False)

    def ensure_data(self) -> None:
        """Unpack the sample if there is nothing else. A replay changes nothing, so it does without."""
        if self.app.live:
            self.background("data", self.app.pool, lambda _: self.redraw())

    def ask_to_export(self, name: str, write: Callable[[Path], Any], about: str = ".csv, .json or .parquet") -> None:
        def start(path: Path) -> None:
            self.background(f"export {path}", partial(write, path), lambda _: self.app.tell(f"Wrote {path}"))

        def accept(text: str) -> Confirm | None:
            if not text:
                raise InputError("Give the file a name.")
            path = self.app.session.workspace.root / Path(text).expanduser()
            return unless_replacing(path, partial(start, path))

        root = self.app.session.workspace.root
        self.app.push_screen(Ask("Export to", accept, f"exports/{printable(name)}", about, paths_from=root))

    def empty(self, text: str) -> Text:
        return Text("\n").append(plain(text, self.style.muted))


class ProgressPane(Pane):
    """A screen that follows the selected run as it goes, and can stop and resume it."""

    LIVE_ONLY: ClassVar[tuple[str, ...]] = ("stop", "resume")

    def applies(self, action: str) -> bool:
        state = self.app.state
        going = state is not None and state.status in LIVE
        cut_short = state is not None and not going and state.status != "finished" and not state.about.is_recording
        return {"stop": going, "resume": cut_short}.get(action, True)

    def action_stop(self) -> None:
        from lobtui.jobs import process

        run, state = self.app.require_run(), self.app.state
        assert state
        resumable = not state.about.is_recording

        def stop() -> None:
            process.stop(run)
            self.app.tell("Stopping at a checkpoint. Press r to resume." if resumable else "Stopping.")

        self.app.push_screen(Confirm(f"Stop run {run.id[-4:]}, {state.about.title}?", stop))

    def action_resume(self) -> None:
        from lobtui.jobs import runs

        run, session = self.app.require_run(), self.app.session
        self.app.start(lambda: runs.resume(session.workspace, run, session.plugins))
