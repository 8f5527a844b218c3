"""The queries that give the current study its SQL features: adding one, listing them, and dropping one."""

from contextlib import suppress
from dataclasses import dataclass

from textual.app import ComposeResult
from textual.binding import Binding

from lobtui.charts.style import plain
from lobtui.data import sql
from lobtui.dataset import joined_queries
from lobtui.dataset.sql_features import KEY
from lobtui.errors import InputError
from lobtui.pipeline.query import connect
from lobtui.tui.draft import Draft
from lobtui.tui.widgets.dialogs import Dialog
from lobtui.tui.widgets.item_table import ItemTable
from lobtui.workspace import Workspace


@dataclass(frozen=True)
class FeatureQuery:
    text: str
    names: tuple[str, ...]  # none, if it does not run on this workspace


def described(workspace: Workspace, features_sql: str) -> list[FeatureQuery]:
    """Each query with its columns. It reads no rows."""
    found = []
    for text in joined_queries.separated(features_sql):
        columns: list[str] = []
        with suppress(InputError), connect(workspace, text) as connection:
            columns = sql.select(connection, text).columns
        found.append(FeatureQuery(text, tuple(name for name in columns if name.lower() not in KEY)))
    return found


def with_added(queries: list[FeatureQuery], new: FeatureQuery) -> list[FeatureQuery]:
    """Add a query. It takes the place of any whose columns it gives anew."""
    kept, given = [], {name.lower() for name in new.names}
    for query in queries:
        shared = [name for name in query.names if name.lower() in given]
        if not shared:
            kept.append(query)
        elif len(shared) < len(query.names):
            raise InputError(
                f"The study has {shared[0]} from a query with other columns too. Rename it, or press F to drop that."
            )
    return [*kept, new]


def give(draft: Draft, queries: list[FeatureQuery]) -> None:
    draft.change(f"features.sql={joined_queries.joined([query.text for query in queries])}")


class FeatureList(Dialog[str]):
    """Gives the query that was chosen."""

    BINDINGS = [Binding("x,delete", "drop", show=False)]
    hint = "Enter edits the query, x drops it from the study, Esc closes"

    def __init__(self, draft: Draft, queries: list[FeatureQuery]) -> None:
        super().__init__("The study's SQL features")
        self._draft, self._queries = draft, queries

    def body(self) -> ComposeResult:
        yield ItemTable[FeatureQuery]()

    def on_mount(self) -> None:
        self.app.clear_notifications()  # the one that told of F would cover the list
        self._fill()

    def _fill(self) -> None:
        cells = [
            [plain(", ".join(query.names) or "(does not run here)", "bold"), plain(" ".join(query.text.split()))]
            for query in self._queries
        ]
        self.query_one(ItemTable).fill(["features", "query"], self._queries, cells)

    def on_data_table_row_selected(self) -> None:
        chosen = self.query_one(ItemTable).current
        self.dismiss(chosen and chosen.text)

    def action_drop(self) -> None:
        kept = [query for query in self._queries if query is not self.query_one(ItemTable).current]
        give(self._draft, kept)
        self._queries = kept
        self._fill()
