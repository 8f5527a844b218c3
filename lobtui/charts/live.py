"""A paper run: its state and key figures, how it compares with its backtest, and its verdict."""

from collections.abc import Iterator

from rich.console import Group, RenderableType
from rich.text import Text

from lobtui.charts import axes, live_market
from lobtui.charts.layout import Bullets, Flow
from lobtui.charts.style import ChartStyle, packed, plain, significant
from lobtui.events.fold import LIVE, RunState
from lobtui.results.live import Compared, Drift, Findings, LiveView, MarketView
from lobtui.text import counted

_PERIODS = {
    "forward": "forward test",
    "later": "later rows, not a forward test",
    "seen": "rows that the run has seen",
    None: "no decision yet",
}


def view_of(state: RunState) -> LiveView | None:
    return LiveView.model_validate(state.snapshot.view) if state.snapshot else None


def condition(style: ChartStyle, state: RunState, view: LiveView | None) -> tuple[str, str, str]:
    """A word for what the run is doing, its colour, and what a user should know of that."""
    if state.status == "finished":
        return "ENDED", style.muted, ""
    if state.status == "stopped":
        return "STOPPED", style.warn, "It keeps its position, and can be resumed."
    if state.status not in LIVE:
        return state.status.upper(), style.bad, state.message
    if state.status == "running" and state.stage.name == "catching up":
        return "CATCHING UP", style.muted, "The earlier rows go through the model first."
    if view is None or state.status == "queued":
        return "STARTING", style.muted, "Loading the model."
    if view.feed == "disconnected":
        return "DISCONNECTED", style.bad, "Its orders are cancelled and its position is kept. It is reconnecting."
    if view.feed == "waiting":
        return "WAITING", style.warn, "Waiting for rows."
    if not view.findings.verdict.period:
        return "WARMING UP", style.warn, "The first decision needs a whole window of samples."
    return "TRADING", style.good, ""


def heading(
    style: ChartStyle, state: RunState, view: LiveView | None, width: int, market: MarketView | None = None
) -> list[Text]:
    """The state, the key figures, and the grade with any warning of drift."""
    word, colour, advice = condition(style, state, view)
    first = [plain(f" {word} ", f"bold reverse {colour}")]
    first += [Text("SIMULATED", f"bold {style.warn}")] if state.about.simulated else []
    if view is None:
        return [*packed([*first, plain(state.about.data)], width), plain(advice, style.muted)]
    found, market = view.findings, market or next(iter(view.markets), None)
    symbols = f"{market.symbol}, of {view.symbols} symbols" if market and view.symbols > 1 else market and market.symbol
    first.append(plain(f"{view.model} on {symbols or state.about.data}", "bold"))
    first += [Text(axes.instant(view.ts_ns, view.timezone)[:19])] if view.ts_ns is not None else []
    lines = packed(first, width) + ([plain(advice, colour)] if advice else [])
    return lines + packed(_figures(style, found, market), width) + packed(_standing(style, found), width)


def _figures(style: ChartStyle, found: Findings, market: MarketView | None) -> Iterator[Text]:
    def figure(name: str, value: Text | str) -> Text:
        return Text.assemble((f"{name} ", style.muted), value)

    if found.net_profit is not None:
        yield figure("net", style.signed(found.net_profit, f"{found.net_profit:+,.2f}"))
        yield figure("position", significant(market.position if market else 0, 6, "+"))
    if market and market.recent:
        yield figure("score", f"{market.recent[-1][2]:+.2f}")
    if found.net_profit is not None:
        yield figure("fills", f"{found.fills:,}")
    if found.latency:
        yield figure("latency p99", _ms(found.latency.p99_ms))


def _standing(style: ChartStyle, found: Findings) -> Iterator[Text]:
    grade = found.verdict.grade
    colour = style.grade(grade) if grade else style.muted
    yield Text.assemble(
        (f" {(grade or 'not graded').upper()} ", f"bold reverse {colour}"), " ", _PERIODS[found.verdict.period]
    )
    if found.drift and found.drift.worst:
        more = f" +{found.drift.drifting - 1}" if found.drift.drifting > 1 else ""
        yield plain(f"DRIFT {found.drift.worst[0].name}{more}", f"bold {style.warn}")


def _ms(value: float) -> str:
    return f"{significant(value, 2)} ms"


def verdict(style: ChartStyle, found: Findings) -> RenderableType:
    sentences = [plain(reason) for reason in found.verdict.reasons]
    counts = {period: count for period, count in found.decisions.items() if count}
    if found.verdict.grade:
        earlier = sum(counts.values()) - found.verdict.decisions
        left_out = f"; {earlier:,} earlier ones do not count" if earlier else ""
        basis = f"From {counted(found.verdict.decisions, 'decision')}{left_out}."
        sentences.append(plain(f"{basis} The bounds hold however often they are read.", style.muted))
    return Bullets(sentences, style.muted)


def against_backtest(style: ChartStyle, found: Findings) -> RenderableType:
    rows = [(row.name, _shown(row, row.paper), _shown(row, row.backtest)) for row in found.compared]
    return Group(
        Bullets([*_drift(style, found), *_latency(found)], style.muted),
        style.table(["", "paper", "backtest"], rows),
    )


def _shown(row: Compared, value: float | None) -> str:
    forms = {"share": "{:.1%}", "count": "{:,.1f}", "money": "{:+,.2f}", "bp": "{:+.2f} bp", "score": "{:z.3f}"}
    return "-" if value is None else forms[row.unit].format(value)


def _latency(found: Findings) -> Iterator[Text]:
    if own := found.latency:
        batches = f", in batches of {own.batch_rows:,.0f}" if own.batch_rows >= 1.5 else ""
        times = f"median {_ms(own.median_ms)}, p99 {_ms(own.p99_ms)}, worst {_ms(own.worst_ms)}"
        yield Text(f"Event to decision: {times}{batches}.")


def _drift(style: ChartStyle, found: Findings) -> Iterator[Text]:
    check = found.drift
    if check is None:
        yield Text("Drift is not checked: the run stored no summary of its features. `lobtui reprice` makes one.")
        return
    yield from (plain(_drifted(drift), style.warn) for drift in check.worst)
    if check.drifting > len(check.worst):
        yield Text(f"{counted(check.drifting - len(check.worst), 'other')} drifted less.", style.warn)
    if check.windows < 2:
        yield Text(f"Drift is first checked after {2 * check.window:,} decisions.")
    elif check.warned:
        yield Text(f"Drift in {check.warned:,} of {counted(check.windows, 'window')} of {check.window:,} decisions.")
    else:
        yield Text(f"No drift, in {counted(check.windows, 'window')} of {check.window:,} decisions.")


def _drifted(drift: Drift) -> str:
    value, low, high = (significant(each, 2) for each in (drift.value, drift.low, drift.high))
    return f"{drift.name} has drifted on {drift.symbol}: its {drift.measure} is {value}, against {low} to {high}."


def progress(style: ChartStyle, state: RunState, width: int) -> RenderableType:
    return Group(*heading(style, state, view_of(state), width))


def sections(style: ChartStyle, state: RunState) -> Iterator[RenderableType]:
    """What a report shows."""
    view = view_of(state)
    yield Group(*heading(style, state, view, 100))
    if view:
        yield verdict(style, view.findings)
        yield Group(Text("Against the backtest", "bold"), against_backtest(style, view.findings))
        if view.findings.net_profit is not None:
            yield Flow([live_market.profit(style, view)], 50)
