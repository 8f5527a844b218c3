"""Summing up an import: one group for each layout and kind of data."""

from collections.abc import Mapping, Sequence
from dataclasses import fields
from datetime import date
from pathlib import Path

import polars as pl

from lobtui.data import facts, holdout
from lobtui.data.columns import level_columns
from lobtui.data.holdings import holdings, largest_jumps
from lobtui.data.notes import Notes
from lobtui.data.store import Part, Quality
from lobtui.results.assumptions import Assumption, Origin
from lobtui.results.imports import FileGroup
from lobtui.text import counted

FIRST_ROWS = 5
_SHOWN = {
    "book": ["ts", *level_columns(1), "price", "size", "side"],
    "bars": ["ts", "open", "high", "low", "close", "volume", "adj_close"],
    "series": ["ts", "value", "known_ts"],
}


def groups(
    parts: Sequence[Part],
    notes: Mapping[str, Notes],
    new: set[str],
    visible: set[str],
    paths: Mapping[str, Path],
    sealed_from: str | None,
) -> list[FileGroup]:
    """`notes` and `paths` are by the id of a part, as are the sets of those that are new and that the views show."""
    alike: dict[tuple[str, str, str, bool], list[Part]] = {}
    for part in parts:
        layout = (part.id in notes and notes[part.id].layout) or part.source
        key = layout, part.kind, part.interval, part.simulated
        alike.setdefault(key, []).append(holdout.without_jumps(part, sealed_from))
    found = []
    for (layout, kind, _, simulated), own in alike.items():
        noted = list({id(each): each for part in own if (each := notes.get(part.id))}.values())
        held, first = holdings(own), min(own, key=lambda part: (part.date, part.symbol))
        dates = dict.fromkeys((first.date, max(part.last_date for part in own)))
        named = sum(each.symbol_from_name for each in noted)
        symbol = [Assumption(name="symbol", value="from the file's name", source="guess")] if named else []
        found.append(
            FileGroup(
                layout=layout,
                files=len({part.file or part.origin for part in own}),
                symbols=facts.some({part.symbol for part in own}),
                holds=_holds(own),
                dates=" to ".join(dates) if kind in _SHOWN else "",
                simulated=simulated,
                new=any(part.id in new for part in own),
                facts=symbol + _facts(own),
                units=sorted({text for each in noted for text in each.units}),
                choices=sorted({text for each in noted for text in each.choices}),
                guesses=sorted({text for each in noted for text in each.guesses}),
                doubt=next((part.doubt for part in own if part.doubt), ""),
                left_out=list(dict.fromkeys(name for each in noted for name in each.left_out)),
                counts={field.name: sum(each.count(field.name) for each in held) for field in fields(Quality)},
                kind=kind,
                jumps=largest_jumps(held),
                hidden=sum(part.id not in visible for part in own),
                first_rows=_first_rows(first, paths[first.id], sealed_from),
            )
        )
    return found


def _holds(parts: list[Part]) -> str:
    first, rows = parts[0], counted(sum(part.rows for part in parts), "row")
    if first.kind != "book":
        return f"{first.interval} {first.kind}, {rows}".strip()
    depths = sorted({part.levels for part in parts})
    depth = f"{depths[0]} to {depths[-1]} levels" if len(depths) > 1 else counted(depths[0], "level")
    return f"{depth if depths[-1] else 'trades'}, {counted(len(parts), 'day')}, {rows}"


def _facts(parts: list[Part]) -> list[Assumption]:
    """Each fact's values by how they are known, with their symbols where those differ."""
    known: dict[str, list[tuple[str, facts.Fact]]] = {}
    for part in parts:
        for name, fact in facts.of_part(part).items():
            known.setdefault(name, []).append((part.symbol, fact))
    values: dict[tuple[str, Origin], str] = {
        (name, source): value for name, own in known.items() for source, (value, _) in facts.by_source(own).items()
    }
    return [Assumption(name=name, value=value, source=source) for (name, source), value in values.items()]


def _first_rows(part: Part, path: Path, sealed_from: str | None) -> list[dict[str, str]]:
    rows = pl.scan_parquet(path, glob=False, hive_partitioning=False).head(FIRST_ROWS).collect()
    if sealed_from and part.kind in _SHOWN:
        rows = rows.filter(pl.col("date") < date.fromisoformat(sealed_from))
    names = [name for name in _SHOWN.get(part.kind, rows.columns) if name in rows.columns and rows[name].count()]
    texts = rows.select(names).cast(pl.String).fill_null("")
    return texts.with_columns(pl.all().str.replace(r"(\.\d*[1-9])0+$|\.0+$", "$1")).to_dicts()
