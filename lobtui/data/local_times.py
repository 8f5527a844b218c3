"""Converting between stored UTC times and a venue's local times, and numbering the slots that bars fill."""

from datetime import date, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from lobtui.data.intervals import DAY_NS, length_ns, months

NEW_YORK = "America/New_York"
OPEN = timedelta(hours=9, minutes=30)
TIME = pl.Datetime("ns")


def close(timezone: str) -> timedelta:
    """When a day's share prices are known. Elsewhere than New York, it is an hour by which the exchanges have shut."""
    return timedelta(hours=16 if timezone == NEW_YORK else 19)


def local_time(timezone: str, column: str = "ts") -> pl.Expr:
    return pl.col(column).dt.replace_time_zone("UTC").dt.convert_time_zone(timezone)


def wall_clock_ns(ts_ns: np.ndarray, timezone: str) -> np.ndarray:
    """What a zone's clocks show at UTC times, in nanoseconds since 1970."""
    if len(ts_ns):
        first, last = int(ts_ns.min()), int(ts_ns.max())
        # Converting each time is slow, and no zone changes its clocks twice in a week.
        if last - first < 7 * DAY_NS and (offset := _offset_ns(first, timezone)) == _offset_ns(last, timezone):
            return ts_ns + offset
    zoned = pl.Series(ts_ns).cast(pl.Datetime("ns", "UTC")).dt.convert_time_zone(timezone)
    return zoned.dt.replace_time_zone(None).cast(pl.Int64).to_numpy()


def _offset_ns(ts_ns: int, timezone: str) -> int:
    offset = datetime.fromtimestamp(ts_ns // 10**9, ZoneInfo(timezone)).utcoffset() or timedelta()
    return offset // timedelta(seconds=1) * 10**9


def numbered(batch: pl.DataFrame, symbol: str, day: date, timezone: str, first: int) -> pl.DataFrame:
    """Give a reader's batch of book rows, which starts with `ts`, the key columns that it is stored with."""
    keys = batch[["ts"]].select(
        symbol=pl.lit(symbol),
        date=pl.lit(day),
        seq=pl.int_range(first, first + batch.height),
        ts="ts",
        local_time=pl.Series(wall_clock_ns(batch["ts"].cast(pl.Int64).to_numpy(), timezone) % DAY_NS).cast(pl.Time),
    )
    return keys.hstack(batch.get_columns()[1:])


def to_utc(local: pl.Expr, timezone: str) -> pl.Expr:
    """Convert local times to UTC. Null where the clocks changed, and showed that time twice or never."""
    zoned = local.dt.replace_time_zone(timezone, ambiguous="null", non_existent="null")
    return zoned.dt.convert_time_zone("UTC").dt.replace_time_zone(None).cast(TIME)


def moment(day: pl.Expr, after_midnight: timedelta, timezone: str) -> pl.Expr:
    """The UTC time at which the venue's clocks show this on a date. Some change at midnight."""
    local, hour = day.cast(TIME) + after_midnight, timedelta(hours=1)
    return pl.coalesce(to_utc(local, timezone), to_utc(local + hour, timezone))


def day_span(interval: str, timezone: str, sessions: bool) -> tuple[pl.Expr, pl.Expr]:
    """When a bar of whole days that starts on `date` opens and closes: with the sessions of shares, or at midnight."""
    day, after = pl.col("date"), pl.col("date").dt.offset_by(interval)
    if sessions:
        return moment(day, OPEN, timezone), moment(after - timedelta(days=1), close(timezone), timezone)
    return moment(day, timedelta(0), timezone), moment(after, timedelta(0), timezone)


def _days(interval: str) -> tuple[int, int]:
    """The days in a slot, and how many of slot 0's lie before the epoch: weeks start on Monday."""
    days = length_ns(interval) // DAY_NS
    return days, 3 if days % 7 == 0 else 0


def slot(interval: str) -> pl.Expr:
    """A bar's place counted from the epoch: by `ts` within a day, and by the venue's `date` from a day up."""
    day = pl.col("date")
    if months(interval):
        return ((day.dt.year().cast(pl.Int64) - 1970) * 12 + day.dt.month() - 1) // months(interval)
    if length_ns(interval) % DAY_NS:
        return pl.col("ts").cast(pl.Int64) // length_ns(interval)
    days, before = _days(interval)
    return (day.cast(pl.Int64) + before) // days


def first_date(seq: pl.Expr, interval: str) -> pl.Expr:
    """The date that opens a slot of whole days."""
    if count := months(interval):
        return pl.date(1970 + seq * count // 12, seq * count % 12 + 1, 1)
    days, before = _days(interval)
    return (seq * days - before).cast(pl.Date)


def is_dated(interval: str) -> bool:
    return bool(months(interval)) or length_ns(interval) % DAY_NS == 0
