"""Commands for data: import, data, venues, resample and sql."""

import re
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Option

from lobtui.cli.options import Data, DataKind, Json, Output, Scheduler, WorkspaceDir
from lobtui.cli.simulate import simulate
from lobtui.errors import InputError
from lobtui.text import counted, printable
from lobtui.workspace import Workspace

if TYPE_CHECKING:
    from lobtui.data.store import Part

Format = Annotated[Literal["table", "csv", "json", "parquet"], Option("--format", help="How to print it.")]
Venue = Annotated[str | None, Option(metavar="NAME", help="Where it trades, such as XNYS. See `lobtui venues`.")]
Prices = Annotated[Literal["adjusted", "raw"] | None, Option(help="Whether prices allow for splits and dividends.")]
Stamp = Annotated[Literal["open", "close"] | None, Option(help="Which end of a bar its time marks.")]
Timezone = Annotated[str | None, Option(help="The zone of the file's times, if not the venue's, as Europe/London.")]


def import_data(
    paths: Annotated[list[Path], Argument(metavar="PATH...", help="Files, folders or archives.")],
    symbol: Annotated[str | None, Option(help="The symbol, where the file does not say.")] = None,
    date: Annotated[str | None, Option(metavar="YYYY-MM-DD", help="The day, where the file does not say.")] = None,
    venue: Venue = None,
    prices: Prices = None,
    stamp: Stamp = None,
    timezone: Timezone = None,
    instrument: Annotated[
        Literal["shares", "crypto", "futures", "currencies"] | None, Option(help="Default: the venue's.")
    ] = None,
    day_first: Annotated[bool | None, Option("--day-first/--month-first", help="How to read 01/02/2024.")] = None,
    column: Annotated[list[str] | None, Option(metavar="OURS=THEIRS", help="Name a column, as ask_px_1=Offer.")] = None,
    levels: Annotated[int | None, Option(min=1, max=200, help="Levels to rebuild from orders or changes.")] = None,
    kind: Annotated[Literal["bars", "series"] | None, Option("--as", help="What a table of values holds.")] = None,
    interval: Annotated[str | None, Option(help="The length of a bar, where its times do not show it.")] = None,
    select: Annotated[str | None, Option(metavar="SQL", help="Map each table with a query over `file`.")] = None,
    encoding: Annotated[str | None, Option(metavar="NAME", help="Of text that is not UTF-8, such as gbk.")] = None,
    by_venue: Annotated[bool, Option("--by-venue", help="Store each instrument as SYMBOL@VENUE.")] = False,
    replace: Annotated[bool, Option("--replace", help="Take out stored prices that these contradict.")] = False,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Show the report and the first rows, and store nothing.")
    ] = False,
    scheduler: Scheduler = None,
    as_json: Json = False,
    workspace: WorkspaceDir = None,
) -> None:
    """Import market data into the store, and say how it was read."""
    from lobtui.charts import imports
    from lobtui.cli import output
    from lobtui.data import catalog, importer
    from lobtui.data.options import ImportOptions, parse_columns

    options = ImportOptions(
        symbol=symbol,
        date=date,
        timezone=timezone,
        instrument=instrument,
        day_first=day_first,
        columns=parse_columns(column or []),
        levels=levels,
        kind=kind,
        interval=interval,
        venue=venue,
        prices=prices,
        stamp=stamp,
        by_venue=by_venue,
        replace=replace,
        select=select,
        encoding=encoding,
    )
    place = Workspace.locate(workspace)
    store = catalog.own_store(place)
    with output.import_progress() as progress:
        if dry_run:
            imported, report = importer.dry_run(store, paths, options, progress)
        elif scheduler:
            from lobtui.sweeps.importing import import_across

            imported = import_across(scheduler, store, paths, options, progress)
            report = imported.report(store)
        else:
            imported = importer.import_paths(store, paths, options, progress)
            report = imported.report(store)
    if report.passed_over:
        output.say(imports.passed_over(report))
    output.say_sealed(place)
    if as_json:
        listed = _as_json(place, imported.parts, store.parts() + imported.parts if dry_run else store.parts())
        for part, entry in zip(imported.parts, listed, strict=True):
            notes = imported.notes.get(part.id)
            entry |= {"new": part.id in imported.new, "read": notes and notes.to_json()}
        output.show_json(listed)
    else:
        output.show(imports.report(output.style(), report, with_rows=dry_run), 200)
    if dry_run:
        output.say("Nothing was stored.")


def list_data(
    symbol: Annotated[str | None, Argument(help="Only this symbol or series.")] = None,
    date: Annotated[str | None, Argument(help="Only this day, or a start such as 2024-03.")] = None,
    kind: Annotated[DataKind | None, Option(help="Only this kind.")] = None,
    interval: Annotated[str | None, Option(help="Only bars or series at this interval.")] = None,
    origin: Annotated[str | None, Option("--file", metavar="NAME", help="Only what came from this file.")] = None,
    remove: Annotated[bool, Option("--remove", help="Remove these from the store.")] = False,
    venue: Venue = None,
    prices: Prices = None,
    stamp: Stamp = None,
    timezone: Timezone = None,
    as_json: Json = False,
    workspace: WorkspaceDir = None,
) -> None:
    """List what the store holds with its quality reports, state facts about it, or remove some of it."""
    from lobtui import cache
    from lobtui.cli import output
    from lobtui.data import catalog, intervals
    from lobtui.data.holdings import parts_of_symbol
    from lobtui.data.statement import Statement

    statement = Statement(venue, prices, stamp, timezone)
    if remove and statement:
        raise InputError("Either state facts or --remove, not both.")
    if remove and not (symbol or origin):
        raise InputError("--remove needs a symbol, or --file.")
    place = Workspace.locate(workspace)
    store = catalog.own_store(place) if remove or statement else catalog.available(place).store
    stored, when = store.parts(), date or ""
    parts = [
        part
        for part in (parts_of_symbol(stored, symbol) if symbol and stored else stored)
        if part.date[: len(when)] <= when <= part.last_date[: len(when)]
        and kind in (None, part.kind)
        and (not interval or intervals.normal(interval) == part.interval)
        and (not origin or _bare(Path(origin).name) == _bare(part.origin))
    ]
    if not parts:
        raise InputError("The store holds no such day or piece.")
    if statement:
        from lobtui.data import restating

        parts, stored = restating.state(place, parts, statement), store.parts()
    if not remove:
        _show(place, sorted(parts, key=lambda part: (part.symbol, part.date)), stored, as_json)
        if len(parts) == len(stored) and not as_json and (cached := cache.summary(place)):
            output.say(f"The workspace also holds {cached}, which `lobtui clean` frees.")
        return
    if wider := [part for part in parts if not (part.date.startswith(when) and part.last_date.startswith(when))]:
        raise InputError(f"A piece is removed whole, and this one runs from {wider[0].date} to {wider[0].last_date}.")
    store.remove(parts)
    output.say(f"Removed {counted(len(parts), 'day' if all(part.kind == 'book' for part in parts) else 'piece')}.")


def _bare(name: str) -> str:
    """Strip the endings in which a file and the archive that holds it often differ."""
    return re.sub(r"(\.(csv|tsv|txt|parquet|zip|7z|gz|zst))+$", "", name, flags=re.IGNORECASE)


def list_venues(
    name: Annotated[str | None, Argument(help="Print this profile, to copy to venues/NAME.toml and edit.")] = None,
    workspace: WorkspaceDir = None,
) -> None:
    """List the venue profiles, or print one."""
    from lobtui.charts import listings
    from lobtui.cli import output
    from lobtui.venues import profiles

    place = Workspace.locate(workspace)
    if name:
        print("\n".join(map(printable, profiles.text(name, place).splitlines())))
        return
    named = profiles.paths(place)
    output.show(listings.venues(output.style(), [profiles.named(each, place) for each in named]), 160)
    output.say(f"With a calendar but no costs: {', '.join(mic for mic in profiles.zones() if mic not in named)}.")


def resample(
    interval: Annotated[str, Argument(help="Such as 10ms, 5m, 1h, 1d, 1w or 1mo.")],
    symbols: Annotated[list[str] | None, Argument(metavar="[SYMBOL]...", help="Default: all.")] = None,
    kind: Annotated[
        Literal["bars", "series", "book"] | None, Option("--from", help="Default: the first of these that is there.")
    ] = None,
    data: Data = None,
    form: Format = "table",
    path: Output = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Make longer bars from bars or from a book, or a slower series. The result can be imported."""
    from lobtui import api
    from lobtui.cli import output
    from lobtui.data import extracts

    pool = api.open(workspace).pool(data or [])
    reader = extracts.resampled(pool, interval, symbols or [], kind)
    if pool.simulated:
        output.say("The store holds simulated data.")
    output.say_sealed(Workspace.locate(workspace))
    output.deliver(reader, form, path)


def _as_json(place: Workspace, parts: list["Part"], stored: list["Part"]) -> list[dict[str, object]]:
    from lobtui.data import facts, holdout
    from lobtui.data.store import shown

    sealed_from, visible = holdout.read(place).date, {part.id for part in shown(stored)}
    return [
        asdict(holdout.without_jumps(part, sealed_from))
        | {"shown": part.id in visible, "facts": {name: fact._asdict() for name, fact in facts.of_part(part).items()}}
        for part in parts
    ]


def _show(place: Workspace, parts: list["Part"], stored: list["Part"], as_json: bool) -> None:
    from rich.console import Group

    from lobtui.charts import listings
    from lobtui.cli import output
    from lobtui.data import holdout
    from lobtui.data.store import shown

    output.say_sealed(place)
    if as_json:
        output.show_json(_as_json(place, parts, stored))
        return
    sealed_from = holdout.read(place).date
    parts = [holdout.without_jumps(part, sealed_from) for part in parts]
    visible, style, lines = {part.id for part in shown(stored)}, output.style(), []
    for part in (part for part in parts if part.kind == "book"):
        note = "" if part.id in visible else "(kept, but a longer, deeper or newer copy is shown)"
        lines += [listings.day_line(style, part, note), listings.quality_line(style, part)]
    output.show(Group(*lines, *listings.pieces(style, parts), *listings.fact_summary(style, parts)), 200)


def query(
    query: Annotated[
        str | None, Argument(help="SQL text, a file, or a saved query's name. None lists the names.")
    ] = None,
    form: Format = "table",
    path: Output = None,
    workspace: WorkspaceDir = None,
) -> None:
    """Query the views: book, trades, bars, series, members, sectors, runs, predictions, fills, round_trips, orders."""
    from lobtui.cli import output
    from lobtui.data import catalog, queries, sql
    from lobtui.pipeline.query import connect

    place = Workspace.locate(workspace)
    if query is None:
        rows = [(name, queries.summary(file)) for name, file in queries.named(place).items()]
        output.show(output.style().table(["query", "shows"], rows, left=2), 160)
        return
    text = queries.resolve(place, query)
    with connect(place, text) as connection:
        if sql.mentions(text, sql.DATA_VIEWS):
            output.say_sealed(place)
            for kind in sorted({p.kind for p in sql.needed(catalog.available(place), text).parts if p.simulated}):
                output.say(f"The {kind} {'holds' if kind == 'book' else 'hold'} simulated data.")
        if path:
            output.say_written(sql.answer(connection, text, lambda rows: sql.to_file(rows, path)), path)
        else:
            sql.answer(connection, text, lambda rows: output.deliver(rows.to_arrow_reader(100_000), form, None))


COMMANDS: dict[str, Callable[..., None]] = {
    "import": import_data,
    "data": list_data,
    "venues": list_venues,
    "resample": resample,
    "sql": query,
    "simulate": simulate,
}
