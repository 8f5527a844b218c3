from dataclasses import replace
from functools import partial

import numpy as np
import polars as pl
from rich.console import Group, RenderableType
from rich.layout import Layout
from rich.text import Text
from textual.app import ComposeResult
from textual.binding import Binding

from lobtui.charts import axes, backtest, execution, figures, glossary, orders, panel, waterfall
from lobtui.charts.layout import Flow, spaced
from lobtui.charts.style import Readout, compact, plain
from lobtui.errors import InputError
from lobtui.tui.panes.base import cycled
from lobtui.tui.panes.finished import FinishedPane
from lobtui.tui.panes.trades import TradeTable
from lobtui.tui.places import Place, open_place
from lobtui.tui.widgets.dialogs import Ask
from lobtui.tui.widgets.span import Span

_TABLES = ("Trades", "Orders")
_AT_LAST_RUNG = (*_TABLES, "Profit", "Fills", "Inventory")
_OF_A_SCHEDULE = ("Execution", *_TABLES)


def _stacked(*parts: Layout) -> Layout:
    layout = Layout()
    layout.split_column(*parts)
    return layout


class BacktestPane(FinishedPane):
    """One set of signals, priced under ever more real terms. `net` is the figure that counts.

    mid trades at the decision's mid; latency at the mid a moment later; spread at the ask or bid; net also walks the
    depth and pays fees. On bars, mid is the decision's close and latency the next open. Strategies marked * look
    ahead, and are there as bounds; Ladder says what each is. "per trip" is the profit on the value that was bought and
    sold again. A curve that leaves the scale is marked at the edge. A long-short study also has Questions.

    On a book, Profit splits the last rung's profit into the spread earned at each fill, the mid's move in the second
    after it (adverse selection), its later moves (inventory), fees and rebates. Where orders rest, Fills has their
    mark-outs, and the fill rate by the size that was ahead on arrival. no_signal is the same quoter without a model.

    Trades lists round trips, from holding nothing to holding nothing again, with bp of the value entered, after all
    costs. w puts the worst first. Enter opens the Book or the price at the entry, or in the exit's columns at that.

    A schedule earns no return. Execution has what its parent orders cost, and what the model saved over no_signal.
    """

    VIEWS = ("Equity", "Ladder", "Costs", "Trades", "Orders", "Profit", "Fills", "Inventory", "Positions", "Questions")
    TITLES = {
        "Equity": "What did it earn, and when?",
        "Ladder": "What does each cost take?",
        "Costs": "At what latency, fee and size would it pay?",
        "Orders": "What became of each order?",
        "Profit": "Where did the profit come from?",
        "Fills": "Which orders filled, and what were the fills worth?",
        "Inventory": "How much did it hold?",
        "Positions": "When was it long, and when short?",
        "Questions": "What explains the long-short return?",
        "Execution": "What did the parent orders cost?",
    }
    BINDINGS = [
        Binding("v", "view(1)", "View"),
        Binding("V", "view(-1)", "Previous view", show=False),
        Binding("m", "strategy", "Strategy"),
        Binding("r", "rung", "Rung"),
        Binding("s", "symbol", "Symbol"),
        Binding("z", "zoom(0.5)", "Zoom"),
        Binding("Z", "zoom(2)", "Zoom out", show=False),
        Binding("left,h", "move(-1)", "Cursor back", show=False),
        Binding("right,l", "move(1)", "Cursor on", show=False),
        Binding("enter", "open", "Book"),
        Binding("p", "reprice", "Re-price"),
        Binding("e", "export", "Export the table in view, or the fills", show=False),
    ]

    def compose(self) -> ComposeResult:
        yield from super().compose()
        yield TradeTable()

    def applies(self, action: str) -> bool:
        in_time = self.view in ("Equity", "Inventory", "Positions")
        return {
            "zoom": in_time,
            "move": in_time,
            "rung": self.view not in (*_AT_LAST_RUNG, *_OF_A_SCHEDULE),
            "symbol": self.view in ("Inventory", "Positions"),
            "open": self.run is not None and (in_time or self.view in _TABLES),
        }.get(action, True)

    @property
    def views(self) -> tuple[str, ...]:
        if self.run and self.result.execution:
            return _OF_A_SCHEDULE
        traded = self.result.backtests.get(self.result.graded) if self.run else None
        final = traded[self.result.final_rung] if traded else None
        has = dict.fromkeys(("Orders", "Fills", "Inventory"), bool(final and final.orders)) | {
            "Profit": bool(final and final.pnl_parts),
            "Questions": bool(self.run and self.result.questions),
            "Positions": bool(self.run and self.run.has_table("prices")),
        }
        return tuple(view for view in self.VIEWS if has.get(view, True))

    def focus_main(self) -> None:
        trades = self.query_one(TradeTable)
        (trades if trades.display else self.picture).focus()

    def loaded(self) -> None:
        assert self.run
        if self.result.strategies:
            self._fills = pl.scan_parquet(self.run.table("fills"), glob=False)
        if self.result.backtests:
            self._curves, self._rung = backtest.read_curves(self.run.table("equity")), self.result.final_rung
            seconds = next(iter(self._curves.values()))[0]
            self._span = Span.over(float(seconds[0]), float(seconds[-1]))
            self._symbol: str | None = None

    @property
    def _strategy(self) -> str:
        return self.chosen_among(self.result.strategies)

    def show_nothing(self, why: str) -> None:
        self.query_one(TradeTable).display = False
        super().show_nothing(why)

    def draw_results(self) -> None:
        if not self.result.strategies:
            self.show_nothing("This run has no backtest. " + " ".join(self.result.remarks))
            return
        style, result, strategy, trades = self.style, self.result, self._strategy, self.query_one(TradeTable)
        if result.execution:
            self.show_views(plain(f"{strategy} saves", "bold"), style.bps(result.saving_bps(strategy)))
        else:
            rung = result.final_rung if self.view in _AT_LAST_RUNG else self._rung
            total_return = result.backtests[strategy][rung].total_return
            self.show_views(plain(f"{strategy} at {rung}", "bold"), style.percent(total_return))
        sent_orders = result.execution or result.backtests[strategy][result.final_rung].orders
        lacks_orders = self.view == "Orders" and not sent_orders
        trades.display = self.view in _TABLES and not lacks_orders
        self.picture.display = not trades.display
        if self.view == "Equity":
            self.picture.show(self._equity(), fills=True)
        elif self.view == "Execution" and self.run:
            saving = execution.saving_so_far(style, self.run.table("parents"), strategy, self._timezone)
            costs, *others = execution.tables(style, result, strategy)
            self.picture.show(spaced([costs, Flow([saving, waterfall.costs(style, result, strategy)], 56), *others]))
        elif self.view == "Positions" and self.run:
            held = backtest.read_positions(self.run, strategy, self._symbol)
            charts = backtest.positions(style, result, held, self._span.shown, self._span.cursor)
            self.picture.show(_stacked(*map(Layout, charts), self._readout()), fills=True)
        elif self.view == "Inventory":
            self.picture.show(self._inventory(), fills=True)
        elif self.view == "Profit":
            none = self.empty(f"The profit of {strategy} is not split into parts. Press m for another strategy.")
            self.picture.show(spaced(orders.profit(style, result, strategy) or [none]))
        elif self.view == "Fills":
            none = self.empty(f"No order of {strategy} rested. Press m for another strategy.")
            self.picture.show(spaced(orders.fills(style, result, strategy, max(self.size.height - 12, 9)) or [none]))
        elif lacks_orders:
            self.picture.show(self.empty(f"{strategy} only crosses the spread. Its fills are under Trades."))
            self.picture.focus()
        elif self.view in _TABLES and self.run:
            trades.list(self.run, result, strategy, self.view)
        elif self.view == "Questions":
            self.picture.show(spaced(panel.questions(style, result, strategy)))
        elif self.view == "Ladder":
            self.picture.show(self._ladder())
        elif self.view == "Costs":
            plots = backtest.sensitivity(style, result, strategy, min(max(self.size.height // 2 - 5, 12), 20))
            none = self.empty("These curves are drawn for models that traded. Press m for another.")
            self.picture.show(
                spaced(
                    [
                        backtest.break_even(style, result),
                        Flow(plots, max(self.size.width // 2 - 3, 36)) if plots else none,
                    ]
                )
            )

    @property
    def _timezone(self) -> str:
        return self.result.details.timezone

    def _readout(self, *values: Text) -> Layout:
        """The cursor's time, and the values there."""
        time = Text(axes.instant(int(self._span.cursor * 1e9), self._timezone)[:-4], self.style.muted)
        return Layout(Readout([time, *values]), size=1)

    def _inventory(self) -> RenderableType:
        assert self.run
        names, cursor = orders.compared(self.result, self._strategy), self._span.cursor
        held = {name: backtest.read_positions(self.run, name, self._symbol) for name in names}
        values = [plain(f"{name} holds {compact(float(history.held_at(cursor)))}") for name, history in held.items()]
        plots = orders.inventory(self.style, self._timezone, held, self._span.shown, self._span.cursor)
        return _stacked(*map(Layout, plots), self._readout(*values))

    def _ladder(self) -> RenderableType:
        style, result, strategy = self.style, self.result, self._strategy
        compared = list(dict.fromkeys([strategy, *reversed(backtest.references(result))]))
        ladder = spaced([waterfall.costs(style, result, strategy), backtest.ladder(style, result, strategy)])
        summary = backtest.summary(style, result, compared, self._rung)
        return Flow([ladder, spaced([backtest.by_rung(style, result, self._curves, strategy, 18), summary])], 76)

    def _equity(self) -> RenderableType:
        curves = backtest.against_baselines(self._curves, self._strategy, self._rung)
        values = [
            plain(f"{name} ") + self.style.percent(float(np.interp(self._span.cursor, *curve)))
            for name, curve in curves.items()
        ]
        plot = partial(
            backtest.equity, self.style, timezone=self._timezone, span=self._span.shown, cursor=self._span.cursor
        )
        drawdowns = {name: backtest.drawdown(curve) for name, curve in curves.items()}
        performance = self.result.backtests[self._strategy][self._rung]
        meaning = glossary.explained(self.style, self.result, [self._strategy, *({self._rung} - {"net"})])
        heading = Group(figures.trading_figures(self.style, performance, self._rung), meaning)
        return _stacked(
            Layout(heading, size=2 + len(meaning.renderables)),
            Layout(replace(plot("Return", curves), scaled_to=2), ratio=5),
            Layout(replace(plot("Drawdown", drawdowns), scaled_to=2), ratio=3, minimum_size=6),
            self._readout(*values),
        )

    def action_strategy(self) -> None:
        if self.run:
            self.app.model = cycled(self.result.strategies, self._strategy)
            self.redraw()

    def action_rung(self) -> None:
        if self.run:
            self._rung = cycled(self.result.rungs, self._rung)
            self.redraw()

    def action_move(self, steps: int) -> None:
        if self.run:
            self._span = self._span.moved(steps)
            self.redraw()

    def action_zoom(self, factor: float) -> None:
        if self.run:
            self._span = self._span.zoomed(factor)
            self.redraw()

    def action_symbol(self) -> None:
        symbols = self._fills.select(pl.col("symbol").unique().sort()).collect().to_series().to_list()
        self._symbol = cycled(symbols, self._symbol or symbols[0])
        self.redraw()

    async def on_data_table_row_selected(self) -> None:
        await self.run_action("open")

    async def action_open(self) -> None:
        """Open the Book at the chosen order or trade, or at the trade nearest the cursor."""
        if self.view in _TABLES:
            await self.query_one(TradeTable).open()
            return
        fills = pl.DataFrame()
        if self.run:
            away = (pl.col("ts").cast(pl.Int64) / 1e9 - self._span.cursor).abs()
            own = self._fills.filter(strategy=self._strategy)
            fills = own.bottom_k(1, by=[away, "symbol", "seq"]).collect()
        if fills.is_empty():
            raise InputError("There is no trade to open.")
        trade = fills.row(0, named=True)
        moment = {"ts_ns": fills["ts"].cast(pl.Int64)[0], "interval": self.result.details.interval}
        await open_place(self.app, Place(trade["symbol"], str(trade["date"]), trade["seq"], **moment))

    def action_reprice(self) -> None:
        from lobtui.jobs import runs
        from lobtui.study import toml

        run, session = self.app.require_run(), self.app.session

        def accept(text: str) -> None:
            settings = ["backtest." + word.removeprefix("backtest.") for word in text.replace(",", " ").split()]
            toml.load(str(run.study_file), settings)  # so that a mistake keeps the dialog open
            self.app.start(lambda: runs.reprice(session.workspace, session.stored, run, settings, session.plugins))

        example = (
            "Such as: latency_ms=5 fee_bps=0.5 execution=passive. Nothing is trained again, but it counts as a look."
        )
        self.app.push_screen(Ask("Re-price under other terms", accept, help=example))

    def action_export(self) -> None:
        from lobtui.pipeline import exports

        if self.run is None:
            raise InputError("There are no trades to export.")
        table = self.query_one(TradeTable).name_of_rows if self.view in _TABLES else "fills"
        name = "trades" if table == "fills" else table.replace("_", "-")
        self.ask_to_export(f"{name}-{self.run.id}.csv", partial(exports.results, self.run, table))
