"""Where bars run on, and where they have a gap that no window, label or return may cross."""

import polars as pl

from lobtui.data.closures import Closures
from lobtui.data.intervals import CLOSURE_NS, DAY_NS
from lobtui.data.quality import GAP_NS

_NS = pl.col("ts").cast(pl.Int64)
_STEP = _NS.diff()
_SHARED_CLOSURE_NS = 15.5 * DAY_NS  # in which no symbol has a bar, as over the Chinese New Year


def on_trading_days(frame: pl.DataFrame) -> pl.DataFrame:
    """Without the stray rows of a day on which fewer than a tenth of the symbols of late have one."""
    counts = frame.group_by("date").len().sort("date")
    days = counts.filter(pl.col("len") * 10 >= pl.col("len").rolling_max(5, min_samples=1))
    return frame.join(days, "date", how="semi", maintain_order="left")


def a_day(frame: pl.DataFrame) -> float:
    """The usual number of a symbol's bars."""
    return frame.group_by("symbol", "date").len().select(pl.col("len").median()).item()


def numbered(
    frame: pl.DataFrame,
    length_ns: int,
    crypto: list[str],
    shared_calendar: bool,
    closures: Closures,
    bars_a_day: float = 0,
) -> pl.DataFrame:
    """With a `stretch` column. `frame` is sorted by symbol and time."""
    shut = closures.explain(_NS.shift(), _NS, length_ns)
    if length_ns >= DAY_NS:
        is_panel = shared_calendar and frame["symbol"].n_unique() > 1
        gap = (length_ns - DAY_NS + (_SHARED_CLOSURE_NS if is_panel else CLOSURE_NS) < _STEP) & ~shut
        if shared_calendar:
            gap |= pl.when(~pl.col("symbol").is_in(crypto)).then("seq").rank("dense").cast(pl.Int64).diff() > 1
    else:
        bars_a_day = bars_a_day or a_day(frame)
        new_day = (pl.col("date") != pl.col("date").shift()) & (_STEP <= CLOSURE_NS)
        weekend = pl.col("date").shift().dt.weekday().is_in([5, 6]) & (_STEP <= 3 * DAY_NS) & (_STEP > DAY_NS)
        closed = weekend if bars_a_day * length_ns > 0.95 * DAY_NS else new_day
        gap = (max(1.5 * length_ns, GAP_NS) < _STEP) & ~closed & ~shut
    gap = pl.when(pl.col("symbol").is_in(crypto)).then(1.5 * length_ns < _STEP).otherwise(gap)
    return frame.with_columns(stretch=(gap | (pl.col("symbol") != pl.col("symbol").shift())).fill_null(True).cum_sum())
