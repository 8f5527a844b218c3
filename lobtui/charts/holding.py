"""One holding of the store, in detail."""

from dataclasses import replace

from rich.console import Group, RenderableType
from rich.layout import Layout
from rich.text import Text

from lobtui.charts import axes, listings
from lobtui.charts.style import ChartStyle, plain
from lobtui.data.holdings import Holding, largest_jumps
from lobtui.data.store import Pool, Seal, Store

_POINTS, _LIST_ROWS = 2000, 200


def day(style: ChartStyle, holding: Holding) -> RenderableType:
    part = holding.parts[0]
    first, last = (axes.instant(ts, part.timezone, "%H:%M:%S") for ts in (part.first_ts_ns, part.last_ts_ns))
    origin = plain(f"{part.origin}\n{first} to {last} {part.timezone}, {part.instrument}", style.muted)
    return Group(origin, *_facts(style, holding), listings.quality(style, part))


def _facts(style: ChartStyle, holding: Holding) -> list[Text]:
    lines = [plain(line) for line in [listings.fact_line(holding.parts[-1])] if line]
    if any(part.doubt for part in holding.parts):
        lines.append(plain("Its hours do not fit its venue's. Press v to state its time zone or stamp.", style.warn))
    return lines


def contents(style: ChartStyle, store: Store, holding: Holding, seal: Seal | None) -> RenderableType:
    """A chart of bars or a series, or the start of a list. It reads the store."""
    from lobtui.charts.plot import Plot, Series
    from lobtui.data import holdout, timeseries
    from lobtui.metrics.thinning import extremes

    pool = holdout.visible(Pool(store, list(holding.parts), seal))
    if seal and not pool.parts:
        return plain(holdout.notice(seal.date), style.muted)
    holding, last = replace(holding, parts=tuple(pool.parts)), pool.parts[-1]
    others = f" and {len(holding.parts) - 1:,} more" if len(holding.parts) > 1 else ""
    about = [plain(f"{last.origin}{others}: {listings.piece_counts([holding])}", style.muted)]
    if not holding.interval:
        rows = timeseries.united(pool, holding.kind).head(_LIST_ROWS)
        return Group(
            *about, style.table(rows.columns, [[str(cell or "") for cell in row] for row in rows.rows()], left=3)
        )
    if holding.kind == "bars":
        rows = timeseries.bars(pool)
        name, values = (
            "adjusted close" if rows["adj_close"].count() else "close",
            rows["adj_close"].fill_null(rows["close"]),
        )
    else:
        rows = timeseries.series(pool)
        name, values = "value", rows["value"]
    about += _facts(style, holding)
    if largest := largest_jumps([holding]):
        about.append(plain(f"largest jumps: {largest}", style.warn))
    for text in about:
        text.no_wrap, text.overflow = True, "ellipsis"
    kept = extremes(values.to_numpy(), _POINTS)
    line = Series("", rows["ts"].to_physical().to_numpy()[kept] / 1e9, values.to_numpy()[kept])
    title = f"{holding.symbol}, {holding.interval} {name}"
    if holding.simulated:
        title += " (simulated)"
    picture = Layout()
    picture.split_column(
        Layout(Group(*about), size=len(about)), Layout(Plot(style, title, [line], axes.clock(last.timezone)))
    )
    return picture
