"""A short list of things as a table, with one of them under the cursor."""

import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Generic, TypeVar

from rich.text import Text

from lobtui.tui.widgets.data_table import DataTable

if TYPE_CHECKING:
    from lobtui.tui.widgets.row_order import Column

Item = TypeVar("Item")
_UNITS = {"": 1, "%": 0.01, "bp": 1, "k": 1e3, "M": 1e6, "G": 1e9, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_QUANTITY = re.compile(rf"([-+]?\d[\d,]*\.?\d*(?:e[-+]?\d+)?) ?({'|'.join(sorted(_UNITS, key=len, reverse=True))})")
_DURATION = re.compile(r"(\d+)([hm])(\d\d)[ms]")
_BLANK = ("", "-")


def value_of(text: str) -> float | None:
    """The number that a cell shows, such as -1.5%, 12,000, 3.2k or 2m05s."""
    if found := _QUANTITY.fullmatch(text):
        return float(found[1].replace(",", "")) * _UNITS[found[2]]
    if found := _DURATION.fullmatch(text):
        return (int(found[1]) + int(found[3]) / 60) * _UNITS[found[2]]
    return None


class ItemTable(DataTable, Generic[Item]):
    def __init__(self, *, id: str | None = None, show_header: bool = True) -> None:
        super().__init__(id=id, show_header=show_header)
        self._items: Sequence[Item] = []
        self._cells: Sequence[Sequence[Text]] = []
        self._values: list[list[object]] = []  # by column
        self._keywords: Sequence[str] = ()

    @property
    def items(self) -> list[Item]:
        """Those that pass the filter, from the top."""
        return [self._items[index] for index in self.order]

    @property
    def current(self) -> Item | None:
        return None if self.index is None else self._items[self.index]

    def fill(
        self,
        headings: list[str],
        items: Sequence[Item],
        cells: Sequence[Sequence[Text]],
        values: Mapping[str, Sequence[object]] | None = None,
        keywords: Sequence[str] = (),
    ) -> None:
        """Show these items, with the cursor still on its own, and under the same filter and order.

        A column is sorted by its heading's `values`, or else by the numbers that its cells show, or else as text.
        The filter also searches each item's `keywords`.
        """
        current = self.current
        shown = [_column_values([row[k].plain.strip() for row in cells]) for k in range(len(headings))]
        numeric = [self.show_header and any(isinstance(value, float) for value in column) for column in shown]
        self._values = [list((values or {}).get(name, column)) for name, column in zip(headings, shown, strict=True)]
        self._items, self._cells, self._keywords = items, cells, keywords
        self.replace_rows(headings, numeric, len(items), items.index(current) if current in items else None)

    def cells(self, index: int) -> Sequence[Text]:
        return self._cells[index]

    def columns(self) -> "list[Column]":
        import pyarrow as pa

        from lobtui.tui.widgets.row_order import Column

        columns = [
            Column(heading, pa.chunked_array([values]), pa.chunked_array([[row[k].plain for row in self._cells]]))
            for k, (heading, values) in enumerate(zip(self.headings, self._values, strict=True))
        ]
        keywords = pa.chunked_array([list(self._keywords)], pa.string())
        return [*columns, Column("", keywords, keywords)] if self._keywords else columns


def _column_values(texts: list[str]) -> Sequence[object]:
    """Numbers, if most of the cells that show anything show one. A word among them, such as "failed", sorts last."""
    numbers = [value_of(text) for text in texts]
    if 2 * sum(number is not None for number in numbers) > sum(text not in _BLANK for text in texts):
        return numbers
    return [None if text in _BLANK else text.lower() for text in texts]
