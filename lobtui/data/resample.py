"""Bars from shorter ones, a book or trades. No bar is made up for a gap, or kept while unfinished."""

from collections.abc import Iterator
from datetime import timedelta

import polars as pl

from lobtui import memory
from lobtui.data import intervals, local_times, timeseries
from lobtui.data.columns import BAR_VALUES, EXECUTIONS
from lobtui.data.intervals import length_ns
from lobtui.data.local_times import TIME
from lobtui.data.quality import GAP_NS
from lobtui.data.store import Part, Pool
from lobtui.errors import InputError

SHORTEST_FROM_BOOK = "10ms"
MAX_BARS = 30_000_000
_BAR_BYTES = 200  # with what making them takes
_DAY = timedelta(days=1)
_SEQ, _KNOWN = pl.col("seq"), pl.col("known_ts")


def _split(frame: pl.DataFrame, key: str, interval: str) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows that are at the interval already, and the rest."""
    held = frame.select(key, "interval").unique().sort(key, "interval")
    if (twice := held.filter(pl.col(key).is_duplicated())).height:
        raise InputError(f"{twice[key][0]} is here at more than one interval. Choose the one to resample.")
    for name, own in held.rows():
        if not intervals.divides(own, interval):
            raise InputError(f"{name} is at {own}, which does not fit a whole number of times into {interval}.")
    return frame.filter(interval=interval), frame.filter(pl.col("interval") != interval)


def _span(interval: str, timezone: str) -> tuple[pl.Expr, pl.Expr]:
    """When the slot `seq` starts and ends."""
    if local_times.is_dated(interval):
        start, end = (
            local_times.moment(local_times.first_date(seq, interval), timedelta(0), timezone)
            for seq in (_SEQ, _SEQ + 1)
        )
        return start, end
    return (_SEQ * length_ns(interval)).cast(TIME), ((_SEQ + 1) * length_ns(interval)).cast(TIME)


def _finished(slots: pl.DataFrame, key: str, reached: pl.Expr, end: pl.Expr) -> pl.DataFrame:
    whole = (reached >= end) | pl.col(key).ne_missing(pl.col(key).shift(-1)).not_()
    return slots.filter(whole).with_columns(known_ts=pl.max_horizontal(_KNOWN, end))


def bars(frame: pl.DataFrame, interval: str, timezone: str) -> pl.DataFrame:
    """Make longer bars. `frame` has the columns of `timeseries.bars`, and each symbol at one interval."""
    interval = intervals.normal(interval)
    same, shorter = _split(frame, "symbol", interval)
    if shorter.is_empty():
        return same
    columns = ["ts", "known_ts", *(name for name in BAR_VALUES if name in frame.columns)]
    slots = shorter.group_by("symbol", seq=local_times.slot(interval), maintain_order=True).agg(
        pl.col("date").first(), *timeseries.merged(columns)
    )
    start, end = _span(interval, timezone)
    if local_times.is_dated(interval) and (close := _session_close(shorter, timezone)) < _DAY:
        last = (local_times.first_date(_SEQ + 1, interval) - _DAY).dt.add_business_days(0, roll="backward")
        start, end = pl.col("ts"), local_times.moment(last, close, timezone)
    slots = _finished(slots, "symbol", _KNOWN, end).with_columns(ts=start, interval=pl.lit(interval))
    return pl.concat([same, slots.select(same.columns)]).sort("symbol", maintain_order=True)


def _session_close(frame: pl.DataFrame, timezone: str) -> timedelta:
    """Find when the market closes: 16:00, or as late as any bar ends. A venue in UTC never closes."""
    ends = local_times.local_time(timezone, "known_ts").dt.replace_time_zone(None)
    late = ends - (ends - timedelta(microseconds=1)).dt.truncate("1d")
    return _DAY if timezone == "UTC" else max(frame.select(late.max()).item(), local_times.close(timezone))


def series(frame: pl.DataFrame, interval: str) -> pl.DataFrame:
    """The last value in each slot."""
    interval = intervals.normal(interval)
    same, shorter = _split(frame, "name", interval)
    if shorter.is_empty():
        return same
    start, end = _span(interval, "UTC")
    reach = pl.lit(None, TIME)
    for own in shorter["interval"].unique():
        reach = pl.when(interval=own).then(_span(own, "UTC")[1]).otherwise(reach)
    slots = (
        shorter.with_columns(reach=reach)
        .group_by("name", seq=local_times.slot(interval), maintain_order=True)
        .agg(pl.col("date").first(), pl.col("known_ts", "value", "reach").last())
    )
    slots = _finished(slots, "name", pl.col("reach"), end).with_columns(ts=start, interval=pl.lit(interval))
    return pl.concat([same, slots.select(same.columns)]).sort("name", maintain_order=True)


def book(pool: Pool, interval: str) -> pl.DataFrame:
    """Bars of the mid, with the volume traded and the closing bid and ask; or of the trades, where that is all."""
    parts = pool.of("book").parts
    count = sum(part.last_ts_ns - part.first_ts_ns for part in parts) // length_ns(interval)
    if count > MAX_BARS:
        raise InputError(f"That makes {count:,} bars, and the limit is {MAX_BARS:,}. Take fewer days or longer bars.")
    memory.require(count * _BAR_BYTES, f"{count:,} bars", "Take fewer days or longer bars")
    return pl.concat([pl.DataFrame(schema=timeseries.SCHEMAS["bars"]), *book_by_day(pool, interval)])


def book_by_day(pool: Pool, interval: str) -> Iterator[pl.DataFrame]:
    """Make bars from a book, a symbol's day at a time; or for bars of a day and more, a symbol at a time."""
    interval = intervals.normal(interval)
    if length_ns(interval) < length_ns(SHORTEST_FROM_BOOK):
        raise InputError(f"A book resamples to bars from {SHORTEST_FROM_BOOK} up.")
    by_symbol: dict[str, list[Part]] = {}
    for part in sorted(pool.of("book").parts, key=lambda part: (part.symbol, part.date)):
        if part.instrument == "normalised":
            raise InputError(f"{part.symbol} {part.date} has no real quotes, so it has no bars.")
        if part.levels:  # a quiet slot has a bar too
            count = (part.last_ts_ns - part.first_ts_ns) // length_ns(interval)
            memory.require(count * _BAR_BYTES, f"The {count:,} bars of {part.title}", "Take longer bars")
        by_symbol.setdefault(part.symbol, []).append(part)
    for parts in by_symbol.values():
        if length_ns(interval) < intervals.DAY_NS:
            yield from _days(pool, parts, interval)
        else:
            yield bars(pl.concat(_days(pool, parts, "1m")), interval, parts[0].timezone)


def _days(pool: Pool, parts: list[Part], interval: str) -> Iterator[pl.DataFrame]:
    for part, following in zip(parts, [*parts[1:], None], strict=True):
        if part.levels:
            yield _day_bars(pool, part, interval)
        else:
            yield _trade_bars(pool, part, interval, following)


def _reaches_end(length: int) -> pl.Expr:
    """Whether a slot's last row came only just before its end, so that its bar counts as whole."""
    return (_SEQ + 1) * length - pl.col("last_ns") <= min(GAP_NS, max(length // 10, 5 * 10**9))


def _place(part: Part, interval: str) -> dict[str, pl.Expr]:
    start, end = _span(interval, part.timezone)
    day = pl.lit(part.date).str.to_date()
    return {"symbol": pl.lit(part.symbol), "interval": pl.lit(interval), "date": day, "ts": start, "known_ts": end}


def _trade_bars(pool: Pool, part: Part, interval: str, following: Part | None) -> pl.DataFrame:
    """Bars of the prices traded. A slot with no trade has none."""
    length, ns, price, size = length_ns(interval), pl.col("ts").cast(pl.Int64), pl.col("price"), pl.col("size")
    rows = pool.read(part, ["ts", "size", "price", "side"])
    slots = rows.group_by(seq=ns // length, maintain_order=True).agg(
        open=price.first(),
        high=price.max(),
        low=price.min(),
        close=price.last(),
        volume=size.sum(),
        quote_volume=(size * price).sum(),
        trade_count=pl.len(),
        taker_volume=pl.when(pl.col("side").count() > 0).then(size.filter(pl.col("side") == -1).sum()),
        last_ns=ns.last(),
    )
    goes_on = (following.first_ts_ns // length if following else _SEQ.max()) > _SEQ
    whole = goes_on if following else goes_on | _reaches_end(length)
    return timeseries.conformed(slots.filter(whole).with_columns(**_place(part, interval)), "bars")


def _day_bars(pool: Pool, part: Part, interval: str) -> pl.DataFrame:
    length, ns, halted = length_ns(interval), pl.col("ts").cast(pl.Int64), pl.col("halted")
    quoted = ((pl.col("spread") > 0) & ~halted).fill_null(False)
    mid, traded = pl.col("mid").filter("quoted"), pl.col("type").is_in(EXECUTIONS)
    columns = ["ts", "type", "size", "price", "halted", "mid", "spread", "bid_px_1", "ask_px_1", *part.extras]
    size = pl.when(traded).then("size").otherwise(0.0)
    volumes = {"volume": size, "quote_volume": size * pl.col("price")}
    if not part.quality.executions:  # snapshots may say what was traded between them
        given = {"volume": "volume", "quote_volume": "turnover"}
        volumes = {ours: pl.col(name) for ours, name in given.items() if name in part.extras}
    rows = pool.read(part, columns).with_columns(
        quoted=quoted, stretch=((ns.diff() > GAP_NS) | (halted != halted.shift())).fill_null(False).cum_sum(), **volumes
    )
    slots = rows.group_by(seq=ns // length, maintain_order=True).agg(
        open=mid.first(),
        high=mid.max(),
        low=mid.min(),
        close=mid.last(),
        **{name: pl.col(name).sum() for name in volumes},
        bid=pl.col("bid_px_1").last(),
        ask=pl.col("ask_px_1").last(),
        quoted=pl.col("quoted").last(),
        opens=pl.col("stretch").first(),
        stretch=pl.col("stretch").last(),
        last_ns=ns.last(),
    )
    goes_on = pl.col("stretch") == pl.col("opens").shift(-1)
    slots = slots.with_columns(
        own=_SEQ,
        seq=pl.int_ranges(_SEQ, pl.when(goes_on).then(_SEQ.shift(-1)).otherwise(_SEQ + 1)),
        whole=(pl.col("opens") == pl.col("stretch")) & (goes_on.fill_null(False) | _reaches_end(length)),
    )
    quiet = pl.col("own") != _SEQ
    slots = (
        slots.filter("quoted")
        .explode("seq")
        .filter(quiet | pl.col("whole"))
        .with_columns(
            *(pl.when(quiet).then("close").otherwise(name).alias(name) for name in ("open", "high", "low")),
            *(pl.when(quiet).then(0.0).otherwise(name).alias(name) for name in volumes),
            **_place(part, interval),
        )
    )
    return timeseries.conformed(slots, "bars")
