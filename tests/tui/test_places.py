"""From a row to the market at its moment, and back."""

from datetime import datetime

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from rich.console import Console

from lobtui.charts.book import BookDay, Instant, Overlay
from lobtui.charts.style import ChartStyle
from lobtui.tui.panes import sql_tools
from lobtui.tui.places import place_of
from tests.tui.test_journeys import workstation

TEN = int(np.datetime64("2024-01-02T15:00", "ns").astype(int))  # in New York


@pytest.mark.parametrize(
    ("row", "query", "moment_ns"),
    [
        ({"ts": "2024-01-02 15:00:00.000000001"}, "local_time", TEN + 1),
        ({"exit_ts": "2024-01-03 15:00:00", "ts": "2024-01-02 15:00:00"}, "", TEN),
        ({"minute": "2024-01-02 15:00:00"}, "time_bucket(INTERVAL 1 MINUTE, ts)", TEN),
        ({"t": "2024-01-02 10:00:00"}, "date + local_time", TEN),
        ({"t": "2024-01-02 15:00:00.000000Z"}, "ts AT TIME ZONE 'UTC'", TEN),
        ({"date": "2024-01-02", "local_time": "10:00:00.5"}, "", TEN + 5 * 10**8),
        ({"date": "2024-01-02", "live_ts": None, "sent_ts": "2024-01-02 15:00:00"}, "", TEN),
    ],
)
def test_a_rows_moment(row, query, moment_ns):
    assert place_of(row | {"Symbol": "A"}, query).moment_ns("America/New_York") == moment_ns
    assert place_of(row, query) is None and place_of({"symbol": "A", "seq": 1}) is None


@pytest.mark.parametrize(("name", "hour", "query"), [("ts", 15, ""), ("t", 10, "date + local_time")])
def test_a_plots_times_are_the_markets(name, hour, query):
    table = pa.table({name: [datetime(2024, 1, 2, hour + k) for k in (0, 1)], "mid": [1, 2]})
    plot = sql_tools.plot(ChartStyle(), table, 1, "line", query, "America/New_York")
    assert plot.x_axis(*plot.series[0].x, 2)[0][1] == "10:00"
    assert plot.title.endswith("(the venue's time)" if query else "(America/New_York)")


def test_zoomed_out_neither_direction_hides_the_other():
    seq = np.arange(1000)
    quotes = {"ask_px_1": 10.01, "ask_sz_1": 1.0, "bid_px_1": 9.99, "bid_sz_1": 1.0, "mid": 10.0, "spread": 0.02}
    rows = pl.DataFrame({"ts": TEN + seq * 10**9, "type": 1, "side": 1, "price": 10.0, "size": 1.0, "halted": False})
    predictions = pl.DataFrame({"seq": seq, "predicted": "gain", "score": np.where((seq % 2) | (seq < 500), 1, -1)})
    overlay = Overlay("m", predictions, pl.DataFrame(schema={"seq": pl.Int64}))
    console = Console(width=100, height=24, record=True)
    console.print(Instant(ChartStyle(), BookDay(rows.with_columns(**quotes), "UTC"), 999, 1000, overlay))
    text = console.export_text()
    assert text.count("▲") > 55 and text.count("▼") == pytest.approx(text.count("▲") / 2, abs=1)


async def test_from_a_symbol_to_a_day_to_its_book_and_from_a_query(lab, week):
    lab.import_data(week)
    async with workstation(lab) as user:
        await user.does("1 down", "BBB, mid")
        assert "6 days" in user.screen and "BBB 2024-01-02 to 2024-01-09" in user.screen
        await user.does("enter slash 0 1 minus 0 4 enter", "1 of 6 rows")
        await user.does("enter", "BBB 2024-01-04 09:3")
        cursor = user.screen.splitlines()[3].index("▲")
        await user.does("full_stop full_stop")
        assert user.screen.splitlines()[3].index("▲") - cursor in (2, 3, 4)
        await user.pilot.click("#day-strip", offset=(77, 0))
        await user.does(sees="BBB 2024-01-04 09:37:5")
        await user.does("escape", "1 of 6 rows")
        await user.does("escape escape x", "Remove all 6 days of BBB")
        await user.does("n 2", "Type a query")
        await user.asks("SELECT symbol, size, ts, seq FROM trades WHERE date = '2024-01-03'", "rows in")
        largest = lab.sql("SELECT max(size) FROM trades WHERE date = '2024-01-03'").item()
        await user.does("right S")
        row = user.app.pane.grid.row
        assert row["size"] == largest
        await user.does("enter", f"seq {row['seq']:,} of")
        await user.does("escape p", "by size")
        await user.asks("SELECT ts, mid FROM book WHERE symbol = 'AAA' AND date = '2024-01-03'", "mid")
        await user.does("p", "mid by ts (America/New_York)")
