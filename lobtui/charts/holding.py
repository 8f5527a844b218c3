"""One holding of the store, in detail."""

from dataclasses import dataclass, replace

from rich.console import Console, ConsoleOptions, Group, RenderableType, RenderResult
from rich.layout import Layout
from rich.text import Text

from lobtui.charts import axes, listings
from lobtui.charts.style import ChartStyle, plain
from lobtui.data.holdings import Holding, largest_jumps
from lobtui.data.store import Pool, Seal, Store, shown

_LIST_ROWS = 200


def _facts(style: ChartStyle, holding: Holding) -> list[Text]:
    lines = [plain(line) for line in [listings.fact_line(holding.parts[-1])] if line]
    if any(part.doubt for part in holding.parts):
        lines.append(plain("Its hours do not fit its venue's. Press v to state its time zone or stamp.", style.warn))
    return lines


def contents(style: ChartStyle, store: Store, holding: Holding, seal: Seal | None) -> RenderableType:
    """What the import counted, over a chart of the price or the start of a list. It reads the store."""
    from lobtui.charts import prices
    from lobtui.data import holdout, timeseries

    parts = shown(list(holding.parts)) if holding.kind == "book" else list(holding.parts)
    pool = holdout.visible(Pool(store, parts, seal))
    if seal and not pool.parts:
        return plain(holdout.notice(seal.date), style.muted)
    holding, last = replace(holding, parts=tuple(pool.parts)), pool.parts[-1]
    origins = len({part.origin for part in holding.parts})
    about = [plain(last.origin + (f" and {origins - 1:,} more" if origins > 1 else ""), style.muted)]
    counts = Text(listings.piece_counts([holding]), style.muted)
    if holding.kind in ("members", "sectors"):
        rows = timeseries.united(pool, holding.kind).head(_LIST_ROWS)
        cells = [[str(cell or "") for cell in row] for row in rows.rows()]
        return Group(*about, counts, style.table(rows.columns, cells, left=3))
    found = prices.read(pool)
    title = f"{found.title}, {found.timezone}"
    if holding.kind == "book" and len(holding.parts) == 1:
        first, end = (axes.instant(ts, last.timezone, "%H:%M:%S") for ts in (last.first_ts_ns, last.last_ts_ns))
        title = f"{found.title}, {first} to {end} {last.timezone}"
    about += _facts(style, holding)
    if largest := largest_jumps([holding]):
        about.append(plain(f"largest jumps: {largest}", style.warn))
    for text in about:
        text.no_wrap, text.overflow = True, "ellipsis"
    return _Above(Group(*about, counts), replace(found.plot(style), title=title))


@dataclass(frozen=True)
class _Above:
    """Text, and a chart in the rest of the height."""

    text: RenderableType
    chart: RenderableType

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        lines = len(console.render_lines(self.text, options.update(height=None)))
        picture = Layout()
        picture.split_column(Layout(self.text, size=lines), Layout(self.chart))
        yield from console.render(picture, options)
