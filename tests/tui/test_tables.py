import duckdb
import pyarrow as pa
import pytest
from rich.text import Text
from textual.app import App
from textual.events import Key

from lobtui.tui.widgets import data_table
from lobtui.tui.widgets.arrow_table import ArrowTable
from lobtui.tui.widgets.item_table import ItemTable, value_of
from lobtui.tui.widgets.row_order import Column, arranged


class Holder(App):
    def __init__(self, table):
        super().__init__()
        self.table, self.opened = table, []

    def compose(self):
        yield self.table

    def on_data_table_row_selected(self, event):
        self.opened.append(event.table.index)

    @property
    def lines(self):
        return [strip.text for strip in self.screen._compositor.render_strips()]


@pytest.mark.parametrize(
    ("text", "value"),
    [("-1.5%", -0.015), ("12,000", 12e3), ("3.2k", 3200), ("+0.25 bp", 0.25), ("2m05s", 125), ("2012-06-21", None)],
)
def test_a_cell_is_read_as_its_number(text, value):
    assert value_of(text) == pytest.approx(value)


@pytest.mark.parametrize(
    ("wanted", "sort", "rows"),
    [
        ("", (1, False), [1, 3, 0, 2]),
        ("", (1, True), [0, 3, 1, 2]),
        ("amz", None, [0, 2]),
        ("netbp < 10", (1, True), [3, 1]),
        ("symbol=goog 9.5", None, [3]),
        ("netbp>", None, [0, 1, 2, 3]),
        ("(.*", None, []),
        ("", (2, True), [3, 2, 1, 0]),
    ],
)
def test_rows_are_filtered_and_sorted_by_value(wanted, sort, rows):
    table = pa.table(
        {"symbol": ["AMZN", "GOOG"] * 2, "net, bp": [100.0, -20.0, None, 9.5], "list": [[1], [2], [3], [4]]}
    )
    columns = [Column(name, table[name], table[name]) for name in table.column_names]
    assert arranged(columns, wanted, sort).tolist() == rows


async def test_items_keep_their_order_filter_and_cursor_when_refilled():
    def fill(nets):
        table.fill(["name", "net"], list(nets), [[Text(name), Text(net)] for name, net in nets.items()])

    table, nets = ItemTable(), {"sa": "+9.0%", "sb": "+10.0%", "c": "-", "sd": "-2.0%"}
    async with Holder(table).run_test(size=(40, 8)) as pilot:
        fill(nets)
        await pilot.press("right", "s")
        assert table.items == ["sd", "sa", "sb", "c"]
        await pilot.press("s", "slash", "s", "enter", "down")
        assert table.items == ["sb", "sa", "sd"] and "3 of 4 rows" in "".join(pilot.app.lines)
        fill(nets | {"se": "+1,000.0%"})
        assert table.items == ["se", "sb", "sa", "sd"] and table.current == "sa"
        await pilot.press("enter", "escape", "escape")
        assert table.items == [*nets, "se"] and table.current == "sa" and pilot.app.opened == [0]
        await pilot.click(table, offset=(0, 0))
        assert table.items == ["c", "sa", "sb", "sd", "se"]


async def test_no_number_is_cut_however_the_table_is_scrolled(monkeypatch):
    monkeypatch.setattr(data_table, "AT_ONCE_ROWS", 10)
    columns = {f"c{k}": [k] * 499 + [123_456_789_012 + k] for k in range(6)}
    whole = {str(value) for values in columns.values() for value in values}
    table, seen = ArrowTable(), set()
    async with Holder(table).run_test(size=(37, 6)) as pilot:
        table.show(pa.table(columns))
        await pilot.press("S")
        await pilot.app.workers.wait_for_complete()
        for _ in columns:
            await pilot.press("right")
            seen |= {word for line in pilot.app.lines[1:] for word in line[:-1].split()}
        assert seen == whole
        assert "<" in pilot.app.lines[0] and table.row["c0"] == 123_456_789_012
        await pilot.press("slash", *"c1>1", "enter")
        await pilot.app.workers.wait_for_complete()
        assert table.row_count == 1


async def test_a_value_that_python_cannot_hold_is_shown_and_refused_as_an_order():
    table = ArrowTable()
    async with Holder(table).run_test(size=(40, 6), notifications=True) as pilot:
        table.show(duckdb.sql("SELECT ['infinity'::DATE] AS never, 7 AS n").to_arrow_table())
        await pilot.press("s")
        assert table.row == {"never": "(out of range)", "n": 7} and table.sort is None
        assert "cannot be sorted" in next(iter(pilot.app._notifications)).message


async def test_a_scroll_bar_does_not_cover_the_sign_of_more_columns():
    table = ArrowTable()
    async with Holder(table).run_test(size=(30, 6)) as pilot:
        for rows in (2, 50, 2):
            table.show(pa.table({f"column{k}": range(rows) for k in range(9)}))
            await pilot.pause()
            assert pilot.app.lines[0][table.scrollable_content_region.width - 1] == ">"


async def test_a_filter_that_arrives_all_at_once_is_not_lost():
    table = ArrowTable()
    async with Holder(table).run_test() as pilot:
        table.show(pa.table({"name": ["a", "b"]}), focus=True)
        await pilot.pause()
        for key, character in (("slash", "/"), ("b", "b"), ("enter", "\r")):
            pilot.app.post_message(Key(key, character))
        await pilot.pause()
        assert (table.filter, table.index, pilot.app.opened) == ("b", 1, [])


async def test_a_table_without_columns_replaces_one_with_rows():
    table = ArrowTable()
    async with Holder(table).run_test(size=(30, 6)) as pilot:
        table.show(pa.table({"name": ["a", "b"], "size": [1, 2]}), focus=True)
        await pilot.pause()
        table.show(pa.table({}))
        await pilot.press("down", "right", "s", "enter")
        assert not "".join(pilot.app.lines).strip() and not pilot.app.opened
