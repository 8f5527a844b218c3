"""What explains a model: paired tests, the decay of its signal, importance, and what drove one prediction."""

from collections.abc import Callable
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from lobtui.charts import axes
from lobtui.charts.layout import Flow, spaced
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, Formats, compact, number, plain
from lobtui.results.models import Estimate
from lobtui.results.run import RunResult
from lobtui.results.understanding import Decay, DecayPoint, Driver, Explanation, ModelDecay, Pairing

_LISTED = 15  # columns
Curve = Callable[[ModelDecay], list[DecayPoint]]


def difference_cells(style: ChartStyle, estimate: Estimate | None) -> list[Text]:
    """The cells for a difference, its interval and what that shows."""
    if estimate is None:
        return [Text("-"), Text("-"), Text("too few rows", style.muted)]
    finding = Text("not clear", style.muted)
    if estimate.low > 0 or estimate.high < 0:
        finding = style.signed(estimate.value, "better" if estimate.low > 0 else "worse")
    form = "+.4f" if abs(estimate.value) < 0.01 else "+.3f"
    return [Text(f"{estimate.value:{form}}"), Text(f"{estimate.low:{form}} to {estimate.high:{form}}"), finding]


def comparisons(style: ChartStyle, result: RunResult) -> Table | None:
    rows = [
        [plain(name, "bold" if name == result.graded else ""), own.against, *difference_cells(style, own.difference)]
        for name, own in result.comparisons.items()
    ]
    columns = ["model", "against", "dir. AUC" if result.details.classes else "R²", "95% interval", ""]
    title = "Paired with the best other baseline on validation"
    return style.table(columns, rows, title, left=2) if rows else None


def pairing(style: ChartStyle, found: Pairing) -> RenderableType:
    title = f"{found.run[-4:]} {found.model} against {found.against_run[-4:]} {found.against_model}"
    notes = [plain(note, style.warn) for note in found.notes]
    if not found.tests:
        return Group(plain(title, "bold"), *notes)
    rows = [
        [
            f"{test.labels_of[-4:]}'s" if len(found.tests) > 1 else "the same",
            number(test.auc),
            number(test.against_auc),
            *difference_cells(style, test.difference),
        ]
        for test in found.tests
    ]
    columns = ["labels", "dir. AUC", "against", "difference", "95% interval", ""]
    return Group(style.table(columns, rows, f"{title}, paired on {found.rows:,} {found.split} rows"), *notes)


def decay(
    style: ChartStyle, result: RunResult, name: str, plots: bool = True, height: int = 13
) -> list[RenderableType]:
    """Table one model's curves, and plot every model's. A constant predictor has none, nor has a run of 0.2.0."""
    found = result.decay
    if found is None or name not in found.models:
        return []
    curves: dict[str, Curve] = {"delay": lambda own: own.by_delay, "horizon": lambda own: own.by_horizon}
    pays_above = found.spread_bps if _shows_skill(result, name) else None
    tables = [_decay_table(style, found, name, by, curve, pays_above) for by, curve in curves.items()]
    note = "A delay starts the label's horizon so much later."
    if found.spread_bps is not None:
        note += (
            " bp is the mean move the way that the score points, on all rows and on the tenth with the largest "
            f"scores. A round trip pays a spread of {found.spread_bps:.2f} bp, and fees."
        )
    charts = [Flow([_decay_plot(style, found, by, curve, height) for by, curve in curves.items()], 36)] if plots else []
    return [Group(Flow(tables, 36), plain(note, style.muted)), *charts]


def _shows_skill(result: RunResult, name: str) -> bool:
    """Without skill, a move that is larger than the spread is luck."""
    if name == result.graded and result.verdict.grade in ("leak", "inconclusive", "no-skill"):
        return False
    skill = result.models[name].skill
    return skill is not None and skill.low > (0.5 if result.details.classes else 0)


def _setting(found: Decay, point: DecayPoint) -> str:
    if found.unit != "ms" or not point.at:
        return compact(point.at)
    return f"{point.at / 1000:g} s" if point.at >= 1000 else f"{point.at:g} ms"


def _decay_table(style: ChartStyle, found: Decay, name: str, by: str, curve: Curve, pays_above: float | None) -> Table:
    def bps(value: float | None) -> Text:
        pays = value is not None and pays_above is not None and value > pays_above
        return Text(number(value, "+.2f"), f"bold {style.good}" if pays else "")

    rows = [
        [_setting(found, point), number(point.direction_auc), bps(point.bps), bps(point.strongest_bps)]
        for point in curve(found.models[name])
    ]
    columns = [by if found.unit == "ms" else found.unit, "dir. AUC", "bp", "top 10%"]
    shown = 2 if found.spread_bps is None else None
    return style.table(columns[:shown], [row[:shown] for row in rows], f"{name} by {by}")


def _decay_plot(style: ChartStyle, found: Decay, by: str, curve: Curve, height: int) -> Plot:
    series = []
    for name, model in found.models.items():
        known = {place: point.direction_auc for place, point in enumerate(curve(model)) if point.direction_auc}
        series.append(Series(name, list(known), list(known.values())))
    settings = [_setting(found, point).replace(" ", "") for point in curve(next(iter(found.models.values())))]
    return Plot(style, f"Dir. AUC by {by}", series, axes.named(settings), level=0.5, height=height)


def importance(style: ChartStyle, result: RunResult, name: str) -> RenderableType | None:
    details, measure = result.details.models[name], "dir. AUC" if result.details.classes else "R²"
    if not details.importance:
        return None

    def table(kind: str, losses: dict[str, float]) -> Table:
        ranked, most = sorted(losses.items(), key=lambda item: -item[1])[:_LISTED], max(*losses.values(), 1e-12)
        rows = [(own, style.bar_cell(loss / most, 8, style.series[0]), f"{loss:+.4f}") for own, loss in ranked]
        return style.table([_counted(kind, len(rows), len(losses)), "", "lost"], rows, left=2)

    tables = [table("group", details.importance)]
    tables += [table("column", details.column_importance)] if details.column_importance else []
    note = f"The {measure} that is lost on validation rows when an input is moved out of step with the others."
    return Group(plain(f"{name}: permutation importance", "bold"), Flow(tables, 36), plain(note, style.muted))


def importance_rows(style: ChartStyle, result: RunResult, name: str) -> tuple[list[dict[str, Any]], Formats]:
    """Every group and then every column, as a list that a screen can sort, and how its numbers are written."""
    details, lost = result.details.models[name], "dir. AUC lost" if result.details.classes else "R² lost"
    most = max([*details.importance.values(), *details.column_importance.values(), 1e-12])
    rows = [
        {"kind": kind, "input": own, lost: loss, "of the most": loss / most}
        for kind, losses in (("group", details.importance), ("column", details.column_importance))
        for own, loss in sorted(losses.items(), key=lambda item: -item[1])
    ]
    return rows, {
        lost: lambda loss: Text(f"{loss:+.4f}"),
        "of the most": lambda share: Text(style.bar(share, 16).ljust(16), style.series[0]),
    }


def _counted(kind: str, shown: int, total: int) -> str:
    return kind if shown == total else f"{shown} of {total} {kind}s"


def explanation(style: ChartStyle, found: Explanation) -> RenderableType:
    most = max(*(abs(driver.effect) for driver in found.columns + found.groups), 1e-12)

    def cells(driver: Driver) -> list[object]:
        bar = style.bar(abs(driver.effect) / most, 10)
        return [driver.name, style.signed(driver.effect, bar), style.signed(driver.effect, f"{driver.effect:+.3f}")]

    columns = [
        [*cells(own), "missing" if own.value is None else compact(own.value), number(own.scaled, "+.1f")]
        for own in found.columns[:_LISTED]
    ]
    listed = _counted("column", len(columns), len(found.columns))
    tables = [
        style.table([listed, "", "effect", "value", "z"], columns, left=2),
        style.table(["group", "", "effect"], map(cells, found.groups), left=2),
    ]
    heading = f"{found.model} scored {found.score:+.3f} at seq {found.seq:,} of {found.symbol} {found.date}"
    note = (
        "An effect is the score, less what it would be with that input at its training mean throughout the history "
        "that the model reads. Effects need not sum to the score."
    )
    return spaced([plain(heading, "bold"), Flow(tables, 58), plain(note, style.muted)])
