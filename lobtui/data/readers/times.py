"""A column of times, however it is spelled, as UTC nanoseconds."""

import re
from collections.abc import Callable, Hashable, Sequence
from datetime import date

import polars as pl

from lobtui.data.local_times import to_utc
from lobtui.data.table import LINE, Table
from lobtui.errors import InputError

_TEXT = pl.col("text")
_YEAR_FIRST = r"^(\d{4})(?:[-/.](\d\d?)[-/.](\d\d?)|(\d\d)(\d\d))(?:[TD _-]+|$)"
_NO_COLONS = r"^((?:19|20)\d\d[-/.]?\d\d[-/.]?\d\d)[T _]*(\d\d)(\d\d)(\d\d)[ .]?(\d*)$"
_YEAR_LAST = r"^(\d\d?)[-/.](\d\d?)[-/.](\d{4}|\d\d)\b,?\s*"
_MONTH_NAMES = {  # a spelling, its parts in the order year, month, day
    r"^(\d\d?)[- ]([A-Za-z]{3})[a-z]*[- ](\d{4}|\d\d)\b,?\s*": "$3-$2-$1 ",
    r"^([A-Za-z]{3})[a-z]* (\d\d?),? (\d{4}|\d\d)\b,?\s*": "$3-$1-$2 ",
}
_ZONE_NAME = r" ([A-Za-z]+/[A-Za-z_]+)$"
OFFSET = r"(:\d\d(?:[.,]\d+)?)\s*(?:(?:GMT|UTC)?[-+]\d\d(?::?\d\d)?|Z|UTC|GMT|[A-Za-z]+/[A-Za-z_]+)$"
_EPOCH_UNITS = [(10**17, 10**3), (10**14, 10**6), (10**11, 10**9)]  # a count below each is of so many nanoseconds
_FIRST_NS, _LAST_NS = 10**17, 8 * 10**18  # before 1973, a count is more likely some other number
_SERIAL_2000, _SERIAL_ZERO = 36_526, date(1899, 12, 30)  # a spreadsheet counts days from the latter


def is_epoch(text: str) -> bool:
    """Whether a time is a number since the epoch, and not a date such as 19260701, or 20240102093000."""
    is_date = re.fullmatch(r"(1[7-9]|20)\d\d[01]\d[0-3]\d(\d{6}|\d{9})?", text)
    return bool(re.fullmatch(r"\d+([.,]\d*)?", text)) and not is_date


def written(batch: pl.DataFrame) -> pl.Series:
    """The text of each row's time, from `ts` or `date`, or from both where `ts` is a time of day."""
    if "ts" not in batch.columns:
        return batch["date"]
    if "date" in batch.columns and re.match(r"\d\d?:\d\d|\d{6}$", batch["ts"][0]):
        return batch["date"].str.strip_suffix(" 00:00:00") + " " + batch["ts"]
    return batch["ts"]


def are_serials(text: pl.Series) -> bool:
    """Whether times could be a spreadsheet's days and fractions of a day, as well as seconds after midnight."""
    numbers = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False).drop_nulls().sort()
    if numbers.is_empty():
        return False
    first, last, today = numbers[0], numbers[-1], (date.today() - _SERIAL_ZERO).days
    return bool(0 < last < 1 or (first >= _SERIAL_2000 and last < min(first + 366, today + 1)))


def is_zoned(text: str) -> bool:
    """Whether a time names one instant, whatever the zone. A small number counts from a local midnight."""
    return bool(re.search(OFFSET, text)) or (is_epoch(text) and float(text.replace(",", ".")) >= 86_400)


def spelling(cells: Sequence[str], day_first: bool | None) -> Hashable:
    """What a `Clock` would learn from a column that starts so, or None if that takes more of its rows."""
    if not cells:
        return None
    shape = re.sub(r"\d", "0", cells[0]), is_epoch(cells[0])
    if day_first is not None or not re.match(_YEAR_LAST, cells[0]):
        return shape
    dates = filter(None, (re.match(_YEAR_LAST, cell) for cell in cells))
    return next(((shape, int(found[1]) > 12) for found in dates if max(int(found[1]), int(found[2])) > 12), None)


class Clock:
    """Learns the spelling from a file's first rows, and then holds the whole file to it."""

    def __init__(
        self,
        table: Table,
        timezone: str,
        day_first: bool | None,
        day: Callable[[], date] | None = None,
        earliest: int = 1980,
    ) -> None:
        """`timezone` is that of times which do not state one, and `day` gives the date of those that have none."""
        self._table, self._timezone, self._day_first, self._day = table, timezone, day_first, day
        self._earliest = earliest
        self._parser: pl.Expr | None = None
        self._shortcut: pl.Expr | None = None

    def parse(self, text: pl.Series, lines: pl.Series) -> pl.Series:
        rows = pl.DataFrame({"text": text, LINE: lines})
        try:
            if self._parser is None:
                self._parser = self._learn(text)
                self._shortcut = self._plain_parser(text[0])
            for parser in (each for each in (self._shortcut, self._parser) if each is not None):
                rows = rows.with_columns(ts=parser.cast(pl.Datetime("ns")))
                if not rows["ts"].has_nulls():
                    break
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{self._table.file}: {str(error).splitlines()[0]}") from None
        cause = "{text!r} is not a time, is spelled unlike the first row's, or falls in a change of the clocks."
        self._table.require(rows, pl.col("ts").dt.year().is_between(self._earliest, 2200).fill_null(False), cause)
        return rows["ts"]

    def _plain_parser(self, first: str) -> pl.Expr | None:
        """A quicker parser for times that need no rewriting. It gives null for any that do."""
        if is_epoch(first) and first.isdecimal() and int(first) >= 86_400:
            unit = next((length_ns for below, length_ns in reversed(_EPOCH_UNITS) if int(first) < below), 1)
            whole = _TEXT.cast(pl.Int64, strict=False)
            return pl.when(whole.is_between(_FIRST_NS // unit, _LAST_NS // unit, "none")).then(whole * unit)
        if match := re.fullmatch(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(\.\d+)?", first):
            form = f"%Y-%m-%d{match[1]}%H:%M:%S{'%.f' if match[2] else ''}"
            return to_utc(_TEXT.str.to_datetime(form, time_unit="ns", strict=False, cache=False), self._timezone)
        return None

    def _learn(self, text: pl.Series) -> pl.Expr:
        first = text[0]
        if is_epoch(first):
            return self._from_number(float(first.replace(",", ".")))
        if re.fullmatch(r"[\d.,]+[eE]\+?\d+", first):
            raise InputError(
                f"{self._table.file}: the time {first} has lost its digits, as in a spreadsheet. Use the original."
            )
        iso = (
            _TEXT.str.replace(r"(\d),(\d+)$", "$1.$2")
            .str.replace(r"\s*(Z|UTC|GMT)$", "+00:00")
            .str.replace(r" (?:GMT|UTC)?([-+]\d\d)", "$1")
        )
        timezone = self._timezone
        if named_zone := re.search(_ZONE_NAME, first):
            iso, timezone = iso.str.strip_suffix(named_zone[0]), named_zone[1]
        if re.match(_NO_COLONS, first):
            iso = iso.str.replace(_NO_COLONS, "$1 $2:$3:$4.$5").str.strip_suffix(".")
            first = re.sub(_NO_COLONS, r"\1", first)
        if re.match(_YEAR_FIRST, first):
            iso = iso.str.replace(_YEAR_FIRST, "$1-$2$4-$3$5 ")
        elif re.match(_YEAR_LAST, first):
            iso = iso.str.replace(_YEAR_LAST, "$3-$2-$1 " if self._is_day_first(text) else "$3-$1-$2 ")
        elif named := next((pattern for pattern in _MONTH_NAMES if re.match(pattern, first)), None):
            iso = iso.str.replace(named, _MONTH_NAMES[named])
        elif re.match(r"\d\d?:\d\d", first):
            iso = f"{self._date()} " + iso
        if re.match(r"\d\d-", spelled := pl.DataFrame({"text": [first]}).select(iso).item()):
            recent = iso.str.head(2).cast(pl.Int64, strict=False) <= date.today().year % 100 + 1
            iso = pl.when(recent).then("20" + iso).otherwise("19" + iso)
        # A spreadsheet leaves out a time of midnight, and the seconds.
        if not re.search(r":\d\d:", spelled):
            iso = iso.str.replace(r"^(\S+) $", "$1 00:00").str.replace(r"( \d\d?:\d\d)($|[^:])", "$1:00$2")
        form = "%Y-%m-%d %I:%M:%S%.f %p" if re.search("[AP]M$", spelled, re.IGNORECASE) else "%Y-%m-%d %H:%M:%S%.f"
        form = form.replace("%m", "%b") if re.match(r"\d+-[A-Za-z]", spelled) else form
        if re.search(OFFSET, spelled):
            return iso.str.to_datetime(form + "%#z", time_unit="ns", strict=False).dt.replace_time_zone(None)
        return to_utc(iso.str.to_datetime(form, time_unit="ns", strict=False), timezone)

    def _from_number(self, first: float) -> pl.Expr:
        """Read times since the epoch. Each number's size says its unit, which Binance changed in 2025."""
        parts = _TEXT.str.replace(",", ".", literal=True).str.split_exact(".", 1).struct
        whole = parts.field("field_0").cast(pl.Int64, strict=False)
        fraction = parts.field("field_1").fill_null("").str.pad_end(9, "0").str.head(9).cast(pl.Int64, strict=False)
        unit = pl.lit(1, pl.Int64)
        for below, length_ns in _EPOCH_UNITS:
            unit = pl.when(whole < below).then(length_ns).otherwise(unit)
        ns = pl.when(whole < _LAST_NS // unit).then(whole * unit + fraction * unit // 10**9)
        if first >= 86_400:
            return pl.when(ns > _FIRST_NS).then(ns)
        midnight_ns = (self._date() - date(1970, 1, 1)).days * 86_400 * 10**9
        return to_utc((ns + midnight_ns).cast(pl.Datetime("ns")), self._timezone)

    def _date(self) -> date:
        if self._day is None:
            raise InputError(f"The times in {self._table.file} have no date.")
        return self._day()

    def _is_day_first(self, text: pl.Series) -> bool:
        if self._day_first is not None:
            return self._day_first
        first, second = (text.str.extract(_YEAR_LAST, group).cast(pl.Int64) for group in (1, 2))
        if (first > 12).any() or (second > 12).any() or (first == second).all():
            return bool((first > 12).any())
        raise InputError(
            f"In {self._table.file}, {text[0]!r} could have its day or its month first. Import it with --day-first or "
            "--month-first."
        )
