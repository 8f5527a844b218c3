"""The verdict, and how well each model predicts."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from rich.console import Group, RenderableType
from rich.style import Style
from rich.table import Table
from rich.text import Text

from lobtui.charts import figures
from lobtui.charts.layout import Bullets
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, Formats, number, plain, significant
from lobtui.results.models import ClassCurves, GroupScores, ModelResult, SeedScores
from lobtui.results.run import RunResult, RunSummary, StudyResult

_HEADINGS = {
    "direction_auc": "dir. AUC",
    "auc": "AUC",
    "f1": "macro F1",
    "mcc": "MCC",
    "r2": "R²",
    "mse": "MSE",
    "mae": "MAE",
    "net": "part of net",  # over the starting capital, so it shrinks as the capital is lost
}
_FORMS = {"accuracy": ".1%", "r2": "+.2%", "rows": ","}

_GROUP_SCORES = ("accuracy", "r2", "net", "direction_auc_alone", "accuracy_alone", "r2_alone")  # where a study has them


def _heading(key: str) -> str:
    if key.endswith("_alone"):
        return f"{_heading(key.removesuffix('_alone'))} alone"
    return _HEADINGS.get(key, key)


def _score(key: str, value: float | None) -> str:
    if key in ("mse", "mae", "bias"):  # in the series' own units, so of any size
        return significant(value, 2, "+") if key == "bias" else significant(value, 4)
    return number(value, _FORMS.get(key.removesuffix("_alone"), ".3f"))


def verdict(style: ChartStyle, result: StudyResult) -> RenderableType:
    found, notes, remarks, why = result.verdict, ["dev"] if result.dev else [], [], []
    if isinstance(result, RunSummary):
        data = f"{result.data}, SIMULATED" if result.simulated else result.data
        notes, remarks = [data, *notes, result.leak_check], result.remarks
        why = [figures.why_graded(result)]
    badge = plain(f" {found.grade.upper()} ", f"bold reverse {style.grade(found.grade)}")
    heading = Text.assemble(badge, " ", plain(found.model or "", "bold"), plain("  " + ", ".join(notes), style.muted))
    first_caution = len(found.reasons) - found.cautions
    deciding = found.deciding or first_caution  # older runs do not say
    sections = {
        "": (found.reasons[:deciding] + why, ""),
        "Also": (found.reasons[deciding:first_caution], ""),
        "Cautions": (found.reasons[first_caution:], style.warn),
        "Notes": (remarks, style.muted),
    }
    parts: list[RenderableType] = [heading]
    if isinstance(result, RunSummary):
        parts.append(figures.key_figures(style, result))
    for title, (sentences, colour) in sections.items():
        if title and sentences:
            parts.append(Text(title, f"bold {colour or style.muted}"))
        if sentences:
            ink = style.muted if title == "Notes" else ""
            parts.append(Bullets([plain(sentence, ink) for sentence in sentences], colour or style.muted))
    return Group(*parts)


def assumptions(style: ChartStyle, result: StudyResult) -> Table | None:
    rows = [
        (each.name, plain(f"{each.source} !", style.warn) if each.doubt else each.source, each.value)
        for each in result.verdict.assumptions
    ]
    doubted = any(each.doubt for each in result.verdict.assumptions)
    title = "Assumptions (! rules out tradable)" if doubted else "Assumptions"
    return style.table(["fact", "source", "value"], rows, title, left=3) if rows else None


def class_shares(style: ChartStyle, labels: dict[str, int]) -> Table:
    total = sum(labels.values())
    rows = [
        (name, style.bar_cell(n / total, 20, style.series[0]), f"{n:,}", f"{n / total:.1%}")
        for name, n in labels.items()
    ]
    return style.table(["class", "", "rows", "share"], rows, "Classes", left=2)


def scores(style: ChartStyle, result: RunResult) -> Table:
    split = result.split
    if result.details.classes:
        keys, units = ["direction_auc", "auc", "accuracy", "f1", "mcc"], ""
    else:
        keys, units = ["r2", "mse", "mae", "bias", "direction_auc"], f", errors in {result.details.units}"
    rows: list[Sequence[object]] = []
    for name, model in result.models.items():
        skill, cells = model.skill, [_score(key, getattr(model.scores(split), key)) for key in keys]
        interval = f"{_score(keys[0], skill.low)} to {_score(keys[0], skill.high)}" if skill else "-"
        rows.append([plain(name, "bold" if name == result.graded else ""), cells[0], interval, *cells[1:]])
        if model.seeds and (seeds := model.seeds.get(split)):
            rows.append([Text(cell, style.muted) for cell in _over_seeds(seeds, keys)])
    columns = ["model", _heading(keys[0]), "95% interval", *map(_heading, keys[1:])]
    return style.table(columns, rows, f"Scores on {result.rows[split]:,} {split} rows{units}")


def _over_seeds(seeds: dict[str, SeedScores], keys: list[str]) -> list[str]:
    """Make the row of a population's mean scores, with the standard deviation of the first."""
    means = [_score(key, seeds[key].mean) if key in seeds else "" for key in keys]
    first = seeds.get(keys[0]) or seeds["mse"]
    return [f"  mean of {len(first.values)}", means[0], f"sd {significant(first.deviation)}", *means[1:]]


def layers(style: ChartStyle, name: str, model: ModelResult) -> Table:
    rows = [*((layer, f"{size:,}") for layer, size in model.layers or ()), ("total", f"{model.parameters:,}")]
    title = f"{name}: {model.steps:,} steps in {model.train_seconds:.1f} s, {model.path} path"
    return style.table(["layer", "parameters"], rows, title)


def confusion(
    style: ChartStyle,
    title: str,
    counts: Any,
    classes: list[str],
    predicted: list[str],
    selected: tuple[int, int] | None = None,
) -> RenderableType:
    """Draw a confusion matrix, shaded by share of the true class, with recall and precision in its margins."""
    matrix = np.array(counts)
    width = max(len(f"{matrix.max():,}") + 3, 8)
    hits = {name: matrix[classes.index(name), predicted.index(name)] for name in classes}

    def share(hits: int, total: int) -> str:
        return f"{hits / total:.1%}" if total else "-"

    def cell(i: int, j: int) -> Text:
        count, chosen = matrix[i, j], selected == (i, j)
        shade = style.shade(style.good if predicted[j] == classes[i] else style.bad, count / max(matrix[i].sum(), 1))
        written = f"[{count:,}]" if chosen else f"{count:,}"
        return Text(f"{written:^{width}}", shade + Style(bold=chosen, meta={"cell": (i, j)}), justify="left")

    table = Table(box=None, padding=0, title=plain(title, "bold"), title_justify="left", header_style=style.muted)
    table.min_width = len(title)
    table.add_column(Text("true   "))
    for name in predicted:
        table.add_column(plain(name), justify="center", width=width)
    table.add_column(Text(" recall"), justify="right")
    for i, name in enumerate(classes):
        cells = (cell(i, j) for j in range(len(predicted)))
        table.add_row(plain(name, style.muted), *cells, Text(share(hits[name], matrix[i].sum())))
    precision = (share(hits[name], matrix[:, j].sum()) if name in hits else "" for j, name in enumerate(predicted))
    table.add_row(
        Text("prec.", style.muted), *map(Text, precision), Text(share(sum(hits.values()), matrix.sum()), "bold")
    )
    return table


def model_confusion(
    style: ChartStyle, result: RunResult, name: str, selected: tuple[int, int] | None = None
) -> RenderableType:
    split, classes = result.details.split, result.details.classes
    counts = result.models[name].scores(split).confusion
    return confusion(style, f"{name}: predicted class, {split} rows", counts, classes, classes, selected)


def _per_class(style: ChartStyle, result: RunResult, name: str) -> list[tuple[str, str, ClassCurves]]:
    colours = {"loss": style.bad, "const": style.series[0], "gain": style.good}
    return [(label, colours[label], curve) for label, curve in result.details.models[name].curves.items()]


def roc(style: ChartStyle, result: RunResult, name: str) -> Plot:
    grid, curves = np.linspace(0, 1, 101), _per_class(style, result, name)
    series = [Series(f"{label} {c.auc:.3f}", grid, c.roc, colour=colour) for label, colour, c in curves]
    return Plot(
        style,
        f"{name}: ROC, with each AUC",
        [*series, Series("", grid[::5], grid[::5], "points", style.muted)],
        x_range=(0, 1),
        y_range=(0, 1),
    )


def precision_recall(style: ChartStyle, result: RunResult, name: str) -> Plot:
    grid, curves = np.linspace(0, 1, 101), _per_class(style, result, name)
    series = [Series(label, grid[1:], c.precision[1:], colour=colour) for label, colour, c in curves]
    return Plot(style, "Precision by recall", series, x_range=(0, 1), y_range=(0, 1))


def calibration(style: ChartStyle, result: RunResult, name: str) -> Plot:
    curves = _per_class(style, result, name)
    series = [Series(label, c.predicted, c.observed, colour=colour) for label, colour, c in curves]
    diagonal = np.linspace(0, max((max(c.predicted) for _, _, c in curves), default=1), 21)
    return Plot(
        style, "Calibration: share by probability", [*series, Series("", diagonal, diagonal, "points", style.muted)]
    )


def breakdowns(style: ChartStyle, result: RunResult, name: str) -> list[Table]:
    tables = []
    for by, rows in result.details.models[name].by.items():
        if len(rows) > 1:
            keys = _group_scores(rows)
            cells = [[_group(row, by), *(_group_score(style, key, getattr(row, key)) for key in keys)] for row in rows]
            tables.append(style.table([by, *map(_heading, keys)], cells, f"{name} by {by}"))
    return tables


def breakdown_rows(style: ChartStyle, result: RunResult, name: str) -> tuple[list[dict[str, Any]], Formats]:
    """All the breakdowns as one list that a screen can sort, and how its numbers are written."""
    groups = [(by, row) for by, rows in result.details.models[name].by.items() if len(rows) > 1 for row in rows]
    keys = _group_scores([row for _, row in groups])
    listed = [
        {"by": by, "group": _group(row, by)} | {_heading(key): getattr(row, key) for key in keys} for by, row in groups
    ]
    return listed, {_heading(key): partial(_group_score, style, key) for key in keys}


def _group_scores(rows: list[GroupScores]) -> list[str]:
    known = [key for key in _GROUP_SCORES if any(getattr(row, key) is not None for row in rows)]
    return ["rows", "direction_auc", *known]


def _group(row: GroupScores, by: str) -> str:
    return f"{getattr(row, by)} (held out)" if row.held_out else getattr(row, by)


def _group_score(style: ChartStyle, key: str, value: float | None) -> Text:
    return style.percent(value) if key == "net" else Text(_score(key, value))
