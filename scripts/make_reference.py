"""Write the two pages of docs/ that come from the code: every study key, and every key to press."""

import inspect
from collections.abc import Iterable
from pathlib import Path

from lobtui import resources
from lobtui.dataset import features
from lobtui.study import fields, models, toml
from lobtui.study.groups import BAR_GROUPS, BOOK_GROUPS
from lobtui.study.networks import Network
from lobtui.tui import help, panes
from lobtui.tui.app import Workstation
from lobtui.tui.widgets.data_table import AT_ONCE_ROWS, DataTable

DOCS = Path(__file__).parents[1] / "docs"
MADE_BY = "<!-- Made by scripts/make_reference.py. -->"
TABLES = f"""\
The arrows, `hjkl` and the mouse move the cursor, and a click on a heading sorts. Columns are shown whole, and `<`
and `>` mark that more lie to a side. Enter on a row with a symbol and a time opens the Book there, or the price of
bars, and Esc comes back.

A filter keeps the rows that match all its words. A word is looked for in every column, or compares one: `side=short
bp<-5`. Leave the spaces out of a heading. Past {AT_ONCE_ROWS:,} rows, it waits for Enter. In SQL it applies to the
page in view and its plot, and not to an export."""


def table(columns: list[str], rows: Iterable[Iterable[str]]) -> str:
    return "\n".join("| " + " | ".join(row) + " |" for row in [columns, ["---"] * len(columns), *rows])


def key_rows(keys: Iterable[fields.Key]) -> list[list[str]]:
    def choices(key: fields.Key) -> str:
        return (
            " One of " + ", ".join(f"`{c}`" for c in key.choices) + "." if key.choices[:1] not in ((), (True,)) else ""
        )

    return [[f"`{key.name}`", toml.as_setting(key.default).replace(",", ", "), key.help + choices(key)] for key in keys]


def study_keys() -> str:
    keys = fields.keys_of(toml.parse("[models.majority]"))
    columns, kinds, shared = ["Key", "Default", "Meaning"], [], {}
    for name, kind in models.KINDS.items():
        own = [key for key in fields.keys_of(kind.model_construct(network="")) if key.name != "kind"]
        common = [key for key in own if key.name in Network.model_fields and issubclass(kind, Network)]
        shared |= {key.name: key for key in common}
        kinds += [[f"`{name}`", *row] for row in key_rows(key for key in own if key not in common)]
    groups = {
        bars: [[f"`{name}`", " ".join(features.group(name, bars).__doc__.split())] for name in names]
        for bars, names in ((False, BOOK_GROUPS), (True, BAR_GROUPS))
    }
    sections = [
        MADE_BY,
        "# Study keys",
        "An empty default means that the key is unset. [studies.md](studies.md) says how they work together.",
        table(columns, key_rows(keys)),
        "## Feature groups of order books",
        table(["Group", "Columns"], groups[False]),
        "## Feature groups of bars and series",
        "Rolling features span 6, 15, 30, 60, 120 and 300 bars, or as many as their unbroken stretch has so far.",
        table(["Group", "Columns"], groups[True]),
        "## Models",
        "Each is a table `[models.NAME]`, whose `kind` defaults to its name. Every torch network takes:",
        table(columns, key_rows(shared.values())),
        "`majority`, `last_move`, `repeat` and `past_mean` have no keys. The others have these of their own:",
        table(["Kind", *columns], kinds),
    ]
    return "\n\n".join(sections) + "\n"


def screens() -> str:
    def keys(owner: type) -> str:
        rows = [[" ".join(f"`{key}`" for key in keys.split()), does] for keys, does, _ in help.all_keys(owner)]
        return table(["Key", "Does"], rows)

    sections = [
        MADE_BY,
        "# Screens and keys",
        "`?` shows a screen's part of this page, and `ctrl+p` lists its commands.",
    ]
    sections += ["## Everywhere", "The keys from `space` on are those of a replay.", keys(Workstation)]
    sections += ["## Tables", TABLES, keys(DataTable)]
    for name, path in list(panes.PANES.items())[1:]:
        pane = resources.load(path)
        sections += [f"## {panes.KEYS[name]}: {panes.title(name)}", inspect.cleandoc(pane.__doc__), keys(pane)]
    return "\n\n".join(sections) + "\n"


PAGES = {DOCS / "study-keys.md": study_keys, DOCS / "screens.md": screens}

if __name__ == "__main__":
    for path, page in PAGES.items():
        path.write_text(page(), encoding="utf-8")
