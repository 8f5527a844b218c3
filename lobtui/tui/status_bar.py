"""The line of tabs at the top, and the status line at the bottom."""

from typing import TYPE_CHECKING

from rich.style import Style
from rich.text import Text
from textual.events import Click
from textual.widgets import Static

from lobtui.charts.style import duration, plain
from lobtui.events.fold import LIVE
from lobtui.sessions import views
from lobtui.tui import panes
from lobtui.tui.session import Replay

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation

_SEEK_CELLS = 16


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
        shows_store = app.pane is not None and app.pane.id in ("sql", "study")
        simulated = app.simulated if shows_store and app.live else app.state is not None and app.state.about.simulated
        if simulated:
            line.append("SIMULATED ", style.warn)
        if app.session.sealed_from:
            line.append(f"SEALED from {app.session.sealed_from} ", style.warn)
        if app.selected is None or app.state is None:
            return line.append("" if not app.live else "no run selected", style.muted)
        if not app.live:
            return line
        state, headline = app.state, views.headline(app.state)
        line.append(plain(f"{app.selected.id[-4:]} {state.about.title} "))
        if headline:
            line.append(plain(headline.grade, style.grade(headline.grade)))
        else:
            line.append(plain(state.status, style.status(state.status)))
        facts = f"  {state.about.data}  {state.device}"
        if others := sum(other.status in LIVE and run != app.selected for run, other in app.session.runs()):
            facts += f"  {others} more going"
        return line.append(plain(facts, style.muted))

    def _replay(self, replay: Replay) -> Text:
        style, player = self.app.style, replay.player
        line = Text.assemble(
            (" REPLAY ", f"bold reverse {style.series[2]}"),
            f" {'playing' if replay.playing else 'paused'} ×{replay.speed:g} ",
        )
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
