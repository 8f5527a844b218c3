"""A list of runs, for the command line and the Runs screen."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from rich.console import Console, ConsoleOptions, Group, RenderResult
from rich.padding import Padding
from rich.text import Text

from lobtui.charts.style import ChartStyle, number, plain
from lobtui.sessions.views import Listing

_LONGEST_VALUE, _SHORTEST_NAME, _GAP = 24, 13, 2
_LEAST_CHANGED = 12  # columns, which hold one short setting
_IN_DATA = ("data.symbols", "data.start", "data.end")  # which the description of the data gives already
_NARROW_CELLS = {"study": 16, "data": 13, "model": 10}
_WIDE_CELLS = {"study": 26, "data": 36, "model": 12, "tags": 20, "changed": 48}
_REMARKS = ("changed", "tags", "note")


def setting(value: Any) -> str:
    """A study key's value, short enough for a cell."""
    if isinstance(value, list):
        return ",".join(map(setting, value))
    text = f"{value:.6g}" if isinstance(value, float) else str(value).lower() if isinstance(value, bool) else str(value)
    text = " ".join(text.split()) if value is not None else ""
    return (text if len(text) <= _LONGEST_VALUE else text[: _LONGEST_VALUE - 2] + "..") or "unset"


def setting_of(row: Listing, key: str) -> str:
    return setting(row.settings[key]) if key in row.settings else "-"


def short_keys(keys: Iterable[str], taken: Iterable[str] = ()) -> dict[str, str]:
    """Shorten each key to its last word, unless another ends in the same, or the word says nothing alone."""
    ends = {key: key.rpartition(".")[2] for key in keys}
    counts = Counter([*ends.values(), "kind", "sql", "enabled", *taken])
    return {
        key: end if counts[end] == 1 and "," not in key else key.removeprefix("models.") for key, end in ends.items()
    }


def changes(row: Listing, whole: bool = False) -> str:
    """The settings that a run changed: with their whole keys, or in short."""
    if whole:
        return " ".join(f"{key}={setting(value)}" for key, value in row.changed.items())
    shown = {key: setting(value) for key, value in row.changed.items() if key not in _IN_DATA}
    for key in [key for key in shown if key.startswith("sweep.")]:
        del shown[key]
        shown[key.removeprefix("sweep.")] = "swept"
    names = short_keys(shown)
    first_what_differs = sorted(shown, key=lambda key: key == "only")
    return " ".join(f"{names[key]}={shown[key]}" for key in first_what_differs)


def data(row: Listing, short: bool = False) -> str:
    """What a run read. In short, its dates are years."""
    if not short:
        return f"{row.data} (simulated)" if row.simulated else row.data
    in_years = re.sub(r"\b(\d{4}) to \1\b", r"\1", re.sub(r"\b(\d{4})-\d\d-\d\d\b", r"\1", row.data))
    text = in_years.replace(" to ", "-").replace(", ", ",")
    return f"sim. {text}" if row.simulated else text


def cells(style: ChartStyle, row: Listing, short: bool = False) -> dict[str, Text]:
    """A run's cells by heading. Its `status` is its grade once it has one."""
    graded = row.grade and (row.status == "finished" or row.grade == "leak")
    return {
        "study": plain(f"{row.study} (dev)" if row.dev else row.study),
        "status": plain(row.grade, style.grade(row.grade)) if graded else plain(row.status, style.status(row.status)),
        "data": plain(data(row, short)),
        "model": plain(row.model or "-"),
        "AUC": plain(number(row.direction_auc)),
        "net": style.percent(row.net) if row.saving_bps is None else style.bps(row.saving_bps),
        "daily Sharpe": plain(number(row.daily_sharpe, "+.2f")),
        "changed": plain(changes(row)),
        "tags": plain(" ".join(f"#{tag}" for tag in row.tags), style.series[1]),
        "note": plain(" ".join(row.note.split())),
        "created": plain(row.created[:-3]),
    }


def screen_cells(style: ChartStyle, row: Listing, narrow: bool) -> dict[str, Text]:
    """A run's cells, with its names cut so that one long one does not push the other columns out of view."""
    own = cells(style, row, short=narrow)
    for name, width in (_NARROW_CELLS if narrow else _WIDE_CELLS).items():
        own[name].plain = _cut(own[name].plain, width)
    return own


def narrowed(rows: Sequence[dict[str, Text]], width: int) -> tuple[list[str], list[dict[str, Text]]]:
    """Choose the columns that tell one run from the next within a width, and cut `changed` to what they leave."""
    varied = [name for name in ("data", "model") if len({row[name].plain for row in rows} - {"-"}) > 1]
    headings = ["study", "status", "net", *varied]
    least = min(max(row["changed"].cell_len for row in rows), _LEAST_CHANGED)
    if "model" in varied and table_width(widths(rows, headings)) + least > width:
        headings.remove("model")
    room = max(width - table_width(widths(rows, headings)), len("changed"))
    cut = [row | {"changed": row["changed"].copy()} for row in rows]
    for row in cut:
        row["changed"].truncate(room, overflow="ellipsis")
    return [*headings, "changed", "model"], cut


def keywords(row: Listing) -> str:
    """All the words by which a filter finds a run, whether or not a cell has room for them."""
    study = f"{row.study} (dev)" if row.dev else row.study
    tags = [f"#{tag}" for tag in row.tags]
    return " ".join([row.run, study, row.status, data(row), row.model or "", changes(row, whole=True), *tags, row.note])


def about(style: ChartStyle, row: Listing, message: str) -> Group:
    """Say in full what a run's row has to cut."""
    own = cells(style, row)
    facts = [own["study"].plain, data(row), row.model, f"from {row.parent}" if row.parent else None]
    lines = [
        plain(", ".join(filter(None, facts))),
        Text(" ").join(text for text in (own["tags"], plain(row.note)) if text),
        plain(changes(row, whole=True), style.muted),
        plain(message, style.status(row.status)),
    ]
    return Group(*(line for line in lines if line))


def filled(rows: Sequence[Mapping[str, Text]], headings: Iterable[str]) -> list[str]:
    """Those of the headings under which some row has a value."""
    return [heading for heading in headings if any(row[heading].plain not in ("", "-") for row in rows)]


def widths(rows: Sequence[Mapping[str, Text]], headings: Iterable[str]) -> dict[str, int]:
    return {name: max(len(name), *(row[name].cell_len for row in rows)) for name in headings}


def table_width(columns: Mapping[str, int]) -> int:
    return sum(columns.values()) + _GAP * (len(columns) - 1)


def squeeze(rows: Sequence[Mapping[str, Text]], headings: Sequence[str], width: int) -> dict[str, int]:
    """Give the width of each column that fits. Long names are cut, and then the least needed columns are left out."""
    columns = widths(rows, headings)
    names = [name for name in ("data", "study", "model") if name in columns]
    least = columns | {name: min(columns[name], _SHORTEST_NAME) for name in names}
    for name in ("model", "R²", "daily Sharpe", "data"):
        if table_width(least) > width and name in columns:
            del least[name], columns[name]
    names = [name for name in names if name in columns]
    while table_width(columns) > max(width, table_width(least)):
        columns[max(names, key=columns.__getitem__)] -= 1
    for row, name in product(rows, names):
        row[name].plain = _cut(row[name].plain, columns[name])
    return columns


def _cut(text: str, width: int) -> str:
    """Cut a name, but not its years, or the words at its end that say what kind of run it is."""
    if len(text) <= width:
        return text
    found = re.search(r"( (#\d+|sweep|on paper|\(dev\)|\d{4}(-\d{4})?))+$", text)
    end = found[0] if found else ""
    end = end if len(end) < width - 1 else ""
    return text[: width - len(end) - 1] + "~" + end


@dataclass(frozen=True)
class RunList:
    """A table of runs. Where it is narrow, ids are short. Settings, tags and notes go under a row that is full."""

    style: ChartStyle
    rows: Sequence[Listing]
    short_ids: Mapping[str, str]
    sorted_by: str = ""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        wide = options.max_width >= 160
        rows = [self._cells(row, wide) for row in self.rows]
        words = ["run", "study", "status", *(["grade"] if wide else []), "data", "model"]
        figures = filled(rows, ["AUC", "net", *(["daily Sharpe"] if wide or self.sorted_by == "daily_sharpe" else [])])
        heading = {name: Text(name, self.style.muted) for name in rows[0]}
        heading["key"].plain = self.sorted_by.rpartition(".")[2]
        columns = squeeze([heading, *rows], [*words, *figures, *filled(rows, ["key"])], options.max_width)
        for row in [heading, *rows]:  # not a Table, which takes a second over 500 rows
            for name, width in columns.items():
                row[name].align("left" if name in words else "right", width)
            line = Text(" " * _GAP, no_wrap=True).join(row[name] for name in columns)
            remark = Text() if row is heading else self._remarks(row)
            if remark and line.cell_len + _GAP + remark.cell_len > options.max_width:
                yield line
                yield Padding(remark, (0, 0, 0, 6), expand=False)
            else:
                yield line.append(" " * _GAP).append(remark) if remark else line

    def _cells(self, row: Listing, wide: bool) -> dict[str, Text]:
        own = cells(self.style, row, short=not wide)
        own["run"] = plain(row.run if wide else self.short_ids.get(row.run, row.run))
        value = row.key_values().get(self.sorted_by) if self.sorted_by else None
        own["key"] = plain("-" if value is None else setting(value))
        if wide:
            own["status"] = plain(row.status, self.style.status(row.status))
            own["grade"] = plain(row.grade or "-", self.style.grade(row.grade) if row.grade else "")
            own["changed"] = plain(changes(row, whole=True))
        return own

    def _remarks(self, row: Mapping[str, Text]) -> Text:
        row["changed"].stylize(self.style.muted)
        return Text("  ").join(row[name] for name in _REMARKS if row[name])
