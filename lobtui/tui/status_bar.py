"""The line of tabs at the top, and the status line and the keys at the bottom."""

from typing import TYPE_CHECKING

from rich.style import Style
from rich.text import Text
from textual.app import ComposeResult
from textual.events import Click
from textual.widgets import Footer, Static

from lobtui.charts.style import ChartStyle, duration, plain
from lobtui.events.fold import LIVE, RunState
from lobtui.sessions import views
from lobtui.text import counted
from lobtui.tui import panes
from lobtui.tui.session import Replay

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation

_SEEK_CELLS = 16


def outcome(style: ChartStyle, state: RunState) -> Text:
    """Give a run's grade, or its status while it has none."""
    if headline := views.headline(state):
        return plain(headline.grade, style.grade(headline.grade))
    return plain(state.status, style.status(state.status))


class Bar(Static):
    app: "Workstation"

    def line(self) -> Text:
        raise NotImplementedError

    def sync(self) -> None:
        line = self.line()
        line.no_wrap, line.overflow = True, "ellipsis"
        if line != self.content:
            self.update(line, layout=False)


class Tabs(Bar):
    def line(self) -> Text:
        """Give the most widely spaced line that fits."""
        lines = [self._spaced(gap, margin) for gap, margin in ((" ", " "), ("", " "), ("", ""))]
        return next((line for line in lines if line.cell_len <= self.app.size.width), lines[-1])

    def _spaced(self, gap: str, margin: str) -> Text:
        line = Text(margin if gap else "")
        for name, key in panes.KEYS.items():
            chosen, home = self.app.pane is not None and self.app.pane.id == name, name == "home"
            marked = Style(bold=chosen or home, reverse=chosen, meta={"pane": name})
            marked += Style(color=self.app.style.series[0] if chosen or home else None)
            if home:
                line.append("lobtui", marked)
            elif key.isdigit():
                line.append(f"{key}{gap}{panes.title(name)}", marked)
            else:  # the key is the title's first letter
                line.append(key, marked + Style(underline=True)).append(panes.title(name)[1:], marked)
            line.append(f" {margin}")
        line.rstrip()
        return line

    def on_resize(self) -> None:
        self.sync()

    async def on_click(self, event: Click) -> None:
        if name := event.style.meta.get("pane"):
            await self.app.run_action(f"go('{name}')")


class Status(Bar):
    def line(self) -> Text:
        app, style = self.app, self.app.style
        line = self._replay(app.session) if isinstance(app.session, Replay) else Text(" ")
        origins = app.pane.origins() if app.pane else frozenset()
        if True in origins:
            line.append("PARTLY SIMULATED " if False in origins else "SIMULATED ", style.warn)
        if app.session.sealed_from:
            line.append(f"SEALED from {app.session.sealed_from} ", style.warn)
        if not app.live:
            return line
        state = app.state
        if app.selected is None or state is None:
            return line.append("no run selected", style.muted)
        # The label is about the screen. A run of the other kind is left out, so that neither is taken for the other.
        named = origins == {state.about.simulated}
        if named:
            line.append(plain(f"{app.selected.id[-4:]} {state.about.title} ")).append(outcome(style, state))
            line.append(plain(f"  {state.about.data}  {state.device}  ", style.muted))
        runs = app.session.runs()
        if going := sum(other.status in LIVE and not (named and run == app.selected) for run, other in runs):
            line.append(f"{going} more going" if named else f"{counted(going, 'run')} going", style.muted)
        return line

    def _replay(self, replay: Replay) -> Text:
        style, player = self.app.style, replay.player
        line = Text.assemble(
            (" REPLAY ", f"bold reverse {style.series[2]}"),
            f" {'playing' if replay.playing else 'paused'} ×{replay.speed:g} ",
        )
        line.append("q leaves " if self.app.applies("leave_replay") else "", "bold")
        done = player.at_s / player.length_s if player.length_s else 1
        for cell in range(_SEEK_CELLS):
            played = (cell + 0.5) / _SEEK_CELLS <= done
            marked = Style(
                color=style.series[2] if played else style.muted, meta={"seek": (cell + 1) / _SEEK_CELLS - done}
            )
            line.append("=" if played else "-", marked)
        said = player.scene.notes[-1].text if player.scene.notes else "space [ ] { } + -"
        return line.append(f" {duration(player.at_s)}/{duration(player.length_s)} ").append(
            plain(f"{said} ", style.muted)
        )

    async def on_click(self, event: Click) -> None:
        if (share := event.style.meta.get("seek")) is not None:
            await self.app.action_seek(share)


class Keys(Footer):
    """The keys that work now. Help keeps its place at the right, however many others there are."""

    def compose(self) -> ComposeResult:
        for key in super().compose():
            yield key.set_class(getattr(key, "action", "") == "help", "help")
