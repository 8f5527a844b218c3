import time

from rich.console import Group
from rich.layout import Layout
from textual.app import ComposeResult
from textual.binding import Binding
from textual.containers import Horizontal, Vertical
from textual.widgets import Static

from lobtui.charts import live, live_market
from lobtui.charts.style import plain
from lobtui.events.fold import RunState
from lobtui.events.types import Snapshot
from lobtui.results.live import LiveView, MarketView
from lobtui.sessions.folders import Run
from lobtui.tui import help, paper
from lobtui.tui.panes.base import ProgressPane, cycled
from lobtui.tui.widgets.picture import Picture
from lobtui.tui.widgets.titles import titled

_ROOMY = 129, 37  # what a terminal of 130 × 40 leaves, in which all views fit at once
_PLOT_BYTES_PER_S = 8000  # the most that the plots may send. The figures and the book are drawn at every change


class LivePane(ProgressPane):
    """A finished run's model, traded on paper as its rows arrive. No real order is ever sent.

    Market and Signal show the book with our orders, the score, the position and the profit. Checks has the verdict, the
    time from event to decision, and how scores, features and fills compare with the backtest's. DRIFT names a feature
    that has left the range that it kept in the run's data.

    The verdict's bounds hold however often they are read. It calls a run a forward test only on rows that came after
    the model was made, and does not grade rows that the run was trained, tuned or tested on.
    """

    VIEWS = ("Market", "Signal", "Checks")
    BINDINGS = [
        Binding("v", "view(1)", "View"),
        Binding("V", "view(-1)", "Previous view", show=False),
        Binding("p", "paper", "Paper trade"),
        Binding("x", "stop", "Stop"),
        Binding("r", "resume", "Resume"),
        Binding("m", "symbol", "Symbol"),
        Binding("n", "next", "Next paper run"),
    ]
    DEFAULT_CSS = """
    LivePane #heading { height: auto; }
    LivePane #market { height: 2fr; }
    LivePane #side { width: 37; margin-right: 1; }
    LivePane #quotes { height: 3fr; }
    LivePane #orders { height: 2fr; }
    LivePane #checks { height: 1fr; }
    LivePane #verdict { max-height: 55%; }
    LivePane.roomy #side { width: 52; }
    LivePane.roomy #checks { layout: horizontal; }
    LivePane.roomy #checks Picture { width: 1fr; }
    LivePane.roomy #verdict { max-height: 100%; margin-right: 1; }
    """
    _symbol = ""
    _shown: LiveView | None = None
    _applying: object = None
    _plotted: tuple[object, object] = None, None  # what the plots show, and how
    _quiet_until = 0.0

    def compose(self) -> ComposeResult:
        yield Static(id="heading")
        yield Static(classes="views")
        yield Picture(id="nothing")
        with Horizontal(id="market"):
            with Vertical(id="side"):
                yield titled(Picture(id="quotes", can_focus=False), "Book")
                yield titled(Picture(id="orders"), "Our orders")
            yield titled(Picture(id="plots"), "Market")
        with Vertical(id="checks"):
            yield titled(Picture(id="verdict"), "Verdict")
            yield titled(Picture(id="compared"), "Against the backtest")

    @property
    def _roomy(self) -> bool:
        return self.size.width >= _ROOMY[0] and self.size.height >= _ROOMY[1]

    @property
    def _state(self) -> RunState | None:
        """The selected run's, if it is a paper run."""
        return self.app.state if self.app.state and self.app.state.about.is_paper else None

    @property
    def _snapshot(self) -> Snapshot | None:
        return self._state.snapshot if self._state else None

    def _paper_runs(self) -> list[Run]:
        return [run for run, state in self.app.session.runs() if state.about.is_paper]

    def _picture(self, name: str) -> Picture:
        return self.query_one(f"#{name}", Picture)

    def subject(self) -> object:
        state = self.app.state
        shown = state and (state.snapshot, state.status, state.stage.name)
        plots_due = self._plotted[0] is not self._snapshot and time.monotonic() >= self._quiet_until
        return self.app.selected, shown, self._symbol, len(self._paper_runs()), plots_due

    def applies(self, action: str) -> bool:
        if action in ("stop", "resume"):
            return self._state is not None and super().applies(action)
        return {
            "view": self._shown is not None and not self._roomy,
            "symbol": self._shown is not None and len(self._shown.markets) > 1,
            "next": any(run != self.app.selected for run in self._paper_runs()),
            "paper": self.app.live and paper.can_trade(self.app.state),
        }.get(action, True)

    def focus_main(self) -> None:
        checks = self.view == "Checks" and not self._roomy
        self._picture("nothing" if self._shown is None else "compared" if checks else "plots").focus()

    def draw(self) -> None:
        state = self._state
        self._shown = view = live.view_of(state) if state else None
        markets = view.markets if view else []
        market = next((own for own in markets if own.symbol == self._symbol), markets[0] if markets else None)
        self._arrange(state, view)
        if state:
            lines = live.heading(self.style, state, view, self.size.width, market)
            self.set_text("#heading", plain("\n").join(lines))
        if view is None:
            self._picture("nothing").show(self.empty("" if state else self._invitation()))
            return
        self.show_views()
        if self._roomy or self.view == "Checks":
            self._draw_verdict(view)
            self._picture("compared").show(live.against_backtest(self.style, view.findings))
        if self._roomy or self.view != "Checks":
            self._draw_market(view, market)

    def _arrange(self, state: RunState | None, view: LiveView | None) -> None:
        """Show the parts that apply, and keep the focus and the keys with them."""
        roomy, checks = self._roomy, self.view == "Checks"
        self.set_class(roomy, "roomy")
        shown = {
            "#heading": state is not None,
            ".views": view is not None and not roomy,
            "#nothing": view is None,
            "#market": view is not None and (roomy or not checks),
            "#checks": view is not None and (roomy or checks),
        }
        for selector, display in shown.items():
            self.query_one(selector).display = display
        applying = shown, help.keys(self)
        if applying != self._applying:
            self._applying = applying
            self.focus_main()
            self.refresh_bindings()

    def _invitation(self) -> str:
        others = " Press n for the latest paper run." if self.applies("next") else ""
        if self.applies("paper") and self.app.selected:
            return f"Press p to trade run {self.app.selected.id} on paper. No real order is ever sent.{others}"
        if not self.app.live:
            return f"No paper run is selected.{others}"
        return f"This screen follows a paper run. Press 8 to pick a finished run, and then p here to start one.{others}"

    def _draw_verdict(self, view: LiveView) -> None:
        """Above the comparison, it takes only the rows that it needs."""
        picture, verdict, console = self._picture("verdict"), live.verdict(self.style, view.findings), self.app.console
        lines = console.render_lines(verdict, console.options.update(width=max(self.size.width - 1, 1), height=None))
        picture.styles.height = None if self._roomy else len(lines) + 1
        picture.show(verdict)

    def _draw_market(self, view: LiveView, market: MarketView | None) -> None:
        style = self.style
        if market is None:
            self._picture("quotes").show(plain("no rows yet", style.muted))
            self._picture("orders").show(plain(""))
            self._picture("plots").show(plain(""))
            return
        titled(self._picture("quotes"), f"{market.symbol} {'bars' if market.bars else 'book'}")
        self._picture("quotes").show(live_market.Quotes(style, view, market), fills=True)
        self._picture("orders").show(Group(*live_market.activity(style, view, market)))
        self._draw_plots(view, market)

    def _draw_plots(self, view: LiveView, market: MarketView) -> None:
        style, plots = self.style, self._picture("plots")
        manner = self.app.selected, self.app.state and self.app.state.status, market.symbol, self.view, self.size, style
        if manner == self._plotted[1] and time.monotonic() < self._quiet_until:
            return
        columns = {
            "Market": (live_market.mid(style, view, market), live_market.profit(style, view)),
            "Signal": (live_market.score(style, view, market), live_market.position(style, view, market)),
        }
        layout, names = Layout(), list(columns) if self._roomy else [self.view]
        layout.split_row(*(Layout(name=name) for name in names))
        for name in names:
            layout[name].split_column(*map(Layout, columns[name]))
        sent = titled(plots, " and ".join(names).capitalize()).show(layout, fills=True)
        self._plotted, self._quiet_until = (self._snapshot, manner), time.monotonic() + sent / _PLOT_BYTES_PER_S

    def action_paper(self) -> None:
        paper.ask(self.app)

    def action_symbol(self) -> None:
        assert self._shown
        symbols = [market.symbol for market in self._shown.markets]
        self._symbol = cycled(symbols, self._symbol if self._symbol in symbols else symbols[0])
        self.sync()

    def action_next(self) -> None:
        runs = self._paper_runs()
        self.app.select(cycled(runs, self.app.selected, -1) if self.app.selected in runs else runs[-1])
