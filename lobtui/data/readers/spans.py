"""The time that each bar or value covers: its interval, its date, when it starts and is known, and the gaps between."""

from datetime import timedelta
from typing import NamedTuple

import polars as pl

from lobtui.data import intervals, local_times
from lobtui.data.intervals import DAY_NS, length_ns
from lobtui.data.readers.layouts import Layout
from lobtui.data.readers.mending import FILE, FOLLOWS, NS, PIECE
from lobtui.data.store import Kind
from lobtui.data.table import Table
from lobtui.errors import InputError

_WRITTEN, _TS, _SEQ = pl.col("written"), pl.col("ts"), pl.col("seq")
_AT_MIDNIGHT = _WRITTEN.dt.truncate("1d") == _WRITTEN


class Reading(NamedTuple):
    """How a table's times are to be read."""

    interval: str
    timezone: str  # the market's
    sessions: bool  # the market opens and closes each day
    zoned: bool  # `ts` is in UTC already
    layout: Layout

    def in_utc(self, local: pl.Expr) -> pl.Expr:
        return local if self.zoned else local_times.to_utc(local, self.layout.timezone or self.timezone)


def intervals_of(table: Table, rows: pl.DataFrame, kind: Kind) -> dict[int, str]:
    """Infer each file's interval from its commonest step. Where steps vary, it is short enough to keep values apart."""
    steps = rows.select(FILE, step=pl.when(FOLLOWS).then(NS.diff()))
    commonest = steps.group_by(FILE).agg(pl.col("step").drop_nulls().mode().min())
    lone = commonest.filter(pl.col("step").is_null())[FILE].to_list()
    if lone and not rows.filter(pl.col(FILE).is_in(lone)).select(_AT_MIDNIGHT.all()).item():
        raise InputError(f"{table.file} has too few rows to show its interval. Import it with --interval.")
    found = {file: "1d" if step is None else _nearest_interval(step) for file, step in commonest.iter_rows()}
    if kind == "bars":
        return found
    ((file, interval),) = found.items()  # files of series are read alone
    shared = FOLLOWS & (local_times.slot(interval).diff() == 0)
    if not rows.with_columns(date=_WRITTEN.dt.date()).select(shared.any()).item():
        return found
    shortest = steps["step"].drop_nulls().sort()[0]
    return {file: next((own for own in ("1d", "1h", "1m", "1s") if length_ns(own) <= shortest), "1ms")}


def _nearest_interval(step_ns: int) -> str:
    if step_ns <= 0.9 * DAY_NS:
        return intervals.spelled(max(round(step_ns / 1e6), 1) * 10**6)
    days = round(step_ns / DAY_NS)
    months = round(days / 30.44)
    if days > 366 or (months in (1, 3, 6, 12) and abs(days - months * 30.44) < 5):
        return f"{min(months, 12)}mo"
    return "1d" if days <= 4 else f"{round(days / 7)}w"


def dated_by_start(rows: pl.DataFrame, interval: str) -> pl.DataFrame:
    """Date weekly and monthly bars by their first day, where the file gives their last. A Sunday may be either."""
    ends = _WRITTEN.dt.day() >= 25 if intervals.months(interval) else _WRITTEN.dt.weekday().is_in([5, 6])
    if length_ns(interval) < 7 * DAY_NS or "date" in rows.columns:
        return rows
    start = local_times.first_date(local_times.slot(interval), interval).cast(local_times.TIME)
    by_end = ends.mean().over(FILE) > 0.5
    moved = {name: pl.when(by_end).then(start).otherwise(name) for name in ("ts", "written")}
    return rows.with_columns(date=_WRITTEN.dt.date()).with_columns(**moved).drop("date")


def timed(table: Table, rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """Give rows their `date`, `seq`, `ts`, `known_ts`, and the `end` that a whole bar would have."""
    by_day, length = local_times.is_dated(reading.interval), pl.duration(nanoseconds=length_ns(reading.interval))
    if "date" in rows.columns:  # lobtui's own export
        table.require(rows, pl.col("known_ts") > _TS, "known_ts is not after ts.")
        rows = rows.with_columns(end=pl.col("known_ts") if by_day else _TS + length)
    elif by_day:
        # Symbols share their dates, and conversions between zones are slow.
        days = _days(rows.select(_WRITTEN, _TS, given=_TS).unique(), reading)
        own = rows.select(_WRITTEN, given=_TS).join(days, ["written", "given"], how="left", maintain_order="left")
        rows = _with_known_ts(rows.with_columns(own["date"], own["ts"], own["end"]), reading)
    else:
        start = reading.in_utc(_TS) - length if reading.layout.stamp == "close" else reading.in_utc(_TS)
        rows = rows.with_columns(ts=start)
        table.require(rows, _TS.is_not_null(), "{written} falls in a change of the clocks.")
        rows = rows.with_columns(date=local_times.local_time(reading.timezone).dt.date(), end=_TS + length)
        rows = _with_known_ts(rows, reading)
    return rows.with_columns(seq=local_times.slot(reading.interval))


def _days(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """Time bars of a day or more. A date is the one written, unless that is an instant in UTC."""
    interval, timezone = reading.interval, reading.timezone
    in_utc = ~_AT_MIDNIGHT & (_WRITTEN == _TS) & reading.zoned
    # New York is the usual guess, and would date an Asian morning by the day before.
    local = local_times.local_time("UTC" if timezone == local_times.NEW_YORK else timezone)
    rows = rows.with_columns(date=pl.when(in_utc).then(local.dt.date()).otherwise(_WRITTEN.dt.date()))
    opens, closes = local_times.day_span(interval, timezone, reading.sessions)
    stamp = pl.coalesce(reading.in_utc(_TS), opens)
    if reading.sessions:
        return rows.with_columns(ts=opens, end=pl.max_horizontal(closes, stamp))
    later = pl.max_horizontal(closes, stamp.dt.offset_by(interval))
    return rows.with_columns(ts=stamp, end=pl.when(_AT_MIDNIGHT, not reading.zoned).then(closes).otherwise(later))


def _with_known_ts(rows: pl.DataFrame, reading: Reading) -> pl.DataFrame:
    """A bar is known at its end, or at the close that the file states, which is the last instant within it."""
    if "known_ts" not in rows.columns:
        return rows.with_columns(known_ts="end")
    stated, end = reading.in_utc(pl.col("known_ts")), pl.col("end")
    early = (stated > _TS) & (stated < end - timedelta(seconds=1))
    close = pl.when(early).then(stated + timedelta(milliseconds=1)).otherwise(pl.max_horizontal(stated, end))
    return rows.with_columns(known_ts=close)


def gaps(rows: pl.DataFrame, reading: Reading, all_week: bool) -> pl.Expr:
    """Whether there is a gap before each row."""
    if reading.interval == "1d" and not all_week:
        # A market may close for a week.
        return FOLLOWS & ((_SEQ.diff() > 7) | (_skips_usual_date(rows) if reading.sessions else False))
    closes_at_night = reading.sessions and not local_times.is_dated(reading.interval)
    return FOLLOWS & (_SEQ.diff() > 1) & ((pl.col("date").diff() == timedelta(0)) | (not closes_at_night))


def _skips_usual_date(rows: pl.DataFrame) -> pl.Expr:
    """Whether a date that most of a file's symbols have lies between each row and the one before."""
    if rows[PIECE].n_unique() == rows[FILE].n_unique():
        return pl.lit(False)
    keyed = rows.select(FILE, key=pl.col(FILE).cast(pl.Int64) * 2**32 + _SEQ)
    dates = keyed.group_by("key").agg(pl.col(FILE).first(), count=pl.len()).sort("key")
    most = pl.col("count").rolling_max(5, min_samples=1, center=True).over(FILE)
    usual = dates.filter(pl.col("count") > most / 2)["key"]
    return pl.lit(usual.search_sorted(keyed["key"])).cast(pl.Int64).diff() > 1
