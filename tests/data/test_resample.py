import json
from datetime import date, datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

from lobtui.cli import invoke
from lobtui.data import resample, timeseries
from lobtui.errors import InputError
from tests.data.test_timed import imported, times
from tests.helpers import write_pair


@given(st.sets(st.integers(-40, 40), min_size=1), st.sampled_from([2, 5, 15]))
def test_bars_agree_with_a_plain_loop(minutes, width):
    seq = np.array(sorted(minutes))
    price = np.sin(seq * 7.0)
    values = {"open": price, "high": price + 1, "low": price - 1, "close": price / 2, "volume": seq % 5}
    frame = pl.DataFrame({"seq": seq, "ts": seq * 60 * 10**9, "known_ts": (seq + 1) * 60 * 10**9, **values})
    frame = timeseries.conformed(frame.with_columns(symbol=pl.lit("X"), interval=pl.lit("1m")), "bars")
    expected = []
    for slot in sorted(set(seq // width)):
        own, end = seq // width == slot, (slot + 1) * width
        if seq[-1] + 1 >= end:
            p = price[own]
            expected.append((slot, end * 60, p[0], p.max() + 1, p.min() - 1, p[-1] / 2, sum(seq[own] % 5), None))
    found = resample.bars(frame, f"{width}m", "UTC")
    assert found.select("seq", pl.col("known_ts").dt.epoch("s"), *values, "quote_volume").rows() == expected


def test_a_share_day_ends_at_its_close(lab):
    rows = [f"2024-03-{day} {hour}:00,{hour}" for day in ("08", "11", "12") for hour in range(10, 16)][:-1]
    bars = timeseries.bars(imported(lab, "X.csv", "\n".join(["time,close", *rows])))
    days = resample.bars(bars, "1d", "America/New_York")
    assert [known for _, known in times(days)] == ["2024-03-08 21:00:00", "2024-03-11 20:00:00"]
    assert resample.bars(days, "1w", "America/New_York")["known_ts"].to_list() == [datetime(2024, 3, 8, 21)]
    with pytest.raises(InputError, match="does not fit"):
        resample.bars(bars, "90m", "UTC")


def test_a_series_keeps_its_last_value_and_when_it_was_known(lab):
    text = "observation_date,R\n2024-01-30,1\n2024-01-31,2\n2024-02-01,3\n"
    months = resample.series(timeseries.series(imported(lab, "r.csv", text)), "1mo")
    assert months.select("value", "known_ts").rows() == [(2, datetime(2024, 2, 1, 21, 30))]


def test_a_book_carries_its_quote_but_not_through_a_halt_or_gap(lab, capsys):
    events = [
        (0.1, 1, 100),
        (0.2, 4, 300),
        (0.3, 1, 200),
        (3.5, 1, 400),
        (5.1, 7, -1),
        (7.1, 7, 1),
        (8.5, 1, 0),
        (400.5, 1, 0),
    ]
    messages = [(34_200 + at, kind, 1, 10, shift if kind == 7 else 1_000_000, 1) for at, kind, shift in events]
    books = [
        (1_000_100 + max(shift, 0) // 100 * 100, 5, 999_900 + max(shift, 0) // 100 * 100, 5) for _, _, shift in events
    ]
    lab.import_data(write_pair(Path("day"), messages, books))
    bars = resample.book(lab.pool(), "1s")
    assert bars.select(pl.col("seq") - pl.col("seq").first(), "open", "high", "close", "volume", "bid").rows() == [
        (0, 100.01, 100.03, 100.02, 10, 100.01),
        (1, 100.02, 100.02, 100.02, 0, 100.01),
        (2, 100.02, 100.02, 100.02, 0, 100.01),
        (3, 100.04, 100.04, 100.04, 0, 100.03),
        (7, 100.0, 100.0, 100.0, 0, 99.99),
        (8, 100.0, 100.0, 100.0, 0, 99.99),
        (400, 100.0, 100.0, 100.0, 0, 99.99),
    ]
    assert resample.book(lab.pool(), "1d").is_empty()
    with pytest.raises(InputError, match="from 10ms up"):
        resample.book(lab.pool(), "1ms")
    invoke(["resample", "1s", "xyz", "--format", "json", "-w", str(lab.workspace.root)])
    assert [row["ask"] for row in json.loads(capsys.readouterr().out)] == bars["ask"].to_list()


def test_real_minutes_make_the_real_hours_across_the_change_of_unit(lab, real_data):
    parts = lab.import_data(real_data / "klines")
    assert len(parts) == 11 and all(
        part.date[:4] in part.origin and part.last_date[:4] in part.origin for part in parts
    )
    bars = timeseries.bars(lab.pool()).filter(symbol="BTCUSDT")
    assert bars.select((pl.col("known_ts", "seq").diff().over("interval").cast(pl.Int64) > 0).all()).row(0) == (
        True,
        True,
    )
    days = bars.filter(pl.col("date").is_between(date(2024, 12, 30), date(2025, 1, 2)))
    hours = resample.bars(days.filter(interval="1m"), "1h", "UTC")
    assert hours.height == 96
    assert_frame_equal(hours, days.filter(interval="1h"), rel_tol=1e-12)
