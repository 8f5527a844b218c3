"""Picking a study's data from the store."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

from lobtui.data import holdout, intervals
from lobtui.data.holdings import spellings
from lobtui.data.intervals import DAY_NS
from lobtui.data.reference import FUNDING
from lobtui.data.store import Part, Pool, Seal
from lobtui.errors import InputError
from lobtui.study.applicability import DataKind
from lobtui.study.data import Data
from lobtui.study.schema import Study
from lobtui.text import counted

_TAKES = {
    "book": ("book",),
    "bars": ("bars", "series", "book"),
    "series": ("series", "bars", "book"),
    "any": ("bars", "book"),
}
_NOUNS = {"book": "order books", "french": "factors"}


def _is_reference(part: Part) -> bool:
    return part.kind in ("members", "sectors") or part.source == "french"


def _last_date(part: Part) -> str:
    return part.last_date or part.date


def in_dates(pool: Pool, data: Data) -> Pool:
    first, last = str(data.start or "0"), str(data.end or "9")
    parts = [part for part in pool.parts if first <= _last_date(part) and part.date <= last]
    if not parts:
        held = _first_to_last(_date_range(pool.parts))
        raise InputError(f"No day lies between data.start and data.end. The data runs from {held}.")
    return Pool(pool.store, parts)


def sampled(pool: Pool, data: Data) -> Pool:
    """What the study draws its samples from: parts of one kind."""
    try:
        return _sampled(pool, data)
    except InputError as error:
        if pool.seal and pool.seal.hidden:
            raise InputError(f"{error} {holdout.notice(pool.seal.date)}") from None
        raise


def _sampled(pool: Pool, data: Data) -> Pool:
    usable = [
        part for part in pool.parts if part.kind in _TAKES[data.kind] and (data.symbols or not _is_reference(part))
    ]
    if not usable:
        held = " and ".join(sorted({_NOUNS.get(part.source, _NOUNS.get(part.kind, part.kind)) for part in pool.parts}))
        wanted = "an order book" if data.kind == "book" else "prices"
        raise InputError(f"This study needs {wanted}, and the data holds only {held}. `lobtui studies` lists others.")
    usable = in_dates(Pool(pool.store, usable), data).parts
    names = set(match_symbols(data.symbols, [part.symbol for part in usable], "data.symbols"))
    failures = []
    for kind in _TAKES[data.kind]:
        parts = [part for part in usable if part.kind == kind and (not names or part.symbol in names)]
        if parts and names <= {part.symbol for part in parts}:
            try:
                return Pool(pool.store, parts if kind == "book" else _at_interval(parts, data))
            except InputError as error:
                failures.append(error)
    raise failures[0] if failures else InputError("data.symbols must all be bars, all series or all order books.")


def _at_interval(parts: list[Part], data: Data) -> list[Part]:
    """For each symbol, the stored interval that the study's bars are made from."""
    rows: dict[str, dict[str, int]] = defaultdict(lambda: defaultdict(int))  # by interval and symbol
    for part in parts:
        rows[part.interval][part.symbol] += part.rows
    length = {interval: intervals.length_ns(interval) for interval in rows}
    if data.decide_at:
        fitting = [interval for interval in rows if length[interval] < DAY_NS]
    else:
        wanted = data.interval or max(rows, key=lambda interval: max(rows[interval].values()))
        fitting = [interval for interval in rows if intervals.divides(interval, wanted)]
    if not fitting:
        key = "data.decide_at needs intraday bars" if data.decide_at else f"data.interval is {data.interval}"
        raise InputError(f"{key}, which cannot be made from the {', '.join(rows)} data here.")
    fitting.sort(key=length.__getitem__, reverse=not data.decide_at)
    # Symbols that were asked for by name may each come from another interval. Otherwise only the nearest is used.
    source = {symbol: i for i in reversed(fitting if data.symbols else fitting[:1]) for symbol in rows[i]}
    if data.symbols and (lacking := {part.symbol for part in parts} - set(source)):
        raise InputError(f"{min(lacking)} has no bars as short as the others'. Set data.interval.")
    return [part for part in parts if source.get(part.symbol) == part.interval]


def interval(own: Pool, data: Data) -> str:
    """The length of the study's bars, or nothing if it samples a book as it is."""
    if data.decide_at or data.interval:
        return "1d" if data.decide_at else intervals.normal(data.interval)
    if own.parts[0].kind == "book":
        return "1s" if data.kind in ("bars", "series") else ""
    return max({part.interval for part in own.parts}, key=intervals.length_ns)


def data_kind(own: Pool, data: Data) -> DataKind:
    """What kind of samples a study makes from these parts."""
    first = own.parts[0]
    source: Any = "fi2010" if first.instrument == "normalised" else first.kind
    if source == "book" and interval(own, data):
        source = "bars"
    intraday = first.kind == "book" or intervals.length_ns(first.interval) < DAY_NS
    return DataKind(source, first.instrument, quoted=first.kind == "book", intraday=intraday)


def needed(pool: Pool, study: Study) -> Pool:
    """What a run reads. Its SQL may read other symbols than those it samples."""
    own = sampled(pool, study.data)
    bars, ids = bool(interval(own, study.data)), {part.id for part in own.parts}
    rates = {part.symbol + FUNDING for part in own.parts}
    ids |= {part.id for part in pool.parts if part.symbol in rates}
    if study.has_sql:
        ids |= {part.id for part in readable(pool, study.data, bars).parts}
    return replace(pool, parts=[part for part in pool.parts if part.id in ids or (bars and _is_reference(part))])


def readable(pool: Pool, data: Data, bars: bool) -> Pool:
    """What a study's SQL may read. Membership is not among it, since a period's end lies in the future.

    It has no seal, since a run that has sealed rows in its pool tests on them.
    """
    kinds = ("bars", "series") if bars else ("book",)
    return Pool(pool.store, [part for part in in_dates(pool, data).parts if part.kind in kinds])


def has_sealed_rows(own: Pool, data: Data, seal: Seal) -> bool:
    return min(_date_range(own.parts)[1], str(data.end or "9")) >= seal.date


def require_both_sides(own: Pool, data: Data, seal: Seal | None, dev: bool) -> None:
    """Under a holdout a study needs rows to train on before it, and unless it is only explored, rows to test on."""
    if seal and max(_date_range(own.parts)[0], str(data.start or "0")) >= seal.date:
        raise nothing_before(seal)
    if seal and not dev and not has_sealed_rows(own, data, seal):
        raise nothing_sealed(seal)


def nothing_before(seal: Seal) -> InputError:
    return InputError(
        f"{holdout.notice(seal.date)} This study has too few before that date to train on. Add earlier data, or "
        "move the seal with `lobtui holdout DATE`."
    )


def nothing_sealed(seal: Seal) -> InputError:
    return InputError(
        f"{holdout.notice(seal.date)} Every test period starts there, and this study has no rows from that date. "
        "Explore with --dev until it has, or move the seal with `lobtui holdout DATE`."
    )


def match_symbols(names: list[str], symbols: list[str], key: str) -> list[str]:
    """Spell each of the names in a study's `key` as the data does."""
    known = set(symbols)
    try:
        return [spellings(name, known)[0] for name in names]
    except InputError as error:
        raise InputError(f"{key}: {error}") from None


def _date_range(parts: list[Part]) -> list[str]:
    return [min(part.date for part in parts), max(map(_last_date, parts))]


def _first_to_last(dates: list[str]) -> str:
    return dates[0] if dates[0] == dates[-1] else f"{dates[0]} to {dates[-1]}"


def describe(own: Pool, length: str, dates: list[str]) -> str:
    """Name the symbols, the length of the bars and the dates that were sampled."""
    symbols = sorted({part.symbol for part in own.parts})
    who = ", ".join(symbols) if len(symbols) <= 3 else counted(len(symbols), "symbol")
    return " ".join(filter(None, [who, length or own.parts[0].interval, _first_to_last(dates)]))


def describe_selected(own: Pool, data: Data) -> str:
    """Describe a study's data before it is sampled. A piece of bars may reach beyond the study's days."""
    return describe(own, "", _selected_dates(own.parts, data))


def describe_dates(parts: list[Part], data: Data) -> str:
    return _first_to_last(_selected_dates(parts, data))


def _selected_dates(parts: list[Part], data: Data) -> list[str]:
    first, last = _date_range(parts)
    return [max(first, str(data.start or first)), min(last, str(data.end or last))]
