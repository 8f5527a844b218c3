from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
from rich.console import Group, RenderableType
from rich.layout import Layout
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding
from textual.events import Click

from lobtui.charts import axes, backtest, evaluation, forecast, panel, understanding, waterfall
from lobtui.charts.layout import Flow, spaced
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import plain
from lobtui.errors import InputError
from lobtui.tui.panes.base import cycled
from lobtui.tui.panes.finished import FinishedPane
from lobtui.tui.widgets.arrow_table import ArrowTable
from lobtui.tui.widgets.dialogs import Confirm
from lobtui.tui.widgets.sample_list import SampleList
from lobtui.tui.widgets.span import Span
from lobtui.tui.widgets.titles import titled

_TABLES = {
    "Breakdown": evaluation.breakdown_rows,
    "Inputs": understanding.importance_rows,
    "Rank IC": lambda style, result, model: panel.rank_ic_rows(result),
}
_FEWEST_JUDGED = 30  # predictions, for the share that is right to be plotted
_MOST_LISTED = 1_000_000  # samples


class EvaluatePane(FinishedPane):
    """The verdict, and how well each model predicts.

    In Confusion, the arrows move between cells and Enter lists a cell's samples. In Threshold, left and right move
    the least confidence at which a direction is predicted. That view shows validation rows only, so that choosing a
    threshold does not use up the test rows. In Forecast, left and right move a cursor, and up and down the horizon.
    Decay shows how fast the signal fades, and Inputs which groups and columns the model needs. In Breakdown, the parts
    of net add up to the net return.
    """

    VIEWS = ("Verdict", "Confusion", "Forecast", "Curves", "Threshold", "Breakdown", "Decay", "Inputs", "Rank IC")
    TITLES = {
        "Verdict": "Is the edge real, and could it be traded?",
        "Confusion": "Which classes does it mix up?",
        "Forecast": "How near did each forecast come?",
        "Curves": "How well does it predict?",
        "Threshold": "Is it right more often when it is sure?",
        "Breakdown": "Does it hold in every period, regime and symbol?",
        "Decay": "How fast does the signal fade?",
        "Inputs": "Which inputs does it need? By permutation, on validation rows",
        "Rank IC": "Which features rank the next return? Mean Spearman correlation, and its t",
    }
    BINDINGS = [
        Binding("v", "view(1)", "View"),
        Binding("V", "view(-1)", "Previous view", show=False),
        Binding("m", "model", "Model"),
        Binding("left,h", "move(0, -1)", "Left", show=False),
        Binding("right,l", "move(0, 1)", "Right", show=False),
        Binding("up,k", "move(-1, 0)", "Up", show=False),
        Binding("down,j", "move(1, 0)", "Down", show=False),
        Binding("s", "symbol", "Symbol"),
        Binding("z", "zoom(0.5)", "Zoom"),
        Binding("Z", "zoom(2)", "Zoom out", show=False),
        Binding("enter", "samples", "Samples"),
        Binding("c", "confirm", "Confirm on test rows"),
        Binding("e", "export", "Export"),
    ]
    _cell, _threshold = (0, 0), 0
    _listed: tuple[object, ...] = ()  # what the table holds, so that a redraw leaves its cursor

    def compose(self) -> ComposeResult:
        yield from super().compose()
        yield ArrowTable()

    def focus_main(self) -> None:
        table = self.query_one(ArrowTable)
        (table if table.display else self.picture).focus()

    def show_nothing(self, why: str) -> None:
        self.query_one(ArrowTable).display = False
        super().show_nothing(why)

    def applies(self, action: str) -> bool:
        applies = {
            "samples": self.view == "Confusion",
            "move": self.view in ("Confusion", "Forecast", "Threshold"),
            "confirm": bool(self.run and self.result.dev),
        }
        return applies.get(action, self.view == "Forecast" or action not in ("symbol", "zoom"))

    @property
    def views(self) -> tuple[str, ...]:
        values = self.run is not None and self.result.forecasts_values
        has = {"Confusion": not values, "Forecast": values, "Rank IC": bool(self.run and self.result.rank_ic)}
        return tuple(view for view in self.VIEWS if has.get(view, True))

    def loaded(self) -> None:
        self.app.model, self._cell, self._threshold = self.result.graded, (0, 0), 0
        self._tracks: dict[tuple[str, str], forecast.Track] = {}
        if self.run and self.result.forecasts_values:
            self._symbols = forecast.symbols(self.run.table("predictions"))
            self._symbol = self._symbols[0]
            self._horizon, seconds = max(self._track.actual), self._track.seconds
            whole = Span.over(seconds[0], seconds[-1], float(np.median(np.diff(seconds))))
            known = seconds[np.isfinite(self._track.actual[self._horizon])]
            self._span = replace(whole, cursor=known.max(initial=seconds[0])).zoomed(forecast.SHOWN / len(seconds))

    @property
    def _track(self) -> forecast.Track:
        assert self.run
        if (key := (self._model, self._symbol)) not in self._tracks:
            self._tracks = {
                key: forecast.read_track(self.run.table("predictions"), self.result, self._model, self._symbol)
            }
        return self._tracks[key]

    def _forecast_view(self) -> RenderableType:
        style, result, track, span = self.style, self.result, self._track, self._span
        layout = Layout()
        layout.split_column(
            Layout(forecast.against_actual(style, result, track, self._horizon, span.shown, span.cursor)),
            Layout(forecast.readout(style, result, track, self._horizon, span.cursor), size=1),
        )
        return layout

    def action_symbol(self) -> None:
        self._symbol = cycled(self._symbols, self._symbol)
        self.redraw()

    def action_zoom(self, factor: float) -> None:
        self._span = self._span.zoomed(factor)
        self.redraw()

    @property
    def _model(self) -> str:
        return self.chosen_among(self.result.models)

    @property
    def _labels(self) -> list[str]:
        return self.result.details.classes

    def draw_results(self) -> None:
        self.show_views(Text.assemble(("model ", self.style.muted), plain(self._model, "bold")))
        table = titled(self.query_one(ArrowTable), self.TITLES[self.view])
        rows, formats = _TABLES[self.view](self.style, self.result, self._model) if self.view in _TABLES else ([], {})
        table.display, self.picture.display = bool(rows), not rows
        if self.view not in _TABLES:
            content = getattr(self, f"_{self.view.lower()}_view")()
            self.picture.show(content, fills=isinstance(content, Layout))
        elif not rows:
            self.picture.show(self.empty(f"{self._model} has nothing to list here. Press m for another model."))
        elif self._listed != (listed := (self.run, self.view, list(rows[0]), self._model, self.style)):
            same_columns, self._listed = self._listed[:3] == listed[:3], listed
            table.show(pa.Table.from_pylist(rows), formats=formats, keep_order=same_columns)

    def _verdict_view(self) -> RenderableType:
        style, result, model = self.style, self.result, self._model
        tables: list[RenderableType] = [evaluation.scores(style, result)]
        if model in result.backtests or model in result.execution:
            tables.append(waterfall.costs(style, result, model))
        if paired := understanding.comparisons(style, result):
            tables.append(paired)
        if result.models[model].is_agent:
            charts: list[RenderableType] = []
            tables.insert(0, backtest.seeds(style, result))
        elif self._labels:
            charts = [evaluation.model_confusion(style, result, model), evaluation.roc(style, result, model)]
            charts += [evaluation.class_shares(style, result.labels)]
        else:
            charts = [*forecast.errors(style, result, model)]
        if result.models[model].layers is not None:
            charts.append(evaluation.layers(style, model, result.models[model]))
        return spaced(
            [
                evaluation.verdict(style, result),
                Flow(tables, 72),
                evaluation.assumptions(style, result),
                Flow(charts, max(self.size.width // 2 - 4, 38)),
            ]
        )

    def _confusion_view(self) -> RenderableType:
        if not self._labels:
            return self.empty("This study forecasts returns, so it has no classes. See Curves.")
        hint = Text(
            "\nArrows move; Enter lists the samples.\nShading is the share of each true class.", self.style.muted
        )
        matrix = Group(evaluation.model_confusion(self.style, self.result, self._model, self._cell), hint)
        return self._beside(matrix, evaluation.roc(self.style, self.result, self._model))

    def _beside(self, left: RenderableType, plot: Plot) -> Layout:
        layout = Layout()
        layout.split_row(Layout(left, size=42), Layout(plot))
        return layout

    def _curves_view(self) -> RenderableType:
        if self._labels:
            curves = (evaluation.roc, evaluation.precision_recall, evaluation.calibration)
            plots = [plot(self.style, self.result, self._model) for plot in curves]
        else:
            plots = forecast.errors(self.style, self.result, self._model)
        first, *others = map(Layout, plots)
        if not others:
            return first
        layout, right = Layout(), Layout()
        right.split_column(*others)
        layout.split_row(first, right)
        return layout

    def _threshold_view(self) -> RenderableType:
        table = self.result.details.models[self._model].thresholds
        self._threshold = min(self._threshold, len(table) - 1)
        chosen, classes = table[self._threshold], self._labels or ["loss", "const", "gain"]

        counts = np.array([row.counts for row in table])
        predicted = counts[:, :, ::2].sum(axis=(1, 2)) / counts.sum(axis=(1, 2))
        judged = counts[:, [0, -1], ::2].sum(axis=(1, 2))  # predictions of a direction, where the price moved
        right = (counts[:, 0, 0] + counts[:, -1, 2]) / judged.clip(min=1)
        title = f"Threshold {chosen.threshold:.3f}, validation rows"
        matrix = evaluation.confusion(self.style, title, chosen.counts, classes, ["loss", "const", "gain"])
        summary = f"\n{predicted[self._threshold]:.0%} of rows get a prediction.\n"
        if judged[self._threshold]:
            summary += f"Of {judged[self._threshold]:,} on a move, {right[self._threshold]:.1%} are right.\n"
        places = [row.threshold for row in table]
        series = [
            Series("right", places, np.where(judged < _FEWEST_JUDGED, np.nan, right)),
            Series("predicted", places, predicted),
        ]
        plot = Plot(self.style, "By threshold", series, y_axis=axes.percents, y_range=(0, 1), cursor=chosen.threshold)
        return self._beside(
            Group(matrix, Text(summary), Text("Left and right move the threshold.", self.style.muted)), plot
        )

    def _decay_view(self) -> RenderableType:
        if found := understanding.decay(self.style, self.result, self._model, height=max(self.size.height - 18, 13)):
            return spaced(found)
        if self.result.decay:
            return self.empty(f"{self._model} predicts the same for every row. Press m for another model.")
        return self.empty("This run is from an earlier release. Re-price it, on screen 7, to see its decay.")

    def action_model(self) -> None:
        if self.run:
            self.app.model = cycled(list(self.result.models), self._model)
            self.redraw()
            self.focus_main()

    def action_move(self, down: int, right: int) -> None:
        if self.run and self.view == "Threshold":
            self._threshold = max(self._threshold + right - down, 0)
        elif self.run and self.view == "Forecast":
            self._span, self._horizon = self._span.moved(right), cycled(list(self._track.actual), self._horizon, -down)
        elif self.run and self.view == "Confusion" and self._labels:
            self._cell = ((self._cell[0] + down) % len(self._labels), (self._cell[1] + right) % len(self._labels))
        self.redraw()

    def on_click(self, event: Click) -> None:
        if cell := event.style.meta.get("cell"):
            self._cell = (cell[0], cell[1])
            self.redraw()

    def action_samples(self) -> None:
        import polars as pl

        from lobtui.data.local_times import local_time

        if self.run is None or not self._labels:
            return
        label, predicted = (self._labels[k] for k in self._cell)
        cell = {"model": self._model, "split": self.result.details.split, "label": label, "predicted": predicted}
        scan = pl.scan_parquet(self.run.table("predictions"), glob=False).filter(**cell)
        local = local_time(self.result.details.timezone)
        rows = scan.select(
            "symbol",
            "date",
            local.dt.time().alias("time"),
            "seq",
            pl.col("score", "move_bps").cast(pl.Float64).round(3),
        )

        def show(found: pl.DataFrame) -> None:
            count = f"The first {found.height:,}" if found.height == _MOST_LISTED else f"{found.height:,}"
            heading = f"{count} samples that were {label}, and predicted {predicted}"
            self.app.push_screen(SampleList(heading, found.to_arrow(), self.result.details.interval))

        self.background("samples", rows.head(_MOST_LISTED).collect, show)

    def action_confirm(self) -> None:
        from lobtui.jobs import confirming

        run, session = self.app.require_run(), self.app.session
        confirm = partial(confirming.confirm, session.workspace, session.stored, run, session.plugins)
        question = f"Score run {run.id[-4:]} on its test rows? That counts as a look, and cannot be taken back."
        self.app.push_screen(Confirm(question, partial(self.app.start, confirm)))

    def action_export(self) -> None:
        from lobtui.jobs import tasks
        from lobtui.pipeline import exports

        if (run := self.run) is None:
            raise InputError("There are no predictions to export.")

        session, model = self.app.session, self._model

        def write(path: Path) -> None:
            if path.suffix.lower() == ".onnx":
                tasks.export_onnx(session.workspace, run, model, path, session.plugins, self.app.while_wanted)
            else:
                exports.results(run, "predictions", path)

        formats = "Predictions: .csv, .json or .parquet. The model itself: .onnx"
        self.ask_to_export(f"predictions-{run.id}.parquet", write, formats)
