"""What happened lately, summed over several spans of samples and of time, in units of the usual spread and size."""

import polars as pl

from lobtui.data.columns import EXECUTIONS, Event
from lobtui.dataset.features import LOOK_BACK, MID, Columns, Context, traits
from lobtui.dataset.features.flow import net_flow
from lobtui.dataset.features.state import LEVELS, usual, usual_size, usual_spread

SPANS = (1, 2, 5, 20)
SPANS_MS = (0, 1, 100, 1000, 10_000)
_TYPE, _SIDE, _SIZE = pl.col("type"), pl.col("side"), pl.col("size")
_EXECUTED, _HIDDEN = _TYPE.is_in(EXECUTIONS), _TYPE.eq(Event.HIDDEN_EXECUTION.value)


def _over_samples(name: str, per_sample: pl.Expr, unit: pl.Expr | int = 1, spans: tuple[int, ...] = SPANS) -> Columns:
    """Rounded, so that a sum of nothing is exactly 0 wherever the data began."""
    return {f"{name}_{span}": (per_sample.rolling_sum(span, min_samples=1) / unit).round(6) for span in spans}


def _over_time(book: Context, name: str, per_row: pl.Expr, unit: pl.Expr | int = 1) -> Columns:
    return {f"{name}_{ms}ms": (book.within(per_row, ms) / unit).round(6) for ms in SPANS_MS}


def _latest(book: Context, value: pl.Expr, happened: pl.Expr) -> pl.Expr:
    """The value on the last row of the look-back on which something happened."""
    row = book.at(pl.when(happened).then(pl.int_range(pl.len())).forward_fill())
    return value.gather(pl.when(row >= book.first_rows).then(row))


@traits(signed="move_* mid_to_mean_* latest_move", look_back=LOOK_BACK)
def path(book: Context) -> Columns:
    """The mid's moves over 1 to 20 samples, its place against its means, its volatility, and the time since the
    sample before."""
    mid, unit = book.at(MID), usual_spread(book)
    step = mid.diff().round(10)
    means = {f"mid_to_mean_{n}": ((mid - mid.rolling_mean(n, min_samples=1)) / unit).round(6) for n in (20, LOOK_BACK)}
    return {
        **_over_samples("move", step, unit),
        **means,
        "latest_move": pl.when(step != 0).then(step.sign()).forward_fill(LOOK_BACK - 1).fill_null(0),
        **_over_samples("travel", step.abs(), unit, (5,)),
        "elapsed": (book.time.diff() / 1e6).log1p(),
    }


@traits(signed="*", look_back=LOOK_BACK)
def flows(book: Context) -> Columns:
    """Order flow imbalance over 1 to 20 samples, at the best level and behind it."""
    unit = usual_size(book)
    columns = _over_samples("best_flow", book.since(net_flow(1)), unit)
    if behind := book.top(LEVELS)[1:]:
        columns |= _over_samples("deep_flow", book.since(pl.sum_horizontal(map(net_flow, behind))), unit)
    return columns


@traits(signed="*", look_back=LOOK_BACK)
def bursts(book: Context) -> Columns:
    """The mid's move and the best level's order flow imbalance over the last 0 to 10 seconds."""
    moves = _over_time(book, "burst_move", MID.diff(), usual_spread(book))
    return moves | _over_time(book, "burst_flow", net_flow(1), usual_size(book))


@traits(signed="trade_to_mid* trade_side* trade_signs_* trade_volume_*", look_back=LOOK_BACK)
def trades(book: Context) -> Columns:
    """The last trade's price against the mid, its side and whether it was hidden, and recent signs and sizes."""
    signs = -_SIDE * _EXECUTED
    roots, unit = signs * _SIZE.sqrt(), usual(book.since(_SIZE * _EXECUTED)).sqrt() + 1e-9
    price, mid = _latest(book, pl.col("price"), _EXECUTED), book.at(MID)
    last = {
        "trade_to_mid": (price - mid) / usual_spread(book),
        "trade_to_mid_in_spread": ((price - mid) / book.at(pl.col("spread"))).clip(-0.5, 0.5),
        "trade_side_hidden": _latest(book, -_SIDE * _HIDDEN, _EXECUTED),
        "trade_size": _latest(book, _SIZE, _EXECUTED).sqrt() / unit,
        "trade_side": _latest(book, -_SIDE, _EXECUTED),
        "trade_hidden": _latest(book, _HIDDEN, _EXECUTED),
    }
    return {
        **{name: column.cast(pl.Float64).fill_null(0).round(6) for name, column in last.items()},
        **_over_samples("trade_signs", book.since(signs.cast(pl.Int64)), spans=SPANS[1:]),
        **_over_samples("trade_volume", book.since(roots), unit),
        **_over_time(book, "trade_signs", signs.cast(pl.Int64)),
    }


@traits(signed="*", look_back=LOOK_BACK)
def orders(book: Context) -> Columns:
    """Orders added and orders cancelled, bids less asks, at or inside the best quotes: since the sample before, and
    over the last 1 to 1,000 milliseconds."""
    price = pl.col("price")
    at_best = pl.when(_SIDE > 0).then(price >= pl.col("bid_px_1")).otherwise(price <= pl.col("ask_px_1"))
    columns: Columns = {}
    for name, events in {"adds": [Event.NEW.value], "cancels": [Event.CANCEL.value, Event.DELETE.value]}.items():
        net = _SIDE.cast(pl.Int64) * (_TYPE.is_in(events) & at_best)
        columns |= {name: book.since(net)} | {f"{name}_{ms}ms": book.within(net, ms) for ms in (1, 100, 1000)}
    return columns


def _last_to_mid(book: Context, mid: pl.Expr) -> pl.Expr:
    """Feeds give 0 for the last price before the day's first trade."""
    last = book.at(pl.col("last_price"))
    return ((pl.when(last > 0).then(last) - mid) / usual_spread(book)).fill_null(0).round(6)


@traits(signed="*", look_back=LOOK_BACK + max(SPANS))
def last_price(book: Context) -> Columns:
    """A snapshot's last price against the mid, now and lately, and against the mid before."""
    now = _last_to_mid(book, book.at(MID))
    return _over_samples("last_to_mid", now, spans=(1, 5, 20)) | {
        "last_to_mid_before": _last_to_mid(book, book.at(MID).shift())
    }


@traits(signed="signed_turnover_*", look_back=LOOK_BACK + max(SPANS))
def turnover(book: Context) -> Columns:
    """The value traded between snapshots against the usual value of a level, plain and signed by the last price."""
    traded = (book.since(pl.col("turnover")) / (usual_size(book) * book.at(MID))).clip(0).fill_nan(0)
    side = _last_to_mid(book, book.at(MID).shift()).sign()
    signed = _over_samples("signed_turnover", side * traded.sqrt())
    return signed | _over_samples("turnover", traded, spans=(1, 5, 20))
