"""An Arrow table of any length."""

from collections.abc import Collection, Sequence
from typing import Any

import pyarrow as pa
from rich.text import Text

from lobtui.charts import listings
from lobtui.charts.style import Formats
from lobtui.data import export
from lobtui.tui.widgets.data_table import DataTable
from lobtui.tui.widgets.row_order import Column


class ArrowTable(DataTable):
    table: pa.Table | None = None

    def show(
        self,
        table: pa.Table,
        focus: bool = False,
        formats: Formats | None = None,
        hidden: Collection[str] = (),
        keep_order: bool = False,
    ) -> None:
        """Show a table, but for its `hidden` columns, which `row` still has."""
        self.table = table
        self._whole = table.rename_columns(export.unique_names(table.column_names))
        self._shown = self._whole.drop_columns([name for name in hidden if name in table.column_names])
        self._formats = [(formats or {}).get(name, _as_stored) for name in self._shown.column_names]
        self._texts: dict[int, list[Text]] = {}
        if not keep_order:
            self.reset()
        numeric = [export.is_number(column.type) for column in self._shown.columns]
        self.replace_rows(list(map(listings.cell, self._shown.column_names)), numeric, len(table), None)
        if focus:
            self.focus()

    def cells(self, index: int) -> Sequence[Text]:
        if index not in self._texts:
            if len(self._texts) > 1000:
                self._texts.clear()
            values = _values(self._shown, index)
            self._texts[index] = [
                Text("NULL" if written is _as_stored else "-", "dim") if value is None else written(value)
                for written, value in zip(self._formats, values, strict=True)
            ]
        return self._texts[index]

    def columns(self) -> list[Column]:
        return [Column(name, self._shown[name], self._shown[name]) for name in self._shown.column_names]

    @property
    def column(self) -> int:
        return self.cursor_column

    @property
    def row(self) -> dict[str, Any] | None:
        """The values under the cursor."""
        if self.table is None or self.index is None:
            return None
        return dict(zip(self._whole.column_names, _values(self._whole, self.index), strict=True))


def _values(table: pa.Table, index: int) -> list[Any]:
    try:
        return export.plain_rows(table.slice(index, 1))[0]
    except OverflowError:  # a date within a list that Python cannot hold, such as infinity
        if table.num_columns == 1:
            return ["(out of range)"]
        return [_values(table.select([k]), index)[0] for k in range(table.num_columns)]


def _as_stored(value: object) -> Text:
    return Text(listings.cell(value))
