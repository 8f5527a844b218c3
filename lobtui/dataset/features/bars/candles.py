"""Features of highs, lows and the shapes of candles."""

import polars as pl

from lobtui.dataset.features import Columns
from lobtui.dataset.features.bars import CLOSE, HIGH, LOW, OPEN, SPANS, Bars, earlier, mean, ratio_bps

_BODY, _RANGE = ratio_bps(CLOSE, OPEN), ratio_bps(HIGH, LOW)
_UPPER, _LOWER = ratio_bps(HIGH, pl.max_horizontal(OPEN, CLOSE)), ratio_bps(pl.min_horizontal(OPEN, CLOSE), LOW)


def _highest(span: int) -> pl.Expr:
    return HIGH.rolling_max(span, min_samples=1)


def _lowest(span: int) -> pl.Expr:
    return LOW.rolling_min(span, min_samples=1)


def _place(span: int) -> pl.Expr:
    return ((CLOSE - _lowest(span)) / (_highest(span) - _lowest(span))).fill_nan(0.5)


def high_returns(bars: Bars) -> Columns:
    """The high's log ratio over 6 to 300 bars."""
    return {f"high_return_{span}": ratio_bps(HIGH, earlier(HIGH, span)) for span in SPANS}


def low_returns(bars: Bars) -> Columns:
    """The low's log ratio over 6 to 300 bars."""
    return {f"low_return_{span}": ratio_bps(LOW, earlier(LOW, span)) for span in SPANS}


def highs(bars: Bars) -> Columns:
    """The close's distance below the rolling maximum."""
    return {f"below_high_{span}": ratio_bps(_highest(span), CLOSE) for span in SPANS}


def lows(bars: Bars) -> Columns:
    """The close's distance above the rolling minimum."""
    return {f"above_low_{span}": ratio_bps(CLOSE, _lowest(span)) for span in SPANS}


def channel(bars: Bars) -> Columns:
    """Where the close lies between the rolling minimum and maximum."""
    return {f"channel_{span}": _place(span) for span in SPANS}


def ranges(bars: Bars) -> Columns:
    """Moving means of the range from low to high, on a log scale."""
    return {f"range_{span}": mean(_RANGE, span).log1p() for span in SPANS}


def candle(bars: Bars) -> Columns:
    """The last candle: its body, wicks and range, its opening gap, and where in its range it closed."""
    shapes = {"body": _BODY, "upper_wick": _UPPER, "lower_wick": _LOWER, "range": _RANGE}
    return shapes | {"opening_gap": ratio_bps(OPEN, CLOSE.shift()), "close_place": _place(1)}


def bodies(bars: Bars) -> Columns:
    """Moving means of the body."""
    return {f"body_{span}": mean(_BODY, span) for span in SPANS}


def wicks(bars: Bars) -> Columns:
    """Moving means of the upper wick less the lower."""
    return {f"wicks_{span}": mean(_UPPER - _LOWER, span) for span in SPANS}
