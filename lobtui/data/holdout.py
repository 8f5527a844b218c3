"""The holdout: a date from which all of a workspace's rows are sealed, so that only a test period reads them."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from datetime import UTC, date, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from typing import TYPE_CHECKING

from lobtui import checksums, files
from lobtui.data import intervals
from lobtui.data.store import Part, Pool, Seal
from lobtui.errors import DamagedError, InputError, check_format
from lobtui.workspace import Workspace

if TYPE_CHECKING:
    import polars as pl

FORMAT = 1


@dataclass(frozen=True)
class Change:
    at: str  # UTC
    date: str | None  # the first sealed day. None where the seal was cleared


@dataclass(frozen=True)
class Holdout:
    """The seal, and all that was ever done to it."""

    changes: tuple[Change, ...] = ()  # oldest first

    @property
    def date(self) -> str | None:
        """The first sealed day."""
        return self.changes[-1].date if self.changes else None

    def history(self) -> Iterator[str]:
        for before, change in pairwise([Change("", None), *self.changes]):
            yield f"{change.at} UTC  {_done(before, change)}"

    def breaches(self, last_date: str) -> Iterator[str]:
        """Say how the seal was cleared or moved, where that concerns rows up to this date."""
        for before, change in pairwise(self.changes):
            if before.date and min(before.date, change.date or before.date) <= last_date:
                yield f"On {change.at[:10]} the holdout was {_done(before, change)}, so these rows may have been seen."


def _done(before: Change, change: Change) -> str:
    if not change.date:
        return f"cleared from {before.date}"
    return f"moved from {before.date} to {change.date}" if before.date else f"sealed from {change.date}"


def _copies(workspace: Workspace) -> list[Path]:
    return [workspace.store / name for name in ("holdout.json", "holdout.spare.json")]


def read(workspace: Workspace) -> Holdout:
    """Read the later of the two copies, or the one that is left, so that losing a file does not lift the seal."""
    found = [_parsed(path) for path in _copies(workspace) if path.exists()]
    if found and not any(found):
        raise DamagedError(
            f"{_copies(workspace)[0]} is damaged, and has no intact spare. Restore it, or delete both and seal the "
            "same date again."
        )
    return max(filter(None, found), key=lambda held: len(held.changes), default=Holdout())


def _parsed(path: Path) -> Holdout | None:
    try:
        stored = checksums.from_json(path.read_bytes())
        check_format(stored["format"], FORMAT, str(path))
        return Holdout(
            tuple(Change(str(c["at"]), c["date"] and str(date.fromisoformat(c["date"]))) for c in stored["changes"])
        )
    except (KeyError, TypeError, ValueError):
        return None


def _save(workspace: Workspace, held: Holdout) -> None:
    for path in _copies(workspace):
        checksums.write_json(path, {"format": FORMAT} | asdict(held))


def mend(workspace: Workspace) -> None:
    """Write both copies again, if there are any."""
    if any(path.exists() for path in _copies(workspace)):
        with files.hold(workspace.store / "holdout.lock"):
            _save(workspace, read(workspace))


def first_day(start: date | str) -> str:
    try:
        return date.fromisoformat(str(start)).isoformat()
    except ValueError:
        raise InputError(f"{str(start)!r} is not a date. Write it as 2024-03-01.") from None


def update(workspace: Workspace, start: date | str | None = None, clear: bool = False) -> Holdout:
    """Seal the rows from `start`, or clear the seal. With neither, nothing changes."""
    if start is None and not clear:
        return read(workspace)
    if start is not None and clear:
        raise InputError("Give a date to seal from, or clear the seal, but not both.")
    day = None if start is None else first_day(start)
    with files.hold(workspace.store / "holdout.lock"):
        held = read(workspace)
        if held.date != day:
            held = Holdout((*held.changes, Change(f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S}", day)))
            _save(workspace, held)
    return held


def notice(day: str) -> str:
    return f"Rows from {day} on are sealed."


def is_sealed(interval: str, day: str) -> "pl.Expr":
    """Whether a row is sealed. A bar of a week or a month is, if any of its days are."""
    import polars as pl

    start = date.fromisoformat(day)
    if intervals.length_ns(interval) > intervals.DAY_NS:
        return pl.col("date").dt.offset_by(interval) > start
    return pl.col("date") >= start


def visible(pool: Pool) -> Pool:
    """The pool without its sealed rows."""
    if not pool.seal or pool.seal.hidden:
        return pool
    parts = [kept for part in pool.parts if (kept := _before(pool, part, pool.seal.date))]
    return replace(pool, parts=parts, seal=Seal(pool.seal.date, hidden=True))


def require_visible(pool: Pool) -> Pool:
    """As `visible`, for a reader that has nothing to do without rows."""
    kept = visible(pool)
    if pool.seal and not any(part.kind == "book" or part.interval for part in kept.parts) and kept.parts != pool.parts:
        raise InputError(f"{notice(pool.seal.date)} This data has none before that date.")
    return kept


def without_jumps(part: Part, day: str | None) -> Part:
    """The part with no report of the jumps in its sealed prices."""
    if not day or part.last_date < day:
        return part
    jumps = tuple(jump for jump in part.jumps if jump[0] < day)
    return replace(part, jumps=jumps, quality=replace(part.quality, jumps=len(jumps)))


def _before(pool: Pool, part: Part, day: str) -> Part | None:
    if part.kind == "sectors":
        return part
    if part.kind != "members":
        if part.date >= day:
            return None
        length_days = intervals.length_ns(part.interval) / intervals.DAY_NS if part.interval else 0
        days_left = (date.fromisoformat(day) - date.fromisoformat(part.last_date)).days
        if days_left > (length_days + 2 if length_days > 1 else 0):  # a month may be longer than the mean
            return part
    return _cut(pool, part, day)


def _cut(pool: Pool, part: Part, day: str) -> Part | None:
    """Copy a piece's earlier rows to a file of their own, since a query may read all of any file that a view reads."""
    import polars as pl
    import pyarrow.parquet as pq

    start = date.fromisoformat(day)
    cut = replace(without_jumps(part, day), id=f"{part.id}-{start:%Y%m%d}")
    path = pool.store.path(cut)
    if not checksums.is_cached(path):
        rows = pool.scan(part)
        if part.kind == "members":
            rows = rows.filter(pl.col("start") < start).with_columns(end=pl.when(pl.col("end") < start).then("end"))
        else:
            rows = rows.filter(~is_sealed(part.interval, day))
        with checksums.caching(path) as draft:
            rows.collect().write_parquet(draft)
    if not (count := pq.read_metadata(path).num_rows):
        return None
    if part.interval:
        cut = replace(cut, last_ts_ns=pq.read_table(path, columns=["ts"])["ts"][-1].value)
    last_date = min(part.last_date, str(start - timedelta(1)))
    return replace(cut, rows=count, last_date=last_date, checksum=checksums.of(path))
