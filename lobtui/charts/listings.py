"""Lists of things in a workspace: days, runs and query results."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from rich.table import Table
from rich.text import Text

from lobtui.charts.style import ChartStyle, plain
from lobtui.data import facts
from lobtui.data.holdings import Holding, holdings, largest_jumps
from lobtui.data.store import Part, Quality
from lobtui.results.tasks import FetchReport
from lobtui.text import counted
from lobtui.venues.profile import Venue

QUALITY = {
    "executions": "executions",
    "halts": "halts",
    "empty_levels": "rows with empty levels",
    "crossed": "crossed or locked books",
    "tied_times": "rows tied in time",
    "gaps": "gaps over 5 minutes",
    "duplicates": "repeated rows",
}
PIECE_QUALITY = {
    "gaps": "gaps",
    "duplicates": "duplicates",
    "missing": "missing values",
    "short_bars": "short bars",
    "tied_times": "merged off-grid bars",
    "crossed": "highs below their lows",
    "jumps": "suspect jumps",
}
_UNSOUND = {"outside_range": "opens or closes outside their bar's range", "flagged": "rows flagged as unsound"}
MENDED = {
    "revised": "rows replaced by a later one",
    "reordered": "rows put in order",
    "zero_prices": "zero prices taken as missing",
}
_LISTED = 15


def day_line(style: ChartStyle, part: Part, note: str = "") -> Text:
    source = f"{part.source}, {counted(part.levels, 'level')}, {counted(part.rows, 'row')}"
    labels = "".join(f" {label}" for label in ("SIMULATED" if part.simulated else "", note) if label)
    return Text.assemble(plain(f"{part.symbol} {part.date}", "bold"), plain(f"  {source}"), (labels, style.warn))


def quality_line(style: ChartStyle, part: Part) -> Text:
    return Text(f"  {quality_counts(part.kind, vars(part.quality))}", style.muted)


def quality_counts(kind: str, counts: Mapping[str, int]) -> str:
    """Spell out the counts that a kind of data always has, and any others that are not zero."""
    names = (QUALITY if kind == "book" else PIECE_QUALITY) | _UNSOUND | MENDED
    usual = {"book": QUALITY, "bars": ("gaps", "duplicates", "short_bars", "jumps"), "series": ("gaps", "duplicates")}
    listed = [key for key in names if counts.get(key) or key in usual.get(kind, ("duplicates",))]
    return ", ".join(f"{names[key]} {counts[key]:,}" for key in listed)


def piece_counts(held: Sequence[Holding]) -> str:
    return quality_counts(held[0].kind, {key: sum(each.count(key) for each in held) for key in vars(Quality())})


def pieces(style: ChartStyle, parts: Iterable[Part]) -> list[Text]:
    """Describe bars, series and lists: each symbol, or for all of a kind and interval together where there are many."""
    alike: dict[tuple[str, str, bool], list[Holding]] = {}
    for holding in holdings(part for part in parts if part.kind != "book"):
        alike.setdefault((holding.kind, holding.interval, holding.simulated), []).append(holding)
    lines = []
    for group in alike.values():
        for held in [group] if len(group) > _LISTED else [[holding] for holding in group]:
            lines += [_pieces_line(style, held), Text(f"  {piece_counts(held)}", style.muted)]
            if largest := largest_jumps(held):
                lines.append(plain(f"  largest jumps: {largest}", style.warn))
    return lines


def _pieces_line(style: ChartStyle, held: list[Holding]) -> Text:
    first, parts = held[0], [part for holding in held for part in holding.parts]
    name = first.symbol if len(held) == 1 else f"{len(held):,} {'series' if first.kind == 'series' else 'symbols'}"
    kind: str = first.kind
    if first.interval:
        name += f" {min(part.date for part in parts)} to {max(part.last_date for part in parts)}"
        kind = f"{first.interval} {kind}"
    sources = " and ".join(sorted({part.source for part in parts}))
    size = counted(sum(part.rows for part in parts), "row")
    if len(parts) > len(held):
        size += f" in {len(parts):,} pieces"
    labels = " SIMULATED" if first.simulated else ""
    return Text.assemble(plain(name, "bold"), plain(f"  {sources}, {kind}, {size}"), (labels, style.warn))


def fact_line(part: Part) -> str:
    return ", ".join(f"{name} {value} ({source})" for name, (value, source) in facts.of_part(part).items())


def fact_summary(style: ChartStyle, parts: Sequence[Part]) -> list[Text]:
    """A line for each set of facts that some symbols share, and the first few doubts about clocks."""
    alike: dict[str, set[str]] = {}
    for part in parts:
        alike.setdefault(fact_line(part), set()).add(part.symbol)
    lines = [
        Text.assemble(plain(f"{facts.some(symbols)}: ", "bold"), plain(line)) for line, symbols in alike.items() if line
    ]
    doubts = {part.symbol: part.doubt for part in parts if part.doubt}
    return lines + [plain(doubt, style.warn) for doubt in list(doubts.values())[:_LISTED]]


def venues(style: ChartStyle, profiles: Iterable[Venue]) -> Table:
    rows = [(venue.name, venue.title, venue.instrument, venue.timezone, _rules(venue)) for venue in profiles]
    return style.table(["venue", "title", "trades", "time zone", "taxes and rules"], rows, left=5)


def _rules(venue: Venue) -> str:
    rules = {
        "fees unknown": venue.fees is None,
        "no shorts": not venue.shorts,
        "no same-day resale": not venue.same_day_resale,
        "price limits": venue.price_limit is not None,
    }
    return ", ".join(
        [*dict.fromkeys(tax.name for tax in venue.taxes), *(rule for rule, holds in rules.items() if holds)]
    )


def tally(held: Sequence[Holding]) -> str:
    nouns = {"book": "day", "bars": "symbol", "members": "list", "sectors": "list"}
    counts = Counter(nouns.get(holding.kind, "series") for holding in held)
    things = [f"{count:,} series" if noun == "series" else counted(count, noun) for noun, count in counts.items()]
    return ", ".join([*things, counted(sum(holding.rows for holding in held), "row")])


def fetched(report: FetchReport) -> str:
    lines = []
    for row in report.symbols:
        got = f"{counted(row.new_rows, 'new row')}, up to {row.last_date}" if row.last_date else None
        lines.append(f"{row.symbol}: {'; '.join(filter(None, [got, *row.notes, row.error]))}")
    return "\n".join(lines)


def cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.10g}"
    return "NULL" if value is None else plain(value).plain.replace("\n", "\\n").replace("\t", "\\t")


def result(
    style: ChartStyle, columns: Sequence[str], rows: Sequence[Sequence[object]], width: int
) -> tuple[Table, int]:
    """Make a table of as many whole columns as fit, and count those that it leaves out."""
    cells = [[cell(value) for value in row] for row in rows]
    widths = [max(map(len, column)) + 2 for column in zip(columns, *cells, strict=True)]
    count = max(sum(sum(widths[: k + 1]) <= width + 2 for k in range(len(widths))), 1)
    table = style.table(columns[:count], [row[:count] for row in cells], left=0)
    for index, column in enumerate(table.columns):
        if any(isinstance(row[index], str) for row in rows):
            column.justify = "left"
    return table, len(columns) - count
