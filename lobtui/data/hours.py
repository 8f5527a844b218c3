"""Holding rows against their venue's calendar: whether their clock is right, and which steps are gaps."""

from dataclasses import replace
from datetime import date, time, timedelta
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from lobtui.data import local_times
from lobtui.data.closures import Closures
from lobtui.data.intervals import DAY_NS, length_ns
from lobtui.data.quality import GAP_NS
from lobtui.data.store import Part
from lobtui.venues import calendars
from lobtui.venues.profile import Venue

_MINUTE_NS = 60 * 10**9
_AUCTIONS_NS = 90 * _MINUTE_NS  # how far outside its session a venue may trade, where its profile does not say
_BOOK_SLACK_NS = 14 * _MINUTE_NS  # at each end of a day: together under the half hour by which zones differ
_LONG_HOLIDAY_NS = 6 * DAY_NS
_NEAR, _EPOCH = timedelta(days=20), date(1970, 1, 1)


class _Days(NamedTuple):
    """The start of each day's first and last row, in nanoseconds after the venue's midnight, and the rows' length."""

    first: np.ndarray
    last: np.ndarray
    length: int


class Hours:
    """A venue's sessions around a part's dates."""

    def __init__(self, venue: Venue, part: Part) -> None:
        first, last = date.fromisoformat(part.date) - _NEAR, date.fromisoformat(part.last_date) + _NEAR
        sessions = calendars.sessions(venue.calendar, first.year, last.year)
        near = slice(*sessions.day.searchsorted([(first - _EPOCH).days, (last - _EPOCH).days + 1]))
        self._venue, self._sessions = venue, calendars.Sessions(*(column[near] for column in sessions))

    def __bool__(self) -> bool:
        return bool(len(self._sessions.day))

    def of_days(self, days: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """When each day opens and closes, in UTC. A day that the calendar lacks has the usual hours."""
        sessions, zone = self._sessions, self._venue.timezone
        place = np.searchsorted(sessions.day, days).clip(max=len(sessions.day) - 1)
        edges, lacking = (sessions.open[place], sessions.close[place]), sessions.day[place] != days
        if lacking.any():
            for own, known in zip(edges, (sessions.open, sessions.close), strict=True):
                usual = np.sort(self._local(known) - sessions.day * DAY_NS)[len(known) // 2]
                moment = local_times.moment(pl.col("day").cast(pl.Date), timedelta(seconds=usual / 1e9), zone)
                own[lacking] = pl.DataFrame({"day": days[lacking]}).select(moment.cast(pl.Int64)).to_series()
        return edges

    def checked(self, part: Part, ts: np.ndarray) -> Part:
        """The part with its closures, its gaps counted without them, and what its times say of its clock."""
        length, closures = length_ns(part.interval) if part.interval else 0, self._closures()
        part = replace(part, closures=closures)
        if length > DAY_NS:
            return part
        local = self._local(ts)
        day = (local + DAY_NS // 2 * (length == DAY_NS)) // DAY_NS if self._overnight else local // DAY_NS
        steps = np.flatnonzero((np.diff(ts) > (1.5 * length or GAP_NS)) & (np.diff(day) == 0))
        gaps = np.sum(~closures.explain(ts[steps], ts[steps + 1], length))
        starts = np.flatnonzero(np.diff(day, prepend=day[0] - 1))
        days = day[starts]
        missed = np.searchsorted(self._sessions.day, days[1:]) - np.searchsorted(self._sessions.day, days[:-1], "right")
        part = replace(part, quality=replace(part.quality, gaps=int(gaps + np.sum(missed > 0))))
        if length == DAY_NS or self._overnight:
            return part
        midnight = days * DAY_NS
        rows = _Days(local[starts] - midnight, local[np.append(starts[1:], len(ts)) - 1] - midnight, length)
        opens, closes = (self._local(edge) - midnight for edge in self.of_days(days))
        return self._judged(part, rows, opens, closes)

    def _judged(self, part: Part, rows: _Days, opens: np.ndarray, closes: np.ndarray) -> Part:
        windows, widest = [(opens, closes)], (opens - _AUCTIONS_NS, closes + _AUCTIONS_NS)
        if extended := self._venue.extended_hours:
            widest = np.full_like(opens, _ns(extended[0])), np.full_like(opens, _ns(extended[1]))
            windows.append(widest)
        outside = (rows.first + max(rows.length, _BOOK_SLACK_NS) <= widest[0]) | (
            rows.last > widest[1] + _BOOK_SLACK_NS
        )
        wrong = [days for window in windows if (days := _shifted(rows, *window)).any()]
        if not wrong and outside.sum() >= max(0.05 * len(outside), min(2, len(outside))):
            wrong = [outside]
        if not wrong:
            return replace(part, fits_session=any(_fits(rows, *window) for window in windows))
        day = np.flatnonzero(wrong[0])[0]
        late = rows.first[day] - np.array([window[0][day] for window in windows])
        stamp = "--stamp open" if part.stated.stamp == "close" else "--stamp close"
        by_a_bar = ((late != 0) & (abs(late) <= rows.length)).any()
        cure = f"{stamp}` or `--timezone ZONE" if by_a_bar else "--timezone ZONE"
        doubt = (
            f"{part.symbol} runs from {_clock(rows.first[day])} to {_clock(rows.last[day] + rows.length)} on days when "
            f"{self._venue.name} trades from {_clock(opens[day])} to {_clock(closes[day])}, so its times are read "
            f"wrongly: state how they are written, with `lobtui data {part.symbol} {cure}`."
        )
        return replace(part, doubt=doubt)

    @cached_property
    def _overnight(self) -> bool:
        """Whether sessions run through the night, and so say little about a clock."""
        return bool(np.median(self._sessions.close - self._sessions.open) > 0.8 * DAY_NS)

    def _closures(self) -> Closures:
        sessions = self._sessions
        start, end = sessions.break_start, sessions.break_end
        if pause := self._venue.daily_break:
            start = sessions.close - self._local(sessions.close) % DAY_NS + _ns(pause[0])
            end = start + (_ns(pause[1]) - _ns(pause[0])) % DAY_NS
        start, length = start[end > start] % DAY_NS, (end - start)[end > start]
        long = sessions.open[1:] - sessions.close[:-1] > _LONG_HOLIDAY_NS
        return Closures(
            tuple(sorted(set(zip(start.tolist(), (start + length).tolist(), strict=True)))),
            tuple(zip(sessions.close[:-1][long].tolist(), sessions.open[1:][long].tolist(), strict=True)),
        )

    def _local(self, ts: np.ndarray) -> np.ndarray:
        return local_times.wall_clock_ns(ts, self._venue.timezone)


def _shifted(rows: _Days, opens: np.ndarray, closes: np.ndarray) -> np.ndarray:
    """The days that run over one end of the session and stop short of the other, if chance cannot explain them."""
    slack = 0 if rows.length else _BOOK_SLACK_NS
    span, session = rows.last + rows.length - rows.first, closes - opens
    early = (rows.first + rows.length <= opens - 2 * slack) & (rows.last + rows.length < closes - slack)
    late = (rows.last >= closes + 2 * slack) & (rows.first > opens + slack)
    days = (early | late) & (span >= 0.75 * session) & (span <= session + 2 * (rows.length + slack))
    whole = days & (abs(span - session) <= rows.length)  # as in the summer of a file that ignores daylight saving
    return days & (days.mean() > 0.3 or whole.sum() >= max(2, 0.01 * len(days)))


def _fits(rows: _Days, opens: np.ndarray, closes: np.ndarray) -> bool:
    """Whether the rows reach both ends of the session and keep within it, as no other zone or stamp would."""
    if not rows.length:
        return bool(((abs(rows.first - opens) <= _BOOK_SLACK_NS) & (abs(rows.last - closes) <= _BOOK_SLACK_NS)).all())
    inside = (rows.first + rows.length > opens) & (rows.last < closes)
    at_open = (rows.first == opens) | (rows.first == opens // rows.length * rows.length)
    return bool(inside.mean() >= 0.9 and at_open.any() and (rows.last + rows.length >= closes).any())


def _ns(clock: time) -> int:
    return (clock.hour * 60 + clock.minute) * _MINUTE_NS


def _clock(ns: int) -> str:
    return "{:02}:{:02}".format(*divmod(int(ns) // _MINUTE_NS, 60))
