"""The simulator's records as the columns that a run stores."""

import numpy as np
import polars as pl

from lobtui.backtest.orders.interface import NEVER
from lobtui.backtest.orders.state import STATUSES

_KINDS = ("post_only", "limit", "crossing")
_TIMES = ("sent", "live", "first_fill", "end")


def orders_frame(orders: np.ndarray) -> pl.DataFrame:
    """One day's orders. `ahead` is the size that was shown at an order's price when it arrived."""
    frame = pl.DataFrame({name: np.ascontiguousarray(orders[name]) for name in orders.dtype.names or ()})
    return frame.select(
        order_id=pl.int_range(1, pl.len() + 1),
        side=pl.col("side").cast(pl.Int8),
        price=pl.col("price").fill_nan(None),
        quantity="quantity",
        filled=pl.col("quantity") - pl.col("left"),
        status=pl.col("status").replace_strict(dict(enumerate(STATUSES)), return_dtype=pl.String),
        **{f"{name}_ts": pl.col(f"{name}_ns").replace(NEVER, None).cast(pl.Datetime("ns")) for name in _TIMES},
        kind=pl.col("kind").replace_strict(dict(enumerate(_KINDS)), return_dtype=pl.String),
        ahead=_shown("first_ahead"),
    )


def places_frame(places: np.ndarray) -> pl.DataFrame:
    """Each change of a resting order's size ahead, or of the size that it has left, by the book's row."""
    frame = pl.DataFrame({name: np.ascontiguousarray(places[name]) for name in places.dtype.names or ()})
    return frame.select(order_id=pl.col("order") + 1, seq="row", ahead=_shown("ahead"), left="left")


def _shown(name: str) -> pl.Expr:
    """NULL beyond the levels that are shown."""
    return pl.when(pl.col(name).is_finite()).then(name)
