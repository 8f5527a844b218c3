"""What is known about where stored prices come from, and how it is known."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from functools import cache
from typing import NamedTuple

from lobtui.data.intervals import DAY_NS, length_ns
from lobtui.data.parts import RECOVERED
from lobtui.data.statement import Instrument, Prices, Statement
from lobtui.data.store import RECORDED, Part, Pool, Store
from lobtui.results.assumptions import Assumption, Origin
from lobtui.venues import profiles
from lobtui.venues.profile import Venue
from lobtui.workspace import Workspace

_IN_UTC = Statement(stamp="open", timezone="UTC")
_BY_SOURCE = {
    "lobster": Statement("XNAS", timezone="America/New_York"),
    "databento": replace(_IN_UTC, venue="XNAS"),
    RECORDED: replace(_IN_UTC, venue="binance"),
    **dict.fromkeys(("binance", "tardis", "fi2010", "fred", "french", "funding"), _IN_UTC),
}
_BY_INSTRUMENT = {"crypto": "binance", "futures": "XCME", "currencies": "fx"}
_BY_ZONE = {"UTC": "XNYS", "Europe/Berlin": "XETR", "Asia/Kolkata": "XBOM", "America/Chicago": "XNYS"}
_ORDER: tuple[Origin, ...] = ("user", "file", "venue", "guess")  # the surest first
_LISTED = 3


@dataclass(frozen=True)
class Facts:
    venues: dict[str, Venue]  # by the symbols that are traded. A guessed venue is here too
    prices: Prices  # `raw` unless every share price is known to allow for splits and dividends
    prices_source: Origin
    assumptions: list[Assumption]  # the venue, and the clock of all that the run reads


class Fact(NamedTuple):
    value: str
    source: Origin


def said(part: Part) -> Statement:
    """What a part's file says of itself, in its contents or by its vendor's format."""
    return _said(part.source, part.instrument, part.simulated, part.in_file, _implied_exchange(part))


def vendors_venue(source: str) -> str | None:
    return _BY_SOURCE.get(source, Statement()).venue


def exchange(part: Part) -> str | None:
    """The venue that a part's file or its vendor's format names, whether or not it has a profile."""
    return part.in_file.venue or _implied_exchange(part) or said(part).venue


def _implied_exchange(part: Part) -> str:
    """The exchange of a part that was fetched, or listed in format 2 of the manifest, which noted none.

    Such klines are spot's, and Tardis's files' names start with their exchange.
    """
    if part.source == "binance" and not part.file and part.origin != RECOVERED:
        return "binance"
    return part.origin.partition("_")[0] if part.source == "tardis" and not part.file and "_" in part.origin else ""


@cache
def _said(source: str, instrument: Instrument, simulated: bool, in_file: Statement, exchange: str) -> Statement:
    found = _BY_SOURCE.get(source, Statement()).then(in_file)
    if simulated:
        venue = _BY_INSTRUMENT.get(instrument, "simulated")
        return replace(found, venue=venue, prices="adjusted", stamp="open", timezone=found.timezone or "UTC")
    of_cme = (source, instrument) == ("databento", "futures") and not in_file.venue  # 0.2.0 kept no publisher
    name = "XCME" if of_cme else found.venue or exchange
    # A file may name an exchange that has no profile, or one whose instrument the user has overruled.
    has_profile = name in profiles.paths() or name in profiles.zones()
    return replace(found, venue=name if has_profile and profiles.named(name).instrument == instrument else None)


def venue(part: Part) -> Fact:
    if part.stated.venue:
        return Fact(part.stated.venue, "user")
    if name := said(part).venue:
        return Fact(name, "file")
    return Fact(_likeliest(part.instrument, part.timezone), "guess")


@cache
def _likeliest(instrument: Instrument, zone: str) -> str:
    there = sorted(
        (mic for mic, own in profiles.zones().items() if own == zone), key=lambda mic: mic not in profiles.paths()
    )
    return _BY_INSTRUMENT.get(instrument) or _BY_ZONE.get(zone) or next(iter(there), "XNYS")


def prices(part: Part) -> Fact:
    if said(part).prices and not (part.simulated and part.stated.prices):
        return Fact("adjusted", "file")
    if part.stated.prices:
        return Fact(part.stated.prices, "user")
    return Fact("raw", "file" if part.kind == "book" or part.instrument != "shares" else "guess")


def timezone(part: Part) -> Fact:
    """The zone in which the file's times were read. Where a file says that, its market's zone may still be a guess."""
    if (written := said(part).timezone) and not part.stated.timezone:
        return Fact(written if venue(part).source == "guess" else part.timezone, "file")
    if part.stated.timezone:
        return Fact(part.stated.timezone, "user")
    of_venue = (part.stated.venue or (part.instrument == "shares" and said(part).venue)) and not part.doubt
    return Fact(part.timezone, "venue" if part.fits_session or of_venue else "guess")


def stamp(part: Part) -> Fact | None:
    """Which end of a bar its time marks, where that matters."""
    if part.kind != "bars" or not is_intraday(part):
        return None
    if said(part).stamp:
        return Fact("open", "file")
    if part.stated.stamp:
        return Fact(part.stated.stamp, "user")
    return Fact("open", "venue" if part.fits_session else "guess")


def of_part(part: Part) -> dict[str, Fact]:
    """The facts that apply to a part, by the names of the options that state them."""
    if part.kind not in ("book", "bars") or part.instrument == "normalised":
        return {"timezone": timezone(part)} if is_intraday(part) and part.kind == "series" else {}
    shares, costs, named = part.instrument == "shares", venue(part), exchange(part)
    borrowed = costs.source == "guess" and named and named != costs.value
    found = {
        "venue": Fact(f"{named} with the costs of {costs.value}", "guess") if borrowed else costs,
        "prices": prices(part) if shares else None,
        "timezone": timezone(part),
        "stamp": stamp(part),
    }
    return {name: fact for name, fact in found.items() if fact}


def is_intraday(part: Part) -> bool:
    return part.kind == "book" or _is_short(part.interval)


@cache
def _is_short(interval: str) -> bool:
    return bool(interval) and length_ns(interval) < DAY_NS


def venues_by_symbol(parts: Iterable[Part]) -> dict[str, Fact]:
    named: dict[str, Fact] = {}
    for part in parts:  # of a symbol's pieces the surest wins, and then the newest
        new = venue(part)
        if _ORDER.index(new.source) <= _ORDER.index(named.get(part.symbol, new).source):
            named[part.symbol] = new
    return named


def of(workspace: Workspace, traded: Sequence[Part], read: Sequence[Part], joined: bool = True) -> Facts:
    """`read` are all the parts that the run reads, its SQL included.

    `joined` says that one symbol's features may read another's rows, so that their clocks must agree.
    """
    named = venues_by_symbol(traded)
    found = {fact: _profile(fact, workspace) for fact in set(named.values())}
    priced = [part for part in traded if part.kind != "series" and part.instrument != "normalised"]
    timed = [part for part in read if (part.interval or part.kind == "book") and part.instrument != "normalised"]
    assumptions = (_venues(named) if priced else []) + _clocks(timed, joined)
    venues = {symbol: found[fact] for symbol, fact in named.items()}
    return Facts(venues, *_prices(workspace, priced), assumptions)


def _profile(fact: Fact, workspace: Workspace) -> Venue:
    """A guess is never graded `tradable`, so one whose fees are unknown borrows some."""
    found = profiles.named(fact.value, workspace)
    if fact.source == "guess" and found.fees is None:
        return found.model_copy(update={"fees": profiles.named("XLON").fees})
    return found


def _prices(workspace: Workspace, traded: list[Part]) -> tuple[Prices, Origin]:
    shares = [part for part in traded if part.instrument == "shares"] or traded
    unknown = [part for part in shares if prices(part).source == "guess"]
    known = {fact for part in shares if (fact := prices(part)).source != "guess"}
    if unknown:
        known.add(Fact("adjusted", "file") if _have_adjusted_closes(workspace, unknown) else Fact("raw", "guess"))
    raw = {fact for fact in known if fact.value == "raw"}
    source = max((fact.source for fact in raw or known), key=_ORDER.index) if known else "file"
    return "adjusted" if known and not raw else "raw", source


def _have_adjusted_closes(workspace: Workspace, parts: list[Part]) -> bool:
    """Format 2 of the manifest did not note an adjusted close, so its parts are looked into."""
    import polars as pl

    if any(part.file for part in parts):
        return False
    pool = Pool(Store(workspace.store), parts)
    rows = pl.scan_parquet(list(map(pool.path, parts)), glob=False, hive_partitioning=False, include_file_paths="path")
    return bool(rows.drop_nulls("adj_close").select(pl.col("path").n_unique()).collect().item() == len(parts))


def _venues(named: dict[str, Fact]) -> list[Assumption]:
    lines = []
    for source, (value, symbols) in by_source(named.items()).items():
        doubt = (
            f"The venue of {some(symbols)} is a guess, and with it the fees, taxes and rules: "
            f"state it with `lobtui data {_argument(symbols)}--venue NAME`."
        )
        lines.append(Assumption(name="venue", value=value, source=source, doubt=doubt if source == "guess" else ""))
    return lines


def _clocks(parts: list[Part], joined: bool) -> list[Assumption]:
    lines = []
    for name, fact_of in (("time zone", timezone), ("stamp", stamp)):
        known = [(part.symbol, fact) for part in parts if (fact := fact_of(part))]
        lines += [Assumption(name=name, value=value, source=source) for source, (value, _) in by_source(known).items()]
    if wrong := {part.symbol: part.doubt for part in parts if part.doubt}:
        value = f"outside the session for {some(wrong)}"
        return [*lines, Assumption(name="clock", value=value, source="guess", doubt=wrong[min(wrong)])]
    intraday = [part for part in parts if is_intraday(part)]
    # Symbols from one file share its clock, right or wrong.
    if joined and len({part.symbol for part in parts}) > 1 and len({(part.file, part.origin) for part in parts}) > 1:
        if sundays := {part.symbol for part in parts if _is_week_of_sunday(part)}:
            doubt = (
                f"The weekly bars of {some(sundays)} are dated by Sundays, which may start or end a week, and the "
                "study compares them with other data in time: date them by Monday or Friday."
            )
            lines.append(Assumption(name="weeks", value="start on their date", source="guess", doubt=doubt))
        unsure = {part.symbol: options for part in intraday if (options := _unstated(part))}
        if unsure:
            doubt = (
                f"The study compares symbols in time, and the hours of {some(unsure)} do not confirm their clock: "
                f"state it with `lobtui data {_argument(unsure)}{max(unsure.values(), key=len)}`."
            )
            lines.append(Assumption(name="clock", value=f"unconfirmed for {some(unsure)}", source="guess", doubt=doubt))
    return lines


def _is_week_of_sunday(part: Part) -> bool:
    return part.kind == "bars" and part.interval.endswith("w") and date.fromisoformat(part.date).isoweekday() == 7


def _unstated(part: Part) -> str:
    """The options that would settle a part's clock."""
    if part.fits_session:
        return ""
    options = [] if said(part).timezone or part.stated.timezone else ["--timezone ZONE"]
    if (fact := stamp(part)) and fact.source == "guess":
        options.append("--stamp open|close")
    return " ".join(options)


def by_source(known: Iterable[tuple[str, Fact]]) -> dict[Origin, tuple[str, set[str]]]:
    """For each source of a fact, its values in a few words, and their symbols."""
    symbols: dict[Fact, set[str]] = {}
    for symbol, fact in known:
        symbols.setdefault(fact, set()).add(symbol)
    lines = {}
    for source in _ORDER:
        if own := {fact.value: names for fact, names in symbols.items() if fact.source == source}:
            values = [f"{value} for {some(names)}" if len(symbols) > 1 else value for value, names in own.items()]
            lines[source] = some(values, "; "), set().union(*own.values())
    return lines


def some(names: Iterable[str], separator: str = ", ") -> str:
    listed = sorted(names)
    more = f" and {len(listed) - _LISTED:,} more" if len(listed) > _LISTED else ""
    return separator.join(listed[:_LISTED]) + more


def _argument(symbols: Iterable[str]) -> str:
    first, *others = symbols
    return "[SYMBOL] " if others else f"{first} "
