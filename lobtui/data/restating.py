"""Making stored or staged rows agree with what is stated of them. Each result is a new version of its part."""

import io
import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import replace
from datetime import date, datetime, timedelta
from functools import cache
from itertools import chain
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl

from lobtui import files
from lobtui.data import facts, local_times, staging
from lobtui.data.closures import Closures
from lobtui.data.hours import Hours
from lobtui.data.input_files import InputFile
from lobtui.data.intervals import length_ns
from lobtui.data.local_times import NEW_YORK, TIME
from lobtui.data.readers import ParsedDay
from lobtui.data.staging import Staged
from lobtui.data.statement import Instrument, Statement
from lobtui.data.store import RECORDED, Part, Pool, Store
from lobtui.errors import InputError
from lobtui.venues import profiles
from lobtui.workspace import Workspace

_TS = pl.col("ts")
_PLAIN_TABLES = ("ohlcv", "snapshots", "trades", "table")


def state(workspace: Workspace, parts: Sequence[Part], statement: Statement) -> list[Part]:
    """State facts about stored parts, all or none, and return them as they now are. Runs keep the earlier versions."""
    if not statement:
        raise InputError("Give a venue, prices, a stamp or a time zone to state.")
    if not parts:
        raise InputError("The workspace holds no data of its own. Import some first.")
    pool = Pool(Store(workspace.store), list(parts))
    with files.scratch(pool.store.root / "staging") as scratch, staging.PieceWriter(scratch) as pieces:
        restater = Restater(workspace, scratch)
        statement = restater.spelled(statement)
        wanted = {part: applying(part, part.stated.then(statement)) for part in parts}
        changed = {part: own for part, own in wanted.items() if own != part.stated}
        days: dict[tuple[str, str, Statement, Statement], list[Staged]] = {}
        for part, own in changed.items():
            if part.kind != "book":
                pieces.add(*restater.piece(part, pool.scan(part).collect(), own))
            elif part.source != RECORDED:
                days.setdefault((part.file, part.symbol, part.stated, own), []).append((part, pool.path(part)))
        staged = pieces.staged()
        for (*_, own), group in days.items():
            staged += restater.days(group, own)
        recorded = [replace(part, stated=own) for part, own in changed.items() if part.source == RECORDED]
        pool.store.restate_recorded(recorded)
        pool.store.add(staged, {}, lambda: [part for part in changed if part.source != RECORDED])
    return [*(part for part in parts if part not in changed), *recorded, *(part for part, _ in staged)]


def applying(part: Part, statement: Statement) -> Statement:
    """As much of a statement as can apply to a part."""
    if part.source in ("fi2010", "fred", "french", "funding", "list"):
        return Statement()
    if part.kind == "series":
        return Statement(timezone=statement.timezone)
    if part.source in ("lobster", RECORDED):
        return Statement(statement.venue, statement.prices)
    stamped = part.kind == "bars" and facts.is_intraday(part) and not facts.said(part).stamp
    return statement if stamped else replace(statement, stamp=None)


class Restater:
    """Stages parts under a statement, and checks them against their venue's calendar."""

    def __init__(self, workspace: Workspace, scratch: Path) -> None:
        self._scratch = scratch
        self.venue = cache(lambda name: profiles.named(name, workspace))

    def spelled(self, statement: Statement) -> Statement:
        """The statement, with its venue's name as the profile spells it."""
        return replace(statement, venue=self.venue(statement.venue).name) if statement.venue else statement

    def instrument(self, found: Instrument, statement: Statement) -> Instrument:
        return statement.instrument or (self.venue(statement.venue).instrument if statement.venue else found)

    def _under(self, part: Part, statement: Statement) -> Part:
        zone = self.venue(statement.venue).timezone if statement.venue else statement.timezone or part.timezone
        restated = replace(part, timezone=zone, instrument=self.instrument(part.instrument, statement))
        return replace(restated, stated=statement, closures=Closures(), fits_session=False, doubt="")

    def _hours(self, part: Part) -> Hours | None:
        """The calendar to hold a part against. It is slow to load, so it is left where it could add nothing."""
        name, source = facts.venue(part)
        usual = source == "guess" and not facts.is_intraday(part) and part.timezone in (NEW_YORK, "UTC")
        vendors = source == "file" and (part.simulated or part.source not in _PLAIN_TABLES)
        if usual or vendors or part.kind not in ("book", "bars") or part.instrument == "normalised":
            return None
        venue = self.venue(name)
        return None if venue.calendar in ("", "24/7") else Hours(venue, part) or None

    def piece(self, old: Part, rows: pl.DataFrame, statement: Statement) -> tuple[Part, pl.DataFrame]:
        part = self._under(old, statement)
        hours = self._hours(part)
        if facts.is_intraday(part):
            rows = _retimed(rows, old, part)
        elif part.interval and not facts.said(part).stamp:
            rows = _with_day_times(rows, old, part, None if facts.venue(part).source == "guess" else hours)
        part = staging.measured(part, rows)
        if hours:
            part = hours.checked(part, rows["ts"].cast(pl.Int64).to_numpy())
        return staging.identified(part, rows), rows

    def days(self, days: list[Staged], statement: Statement) -> list[Staged]:
        """Days of one symbol's book that came from one file, under the same statement so far."""
        old = days[0][0]
        new = self._under(old, statement)
        if (_written_zone(old), old.timezone, old.instrument) == (_written_zone(new), new.timezone, new.instrument):
            days = [(part, self._linked(path)) for part, path in days]
        else:
            written = [staging.write_day(old.source, day, self._scratch) for day in _in_other_zone(days, old, new)]
            days = _with_readers_counts(written, days)
        staged = []
        for part, path in days:
            part = replace(self._under(part, statement), file=old.file, in_file=old.in_file, delays=old.delays)
            if hours := self._hours(part):
                ts = pl.scan_parquet(path, glob=False).select(_TS.to_physical()).collect().to_series()
                part = hours.checked(part, ts.to_numpy())
            staged.append((staging.versioned(part), path))
        return staged

    def _linked(self, path: Path) -> Path:
        if path.parent == self._scratch:
            return path
        link = self._scratch / f"{secrets.token_hex(6)}.parquet"
        try:
            os.link(path, link)
        except OSError:  # some file systems have no links
            shutil.copyfile(path, link)
        return link


def _written_zone(part: Part) -> str:
    """The zone in which a part's times were read, if its file left that open."""
    return "UTC" if facts.said(part).timezone else part.stated.timezone or part.timezone


def _rezoned(rows: pl.DataFrame, old: Part, new: Part) -> pl.DataFrame:
    before, after = _written_zone(old), _written_zone(new)
    if before == after:
        return rows
    written = local_times.local_time(before).dt.replace_time_zone(None)
    rows = rows.with_columns(local_times.to_utc(written, after).alias("ts"))
    if rows["ts"].has_nulls():
        raise InputError(f"The times of {old.symbol} cannot be in {after}: some fall in a change of its clocks.")
    return rows


def _retimed(rows: pl.DataFrame, old: Part, new: Part) -> pl.DataFrame:
    """Bars or values of under a day, with their times read as is now stated."""
    if (_written_zone(old), old.timezone, old.stated.stamp) == (_written_zone(new), new.timezone, new.stated.stamp):
        return rows
    length = pl.duration(nanoseconds=length_ns(old.interval))
    rows = rows.with_columns(ts=_TS + length if old.stated.stamp == "close" else _TS, known_ts=pl.col("known_ts") - _TS)
    rows = _rezoned(rows, old, new).with_columns(_TS - length if new.stated.stamp == "close" else _TS)
    return rows.with_columns(
        known_ts=_TS + pl.col("known_ts"),
        date=local_times.local_time(new.timezone).dt.date(),
        seq=local_times.slot(old.interval),
    )


def _with_day_times(rows: pl.DataFrame, old: Part, new: Part, hours: Hours | None) -> pl.DataFrame:
    """Bars or values of a day or more, with the times at which their dates open and close."""
    if hours and new.interval == "1d":
        opens, closes = hours.of_days(rows["date"].cast(pl.Int64).to_numpy())
        return rows.with_columns(ts=pl.Series(opens).cast(TIME), known_ts=pl.Series(closes).cast(TIME))
    if (old.timezone, old.instrument) == (new.timezone, new.instrument):
        return rows
    start, end = local_times.day_span(new.interval, new.timezone, new.kind == "bars" and new.instrument == "shares")
    return rows.with_columns(ts=start, known_ts=end)


def _in_other_zone(days: list[Staged], old: Part, new: Part) -> Iterator[ParsedDay]:
    """A book's rows with their times read as is now stated, cut at the venue's midnights."""
    sources: dict[date, list[list[Staged]]] = {}  # for each copy of a day, the parts that follow each other in it
    for part, path in sorted(days, key=lambda day: day[0].first_ts_ns):
        ends = _rezoned(pl.DataFrame({"ts": [part.first_ts_ns, part.last_ts_ns]}).cast(TIME), old, new)["ts"]
        first, last = (datetime.fromtimestamp(ns // 10**9, ZoneInfo(new.timezone)).date() for ns in ends.to_physical())
        for offset in range((last - first).days + 1):
            copies = sources.setdefault(first + timedelta(offset), [])
            if copies and copies[-1][-1][0].last_ts_ns < part.first_ts_ns and copies[-1][-1][0].levels == part.levels:
                copies[-1].append((part, path))
            else:
                copies.append([(part, path)])
    for day, copies in sources.items():
        for copy in copies:
            batches = _on_day([path for _, path in copy], day, old, new)
            if (head := next(batches, None)) is not None:
                origin = InputFile(copy[0][0].origin, "", io.BytesIO, simulated=old.simulated)
                yield ParsedDay(old.symbol, day, new.timezone, new.instrument, origin, chain([head], batches))


def _with_readers_counts(written: list[Staged], before: list[Staged]) -> list[Staged]:
    """Keep the counts that stored rows do not show. They stay with their date, or else go to the first day."""
    days = {part.date: place for place, (part, _) in enumerate(written)}
    for old, _ in before:
        place = days.get(old.date, 0)
        part, path = written[place]
        flagged, reordered = part.quality.flagged + old.quality.flagged, part.quality.reordered + old.quality.reordered
        written[place] = replace(part, quality=replace(part.quality, flagged=flagged, reordered=reordered)), path
    return written


def _on_day(paths: list[Path], day: date, old: Part, new: Part) -> Iterator[pl.DataFrame]:
    for path in paths:
        for batch in pl.scan_parquet(path, glob=False).drop("symbol", "date", "seq", "local_time").collect_batches():
            rows = _rezoned(batch, old, new).filter(local_times.local_time(new.timezone).dt.date() == day)
            if rows.height:
                yield rows
