"""Launching the current study: the card that says what will run, and on which rows."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

from rich.table import Table
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.widgets import Static

from lobtui.charts.style import ChartStyle, plain
from lobtui.data import catalog, facts
from lobtui.data.store import Pool
from lobtui.dataset import markets, selection
from lobtui.errors import InputError, explain
from lobtui.jobs import runs, sweeps
from lobtui.sessions.folders import Run
from lobtui.study.schema import Study
from lobtui.study.trials import Plan
from lobtui.text import counted, milliseconds
from lobtui.tui.symbols import SymbolChoice
from lobtui.tui.widgets.checklist import Checklist
from lobtui.tui.widgets.dialogs import Dialog
from lobtui.tui.widgets.titles import titled
from lobtui.venues import terms
from lobtui.workspace import Workspace

if TYPE_CHECKING:
    from lobtui.tui.app import Workstation

_LISTED = 6  # symbols in view


def begin(app: "Workstation") -> None:
    """Show the card. An unchanged study on the sample needs none, the first time."""
    draft, workspace = app.draft, app.session.workspace
    draft.study()  # raises if it has mistakes
    pool = catalog.current(workspace)
    if pool is None:
        app.tell("Unpacking the simulated sample...", 2)
    on_sample = pool is None or pool.store == catalog.sample_store(workspace)
    if on_sample and not draft.edited and not draft.launched:
        start(app)
    elif pool:
        app.push_screen(LaunchCard(app, pool))
    else:
        assert app.pane
        app.pane.background("card", app.pool, lambda unpacked: app.push_screen(LaunchCard(app, unpacked)))


def start(app: "Workstation") -> None:
    session, draft = app.session, app.draft
    study, text, dev = draft.study(), draft.text, draft.dev
    launch = sweeps.launch if study.sweep else runs.launch

    def launched() -> Run:
        run = launch(session.workspace, session.stored, study, app.pool(), dev, session.plugins)
        draft.kept = text
        return run

    draft.launched = True
    app.start(launched)


class LaunchCard(Dialog[None]):
    app: "Workstation"
    BINDINGS = [Binding("enter,ctrl+r", "launch", show=False), Binding("d", "dev", show=False)]

    def __init__(self, app: "Workstation", pool: Pool) -> None:
        study = app.draft.study()
        super().__init__(f"Launch {'a sweep of ' if study.sweep else ''}{study.name}")
        self._pool, self._dev = pool, app.draft.dev
        self._choice = SymbolChoice.of(app.session.workspace, pool, study.data)
        self._ticked = self._choice.ticked
        self._chooses = len(self._choice.rows) > 1 and not _is_swept(study, "data.symbols")
        self.hint = f"Enter or ctrl+r launches, {'Space ticks, a ticks all, ' * self._chooses}Esc cancels"

    def body(self) -> ComposeResult:
        yield Static(id="facts")
        if self._chooses:
            symbols = titled(Checklist(self._choice.rows, self._ticked), "Symbols")
            symbols.styles.height = min(len(self._choice.rows), _LISTED) + 1
            yield symbols
        yield Static(classes="problem")

    def on_mount(self) -> None:
        self._show()

    def on_checklist_changed(self, event: Checklist.Changed) -> None:
        self._ticked = event.ticked
        self._show()

    def action_dev(self) -> None:
        self._dev = not self._dev
        self._show()

    def _settings(self) -> list[str]:
        as_named = self.app.draft.study().data.symbols and set(self._ticked) == set(self._choice.ticked)
        return [self._choice.setting(self._ticked)] if self._chooses and not as_named else []

    def _show(self) -> bool:
        """Describe the launch, with whatever would stop it. Returns whether it can go on."""
        workspace, style, problem = self.app.session.workspace, self.app.style, ""
        try:
            study = self.app.draft.changed(*self._settings())
            self.query_one("#facts", Static).update(
                _table(style, _facts(style, workspace, self._pool, study, self._dev))
            )
            _check(workspace, self._pool, study, self._dev)
        except InputError as error:
            problem = explain(error)[0]
        self.query_one(".problem", Static).update(plain(problem))
        return not problem

    def action_launch(self) -> None:
        self._ticked = self.query_one(Checklist).ticked if self._chooses else self._ticked
        if self._show():
            if settings := self._settings():
                self.app.draft.change(*settings)
            self.app.draft.dev = self._dev
            self.dismiss()
            self.app.call_next(self.app.guarded(partial(start, self.app)))


def _check(workspace: Workspace, pool: Pool, study: Study, dev: bool) -> None:
    """Raise now for what the launch or its backtest would refuse. A sweep's trials are checked when it is launched."""
    if study.sweep:
        return
    own = runs.checked_samples(workspace, study, pool, dev)
    if study.backtest.enabled and len(markets.markets(workspace, own)) > 1:
        venues = facts.of(workspace, own.parts, []).venues
        terms.shared(study.backtest, venues, bars=bool(selection.interval(own, study.data)))


def _table(style: ChartStyle, rows: Iterator[tuple[str, Text]]) -> Table:
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style=style.muted, no_wrap=True)
    for name, text in rows:
        grid.add_row(name, text)
    return grid


def _facts(style: ChartStyle, workspace: Workspace, pool: Pool, study: Study, dev: bool) -> Iterator[tuple[str, Text]]:
    own, label = selection.sampled(pool, study.data), study.label
    length, kind = selection.interval(own, study.data), own.parts[0].kind
    what = f"{length} bars made from books" if length and kind == "book" else f"{length} {kind}" if length else "books"
    data = plain(f"{facts.some({part.symbol for part in own.parts})}: {what}")
    yield "Data", data.append(" SIMULATED" if own.simulated else "", style.warn)
    yield "Dates", plain(selection.describe_dates(own.parts, study.data))
    if found := markets.markets(workspace, own):
        venues = facts.some((market.venue for market in found), "; ")
        yield "Venue", plain(venues) if len(found) == 1 else plain(f"Pools {len(found)} markets: {venues}", style.warn)
    yield "Models", plain(", ".join(study.kept_models))
    yield "Label", plain("from label.sql" if label.sql else f"{label.kind}, {_horizon(study)}")
    latency = "swept" if _is_swept(study, "backtest.latency_ms") else milliseconds(study.backtest.latency_ms)
    trading = f"{study.backtest.strategy}, latency {latency}"
    yield "Backtest", plain(trading if study.backtest.enabled else "none")
    if study.sweep:
        plan = Plan(study)
        size = counted(plan.count, "trial") if plan.search != "grid" or plan.combinations < 1e9 else "Too many trials"
        yield "Sweep", plain(f"{size} of {', '.join(plan.keys)}")
    if dev:
        yield "Test rows", plain("Left untouched: this dev run scores validation rows", f"bold {style.good}")
        yield "", plain("Press d to score them now", style.muted)
    else:
        which = f"Those from {pool.seal.date} will be" if pool.seal else "Will be"
        text = f"{which} scored{' by the winner' if study.sweep else ''}, which counts as a look"
        yield "Test rows", plain(text, f"bold {style.warn}")
        yield "", plain("Press d for a dev run, which keeps them for later", style.muted)


def _is_swept(study: Study, key: str) -> bool:
    """Whether the key is swept, alone or in step with others."""
    return any(key in swept for swept in study.sweep)


def _horizon(study: Study) -> str:
    if _is_swept(study, "label.horizon"):
        return "horizon swept"
    if study.label.horizon_ms:
        return f"{milliseconds(study.label.horizon_ms)} ahead"
    if "label.horizon" in study.auto or study.label.kind == "returns":
        return "with a horizon to suit the data"
    return f"{counted(study.label.horizon, 'sample')} ahead"
