"""A sweep: its leaderboard, the score against each key, a heat map of two, and one trial."""

import math
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from rich.console import Group, RenderableType
from rich.table import Table
from rich.text import Text

from lobtui.charts import axes, runs, training
from lobtui.charts.layout import Flow, spaced
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, duration, number, plain
from lobtui.events.fold import RunState
from lobtui.events.types import Tried
from lobtui.sessions.folders import Run
from lobtui.sessions.trials import Trial
from lobtui.study import trials
from lobtui.text import counted

# For each way to rank: the column's heading, and what it means.
RANKS = {
    "direction_auc": ("dir. AUC", "direction AUC"),
    "r2": ("R²", "out-of-sample R²"),
    "direction_auc_low": ("AUC at least", "the low end of the 95% interval of direction AUC"),
    "net": ("net a day", "net return a day"),
    "saving": ("saving, bp", "the saving over the same schedule with no signal"),
}


def shown(value: Any) -> str:
    """A swept value. One that a search drew from a range has too many figures to read."""
    drawn = isinstance(value, float) and len(f"{value:.12g}") > 10
    return runs.setting(float(f"{value:.3g}") if drawn else value)


@dataclass(frozen=True)
class Scale:
    """A key's values along an axis, or in a few bins."""

    values: list[Any]

    @property
    def numeric(self) -> bool:
        return all(isinstance(value, int | float) and not isinstance(value, bool) for value in self.values)

    @property
    def logarithmic(self) -> bool:
        return self.numeric and 0 < 20 * min(self.values) < max(self.values)

    @property
    def distinct(self) -> list[Any]:
        found = list({repr(value): value for value in self.values}.values())
        return sorted(found) if self.numeric else found

    def places(self) -> tuple[list[float], axes.Axis]:
        distinct = self.distinct
        if not self.numeric or len(distinct) <= 6:
            return [distinct.index(value) for value in self.values], axes.named(list(map(shown, distinct)))
        if not self.logarithmic:
            return self.values, axes.numbers
        return list(map(math.log10, self.values)), lambda *span: [
            (at, f"{10**at:.2g}") for at, _ in axes.numbers(*span)
        ]

    def bins(self, most: int) -> tuple[list[int], list[str]]:
        """Each value's bin, and each bin's name. Numbers that are too many share bins, named by their least."""
        distinct = self.distinct
        size = -(-len(distinct) // most) if self.numeric else 1
        names = [f"{shown(value)}+" if size > 1 else shown(value) for value in distinct[::size]]
        return [distinct.index(value) // size for value in self.values], names


@dataclass(frozen=True)
class Board:
    style: ChartStyle
    state: RunState

    @property
    def keys(self) -> list[str]:
        return self.state.plan.keys if self.state.plan else []

    @property
    def _rank(self) -> str:
        return self.state.plan.rank if self.state.plan else "direction_auc"

    @property
    def scored(self) -> list[Tried]:
        return [tried for _, tried in sorted(self.state.trials.items()) if tried.score is not None]

    def status(self, tried: Tried) -> str:
        if self.state.won and self.state.won.number == tried.number:
            return "winner"
        return "unfinished" if tried.status == "running" and self.state.status != "running" else tried.status

    def score(self, value: float | None) -> str:
        return number(value, {"net": "+.3%", "r2": "+.4f", "saving": "+.3f"}.get(self._rank, ".4f"))

    def summary(self) -> Text:
        plan, counts = self.state.plan, Counter(map(self.status, self.state.trials.values()))
        counts["finished"] += counts.pop("winner", 0)
        told = [
            f"{counts[status]:,} {status}"
            for status in ("finished", "running", "unfinished", "pruned", "failed")
            if counts[status]
        ]
        size = f"{counted(plan.trials, 'trial')} by {plan.search}" if plan else "starting"
        return plain(f"{size}: {', '.join(told)}" if told else size)

    def ranking(self) -> Text:
        text, lengths = f"Ranked on validation rows, by {RANKS[self._rank][1]}", {_days(t) for t in self.scored}
        if self._rank == "net" and len(lengths) == 1:
            (days,) = lengths
            text += ", with part of a day as a whole one" if days == "-" else f", over {days} day{'s' * (days != '1')}"
        return plain(f"{text}.", self.style.muted)

    def figures(self, tried: Tried) -> dict[str, tuple[float | None, str]]:
        """A trial's score and what lies behind it, by heading: each number, and how it is written."""
        found = {RANKS[self._rank][0]: (tried.score, self.score(tried.score))}
        if self._rank == "direction_auc_low":
            found["dir. AUC"] = tried.value, self.score(tried.value)
        if self._rank == "net":
            total = None if tried.score is None or tried.days is None else tried.score * tried.days
            found |= {"total": (total, self.score(total)), "days": (tried.days, _days(tried))}
        return found

    def headings(self) -> list[str]:
        return ["trial", "status", *self.figures(Tried(0, {})), *runs.short_keys(self.keys).values(), "model"]

    def cells(self, tried: Tried) -> list[Text]:
        style, status = self.style, self.status(tried)
        colour = {"winner": f"bold {style.good}", "pruned": style.muted, "unfinished": style.warn}.get(status)
        figures = [text for _, text in self.figures(tried).values()]
        rest = [*figures, *(shown(tried.values.get(key)) for key in self.keys), tried.model]
        return [plain(tried.number), plain(status, colour or style.status(status)), *map(plain, rest)]

    def leaderboard(self, most: int | None = None) -> Table:
        return self.style.table(self.headings(), map(self.cells, self.state.leaderboard()[:most]), left=2)

    def against(self, key: str, height: int = 12) -> Plot:
        scored = self.scored
        x, axis = Scale([tried.values[key] for tried in scored]).places() if scored else ([], axes.numbers)
        y, margin = [tried.score or 0 for tried in scored], (max(x, default=0) - min(x, default=0)) / 12 or 1
        best = [y.index(max(y))] if y else []
        series = [
            Series("", [x[i] for i in best], [y[i] for i in best], "points", self.style.good, "*"),
            Series("", x, y, "points", self.style.series[0], "o" if self.style.glyphs == "ascii" else "•"),
        ]
        y_axis, span = axes.percents if self._rank == "net" else axes.numbers, (min(x, default=0), max(x, default=0))
        title = f"{RANKS[self._rank][0]} by {key}"
        return Plot(self.style, title, series, axis, y_axis, (span[0] - margin, span[1] + margin), height=height)

    def heat_map(self, down: str, across: str, rows: int = 12, columns: int = 7) -> RenderableType:
        scored = self.scored
        if not scored:
            return Text("No trial has a score yet.", self.style.muted)
        (of_row, row_names), (of_column, column_names) = (
            Scale([tried.values[key] for tried in scored]).bins(most) for key, most in ((down, rows), (across, columns))
        )
        ordered = sorted(zip((tried.score or 0 for tried in scored), of_row, of_column, strict=True))
        best = {(row, column): score for score, row, column in ordered}
        low, high = min(best.values()), max(best.values())

        def cell(score: float | None) -> Text:
            if score is None:
                return Text("-  ", self.style.muted)
            shade = self.style.shade(self.style.series[0], (score - low) / (high - low or 1))
            return Text(f"{'*' if score == high else ' '}{self.score(score)} ", shade if self.style.colour else "")

        body = [[name, *(cell(best.get((r, c))) for c in range(len(column_names)))] for r, name in enumerate(row_names)]
        title = plain(f"Best {RANKS[self._rank][0]}: {down} down, {across} across", "bold")
        return Group(title, self.style.table(["", *column_names], body))

    def trial(self, sweep: Run, tried: Tried) -> Group:
        facts = [self.status(tried)]
        if tried.score is not None:
            facts.append(f"{RANKS[self._rank][0]} {self.score(tried.score)} with {tried.model}")
        if tried.seconds >= 1:
            facts.append(f"trained for {duration(tried.seconds)}")
        options = shlex.join(word for setting in trials.settings(tried.values) for word in ("--set", setting))
        curves = [training.curve(self.style, fit) for fit in Trial.of(sweep, tried.number).state().fits.values()]
        about = [plain(", ".join(facts)), plain(options, self.style.muted)]
        if tried.message:
            about.append(plain(tried.message))
        return spaced([Group(*about), Flow(curves, 50) if curves else None])


def sections(style: ChartStyle, state: RunState, full: bool) -> Iterator[RenderableType | None]:
    """Give the sections of a sweep's report that come ahead of its winner's."""
    board = Board(style, state)
    heading = Group(board.summary(), board.ranking())
    yield Group(heading, plain(state.message)) if state.message else heading
    yield board.leaderboard(None if full else 10) if state.trials else None
    failures: dict[str, list[int]] = {}
    for tried in state.leaderboard():
        if tried.status == "failed":
            failures.setdefault(tried.message, []).append(tried.number)
    lines = [plain(f"{_numbered(numbers)}: {message}", style.bad) for message, numbers in failures.items()]
    yield Group(*lines[: None if full else 5]) if lines else None
    if board.scored:
        yield Flow([board.against(key) for key in board.keys])
        yield board.heat_map(board.keys[0], board.keys[1]) if len(board.keys) > 1 else None


def _days(tried: Tried) -> str:
    return number(tried.days, ".4g" if tried.days and tried.days >= 1 else ".3f")


def _numbered(numbers: Sequence[int]) -> str:
    return f"Trial {numbers[0]} and {len(numbers) - 1:,} more" if len(numbers) > 1 else f"Trial {numbers[0]}"
