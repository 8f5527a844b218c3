"""An instrument is a venue and a symbol. These checks keep two of them from being stored under one name."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import date
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

from lobtui.data import facts
from lobtui.data.columns import qualified
from lobtui.data.store import RECORDED, Part, overlapping
from lobtui.errors import InputError

Located = tuple[Part, Path]
_PRICED = ("book", "bars", "series")
_BOOK_TOLERANCE = 0.01  # two feeds of one book differ by their delays, and by far less than this
_BOOK_SAMPLES = 1000
_ADJUSTMENT_NOISE = 1e-5  # vendors compute adjusted prices in single precision
_UNFINISHED_MOVE = 1.4  # a lone shared bar may have been unfinished, and then have moved by this factor


class Spellings:
    """Gives each symbol the letter case in which it was first stored. Series have names of their own."""

    def __init__(self, parts: Iterable[Part]) -> None:
        known = list(dict.fromkeys((part.kind == "series", part.symbol) for part in parts if part.kind in _PRICED))
        self._known = set(known)
        self._first = {(series, symbol.upper()): symbol for series, symbol in reversed(known)}

    def of(self, symbol: str, kind: str) -> str:
        if kind not in _PRICED or (kind == "series", symbol) in self._known:
            return symbol
        return self._first.setdefault((kind == "series", symbol.upper()), symbol)


def with_venue(symbol: str, venue: str | None, origin: object) -> str:
    """The name under which `--by-venue` stores a symbol."""
    if "@" in symbol[1:]:
        return symbol
    if not venue:
        raise InputError(f"--by-venue needs the venue of {symbol}, which {origin} does not name. Add --venue NAME.")
    return qualified(symbol, venue)


def check_venues(stored: Iterable[Part], new: Iterable[Part]) -> None:
    """Refuse a symbol that its books, or its bars, already have from another venue."""
    claims: dict[tuple[str, str], dict[tuple[str | None, str | None], Part]] = {}
    for is_new, parts in ((False, stored), (True, new)):
        for part in parts:
            if part.kind not in ("book", "bars") or part.simulated:
                continue
            others, claim = claims.setdefault((part.kind, part.symbol), {}), (part.stated.venue, facts.exchange(part))
            if is_new and claim not in others:
                for other in others.values():
                    _require_one_venue(other, part)
            others.setdefault(claim, part)


def require_spot(stored: Iterable[Part], symbols: Collection[str]) -> None:
    """Refuse to add Binance's spot bars to a symbol whose stored bars, at any interval, are its futures'."""
    for part in stored:
        if part.kind == "bars" and part.symbol in symbols and facts.venue(part).value == "binance-futures":
            raise InputError(
                f"The store's {part.symbol} is Binance's futures ({part.origin}), and spot bars are another "
                "instrument. Use another workspace, or remove those and import them with --by-venue."
            )


def require_spot_books(stored: Iterable[Part], symbols: Collection[str]) -> None:
    """Refuse to record Binance's spot book under a symbol whose stored books are known to be another venue's."""
    for part in stored:
        if part.kind == "book" and part.symbol in symbols and not part.simulated:
            venue = facts.exchange(part) or part.stated.venue
            if venue and venue.lower() != "binance":
                raise InputError(
                    f"The store's {part.symbol} comes from {venue} ({part.origin}), and Binance's spot book is another "
                    "instrument. Use another workspace, or remove those days and import them with --by-venue."
                )


def _require_one_venue(old: Part, new: Part) -> None:
    """What two files say outranks what was stated, since a user may borrow one venue's profile for another."""
    by_files = old.in_file.venue and new.in_file.venue
    venues = [part.in_file.venue if by_files else part.stated.venue or facts.exchange(part) for part in (old, new)]
    if all(venues) and str(venues[0]).upper() != str(venues[1]).upper():
        same = "" if by_files else f" If they are one, import it with --venue {venues[0]}."
        raise InputError(
            f"{new.symbol} comes from both {venues[0]} ({old.origin}) and {venues[1]} ({new.origin}), which are "
            f"different instruments. --by-venue stores the new one as {qualified(new.symbol, str(venues[1]))}, and "
            f"--symbol under another name.{same}"
        )


def contradicted(
    stored: Sequence[Located], new: Sequence[Located], replace: bool, is_intact: Callable[[Part], bool]
) -> list[Part]:
    """Find the stored parts whose prices differ from a new one's where they overlap, and refuse unless `replace`."""
    fresh, found = {part.id for part, _ in new} - {part.id for part, _ in stored}, {}
    staged = {path for _, path in new}
    for (old, old_path), (part, path) in _overlaps([*stored, *new], fresh):
        if old_path not in staged and not is_intact(old):
            continue
        if old.id in found or not (difference := _difference(old, old_path, part, path)):
            continue
        both = f"{part.symbol} in {part.origin} differs from {old.origin} where they overlap: {difference}."
        own = "--symbol"
        if len({each.symbol for each, _ in new if each.file == part.file}) > 1:
            own = f"""--select "FROM file WHERE symbol <> '{part.symbol}'", to leave it out"""
        if old.id in fresh:
            raise InputError(f"{both} If they are different instruments, import each alone, and the second with {own}.")
        if not replace:
            raise InputError(
                f"{both} If it is another instrument, import it with {own}. To store it in place of all that "
                f"{old.origin} gave for {old.symbol}, import it with --replace."
            )
        found[old.id] = old
    return list(found.values())


def _overlaps(parts: Sequence[Located], fresh: set[str]) -> Iterable[tuple[Located, Located]]:
    """Pairs that share some time, of which the second is fresh. Recorded days are never in question."""
    symbols = {part.symbol for part, _ in parts if part.id in fresh}
    own = {part.id: (part, path) for part, path in parts if part.symbol in symbols and part.source != RECORDED}
    tied = overlapping(part for part, _ in own.values())
    groups: dict[tuple[str, str, str], list[Located]] = {}
    for part, path in own.values():
        if part.id in tied or (part.levels and part.instrument != "normalised"):
            groups.setdefault((part.kind, part.symbol, part.interval or part.date), []).append((part, path))
    for group in groups.values():
        for (old, old_path), (new, new_path) in combinations(group, 2):
            # A simulated day steps aside for a real one, and simulations may replace each other.
            exempt = (old.simulated or new.simulated) if new.kind == "book" else (old.simulated and new.simulated)
            shared = old.date <= new.last_date and new.date <= old.last_date
            if new.id in fresh and shared and not exempt:
                yield (old, old_path), (new, new_path)


def _difference(old: Part, old_path: Path, new: Part, new_path: Path) -> str:
    """A row that shows the difference, if most of the shared rows differ. A few revised ones do not count."""
    before, after = (pl.scan_parquet(path, glob=False) for path in (old_path, new_path))
    if new.kind == "book":
        shared = pl.col("ts").to_physical().is_between(old.first_ts_ns, old.last_ts_ns)
        sampled = after.filter(shared).select("date", "ts", new="mid").gather_every(new.rows // _BOOK_SAMPLES + 1)
        rows = sampled.join_asof(before.select("ts", old="mid"), on="ts").drop_nulls().collect()
        differs = (rows["new"] - rows["old"]).abs().to_numpy() > _BOOK_TOLERANCE * rows["old"].abs().to_numpy()
    else:
        value = "close" if new.kind == "bars" else "value"
        joined = after.select("date", "seq", new=value).join(before.select("seq", old=value), "seq")
        rows = joined.sort("seq").collect()
        adjustable = new.kind == "bars" and new.instrument == "shares"
        differs = _values_differ(rows["old"].to_numpy(), rows["new"].to_numpy(), adjustable)
    if 2 * differs.sum() <= len(differs):
        return ""
    row: dict[str, float | date] = rows.row(int(differs.argmax()), named=True)
    return f"{row['new']:.10g} against {row['old']:.10g} on {row['date']}"


def _values_differ(old: np.ndarray, new: np.ndarray, adjustable: bool) -> np.ndarray:
    """Compare values to within their rounding. Prices of shares may have been rescaled since, so compare returns."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if len(old) < 2:
            ratio = np.maximum(new / old, old / new)
            is_split = adjustable & np.isclose(2 * ratio, np.round(2 * ratio), rtol=0.005)
            return (ratio > _UNFINISHED_MOVE) & ~is_split
        rounding = _rounding(old), _rounding(new)
        if not adjustable:
            return np.abs(new - old) > max(rounding) + np.finfo(np.float32).eps * np.abs(old)
        error = rounding[0] / np.abs(old) + rounding[1] / np.abs(new) + _ADJUSTMENT_NOISE
        return np.append(False, np.abs(np.diff(np.log(new / old))) > error[1:] + error[:-1])


def _rounding(values: np.ndarray) -> float:
    """Half a unit of the last decimal that the values use."""
    decimals = next((count for count in range(12) if np.array_equal(np.round(values, count), values)), 12)
    return 0.51 * 10.0**-decimals
