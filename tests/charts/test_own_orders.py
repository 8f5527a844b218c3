import numpy as np
import polars as pl
import pytest
from rich.console import Console

from lobtui.charts.book import BookDay, Instant, Overlay
from lobtui.charts.own_orders import OwnOrders, Resting
from lobtui.charts.style import ChartStyle

TS = np.array([10, 20, 30, 30, 30, 40, 50])
TIMES = ["sent_ts", "live_ts", "first_fill_ts", "end_ts"]


def orders(*rows):
    frame = pl.DataFrame(rows, ["side", "price", "quantity", "status", *TIMES], orient="row")
    times = pl.col(TIMES).cast(pl.Int64).cast(pl.Datetime("ns"))
    return frame.with_columns(times, order_id=pl.int_range(1, pl.len() + 1), kind=pl.lit("post_only"))


def places(*rows):
    schema = {"order_id": pl.Int64, "seq": pl.Int64, "ahead": pl.Float64, "left": pl.Float64}
    return pl.DataFrame(rows, schema, orient="row")


SENT = orders(
    (1, 99.0, 100.0, "filled", 11, 12, 30, 30),
    (1, 99.0, 50.0, "cancelled", 21, 22, None, 45),
    (-1, 101.0, 10.0, "refused", 41, None, None, 41),
)
PLACES = places((1, 0, 300, 100), (1, 1, 200, 100), (2, 1, 250, 50), (1, 2, 0, 40), (2, 2, 50, 50), (1, 3, 0, 0))


def test_orders_rest_from_their_arrival_to_the_row_that_ends_them():
    own = OwnOrders(SENT, PLACES, TS)
    expected = [(100, 300), (150, 200), (90, 0), (50, 50), (50, 50)]
    assert [own.resting(row) for row in range(5)] == [[Resting(1, 99.0, *sizes)] for sizes in expected]
    assert own.resting(5) == own.resting(6) == []
    assert [(event.row, event.what) for event in own.latest(3, 9)] == [(3, "filled"), (1, "placed"), (0, "placed")]
    assert [event.what for event in own.latest(6, 2)] == ["cancelled", "refused"]


def test_without_places_no_size_is_made_up():
    own = OwnOrders(orders((1, 99.0, 100.0, "cancelled", 11, 12, 20, 45)), places(), TS)
    (before,), (after,) = own.resting(0), own.resting(1)
    assert before.size == 100 and np.isnan([before.ahead, after.size, after.ahead]).all()


def ladder(own, glyphs):
    """The words of each line, at 80 × 24, on a book of ten levels a side."""
    depth = {}
    for level in range(1, 11):
        depth |= {f"ask_px_{level}": 101.0 + level, f"bid_px_{level}": 100.0 - level}
        depth |= {f"ask_sz_{level}": 500.0, f"bid_sz_{level}": 300.0}
    rest = {"type": 1, "side": 1, "price": 99.0, "size": 1.0, "mid": 100.5, "spread": 3.0, "halted": False}
    day = BookDay(pl.DataFrame({"ts": TS, **depth, **rest}), "UTC")
    nothing = pl.DataFrame(
        schema={"seq": pl.Int64, "predicted": pl.String, "score": pl.Float64, "quantity": pl.Float64}
    )
    instant = Instant(ChartStyle(glyphs), day, 1, 60, Overlay("m", nothing, nothing, own))
    console = Console(width=79, height=20)
    lines = ["".join(piece.text for piece in line)[:41] for line in console.render_lines(instant)]
    return [line.replace("█", "").replace("#", "").replace("▍", "").split() for line in lines]


@pytest.mark.parametrize("glyphs", ["braille", "ascii"])
def test_the_ladder_makes_room_for_orders_inside_the_spread_and_far_from_it(glyphs):
    sent = orders(
        *((side, price, 7.0, "open", 11, 12, None, None) for side, price in [(-1, 101.0), (1, 91.0), (1, 80.0)])
    )
    own = OwnOrders(sent, places((1, 0, 0, 7), (2, 0, 300, 7), (3, 0, None, 7)), TS)
    assert ladder(own, glyphs)[4:12] == [
        ["ask", "102", "500"],
        ["ask", "101", "<", "7", "0"],
        ["spread", "3"],
        ["bid", "99", "300"],
        ["bid", "98", "300"],
        ["bid", "97", "300"],
        ["..", "91", "300", "<", "7", "300"],
        ["..", "80", "<", "7", "?"],
    ]


def test_a_grid_inside_the_spread_does_not_hide_the_best_quote():
    sent = orders(*((-1, price, 7.0, "open", 11, 12, None, None) for price in np.arange(100.0, 102, 0.25).tolist()))
    assert ["..", "102", "500"] in ladder(OwnOrders(sent, places(), TS), "ascii")
