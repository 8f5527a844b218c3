from datetime import date, datetime, timedelta

import duckdb
import numpy as np
import polars as pl
import pytest

from lobtui.backtest import round_trips


def test_partial_fills_a_flip_and_an_open_position(tmp_path):
    """Contracts of 10 a point, at a fee of 1 each. Another symbol's fills lie in between."""
    rows = [  # symbol, quantity, price, position, and the profit of the round trip that it ends
        ("A", 1, 100, 1, None),
        ("B", -2, 50, -2, None),
        ("A", 3, 104, 4, None),
        ("A", -2, 105, 2, None),
        ("A", -5, 107, -3, 112),
        ("A", 3, 108, 0, -36),
    ]
    fills = pl.DataFrame(rows, ["symbol", "quantity", "price", "position", "pnl"], orient="row").with_row_index("seq")
    fills.with_columns(
        pl.col("quantity", "price", "position", "pnl").cast(pl.Float64),
        pl.col("seq").cast(pl.Int64),
        run=pl.lit("r"),
        strategy=pl.lit("s"),
        date=date(2024, 1, 2),
        ts=pl.Series([datetime(2024, 1, 2) + timedelta(seconds=k) for k in range(6)], dtype=pl.Datetime("ns")),
        fee=pl.col("quantity").abs().cast(pl.Float64),
    ).write_parquet(path := tmp_path / "fills [1].parquet")
    found = duckdb.sql(round_trips.select({path: 10.0})).order("seq")
    assert dict(zip(found.columns, map(str, found.types), strict=True)) == round_trips.COLUMNS
    names = "side, quantity, entry_price, exit_price, seq, exit_seq, held_s, fills, fee, pnl, bps"
    expected = [
        (1, 4, 103, 106, 0, 4, 4, 4, 8, 112, 112 / 4120 * 1e4),
        (-1, 2, 50, None, 1, None, None, 1, 2, None, None),
        (-1, 3, 107, 108, 4, 5, 1, 2, 6, -36, -36 / 3210 * 1e4),
    ]
    assert np.array(found.select(names).fetchall(), float) == pytest.approx(np.array(expected, float), nan_ok=True)
