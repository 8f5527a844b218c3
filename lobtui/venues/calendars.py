"""A venue's sessions as arrays. exchange_calendars loads pandas, so only an import of data comes here."""

from datetime import date
from functools import cache
from typing import NamedTuple

import numpy as np

from lobtui.errors import InputError


class Sessions(NamedTuple):
    """Times are UTC nanoseconds. A session with no lunch break has one of no length."""

    day: np.ndarray  # since 1970
    open: np.ndarray
    break_start: np.ndarray
    break_end: np.ndarray
    close: np.ndarray


@cache
def sessions(calendar: str, first_year: int, last_year: int) -> Sessions:
    """The sessions of at least these years, as far as the calendar reaches."""
    decades = range(first_year // 10 * 10, last_year + 1, 10)
    return Sessions(*np.hstack([_decade(calendar, year) for year in decades]))


@cache
def _decade(name: str, year: int) -> np.ndarray:
    import exchange_calendars

    start, end = date(year, 1, 1), date(year + 9, 12, 31)
    try:
        calendar = exchange_calendars.get_calendar(name, start=start.isoformat(), end=end.isoformat())
    except exchange_calendars.errors.InvalidCalendarName:
        raise InputError(f"exchange_calendars has no calendar {name!r}. `lobtui venues` lists them.") from None
    except ValueError:  # its holidays are known only for some years
        usual = exchange_calendars.get_calendar(name)
        start = max(start, usual.bound_min().date()) if usual.bound_min() else start
        end = min(end, usual.bound_max().date()) if usual.bound_max() else end
        if start >= end:
            return np.empty((len(Sessions._fields), 0), np.int64)
        calendar = exchange_calendars.get_calendar(name, start=start.isoformat(), end=end.isoformat())
    closes, lunch = calendar.closes_nanos, calendar.schedule["break_start"].notna().to_numpy()
    breaks = [np.where(lunch, edge, closes) for edge in (calendar.break_starts_nanos, calendar.break_ends_nanos)]
    return np.stack(
        [calendar.sessions.to_numpy().astype("M8[D]").astype(np.int64), calendar.opens_nanos, *breaks, closes]
    )
