"""Several runs side by side."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from lobtui import files
from lobtui.charts import backtest, listings, training, understanding
from lobtui.charts.layout import Flow, spaced
from lobtui.charts.plot import Plot
from lobtui.charts.style import ChartStyle, number
from lobtui.events.fold import RunState
from lobtui.results.run import RunResult
from lobtui.sessions import views
from lobtui.sessions.folders import Run
from lobtui.sessions.pairing import Contender, against_first
from lobtui.study import toml


@dataclass(frozen=True)
class _Entry:
    run: Run
    state: RunState
    listing: views.Listing
    result: RunResult | None  # if it finished

    @property
    def r2(self) -> float | None:
        return self.result.models[self.result.graded].scores(self.result.split).r2 if self.result else None

    def sort_key(self) -> list[float]:
        """Order by daily Sharpe, net and R². Validation rows flatter a dev run, so those come last."""
        figures = (self.listing.daily_sharpe, self.listing.net, self.r2)
        return [self.listing.dev, *(float("inf") if figure is None else -figure for figure in figures)]


def _read(run: Run) -> _Entry:
    state = run.state()
    finished = state.status == "finished" and run.has_results()
    return _Entry(run, state, views.listing(run, state), run.finished_result() if finished else None)


def comparison(style: ChartStyle, contenders: Sequence[Contender]) -> Group:
    """Rank runs by daily Sharpe, test each against the first, and show their curves and how their studies differ."""
    entries = [_read(run) for run in dict.fromkeys(run for run, _ in contenders)]
    scored = {(e.listing.data, e.listing.dev, e.result.rows[e.result.split]) for e in entries if e.result}
    caution = Text("These runs were scored on different rows, so their figures are not like for like.", style.warn)
    plots = _plots(style, entries)
    return spaced(
        [
            _ranking(style, entries),
            caution if len(scored) > 1 else None,
            *(understanding.pairing(style, found) for found in against_first(contenders)),
            Flow(plots, 60) if plots else None,
            _differences(style, entries),
        ]
    )


def _ranking(style: ChartStyle, entries: list[_Entry]) -> Table:
    rows = []
    for entry in sorted(entries, key=_Entry.sort_key):
        _, study, _, grade, _, auc, net = listings.run_cells(style, entry.listing)
        figures = number(entry.listing.daily_sharpe, "+.2f"), number(entry.r2, "+.2%")
        rows.append([entry.run.id[-4:], study, grade, auc, net, *figures])  # a whole id would wrap at 80 columns
    return style.table(["run", "study", "grade", "dir. AUC", "net", "daily Sharpe", "R²"], rows, left=3)


def _plots(style: ChartStyle, entries: list[_Entry]) -> list[Plot]:
    curves, losses, timezone = {}, [], "UTC"
    for entry in entries:
        short_id, result = entry.run.id[-4:], entry.result
        if result and result.backtests:
            stored = backtest.read_curves(entry.run.table("equity"))
            curves[f"{short_id} {result.graded}"] = stored[result.graded, result.final_rung]
            timezone = result.details.timezone
        networks = [fit for fit in entry.state.fits.values() if not training.is_agent(fit)]
        for fit in networks[:2]:
            losses.append(replace(training.curve(style, fit).series[0], name=f"{short_id} {fit.about.model}"))
    plots = [backtest.equity(style, "Net return", curves, timezone)] if curves else []
    return [*plots, Plot(style, "Validation loss", losses)] if losses else plots


def _differences(style: ChartStyle, entries: list[_Entry]) -> RenderableType:
    studies = [
        toml.flatten(toml.parse(files.read_text(entry.run.study_file))) | {"data": entry.listing.data}
        for entry in entries
    ]
    keys = [key for key in dict.fromkeys(key for study in studies for key in study) if key != "description"]
    differing = [
        [key, *(toml.as_setting(s.get(key)) or "-" for s in studies)]
        for key in keys
        if len({toml.as_setting(s.get(key)) for s in studies}) > 1
    ]
    if not differing:
        return Text("The studies are the same.")
    columns = ["key", *(entry.run.id[-4:] for entry in entries)]
    return style.table(columns, differing, "Where the studies differ", left=len(columns))
