from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rich.console import Console

from lobtui.charts import axes
from lobtui.charts.plot import Plot, Series
from lobtui.charts.style import ChartStyle, significant


def lines(plot, width=60):
    console = Console(width=width)
    return ["".join(segment.text for segment in line) for line in console.render_lines(plot)]


@pytest.mark.parametrize(
    "y", [[], [1], [5, 5], [np.nan, np.inf, 2], [1e300, -1e300], [1e-300, 2e-300], [1e9, 1e9 + 1e-6]]
)
@pytest.mark.parametrize("width", [5, 24, 200])
def test_awkward_values_are_drawn_within_the_room(y, width):
    drawn = lines(Plot(ChartStyle(), "t", [Series("s", np.arange(len(y)), y)], height=9), width)
    assert 1 <= len(drawn) <= 9 and {len(line) for line in drawn} == {width}


def test_one_spike_in_a_million_points_is_seen():
    y = np.zeros(1_000_000)
    y[123_457] = 10
    top = lines(Plot(ChartStyle("ascii"), "t", [Series("", np.arange(len(y)), y)]))[1]
    assert top.isascii() and top.startswith("10") and "*" in top


def test_without_colour_series_differ_by_their_marks():
    drawn = "".join(
        lines(Plot(ChartStyle(colour=False), "", [Series("a", [0, 1], [0, 0]), Series("b", [0, 1], [1, 1])]))
    )
    assert "****" in drawn and "oooo" in drawn


def test_time_axes_are_the_venues():
    assert [label for _, label in axes.clock("America/New_York")(1340285400, 1340308800, 4)] == [
        "10:00",
        "12:00",
        "14:00",
        "16:00",
    ]


def rows_of_ticks(drawn):
    return {line.partition("┤")[0].strip(): row for row, line in enumerate(drawn) if "┤" in line}


@given(st.floats(-50, 0), st.floats(0.01, 50), st.integers(7, 40), st.sampled_from(["braille", "block"]))
def test_ticks_are_evenly_spaced_and_a_flat_zero_is_on_its_own(low, high, height, glyphs):
    series = [Series("", [0.5, 1], [0, 0]), Series("", [0, 0], [low, high])]
    drawn = lines(Plot(ChartStyle(glyphs), "t", series, height=height))
    ticks = {float(label): row for label, row in rows_of_ticks(drawn).items()}
    assert len(ticks) > 1 and len(set(np.diff(list(ticks.values())))) == 1
    assert [row for row, line in enumerate(drawn[:-2]) if line[-5] != " "] == [ticks[0]]
    assert not {"▲", "▼"} & set("".join(drawn))


def test_a_curve_that_leaves_the_scale_is_marked_where_it_does():
    series = [Series("near", [0, 10], [0, 1]), Series("far", [0, 5, 6, 10], [0, 0, -50, -60])]
    heading, *plot, lowest, _, _ = lines(Plot(ChartStyle(), "t", series, scaled_to=1))
    assert "far (off scale)" in heading and "near (off" not in heading
    assert "▼" not in lowest[:28] and lowest[28:].count("▼") > 3 and "▲" not in "".join(plot)


def test_an_outlier_among_many_points_is_seen():
    y = np.zeros(100_000)
    y[12_345] = 10
    assert "10" in rows_of_ticks(lines(Plot(ChartStyle(), "t", [Series("", np.arange(len(y)), y, "points")])))


def test_ticks_name_their_own_dates_and_numbers():
    def labels(*ends):
        zone = ZoneInfo("America/New_York")
        return [label for _, label in axes.clock(zone.key)(*(datetime(*e, tzinfo=zone).timestamp() for e in ends), 6)]

    assert labels((2023, 11, 15), (2024, 9, 15)) == [f"{month} 2024" for month in ("Jan", "Mar", "May", "Jul", "Sep")]
    assert labels((2024, 11, 2), (2024, 11, 6)) == [
        f"Nov 0{day}" for day in range(2, 7)
    ]  # the clocks change on the 3rd
    assert [label for _, label in axes.numbers(1e6, 1.01e6, 3)] == ["1,000,000", "1,005,000", "1,010,000"]


@pytest.mark.parametrize("glyphs", ["braille", "ascii"])
@pytest.mark.parametrize("width", [38, 60, 80, 200])
def test_a_table_keeps_every_number_whole(width, glyphs):
    numbers = [f"{-1234.5678 * 7**power:+,.2f}" for power in range(8)] + ["+0.123 to +0.456"]
    table = ChartStyle(glyphs).table(["model", *["a long heading"] * 9], [["a_model_with_a_long_name", *numbers]], "t")
    drawn = "\n".join(lines(table, width))
    assert all(number in drawn for number in numbers)


def test_small_numbers_have_no_exponent():
    written = [significant(value, sign="+") for value in (-1.15e-6, 0.5, 0, 123456.7, 100, None)]
    assert written == ["-0.00000115", "+0.5", "0", "+123,457", "+100", "-"]
